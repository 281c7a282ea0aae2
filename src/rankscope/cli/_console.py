"""What commands share when they write: JSON, warnings, colour and progress."""

import argparse
import os
import sys
import time
lazy import json

lazy import rich.progress
lazy from rich.console import Console
lazy from rich.progress import Progress

from rankscope.errors import DeadlockError
from rankscope.report.terminal import Palette, printable
lazy from rankscope.report.verdict import verdict_json, verdict_text


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def print_json(document: object) -> None:
    print(json.dumps(document, allow_nan=False))


def warn(message: str) -> None:
    safe = "\n".join(map(printable, message.split("\n")))
    print(f"rankscope: {safe}", file=sys.stderr)


def report_deadlock(error: DeadlockError, as_json: bool) -> None:
    warn(f"the replay is stuck. {verdict_text(error.verdict)}")
    if as_json:
        print_json(verdict_json(error.verdict))


def text_width() -> int:
    """Return the width for running text: the terminal's, up to a readable line.

    shutil could tell, but importing it would add 3 ms to every command.
    """
    columns = os.get_terminal_size().columns if sys.stdout.isatty() else 0
    return max(min(columns or 90, 90) - 2, 20)


def palette() -> Palette:
    """Return colours for standard output, if it is a terminal that wants them."""
    wanted = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return Palette(wanted and sys.stdout.isatty())


class ProgressBar:
    """A ``progress(done, total)`` callback that draws once a run has proved long.

    Use it as a context manager. It draws only when standard error is a terminal.
    """

    PATIENCE = 0.7  # seconds

    def __init__(self, title: str) -> None:
        self._title = title
        self._due = time.monotonic() + self.PATIENCE
        self._bar: rich.progress.Progress | None = None

    def __call__(self, done: float, total: float) -> None:
        if time.monotonic() < self._due or not sys.stderr.isatty():
            return
        self._due = time.monotonic() + 0.1
        if self._bar is None:
            console = Console(stderr=True)
            self._bar = Progress(console=console, transient=True, auto_refresh=False)
            self._bar.add_task(self._title, total=total)
            self._bar.start()
        self._bar.update(
            self._bar.task_ids[0], completed=done, total=total, refresh=True
        )

    def __enter__(self) -> ProgressBar:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()
