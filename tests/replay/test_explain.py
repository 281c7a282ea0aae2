"""Small traces with a planted cause."""

import math
import random
from contextlib import suppress

import pytest
from replay.replays import PLAIN, cluster, merged, random_lines, replay, write
from replay.test_model import built
from support import ROOT, rankscope, rankscope_json, shared

from rankscope import DeadlockError, load_scenario
from rankscope.predict.buffering import Rehearsal
from rankscope.predict.explain import explain, explain_scenario
from rankscope.predict.explanation import by_kind
from rankscope.report.explain import explanation_text
from rankscope.trace import action
from rankscope.trace.collective import Collective


def explained(folder, trace, platform=None, cfg=PLAIN, **options):
    (folder / "platform.xml").write_text(platform or cluster())
    trace = write(folder, trace) if isinstance(trace, str) else trace
    return explain(trace, platform=folder / "platform.xml", cfg=cfg, **options)


def on_all(size, lines):
    return ";".join(f"{rank} {line}" for rank in range(size) for line in lines(rank))


def halo(rank):
    left, right = (rank - 1) % 8, (rank + 1) % 8
    work = f"compute {3e9 if rank == 5 else 1e9}"
    return [
        work,
        f"sendRecv 800 {left} 800 {right}",
        f"sendRecv 800 {right} 800 {left}",
    ] * 6


@pytest.mark.parametrize(
    ("trace", "kind", "words"),
    [
        (
            on_all(8, lambda r: [f"compute {1 + (r == 3)}e9", "allreduce 1 0"]),
            "slow rank",
            "rank 3 computes for 2 s",
        ),
        (
            on_all(8, lambda r: [f"compute {100 + 6 * (r == 3)}e7", "barrier"]),
            "slow rank",
            "rank 3 computes for 1.06 s",
        ),
        (
            "0 sleep 1; 0 send 1 0 9; 0 send 2 0 9; 1 recv 0 0 9; 2 recv 0 0 9",
            "late sender",
            "waits for rank 0",
        ),
        (on_all(8, halo), "slow rank", "rank 5 computes for 18 s"),
        (
            "0 compute 2e9; 0 send 1 0 99; 1 recv 0 0 99",
            "late sender",
            "rank 1 waits for rank 0 in MPI_Recv at",
        ),
        (
            "0 compute 1e9; 0 send 1 0 99; 1 recv 0 0 99; 1 compute 1e9",
            "late sender",
            "trace.txt:3",
        ),
        (
            "0 send 1 0 1e6; 1 compute 2e9; 1 recv 0 0 1e6",
            "late receiver",
            "rank 0 waits for rank 1 in MPI_Send",
        ),
        (
            on_all(
                4,
                lambda r: [
                    line
                    for turn in range(4)
                    for line in (f"compute {1 + (r == turn)}e9", "barrier")
                ],
            ),
            "imbalance",
            "in MPI_Barrier",
        ),
        ("0 send 1 0 1e8; 1 recv 0 0 1e8", "bandwidth", "trace.txt:"),
        ("0 send 1 0 9; 0 recv 1 0 9; 1 recv 0 0 9; 1 send 0 0 9", "latency", "9 B"),
        ("0 compute 1e9; 1 compute 1e9", "computation", "100%"),
    ],
)
def test_the_planted_cause_comes_first(tmp_path, trace, kind, words):
    first = explained(tmp_path, trace).findings[0]
    assert (first.kind, words in first.text) == (kind, True), first


def test_a_shared_link_comes_before_the_waiting_that_it_causes(tmp_path):
    pairs = "0 send 1 0 1e8; 1 recv 0 0 1e8; 2 send 3 0 1e8; 3 recv 2 0 1e8;"
    trace = pairs + on_all(10, lambda rank: ["barrier"])
    found = explained(tmp_path, trace, cluster(bb_bw="125MBps"))
    assert next(iter(by_kind(found.waits_by_call))) == "imbalance"
    assert found.findings[0].kind == "shared link"
    assert "c_backbone" in found.findings[0].text
    assert found.links[0][:2] == ("c_backbone", pytest.approx(1, 1e-3))
    path = by_kind(found.critical_by_call)
    assert (path["bandwidth"], path["contention"]) == pytest.approx((0.8, 0.8), 1e-3)


