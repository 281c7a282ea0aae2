"""Killed jobs and full disks leave a recording that reads up to the cut."""

import signal
import subprocess

import pytest
from clusters import Cluster
from mpi_jobs import OPENMPI, Job, wait_until
from record.recordings import PROGRAMS, communication, line_of, record
from support import COMMAND, rankscope_json

from rankscope.record.reader import read_recording, read_streams

ROUNDS = 60_000


@pytest.fixture(scope="module")
def program():
    return OPENMPI.compile(PROGRAMS / "timing.c")


@pytest.fixture(scope="module")
def result(program):
    """What the job prints when it is left alone."""
    command = [*OPENMPI.launcher(1), program, str(ROUNDS)]
    return subprocess.check_output(command, env=OPENMPI.environment(), text=True)


def calls_of_rank_0(folder):
    return read_streams(folder).streams[0].calls["MPI_Sendrecv_replace"]


def test_a_killed_rank_loses_no_call(tmp_path, program):
    env = {"OMPI_MCA_odls_base_sigkill_timeout": "0"}
    last_words = signal.SIGKILL.value
    done, trace = record(
        tmp_path, OPENMPI, 2, program, 300, last_words, status=137, env=env
    )
    assert calls_of_rank_0(tmp_path) == 300
    assert trace.is_cut and trace.measured_time is None
    assert "cut short for ranks 0-1: killed" in done.stderr
    assert "cut short" in rankscope_json("replay", tmp_path)["warnings"][0]


def test_the_job_outlives_a_killed_recorder_and_its_recording_reads(tmp_path, program):
    gate, folder = tmp_path / "gate", tmp_path / "recording"
    script = (
        "echo ready; for i in $(seq 2000); do"
        f' [ -e {gate} ] && exec "$@"; sleep 0.05; done'
    )
    launch = ["sh", "-c", script, "sh", *OPENMPI.launcher(2), program, 10]
    with Job(
        [COMMAND, "record", "-o", folder, "--", *launch], OPENMPI.environment()
    ) as job:
        job.stop_command()
        gate.touch()
        wait_until(lambda: "result" in job.output, "the job ends")
    wait_until(lambda: not read_recording(folder).is_cut, "both ranks finalise")
    trace = read_recording(folder)
    first, *_ = communication(trace, 0)
    assert line_of(trace.locate(0, first.site)).startswith("MPI_Sendrecv")


def test_a_hung_job_can_be_read_while_it_hangs(tmp_path):
    launch = [*OPENMPI.launcher(4), OPENMPI.compile(PROGRAMS / "stuck.c")]
    command = [COMMAND, "record", "-o", tmp_path, "--", *launch]
    with Job(command, OPENMPI.environment(quiet=True)) as job:
        job.wait_for("ready", count=4)
        wait_until(
            lambda: read_streams(tmp_path).calls["MPI_Send"] == 2, "rank 1 sends"
        )
        wait_until(lambda: read_streams(tmp_path).streams[3].elapsed, "rank 3 closes")
        (warning,) = read_recording(tmp_path).warnings
    assert warning.startswith("the recording is cut short for ranks 0-2: killed")


def record_on_disk(tmp_path, disk, *command, status=0):
    """Record onto a file system of the test's own, and bring the recording back."""
    folder = "/run/disk/recording"
    with Cluster() as host:
        assert host.run("mount", "--mkdir", *disk, "none", "/run/disk").returncode == 0
        launch = "--", *OPENMPI.launcher(1), *command
        env = OPENMPI.environment() | {"OMPI_MCA_odls_base_sigkill_timeout": "0"}
        done = host.rankscope("record", "-o", folder, *launch, env=env, status=status)
        host.run("cp", "-rT", folder, tmp_path)
    return done


def test_a_full_disk_cuts_the_recording_and_leaves_the_job_room(
    tmp_path, program, result
):
    disk = "-t", "tmpfs", "-o", "size=400k"
    script = f"{program} {ROUNDS} > /run/disk/output && cat /run/disk/output"
    done = record_on_disk(tmp_path, disk, "sh", "-c", script)
    assert done.stdout == result
    assert "cut short for rank 0: No space left on device" in done.stderr
    assert 5_000 < calls_of_rank_0(tmp_path) < ROUNDS
    assert rankscope_json("replay", tmp_path)["simulated_time"] > 0


def test_a_file_system_that_is_not_safe_to_map_is_written_to(tmp_path, program, result):
    done = record_on_disk(tmp_path, ("-t", "ramfs"), program, ROUNDS)
    assert done.stdout == result
    assert calls_of_rank_0(tmp_path) == ROUNDS


def test_a_limit_on_file_size_does_not_kill_the_job(tmp_path, program, result):
    limited = "prlimit", f"--fsize={200 << 10}", program, ROUNDS
    done, trace = record(tmp_path, OPENMPI, 1, *limited, env={"PMIX_MCA_gds": "hash"})
    assert done.stdout == result
    assert trace.warnings == ["the recording is cut short for rank 0: File too large"]


def test_ranks_that_are_cut_at_different_calls_replay_as_far_as_they_can(
    tmp_path, program
):
    record(tmp_path, OPENMPI, 3, program, 200)
    stream = tmp_path / "ranks" / "1.calls"
    stream.write_bytes(stream.read_bytes()[:2000])
    (tmp_path / "ranks" / "2.calls").unlink()
    missing, cut = rankscope_json("replay", tmp_path)["warnings"]
    assert "nothing from rank 2" in missing and "cut short for rank 1" in cut


def test_a_call_that_never_returns_ends_the_recording_and_not_the_job(tmp_path):
    done, trace = record(tmp_path, OPENMPI, 1, OPENMPI.compile(PROGRAMS / "escape.c"))
    assert done.stdout == "done\n"
    assert "rank 0 runs on unobserved" in done.stderr
    assert trace.warnings[0].endswith("an exception or a jump left an MPI call")
