"""Ranks: 2. The calls of bindings.F90, through mpi4py."""

from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
incoming, outgoing = array("d", [0] * 3), array("d", [1] * 3)
backwards = world.Split(0, -world.rank)
receive = backwards.Irecv(incoming, MPI.ANY_SOURCE, MPI.ANY_TAG)
send = backwards.Isend(outgoing, world.rank, 7)
MPI.Request.Waitall([receive, send])
world.Allgather(MPI.IN_PLACE, memoryview(incoming)[:2])
assert incoming[2] == 1
backwards.Free()
