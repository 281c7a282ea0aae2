"""MPI jobs, recorded or running, on one host, on several, and under Slurm."""

import os

import pytest
from clusters import Cluster
from mpi_jobs import MPICH, OPENMPI, each_debian_mpi
from profiles.examples import PROGRAMS, compiled, line_of, procedures, record
from support import COMMAND, rankscope, rankscope_json

from rankscope.profile.model import read_profile
from rankscope.profile.queries import loops_around
from rankscope.record.reader import read_recording

COMPUTE, ROUNDS, STEPS = (
    line_of("uneven.c", f"/* {name}") for name in ("compute", "rounds", "steps")
)
ALLREDUCE = line_of("uneven.c", "MPI_Allreduce")
# A rank that yields or sleeps while it waits may get no samples there.
SPINNING = {"OMPI_MCA_mpi_yield_when_idle": "0"}


def uneven(mpi):
    return mpi.compile(PROGRAMS / "uneven.c")


def seconds_in(profile, name):
    return {x: procedures(profile.only(str(x)))[name].mean for x in profile.ranks}


def check_whole_job(folder, size):
    """Every rank has samples from before MPI_Init, and the last has computed most."""
    profile = read_profile(folder)
    assert (len(profile.ranks), profile.warnings) == (size, [])
    assert min(seconds_in(profile, "before_mpi").values()) > 0
    *others, last = seconds_in(profile, "compute").values()
    assert last / max(others) == pytest.approx(3, rel=0.4)
    # A run this short is mostly start-up, where constructors lack unwind rules.
    assert profile.complete_stacks >= 0.97
    assert sorted(os.listdir(folder)) == ["profile.json.gz", "ranks", "recording.json"]
    return profile


@each_debian_mpi
def test_a_recorded_job(mpi, tmp_path):
    launch = *mpi.launcher(2), uneven(mpi), 8
    record(tmp_path, *launch, env=mpi.environment() | SPINNING)
    profile = check_whole_job(tmp_path, 2)
    document = rankscope_json("profile", tmp_path)
    (call,) = [each for each in document["mpi"] if each["name"] == "MPI_Allreduce"]
    assert (call["caller"], call["line"]) == ("agree", ALLREDUCE)
    worst = document["imbalance"][0]
    assert (worst["line"], worst["ranks"]) == (COMPUTE, "1")
    assert not [x for x in document["flat"] if x["name"].startswith("PMPI_Allreduce")]
    assert "mpiexec" not in {row.module for row in profile.flat()}

    text = rankscope("profile", tmp_path).stdout
    assert f"MPI_Allreduce at uneven.c:{ALLREDUCE} in agree" in text
    assert len(text.splitlines()) <= 32

    trace, loops = read_recording(tmp_path), loops_around(profile.capture)
    sites = {trace.locate(0, row.site) for row in trace.programs[0]}
    nests = {x.line: [y.line for y in loops[x.module, x.address]] for x in sites}
    assert nests[ALLREDUCE] == [STEPS, ROUNDS]
    assert nests[line_of("uneven.c", "MPI_Barrier")] == []


@pytest.fixture(scope="module")
def cluster():
    with Cluster("slurm", "hosts") as cluster:
        yield cluster


def record_on(cluster, mpi, folder, launcher, *options):
    arguments = "-o", folder, "--rate", 997, *options, "--", *launcher, uneven(mpi), 6
    cluster.rankscope("record", *arguments, env=mpi.environment(quiet=True))


@each_debian_mpi
def test_every_host_is_sampled_from_the_start(mpi, cluster, tmp_path):
    record_on(cluster, mpi, tmp_path, cluster.on_hosts(mpi, "n1:2,n2:1"))
    hosts = check_whole_job(tmp_path, 3).capture.hosts
    assert sorted(host.name for host in hosts) == ["head", "n1", "n2"]


def test_a_rank_that_is_killed_on_another_host_leaves_its_samples(cluster, tmp_path):
    awkward = compiled("awkward.c", "-pthread", "-ldl")
    launch = *cluster.on_hosts(MPICH, "n1:1"), awkward, "die", 0.2
    done = cluster.run(COMMAND, "record", "-o", tmp_path, "--", *launch)
    assert done.returncode != 0
    profile = read_profile(tmp_path)
    assert profile.warnings == []
    assert procedures(profile)["in_parent"].mean == pytest.approx(0.2, abs=0.05)


def test_ranks_that_slurm_starts_are_sampled(cluster, tmp_path):
    record_on(cluster, MPICH, tmp_path, cluster.srun(MPICH, 2))
    check_whole_job(tmp_path, 2)


def test_attaching_to_a_job_on_several_hosts(cluster, tmp_path):
    launcher, saved = cluster.on_hosts(OPENMPI, "n1:1,n2:1"), tmp_path / "saved"
    command = *launcher, "-x", *SPINNING, uneven(OPENMPI), 3000
    with cluster.launch(OPENMPI, command, quiet=False, env=SPINNING) as job:
        options = "--seconds", 0.7, "--rate", 997, "--save", saved
        document = cluster.rankscope_json("profile", job.pid, *options)
        assert job.process.poll() is None
    assert document["ranks"] == "0-1"
    assert sorted(host["name"] for host in document["hosts"]) == ["n1", "n2"]
    assert document["complete_stacks"] >= 0.99
    assert document["loops"][0]["line"] == COMPUTE
    assert document["mpi"][0]["name"] == "MPI_Allreduce"
    assert rankscope_json("profile", saved) == document


def test_attaching_to_chosen_ranks():
    with MPICH.launch(uneven(MPICH), 3000, ranks=2) as job:
        document = rankscope_json("profile", job.pid, "-r", 1, "--seconds", 0.5)
    assert document["ranks"] == "1"
    assert document["loops"][0]["line"] == COMPUTE
