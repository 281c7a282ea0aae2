"""Record the MPI calls of an unmodified program, for 'rankscope replay'.

Output, signals and the exit status pass through. On several hosts, all must share DIR.

Example:
  rankscope record -o solver.rec -- mpirun -n 16 ./solver
"""

import argparse

from rankscope.cli._console import warn
from rankscope.cli._launch_options import add_launch_argument, launch_command
from rankscope.record.recorder import record
from rankscope.units import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="DIR",
        help="the recording's folder, which must be new or empty",
    )
    add_launch_argument(parser)


def run(args: argparse.Namespace) -> int:
    recorded = record(launch_command(args), args.output)
    for warning in recorded.warnings:
        warn(warning)
    if recorded.ranks:
        calls = counted(recorded.calls.total(), "call")
        warn(f"recorded {calls} of {counted(recorded.ranks, 'rank')} in {args.output}")
    return recorded.exit_status
