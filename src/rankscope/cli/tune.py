"""Find the best algorithm for each collective, communicator size and message size.

With --format, only the algorithms that your MPI has are tried, against its own
choices, and -o writes a file that it takes.

Examples:
  rankscope tune trace.txt --platform cluster.xml -o tuned.rules
  rankscope tune recording --bandwidth 100Gbps --format openmpi -o rules.conf
"""

import argparse
import sys

from rankscope.cli._console import (
    ProgressBar,
    add_json_option,
    palette,
    print_json,
    warn,
)
from rankscope.cli._replay_options import TRACE_HELP, add_replay_options, replay_options
from rankscope.cli._values import count
from rankscope.errors import InputError
from rankscope.predict import TUNING_TARGETS
lazy from rankscope.files import write_text
lazy from rankscope.predict.tune import tune
lazy from rankscope.report.mpi_settings import settings_text
lazy from rankscope.report.tune import tuning_json, tuning_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("trace", metavar="TRACE", help=TRACE_HELP)
    parser.add_argument("-o", "--output", metavar="FILE", help="write the settings")
    parser.add_argument(
        "--format",
        choices=TUNING_TARGETS,
        default="rankscope",
        help="rules for 'replay' (default), a rules file for Open MPI, a tuning file"
        " for MPICH, or MPICH's variables, with one algorithm for each collective",
    )
    parser.add_argument(
        "--mpich-library",
        metavar="FILE",
        help="the libmpi.so that will read the tuning file (default: mpiexec's)",
    )
    parser.add_argument(
        "--top",
        type=count,
        metavar="N",
        help="try only the N algorithms that are fastest alone in the whole trace"
        " (default: all, or fewer if the trace is long)",
    )
    parser.add_argument(
        "-j", "--jobs", type=count, metavar="N", help="replays at once (default: cores)"
    )
    add_json_option(parser)
    add_replay_options(parser)


def run(args: argparse.Namespace) -> int:
    with ProgressBar("Tuning") as progress:
        tuning = tune(
            args.trace,
            target=args.format,
            mpich_library=args.mpich_library,
            shortlist=args.top,
            jobs=args.jobs,
            progress=progress,
            **replay_options(args),
        )
    for warning in tuning.warnings:
        warn(warning)
    try:
        if args.output:
            write_text(args.output, settings_text(tuning))
    except InputError:
        print(tuning_text(tuning, None), file=sys.stderr)  # the search was long
        raise
    if args.json:
        print_json(tuning_json(tuning, args.output))
    else:
        print(tuning_text(tuning, args.output, palette()))
    return 0
