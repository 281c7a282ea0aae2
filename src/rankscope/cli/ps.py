"""Show a row for each rank: host, pid, state, CPU, memory, core and MPI call.

A star marks what differs much from the other ranks.

Example:
  rankscope ps -r 0-15
"""

import argparse

from rankscope.cli._console import add_json_option, palette, print_json
from rankscope.cli._job import add_job_arguments, chosen_job, warn_of
from rankscope.cli._values import seconds
from rankscope.live import CPU_INTERVAL
lazy from rankscope.live.processes import job_processes
lazy from rankscope.report.processes import processes_json, processes_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser)
    parser.add_argument(
        "--interval",
        type=seconds,
        default=CPU_INTERVAL,
        metavar="SECONDS",
        help="how long to measure CPU use for (default: %(default)g)",
    )
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    table = job_processes(chosen_job(args), args.ranks, args.interval, args.timeout)
    if args.json:
        print_json(processes_json(table))
    else:
        print(processes_text(table, palette()), end="")
    warn_of(table.problems)
    return 0
