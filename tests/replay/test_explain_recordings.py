"""Explain a real recording of a program whose loops take known shares of its time."""

from pathlib import Path

import pytest
from mpi_jobs import MPICH
from support import rankscope

from rankscope.predict.explain import explain
from rankscope.predict.explanation import by_loop

SOURCE = Path(__file__).with_name("programs") / "two_loops.c"


def line_of(mark):
    lines = enumerate(SOURCE.read_text().splitlines(), 1)
    return next(number for number, line in lines if mark in line)


def record(folder, *flags, source=SOURCE):
    # MPICH's ranks spin while they wait, so samples see the way to the barrier.
    launch = [*MPICH.launcher(2), MPICH.compile(source, *flags)]
    options = "-o", folder, "--rate", 997
    rankscope("record", *options, "--", *launch, env=MPICH.environment())
    return folder


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return record(tmp_path_factory.mktemp("two_loops"), "-g", "-O2")


def test_waiting_is_charged_to_the_loop_in_the_caller(recording):
    found = explain(recording)
    wait = found.waits[0]
    assert (wait.kind, wait.rank, wait.peer) == ("imbalance", 0, 1)
    assert (wait.site.function, wait.site.line) == ("agree", line_of("MPI_Barrier"))
    ((loop, waits),) = by_loop(found.waits).items()
    assert (loop.function, loop.line) == ("main", line_of("the time loop"))
    assert waits["imbalance"] == pytest.approx(0.4, rel=0.25)
    assert f"(in the loop at {SOURCE}:{loop.line})" in found.findings[0].text


@pytest.mark.parametrize(
    ("target", "factor", "left"),
    [
        (f"two_loops.c:{line_of('the heavy loop')}", 2, 0.25 + 0.75 / 2),
        ("relax", 3, 0.25 + 0.75 / 3),
        ("smooth", 2, 0.75 + 0.25 / 2),
        (f"two_loops.c:{line_of('the time loop')}", 4, 0.25),
    ],
)
def test_a_faster_loop_saves_its_share(recording, target, factor, left):
    found = explain(recording, faster={target: factor})
    predicted = found.what_ifs[-1].simulated_time
    assert predicted / found.result.simulated_time == pytest.approx(left, abs=0.05)


def test_a_faster_loop_saves_only_where_it_runs(tmp_path):
    """Spread evenly, the first two would each save a twelfth of the run."""
    recording = record(tmp_path, "-g", "-O2", source=SOURCE.with_name("overlap.c"))
    found = explain(recording, faster={"hidden": 2, "exposed": 2, "prepare": 2})
    left = [
        each.simulated_time / found.result.simulated_time for each in found.what_ifs
    ]
    assert left[1:] == pytest.approx([1, 5 / 6, 1], abs=0.04)


def test_a_misspelt_target_gets_a_suggestion(recording):
    refused = rankscope("explain", recording, "--faster", "relx", status=1)
    assert "Did you mean 'relax'?" in refused.stderr


def test_without_lines_a_call_is_placed_by_its_function(tmp_path):
    found = explain(record(tmp_path, "-O2"))
    place = str(found.waits[0].site)
    assert place.startswith("two_loops+0x")
    assert place.endswith(" in agree")
