"""Calibrate under real launchers. A loaded machine bends times, so few are checked."""

import json
import os

import pytest
from clusters import Cluster
from mpi_jobs import MPICH, OPENMPI, each_debian_mpi, each_mpi
from support import rankscope

from rankscope.platform.load import load_platform
from rankscope.platform.placement import place_ranks
from rankscope.predict.calibrate.launching import find_compilers

BRIEFLY = ("--seconds", 0.2, "--json", "--")


def calibrate(path, *launch, mpi=OPENMPI, options=BRIEFLY, **more):
    return rankscope(
        "calibrate", "-o", path, *options, *launch, env=mpi.environment(True), **more
    )


@each_debian_mpi
def test_one_host(tmp_path, mpi):
    path = tmp_path / "ma machine é.xml"
    found = json.loads(calibrate(path, *mpi.launcher(2), mpi=mpi).stdout)
    assert (found["hosts"], found["between"]) == (1, None)
    assert found["within"]["checks"]
    assert "the network was not measured" in found["warnings"][0]
    platform = load_platform(path)
    selector = "ompi" if mpi.family == "openmpi" else "mpich"
    assert platform.config["smpi/coll-selector"] == selector
    assert place_ranks(platform, 2) == [0, 0]


def test_two_hosts_over_ssh(tmp_path):
    path = tmp_path / "machine.xml"
    with Cluster("hosts") as cluster:
        launch = [*cluster.on_hosts(OPENMPI, "n1:2,n2:1"), "--tag-output"]
        env = OPENMPI.environment(True)
        done = cluster.rankscope("calibrate", "-o", path, *BRIEFLY, *launch, env=env)
    found = json.loads(done.stdout)
    assert (found["hosts"], found["ranks_per_host"]) == (2, 2)
    # Open MPI's eager limits are 64 KiB and 4 KiB, less its header.
    assert 65000 < found["between"]["rendezvous"] < 65536
    assert 4000 < found["within"]["rendezvous"] < 4096
    assert place_ranks(load_platform(path), 3) == [0, 0, 1]


def test_a_script_that_hides_which_mpi_it_launches_and_tags_output(tmp_path):
    script = tmp_path / "launch"
    # It tags each line, and also within some, as a launcher does that falls behind.
    tag = r"sed -u -e '0~3s/./&[0]:/5' -e '1~3s/.$/[0]:&/' -e 's/^/[0]:/'"
    script.write_text(f'#!/bin/sh\n{" ".join(MPICH.launcher(2))} "$@" | {tag}\n')
    script.chmod(0o755)
    done = calibrate(tmp_path / "m.xml", script, options=("--seconds", 0.2, "--"))
    assert "through MPICH" in done.stdout
    assert "Error on sizes not fitted" in done.stdout


@each_mpi
def test_a_launcher_s_own_compiler_is_found_behind_other_words(mpi):
    launch = ["env", "A=1", "nice", *mpi.launcher(2)]
    ((compiler,),) = find_compilers(launch)
    assert os.path.samefile(compiler, mpi.tool("mpicc"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (lambda: ["--", "no-such-launcher"], "command not found"),
        (lambda: ["--", *MPICH.launcher(1)], "starts one rank"),
        (lambda: ["--", *MPICH.launcher(2), "true"], "without a program"),
        (lambda: ["--mpicc", "false", "--", "env"], "could not compile"),
        (lambda: ["--seconds", "0", "--", "env"], "cannot measure for 0 seconds"),
        (
            lambda: ["--mpicc", OPENMPI.tool("mpicc"), "--", *MPICH.launcher(2)],
            "built for another MPI",
        ),
    ],
)
def test_a_failure_says_why_and_keeps_the_old_file(tmp_path, arguments, words):
    path = tmp_path / "machine.xml"
    path.write_text("old")
    assert words in calibrate(path, *arguments(), options=(), status=1).stderr
    assert path.read_text() == "old"


def test_a_bad_output_path_is_refused_before_any_measuring(tmp_path):
    started = tmp_path / "started"
    done = calibrate(tmp_path / "gone" / "m.xml", "touch", started, status=1)
    assert "cannot write the platform" in done.stderr
    assert not started.exists()
