"""Take padb's flags, and answer in padb's formats.

-O takes stack-shows-params, stack-shows-locals, thread-id, strip-below-main,
strip-above-wait, proc-format, signal and interval. Anything else is refused.

Example:
  rankscope padb -a -x -t -Ostack-shows-params=1
"""

import argparse
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from rankscope.cli._console import palette
from rankscope.cli._job import warn_of, watch
from rankscope.cli._parser import make_parser
from rankscope.cli._values import rank_set, seconds
from rankscope.errors import RankscopeError, UnavailableError, UsageError, suggest
from rankscope.ranks import RankSet
from rankscope.report import padb
from rankscope.version import __version__
lazy from rankscope.live.cores import core_stacks
lazy from rankscope.live.jobs import Job, find_job, list_jobs, user_id
lazy from rankscope.live.model import Stacks
lazy from rankscope.live.problems import as_error
lazy from rankscope.live.processes import job_processes
lazy from rankscope.live.signals import parse_signal, signal_ranks
lazy from rankscope.live.stacks import StackOptions, job_stacks
lazy from rankscope.live.why.diagnosis import diagnose
lazy from rankscope.live.why.queues import job_queues
lazy from rankscope.report.queues import padb_deadlock, padb_queues
lazy from rankscope.report.why import why_text

type Arguments = argparse.Namespace


def _switch(text: str) -> bool:
    if text.lower() not in ("1", "yes", "on", "enabled", "0", "no", "off", "disabled"):
        raise ValueError("it must be 0 or 1")
    return text.lower() in ("1", "yes", "on", "enabled")


