"""The commands: why, queues, padb's queue modes, and the watchdog."""

import json
import re
import subprocess

import pytest
from clusters import Cluster
from mpi_jobs import MPICH, OPENMPI, PROGRAMS, Job
from support import COMMAND, rankscope, rankscope_json
from why.verdicts import HANGS, HERE, ask, hangs, line_of, settled, start, waits_by_rank

from rankscope.live.why.model import Diagnosis
from rankscope.live.why.watchdog import Stall, thinned
from rankscope.ranks import RankSet
from rankscope.waitfor import Verdict

PINGPONG = PROGRAMS / "pingpong_barrier.c"


@pytest.fixture(scope="module")
def wrong_tag():
    with start(OPENMPI, hangs(OPENMPI), "waitall", prepared=True) as job:
        settled(lambda: ask(job), "deadlock", "0-1", 4)
        yield job


@pytest.mark.parametrize("prepared", [False, True])
def test_without_lines_a_wait_names_its_caller(prepared):
    program = OPENMPI.compile(PROGRAMS / "recv_cycle.c", "-O0")
    with start(OPENMPI, program, prepared=prepared, ready=1) as job:
        settled(lambda: ask(job), "deadlock", "0-3", 4)
        text = rankscope("why", job.pid, status=3).stdout
    assert re.search(r"rank 0 waits in MPI_Recv \(.*\) called by shift_ring\n", text)


def test_without_symbols_a_wait_has_an_address_for_addr2line(tmp_path):
    program, stripped = OPENMPI.compile(PROGRAMS / "recv_cycle.c"), tmp_path / "ring"
    subprocess.run(["strip", "-o", stripped, program], check=True)
    with start(OPENMPI, stripped, prepared=True, ready=1) as job:
        answer = settled(lambda: ask(job), "deadlock", "0-3")
    [caller] = {wait["function"] for wait in answer["waits"]}
    look_up = ["addr2line", "-e", program, caller.removeprefix("ring+")]
    assert "recv_cycle.c:17" in subprocess.check_output(look_up, text=True)


def test_why_says_it_in_a_few_lines_and_saves_it(wrong_tag, tmp_path):
    saved = tmp_path / "hang.json"
    text = rankscope("why", wrong_tag.pid, "--save", saved, status=3).stdout
    waitall, last = line_of(HANGS, "waitall"), line_of(HANGS, "last")
    assert text.replace(str(HANGS), "hangs.c").splitlines() == [
        "Deadlock: ranks 0-1 wait for each other.",
        f"  rank 0 waits in MPI_Waitall at hangs.c:{waitall}, "
        "for MPI_Irecv (source 1, tag 103)",
        f"  rank 1 waits in MPI_Barrier at hangs.c:{last}",
        f"  ranks 2-3 only wait in MPI_Barrier at hangs.c:{last}",
        "Hint: rank 1 sent tag 130 where 103 is expected "
        f"(to rank 0 at hangs.c:{waitall - 1}).",
    ]
    assert rankscope("why", "--load", saved, status=3).stdout == text
    assert "MPI_Waitall" in rankscope("stacks", "--load", saved).stdout


def test_queues(wrong_tag):
    entries = rankscope_json("queues", wrong_tag.pid)["entries"]
    fields = "ranks", "queue", "peer", "tag", "matched"
    assert [tuple(map(entry.get, fields)) for entry in entries] == [
        ("0", "receive", 1, 5, True),
        ("0", "receive", 1, 103, False),
        ("0", "send", 1, 5, True),
        ("0", "unexpected", 1, 130, False),
        ("1-3", "collective", None, None, False),
    ]
    heading, row = rankscope("queues", wrong_tag.pid, "-r", "2").stdout.splitlines()
    assert (heading.split()[0], row.split()[:2]) == ("RANKS", ["2", "collective"])


def test_padbs_full_report_has_queues_collectives_and_the_tree(wrong_tag):
    lines = rankscope("padb", f"--full-report={wrong_tag.pid}").stdout.splitlines()
    assert {
        "0:comm0: name: 'MPI_COMM_WORLD'",
        "0:msg1: Operation 1 (pending_receive) status 0 (pending)",
        "0:msg1: Tag desired 103",
        "0:msg3: Operation 2 (unexpected_message) status 0 (pending)",
        "Group members [1-3] (size 4) are in call 2 to Barrier.",
        "Group member [0] (size 4) is not in a call to the collectives.",
        "Deadlock: ranks 0-1 wait for each other.",
        "[0-3] (4 processes)",
    } <= set(lines)
    assert "3:comm0: rank: '3'" in rankscope("padb", "-Q", wrong_tag.pid).stdout


def test_queues_need_run_and_padbs_deadlock_does_not():
    with start(MPICH, MPICH.compile(PINGPONG), prepared=False, ranks=3, ready=1) as job:
        assert "rankscope run" in rankscope("queues", job.pid, status=1).stderr
        settled(lambda: ask(job), "deadlock", "0-1")
        assert "Deadlock: ranks 0-1" in rankscope("padb", "--deadlock", job.pid).stdout


