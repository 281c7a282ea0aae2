"""Graphviz strings in which names stay text."""

from rankscope.report.terminal import printable

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def quoted(*lines: str) -> str:
    """Return a DOT string that shows ``lines`` one below the other."""
    return '"' + "\\n".join(printable(line).translate(_ESCAPES) for line in lines) + '"'
