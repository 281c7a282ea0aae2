"""Targets that load, fork, recurse and die, and samplers that are refused or killed."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from mpi_jobs import Job, wait_until
from profiles.examples import PROGRAMS, compiled, line_of, procedures, record
from support import COMMAND, rankscope, rankscope_json, require

from rankscope.errors import InputError
from rankscope.live import procfs
from rankscope.profile.attribution import attribute
from rankscope.profile.capture import METHODS, PERF_EVENT
from rankscope.profile.folder import has_profile
from rankscope.profile.model import Profile, profile_job, read_profile
from rankscope.profile.perf_events import counts_losses
from rankscope.profile.sampler import open_sampler
from rankscope.profile.trees import bottom_up

each_sampler = pytest.mark.parametrize("sampler", METHODS)


@pytest.fixture(scope="module")
def awkward():
    return compiled("awkward.c", "-pthread", "-ldl")


@pytest.fixture(scope="module")
def plugins():
    names = "first", "second"
    return [compiled("plugin.c", "-shared", "-fPIC", f"-DWORK={x}") for x in names]


def callers(profile, name):
    """Return the samples of a procedure, by the procedure that called it."""
    found, level = (
        {},
        [x for x in bottom_up(profile) if x.scope[:2] == ("procedure", name)],
    )
    while level:
        above = [parent for node in level for parent in node.children]
        for node in above:
            if node.scope.kind == "procedure":
                found[node.scope.name] = found.get(node.scope.name, 0) + node.samples
        level = [node for node in above if node.scope.kind != "procedure"]
    return found


def wait_for_cpu_time(pid, seconds):
    ticks = procfs.Process(pid).cpu_ticks + seconds * os.sysconf("SC_CLK_TCK")
    wait_until(lambda: procfs.Process(pid).cpu_ticks >= ticks, "the target has run")


def test_libraries_that_share_an_address_are_told_apart(awkward, plugins, tmp_path):
    _, profile = record(tmp_path, awkward, "swap", 0.5, *plugins)
    rows = procedures(profile)
    assert rows["first"].inclusive <= rows["calls_first"].inclusive
    assert rows["second"].inclusive <= rows["calls_second"].inclusive
    assert rows["first"].inclusive == pytest.approx(0.25, abs=0.05)
    assert rows["second"].inclusive == pytest.approx(0.75, abs=0.05)


@each_sampler
def test_threads_that_loop_on_dlopen(sampler, awkward, plugins, tmp_path):
    options = "--sampler", sampler
    done, profile = record(tmp_path, awkward, "threads", 0.5, *plugins, options=options)
    assert done.stdout == "done\n"
    assert procedures(profile)["swap_libraries"].inclusive > 0.7


@each_sampler
def test_a_forked_child_counts_and_is_the_only_child(sampler, awkward, tmp_path):
    done, profile = record(
        tmp_path, awkward, "fork", 0.3, options=("--sampler", sampler)
    )
    assert done.stdout == "child 7, others -1\ndone\n"
    assert procedures(profile)["in_child"].inclusive == pytest.approx(0.5, abs=0.15)


@each_sampler
def test_a_killed_target_leaves_its_status_and_profile(sampler, awkward, tmp_path):
    options = "--sampler", sampler
    _, profile = record(tmp_path, awkward, "die", 0.3, options=options, status=137)
    assert procedures(profile)["in_parent"].inclusive > 0.9
    assert profile.seconds == pytest.approx(0.3, abs=0.1)


@each_sampler
def test_system_calls_are_not_interrupted(sampler, awkward, tmp_path):
    done, _ = record(tmp_path, awkward, "wait", 0.15, options=("--sampler", sampler))
    assert done.stdout == "done\n"


def test_a_job_outlives_record_and_its_samples_remain(awkward, tmp_path):
    folder, stop = tmp_path / "rec", tmp_path / "stop"
    command = COMMAND, "record", "-o", folder, "--rate", 997, "--"
    with Job([*command, awkward, "serve", 0, stop]) as job:
        try:
            wait_until(
                lambda: has_profile(folder) and read_profile(folder).samples >= 50,
                "samples are saved",
            )
            job.process.kill()
        finally:
            stop.touch()
        wait_until(lambda: "done" in job.output, "the target ends by itself")
    profile = read_profile(folder)
    assert procedures(profile)["in_parent"].inclusive > 0.5
    assert "did not finish" in profile.warnings[0]


@pytest.mark.parametrize("moves", [False, True], ids=["staying", "moving"])
def test_lost_samples_are_reported(moves, awkward, tmp_path):
    """Of 1,000 samples that nobody collects, a processor's ring holds at most 256."""
    require(counts_losses() or not moves, "needs Linux 6.0")
    folder, stop = tmp_path / "rec", tmp_path / "stop"
    command = COMMAND, "record", "-o", folder, "--rate", 5000, "--"
    cpus = sorted(os.sched_getaffinity(0))
    with Job([*command, awkward, "serve", 0, stop]) as job:
        target = int(job.output.split()[1])
        os.sched_setaffinity(target, cpus[:1])
        job.process.send_signal(signal.SIGSTOP)
        wait_for_cpu_time(target, 0.2)
        if moves:
            os.sched_setaffinity(target, cpus[-1:])
        job.process.send_signal(signal.SIGCONT)
        stop.touch()
        assert job.process.wait() == 0
    done = rankscope("profile", folder, "--json")
    assert json.loads(done.stdout)["lost"] > 300
    assert "samples were lost" in done.stderr


def test_size_does_not_grow_with_a_branching_recursion(awkward, tmp_path):
    _, profile = record(tmp_path, awkward, "branch", 0.5, rate=4001)
    nodes = profile.capture.nodes.values
    assert profile.samples > 1000
    assert len(nodes) < 400
    assert 0.95 < procedures(profile)["branch"].inclusive <= 1


