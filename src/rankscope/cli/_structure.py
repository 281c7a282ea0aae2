"""What ``struct`` and ``hpcstruct`` share."""

import gc
import os
import sys

from rankscope.binary.structure import Structure
from rankscope.cli._console import warn
from rankscope.errors import UsageError
from rankscope.files import replacing
from rankscope.report.hpcstruct import write_xml

_MOST_WARNINGS = 10


def prepare(binary: str, output: str | None) -> None:
    """Check the paths, and stop the collector, which would only cost time here."""
    gc.disable()
    paths = binary, output or ""
    if all(map(os.path.exists, paths)) and os.path.samefile(*paths):
        cause = "the output would overwrite the binary"
        raise UsageError(cause, "Give -o another name.", binary)


def report_warnings(structure: Structure) -> None:
    for warning in structure.warnings[:_MOST_WARNINGS]:
        warn(f"{structure.path}: warning: {warning}")
    if (more := len(structure.warnings) - _MOST_WARNINGS) > 0:
        warn(f"{structure.path}: {more} more warnings, which --json lists")
    if not structure.has_debug_info:
        warn(
            f"{structure.path}: no debug information, so loops are shown by address\n"
            "  For lines, compile with -g or install the binary's debug package."
        )


def write_hpcstruct(structure: Structure, output: str, indent: bool = False) -> None:
    if output == "-":
        write_xml(structure, sys.stdout.buffer, indent)
        return
    with replacing(output) as draft, open(draft, "wb") as file:
        write_xml(structure, file, indent)
