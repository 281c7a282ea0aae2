"""Measure a machine through its MPI, and write a platform for 'rankscope replay'.

Give the launcher and its options, without a program. Start ranks on two hosts to
measure the network, and two on one host to measure shared memory; one run can do both.

Example:
  rankscope calibrate -o machine.xml -- mpirun -n 4 --map-by ppr:2:node
"""

import argparse

from rankscope.cli._console import (
    ProgressBar,
    add_json_option,
    palette,
    print_json,
    warn,
)
from rankscope.cli._launch_options import add_launch_argument, launch_command
from rankscope.predict import CALIBRATION_SECONDS
lazy from rankscope.predict.calibrate import calibrate
lazy from rankscope.report.calibration import calibration_json, format_calibration


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", required=True, metavar="FILE", help="the platform to write"
    )
    parser.add_argument(
        "--seconds",
        type=float,
        default=CALIBRATION_SECONDS,
        help="about how long to measure (default: %(default)g)",
    )
    parser.add_argument(
        "--mpicc",
        metavar="COMMAND",
        help="the MPI's C compiler (default: the launcher's own)",
    )
    add_json_option(parser)
    add_launch_argument(parser)


def run(args: argparse.Namespace) -> int:
    with ProgressBar("Measuring") as progress:
        calibration = calibrate(
            launch_command(args),
            args.output,
            seconds=args.seconds,
            compiler=args.mpicc,
            progress=progress,
        )
    for warning in calibration.warnings:
        warn(warning)
    if args.json:
        print_json(calibration_json(calibration))
    else:
        print(format_calibration(calibration, palette()))
    return 0
