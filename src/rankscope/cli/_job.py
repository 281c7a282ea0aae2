"""The options of every command that looks at a running job."""

import argparse
import sys
import time
from collections.abc import Callable, Iterable

from rankscope.cli._console import warn
from rankscope.cli._values import rank_set, seconds
from rankscope.errors import RankscopeError
from rankscope.live import TIMEOUT
lazy from rankscope.live.jobs import Job, find_job, still_running
lazy from rankscope.live.problems import Problem

_CLEAR_SCREEN = "\x1b[H\x1b[2J"


def add_job_arguments(parser: argparse.ArgumentParser, ranks: bool = True) -> None:
    parser.add_argument(
        "job",
        nargs="?",
        metavar="JOB",
        help="the launcher's pid or a Slurm job id (default: your only job)",
    )
    if ranks:
        parser.add_argument(
            "-r", "--ranks", type=rank_set, metavar="SET", help="only these, like 0-3,8"
        )
    parser.add_argument(
        "--hosts",
        help="the job's hosts, like n[1-3], if its launcher is not on this one",
    )
    add_timeout_option(parser, TIMEOUT)


def add_timeout_option(parser: argparse.ArgumentParser, default: float) -> None:
    parser.add_argument(
        "--timeout",
        type=seconds,
        default=default,
        metavar="SECONDS",
        help="how long to wait for other hosts (default: %(default)g)",
    )


def chosen_job(args: argparse.Namespace, any_program: bool = False) -> Job:
    job = find_job(args.job, any_program)
    return job._replace(hosts=(args.hosts,)) if args.hosts else job


def warn_of(problems: Iterable[Problem]) -> None:
    sys.stdout.flush()
    for problem in problems:
        warn(str(problem))


def watch(job: Job, show: Callable[[Job], object], period: float, clear: bool) -> None:
    """Show a job again and again, until it ends or the user interrupts."""
    show(job)
    while True:
        sys.stdout.flush()
        time.sleep(period)
        if now := still_running(job):
            if clear and sys.stdout.isatty():
                print(_CLEAR_SCREEN, end="")
            try:
                show(now)
            except RankscopeError as error:  # Its ranks may be ending just now.
                warn(str(error))
        else:
            warn(f"job {job.name} has ended")
            return
