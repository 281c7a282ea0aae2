# cython: wraparound=False
"""Read the packed form in which scopes pass between processes and into the cache."""

import cython
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.rankscope.binary.records import (
    INLINE,
    LOOP,
    STATEMENT,
    InlineDetails,
    LoopDetails,
    Record,
)

from rankscope.binary.instruction import SCALABLE
from rankscope.binary.scopes import Inline, Loop, Scope, Statement


def record_at(
    records: bytes, offset: cython.pointer[cython.Py_ssize_t]
) -> cython.pointer[Record]:
    """Return a whole record, and move the offset on to the next."""
    start: cython.p_char = records
    record = cython.cast(cython.pointer[Record], start + offset[0])
    offset[0] += cython.sizeof(Record)
    if offset[0] <= len(records) and (record.kind == STATEMENT or record.extra == 2):
        offset[0] += cython.cast(cython.Py_ssize_t, record.extra) * 8
        if offset[0] <= len(records):
            return record
    raise ValueError("a scope's record is cut short")


@cython.boundscheck(True)
def unpack(records: bytes, strings: list[str]) -> list[Scope]:
    """Return the scopes directly within a procedure."""
    top: list[Scope] = []
    levels = [top]
    offset: cython.Py_ssize_t = 0
    scope: Scope
    while offset < len(records):
        record = record_at(records, cython.address(offset))
        file, line = strings[record.file] or None, int(record.line) or None
        children: list[Scope] = []
        if record.kind == LOOP:
            loop = cython.cast(cython.pointer[LoopDetails], record + 1)
            width = loop.vector_bits
            scope = Loop(
                file,
                line,
                children,
                loop.entry,
                bool(loop.irreducible),
                width != 0,
                None if width in (0, SCALABLE) else width,
                loop.copies,
            )
        elif record.kind == INLINE:
            callee = cython.cast(cython.pointer[InlineDetails], record + 1)
            scope = Inline(
                file,
                line,
                children,
                strings[callee.name],
                strings[callee.link_name],
                strings[callee.file] or None,
                int(callee.line) or None,
            )
        else:
            words = cython.cast(cython.pointer[uint64_t], record + 1)
            count: cython.Py_ssize_t = record.extra // 2
            ranges = [(words[2 * at], words[2 * at + 1]) for at in range(count)]
            scope = Statement(file, line, ranges)
        del levels[record.depth + 1 :]
        levels[record.depth].append(scope)
        levels.append(children)
    return top
