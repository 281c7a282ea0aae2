"""Check what works on this machine, and say how to mend the rest.

The exit status is 1 if something is missing. Replay needs none of these things.

Example:
  rankscope doctor
"""

import argparse

from rankscope.cli._console import add_json_option, palette, print_json, text_width
lazy from rankscope.doctor import check_machine
lazy from rankscope.report.doctor import checks_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    checks = check_machine()
    if args.json:
        print_json({"checks": [check._asdict() for check in checks]})
    else:
        print(checks_text(checks, palette(), text_width()))
    return int(any(check.status == "missing" for check in checks))
