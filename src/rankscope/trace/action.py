# cython: wraparound=False
"""Exports the enumerations of ``action.pxd``; ``action.pyi`` declares them."""
