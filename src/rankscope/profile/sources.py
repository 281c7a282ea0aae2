"""Keep the source lines near samples, so that later edits cannot mislabel them."""

import os
from collections.abc import Iterable
from contextlib import suppress

from rankscope.profile.capture import Place, Source

CONTEXT = 8  # lines on either side
_LARGEST_FILE = 32 << 20
_LONGEST_LINE = 300


def keep_sources(
    sources: dict[str, Source], places: Iterable[Place], built: float
) -> None:
    """Add the lines of some places, in a binary whose date is ``built``."""
    wanted: dict[str, set[int]] = {}
    for scope in {scope for place in places for scope in place.scopes}:
        if scope.file and scope.line:
            near = range(max(scope.line - CONTEXT, 1), scope.line + CONTEXT + 1)
            wanted.setdefault(scope.file, set()).update(near)
    for path, numbers in wanted.items():
        with suppress(OSError):
            status = os.stat(path)
            if os.path.isfile(path) and status.st_size <= _LARGEST_FILE:
                with open(path, encoding="utf-8-sig", errors="replace") as file:
                    lines = {
                        number: line.rstrip()[:_LONGEST_LINE]
                        for number, line in enumerate(file, 1)
                        if number in numbers
                    }
                source = sources.setdefault(path, Source({}, status.st_mtime > built))
                source.lines.update(lines)
