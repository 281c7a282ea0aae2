"""The pieces that every text report shares: safe text, colour and tables."""

from collections.abc import Sequence

_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160))}
_STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34}
_STYLES |= {"magenta": 35, "cyan": 36}


def printable(text: str) -> str:
    """Escape control characters, so that a name cannot drive the terminal."""
    return text if text.isprintable() else text.translate(_CONTROLS)


class Palette:
    """Styles text if colour is on: ``paint("0-3", "cyan")``. Always makes it safe."""

    def __init__(self, colour: bool = False) -> None:
        self.colour = colour

    def __call__(self, text: str, style: str) -> str:
        text = printable(text)
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self.colour else text


PLAIN = Palette()


def table(rows: Sequence[Sequence[str]], align: str, indent: int = 0) -> list[str]:
    """Lay rows out as lines. ``align`` holds ``<`` or ``>`` for each column."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    formats = [f"{side}{width}" for side, width in zip(align, widths, strict=False)]
    return [
        " " * indent + "  ".join(map(format, row, formats, strict=True)).rstrip()
        for row in cells
    ]
