"""Show where every rank of a job is, as one merged tree.

It needs no root, no debugger and nothing prepared, and stops each thread for
well under a millisecond. Frames above main and inside MPI are left out, so that
equal ranks merge.

Examples:
  rankscope stacks
  rankscope stacks 4711 --samples 10 --args --save hang.json
  rankscope stacks --core core.*
"""

import argparse
import sys

from rankscope.cli._console import add_json_option, palette
from rankscope.cli._job import add_job_arguments, chosen_job, warn_of, watch
from rankscope.cli._values import seconds
from rankscope.errors import InputError, UsageError
from rankscope.report.terminal import PLAIN
lazy from rankscope.files import write_text
lazy from rankscope.live.cores import core_stacks
lazy from rankscope.live.jobs import Job
lazy from rankscope.live.model import Stacks
lazy from rankscope.live.saved import dumps, load, save
lazy from rankscope.live.stacks import StackOptions, job_stacks
lazy from rankscope.report import stacks as report

_MOST_SAMPLES = 10_000
_LIVE_ONLY = ("job", "hosts", "watch", "samples")
_WHEN_COLLECTING = ("args", "locals", "full", "core", "exe")


def _sample_count(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) <= _MOST_SAMPLES:
        cause = f"{text!r} is not a number from 1 to {_MOST_SAMPLES:,}"
        raise argparse.ArgumentTypeError(cause)
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser)
    add = parser.add_argument_group("what to collect").add_argument
    add("--args", action="store_true", help="show the arguments of each frame")
    add("--locals", action="store_true", help="show the local variables of each frame")
    add("--full", action="store_true", help="keep frames above main and inside MPI")
    add(
        "--samples",
        type=_sample_count,
        metavar="N",
        help="mark classes as stuck or moving",
    )
    add(
        "--interval",
        type=seconds,
        metavar="SECONDS",
        help="between samples (default: 0.1), or else between displays of --watch (2)",
    )
    add("--watch", action="store_true", help="show it again until the job ends")
    add("--core", nargs="+", metavar="FILE", help="read core files instead of a job")
    add("--exe", metavar="FILE", help="the program of the core files, if it has moved")
    add("--load", metavar="FILE", help="show a saved snapshot instead of a job")
    add = parser.add_argument_group("how to show it").add_argument
    add(
        "--merge",
        choices=("line", "function"),
        default="line",
        help="what frames must share in order to merge (default: line)",
    )
    add("--all-threads", action="store_true", help="show idle helper threads too")
    add(
        "--format",
        choices=("text", "json", "dot", "folded"),
        default="text",
        help="dot is for Graphviz, and folded for flame graphs",
    )
    add("-o", "--output", metavar="FILE", help="write there, not to standard output")
    add("--save", metavar="FILE", help="also save the snapshot, for --load")
    add_json_option(parser)


def _check(args: argparse.Namespace) -> None:
    clashes = {
        "load": _LIVE_ONLY + _WHEN_COLLECTING,
        "core": _LIVE_ONLY,
        "json": ("watch",),
    }
    for option, others in clashes.items():
        for other in others:
            if getattr(args, option) and getattr(args, other):
                name = "JOB" if other == "job" else f"--{other}"
                raise UsageError(f"--{option} and {name} do not go together")
    if args.exe and not args.core:
        raise UsageError("--exe goes only with --core")
    if args.json and args.format not in ("text", "json"):
        raise UsageError(f"--json and --format {args.format} do not go together")


def _render(stacks: Stacks, args: argparse.Namespace) -> str:
    if args.json or args.format == "json":
        return dumps(stacks)
    if args.format == "text":
        return report.text(
            stacks, PLAIN if args.output else palette(), args.all_threads
        )
    return (report.dot if args.format == "dot" else report.folded)(
        stacks, args.all_threads
    )


def _show(stacks: Stacks, args: argparse.Namespace) -> None:
    text = _render(stacks.by_function() if args.merge == "function" else stacks, args)
    if args.output:
        write_text(args.output, text)
    else:
        sys.stdout.write(text)
    warn_of(stacks.problems)
    if args.save:
        save(stacks, args.save)


def _stored(args: argparse.Namespace, options: StackOptions) -> Stacks:
    stacks = load(args.load) if args.load else core_stacks(args.core, options, args.exe)
    if args.ranks and not (stacks := stacks.of_ranks(args.ranks)).classes:
        raise InputError(f"there is no stack of {args.ranks.phrase()}", "Leave out -r.")
    return stacks


def run(args: argparse.Namespace) -> int:
    _check(args)
    cut = not args.full
    options = StackOptions(cut, cut, args.args, args.locals, args.samples or 1)
    options = options._replace(interval=args.interval or options.interval)

    def show(job: Job) -> None:
        _show(job_stacks(job, options, args.ranks, args.timeout), args)

    if args.load or args.core:
        _show(_stored(args, options), args)
    elif args.watch:
        period = 2.0 if args.samples else args.interval or 2.0
        watch(chosen_job(args), show, period, args.format == "text" and not args.output)
    else:
        show(chosen_job(args))
    return 0
