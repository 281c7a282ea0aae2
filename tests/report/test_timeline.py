import csv
import json
import subprocess
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from report.traces import LATE_SENDER, ring, written
from support import rankscope, require_program

from rankscope import RankSet, load_scenario
from rankscope.predict.timeline import PARTS, Budget, build_timeline


def test_a_late_sender_is_told_call_by_call(tmp_path):
    timeline = build_timeline(
        load_scenario(written(tmp_path, LATE_SENDER), speed="1Gf")
    )
    spans = [(x.name, round(x.end, 2), x.site.line) for x in timeline.spans(1)]
    assert spans[:2] == [("MPI_Recv", 1, 4), ("compute", 4, 5)]
    assert [x.activity for x in timeline.spans(0)][:2] == ["compute", "collective"]
    (message,) = timeline.messages(0)
    assert (message.target, message.start, message.bytes) == (1, approx(1), 1000)
    assert not list(timeline.messages(1))  # The barrier's own messages are not shown.


@settings(max_examples=15)
@given(st.integers(2, 9), st.integers(1, 25), st.integers(), st.booleans())
def test_spans_add_up_to_the_replay(tmp_path_factory, ranks, steps, seed, overheads):
    path = written(tmp_path_factory.mktemp("ring"), ring(ranks, steps, seed))
    cfg = {"smpi/os": "0:1e-5:0", "smpi/or": "0:2e-5:0"} if overheads else {}
    scenario = load_scenario(path, cfg=cfg)
    whole, result = build_timeline(scenario), scenario.replay()
    assert whole.summary is None
    for rank in range(ranks):
        spans = list(whole.spans(rank))
        assert all(span.end > span.start for span in spans)
        assert all(a[2:] != b[2:] for a, b in pairwise(spans))
        assert spans[-1].end == approx(result.rank_finish[rank])
        assert sum(span.name == "compute" for span in spans) == steps
        assert len(list(whole.messages(rank))) == steps

    brief = build_timeline(scenario, budget=Budget(steps, 1, cells=ranks * 200))
    assert sum(len(list(brief.spans(rank))) for rank in brief.lanes) <= steps
    for rank in range(ranks):
        parts = sum(brief.summary.shares[rank * 800 : (rank + 1) * 800 : 4])
        spans = (x for x in whole.spans(rank) if x.name == "compute")
        computed = sum(x.end - x.start for x in spans) / result.simulated_time
        assert parts == approx(computed * 200 * PARTS, abs=1)


def test_the_critical_rank_keeps_its_detail_longest(tmp_path):
    text = ring(12, 10) + "9 compute 1e10\n"
    scenario = load_scenario(written(tmp_path, text))
    assert list(build_timeline(scenario, budget=Budget(spans=26)).lanes) == [9]


def test_ranks_and_window_choose_the_detail(tmp_path):
    scenario = load_scenario(written(tmp_path, LATE_SENDER), speed="1Gf")
    timeline = build_timeline(scenario, ranks=RankSet([1]), window=(0.5, 2))
    assert list(timeline.lanes) == [1]
    spans = [(x.name, round(x.start, 2), round(x.end, 2)) for x in timeline.spans(1)]
    assert spans == [("MPI_Recv", 0.5, 1), ("compute", 1, 2)]
    assert sum(end - start for _, start, end, _ in timeline.critical_steps) == approx(
        1.5
    )


def test_pajeng_reads_the_paje_trace(tmp_path):
    trace, output = written(tmp_path, ring(5, 22)), tmp_path / "ring.paje"
    rankscope("report", trace, "-o", output)
    dump = [require_program("pj_dump", "pajeng"), "--float-precision=12", output]
    done = subprocess.run(dump, capture_output=True, text=True, check=True)
    rows = list(csv.reader(done.stdout.splitlines(), skipinitialspace=True))
    timeline = build_timeline(load_scenario(trace))
    states = [row for row in rows if row[:3] == ["State", "rank-3", "MPI_STATE"]]
    assert [(row[7], float(row[4])) for row in states] == [
        (span.name, approx(span.end, abs=1e-9)) for span in timeline.spans(3)
    ]
    links = [row for row in rows if row[0] == "Link"]
    assert len(links) == 5 * 22
    assert ("rank-4", "rank-0") in {(row[7], row[8]) for row in links}
    path = [float(row[5]) for row in rows if row[:2] == ["State", "critical-path"]]
    assert sum(path) == approx(timeline.end)


def test_the_perfetto_trace_has_ranks_messages_and_the_path(tmp_path):
    trace = written(tmp_path, LATE_SENDER, 'a"b.txt')
    rankscope("report", trace, "--speed", "1Gf", "--format", "perfetto", cwd=tmp_path)
    events = json.loads((tmp_path / 'a"b.perfetto.json').read_text())["traceEvents"]
    ranks = {x["tid"]: x["args"]["name"] for x in events if x["name"] == "thread_name"}
    (wait,) = (each for each in events if each["name"] == "MPI_Recv")
    assert (ranks[wait["tid"]], wait["dur"]) == ("rank 1", approx(1e6, rel=1e-3))
    assert wait["args"]["place"] == f"{trace}:4"
    sent, arrived = (each for each in events if "bind_id" in each)
    assert sent["flow_out"] and arrived["flow_in"] and sent["ts"] < arrived["ts"]
    path = [each["name"] for each in events if each["name"].startswith("rank ")]
    assert path[:3] == ["rank 0: compute", "rank 1: MPI", "rank 1: compute"]


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--window", "9s:10s"], 1, "the window holds none of the run"),
        (["--window", "2s"], 2, "write START:END"),
        (["--ranks", "1-2"], 1, "no rank 2"),
        (["-o", "trace.txt"], 2, "would overwrite its input"),
        (["-o", "nowhere/x.html"], 1, "cannot write the file"),
    ],
)
def test_bad_requests_leave_nothing_behind(tmp_path, options, status, message):
    trace = written(tmp_path, LATE_SENDER)
    done = rankscope("report", trace, *options, status=status, cwd=tmp_path)
    assert message in done.stderr
    assert list(tmp_path.iterdir()) == [trace]
    assert trace.read_text() == LATE_SENDER


def test_a_stuck_replay_has_no_timeline_to_export(tmp_path):
    trace = written(tmp_path, "0 recv 1 0 8\n1 recv 0 0 8\n")
    done = rankscope("report", trace, "-o", tmp_path / "x.paje", status=3)
    assert "wait for each other" in done.stderr
    assert list(tmp_path.iterdir()) == [trace]
