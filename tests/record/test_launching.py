"""``run`` and ``record`` as commands: what passes through, and what they refuse."""

import signal
import subprocess

import pytest
from clusters import Cluster
from mpi_jobs import MPICH, OPENMPI, Job, build, each_debian_mpi, each_mpi
from record.recordings import PROGRAMS, record
from support import COMMAND, rankscope

from rankscope.record.build import preloaded_library
from rankscope.record.launch import RunningJob
from rankscope.record.preloading import prepare
from rankscope.record.reader import read_recording, read_streams

TIMING = PROGRAMS / "timing.c"


@pytest.fixture(params=["run", "record"])
def start(request, tmp_path):
    options = ["-o", tmp_path / "recording"] if request.param == "record" else []
    return [request.param, *options, "--"]


@pytest.fixture(scope="module")
def cluster():
    with Cluster("slurm", "hosts") as cluster:
        yield cluster


def test_input_output_and_exit_status_pass_through(start):
    script = 'cat; echo "$1" >&2; yes | head -n 0; exit 7'
    done = rankscope(*start, "sh", "-c", script, "sh", "--json", input="in\n", status=7)
    assert done.stdout == "in\n"
    assert done.stderr.startswith("--json\n") and "Broken pipe" not in done.stderr


@pytest.mark.parametrize("name", ["TERM", "USR1", "HUP"])
def test_signals_reach_the_job(start, name):
    script = (
        f"trap 'exit 42' {name}; echo ready; for i in $(seq 600); do sleep 0.1; done"
    )
    with Job([COMMAND, *start, "sh", "-c", script]) as job:
        job.process.send_signal(signal.Signals[f"SIG{name}"])
        assert job.process.wait(60) == 42


def test_a_signal_that_comes_while_the_job_starts_reaches_it(monkeypatch):
    class Interrupted(subprocess.Popen):
        def __init__(self, *args, **options):
            super().__init__(*args, **options)
            signal.raise_signal(signal.SIGUSR1)

    launch = prepare(["sleep", "60"])
    monkeypatch.setattr(subprocess, "Popen", Interrupted)
    with RunningJob(launch) as job:
        assert job.wait() == 128 + signal.SIGUSR1


def test_death_by_a_signal_shows_as_in_a_shell(tmp_path):
    rankscope("record", "-o", tmp_path, "--", "sh", "-c", "kill -9 $$", status=137)


def test_a_missing_command_leaves_nothing_behind(start, tmp_path):
    assert "no-such-mpirun: command not found" in (
        rankscope(*start, "no-such-mpirun", status=1).stderr
    )
    assert "no command to launch" in rankscope(*start, status=2).stderr
    assert list(tmp_path.iterdir()) == []


