"""What works on this machine, for people."""

from rankscope.doctor import Check
from rankscope.report.terminal import PLAIN, Palette, printable

_COLOURS = {"ok": "green", "limited": "yellow", "missing": "red"}


def checks_text(checks: list[Check], paint: Palette = PLAIN) -> str:
    lines = []
    for check in checks:
        status = paint(f"{check.status:8}", _COLOURS[check.status])
        lines.append(f"{status} {check.name:14} {printable(check.detail)}")
        if check.status != "ok":
            notes = [f"This affects: {check.needed_by}.", *check.remedy.splitlines()]
            lines += [f"{'':24}{printable(note)}" for note in notes]
    return "\n".join(lines)
