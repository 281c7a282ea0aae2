"""What all commands have in common, and the two that are about rankscope itself."""

import fcntl
import os
import pkgutil
import pty
import struct
import subprocess
import sys
import termios
from contextlib import suppress
from importlib import import_module

import pytest
from support import COMMAND, ROOT, rankscope, rankscope_json, require_program

import rankscope as package
from rankscope.cli import command_names
from rankscope.cli._parser import make_parser, parse_arguments

HALO = ROOT / "examples" / "halo.txt"


def in_terminal(*args, columns=100, **variables):
    """Return what a command writes to a terminal of that width."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    env = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | variables
    output = b""
    with subprocess.Popen([COMMAND, *args], stdout=theirs, env=env):
        os.close(theirs)
        with open(ours, "rb", buffering=0) as screen, suppress(OSError):
            while chunk := screen.read(4096):  # ends with EIO
                output += chunk
    return output.decode().replace("\r", "")


@pytest.mark.parametrize("name", command_names())
def test_help_has_an_example(name):
    _, _, examples = rankscope(name, "--help").stdout.partition("Example")
    assert f"rankscope {name}" in examples


@pytest.mark.parametrize("name", command_names())
def test_every_argument_is_described(name):
    assert [each.dest for each in make_parser(name)._actions if not each.help] == []


def test_options_are_spelt_alike():
    short = {"--output": "-o", "--ranks": "-r", "--jobs": "-j", "--user": "-u"}
    values = {"--ranks": "SET", "--jobs": "N", "--top": "N", "--timeout": "SECONDS"}
    for name in set(command_names()) - {"padb", "smpirun", "hpcstruct"}:
        options = make_parser(name)._option_string_actions
        for flag in short.keys() & options.keys():
            assert options.get(short[flag]) is options[flag], (name, flag)
        for flag in values.keys() & options.keys():
            assert options[flag].metavar == values[flag], (name, flag)


def test_prose_fits_a_narrow_terminal_and_examples_stay_whole():
    text = in_terminal("why", "--help", columns=50)
    assert max(map(len, text.splitlines())) <= 50
    assert "\n  rankscope why 4711 --save hang.json\n" in text
    findings = in_terminal("explain", HALO, columns=50).split("\n\n")[1]
    assert 40 < max(map(len, findings.splitlines())) <= 50


def test_colour_is_only_for_terminals_that_want_it():
    assert "\x1b[" in in_terminal("explain", HALO)
    assert "\x1b" not in in_terminal("explain", HALO, NO_COLOR="1")
    assert "\x1b" not in in_terminal("explain", HALO, TERM="dumb")
    assert "\x1b" not in rankscope("explain", HALO).stdout


def test_options_may_stand_between_positional_arguments():
    args = parse_arguments("signal", ["STOP", "-r", "2", "4711"])
    assert (args.job, str(args.ranks)) == ("4711", "2")
    assert "b.rec" in str(parse_arguments("replay", ["a.rec", "--json", "b.rec"]))


def test_help_takes_a_command():
    assert rankscope("help", "replay").stdout.startswith("usage: rankscope replay")


def test_wrong_usage_exits_2():
    assert "Did you mean 'replay'?" in rankscope("repaly", status=2).stderr
    assert "usage: rankscope" in rankscope(status=2).stderr
    assert "--bandwith" in rankscope("replay", "x", "--bandwith", "1", status=2).stderr


def test_a_closed_pipe_is_no_error_to_report():
    reader, writer = os.pipe()
    os.close(reader)
    command = [COMMAND, "convert", HALO]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_full_disk_is_reported_once():
    env = os.environ | {"PYTHONUNBUFFERED": ""}
    with open("/dev/full", "w") as full:
        command = [COMMAND, "replay", HALO]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, env=env)
    assert done.stderr == b"rankscope: No space left on device\n"
    assert done.returncode == 1


def test_a_file_that_a_users_algorithm_leaves_open_is_flushed(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from rankscope.collectives import algorithm\n"
        "log = open('log', 'w')\n"
        "@algorithm('allreduce')\n"
        "def noted(comm): log.write('.')\n"
    )
    options = "--algorithms", "mine.py", "--cfg", "smpi/allreduce:noted"
    rankscope("replay", HALO, *options, cwd=tmp_path)
    assert set((tmp_path / "log").read_text()) == {"."}


def test_importing_the_package_loads_none_of_it():
    script = (
        "import sys, rankscope; print([m for m in sys.modules if 'rankscope' in m])"
    )
    assert subprocess.check_output([sys.executable, "-c", script]) == b"['rankscope']\n"


@pytest.mark.parametrize("name", command_names())
def test_help_loads_no_compiled_module(name):
    script = (
        "import sys; from rankscope.cli._parser import make_parser;"
        f"make_parser({name!r}).format_help();"
        "print(*(m.__file__ for n, m in sys.modules.items() if 'rankscope' in n))"
    )
    files = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert any(file.endswith(f"/{name}.py") for file in files)
    assert [file for file in files if file.endswith(".so")] == []


def test_every_lazy_import_resolves():
    found = pkgutil.walk_packages(package.__path__, "rankscope.")
    modules = [import_module(x.name) for x in found if x.name != "rankscope.__main__"]
    assert len(modules) > 300
    for module in modules:
        # Importing mpi4py's executor would start MPI in this process.
        for name in vars(module).keys() - {"MPICommExecutor"}:
            getattr(module, name)


def test_every_public_name_can_be_used():
    assert all(callable(getattr(package, name)) for name in package.__all__)


@pytest.mark.parametrize(
    ("line", "expected"),
    [("rankscope sta", "stacks"), ("rankscope replay --hostf", "--hostfile")],
)
def test_bash_completes_commands_and_options(line, expected):
    script = rankscope("completion", "bash").stdout
    script += f"COMP_WORDS=({line}); COMP_CWORD={line.count(' ')}\n"
    script += '$(complete -p rankscope | grep -o "_shtab\\S*"); echo "${COMPREPLY[@]}"'
    done = subprocess.run(["bash"], input=script, capture_output=True, text=True)
    assert done.stdout.split() == [expected], done.stderr


def test_doctor_tries_each_thing():
    require_program("mpiexec", "openmpi-bin")
    checks = {check["name"]: check for check in rankscope_json("doctor")["checks"]}
    assert {checks[name]["status"] for name in ("MPI", "compiler", "libdw")} == {"ok"}
    assert "elfutils 0." in checks["libdw"]["detail"]


def test_doctor_says_how_to_mend_what_is_missing(tmp_path):
    bare = {"PATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    text = rankscope("doctor", status=1, env=bare).stdout
    assert "missing  compiler" in text
    assert "Install gcc or clang" in text
    assert "limited  other hosts" in text