def test_a_missing_or_broken_compiler_is_named(start, tmp_path):
    env = {"PATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    done = rankscope(*start, "/bin/true", env=env, status=1)
    assert "no C compiler" in done.stderr
    done = rankscope(*start, "/bin/true", env=env | {"CC": "/bin/false"}, status=1)
    assert "/bin/false could not compile" in done.stderr


@pytest.mark.parametrize("flags", [["-static"], []], ids=["all static", "MPI static"])
def test_a_program_with_mpi_inside_is_refused(start, tmp_path, flags):
    source = tmp_path / "solver.c"
    source.write_text(
        "int PMPI_Init(void) { return 0; } int main() { return PMPI_Init(); }"
    )
    done = rankscope(*start, *MPICH.launcher(2), build("cc", source, *flags), status=1)
    assert "solver: MPI is statically linked" in done.stderr


def test_any_other_static_program_runs_with_a_warning(start, tmp_path):
    source = tmp_path / "plain.c"
    source.write_text("int main() { return 5; }")
    done = rankscope(*start, build("cc", source, "-static"), status=5)
    assert "plain is statically linked" in done.stderr


def test_nothing_is_ever_overwritten(tmp_path):
    (tmp_path / "notes").write_text("mine")
    for path in (tmp_path, tmp_path / "notes"):
        done = rankscope("record", "-o", path, "--", "echo", "ran", status=1)
        assert "never overwritten" in done.stderr and done.stdout == ""
    rankscope("record", "-o", tmp_path / "first", "--", "true")
    done = rankscope("record", "-o", tmp_path / "first", "--", "true", status=1)
    assert "already a recording" in done.stderr
    assert (tmp_path / "notes").read_text() == "mine"


@each_debian_mpi
@pytest.mark.parametrize("by_option", [False, True], ids=["inherited", "by option"])
def test_the_users_own_preload_is_kept(tmp_path, mpi, by_option):
    tool = build("cc", PROGRAMS / "other_tool.c", "-shared", "-fPIC")
    setting = {
        "openmpi": ["-x", f"LD_PRELOAD={tool}"],
        "mpich": ["-genv", "LD_PRELOAD", tool],
    }
    options = setting[mpi.family] if by_option else []
    env = {} if by_option else {"LD_PRELOAD": str(tool)}
    done, _ = record(tmp_path, mpi, 2, *options, mpi.compile(TIMING), 1, env=env)
    assert done.stdout.count("the other tool saw a barrier") == 2
    assert read_streams(tmp_path).calls["MPI_Barrier"] == 2


def test_a_program_under_address_sanitizer_still_starts(tmp_path):
    program = MPICH.compile(TIMING, "-fsanitize=address")
    env = {"ASAN_OPTIONS": "detect_leaks=0"}
    assert not record(tmp_path, MPICH, 2, program, 1, env=env)[1].is_cut


def test_scripts_may_wrap_both_the_launcher_and_the_ranks(tmp_path):
    def launch(ranks):
        return f"{' '.join(MPICH.launcher(ranks))} sh -c 'cd /; $0 1; true' $0"

    script = f"{launch(2)}; {launch(3)}"
    command = "record", "-o", "here", "--", "sh", "-c", script, MPICH.compile(TIMING)
    done = rankscope(*command, env=MPICH.environment(), cwd=tmp_path)
    assert done.stdout.count("result") == 2
    trace = read_recording(tmp_path / "here")
    assert (trace.size, trace.is_cut) == (2, False)
    assert trace.warnings == ["only the first job is read, and not rank 2 of another"]


def test_options_that_would_drop_the_library_are_mended():
    ours = "LD_PRELOAD,ASAN_OPTIONS,RANKSCOPE_STREAMS"
    launch = prepare(["env", "-genvnone", "-envlist", "A", "srun", "--export=NONE"])
    assert launch.command[1:] == [
        *["-genvlist", ours, "-envlist", f"A,{ours}"],
        *["srun", f"--export={ours}"],
    ]
    library = launch.environment["LD_PRELOAD"]
    command = prepare(["env", "srun", "--export=ALL,LD_PRELOAD=a.so"]).command
    assert command[2] == f"--export=ALL,LD_PRELOAD={library}:a.so"


def on_hosts(cluster, mpi, slots):
    """Return a launcher that has not been told to export anything."""
    launcher = cluster.on_hosts(mpi, slots)
    return [word for word in launcher if word not in ("-x", "LD_PRELOAD")]


def record_on(cluster, folder, mpi, launcher):
    command = "record", "-o", folder, "--", *launcher, mpi.compile(TIMING), 5
    env = mpi.environment(quiet=mpi is MPICH)  # which then cannot hang at its end
    done = cluster.rankscope(*command, env=env)
    assert done.stderr.count("rankscope: ") == 1, done.stderr
    assert "environment variable" not in done.stderr
    contents = read_streams(folder)
    assert contents.warnings == []
    assert contents.calls["MPI_Sendrecv_replace"] == 5 * contents.tables.size
    return [header.host for header in contents.headers.values()]


@each_mpi
def test_ranks_on_other_hosts_are_recorded(cluster, tmp_path, mpi):
    launcher = on_hosts(cluster, mpi, "n1:1,n2:1")
    assert record_on(cluster, tmp_path, mpi, launcher) == ["n1", "n2"]


@each_debian_mpi
def test_ranks_under_slurm_are_recorded(cluster, tmp_path, mpi):
    assert record_on(cluster, tmp_path, mpi, cluster.srun(mpi, 2)) == ["head"] * 2


def test_spawned_processes_are_named_and_left_out(tmp_path):
    child = (
        "from mpi4py import MPI; p = MPI.Comm.Get_parent(); p.recv(); p.Disconnect()"
    )
    parent = (
        "import sys; from mpi4py import MPI;"
        f"c = MPI.COMM_SELF.Spawn(sys.executable, ['-c', {child!r}]);"
        "c.send(1, 0); c.Disconnect()"
    )
    _, trace = record(tmp_path, OPENMPI, 1, OPENMPI.python, "-c", parent)
    assert [warning.partition(": ")[2] for warning in trace.warnings] == [
        "communication with processes of another job (1 MPI_Send)",
        "dynamic processes (1 MPI_Comm_spawn)",
    ]


def test_ranks_allow_attachment_and_their_wrappers_do_not():
    spy = build("cc", PROGRAMS / "show_prctl.c", "-shared", "-fPIC")
    env = OPENMPI.environment() | {"LD_PRELOAD": str(spy), "OMPI_MCA_btl": "self,tcp"}
    launch = *OPENMPI.launcher(2), "sh", "-c", "$0 1; true", OPENMPI.compile(TIMING)
    assert rankscope("run", "--", *launch, env=env).stdout.count("may attach") == 2


@pytest.mark.parametrize(
    "way", ["-x", "tuning file", "option", "variable", "user's file"]
)
def test_open_mpi_4_exports_the_library_along_with_the_users_list(
    cluster, tmp_path, way
):
    settings = tmp_path / ".openmpi" / "mca-params.conf"
    settings.parent.mkdir()
    settings.write_text("mca_base_env_list = MINE=1\n")
    (tmp_path / "tuning").write_text("-x MINE=1\n")
    options, env = {
        "-x": (["-x", "MINE=1"], {}),
        "tuning file": (["--tune", tmp_path / "tuning"], {}),
        "option": (["--mca", "mca_base_env_list", "MINE=1"], {}),
        "variable": ([], {"OMPI_MCA_mca_base_env_list": "MINE=1"}),
        "user's file": ([], {"HOME": str(tmp_path)}),
    }[way]
    report = "sh", "-c", 'echo "$MINE $LD_PRELOAD"'
    launch = *on_hosts(cluster, OPENMPI, "n1:1"), *options, *report
    done = cluster.rankscope("run", "--", *launch, env=OPENMPI.environment() | env)
    assert done.stdout == f"1 {preloaded_library()}\n"


def test_a_script_that_lists_variables_for_open_mpi_4_still_starts(tmp_path):
    script = tmp_path / "job.sh"
    script.write_text('export OMPI_MCA_mca_base_env_list=MINE=1\n"$@" printenv MINE\n')
    launch = "sh", script, *OPENMPI.launcher(1)
    assert rankscope("run", "--", *launch, env=OPENMPI.environment()).stdout == "1\n"
