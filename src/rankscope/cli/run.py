"""Start a job whose ranks publish what they are waiting for.

'rankscope why' and 'rankscope queues' are then exact, and 'rankscope stacks' may attach
even where Yama would refuse. Output, signals and the exit status pass through.

With --watchdog, a deadlock is printed and saved with the stacks, the job is ended, and
the exit status is 3. Ranks that compute for that long are reported, and left to run.

Examples:
  rankscope run -- mpirun -n 16 ./solver
  rankscope run --watchdog 300 -- srun ./solver
"""

import argparse

from rankscope.cli._console import warn
from rankscope.cli._launch_options import add_launch_argument, launch_command
from rankscope.cli._values import seconds
from rankscope.errors import UsageError
lazy from rankscope.cli._watchdog import run_watched
lazy from rankscope.record.launch import become
lazy from rankscope.record.preloading import prepare


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--watchdog",
        type=seconds,
        metavar="SECONDS",
        help="look for a deadlock when a rank has finished no MPI call for this long",
    )
    parser.add_argument(
        "--save",
        metavar="FILE",
        help="where a deadlock is saved (default: rankscope-deadlock-JOB.json)",
    )
    add_launch_argument(parser)


def run(args: argparse.Namespace) -> int:
    if args.save and not args.watchdog:
        raise UsageError("--save goes only with --watchdog")
    launch = prepare(launch_command(args))
    for warning in launch.warnings:
        warn(warning)
    if not args.watchdog:
        become(launch)
    return run_watched(launch, args.watchdog, args.save)
