"""Send a signal to a job's ranks, on whichever hosts they run.

The exit status is 1 unless it was sent to every rank that was asked for.

Example:
  rankscope signal USR1 -r 0,5
"""

import argparse

from rankscope.cli._console import add_json_option, print_json
from rankscope.cli._job import add_job_arguments, chosen_job, warn_of
lazy from rankscope.live.signals import parse_signal, signal_ranks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("signal", metavar="SIGNAL", help="such as USR1, SIGSTOP or 15")
    add_job_arguments(parser)
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    number = parse_signal(args.signal)
    name, ranks, problems = signal_ranks(
        chosen_job(args), number, args.ranks, args.timeout
    )
    if args.json:
        failures = [problem.to_json() for problem in problems]
        print_json({"signal": name, "ranks": str(ranks), "problems": failures})
    elif ranks:
        print(f"Sent {name} to {ranks.phrase()}.")
    warn_of(problems)
    return 1 if problems else 0
