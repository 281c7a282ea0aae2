"""List a job's open sends, receives and collectives, and its unreceived messages.

The job must have been started by 'rankscope run' or 'rankscope record'. Peers are
world ranks. An unexpected message is listed at the rank that it was sent to.

Example:
  rankscope queues -r 0-3
"""

import argparse

from rankscope.cli._console import add_json_option, print_json
from rankscope.cli._job import add_job_arguments, chosen_job, warn_of
lazy from rankscope.live.why.queues import job_queues
lazy from rankscope.report.queues import queues_json, queues_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser)
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    queues = job_queues(chosen_job(args), args.ranks, args.timeout)
    if args.json:
        print_json(queues_json(queues))
    else:
        print(queues_text(queues))
    warn_of(queues.problems)
    return 0
