"""Tail calls are sought in raw bytes, some of which only look like jumps."""

from mpi_jobs import OPENMPI, wait_until
from support import rankscope

SOURCE = r"""
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

__attribute__((noinline)) int wait_for_ever(void)
{
    /* The constant holds e9 00 00 00 80: a jump to 2 GiB below address zero. */
    __asm__ volatile("movabs $0x80000000e9, %%rax" ::: "rax");
    return MPI_Probe(0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(void)
{
    alarm(120);
    MPI_Init(NULL, NULL);
    puts("ready");
    fflush(stdout);
    return wait_for_ever() + 1;
}
"""


def test_a_jump_out_of_the_address_space_is_no_route(tmp_path):
    (tmp_path / "false_jump.c").write_text(SOURCE)
    with OPENMPI.launch(OPENMPI.compile(tmp_path / "false_jump.c"), ranks=1) as job:

        def blocked_stack():
            text = rankscope("stacks", job.pid).stdout
            return "MPI_Probe" in text and text

        assert "wait_for_ever" in wait_until(blocked_stack, "the rank probes")
