# cython: infer_types=True
"""Split a trace's lines into fields and read numbers, without making objects."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import cython
from cython.cimports.libc.math import isfinite
from cython.cimports.rankscope.trace.scanner import KEPT_FIELDS, Field

from rankscope.errors import InputError

MAX_INTEGER = cython.declare(cython.int, 2**31 - 1)


def shown(field: bytes) -> str:
    """Quote a field for a message."""
    return repr(field[:60].decode(errors="replace"))


def parse_number(field: bytes) -> float:
    try:
        value = float(field)
    except ValueError:
        remedy = "Write numbers like 1500, 0.25 or 1e6."
        raise InputError(f"{shown(field)} is not a number", remedy) from None
    if not isfinite(value):
        raise InputError(f"{shown(field)} is not finite", "Write a finite amount.")
    return value


def parse_integer(field: bytes, what: str) -> int:
    value: cython.double = parse_number(field)
    if abs(value) > MAX_INTEGER or value != cython.cast(cython.int, value):
        remedy = f"Write a whole number up to {MAX_INTEGER}."
        raise InputError(f"{shown(field)} is not a {what}", remedy)
    return cython.cast(cython.int, value)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _is_blank(byte: cython.uchar) -> cython.bint:
    return byte in b" \t"


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _ends_line(byte: cython.uchar) -> cython.bint:
    return byte in b"\r\n"


class Scanner:
    """A cursor over the lines that are neither blank nor comments.

    ``count`` is the number of fields, up to ``KEPT_FIELDS``. Callers check it before
    they ask for one.
    """

    if TYPE_CHECKING:
        fields: list[Field]

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self.blocks = blocks
        self.block = b""
        self.position = self.end = self.last_stop = cython.NULL
        self.count = self.line = 0

    def advance(self) -> cython.bint:
        """Go to the next line, or return false at the end."""
        self.count = 0
        while not self.count:
            if self.position == self.end:
                self.block = next(self.blocks, b"")
                if not self.block:
                    return False
                if not self.block.endswith((b"\n", b"\r")):
                    raise ValueError("a block must end with the end of a line")
                self.position = cython.cast(cython.p_const_uchar, self.block)
                self.end = self.position + len(self.block)
            if self.line == MAX_INTEGER:
                raise InputError("the file has too many lines", "Split it by rank.")
            self.split()
        return True

    def split(self) -> cython.void:
        """Take one line. Every loop stops at its end, which the block has."""
        at = self.position
        count = 0
        while True:
            while _is_blank(at[0]):
                at += 1
            if _ends_line(at[0]) or at[0] == ord("#"):
                break
            start = at
            value: cython.ulonglong = 0
            while ord("0") <= at[0] <= ord("9"):
                value = 10 * value + (at[0] - ord("0"))
                at += 1
            digits_end = at
            while at[0] > ord(" ") or not (_is_blank(at[0]) or _ends_line(at[0])):
                at += 1
            self.last_stop = at
            if count < KEPT_FIELDS:
                is_plain: cython.bint = at == digits_end and at - start <= 15
                digits = cython.cast(cython.longlong, value) if is_plain else -1
                self.fields[count] = Field(start, at, digits)
                count += 1
        while not _ends_line(at[0]):
            at += 1
        # A bytes object ends with a null, so at[1] can be read.
        self.position = at + (2 if at[0] == ord("\r") and at[1] == ord("\n") else 1)
        self.count = count
        self.line += 1

    def field(self, index: cython.int) -> bytes:
        field: bytes = self.fields[index].start[
            : self.fields[index].stop - self.fields[index].start
        ]
        return field

    def rest(self, index: cython.int) -> bytes:
        """Return the line from one field on, without its comment."""
        rest: bytes = self.fields[index].start[
            : self.last_stop - self.fields[index].start
        ]
        return rest

    def word(self, index: cython.int) -> cython.ulonglong:
        """Return a field of up to 8 bytes as a big-endian number; a longer one as 0."""
        at = self.fields[index].start
        word: cython.ulonglong = 0
        if self.fields[index].stop - at <= 8:
            while at < self.fields[index].stop:
                word = word << 8 | at[0]
                at += 1
        return word

    def number(self, index: cython.int) -> cython.double:
        value: cython.longlong = self.fields[index].digits
        if value >= 0:
            return value
        return parse_number(self.field(index))

    def integer(self, index: cython.int, what: str) -> cython.int:
        value: cython.longlong = self.fields[index].digits
        if 0 <= value <= MAX_INTEGER:
            return value
        return parse_integer(self.field(index), what)
