"""Words for the procedures, loops and lines of a profile, and tables of them."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Protocol

from rankscope.binary.signatures import without_signature
from rankscope.profile.capture import INLINE, LOOP, STATEMENT
from rankscope.profile.costs import Row
from rankscope.report.terminal import table

_WIDEST_NAME = 60


class Located(Protocol):
    """A scope, or a row that describes one."""

    @property
    def kind(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def file(self) -> str | None: ...
    @property
    def line(self) -> int | None: ...
    @property
    def module(self) -> str: ...
    @property
    def offset(self) -> int | None: ...


class Wording:
    """A file goes by its name alone, unless two share it. ``brief`` shortens names."""

    def __init__(self, scopes: Iterable[Located], brief: bool = True) -> None:
        paths = {scope.file for scope in scopes if scope.file}
        self._names = Counter(map(os.path.basename, paths))
        self._brief = brief

    def function(self, name: str) -> str:
        return shortened(name) if self._brief else name

    def place(self, scope: Located) -> str:
        """Return ``file:line`` or, without debug information, the next best thing."""
        if scope.file and scope.line:
            name = os.path.basename(scope.file)
            return f"{scope.file if self._names[name] > 1 else name}:{scope.line}"
        return scope.module if scope.offset is None else f"+{scope.offset:#x}"

    def in_context(self, scope: Located) -> str:
        """Name a scope that stands beneath its function."""
        if scope.kind == LOOP:
            return f"loop at {self.place(scope)}"
        if scope.kind == STATEMENT:
            return self.place(scope)
        return self.function(scope.name) + (" [inlined]" * (scope.kind == INLINE))

    def alone(self, scope: Located) -> str:
        """Name a scope so that it needs no context."""
        if scope.kind in (LOOP, STATEMENT):
            return f"{self.in_context(scope)} in {self.function(scope.name)}"
        return self.in_context(scope)

    def call(self, name: str, site: Located | None) -> str:
        if site is None:
            return name
        line = f" at {self.place(site)}" if site.kind == STATEMENT else ""
        return f"{name}{line} in {self.function(site.name)}"


def shortened(name: str) -> str:
    """Drop a long name's return type, parameters, template arguments, then start."""
    if len(name) > _WIDEST_NAME:
        name = name[max(name.find(without_signature(name)), 0) :]
    for opening, closing in "()", "<>":
        if len(name) > _WIDEST_NAME:
            name = _emptied(name, opening, closing)
    return name if len(name) <= _WIDEST_NAME else f"…{name[1 - _WIDEST_NAME :]}"


def _emptied(name: str, opening: str, closing: str) -> str:
    kept, depth = [], 0
    for character in name:
        depth -= character == closing
        if depth < 0:
            return name  # an operator
        if depth == 0:
            kept.append(character + "…" * (character == opening))
        depth += character == opening
    return name if depth else "".join(kept)


def percent(fraction: float) -> str:
    return f"{fraction:.1%}" if fraction else ""


def vectors(row: Row) -> str:
    if row.vectorised is None:
        return ""
    width = f", {row.vector_bits}-bit" if row.vector_bits else ""
    return f"vectorised{width}" if row.vectorised else "not vectorised"


def labelled(rows: Sequence[Sequence[str]], indent: int = 0) -> list[str]:
    """Lay out rows of numbers that each end with a label."""
    return table(rows, ">" * (len(rows[0]) - 1) + "<", indent) if rows else []