def test_a_link_that_the_ranks_of_one_host_share_is_named(tmp_path):
    pairs = "0 send 2 0 1e8; 2 recv 0 0 1e8; 1 send 3 0 1e8; 3 recv 1 0 1e8"
    first = explain(write(tmp_path, pairs), cores=2).findings[0]
    assert first.kind == "shared link"
    assert "The busiest is cluster_link_0_UP" in first.text


def test_a_poor_algorithm_is_named(tmp_path):
    trace = on_all(10, lambda rank: ["compute 1e8", "bcast 1e7"])
    first = explained(tmp_path, trace, cfg={"smpi/bcast": "flattree"}).findings[0]
    assert (first.kind, "MPI_Bcast (flattree)" in first.text) == ("algorithm", True)


def test_a_wait_is_split_and_placed(tmp_path):
    found = explained(tmp_path, "0 compute 2e9; 0 send 1 0 124999984; 1 recv 0 0 2e8")
    waits = {(cost.kind, cost.site.line): cost.seconds for cost in found.waits}
    expected = {("late sender", 3): 2, ("latency", 3): 1e-4, ("bandwidth", 3): 1}
    assert waits == pytest.approx(
        expected | {("latency", 2): 1e-4, ("bandwidth", 2): 1}
    )
    assert found.matrix == [(0, 1, 124999984, 1)]
    assert found.efficiency == pytest.approx((1 / 3, 1 / 2, 2 / 3, 1, 2 / 3), 1e-3)


def test_what_ifs(tmp_path):
    trace = on_all(2, lambda rank: [f"compute {1 + 2 * rank}e9", "bcast 1.25e8"])
    found = explained(tmp_path, trace, balance=True)
    expected = {"an ideal network": 3, "perfect balance": 3.0001}
    assert dict(found.what_ifs) == pytest.approx(expected)


@pytest.mark.parametrize("more", ["", "0 sleep 1", "1 send 0 0 9; 0 recv 1 0 -1"])
@pytest.mark.parametrize("cfg", [{}, {"smpi/init": "1"}, {"smpi/os": "0:1:0"}])
def test_the_ideal_time_is_that_of_an_ideal_replay(tmp_path, more, cfg):
    trace = f"0 send 1 0 9; 1 recv 0 0 9; 0 barrier; 1 barrier; {more}"
    ideal = replay(tmp_path, trace, cfg=cfg | {"network/model": "ideal"})
    (what_if,) = explained(tmp_path, trace, cfg=cfg).what_ifs
    assert what_if.simulated_time == ideal.simulated_time


def test_an_ideal_network_wakes_the_receiver_of_an_eager_message(tmp_path):
    trace = "0 recv 1 0 9; 0 compute 1e9; 1 compute 2e9; 1 send 0 0 9"
    for cfg in {}, {"network/model": "ideal"}:
        found = explained(tmp_path, trace, cfg=cfg | {"smpi/async-small-thresh": 100})
        assert dict(found.what_ifs) == pytest.approx({"an ideal network": 3})
        check_sums(found)


def test_imbalance_that_moves_is_not_promised_away(tmp_path):
    def take_turns(rank):
        work = [f"compute {1 + rank}e9", f"compute {2 - rank}e9"]
        return [work[0], "barrier", work[1], "barrier"]

    found = explained(tmp_path, on_all(2, take_turns), balance=True)
    text = explanation_text(found)
    assert "serialisation 75.0% x transfer 100.0%" in text
    assert "ranks take turns to be late" in text
    steady = on_all(2, lambda rank: [f"compute {1 + rank}e9", "barrier"])
    assert "turns" not in explanation_text(explained(tmp_path, steady, balance=True))


