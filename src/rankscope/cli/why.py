"""Say whether a job is deadlocked, and which ranks to look at first.

It needs nothing prepared: peers, tags and communicators are recovered from the blocked
ranks. In a job started by 'rankscope run' they are exact, and there are hints too.
The exit status is 3 for a deadlock.

Examples:
  rankscope why
  rankscope why 4711 --save hang.json
"""

import argparse

from rankscope.cli._console import add_json_option, palette, print_json
from rankscope.cli._job import add_job_arguments, chosen_job, warn_of
from rankscope.cli._values import seconds
from rankscope.errors import DEADLOCK_STATUS, InputError, UsageError
from rankscope.live.why import CONFIRMATION_SECONDS
lazy from rankscope.live.why.diagnosis import diagnose
lazy from rankscope.live.why.model import Diagnosis
lazy from rankscope.live.why.saved import load_diagnosis, save, stacks_if_readable
lazy from rankscope.report.why import why_json, why_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser, ranks=False)
    parser.add_argument(
        "--confirm",
        type=seconds,
        default=CONFIRMATION_SECONDS,
        metavar="SECONDS",
        help="how long a blocked rank must stand still (default: %(default)g)",
    )
    parser.add_argument(
        "--save", metavar="FILE", help="save the verdict with the stacks"
    )
    parser.add_argument("--load", metavar="FILE", help="show a saved verdict instead")
    add_json_option(parser)


def _loaded(args: argparse.Namespace) -> Diagnosis:
    if args.job or args.hosts or args.save:
        raise UsageError("--load goes with neither JOB, --hosts nor --save")
    if diagnosis := load_diagnosis(args.load):
        return diagnosis
    remedy = "Give a file from 'rankscope why --save' or 'rankscope run --watchdog'."
    raise InputError("this snapshot has stacks, but no verdict", remedy, args.load)


def run(args: argparse.Namespace) -> int:
    job = None if args.load else chosen_job(args)
    diagnosis = diagnose(job, args.confirm, args.timeout) if job else _loaded(args)
    if args.json:
        print_json(why_json(diagnosis))
    else:
        print(why_text(diagnosis, palette()))
    warn_of(diagnosis.problems)
    if job and args.save:
        save(diagnosis, stacks_if_readable(job, args.timeout), args.save)
    return DEADLOCK_STATUS if diagnosis.verdict.kind == "deadlock" else 0
