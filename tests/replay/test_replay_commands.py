"""replay, convert and smpirun, as people run them."""

import os
import pty
import re
import signal
import subprocess

import pytest
from collectives.smpirun_oracle import simgrid_finishes
from replay.replays import PLAIN, cluster, replay, write
from replay.test_text_traces import LEGACY
from support import COMMAND, ROOT, rankscope, rankscope_json

PAIR = "0 compute 1e9; 0 send 1 0 124999984; 1 recv 0 0 124999984"
CFG = [f"--cfg={key}:{value}" for key, value in PLAIN.items()]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, PAIR)
    write(tmp_path, "n0; n1", "hostfile")
    (tmp_path / "platform.xml").write_text(cluster())


def test_the_example_needs_no_platform():
    text = rankscope("replay", ROOT / "examples" / "halo.txt").stdout
    assert re.match(r"Predicted time: \S+ s\n", text)
    assert "Platform     ethernet-10g: 16 hosts" in text


def test_the_summary_splits_computing_from_waiting():
    text = rankscope("replay", "trace.txt", "--platform", "platform.xml", *CFG).stdout
    assert text.startswith("Predicted time: 2.0001 s\n")
    assert re.search(r"Computing +500 ms +25.0%\nWaiting in MPI +1.5 s +75.0%", text)
    assert re.search(r"Slowest ranks .*\n0 +1 s +1 s +2 s\n", text)
    assert "smpi/lat-factor:1" in text


def test_a_cluster_from_options_and_a_trace_from_a_pipe():
    result = rankscope_json(
        *("replay", "/dev/stdin", "--nodes", 2, "--speed", "2Gf", *CFG),
        *("--bandwidth", "4Gbps", "--latency", "1ms"),
        input=PAIR.replace(";", "\n"),
    )
    assert result["rank_finish"] == pytest.approx([0.752, 0.752])
    assert result["actions"] == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ["--cfg", "smpi/oss:1"],
            "unknown or unsupported option 'smpi/oss'\n  Did you",
        ),
        (["--cfg", "smpi/os"], "'smpi/os' has no value"),
        (
            ["--cfg", "smpi/bw-factor:0:0"],
            "--cfg smpi/bw-factor: a bandwidth factor is 0",
        ),
        (["--cfg", "network/model:ns-3"], "'ns-3' is not supported"),
        (["--cfg", "smpi/async-small-thresh:1e6"], "is above smpi/send-is-detached"),
        (["--bandwidth", "1KBps"], "unknown unit 'KBps'"),
        (["-n", 3], "trace.txt: the trace has 2 ranks, not 3"),
    ],
)
def test_bad_options(arguments, message):
    done = rankscope("replay", "trace.txt", *arguments, status=1)
    assert (done.stdout, message in done.stderr) == ("", True), done.stderr


def test_a_bad_option_in_the_platform_is_placed(tmp_path):
    config = '<config><prop id="smpi/os" value="fast"/></config>\n<cluster'
    (tmp_path / "platform.xml").write_text(cluster().replace("<cluster", config))
    done = rankscope("replay", "trace.txt", "--platform", "platform.xml", status=1)
    assert "platform.xml:4: 'fast' is not a table" in done.stderr


@pytest.mark.parametrize(
    ("delay", "slowdown", "end"),
    [("0", 1.5, 3.0001), ("500ms", 1.25, 3.0001), ("3e9", 1, 5.0001)],
)
def test_jobs_that_share_a_link_slow_each_other(tmp_path, delay, slowdown, end):
    (tmp_path / "platform.xml").write_text(cluster(bb_bw="125MBps"))
    write(tmp_path, "n7; n8", "other hosts")
    write(tmp_path, f"1 trace.txt 2 0; late trace.txt 2 {delay} 'other hosts'", "jobs")
    result = rankscope_json("replay", "jobs", "--platform", "platform.xml", *CFG)
    assert [job["name"] for job in result["jobs"]] == ["1", "late"]
    assert [job["slowdown"] for job in result["jobs"]] == pytest.approx(
        [slowdown] * 2, 1e-4
    )
    assert result["simulated_time"] == pytest.approx(end)


def test_several_traces_take_consecutive_hosts():
    text = rankscope("replay", "trace.txt", "trace.txt").stdout
    assert len(re.findall(r"^trace.txt +2 .* 1.000x$", text, re.M)) == 2


def test_simgrid_replays_a_converted_trace(tmp_path):
    expected = replay(tmp_path, write(tmp_path, LEGACY, "old.txt")).rank_finish
    rankscope("convert", "old.txt", "-o", "trace.txt")
    write(tmp_path, "trace.txt", "list")
    assert simgrid_finishes(tmp_path, 2, {}) == pytest.approx(expected)
    for output in "new/", "new.gz":
        rankscope("convert", "old.txt", "-o", output)
        assert replay(tmp_path, tmp_path / output).rank_finish == expected
    assert (
        "already exists"
        in rankscope("convert", "old.txt", "-o", "new/", status=1).stderr
    )


def test_a_failed_conversion_keeps_the_old_output(tmp_path):
    write(tmp_path, "0 send 5 0 10", "bad.txt")
    rankscope("convert", "bad.txt", "-o", "hostfile", status=1)
    assert (tmp_path / "hostfile").read_text() == "n0\nn1\n"


@pytest.mark.parametrize("key", ["smpi/bw-factor", "network/bandwidth-factor"])
def test_smpirun_gives_simgrids_closing_line(key):
    done = rankscope(
        *("smpirun", "-np", 2, "-platform", "platform.xml", "-hostfile", "hostfile"),
        *(
            "-replay",
            "trace.txt",
            *CFG,
            f"--cfg={key}:0:0.5",
            "--cfg=network/optim:Full",
        ),
    )
    assert (
        done.stderr
        == "[n1:1:(2) 3.000100] [smpi_replay/INFO] Simulation time 3.000100\n"
    )


@pytest.mark.parametrize("word", ["-trace-ti", "--log=root.thres:debug", "./solver"])
def test_smpirun_refuses_by_name_what_it_cannot_do(word):
    done = rankscope("smpirun", "-replay", "trace.txt", word, status=2)
    assert word.partition("=")[0] in done.stderr


def test_a_long_replay_shows_progress_and_ends_on_ctrl_c(tmp_path):
    lines = [f"{rank} alltoall 5000 5000" for rank in range(200)] * 1000
    terminal, screen = pty.openpty()
    command = [COMMAND, "replay", write(tmp_path, ";".join(lines))]
    with subprocess.Popen(
        command, stderr=screen, env=os.environ | {"TERM": "xterm"}
    ) as child:
        os.close(screen)
        shown = b""
        while b"Replaying" not in shown:
            shown += os.read(terminal, 4096)
        child.send_signal(signal.SIGINT)
        assert child.wait(timeout=20) == 130
    os.close(terminal)
