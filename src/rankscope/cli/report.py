"""Write the findings as one HTML page that works offline, or export the timeline.

The page has what applies: findings in words, a timeline with the critical path, the
communication matrix, the profile with source, the stack tree and the wait-for graph.

Examples:
  rankscope report run.rec --platform cluster.xml -o run.html
  rankscope report hang.json
  rankscope report trace.txt --format perfetto --ranks 0-15 --window 2s:2.5s
"""

import argparse
import math
import os

from rankscope.cli._console import ProgressBar, warn
from rankscope.cli._replay_options import add_replay_options, replay_options
from rankscope.cli._values import rank_set
from rankscope.errors import InputError
from rankscope.report.writing import SUFFIXES, write_report
from rankscope.units import format_size, parse_time


def _window(text: str) -> tuple[float, float]:
    start, colon, end = text.partition(":")
    if not colon:
        raise argparse.ArgumentTypeError("write START:END, such as 2s:2.5s or :10ms")
    try:
        return parse_time(start or "0"), parse_time(end) if end else math.inf
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="INPUT", help="a recording, trace, snapshot or saved profile")
    add("-o", "--output", metavar="FILE", help="(default: named after INPUT, here)")
    add("--format", choices=SUFFIXES, help="(default: by FILE's ending, or else html)")
    add(
        "-r",
        "--ranks",
        type=rank_set,
        metavar="SET",
        help="the ranks whose every call is in the timeline (default: all that fit)",
    )
    add(
        "--window",
        type=_window,
        metavar="START:END",
        help="the part of the run that the timeline covers, such as 2s:2.5s",
    )
    add_replay_options(parser)


def run(args: argparse.Namespace) -> int:
    with ProgressBar("Replaying") as progress:
        path, warnings = write_report(
            args.source,
            args.output,
            format=args.format,
            detail=args.ranks,
            window=args.window,
            progress=progress,
            **replay_options(args),
        )
    for warning in warnings:
        warn(warning)
    if os.path.isfile(path):
        warn(f"wrote {path} ({format_size(os.path.getsize(path))})")
    return 0
