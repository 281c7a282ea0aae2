"""Every rank receives before it sends, on a communicator that counts backwards."""

import signal

from mpi4py import MPI

signal.alarm(120)
backwards = MPI.COMM_WORLD.Split(0, -MPI.COMM_WORLD.rank)
print("ready", flush=True)
backwards.Recv(bytearray(4), source=(backwards.rank + 1) % backwards.size, tag=8)
