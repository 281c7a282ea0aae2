import gzip
import re
import subprocess
from pathlib import Path

import pytest
from mpi_jobs import OPENMPI, PROGRAMS, build, wait_until
from report.browser import activity_at, arrows, chromium, opened, press, sections
from report.traces import LATE_SENDER, ring, written
from support import COMMAND, ROOT, rankscope

from rankscope import RankSet
from rankscope.errors import UsageError
from rankscope.live import saved
from rankscope.live.model import Frame, StackClass, Stacks, Variable
from rankscope.report.writing import write_report

HOSTILE = "=cmd()<!--<script></script><img src=x onerror=alert(1)>&amp;'\"$title"
UNEVEN = ROOT / "tests/profiles/programs/uneven.c"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def report(browser, tmp_path):
    def report(source, page=None, **options):
        path = Path(write_report(source, tmp_path / "report.html", **options).path)
        assert path.stat().st_size < 10_000_000
        return opened(browser, path, **(page or {}))

    return report


def test_the_example_opens_with_its_cause_and_fits_a_phone(report):
    phone = {"viewport": {"width": 360, "height": 700}, "color_scheme": "dark"}
    with report(ROOT / "examples/halo.txt", phone) as page:
        assert sections(page) == ["Findings", "Timeline", "Communication", "Causes"]
        assert "Slow rank: rank 5" in page.locator(".findings li").first.inner_text()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.get_attribute("html", "data-theme") == "dark"
        page.click("#theme")
        assert page.get_attribute("html", "data-theme") == "light"
        said = press(page, "#matrix canvas", "ArrowRight", "ArrowRight")
        assert re.fullmatch(r"rank 0 to rank 1: 393.8 kB in \d+ messages", said)


def test_the_timeline_answers_keys_and_pointer(report, tmp_path):
    def view(page):
        return page.evaluate(
            "timeline.then(({view}) => [view.times.from, view.times.to])"
        )

    with report(written(tmp_path, LATE_SENDER), speed="1Gf") as page:
        seen = [activity_at(page, rank, time) for rank in (0, 1) for time in (0.1, 0.6)]
        assert seen == ["compute", "collective", "point-to-point", "compute"]
        assert press(page, ".lanes", "c").startswith(
            "rank 0: compute at trace.txt:1 · 1 s"
        )
        assert press(page, ".lanes", "ArrowDown").startswith(
            "rank 1: MPI_Recv at trace.txt:4"
        )
        assert "compute at trace.txt:5 · 3 s" in press(page, ".lanes", "ArrowRight")
        press(page, ".lanes", "+", "+")
        start, end = view(page)
        assert start < 0.25 < end == pytest.approx(start + 0.25)

        box = page.locator(".lanes").bounding_box()
        page.mouse.move(box["x"] + box["width"] - 20, box["y"] + 30)
        assert press(page, ".lanes").startswith("rank 0: MPI_Barrier")
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 30)
        page.mouse.up()
        assert view(page)[0] > start + 0.1
        page.click("text=Show all")
        assert view(page) == [0, 1]


def test_4096_ranks_are_summarised_with_detail_where_it_counts(report, tmp_path):
    text = ring(4096, 2) + "".join(f"{r} compute 1e9\n" for r in range(2048, 4096))
    with report(written(tmp_path, text), detail=RankSet([0])) as page:
        assert "Every call is shown for rank 0." in page.inner_text("#timeline")
        page.uncheck("[name=path]")
        assert activity_at(page, 3000, 0.5) == "compute"
        assert activity_at(page, 1000, 0.5) != "compute"
        assert "rank 0: compute at trace.txt:1 " in press(page, ".lanes", "ArrowDown")
        assert "rank 1: about" in press(page, ".lanes", "ArrowDown")
        assert "ranks 0-31 to ranks 0-31" in press(page, "#matrix canvas", "ArrowUp")


def test_a_long_run_says_what_it_leaves_out(report, tmp_path):
    # Its critical path is also too long to be freed by recursion.
    work = "compute 1e6\n", "send {peer} 0 8\n", "recv {peer} 0 8\n"
    first = "".join(f"0 {line}" for line in work).format(peer=1)
    second = "".join(f"1 {work[at]}" for at in (2, 0, 1)).format(peer=0)
    with report(written(tmp_path, (first + second) * 120_000)) as page:
        notes = page.inner_text("#timeline")
        assert "Every call is shown for rank " in notes
        assert "The messages are too many to draw." in notes
        assert "Only the longer stretches of the critical path" in notes
        assert page.evaluate("timeline.then((x) => x.lanes.path.times.length)") < 20_010


def test_a_stuck_replay_gives_the_verdict_and_the_graph(report, tmp_path):
    text = "0 recv 1 0 8\n1 recv 2 0 8\n2 recv 0 0 8\n3 barrier\n4 barrier\n"
    path = tmp_path / "stuck.txt.gz"
    path.write_bytes(gzip.compress(text.encode()))
    with report(path) as page:
        assert sections(page) == ["Findings", "Wait-for graph"]
        assert (
            page.inner_text(".verdict h3") == "Deadlock: ranks 0-2 wait for each other."
        )
        cycle = {(f"rank {rank}", f"rank {(rank + 1) % 3}") for rank in range(3)}
        late = {(f"rank {a}", f"rank {b}") for a in (3, 4) for b in range(3)}
        assert arrows(page) == cycle | late
        assert page.locator(".graph .fault").count() == 3


