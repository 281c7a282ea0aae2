"""Tables that choose an algorithm by communicator size and message size.

A row such as ``8: rdb 8K rab_rdb`` holds from 8 ranks up to the next row: ``rdb``
below 8 KiB, and ``rab_rdb`` from there on. A dash leaves the choice to the other
options. A rules file has a version line, then a collective and a row on each line.
"""

import os
from bisect import bisect_right

from rankscope.collectives.registry import check_operation, find
from rankscope.errors import InputError, newer_format
lazy from rankscope.collectives.schedule import Schedule
lazy from rankscope.files import read_text

type Row = list[tuple[int, str]]  # ascending: from this many bytes on, this algorithm

HEADER = "rankscope rules"
VERSION = 1
NO_RULE = "-"
_MULTIPLES = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30}
_EXAMPLE = "Write rows such as:  allreduce 8: rdb 8K rab_rdb"


def message_size(operation: str, comm: Schedule) -> int:
    """Return the bytes by which a rule chooses, which all ranks of a call agree on."""
    if operation in ("gather", "scatter", "allgather", "alltoall"):
        return comm.block_count * comm.type_size
    if operation in ("barrier", "gatherv", "scatterv", "alltoallv"):
        return 0
    total = comm.count * comm.type_size
    return total // comm.size if operation == "allgatherv" else total


class Rules:
    """For each operation, rows by the communicator size at which they start."""

    def __init__(self, tables: dict[str, dict[int, Row]] | None = None) -> None:
        self.tables = tables or {}

    def choose(self, operation: str, comm: Schedule) -> str | None:
        """Return the algorithm for a call, or None if no row covers it."""
        if operation not in self.tables:
            return None
        return self.look_up(operation, comm.size, message_size(operation, comm))

    def look_up(self, operation: str, ranks: int, size: int) -> str | None:
        table = self.tables.get(operation, {})
        start = max(filter(ranks.__ge__, table), default=None)
        if start is None:
            return None
        row = table[start]
        _, name = row[bisect_right(row, size, key=lambda entry: entry[0]) - 1]
        return None if name == NO_RULE else name

    def add_row(self, operation: str, text: str) -> Row:
        """Add a row such as ``8: rdb 8K rab_rdb``."""
        ranks, _, rest = text.partition(":")
        words = rest.split()
        if len(words) % 2 == 0:
            raise InputError(f"{text.strip()!r} is not a row of rules", _EXAMPLE)
        bounds = [0, *map(_parse_number, words[1::2])]
        if bounds != sorted(set(bounds)):
            raise InputError("the sizes of a row must ascend", _EXAMPLE)
        table = self.tables.setdefault(operation, {})
        start = _parse_number(ranks.strip())
        if start in table:
            cause = f"{operation} has two rows for {start} ranks"
            raise InputError(cause, "Keep one of them.")
        table[start] = list(zip(bounds, words[::2], strict=True))
        return table[start]

    def __str__(self) -> str:
        lines = [f"{HEADER} {VERSION}"]
        for operation, table in self.tables.items():
            for ranks, row in sorted(table.items()):
                later = "".join(f" {size} {name}" for size, name in row[1:])
                lines.append(f"{operation} {ranks}: {row[0][1]}{later}")
        return "\n".join(lines) + "\n"


def _parse_number(word: str) -> int:
    digits = word[:-1] if word[-1:] in _MULTIPLES else word
    if not (digits.isascii() and digits.isdigit() and len(digits) < 20):
        raise InputError(
            f"{word!r} is not a whole number, or one with K, M or G", _EXAMPLE
        )
    return int(digits) * _MULTIPLES.get(word[-1], 1)


def load_rules(source: str) -> Rules:
    """Read rules such as ``rankscope tune`` writes, given their text or their file."""
    is_text = source.startswith(f"{HEADER} ") and not os.path.exists(source)
    text = source if is_text else read_text(source, "rules file")
    path = "the rules" if is_text else source
    lines = [
        (number, words)
        for number, line in enumerate(text.split("\n"), 1)
        if (words := line.partition("#")[0].split())
    ]
    rules = Rules()
    for position, (number, words) in enumerate(lines or [(1, [])]):
        try:
            if position == 0:
                _check_header(words)
                continue
            check_operation(words[0])
            for _, name in rules.add_row(words[0], " ".join(words[1:])):
                if name != NO_RULE:
                    find(words[0], name)
        except InputError as error:
            raise error.at(f"{path}:{number}") from None
    return rules


def _check_header(words: list[str]) -> None:
    if words[:-1] != HEADER.split():
        cause = "this is not a rankscope rules file"
        raise InputError(cause, f"Its first line must be:  {HEADER} {VERSION}")
    if words[-1] != str(VERSION):
        raise newer_format("rules file", words[-1], VERSION)