SWAP = "0 send 1 0 9; 0 recv 1 0 9; 1 send 0 0 9; 1 recv 0 0 9;"


@pytest.mark.parametrize(
    ("trace", "lines"),
    [
        (SWAP + "1 recv 2 0 9; 2 send 1 0 9", [1, 3]),  # rank 2 only stands by
        (SWAP + SWAP, [1, 5, 3, 7]),
        (SWAP.replace("recv 1", "recv -555"), [1, 3]),
        ("0 send 1 0 9; 0 recv 1 0 9; 1 recv 0 0 9; 1 send 0 0 9", []),
        ("0 send 1 1 9; 0 send 1 2 9; 1 recv 0 2 9; 1 recv 0 1 9", [1]),
        ("0 isend 1 0 9; 0 wait 0 1 0; 0 barrier; 1 barrier; 1 recv 0 0 9", [1]),
        ("0 isend 1 0 9; 0 barrier; 0 waitall; 1 barrier; 1 recv 0 0 9", []),
        ("0 send 1 0 9; 1 recv 0 0 -1; 1 send 2 0 9; 2 init", [3]),  # nobody receives
    ],
)
def test_sends_that_rely_on_buffering(tmp_path, trace, lines):
    sends = explained(tmp_path, trace).unsafe_sends
    assert [send.site.line for send in sends] == lines


@pytest.mark.parametrize("seed", range(40))
def test_buffering_just_the_unsafe_sends_mends_a_program(tmp_path, seed):
    """The engine is the judge. Only barriers synchronise there as they may in MPI."""
    rng = random.Random(seed)
    size = rng.randint(2, 6)
    programs = [[] for _ in range(size)]
    for _ in range(rng.randint(1, 6)):
        pairs = [rng.sample(range(size), 2) for _ in range(rng.randint(1, 4))]
        for kinds in (action.SEND, action.ISEND), (action.RECV, action.IRECV):
            for index, (rank, peer) in rng.sample([*enumerate(pairs)], len(pairs)):
                rank, peer = (rank, peer) if action.SEND in kinds else (peer, rank)
                fields = {"peer": peer, "tag": index % 2, "slot": rng.randrange(3)}
                programs[rank].append((rng.choice(kinds), fields))
        for program in programs:
            program.append((action.WAIT, {"slot": rng.randrange(3)}))
            program += [(action.WAITALL, {})] * (rng.random() < 0.3)
        if rng.random() < 0.3:
            for program in programs:
                program.append((action.COLLECTIVE, {}))

    def gets_stuck():
        trace = built(*programs, collectives=[Collective("barrier")])
        with suppress(DeadlockError):
            replay(tmp_path, trace, cfg={"smpi/send-is-detached-thresh": 0})
            return False
        return True

    trace = built(*programs, collectives=[Collective("barrier")])
    unsafe = Rehearsal(trace).unsafe_sends(math.inf)
    assert gets_stuck() == bool(unsafe)
    for rank, site, _ in unsafe:
        programs[rank][site - 1][1]["mode"] = action.BUFFERED
    assert not gets_stuck()


@pytest.mark.parametrize("ending", ["", "2 compute 1e12", "3 send 1 5 9; 1 recv 3 5 9"])
def test_a_long_path_is_charged_alike_whether_or_not_it_is_kept(tmp_path, ending):
    """Rank 2 ends last on a chain of its own, or rank 3 joins from an old one."""
    rally = "0 compute 1e5; 0 send 1 0 9; 0 recv 1 0 9; 1 recv 0 0 9; 1 send 0 0 9;"
    early = "0 send 3 0 9; 3 recv 0 0 9; 3 compute 1e12; 2 init;"
    trace = rally * 1500 + (early if "send" in ending else "") + rally * 1500 + ending
    scenario = load_scenario(write(tmp_path, trace))
    settled, kept = (explain_scenario(scenario, keeps_steps=x) for x in (False, True))
    assert settled.critical_by_call == pytest.approx(kept.critical_by_call)
    assert settled.critical_ranks == pytest.approx(kept.critical_ranks)
    check_sums(settled)


