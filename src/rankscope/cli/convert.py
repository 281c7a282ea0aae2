"""Write a trace of any dialect, or a recording, as text that today's SimGrid replays.

Examples:
  rankscope convert old.txt -o new.txt     # one merged file; .gz compresses it
  rankscope convert run.rec -o traces/     # a file per rank, and the list trace.txt
"""

import argparse
import os
import sys

from rankscope.cli._console import warn
from rankscope.cli._replay_options import TRACE_HELP, add_dialect_option
lazy from rankscope.predict.scenario import read_trace
lazy from rankscope.trace.export import Exporter, write_folder, write_merged
lazy from rankscope.units import parse_speed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("trace", metavar="TRACE", help=TRACE_HELP)
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE|FOLDER/",
        help="where to write (default: a merged trace on standard output)",
    )
    parser.add_argument(
        "--speed",
        default="1Gf",
        help="turns a recording's seconds into flops (default: %(default)s)",
    )
    add_dialect_option(parser)


def run(args: argparse.Namespace) -> int:
    exporter = Exporter(read_trace(args.trace, args.dialect), parse_speed(args.speed))
    if args.output in (None, "-"):
        sys.stdout.writelines(exporter.merged())
    elif args.output.endswith(os.sep) or os.path.isdir(args.output):
        write_folder(exporter, args.output)
    else:
        write_merged(exporter, args.output)
    for warning in exporter.warnings:
        warn(warning)
    return 0
