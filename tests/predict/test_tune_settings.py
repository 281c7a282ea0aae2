"""Real MPIs take the exported settings, as the messages that they then send show."""

import json
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from mpi_jobs import MPICH, MPICH_WHEEL, OPENMPI, each_mpi
from support import rankscope, rankscope_json, require_program

from rankscope.collectives.checking import Case, rounds
from rankscope.predict.mpi_algorithms import MPICH as MPICH_ALGORITHMS
from rankscope.predict.mpi_algorithms import OPEN_MPI, read_mpich_library
from rankscope.predict.tune import tune
from rankscope.report.mpi_settings import environment, settings_text

PROGRAM = Path(__file__).with_name("counted_collectives.c")
RANKS = 8
# Open MPI numbers its binomial tree differently, and picks its own reduce and gather.
OTHER_TREES = ("binomial_tree", "redbcast", "GB")
COUNTING = {
    "MPIR_CVAR_CH4_NETMOD": "ucx",
    "MPIR_CVAR_NOLOCAL": "1",
    "UCX_TLS": "self,sm",
}


def write_trace(path, calls):
    """Write calls, given as (operation, count of ints), as a trace."""
    lines = []
    for operation, n in calls:
        vector = f"{n} " * RANKS
        arguments = {
            "barrier": "",
            "bcast": f"{n} 0 1",
            "reduce": f"{n} 0 0 1",
            "allreduce": f"{n} 0 1",
            "reduce_scatter": f"{vector} 0 1",
            "gather": f"{n} {n} 0 1 1",
            "scatter": f"{n} {n} 0 1 1",
            "allgather": f"{n} {n} 1 1",
            "allgatherv": f"{n} {vector} 1 1",
            "alltoall": f"{n} {n} 1 1",
            "alltoallv": f"0 {vector} 0 {vector} 1 1",
        }[operation]
        action = operation.replace("_", "")
        lines += [f"{rank} {action} {arguments}\n" for rank in range(RANKS)]
    path.write_text("".join(lines))
    return path


