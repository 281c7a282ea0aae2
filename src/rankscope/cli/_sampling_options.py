"""The options of the commands that sample, and of those that list what was found."""

import argparse

from rankscope.profile.capture import DEFAULT_RATE, METHODS


def add_sampling_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rate",
        type=float,
        metavar="HZ",
        help=f"samples for each second that a thread runs (default: {DEFAULT_RATE:g})",
    )
    parser.add_argument(
        "--sampler",
        choices=METHODS,
        help="how to sample (default: perf_event, or ptrace where that is refused)",
    )


def chosen_rate(args: argparse.Namespace) -> float:
    return DEFAULT_RATE if args.rate is None else float(args.rate)
