"""Say which loops and MPI calls account for the change between two profiles.

With equal rank counts it compares the mean rank's CPU time. With different counts it
finds the scaling loss: strong scaling (one problem) by default, or else --weak.

Examples:
  rankscope diff before.rec after.rec
  rankscope diff 16-ranks.rec 256-ranks.rec --weak
"""

import argparse

from rankscope.cli._console import add_json_option, palette, print_json, warn
from rankscope.cli._values import count
from rankscope.errors import InputError, UsageError
from rankscope.report.comparison import TOP, comparison_json, comparison_text
from rankscope.report.spreadsheet import to_csv
lazy from rankscope.profile.comparison import Change, compare_profiles
lazy from rankscope.profile.model import Profile, read_profile


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("before", metavar="A", help="a recording, or a file from 'profile --save'")
    add("after", metavar="B", help="the one to compare with it")
    add("--weak", action="store_true", help="the problem grew with the rank count")
    add("--top", type=count, metavar="N", help=f"rows (default in text: {TOP})")
    add("--format", choices=("text", "json", "csv"), help="of what is printed")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    if args.json and args.format not in (None, "json"):
        raise UsageError(f"--json and --format {args.format} do not go together")
    comparison = compare_profiles(_read(args.before), _read(args.after), args.weak)
    largest = comparison.changes[: args.top]
    if args.json or args.format == "json":
        print_json(comparison_json(comparison._replace(changes=largest)))
    elif args.format == "csv":
        print(to_csv([Change._fields, *largest]), end="")
    else:
        print(comparison_text(comparison, palette(), args.top or TOP))
    return 0


def _read(path: str) -> Profile:
    profile = read_profile(path)
    if not profile.samples:
        cause, _, remedy = "\n".join(reversed(profile.warnings)).partition("\n")
        raise InputError(cause, remedy, path)
    for warning in profile.warnings:
        warn(f"{path}: {warning}")
    return profile
