"""tune finds planted causes, and its gains are those that a replay then shows."""

import pytest
from support import rankscope, rankscope_json

from rankscope import InputError, read_trace, replay
from rankscope.collectives.registry import algorithms
from rankscope.predict import tune as tune_module
from rankscope.predict.call_classes import call_classes
from rankscope.predict.scenario import load_scenario
from rankscope.predict.tune import tune
from rankscope.trace.action import COLLECTIVE
from rankscope.trace.collective import Collective
from rankscope.trace.program import Program


def write(folder, ranks, *actions):
    lines = [f"{rank} {action}\n" for action in actions for rank in range(ranks)]
    (folder / "trace.txt").write_text("".join(lines))
    return folder / "trace.txt"


def time_with(trace, rules, **options):
    cfg = {**options.pop("cfg", {}), "smpi/coll-rules": rules}
    return replay(trace, cfg=cfg, **options).simulated_time


@pytest.mark.parametrize(
    ("action", "poor", "known_best"),
    [
        # A long vector must not cross any link more than about once.
        ("bcast 8000000", "flattree", {"ompi_pipeline"}),
        ("allreduce 8000000 0", "default", {"rab_rdb", "rab1", "rab2", "mvapich2_rs"}),
        # A token ring takes 32 hops, where two suffice.
        ("barrier", "ompi_doublering", {"ompi_basic_linear"}),
        ("alltoall 8 8", "ring", {"basic_linear"}),
    ],
)
def test_a_poor_algorithm_is_replaced_by_the_best(tmp_path, action, poor, known_best):
    trace = read_trace(write(tmp_path, 16, action, "compute 1e6", action))
    operation = action.split()[0]
    key = f"smpi/{operation}"
    tuning = tune(trace, cfg={key: poor}, jobs=1)

    (choice,) = tuning.choices
    assert (choice.current, choice.calls.calls) == (poor, 2)
    assert choice.best in known_best
    by_hand = [replay(trace, cfg={key: entry.name}) for entry in algorithms(operation)]
    least = min(result.simulated_time for result in by_hand)
    assert tuning.tuned_time == pytest.approx(least, rel=1e-5)
    assert tuning.tuned_time == time_with(trace, tuning.rules, cfg={key: poor})
    assert choice.gain == pytest.approx(tuning.baseline_time - tuning.tuned_time)


def test_each_size_gets_its_own_algorithm(tmp_path):
    trace = write(tmp_path, 16, *["allreduce 8 0"] * 100, "allreduce 4000000 0")
    tuning = tune(trace, target="openmpi", cfg={"smpi/allreduce": "lr"}, latency="50us")
    assert [choice.best for choice in tuning.choices] == ["rdb", "rab_rdb"]


def test_the_whole_trace_decides_and_not_a_call_alone(tmp_path):
    """Rank 2 is late, and the tree that is fastest alone makes rank 3 wait for it."""
    lines = ["2 compute 1e9", *(f"{rank} bcast 60000" for rank in range(8))]
    (tmp_path / "trace.txt").write_text("\n".join([*lines, "3 compute 1e9"]))
    tuning = tune(tmp_path / "trace.txt", cfg={"smpi/bcast": "NTSL"}, latency="1us")
    (choice,) = tuning.choices
    assert tuning.gain > 0.49
    assert choice.best != next(iter(choice.alone))


def test_two_levels_win_where_ranks_share_hosts(tmp_path):
    trace = write(tmp_path, 24, "allreduce 100000 0")
    (choice,) = tune(trace, cores=8, mapping="cyclic", bandwidth="1Gbps").choices
    assert choice.best.startswith(("smp_", "mvapich2_two_level"))


def test_calls_are_classed_by_communicator_size_and_message_size(tmp_path):
    trace = read_trace(write(tmp_path, 6, "init"))
    sizes = [*range(100, 110), 128, 5000]
    programs = [Program() for _ in range(6)]
    for rank, program in enumerate(programs):
        for index in range(len(sizes)):
            program.add(COLLECTIVE, peer=index)
        program.add(COLLECTIVE, peer=0, communicator=1 + rank % 2)
        program.add(COLLECTIVE, peer=1, communicator=1 + rank % 2)
    trace = trace._replace(
        programs=programs,
        collectives=[Collective("bcast", 0, size) for size in sizes],
        communicators=[range(6), [0, 2, 4], [5, 3, 1]],
    )
    found = [(c.ranks, c.covers, c.calls) for c in call_classes(load_scenario(trace))]
    assert found == [
        (3, range(64, 101), 2),
        (3, range(101, 128), 2),
        (6, range(64, 128), 10),
        (6, range(128, 256), 1),
        (6, range(4096, 8192), 1),
    ]
    tuning = tune(trace)
    assert tuning.tuned_time == time_with(trace, tuning.rules) < tuning.baseline_time


def test_workers_change_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(tune_module, "_WORTH_WORKERS", 0)
    trace = write(tmp_path, 6, "reduce 50000 0 3", "allgather 900 900")
    assert tune(trace, jobs=2).choices == tune(trace, jobs=1).choices


def test_costly_candidates_are_left_out_and_named(tmp_path, monkeypatch):
    monkeypatch.setattr(tune_module, "MOST_STEPS_ALONE", 2000)
    tuning = tune(write(tmp_path, 32, "allreduce 64 0"), shortlist=1)
    assert "lr" not in tuning.choices[0].alone
    assert "allreduce lr" in tuning.warnings[0]
    assert not tuning.is_exhaustive


def test_the_command_writes_rules_that_replay_takes(tmp_path):
    trace, rules = write(tmp_path, 8, "allreduce 1000000 0"), tmp_path / "tuned.rules"
    tuning = rankscope_json("tune", trace, "-o", rules)
    assert tuning["gain"] > 0.5
    result = rankscope_json("replay", trace, "--cfg", f"smpi/coll-rules:{rules}")
    assert result["simulated_time"] == tuning["tuned_time"]
    with pytest.raises(InputError, match="on top of other rules"):
        tune(trace, cfg={"smpi/coll-rules": rules})


def test_the_users_algorithms_compete(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from rankscope.collectives import algorithm\n"
        "@algorithm('scan')\n"
        "def doubling(comm):\n"
        "    for bit in range((comm.size - 1).bit_length()):\n"
        "        above = range(comm.rank, comm.size)[1 << bit :][:1]\n"
        "        comm.isend_each(above, comm.vector)\n"
        "        comm.irecv_each(range(comm.rank, -1, -1)[1 << bit :][:1])\n"
        "        comm.waitall()\n"
    )
    trace = write(tmp_path, 16, "scan 1000000 0")
    text = rankscope("tune", trace, "--algorithms", tmp_path / "mine.py").stdout
    assert " doubling " in text


def test_calls_too_short_to_matter_are_only_counted(tmp_path):
    trace = write(tmp_path, 8, "compute 1e12", "allreduce 1000000 0")
    text = rankscope("tune", trace).stdout
    assert "(under 0.1% less)" in text
    assert "allreduce" not in text
    assert "--json also lists 1 kind of call" in text


def test_a_brief_call_that_synchronises_gets_few_replays(tmp_path):
    trace = write(tmp_path, 8, "compute 1e9", "allreduce 10000 0")
    brief, thorough = tune(trace), tune(trace, shortlist=99)
    assert brief.replays <= 3 < 10 < thorough.replays
    assert brief.tuned_time == thorough.tuned_time < brief.baseline_time


def test_a_trace_without_collectives(tmp_path):
    trace = write(tmp_path, 2, "compute 1e9")
    assert "no collective to tune" in rankscope("tune", trace).stdout
