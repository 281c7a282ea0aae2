import csv
import json
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from mpi_jobs import OPENMPI, descendants, wait_until
from support import COMMAND, rankscope, rankscope_json

from rankscope import DeadlockError, InputError, read_trace, replay
from rankscope.predict.sweep import sweep
from rankscope.predict.sweep_axes import parse_axis


@pytest.fixture
def trace(tmp_path):
    """One second of computing, and 100 MB from each rank to the next."""
    lines = [
        f"{rank} {action}"
        for rank in range(4)
        for action in (
            "compute 1e10",
            f"sendRecv 100000000 {(rank + 1) % 4} 100000000 {(rank - 1) % 4} 6 6",
        )
    ]
    (tmp_path / "trace.txt").write_text("\n".join(lines))
    return tmp_path / "trace.txt"


@pytest.mark.parametrize(
    ("axis", "spec", "expected"),
    [
        ("bandwidth", "1Gbps..10Gbps", "1 Gbps|2 Gbps|4 Gbps|8 Gbps|10 Gbps"),
        ("bandwidth", "100Gbps..1Gbps:3", "1 Gbps|10 Gbps|100 Gbps"),
        ("bandwidth", [125e6, "2Gbps, 1Gbps"], "1 Gbps|2 Gbps"),
        ("latency", "0,1us..4us", "0 s|1 us|2 us|4 us"),
        ("speed", "0.5x..2x", "0.5x|1x|2x"),
        ("cores", "1..6", "1|2|4|6"),
        ("topology", "torus:4,4,2,flat, fat-tree", "torus:4,4,2|flat|fat-tree"),
    ],
)
def test_values_of_an_axis(axis, spec, expected):
    assert "|".join(map(str, parse_axis(axis, spec))) == expected


@pytest.mark.parametrize(
    ("over", "message"),
    [
        ({"bandwidth": "1Gbps,2x"}, "--bandwidth: factors and absolute values are"),
        ({"bandwidth": "1Gbit..2Gbit"}, "unknown unit"),
        ({"bandwidth": "0,1Gbps"}, "out of range"),
        ({"speed": "nanx"}, "out of range"),
        ({"latency": "0..1us"}, "starts at 0"),
        ({"latency": "1us..2us:99999999999"}, "number of points"),
        ({"latency": "1us..2us:200", "speed": "1x..2x:200"}, "40,000 points"),
        ({"nodes": "1.5,2"}, "whole number"),
        ({"mapping": "block,cyclc"}, "Did you mean 'cyclic'"),
        ({"bandwith": "1x"}, "Did you mean 'bandwidth'"),
    ],
)
def test_bad_axes(trace, over, message):
    with pytest.raises(InputError, match=message):
        sweep(trace, over)


def test_each_point_is_the_replay_with_those_options(trace):
    over = {"topology": "flat,torus", "mapping": "block,cyclic", "latency": "1us,1ms"}
    result = sweep(trace, over, cores=2, jobs=2)
    assert len(result.points) == 8
    for point in result.points:
        options = {value.axis: value.value for value in point.setting}
        assert point.simulated_time == replay(trace, cores=2, **options).simulated_time


def test_factors_scale_the_platform(trace):
    by_factor = sweep(trace, {"bandwidth": "0.1x,1x", "speed": "2x"}, jobs=1)
    by_value = sweep(trace, {"bandwidth": "1Gbps,10Gbps"}, speed="20Gf", jobs=1)
    times = [
        [point.simulated_time for point in r.points] for r in (by_factor, by_value)
    ]
    assert times[0] == pytest.approx(times[1])


@pytest.mark.parametrize("speeds", ["1x,4x", "10Gf,40Gf"])
def test_a_recording_computes_faster_on_faster_hosts(tmp_path, speeds):
    (tmp_path / "trace.txt").write_text("0 compute 2\n")
    recording = read_trace(tmp_path / "trace.txt")._replace(is_timed=True)
    result = sweep(recording, {"speed": speeds}, jobs=1)
    assert [point.simulated_time for point in result.points] == pytest.approx([2, 0.5])


def test_where_bandwidth_stops_paying(trace):
    """800 Mbit take under 5% of the second of computing from about 17 Gbps on."""
    (knee,) = sweep(trace, {"bandwidth": "1Gbps..128Gbps"}, jobs=1).knees
    assert str(knee.point.setting[0]) == "32 Gbps"
    assert knee.limit == pytest.approx(1, rel=0.01)
    (knee,) = sweep(trace, {"bandwidth": "1Gbps..8Gbps"}, jobs=1).knees
    assert knee.point is None


def test_the_table_the_csv_and_the_plot(trace, tmp_path):
    outputs = "-o", tmp_path / "sweep.csv", "-o", tmp_path / "sweep.svg"
    text = rankscope("sweep", trace, "--bandwidth", "4Gbps..64Gbps", *outputs).stdout
    assert "More bandwidth stops paying at 32 Gbps" in text
    rows = list(csv.DictReader((tmp_path / "sweep.csv").read_text().splitlines()))
    assert [float(row["bandwidth_bytes_per_s"]) for row in rows[:2]] == [5e8, 1e9]
    expected = replay(trace, bandwidth="4Gbps").simulated_time
    assert float(rows[0]["simulated_time"]) == expected
    circles = ElementTree.parse(tmp_path / "sweep.svg").findall("{*}circle")
    heights = [float(circle.get("cy")) for circle in circles]
    assert len(heights) == 5 + 1  # and the ring
    assert heights == sorted(heights)


