"""List your MPI jobs: those with a rank or their launcher on this host, and Slurm's.

The first column is what other commands take as JOB.

Example:
  rankscope jobs
"""

import argparse

from rankscope.cli._console import add_json_option, print_json, warn
from rankscope.cli._job import add_timeout_option
lazy from rankscope.live.hosts import sized
lazy from rankscope.live.jobs import list_jobs, user_id
lazy from rankscope.report.processes import jobs_json, jobs_text

_TIMEOUT = 3.0  # Other hosts are asked only for a job's size.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-u", "--user", help="another user's jobs, for root")
    add_timeout_option(parser, _TIMEOUT)
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    jobs = [sized(job, args.timeout) for job in list_jobs(user_id(args.user))]
    if args.json:
        print_json(jobs_json(jobs))
    elif jobs:
        print(jobs_text(jobs), end="")
    else:
        warn("no MPI job is running here")
    return 0
