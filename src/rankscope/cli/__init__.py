"""The command line: find the command, run it, and report what went wrong.

Each command is a module here. Its docstring is its help, ``add_arguments(parser)``
declares its options and ``run(args)`` returns its exit status. A command that speaks
another tool's flags defines ``main(argv)`` instead. Only the one asked for is imported.
"""

import atexit
import gc
import os
import sys

from rankscope.errors import DeadlockError, RankscopeError, UsageError, suggest
from rankscope.version import __version__
lazy from rankscope.cli._console import report_deadlock, warn
lazy from rankscope.cli._parser import run_command

COMMANDS = {
    "Why is my job stuck?": {
        "jobs": "list your MPI jobs",
        "ps": "show each rank's process and current MPI call",
        "stacks": "show where all ranks are, as one merged tree",
        "why": "say who waits for whom",
        "queues": "list pending receives and unreceived messages",
        "run": "start a job so that 'why' is exact, with a watchdog",
        "signal": "send a signal to chosen ranks",
    },
    "Where does the time go?": {
        "record": "record a job's MPI calls and samples",
        "profile": "show time by loop, inlined call and rank",
        "diff": "compare two profiles",
        "struct": "recover loops and inlined code from a binary",
    },
    "How would it run elsewhere?": {
        "replay": "predict a trace's run time on a platform",
        "explain": "show the critical path and the causes of waiting",
        "sweep": "predict over ranges of platforms",
        "tune": "find the best collective algorithms",
        "calibrate": "measure a machine and write its platform",
        "platform": "check, summarise or draw a platform",
        "collectives": "list, draw or check collective algorithms",
        "convert": "write a trace as current SimGrid text",
    },
    "Also:": {
        "report": "write the findings as one HTML page",
        "doctor": "check what works on this machine",
        "completion": "print a completion script for your shell",
        "padb": "take padb's flags",
        "smpirun": "take the flags of smpirun -replay",
        "hpcstruct": "take hpcstruct's flags",
    },
}

# Freeing every object at exit takes milliseconds. But that is when mpi4py ends MPI, and
# when files that a user's algorithms left open are flushed.
_NEED_TEARDOWN = ("mpi4py", "rankscope.collectives.loading")


def command_names() -> list[str]:
    return [name for group in COMMANDS.values() for name in group]


def _overview() -> str:
    lines = ["usage: rankscope [--version] COMMAND [--help] ..."]
    for question, group in COMMANDS.items():
        lines += ["", question]
        lines += [f"  {name:<12} {summary}" for name, summary in group.items()]
    return "\n".join(
        [*lines, "", "Example:", "  rankscope replay trace.txt --nodes 64"]
    )


def _dispatch(argv: list[str]) -> int:
    if not argv:
        print(_overview(), file=sys.stderr)
        return UsageError.exit_status
    name = argv[0]
    if name == "help" and argv[1:]:
        return _dispatch([argv[1], "--help"])
    if name in ("-h", "--help", "help"):
        print(_overview())
        return 0
    if name == "--version":
        print(f"rankscope {__version__}")
        return 0
    if name not in command_names():
        raise UsageError(f"unknown command {name!r}", suggest(name, command_names()))

    return run_command(name, argv[1:])


def _complain(message: str) -> None:
    warn(message)


def execute(argv: list[str]) -> int:
    """Run one command and return its exit status."""
    try:
        status = _dispatch(argv)
        sys.stdout.flush()
    except DeadlockError as error:
        report_deadlock(error, as_json="--json" in argv)
        return error.exit_status
    except RankscopeError as error:
        _complain(str(error))
        return error.exit_status
    except BrokenPipeError:
        # The reader left. Keep the interpreter's last flush from complaining.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _complain(f"{place}{error.strerror or error}")
        return 1
    except MemoryError:
        _complain("out of memory\n  Try a smaller input or a larger machine.")
        return 1
    except KeyboardInterrupt:
        return 130
    return status


def main() -> int:
    """The whole life of a ``rankscope`` process."""
    status = None

    @atexit.register  # first, so that it runs last
    def skip_teardown() -> None:
        if status is not None and sys.modules.keys().isdisjoint(_NEED_TEARDOWN):
            try:
                sys.stdout.flush()  # Only a command that has failed leaves anything.
            finally:
                os._exit(status)

    gc.set_threshold(50_000)  # Loading modules makes no garbage.
    status = execute(sys.argv[1:])
    return status
