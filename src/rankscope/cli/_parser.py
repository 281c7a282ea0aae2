"""Turn a command's module into its argument parser, and run it."""

import argparse
import gc
import importlib
import io
import os
import sys
from types import ModuleType


class _Formatter(argparse.RawDescriptionHelpFormatter):
    """Finds the terminal's width without shutil, whose import takes 3 ms."""

    def __init__(self, prog: str) -> None:
        columns = os.get_terminal_size().columns if sys.stdout.isatty() else 0
        super().__init__(prog, width=min(columns or 90, 90) - 2)


def load_command(name: str) -> ModuleType:
    return importlib.import_module(f"rankscope.cli.{name}")


def make_parser(name: str) -> argparse.ArgumentParser:
    command = load_command(name)
    parser = argparse.ArgumentParser(
        prog=f"rankscope {name}",
        description=command.__doc__,
        formatter_class=_Formatter,
        allow_abbrev=False,
    )
    command.add_arguments(parser)
    return parser


def run_command(name: str, argv: list[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # File and symbol names are bytes, and need not be valid in any encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Modules live to the end, so the collector need never look at them.
    gc.disable()
    command = load_command(name)
    gc.freeze()
    gc.enable()
    if hasattr(command, "main"):
        return int(command.main(argv))
    return int(command.run(make_parser(name).parse_args(argv)))
