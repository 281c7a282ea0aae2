"""Print a script that completes rankscope's commands and options in a shell.

Examples:
  rankscope completion bash > ~/.local/share/bash-completion/completions/rankscope
  rankscope completion zsh > ~/.zfunc/_rankscope
  rankscope completion fish > ~/.config/fish/completions/rankscope.fish
"""

import argparse

lazy import shtab

from rankscope.cli import COMMANDS
from rankscope.cli._parser import load_command


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "shell", choices=("bash", "zsh", "fish", "tcsh"), help="your shell"
    )


def run(args: argparse.Namespace) -> int:
    parser = argparse.ArgumentParser(prog="rankscope")
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers()
    for group in COMMANDS.values():
        for name, summary in group.items():
            command = commands.add_parser(
                name, help=summary, conflict_handler="resolve"
            )
            load_command(name).add_arguments(command)
            for action in command._actions:
                if action.nargs != 0 and action.choices is None:  # as shells do anyway
                    vars(action)["complete"] = shtab.FILE
    print(shtab.complete(parser, args.shell))
    return 0
