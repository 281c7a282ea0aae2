"""Record an unmodified program: its samples for 'profile', its MPI calls for 'replay'.

Output, signals and the exit status pass through. On several hosts, all must share DIR.

Examples:
  rankscope record -o solver.rec -- mpirun -n 16 ./solver
  rankscope record -o serial.rec --rate 1000 -- ./a.out
"""

import argparse

from rankscope.cli._console import warn
from rankscope.cli._launch_options import add_launch_argument, launch_command
from rankscope.cli._sampling_options import add_sampling_options, chosen_rate
from rankscope.errors import UsageError
from rankscope.units import counted
lazy from rankscope.profile.call_paths import threads_by_rank
lazy from rankscope.profile.capture import Capture
lazy from rankscope.profile.recording import record_and_sample
lazy from rankscope.record.recorder import Recorded, record


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="DIR",
        help="the recording's folder, which must be new or empty",
    )
    add_sampling_options(parser)
    parser.add_argument("--no-samples", action="store_true", help="only MPI calls")
    add_launch_argument(parser)


def run(args: argparse.Namespace) -> int:
    command, path = launch_command(args), args.output
    if not args.no_samples:
        recorded, capture = record_and_sample(
            command, path, chosen_rate(args), args.sampler
        )
    elif args.rate is not None or args.sampler:
        raise UsageError("--no-samples goes with neither --rate nor --sampler")
    else:
        recorded, capture = record(command, path), None
    for warning in recorded.warnings + (capture.warnings if capture else []):
        warn(warning)
    if contents := _contents(recorded, capture):
        warn(f"recorded {' and '.join(contents)} in {path}")
    return recorded.exit_status


def _contents(recorded: Recorded, capture: Capture | None) -> list[str]:
    contents = []
    if recorded.ranks:
        calls = counted(recorded.calls.total(), "call")
        contents.append(f"{calls} of {counted(recorded.ranks, 'rank')}")
    if capture:
        samples = sum(capture.counts[x].total() for x in threads_by_rank(capture))
        methods = " and ".join(sorted({host.method for host in capture.hosts}))
        contents.append(f"{counted(samples, 'sample')} by {methods}")
    return contents