def really_sent(mpi, calls, variables):
    """Return, for each call, how many messages each rank of a real job sends."""
    program = mpi.compile(PROGRAM, "-O1", "-rdynamic", "-ldl")
    done = subprocess.run(
        [*mpi.launcher(RANKS), program, *(str(word) for c in calls for word in c)],
        env=mpi.environment(quiet=True) | COUNTING | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    sent = [[None] * RANKS for _ in calls]
    for call, rank, count in re.findall(r"sent (\d+) (\d+) (\d+)", done.stdout):
        sent[int(call)][int(rank)] = int(count)
    return sent


def modelled(operation, count, name):
    case = Case(operation, tuple(range(RANKS)), count, 4)
    senders = Counter(m.sender for m in rounds(name, case).messages)
    return [senders[rank] for rank in range(RANKS)]


def target_of(mpi):
    if mpi.family == "openmpi":
        return {"target": "openmpi"}
    mpi.tool("mpiexec")  # without which the test is skipped
    library = mpi.prefix / "lib" / "libmpi.so.12" if mpi.wheel else None
    return {"target": "mpich", "mpich_library": library}


@each_mpi
def test_the_mpi_runs_each_exported_algorithm_at_its_own_size(mpi, tmp_path):
    table = OPEN_MPI if mpi.family == "openmpi" else MPICH_ALGORITHMS
    picks = {
        (operation, 512 << index): name
        for operation, names in table.items()
        for index, name in enumerate(names)
        if operation not in ("barrier", "alltoallv")
    }
    if mpi.family == "openmpi":
        picks["barrier", 0] = "ompi_doublering"
    calls = sorted(picks)
    trace = write_trace(tmp_path / "trace.txt", calls)
    tuning = tune(trace, shortlist=1, jobs=1, **target_of(mpi))
    choices = [
        choice._replace(current="another", best=picks[call])
        for call, choice in zip(calls, tuning.choices, strict=True)
    ]
    tuning = tuning._replace(choices=choices)
    (tmp_path / "settings").write_text(settings_text(tuning))
    variables = environment(tuning, tmp_path / "settings")
    sent = really_sent(mpi, calls, variables)
    compared = 0
    for call, choice, counts in zip(calls, choices, sent, strict=True):
        if choice.best not in choice.alone:
            continue  # this MPI lacks it, or it does not fit 8 ranks on 8 hosts
        expected = modelled(*call, choice.best)
        if mpi.family == "openmpi" and choice.best in OTHER_TREES:
            assert sum(counts) == sum(expected), choice.best
        elif (
            choice.best == "mvapich2_scatter_dest"
        ):  # MPICH 5 copies a rank's own block
            assert counts in (expected, [count - 1 for count in expected])
        else:
            assert counts == expected, (call, choice.best)
        compared += 1
    assert compared >= len(calls) - 5


# Tuning prefers other algorithms than the MPIs do for these, on a slow network.
PLANTED = [("allgather", 8), ("allreduce", 1 << 9), ("alltoall", 4), ("bcast", 1 << 19)]


@pytest.mark.parametrize(
    ("mpi", "form"),
    [(OPENMPI, "openmpi"), (MPICH, "mpich"), (MPICH, "mpich-env")],
    ids=["openmpi", "mpich", "mpich-env"],
)
def test_the_commands_that_tune_prints_change_what_a_real_job_does(mpi, form, tmp_path):
    mpi.tool("mpiexec")  # tune looks into the installed library
    trace = write_trace(tmp_path / "trace.txt", PLANTED)
    options = [trace, "--bandwidth", "1Mbps", "--latency", "1us", "--format", form]
    options += ["-o", tmp_path / "my settings"]
    printed = rankscope("tune", *options).stdout.partition("To use it:")[2]
    shell = ["env", "-i", "sh", "-c", printed + "env"]
    listed = subprocess.run(shell, capture_output=True, text=True, check=True).stdout
    variables = dict(re.findall(r"^((?:OMPI|MPIR)\w+)=(.*)", listed, re.M))

    choices = rankscope_json("tune", *options)["choices"]
    tuned = really_sent(mpi, PLANTED, variables)
    for call, choice, counts in zip(PLANTED, choices, tuned, strict=True):
        if choice["best"] != choice["current"]:
            assert counts == modelled(*call, choice["best"]), choice
    assert tuned != really_sent(mpi, PLANTED, {})


def test_only_algorithms_that_open_mpi_lists_are_exported():
    info = [require_program("ompi_info", "openmpi-bin"), "--parsable", "--level", "9"]
    listing = subprocess.check_output([*info, "--param", "coll", "tuned"], text=True)
    for operation, entries in OPEN_MPI.items():
        for entry in entries.values():
            value = (
                f"{operation}_algorithm:enumerator:value:{entry.number}:{entry.name}"
            )
            assert f"coll_tuned_{value}\n" in listing


def test_mpich_is_offered_only_what_its_library_has(tmp_path):
    trace = write_trace(tmp_path / "trace.txt", [("allreduce", 1 << 20)])
    offered = {}
    for mpi in (MPICH, MPICH_WHEEL):
        (choice,) = tune(trace, **target_of(mpi)).choices
        offered[mpi] = set(choice.alone)
    assert offered[MPICH_WHEEL] == {"rdb", "rab_rdb", "lr"}
    has_ring = (
        b"MPIR_Allreduce_intra_ring" in Path(read_mpich_library().path).read_bytes()
    )
    assert offered[MPICH] == {"rdb", "rab_rdb", *["lr"] * has_ring}


def test_mpich_keeps_its_own_rules_where_there_is_no_gain(tmp_path):
    trace = write_trace(tmp_path / "trace.txt", [("bcast", 1 << 19), ("reduce", 1)])
    tuning = tune(trace, **target_of(MPICH))
    tree, own = json.loads(settings_text(tuning)), read_mpich_library().tree
    assert [key for key in own if tree[key] != own[key]] == ["collective=bcast"]


def test_a_file_that_is_not_mpich_is_refused(tmp_path):
    trace = write_trace(tmp_path / "trace.txt", [("bcast", 1)])
    options = "--format", "mpich", "--mpich-library", trace
    error = rankscope("tune", trace, *options, status=1).stderr
    assert "not MPICH's library" in error
    assert "mpich-env" in error
