"""Jobs that look stuck in a snapshot are never called deadlocked."""

import pytest
from mpi_jobs import MPICH, OPENMPI, build, each_debian_mpi
from why.verdicts import HEALTHY, HERE, ask, start

from rankscope.live.why import returns

TCP = ("--mca", "btl", "self,tcp", "--mca", "btl_tcp_if_include", "lo")


def verdicts(mpi, case, prepared=False, options=()):
    program = mpi.compile(HEALTHY, "-g", "-O2", "-fopenmp")
    with start(mpi, program, case, prepared=prepared, ranks=3, options=options) as job:
        return {ask(job)["verdict"] for _ in range(2)}


@pytest.mark.parametrize(
    ("mpi", "case", "prepared", "options"),
    [
        (OPENMPI, "pingpong", False, ()),
        (MPICH, "pingpong", True, ()),
        (MPICH, "collectives", False, ()),
        (MPICH, "long_message", False, ()),
        (OPENMPI, "long_message", True, ()),
        (MPICH, "backlog", False, ()),
        (OPENMPI, "backlog", False, TCP),
        (OPENMPI, "slow_reduction", False, ()),
        (MPICH, "slow_reduction", True, ()),
        (OPENMPI, "team", True, ()),
    ],
    ids=str,
)
def test_a_healthy_job(mpi, case, prepared, options):
    assert verdicts(mpi, case, prepared, options) <= {"progressing", "waiting"}


@each_debian_mpi
def test_a_long_reduction_by_another_librarys_operator(mpi, monkeypatch):
    library = build("cc", HERE / "operator.c", "-shared", "-fPIC")
    monkeypatch.setenv("OPERATOR", str(library))
    assert verdicts(mpi, "foreign_reduction") <= {"progressing", "waiting"}


def test_a_tight_loop_where_breakpoints_are_refused(monkeypatch):
    """The refusal is mocked, since this kernel allows them."""
    monkeypatch.setattr(returns, "_syscall", lambda *_: -1)
    assert verdicts(OPENMPI, "pingpong") <= {"progressing", "waiting"}
