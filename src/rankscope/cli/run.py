"""Start a job whose ranks publish what they are waiting for.

'rankscope why' and 'rankscope queues' are then exact, and 'rankscope stacks' may attach
even where Yama would refuse. Output, signals and the exit status pass through.

Example:
  rankscope run -- mpirun -n 16 ./solver
"""

import argparse

from rankscope.cli._console import warn
from rankscope.cli._launch_options import add_launch_argument, launch_command
from rankscope.record.launch import become
from rankscope.record.preloading import prepare


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_launch_argument(parser)


def run(args: argparse.Namespace) -> int:
    launch = prepare(launch_command(args))
    for warning in launch.warnings:
        warn(warning)
    become(launch)
