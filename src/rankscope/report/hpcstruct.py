# cython: wraparound=False, infer_types=True
"""Write structure as HPCToolkit's ``.hpcstruct`` XML, version 4.8, for hpcprof.

The text can be hundreds of megabytes, so it is made straight from the packed records.
"""

import os
import re
from typing import BinaryIO

import cython
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.libc.string import memcpy, memset, strlen
from cython.cimports.rankscope.binary.records import (
    LOOP,
    STATEMENT,
    InlineDetails,
    LoopDetails,
    Record,
    record_at,
)
from cython.cimports.rankscope.binary.tables import Vector

from rankscope.binary.structure import Procedure, Structure

_PROLOGUE = b"""\
<?xml version="1.0"?>
<!DOCTYPE HPCToolkitStructure [
<!ELEMENT HPCToolkitStructure (LM)*>
<!ATTLIST HPCToolkitStructure version CDATA #REQUIRED i CDATA #IMPLIED n CDATA #IMPLIED>
<!ELEMENT LM (F)*>
<!ATTLIST LM i CDATA #REQUIRED n CDATA #REQUIRED v CDATA #IMPLIED>
<!ELEMENT F (P)*>
<!ATTLIST F i CDATA #REQUIRED n CDATA #REQUIRED>
<!ELEMENT P (A|L|S)*>
<!ATTLIST P i CDATA #REQUIRED n CDATA #REQUIRED ln CDATA #IMPLIED l CDATA #REQUIRED
  v CDATA #REQUIRED>
<!ELEMENT A (A|L|S)*>
<!ATTLIST A i CDATA #REQUIRED l CDATA #REQUIRED f CDATA #REQUIRED n CDATA #REQUIRED
  v CDATA #REQUIRED>
<!ELEMENT L (A|L|S)*>
<!ATTLIST L i CDATA #REQUIRED l CDATA #REQUIRED f CDATA #REQUIRED v CDATA #REQUIRED>
<!ELEMENT S EMPTY>
<!ATTLIST S i CDATA #REQUIRED l CDATA #REQUIRED v CDATA #REQUIRED>
]>
<HPCToolkitStructure i="0" version="4.8" n="">
"""
_FLUSH_AT = cython.declare(cython.Py_ssize_t, 1 << 18)
_FORBIDDEN = "[\x00-\x1f\ud800-\udfff\ufffe\uffff]"  # even as character references


@cython.cfunc
def _escaped(text: str) -> bytes:
    if not text.isprintable():
        text = re.sub(_FORBIDDEN, "\ufffd", text)
    text = text.replace("&", "&amp;").replace('"', "&quot;")
    return text.replace("<", "&lt;").replace(">", "&gt;").encode()


