"""The built-in algorithms, under SimGrid's names, in one module for each collective.

``trees`` and ``patterns`` hold what several collectives share. A module is imported
when a trace first calls its collective.
"""