def test_a_rank_that_has_ended_is_in_the_graph(report, tmp_path):
    with report(written(tmp_path, "0 recv 1 0 8\n1 compute 1\n")) as page:
        assert arrows(page) == {("rank 0", "rank 1")}
        assert "has ended" in page.text_content(".graph .fault")


def test_a_ring_of_4096_is_one_box(report, tmp_path):
    text = "".join(f"{rank} recv {(rank + 1) % 4096} 0 8\n" for rank in range(4096))
    with report(written(tmp_path, text)) as page:
        assert arrows(page) == {("ranks 0-4095", "ranks 0-4095")}


def test_a_real_hang(report, tmp_path):
    path = tmp_path / "hang.json"
    with OPENMPI.launch(OPENMPI.compile(PROGRAMS / "recv_cycle.c"), ranks=3) as job:
        why = [COMMAND, "why", str(job.pid), "--save", path]
        wait_until(lambda: subprocess.run(why).returncode == 3, "the deadlock")
    with report(path) as page:
        assert sections(page) == ["Findings", "Stacks", "Wait-for graph"]
        assert arrows(page) == {(f"rank {r}", f"rank {(r - 1) % 3}") for r in range(3)}
        frames = page.locator(".stacks").first.locator(".frame b").all_inner_texts()
        assert frames == ["main", "shift_ring", "MPI_Recv"]


def test_a_real_recording_links_findings_to_source(report, tmp_path):
    folder = tmp_path / "run.rec"
    launch = [*OPENMPI.launcher(2), OPENMPI.compile(UNEVEN), 6]
    rankscope(
        "record", "-o", folder, "--", *launch, env=OPENMPI.environment(quiet=True)
    )
    with report(folder) as page:
        assert sections(page)[1:] == [
            "Timeline",
            "Communication",
            "Causes",
            "Profile",
            "Source",
        ]
        assert "Measured time" in page.inner_text(".figures")
        assert re.search(r" MPI_\w+ at uneven.c:\d+ ", press(page, ".lanes", "c"))
        page.click("#source summary")  # A link unfolds it again.
        page.locator("#profile a", has_text="loop at uneven.c:17").first.click()
        assert "/* compute */" in page.inner_text("tr:target")
        assert page.is_visible("tr:target")


def test_a_plain_program_has_only_a_profile_and_its_source_stays_text(report, tmp_path):
    code = f"""#include <time.h>
volatile double sum;
int main(void) {{
    while (clock() < CLOCKS_PER_SEC / 4)
        for (int i = 0; i < 1000000; i++) sum += i; // {HOSTILE}
}}
"""
    program = build("cc", written(tmp_path, code, "<img src=x>.c"), "-g")
    rankscope("record", "-o", tmp_path / "rec", "--", program)
    with report(tmp_path / "rec") as page:
        assert sections(page) == ["Findings", "Profile", "Source"]
        assert HOSTILE in page.inner_text("#source")
        assert "<img src=x>.c:5" in page.inner_text("#findings")
        assert page.locator("img").count() == 0
    done = rankscope("report", tmp_path / "rec", "-o", tmp_path / "x.paje", status=1)
    assert "there is no timeline" in done.stderr


def test_a_name_stays_text_in_the_timeline(report, tmp_path):
    folder = tmp_path / HOSTILE.rpartition("/")[0]
    folder.mkdir()
    name = "=cmd()<!--<script><img src=x onerror=alert(1)>"
    with report(written(folder, LATE_SENDER, name)) as page:
        assert page.inner_text("h1") == name
        assert f"at {name}:1" in press(page, ".lanes", "c")
        assert page.locator("img").count() == 0


def test_names_stay_text_among_4096_distinct_stacks(report, tmp_path):
    def stack(rank):
        ranks = RankSet([rank])
        frames = [Frame(HOSTILE, HOSTILE, 1)] + [Frame("down", "a.c", 2)] * 50
        frames += (Frame(f"step{rank}_{n}", "a.c", n) for n in range(3))
        variable = Variable(0, True, HOSTILE, HOSTILE, {HOSTILE: ranks})
        return StackClass(ranks, tuple(frames), variables=(variable,) * (rank == 0))

    path = tmp_path / "stacks.json"
    saved.save(Stacks(HOSTILE, 4096, list(map(stack, range(4096))), [], []), path)
    with report(path) as page:
        assert sections(page) == ["Findings", "Stacks"]
        assert page.inner_text("header code") == f"job {HOSTILE}"
        assert page.locator(".frame b").first.inner_text() == HOSTILE
        assert f"'{HOSTILE}'" in page.locator(".variable").last.inner_text()
        assert page.locator(".badge").first.inner_text() == "1 frame, 50 times"
        assert "3,496 more distinct stacks" in page.locator(".note").last.inner_text()
        assert page.locator("img").count() == 0
    with pytest.raises(UsageError, match="options do not apply"):
        write_report(path, tmp_path / "x.html", bandwidth="1Gbps")