@cython.final
@cython.cclass
class _Writer:
    stream: BinaryIO
    buffer: Vector
    indent: cython.bint
    count: uint64_t
    level: cython.int
    no_file: str
    escaped: dict[str, bytes]

    def __init__(self, stream: BinaryIO, indent: bool, no_file: str) -> None:
        self.stream = stream
        self.buffer = Vector(1)
        self.indent = indent
        self.count = 2
        self.level = 0
        self.no_file = no_file
        self.escaped = {}

    @cython.cfunc
    def flush(self) -> cython.void:
        self.stream.write(self.buffer.data[: self.buffer.length])
        self.buffer.length = 0

    @cython.cfunc
    @cython.inline
    def put(self, text: cython.p_const_char) -> cython.void:
        memcpy(self.buffer.extend(strlen(text)), text, strlen(text))

    @cython.cfunc
    @cython.inline
    @cython.cdivision(True)
    def number(self, value: uint64_t, base: cython.uint) -> cython.void:
        symbols: cython.p_const_char = b"0123456789abcdef"
        digits = cython.declare(cython.char[20])  # type: ignore[misc, valid-type]
        at: cython.int = 20
        while value or at == 20:
            at -= 1
            digits[at] = symbols[value % base]
            value //= base
        memcpy(self.buffer.extend(20 - at), cython.address(digits[at]), 20 - at)

    @cython.cfunc
    def text(self, attribute: cython.p_const_char, value: str) -> cython.void:
        safe = self.escaped.get(value)
        if safe is None:
            safe = self.escaped[value] = _escaped(value)
        self.put(attribute)
        memcpy(
            self.buffer.extend(len(safe)), cython.cast(cython.p_char, safe), len(safe)
        )
        self.put(b'"')

    @cython.cfunc
    def margin(self) -> cython.void:
        if self.indent:
            memset(self.buffer.extend(2 * self.level), ord(" "), 2 * self.level)

    @cython.cfunc
    def open(self, tag: cython.p_const_char) -> cython.void:
        """Start an element, up to and including its ``i``."""
        self.margin()
        self.put(tag)
        self.put(b' i="')
        self.number(self.count, 10)
        self.put(b'"')
        self.count += 1
        self.level += 1

    @cython.cfunc
    def close(self, tag: cython.p_const_char) -> cython.void:
        self.level -= 1
        self.margin()
        self.put(tag)

    @cython.cfunc
    def line(self, line: uint64_t) -> cython.void:
        self.put(b' l="')
        self.number(line, 10)
        self.put(b'"')

    @cython.cfunc
    def range(self, start: uint64_t, end: uint64_t) -> cython.void:
        self.put(b"[0x")
        self.number(start, 16)
        self.put(b"-0x")
        self.number(end, 16)
        self.put(b")")

    @cython.cfunc
    def entry(self, address: uint64_t) -> cython.void:
        self.put(b' v="{')
        self.range(address, address + 1)
        self.put(b'}">\n')

    @cython.cfunc
    def alien(self, line: uint64_t, file: str, name: str) -> cython.void:
        self.open(b"<A")
        self.line(line)
        self.text(b' f="', file or self.no_file)
        self.text(b' n="', name)
        self.put(b' v="{}">\n')

    @cython.cfunc
    def statement(self, record: cython.pointer[Record]) -> cython.void:
        bounds = cython.cast(cython.pointer[uint64_t], record + 1)
        self.open(b"<S")
        self.line(record.line)
        self.put(b' v="{')
        for index in range(record.extra // 2):
            if index:
                self.put(b" ")
            self.range(bounds[2 * index], bounds[2 * index + 1])
        self.put(b'}"/>\n')
        self.level -= 1

    @cython.cfunc
    @cython.boundscheck(True)
    def scopes(
        self,
        records: bytes,
        strings: list[str],
        offset: cython.Py_ssize_t,
        depth: cython.int,
        file: str,
        first_line: cython.uint,
    ) -> cython.Py_ssize_t:
        """Write the scopes at one depth, and return the offset after them."""
        guard: str | None = None
        while offset < len(records):
            after: cython.Py_ssize_t = offset
            record = record_at(records, cython.address(after))
            if record.depth != depth:
                break
            own: str = strings[record.file]
            # A statement has no file of its own, and must not stretch its scope upward.
            foreign: cython.bint = record.kind == STATEMENT and (
                (own != file and own != "") or 0 < record.line < first_line
            )
            if guard is not None and (not foreign or own != guard):
                self.close(b"</A>\n")
                guard = None
            if foreign and guard is None:
                self.alien(record.line, own, "<inline>")
                guard = own
            if record.kind == STATEMENT:
                self.statement(record)
            elif record.kind == LOOP:
                self.open(b"<L")
                self.line(record.line)
                own = own or file
                self.text(b' f="', own or self.no_file)
                self.entry(cython.cast(cython.pointer[LoopDetails], record + 1).entry)
                after = self.scopes(
                    records, strings, after, depth + 1, own, record.line
                )
                self.close(b"</L>\n")
            else:
                callee = cython.cast(cython.pointer[InlineDetails], record + 1)
                self.alien(record.line, own or file, "")
                own = strings[callee.file] or own
                self.alien(callee.line, own, strings[callee.name])
                after = self.scopes(
                    records, strings, after, depth + 1, own, callee.line
                )
                self.close(b"</A>\n")
                self.close(b"</A>\n")
            offset = after
        if guard is not None:
            self.close(b"</A>\n")
        return offset

    @cython.cfunc
    def procedure(self, procedure: Procedure, suffix: str) -> cython.void:
        name: str = procedure.name + suffix
        self.open(b"<P")
        self.text(b' n="', name)
        if procedure.link_name and procedure.link_name != name:
            self.text(b' ln="', procedure.link_name)
        line: cython.uint = procedure.line or 0
        self.line(line)
        self.entry(procedure.entry)
        file: str = procedure.file or ""
        self.scopes(procedure.records, procedure.strings, 0, 0, file, line)
        self.close(b"</P>\n")
        if self.buffer.length > _FLUSH_AT:
            self.flush()


def write_xml(structure: Structure, stream: BinaryIO, indent: bool = False) -> None:
    module = f"[{os.path.basename(structure.path)}]"
    by_file: dict[str, list[Procedure]] = {}
    for procedure in structure.procedures:
        by_file.setdefault(procedure.file or module, []).append(procedure)
    suffix = f" {module}" if structure.is_library else ""
    writer = _Writer(stream, indent, module)
    stream.write(_PROLOGUE)
    writer.open(b"<LM")
    # hpcrun records resolved paths, and hpcprof matches modules by them.
    writer.text(b' n="', os.path.realpath(structure.path))
    writer.put(b' v="{}">\n')
    for file in sorted(by_file):
        writer.open(b"<F")
        writer.text(b' n="', file)
        writer.put(b">\n")
        for procedure in by_file[file]:
            writer.procedure(procedure, suffix)
        writer.close(b"</F>\n")
    writer.close(b"</LM>\n")
    writer.put(b"</HPCToolkitStructure>\n")
    writer.flush()
