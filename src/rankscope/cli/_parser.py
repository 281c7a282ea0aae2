"""Turn a command's module into its argument parser, and run it."""

import argparse
import importlib
import io
import sys
from types import ModuleType


def load_command(name: str) -> ModuleType:
    return importlib.import_module(f"rankscope.cli.{name}")


def make_parser(name: str) -> argparse.ArgumentParser:
    command = load_command(name)
    parser = argparse.ArgumentParser(
        prog=f"rankscope {name}",
        description=command.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    command.add_arguments(parser)
    return parser


def run_command(name: str, argv: list[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # File and symbol names are bytes, and need not be valid in any encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    command = load_command(name)
    if hasattr(command, "main"):
        return int(command.main(argv))
    return int(command.run(make_parser(name).parse_args(argv)))
