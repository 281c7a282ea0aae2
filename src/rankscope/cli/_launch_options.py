"""The launch command that some commands take after ``--``."""

import argparse


def add_launch_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "launch",
        nargs=argparse.REMAINDER,
        metavar="-- LAUNCH...",
        help="the command that starts the job, such as mpirun or srun",
    )


def launch_command(args: argparse.Namespace) -> list[str]:
    words: list[str] = args.launch
    return words[1:] if words[:1] == ["--"] else words
