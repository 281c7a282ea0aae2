"""Collective algorithms: each is a Python function that lists one rank's messages.

>>> from rankscope.collectives import algorithm
>>> @algorithm("bcast")
... def one_by_one(comm):
...     if comm.rank == comm.root:
...         for peer in comm.others:
...             comm.send(peer, comm.vector)
...     else:
...         comm.recv(comm.root)

``checking.check`` proves one right; ``loading.load_algorithms`` runs a file of them.
"""

from rankscope.collectives.registry import (
    POWER_OF_TWO,
    Algorithm,
    Need,
    algorithm,
)
from rankscope.collectives.schedule import Schedule

__all__ = ["POWER_OF_TWO", "Algorithm", "Need", "Schedule", "algorithm"]