def test_file_names_stay_text(trace, tmp_path):
    names = ["=cmd()", "<script>&"]
    for name in names:
        (tmp_path / name).write_text("n0\nn1\n")
    options = [f"--hostfile={name}" for name in names]
    rankscope("sweep", trace, *options, "-o", "a.csv", "-o", "a.svg", cwd=tmp_path)
    assert "\n'=cmd()," in (tmp_path / "a.csv").read_text()
    texts = ElementTree.parse(tmp_path / "a.svg").findall("{*}text")
    assert "<script>&" in [text.text for text in texts]


def test_a_workers_failure_names_the_line_of_the_trace(tmp_path):
    (tmp_path / "trace.txt").write_text("0 recv 1 0 1 6\n1 recv 0 0 1 6\n")
    with pytest.raises(DeadlockError) as caught:
        sweep(tmp_path / "trace.txt", jobs=2)
    assert [wait.line for wait in caught.value.verdict.waits] == [1, 2]


def interrupted(trace, over, after, **options):
    def interrupt(done, total):
        if done == after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sweep(trace, over, progress=interrupt, jobs=1, **options)


def test_only_the_same_sweep_resumes(trace):
    over = {"speed": "1x..32x"}
    interrupted(trace, over, after=4)
    assert sweep(trace, over, jobs=1, cfg={"smpi/ois": "0:1:0"}).resumed == 0
    assert sweep(trace, over, jobs=1, bandwidth="1Gbps").resumed == 0
    resumed, fresh = sweep(trace, over, jobs=1), sweep(trace, over, jobs=1)
    assert (resumed.resumed, fresh.resumed) == (4, 0)
    assert resumed.points == fresh.points

    interrupted(trace, over, after=4)
    trace.write_text(trace.read_text().replace("1e10", "2e10"))
    assert sweep(trace, over, jobs=1).resumed == 0


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_killed_sweep_leaves_no_worker_and_resumes(tmp_path, monkeypatch, ending):
    """The algorithm blocks on the third point for as long as a file exists."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "mine.py").write_text(
        "import os, time\n"
        "from rankscope.collectives import algorithm\n"
        "@algorithm('barrier')\n"
        "def gate(comm):\n"
        "    for _ in range(6000):\n"
        "        if len(set(comm.hosts)) == 4 and os.path.exists('closed'):\n"
        "            time.sleep(0.01)\n"
    )
    (tmp_path / "closed").touch()
    (tmp_path / "trace.txt").write_text("".join(f"{n} barrier\n" for n in range(4)))
    arguments = ["trace.txt", "--nodes=1,2,4", "-j2", "--algorithms=mine.py"]
    arguments.append("--cfg=smpi/barrier:gate")

    def two_are_kept():
        files = tmp_path.glob("rankscope/sweeps/*")
        return sum(file.read_text().count("\n") for file in files) == 2

    with subprocess.Popen([COMMAND, "sweep", *arguments], cwd=tmp_path) as job:
        wait_until(two_are_kept, "two points are finished")
        workers = descendants(job.pid)
        job.send_signal(ending)
    assert job.returncode in (130, -signal.SIGKILL)
    assert len(workers) == 2
    wait_until(lambda: not any(map(is_running, workers)), "the workers end", seconds=30)
    (tmp_path / "closed").unlink()
    assert rankscope_json("sweep", *arguments, cwd=tmp_path)["resumed"] == 2


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def test_the_points_run_on_the_ranks_of_an_mpi_job(trace, tmp_path):
    arguments = [trace, "--latency", "1us..1ms:4"]
    (tmp_path / "spy.py").write_text(
        "from mpi4py import MPI\n"
        "from rankscope.collectives import algorithm\n"
        "@algorithm('barrier')\n"
        "def spy(comm):\n"
        f"    open(f'{tmp_path}/ran-on-{{MPI.COMM_WORLD.rank}}', 'w').close()\n"
    )
    trace.write_text(trace.read_text() + "".join(f"\n{n} barrier" for n in range(4)))
    spy = ["--algorithms", tmp_path / "spy.py", "--cfg", "smpi/barrier:spy"]
    command = [
        *OPENMPI.launcher(3),
        COMMAND,
        "sweep",
        *arguments,
        *spy,
        "--mpi",
        "--json",
    ]
    printed = subprocess.check_output(command, env=OPENMPI.environment(quiet=True))
    ranks = {path.name[-1] for path in tmp_path.glob("ran-on-*")}
    assert ranks and ranks <= {"1", "2"}
    expected = replay(trace, latency="1ms").simulated_time
    assert json.loads(printed)["points"][-1]["simulated_time"] == pytest.approx(
        expected, rel=0.01
    )
