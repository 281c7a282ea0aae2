"""Turn a command's module into its argument parser, and run it."""

import argparse
import importlib
import io
import sys
from types import ModuleType

from rankscope.cli._console import text_width


class _Formatter(argparse.HelpFormatter):
    """Fits prose to the terminal, and keeps paragraphs with indented lines as typed."""

    def __init__(self, prog: str) -> None:
        super().__init__(prog, width=text_width())

    def _fill_text(self, text: str, width: int, indent: str) -> str:
        fill = super()._fill_text
        return "\n\n".join(
            paragraph if "\n  " in paragraph else fill(paragraph, width, indent)
            for paragraph in text.strip().split("\n\n")
        )


def load_command(name: str) -> ModuleType:
    return importlib.import_module(f"rankscope.cli.{name}")


def make_parser(name: str) -> argparse.ArgumentParser:
    command = load_command(name)
    parser = argparse.ArgumentParser(
        prog=f"rankscope {name}",
        description=command.__doc__,
        formatter_class=_Formatter,
        allow_abbrev=False,
        color=False,  # loading it would double the time of --help
    )
    command.add_arguments(parser)
    return parser


def parse_arguments(name: str, argv: list[str]) -> argparse.Namespace:
    """Allow options between positional arguments, as in ``signal STOP -r 2 4711``."""
    parser = make_parser(name)
    args, left_over = parser.parse_known_args(argv)
    if not left_over:
        return args
    # argparse's intermixed parsing is slower, and refuses a launch command.
    if any(action.nargs == argparse.REMAINDER for action in parser._actions):
        return parser.parse_args(argv)
    return parser.parse_intermixed_args(argv)


def run_command(name: str, argv: list[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # File and symbol names are bytes, and need not be valid in any encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    command = load_command(name)
    if hasattr(command, "main"):
        return int(command.main(argv))
    return int(command.run(parse_arguments(name, argv)))
