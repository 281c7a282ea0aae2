"""List the collective algorithms, draw one's rounds, or prove that one is right.

'check' follows the data through an algorithm's messages, for each rank count and
root, and exits 1 if a rank does not end with what MPI promises.

Examples:
  rankscope collectives list bcast
  rankscope collectives draw allreduce rab_rdb -n 6 --size 4KiB
  rankscope collectives check --algorithms mine.py
"""

import argparse

from rankscope.cli._console import add_json_option, palette, print_json
from rankscope.cli._values import count
from rankscope.errors import InputError, UsageError, suggest
from rankscope.ranks import RankSet
from rankscope.units import parse_size
lazy from rankscope.collectives import checking
lazy from rankscope.collectives.loading import load_algorithms
lazy from rankscope.collectives.planner import OPTION_KEYS
lazy from rankscope.collectives.registry import Algorithm, algorithms, find
lazy from rankscope.files import write_text
lazy from rankscope.report import collectives as report
lazy from rankscope.report.terminal import PLAIN
lazy from rankscope.trace.collective import OPERATIONS

ACTIONS = ("list", "draw", "check")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "words",
        nargs="*",
        metavar="[list|draw|check] [COLLECTIVE [ALGORITHM]]",
        help="by default, list; or draw, if -n is given",
    )
    parser.add_argument(
        "-n",
        dest="ranks",
        metavar="N",
        help="rank count: one to draw (default: 8), a set to check (default: 1-40)",
    )
    parser.add_argument(
        "--algorithms",
        action="append",
        default=[],
        metavar="FILE",
        help="a Python file of your own algorithms",
    )
    parser.add_argument(
        "--cfg",
        action="append",
        default=[],
        metavar="KEY:VALUE",
        help="an option of the collectives, such as smpi/nary-tree-arity:3",
    )
    add_json_option(parser)
    draw = parser.add_argument_group("draw")
    draw.add_argument(
        "--root",
        type=int,
        default=0,
        metavar="RANK",
        help="of a rooted collective (default: 0)",
    )
    draw.add_argument(
        "--size", default="1kB", help="of the vector, or of each block (default: 1kB)"
    )
    draw.add_argument(
        "--cores", type=count, default=1, metavar="N", help="ranks on each host"
    )
    draw.add_argument(
        "--top",
        type=count,
        default=40,
        metavar="N",
        help="rounds to show (default: 40)",
    )
    draw.add_argument(
        "--format", choices=("text", "dot"), default="text", help="dot is for Graphviz"
    )
    draw.add_argument(
        "-o", "--output", metavar="FILE", help="write there, not to standard output"
    )


def run(args: argparse.Namespace) -> int:
    words = list(args.words)
    action = "draw" if args.ranks else "list"
    if words and words[0] in ACTIONS:
        action = words.pop(0)
    elif words and words[0] not in OPERATIONS:
        cause = f"{words[0]!r} is neither an action nor a collective"
        raise UsageError(cause, suggest(words[0], [*ACTIONS, *OPERATIONS]))
    if len(words) > 2 or (action == "draw" and not words):
        cause = f"'{action}' takes one collective and one algorithm"
        raise UsageError(cause, f"Try: rankscope collectives {action} bcast NTSB")
    own = [entry for path in args.algorithms for entry in load_algorithms(path)]
    if action == "draw":
        return _draw(args, *words)
    entries = [find(*words)] if len(words) == 2 else algorithms(*words)
    if action == "check":
        if len(words) < 2:  # a built-in selector only picks among the others
            entries = [e for e in entries if not (e.is_builtin and e.is_selector)]
        return _check(args, own if own and not words else entries)
    if args.json:
        print_json(report.listing_json(entries))
    else:
        print(report.listing(entries, palette()))
    return 0


def _options(args: argparse.Namespace) -> dict[str, str]:
    options = dict(entry.partition(":")[::2] for entry in args.cfg)
    for key in options.keys() - OPTION_KEYS:
        cause = f"{key!r} is not an option of the collectives"
        raise InputError(cause, suggest(key, list(OPTION_KEYS)), "--cfg")
    return options


def _draw(args: argparse.Namespace, operation: str, name: str | None = None) -> int:
    sizes = RankSet.parse(args.ranks or "8")
    if len(sizes) != 1:
        raise UsageError("'draw' takes one number from 1 up for -n")
    (size,) = sizes
    checking.check_size(size)
    hosts = tuple(rank // args.cores for rank in range(size))
    case = checking.Case(operation, hosts, int(parse_size(args.size)), root=args.root)
    rounds = checking.rounds(name, case, _options(args))
    if args.json:
        print_json(report.rounds_json(rounds))
        return 0
    if args.format == "dot":
        text = report.dot(rounds, args.top)
    else:
        text = report.chart(rounds, args.top, PLAIN if args.output else palette())
    if args.output:
        write_text(args.output, text + "\n")
    else:
        print(text)
    return 0


def _check(args: argparse.Namespace, entries: list[Algorithm]) -> int:
    sizes = RankSet.parse(args.ranks or "1-40")
    verdicts = []
    for entry in entries:
        verdict = checking.check(entry.operation, entry.name, sizes, _options(args))
        verdicts.append(verdict)
        if not args.json:
            print(report.verdict_text(verdict, palette()), flush=True)
    if args.json:
        print_json(report.verdicts_json(verdicts))
    return int(any(verdict.flaw for verdict in verdicts))
