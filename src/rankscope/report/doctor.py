"""What works on this machine, for people."""

import textwrap

from rankscope.doctor import Check
from rankscope.report.terminal import PLAIN, Palette, printable

_COLOURS = {"ok": "green", "limited": "yellow", "missing": "red"}
_MARGIN = " " * 24


def checks_text(checks: list[Check], paint: Palette = PLAIN, width: int = 88) -> str:
    lines = []
    for check in checks:
        status = paint(f"{check.status:8}", _COLOURS[check.status])
        room = max(width - len(_MARGIN), 20)
        detail = textwrap.wrap(
            printable(check.detail),
            room,
            break_long_words=False,
            break_on_hyphens=False,
        )
        lines.append(f"{status} {check.name:14} " + f"\n{_MARGIN}".join(detail))
        if check.status != "ok":
            notes = [f"This affects: {check.needed_by}.", *check.remedy.splitlines()]
            lines += [_MARGIN + printable(note) for note in notes]
    return "\n".join(lines)