_SETTINGS: dict[str, Callable[[str], Any]] = {
    "stack-shows-params": _switch,
    "stack-shows-locals": _switch,
    "strip-below-main": _switch,
    "strip-above-wait": _switch,
    "thread-id": int,
    "proc-format": str,
    "signal": str,
    "interval": seconds,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("jobs", nargs="*", metavar="JOB", help="a launcher's pid or a Slurm job id")
    add("-a", "--all", action="store_true", help="all of your jobs")
    add("-A", "--any", action="store_true", help="your job, if you have only one")
    add("-u", "--user", help="another user's jobs, for root")
    add("-r", "--rank", type=rank_set, action="append", help="only these ranks")

    modes = parser.add_argument_group("modes").add_mutually_exclusive_group()

    def mode(function: object, *flags: str, help: str) -> None:
        modes.add_argument(
            *flags, dest="mode", action="store_const", const=function, help=help
        )

    mode(_stack_trace, "-x", "--stack-trace", help="show stack traces")
    mode(_queues, "-Q", "--mpi-queue", "--message-queue", help="show message queues")
    mode(_deadlock, "-j", "--deadlock", help="show who is in which collective, and why")
    mode(_proc_summary, "--proc-summary", help="show a row for each process")
    mode(_mpi_watch, "--mpi-watch", help="show a character for each rank")
    mode(_kill, "--kill", help="send --signal to the ranks")
    modes.add_argument("--show-jobs", action="store_true", help="list job ids")
    modes.add_argument("--core-stack", action="store_true", help="read --core")
    modes.add_argument("--full-report", metavar="JOB", help="show all there is")

    layouts = parser.add_argument_group("layouts").add_mutually_exclusive_group()
    layouts.add_argument("-t", "--tree", action="store_true", help="merge into a tree")
    for flags, layout, text in (
        (("-c", "--compress"), padb.COMPRESSED, "show equal output once"),
        (("-C", "--compress-long"), padb.BY_RANK, "show a block for each rank"),
    ):
        layouts.add_argument(
            *flags, dest="layout", action="store_const", const=layout, help=text
        )

    either = argparse.BooleanOptionalAction
    add("--strip-below-main", action=either, default=True, help="cut above main")
    add("--strip-above-wait", action=either, default=True, help="cut inside MPI")
    add(
        "--proc-format",
        metavar="COLUMNS",
        default=padb.PROC_FORMAT,
        help="columns, like rank,pid=PID",
    )
    add("--signal", default="TERM", help="for --kill (default: TERM)")
    add("--core", metavar="FILE", help="for --core-stack")
    add("--exe", metavar="FILE", help="for --core-stack, if the program has moved")
    add("--watch", action="store_true", help="repeat every 10 seconds")
    add(
        "-O",
        "--config-option",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="one of the settings named above",
    )
    add("-V", "--version", action="version", version=f"rankscope {__version__}")
    parser.set_defaults(layout=padb.BY_LINE, interval=10.0, thread_id=None)
    parser.set_defaults(stack_shows_params=False, stack_shows_locals=False)


def _parse(argv: list[str]) -> Arguments:
    args, others = make_parser("padb").parse_known_args(argv)
    if flag := next((word for word in others if word.startswith("-")), None):
        cause = f"padb's {flag.partition('=')[0]} is not supported"
        raise UsageError(cause, "See 'rankscope padb --help'.")
    args.jobs += others
    for option in args.config_option:
        whole = option.replace("_", "-").startswith("proc-format=")
        for setting in [option] if whole else option.split(","):
            _apply(args, *setting.partition("=")[::2])
    args.ranks = RankSet(x for ranks in args.rank for x in ranks) if args.rank else None
    return args


def _apply(args: Arguments, key: str, value: str) -> None:
    name = key.strip().replace("_", "-")
    if name not in _SETTINGS:
        cause = f"padb's option -O{key} is not supported"
        raise UsageError(cause, suggest(name, list(_SETTINGS)))
    try:
        setattr(args, name.replace("-", "_"), _SETTINGS[name](value))
    except ValueError, argparse.ArgumentTypeError:
        raise UsageError(f"-O{key} cannot be {value!r}") from None


def _print(lines: Iterable[str]) -> None:
    print("".join(f"{line}\n" for line in lines), end="")


def _stack_options(args: Arguments) -> StackOptions:
    return StackOptions(
        args.strip_below_main,
        args.strip_above_wait,
        args.stack_shows_params,
        args.stack_shows_locals,
        number_threads=True,
    )


def _show_stacks(stacks: Stacks, args: Arguments) -> None:
    if args.tree:
        _print(padb.trees(stacks, args.thread_id, palette()))
    elif args.core_stack:
        _print(x for own in padb.traces(stacks, args.thread_id).values() for x in own)
    else:
        _print(padb.laid_out(padb.traces(stacks, args.thread_id), args.layout))


def _stack_trace(job: Job, args: Arguments) -> None:
    stacks = job_stacks(job, _stack_options(args), args.ranks)
    _show_stacks(stacks, args)
    warn_of(stacks.problems)


def _proc_summary(job: Job, args: Arguments) -> None:
    columns = padb.proc_columns(args.proc_format)
    table = job_processes(job, args.ranks, calls=False)
    _print(padb.proc_summary(table, columns))
    warn_of(table.problems)


def _mpi_watch(job: Job, args: Arguments) -> None:
    table = job_processes(job, args.ranks, interval=0)
    print(padb.mpi_watch(table, args.ranks))
    warn_of(table.problems)


def _queues(job: Job, args: Arguments) -> None:
    queues = job_queues(job, args.ranks)
    _print(padb.laid_out(padb_queues(queues), args.layout))
    warn_of(queues.problems)


def _deadlock(job: Job, args: Arguments) -> None:
    with suppress(UnavailableError):  # The verdict needs nothing to be published.
        _print([*padb_deadlock(job_queues(job, args.ranks)), ""])
    diagnosis = diagnose(job)
    print(why_text(diagnosis, palette()))
    warn_of(diagnosis.problems)


def _kill(job: Job, args: Arguments) -> None:
    if problems := signal_ranks(job, parse_signal(args.signal), args.ranks).problems:
        raise as_error(problems)


def _full_report(job: Job, args: Arguments) -> None:
    print(f"rankscope version {__version__}\nfull job report for job {job.name}\n")
    try:
        _queues(job, args)
    except UnavailableError as error:
        print(error)
    print()
    _deadlock(job, args)
    print()
    args.tree = args.stack_shows_params = args.stack_shows_locals = True
    _stack_trace(job, args)


def _chosen_jobs(args: Arguments) -> list[Job]:
    if bool(args.jobs) + args.all + args.any != 1:
        raise UsageError("name jobs in one way: by their ids, with -a or with -A")
    if args.jobs:
        return [find_job(name) for name in args.jobs]
    jobs = list_jobs(user_id(args.user))
    if not jobs:
        raise RankscopeError("no MPI job is running here", "See 'rankscope jobs'.")
    if args.any and len(jobs) > 1:
        remedy = "Name one of them, or take all with -a."
        raise RankscopeError(f"{len(jobs)} jobs are running", remedy)
    return jobs


def main(argv: list[str]) -> int:
    args = _parse(argv)
    if args.show_jobs:
        print(*(job.name for job in list_jobs(user_id(args.user))))
        return 0
    if args.core_stack != bool(args.core) or (args.exe and not args.core):
        raise UsageError("--core-stack goes with --core=FILE, and perhaps --exe=FILE")
    if args.core_stack:
        stacks = core_stacks([args.core], _stack_options(args), args.exe)
        _show_stacks(stacks, args)
        warn_of(x for x in stacks.problems if not x.ranks or x.ranks - stacks.missing)
        return 0
    if args.full_report:
        args.mode, args.jobs = _full_report, [args.full_report, *args.jobs]
    if args.mode is None:
        raise UsageError(
            "no mode is given", "For a merged tree:  rankscope padb -a -x -t"
        )
    if args.tree and args.mode not in (_stack_trace, _full_report):
        raise UsageError("-t goes only with -x")
    jobs = _chosen_jobs(args)
    if args.watch:
        if len(jobs) > 1:
            raise UsageError("--watch takes one job")
        clear = args.mode is not _mpi_watch
        watch(jobs[0], lambda job: args.mode(job, args), args.interval, clear)
        return 0
    for job in jobs:
        if len(jobs) > 1:
            print(f"\nCollecting information for job '{job.name}'\n")
        args.mode(job, args)
    return 0
