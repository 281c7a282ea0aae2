"""Say why a run takes as long as it does on a platform, and what would help.

Shows the critical path, the causes of waiting and where they are, the busiest links,
efficiencies, sends that rely on buffering, and the time on an ideal network.

Examples:
  rankscope explain run.rec --platform cluster.xml
  rankscope explain run.rec --balance --faster solver.c:120 --faster smooth=4
"""

import argparse

from rankscope.cli._console import (
    ProgressBar,
    add_json_option,
    palette,
    print_json,
    text_width,
    warn,
)
from rankscope.cli._replay_options import TRACE_HELP, add_replay_options, replay_options
from rankscope.cli._values import count
lazy from rankscope.predict.explain import explain
lazy from rankscope.report.explain import explanation_json, explanation_text


def _speed_up(text: str) -> tuple[str, float]:
    target, _, factor = text.rpartition("=")
    try:
        return (target, float(factor)) if target else (text, 2.0)
    except ValueError:
        return text, 2.0  # a name such as operator=


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("trace", metavar="TRACE", help=TRACE_HELP)
    add_json_option(parser)
    parser.add_argument(
        "--top",
        type=count,
        default=5,
        metavar="N",
        help="rows of each table (default: 5)",
    )
    parser.add_argument("--matrix", action="store_true", help="draw who sends to whom")
    parser.add_argument(
        "--balance", action="store_true", help="also predict with perfect load balance"
    )
    parser.add_argument(
        "--faster",
        type=_speed_up,
        action="append",
        default=[],
        metavar="LOOP[=FACTOR]",
        help="also predict with a loop (FILE:LINE) or a function of a recording twice,"
        " or FACTOR times, as fast; may be repeated",
    )
    add_replay_options(parser)


def run(args: argparse.Namespace) -> int:
    with ProgressBar("Replaying") as progress:
        explanation = explain(
            args.trace,
            balance=args.balance,
            faster=dict(args.faster),
            progress=progress,
            **replay_options(args),
        )
    for warning in explanation.result.warnings:
        warn(warning)
    if args.json:
        print_json(explanation_json(explanation))
    else:
        print(
            explanation_text(
                explanation, args.top, args.matrix, palette(), text_width()
            )
        )
    return 0