def check_sums(found):
    result = found.result
    path = sum(cost.seconds for cost in found.critical_path)
    assert path == pytest.approx(result.simulated_time, rel=1e-9)
    assert sum(cost.seconds for cost in found.waits) == pytest.approx(
        sum(result.rank_waiting)
    )


@pytest.mark.parametrize("seed", range(30))
def test_the_path_and_the_waits_add_up(tmp_path, seed):
    rng = random.Random(seed)
    trace = merged(random_lines(rng, rng.randint(2, 9), rng.choice([30, 1500])))
    trace += "; 0 recv 1 0 -1; 1 send 0 0 9;" + on_all(1, lambda rank: ["sleep 1e-3"])
    cfg = rng.choice([{}, {"smpi/async-small-thresh": 3000}])
    cfg |= rng.choice([{}, {"smpi/or": "0:1e-5:0", "smpi/ois": "0:1e-6:0"}])
    found = explained(tmp_path, trace, cluster(bb_bw="200MBps"), cfg)
    check_sums(found)
    assert dict(found.what_ifs)["an ideal network"] <= found.result.simulated_time


def test_probes_nonblocking_collectives_and_reductions_add_up(tmp_path):
    def program(rank):
        return [
            (action.ICOLLECTIVE, {"slot": 0}),
            (action.COMPUTE, {"amount": 1e6 * rank}),
            (action.SEND if rank else action.PROBE, {"peer": 1 - rank}),
            (action.WAIT, {"slot": 0}),
            (action.COLLECTIVE, {"amount": 1e6}),
        ]

    calls = [Collective("allreduce", send_count=10**6)]
    check_sums(explained(tmp_path, built(program(0), program(1), collectives=calls)))


def test_the_command():
    example = ROOT / "examples" / "halo.txt"
    text = rankscope("explain", example, "--matrix", "--balance").stdout
    assert "] Slow rank: rank 5 computes" in text.splitlines()[2]
    assert "perfect balance: 14.44 ms (-28.0%)" in text
    assert "\n      0 |  @ . @ @ " in text
    result = rankscope_json("explain", example)
    seconds = sum(step["seconds"] for step in result["critical_path"])
    assert seconds == pytest.approx(result["simulated_time"])
    assert result["critical_path"][0].keys() >= {"kind", "file", "line"}
    refused = rankscope("explain", example, "--faster", "f", status=1)
    assert "only a recording's samples" in refused.stderr


def test_times_past_single_precision_are_explained():
    case = shared("replay", "cases", "coll-reductions-8")
    machine = "--platform", case / "platform.xml", "--hostfile", case / "hostfile"
    factor = "--cfg=smpi/lat-factor:0:2;1000:1e100"
    document = rankscope_json("explain", case / "trace.txt", *machine, factor)
    assert document["simulated_time"] == pytest.approx(3.3e97)


@pytest.mark.parametrize("size", [4, 40])
def test_one_long_hiccup_does_not_take_the_blame_from_a_slow_rank(tmp_path, size):
    def program(rank):
        for step in range(3 * size):
            hiccup = 6 * (rank == 2 and step == 3) + 1.5 * (rank == step)
            yield action.COMPUTE, {"amount": 1 + (rank == 1) + hiccup, "site": 1}
            yield action.COLLECTIVE, {"site": 2}

    programs = [list(program(rank)) for rank in range(size)]
    trace = built(*programs, is_timed=True, collectives=[Collective("barrier")])
    result = explained(tmp_path, trace, cluster(radical=f"1-{size}"))
    assert (result.critical_path[0].kind, result.critical_path[0].rank) == (
        "compute",
        1,
    )
    assert (result.waits[0].kind, result.waits[0].peer) == ("imbalance", 1)
