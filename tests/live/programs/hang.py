"""Rank 0 waits in a receive, reached through C; rank 1 computes; the rest wait."""

import signal

from mpi4py import MPI

world = MPI.COMM_WORLD


def receive(tag):
    world.Recv(bytearray(1), source=1, tag=tag)


def compute():
    while True:
        sum(range(100))


def step(rank):
    if rank == 0:
        print("ready", flush=True)
        sorted([5], key=receive)
    elif rank == 1:
        compute()
    world.Barrier()


signal.alarm(100)
step(world.rank)
