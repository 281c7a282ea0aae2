"""Rank 0 waits in a receive, reached through C; rank 1 computes; the rest wait."""

import signal

from mpi4py import MPI

world = MPI.COMM_WORLD


def receive(tag):
    world.Recv(bytearray(1), source=1, tag=tag)


def compute():
    while True:
        sum(range(100))


class Stage:
    def __init__(self, tags):
        sorted(tags, key=receive)


def step(rank):
    if rank == 0:
        print("ready", flush=True)
        # After a few rounds, the interpreter calls __init__ through a frame of its own.
        for tags in [[]] * 100 + [[5]]:
            Stage(tags)
    elif rank == 1:
        compute()
    world.Barrier()


signal.alarm(100)
step(world.rank)