def test_a_stack_deeper_than_the_kernels_copy_is_complete(awkward, tmp_path):
    _, profile = record(tmp_path, awkward, "descend", 1, rate=499)
    assert procedures(profile)["main"].inclusive >= 0.98


def callers_in_turns(awkward, turns):
    """Collect after each turn of a large frame, and return its callers' shares."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with (
        subprocess.Popen([awkward, "phases", "0.02"], **pipes) as target,
        open_sampler(997, PERF_EVENT) as sampler,
    ):
        target.stdout.readline()
        sampler.attach(target.pid, 0)
        for turn in turns:
            target.stdin.write(turn.encode())
            target.stdout.readline()
            sampler.collect()
        sampler.stop()
        attribute(sampler.summary(), sampler.open_files())
    profile = Profile(sampler.capture)
    return {x: n / profile.samples for x, n in callers(profile, "large_frame").items()}


def test_a_large_frame_gets_the_caller_of_its_time(awkward):
    shares = callers_in_turns(awkward, "1" * 16 + "2" * 16)
    # A new caller is believed after four turns, which stay partial.
    expected = {"one_caller": 16, "other_caller": 12, "[partial stacks]": 4}
    assert shares == pytest.approx({x: n / 32 for x, n in expected.items()}, abs=0.05)


def test_a_large_frame_whose_callers_take_quick_turns_stays_partial(awkward):
    shares = callers_in_turns(awkward, "12" * 6)
    assert shares["[partial stacks]"] == pytest.approx(11 / 12, abs=0.05)


def test_ptrace_stands_in_where_perf_event_is_refused(awkward, tmp_path):
    confined = compiled("confined.c"), COMMAND, "record", "-o"
    target = "--", awkward, "branch", "0.2"
    subprocess.run([*confined, tmp_path / "a", *target], check=True)
    text = rankscope("profile", tmp_path / "a").stdout
    assert "by ptrace" in text
    assert "perf_event was refused: perf_event_open: Operation not permitted" in text
    insisting = [*confined, tmp_path / "b", "--sampler", "perf_event", *target]
    done = subprocess.run(insisting, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "--sampler ptrace" in done.stderr
    assert not (tmp_path / "b").exists()


def test_no_privilege_and_little_locked_memory_are_needed(awkward, tmp_path):
    require(os.geteuid() == 0, "needs root, to give its privileges up")
    level = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
    plain = [
        "prlimit",
        "--memlock=0",
        "setpriv",
        "--bounding-set=-all",
        "--inh-caps=-all",
    ]
    command = [COMMAND, "record", "-o", tmp_path, "--", awkward, "branch", "0.5"]
    subprocess.run([*plain, *command], check=True)
    profile = read_profile(tmp_path)
    (host,) = profile.capture.hosts
    assert procedures(profile)["branch"].inclusive > 0.9
    assert level != 2 or (host.method, host.includes_kernel) == ("perf_event", False)


def test_a_profile_outlives_its_binary_and_its_source(tmp_path):
    for name in "loops.c", "stopwatch.h":
        shutil.copy(PROGRAMS / name, tmp_path)
    compile_ = "gcc -g -O2 loops.c -o loops -lm"
    subprocess.run(compile_, shell=True, cwd=tmp_path, check=True)
    # It is rebuilt from an edited source even before the recording is closed.
    rebuild = (
        f"./loops 0.1; cp loops.c kept.c; sed -i 's/recur/other/' loops.c; {compile_}"
    )
    restore = "cp -p kept.c loops.c"
    record(tmp_path / "rec", "sh", "-c", f"{rebuild} && {restore}", cwd=tmp_path)
    for name in "loops", "loops.c":
        (tmp_path / name).unlink()
    moved = (tmp_path / "rec").rename(tmp_path / "elsewhere")
    loops = rankscope_json("profile", moved, "--kind", "loop")["flat"]
    assert ("recur", line_of("loops.c", "/* scalar")) in [
        (x["name"], x["line"]) for x in loops
    ]
    source = rankscope("profile", moved, "--source", "loops.c").stdout
    assert "value = 1 / (value + 1.5);" in source
    assert "saved after the program was built" in source


def test_structure_is_recovered_only_for_sampled_procedures(awkward, tmp_path):
    _, profile = record(tmp_path, awkward, "branch", 0.1)
    names = {x.scopes[0].name for x in profile.capture.places.values()}
    assert "branch" in names
    assert not names & {"descend", "swap_libraries", "large_frame"}


def test_a_run_with_no_samples_says_why(tmp_path):
    record(tmp_path / "idle", "sleep", 0.05, rate=1)
    for view in "summary", "top-down", "bottom-up", "flat", "source":
        done = rankscope("profile", tmp_path / "idle", "--view", view)
        assert "no thread ran for 1 s" in done.stderr
    assert rankscope_json("profile", tmp_path / "idle")["flat"] == []
    assert "no samples" in rankscope("diff", *[tmp_path / "idle"] * 2, status=1).stderr
    rankscope("record", "-o", tmp_path / "off", "--no-samples", "--", "true")
    with pytest.raises(InputError, match="without --no-samples"):
        read_profile(tmp_path / "off")


@each_sampler
def test_attaching_to_a_plain_process(sampler, awkward, tmp_path):
    with Job([awkward, "serve", 0, tmp_path / "stop"]) as job:
        profile = profile_job(job.pid, 0.6, rate=997, method=sampler)
        (tmp_path / "stop").touch()
        assert job.process.wait() == 0
    assert procedures(profile)["in_parent"].inclusive > 0.8
    assert profile.complete_stacks >= 0.99