def test_a_stored_verdict_still_opens():
    answer = rankscope_json("why", "--load", HERE.parent / "verdict-1.json", status=3)
    assert (answer["at_fault"], len(answer["hints"])) == ("0-1", 1)
    assert waits_by_rank(answer)[0] == [("MPI_Waitall", 1, 103)]


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda x: x.pop("why"), "no verdict"),
        (lambda x: x["why"].pop("verdict"), "damaged"),
        (lambda x: x["why"]["verdict"].update(kind="fine"), "damaged"),
        (lambda x: x["why"]["verdict"].update(waits=[7]), "damaged"),
        (lambda x: x.update(version=99), "Upgrade"),
    ],
)
def test_a_damaged_verdict_is_refused(tmp_path, damage, complaint):
    document = json.loads((HERE.parent / "verdict-1.json").read_text())
    damage(document)
    (tmp_path / "bad.json").write_text(json.dumps(document))
    assert (
        complaint in rankscope("why", "--load", tmp_path / "bad.json", status=1).stderr
    )


def watched(mpi, *command, seconds, cwd, status, script=()):
    launch = [*script, *mpi.launcher(4), *command]
    options = {
        "env": mpi.environment(quiet=True),
        "cwd": cwd,
        "stdin": subprocess.DEVNULL,
    }
    return rankscope(
        "run", "--watchdog", seconds, "--", *launch, status=status, **options
    )


@pytest.mark.parametrize(
    ("mpi", "script"), [(OPENMPI, ()), (MPICH, ("sh", "-c", '"$@"; echo later', "sh"))]
)
def test_the_watchdog_ends_a_deadlock(mpi, script, tmp_path):
    program = mpi.compile(PINGPONG)
    done = watched(mpi, program, seconds=0.5, cwd=tmp_path, status=3, script=script)
    assert done.stdout.startswith("ready\n")
    assert "later" not in done.stdout
    assert "Deadlock: ranks 0-1 wait for each other." in done.stderr
    assert "run_pair" in done.stderr
    [saved] = tmp_path.glob("rankscope-deadlock-*.json")
    assert rankscope_json("why", "--load", saved, status=3)["at_fault"] == "0-1"


def test_the_watchdog_reports_a_long_phase_and_lets_it_end(tmp_path):
    program, gate = hangs(OPENMPI), tmp_path / "gate"
    run = [COMMAND, "run", "--watchdog", "0.3", "--", *OPENMPI.launcher(4)]
    with Job([*run, program, "late", gate], OPENMPI.environment(True), tmp_path) as job:
        job.wait_for("Waiting: rank 3 is outside MPI")
        gate.touch()
        assert job.process.wait(60) == 0
    assert list(tmp_path.iterdir()) == [gate]


def test_many_long_phases_neither_fill_the_log_nor_hide_a_last_one():
    lengths = [*[10] * 1000, 15, 30, 50, 90]
    waiting = Verdict("waiting", "outside", RankSet([1]), RankSet(), [])
    diagnosis = Diagnosis("4711", 2, waiting, True, [], [], [])
    stalls = (Stall(None, diagnosis, seconds) for seconds in lengths)
    assert [each.seconds for each in thinned(stalls)] == [*[10] * 10, 30, 90]


def test_the_watchdog_passes_the_status_through():
    rankscope(
        "run", "--watchdog", "0.1", "--", "sh", "-c", "sleep 0.3; exit 7", status=7
    )


@pytest.fixture(scope="module")
def cluster():
    with Cluster("slurm", "hosts") as cluster:
        yield cluster


@pytest.mark.parametrize(
    ("mpi", "under", "prepared"),
    [(OPENMPI, "ssh", False), (MPICH, "ssh", True), (MPICH, "slurm", False)],
    ids=str,
)
def test_across_hosts_and_under_slurm(cluster, mpi, under, prepared):
    launcher = (
        cluster.on_hosts(mpi, "n1:1,n2:2") if under == "ssh" else cluster.srun(mpi, 3)
    )
    run = [COMMAND, "run", "--"] * prepared
    with cluster.launch(mpi, [*run, *launcher], mpi.compile(PINGPONG)) as job:

        def probe():
            done = cluster.run(COMMAND, "why", "--json", "--confirm", "0.2", job.pid)
            return json.loads(done.stdout)

        answer = settled(probe, "deadlock", "0-1", 3)
    assert answer["exact"] == prepared
    assert waits_by_rank(answer)[1] == [("MPI_Recv", 0, 7)]


def test_the_watchdog_under_slurm(cluster, tmp_path):
    launch = [*cluster.srun(OPENMPI, 3), OPENMPI.compile(PINGPONG)]
    options = {"env": OPENMPI.environment(quiet=True), "cwd": tmp_path}
    done = cluster.rankscope(
        "run", "--watchdog", "0.5", "--", *launch, status=3, **options
    )
    assert "Deadlock: ranks 0-1 wait for each other." in done.stderr
