"""Programs that time their own loops, beside what their samples say."""

import os

import pytest
from profiles.examples import (
    SELF_TIMED,
    compiled,
    line_of,
    own_shares,
    procedures,
    record,
    shares_by_name,
    shares_by_perf,
)
from record import applications
from support import require_program

from rankscope.profile.regions import regions
from rankscope.profile.trees import hot_path, top_down
from rankscope.report.profile import summary_text


def loop_shares(profile):
    return {row.line: row.inclusive for row in profile.flat("loop")}


@pytest.mark.parametrize("case", SELF_TIMED)
def test_each_loop_is_within_three_points_of_its_own_clock(case, tmp_path):
    env = os.environ | {"OMP_NUM_THREADS": "2"}
    done, profile = record(tmp_path, SELF_TIMED[case](), 1.2, env=env)
    expected, measured = own_shares(done.stdout), loop_shares(profile)
    assert len(expected) >= 2
    assert {x: measured[x] for x in expected} == pytest.approx(expected, abs=0.03)
    assert profile.complete_stacks >= 0.99
    assert "no MPI calls" not in done.stderr


def test_threads_that_spin_at_a_barrier_are_charged_to_no_loop(tmp_path):
    env = os.environ | {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "active"}
    _, profile = record(tmp_path, compiled("idle.c", "-fopenmp"), env=env)
    assert sum(x.row.exclusive for x in regions(profile) if x.is_openmp_runtime) > 0.8
    assert "Inside OpenMP's runtime" in summary_text(profile)


def test_snapshots_measure_the_same(tmp_path):
    options = "--sampler", "ptrace"
    done, profile = record(tmp_path, SELF_TIMED["C++"](), 1.5, options=options)
    expected, measured = own_shares(done.stdout), loop_shares(profile)
    # There are at most 100 snapshots a second, and fewer on a busy machine.
    assert {x: measured[x] for x in expected} == pytest.approx(expected, abs=0.15)
    assert profile.seconds == pytest.approx(float(done.stdout.split()[-1]), rel=0.15)
    assert profile.complete_stacks >= 0.95
    assert "by ptrace" in done.stderr


def test_loops_say_whether_they_are_vectorised(tmp_path):
    _, profile = record(tmp_path, SELF_TIMED["C"](), 0.1)
    loops = {row.line: row for row in profile.flat("loop")}
    vector, scalar = (
        loops[line_of("loops.c", f"/* {x}")] for x in ("vector", "scalar")
    )
    assert (vector.name, vector.vectorised, vector.vector_bits) == ("scale", True, 128)
    assert (scalar.name, scalar.vectorised) == ("recur", False)
    assert (
        loops[line_of("loops.c", "/* calls")].exclusive
        < procedures(profile)["wave"].inclusive
    )


def test_a_stripped_program_has_loops_by_offset(tmp_path):
    _, profile = record(tmp_path, compiled("loops.c", "-s", "-lm"), 0.05)
    hottest = profile.flat("loop")[0]
    assert hottest.name.startswith("loops+0x")
    assert hottest.line is None
    assert 0 < hottest.offset < 0x400


def test_inlined_calls_are_nodes_between_their_loops(tmp_path):
    _, profile = record(tmp_path, SELF_TIMED["C++"](), 0.1)
    (steps,) = [x for x in hot_path(top_down(profile)) if x.scope.line == 33]
    (smooth,) = [x for x in steps.children if x.scope.name == "Grid::smooth(int)"]
    assert (smooth.scope.kind, smooth.call.line) == ("inline", 34)
    nest = hot_path([smooth])[1:3]
    assert [(x.scope.kind, x.scope.line) for x in nest] == [("loop", 23), ("loop", 24)]


def test_procedures_of_lammps_agree_with_perf(tmp_path):
    """Both sample one run: perf follows LAMMPS, and rankscope both of them."""
    perf, data = require_program("perf", "linux-perf"), tmp_path / "perf.data"
    sample = perf, "record", "-qBN", "-e", "cpu-clock:u", "-F", 2003, "-o", data
    env = os.environ | {"OMPI_MCA_pml": "ob1", "OPENBLAS_NUM_THREADS": "1"}
    env |= {"OMPI_MCA_ess_singleton_isolated": "1"}
    lammps = applications.lammps(side=10, steps=250)
    _, profile = record(tmp_path / "rec", *sample, *lammps, rate=1999, env=env)
    ours, theirs = (
        {name: x for name, x in shares.items() if name.startswith("LAMMPS_NS::")}
        for shares in (shares_by_name(profile), shares_by_perf(data))
    )
    scale = sum(ours.values()) / sum(
        theirs.values()
    )  # Our samples include perf itself.
    assert sum(share > 0.01 for share in theirs.values()) >= 2
    assert {x: ours.get(x, 0) / scale for x in theirs} == pytest.approx(
        theirs, abs=0.03
    )
