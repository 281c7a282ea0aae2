"""The scopes within a procedure: loops, inlined calls and statements.

Ranges are half-open, in link-time addresses. An unknown file or line is ``None``.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

type Range = tuple[int, int]
# A procedure's name, link name, entry, file, line, ranges and records, for marshal.
type Packed = tuple[str, str | None, int, str | None, int | None, list[Range], bytes]
# Procedures, the strings that their records refer to, and warnings.
type Batch = tuple[list[Packed], list[str], list[str]]


def join_ranges(groups: Iterable[list[Range]]) -> list[Range]:
    """Return the union of sorted lists of ranges that do not overlap."""
    first, *others = [*groups] or [[]]
    if not others:
        return first
    joined: list[Range] = []
    for start, end in sorted(chain(first, *others)):
        if joined and joined[-1][1] == start:
            start = joined.pop()[0]
        joined.append((start, end))
    return joined


class Scope:
    __slots__ = ("children", "file", "line")
    kind = ""

    file: str | None
    line: int | None
    children: Sequence[Scope]

    @property
    def ranges(self) -> list[Range]:
        """The addresses of all the statements within it, sorted and joined."""
        return join_ranges(child.ranges for child in self.children)

    def walk(self) -> Iterator[Scope]:
        """Yield this scope and all those within it, in preorder."""
        yield self
        for child in self.children:
            yield from child.walk()

    def __repr__(self) -> str:
        return f"<{self.kind} at {self.file}:{self.line}>"


class Statement(Scope):
    """The code of one line within one scope."""

    __slots__ = ("_ranges",)
    kind = "statement"

    def __init__(self, file: str | None, line: int | None, ranges: list[Range]) -> None:
        self.file = file
        self.line = line
        self.children = ()
        self._ranges = ranges

    @property
    def ranges(self) -> list[Range]:
        return self._ranges


class Loop(Scope):
    __slots__ = ("copies", "entry", "irreducible", "vector_bits", "vectorised")
    kind = "loop"

    def __init__(
        self,
        file: str | None,
        line: int | None,
        children: Sequence[Scope],
        entry: int,
        irreducible: bool,
        vectorised: bool,
        vector_bits: int | None,
        copies: int,
    ) -> None:
        self.file = file
        self.line = line
        self.children = children
        self.entry = entry
        """The lowest address at which it is entered."""
        self.irreducible = irreducible
        self.vectorised = vectorised
        self.vector_bits = vector_bits
        """The widest vectors used: ``None`` if there are none, or they are scalable."""
        self.copies = copies
        """How many machine loops were merged into it."""


class Inline(Scope):
    """An inlined call. ``file`` and ``line`` are those of the call."""

    __slots__ = ("callee_file", "callee_line", "link_name", "name")
    kind = "inline"

    def __init__(
        self,
        file: str | None,
        line: int | None,
        children: Sequence[Scope],
        name: str,
        link_name: str,
        callee_file: str | None,
        callee_line: int | None,
    ) -> None:
        self.file = file
        self.line = line
        self.children = children
        self.name = name
        self.link_name = link_name
        self.callee_file = callee_file
        self.callee_line = callee_line
