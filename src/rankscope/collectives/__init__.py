"""Collective algorithms: each is a Python function that lists one rank's messages.

>>> from rankscope import collectives
>>> @collectives.algorithm("bcast")
... def one_by_one(comm):
...     if comm.rank == comm.root:
...         for peer in comm.others:
...             comm.send(peer, comm.vector)
...     else:
...         comm.recv(comm.root)
"""

from rankscope.collectives.registry import Algorithm, algorithm
from rankscope.collectives.schedule import Schedule

__all__ = ["Algorithm", "Schedule", "algorithm"]
