"""Predict how long a traced MPI run takes on a described machine.

Several traces, or a file with lines of NAME TRACE RANKS DELAY [HOSTFILE], run together
and are compared with running alone. The exit status is 3 if the replay gets stuck.

Examples:
  rankscope replay trace.txt --nodes 64 --bandwidth 100Gbps --latency 2us
  rankscope replay trace.txt --platform cluster.xml --hostfile hosts --json
"""

import argparse

from rankscope.cli._console import (
    ProgressBar,
    add_json_option,
    palette,
    print_json,
    warn,
)
from rankscope.cli._replay_options import TRACE_HELP, add_replay_options, replay_options
lazy from rankscope.predict.scenario import replay
lazy from rankscope.predict.together import (
    JobSpec,
    read_description,
    replay_together,
)
lazy from rankscope.report.replay import replay_text, together_json, together_text
lazy from rankscope.trace.text import is_description


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("traces", nargs="+", metavar="TRACE", help=TRACE_HELP)
    add_json_option(parser)
    add_replay_options(parser)


def run(args: argparse.Namespace) -> int:
    first, *others = args.traces
    if others:
        return _run_together([JobSpec(path, path) for path in args.traces], args)
    if is_description(first):
        return _run_together(read_description(first), args)
    with ProgressBar("Replaying") as progress:
        result = replay(first, progress=progress, **replay_options(args))
    for warning in result.warnings:
        warn(warning)
    if args.json:
        print_json(result._asdict())
    else:
        print(replay_text(result, palette()))
    return 0


def _run_together(specs: list[JobSpec], args: argparse.Namespace) -> int:
    with ProgressBar("Replaying") as progress:
        outcomes = replay_together(specs, progress=progress, **replay_options(args))
    for warning in dict.fromkeys(
        w for each in outcomes for w in each.together.warnings
    ):
        warn(warning)
    if args.json:
        print_json(together_json(outcomes))
    else:
        print(together_text(outcomes, palette()))
    return 0
