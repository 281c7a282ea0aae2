"""Write a value of a DWARF type as one short line."""

import struct
from collections.abc import Callable, Iterator
from math import prod

from rankscope.binary import entries as dw
from rankscope.binary.entries import Entry
from rankscope.binary.expressions import (
    Machine,
    Piece,
    UnknownValueError,
    evaluate,
    signed,
)

LOST = "<optimized out>"
UNREADABLE = "<unreadable>"
MOST_ITEMS, MOST_CHARACTERS, DEEPEST = 8, 60, 2

_QUALIFIERS = {dw.TAG_CONST: "const ", dw.TAG_VOLATILE: "volatile "}
_TRANSPARENT = (*_QUALIFIERS, dw.TAG_TYPEDEF, dw.TAG_RESTRICT, dw.TAG_ATOMIC)
_POINTERS = {dw.TAG_POINTER: "*", dw.TAG_REFERENCE: "&", dw.TAG_RVALUE_REFERENCE: "&&"}
_RECORDS = (dw.TAG_STRUCTURE, dw.TAG_CLASS, dw.TAG_UNION)
_BOOLEAN, _COMPLEX, _FLOAT, _SIGNED, _SIGNED_CHAR, _UNSIGNED_CHAR = 2, 3, 4, 5, 6, 8
_LONGEST_CHAIN = 32  # Damaged types may refer to themselves.


def type_name(kind: Entry | None, depth: int = 0) -> str:
    if kind is None or depth > _LONGEST_CHAIN:
        return "void"
    tag = kind.tag
    if kind.name and tag not in _POINTERS:
        return kind.name
    inner = type_name(kind.reference(dw.AT_TYPE), depth + 1)
    if tag in _POINTERS:
        return inner + ("" if inner.endswith("*") else " ") + _POINTERS[tag]
    if tag in _QUALIFIERS:
        if inner.endswith(("*", "&")) or inner.startswith(_QUALIFIERS[tag]):
            return inner
        return _QUALIFIERS[tag] + inner
    if tag == dw.TAG_ARRAY:
        return f"{inner}[]"
    unnamed = {dw.TAG_STRING: "character", dw.TAG_SUBROUTINE: f"{inner} ()"}
    return inner if tag in _TRANSPARENT else unnamed.get(tag, "{...}")


def _underlying(kind: Entry | None) -> Entry | None:
    for _ in range(_LONGEST_CHAIN):
        if kind is None or kind.tag not in _TRANSPARENT:
            return kind
        kind = kind.reference(dw.AT_TYPE)
    return None


class _UnreadableError(UnknownValueError):
    """The value has a place, but there is no memory there."""


class Storage:
    """The bytes of an object, which may be scattered over memory and registers."""

    def __init__(self, machine: Machine, pieces: list[Piece], skipped: int = 0) -> None:
        self._machine, self._pieces, self._skipped = machine, pieces, skipped

    @classmethod
    def of_value(cls, machine: Machine, value: int | None) -> Storage:
        return cls(machine, [Piece(None, value)])

    @classmethod
    def at(cls, machine: Machine, address: int) -> Storage:
        return cls(machine, [Piece(address, None)])

    @property
    def address(self) -> int | None:
        start = self._pieces[0].address if len(self._pieces) == 1 else None
        return None if start is None else start + self._skipped

    def __add__(self, offset: int) -> Storage:
        return Storage(self._machine, self._pieces, self._skipped + offset)

    def read(self, size: int) -> bytes:
        data, at = b"", self._skipped
        for address, value, length in self._pieces:
            if length is not None and at >= length:
                at -= length
                continue
            count = size - len(data)
            count = count if length is None else min(count, length - at)
            if address is not None:
                part = self._machine.read(address + at, count)
                if len(part) < count:
                    raise _UnreadableError
            elif value is not None and at >= 0:
                part = (value >> 8 * at & (1 << 8 * count) - 1).to_bytes(
                    count, "little"
                )
            else:
                break
            data, at = data + part, 0
            if len(data) == size:
                return data
        raise UnknownValueError

    def integer(self, size: int, is_signed: bool = False) -> int:
        return int.from_bytes(self.read(size), "little", signed=is_signed)


def _float(data: bytes) -> str:
    if len(data) == 8:
        return repr(struct.unpack("<d", data)[0])
    if len(data) != 4:
        return f"<{len(data)} bytes: {data[::-1].hex()}>"
    value = struct.unpack("<f", data)[0]
    candidates = (float(f"{value:.{digits}g}") for digits in range(1, 9))
    # The shortest digits that give these bits again; "1e39" would not fit a float.
    exact = (x for x in candidates if abs(x) < 3.4e38 and struct.pack("<f", x) == data)
    return repr(next(exact, value))


def _quoted(data: bytes, more: bool) -> str:
    return f'"{data.decode(errors="backslashreplace")}"' + ("..." if more else "")


def _braced(items: list[str], more: bool) -> str:
    return "{" + ", ".join(items + ["..."] * more) + "}"


class Printer:
    """Writes the values of one frame, which the bounds of its arrays may depend on."""

    def __init__(
        self,
        machine: Machine,
        address: int,
        language: str,
        storage_of: Callable[[Entry], Storage],
    ) -> None:
        self._machine, self._address, self._storage_of = machine, address, storage_of
        self._fortran = language == "fortran"

    def text(self, kind: Entry | None, storage: Storage, depth: int = 0) -> str:
        try:
            return self._text(_underlying(kind), storage, depth)
        except _UnreadableError:
            return UNREADABLE
        except UnknownValueError:
            return LOST

    def _text(self, kind: Entry | None, storage: Storage, depth: int) -> str:
        if kind is None:
            return "<unknown type>"
        tag = kind.tag
        if tag in (dw.TAG_BASE, dw.TAG_ENUMERATION):
            return self._scalar(kind, storage)
        if tag in _POINTERS:
            return self._pointer(kind, storage.integer(8), depth)
        if tag == dw.TAG_STRING:
            length = kind.number(dw.AT_BYTE_SIZE)
            if length is None:
                length = self._string_length(kind, storage)
            data = storage.read(min(length, MOST_CHARACTERS)) if length > 0 else b""
            return _quoted(data.rstrip(), length > MOST_CHARACTERS)
        if tag not in (dw.TAG_ARRAY, *_RECORDS):
            return "<unknown type>"
        if depth >= DEEPEST:
            return "{...}"
        if tag == dw.TAG_ARRAY:
            return self._array(kind, storage, depth)
        return self._record(kind, storage, depth)

    def _scalar(self, kind: Entry, storage: Storage, bits: range | None = None) -> str:
        base = _underlying(kind.reference(dw.AT_TYPE)) or kind
        encoding = base.number(dw.AT_ENCODING)
        size = min(kind.number(dw.AT_BYTE_SIZE) or 1, 32)
        if encoding == _FLOAT:
            return _float(storage.read(size))
        if encoding == _COMPLEX:
            data = storage.read(size)
            return f"({_float(data[: size // 2])}, {_float(data[size // 2 :])})"
        bits = bits or range(8 * size)
        mask = (1 << len(bits)) - 1
        value = storage.integer((bits.stop + 7) // 8) >> bits.start & mask
        for enumerator in kind.children():
            if (enumerator.number(dw.AT_CONST_VALUE) or 0) & mask == value:
                return enumerator.name
        if encoding == _BOOLEAN and value < 2:
            return "true" if value else "false"
        negative = encoding in (_SIGNED, _SIGNED_CHAR) and value >> len(bits) - 1
        return str(value - mask - 1 if negative else value)

    def _pointer(self, kind: Entry, address: int, depth: int) -> str:
        target = _underlying(kind.reference(dw.AT_TYPE))
        if (
            address
            and (kind.tag != dw.TAG_POINTER or self._fortran)
            and depth < DEEPEST
        ):
            return self.text(target, Storage.at(self._machine, address), depth + 1)
        if address and _is_character(target):
            data = self._machine.read(address, MOST_CHARACTERS + 1)
            if data:
                text = data.partition(b"\0")[0]
                return _quoted(text[:MOST_CHARACTERS], len(text) > MOST_CHARACTERS)
        return hex(address)

    def _record(self, kind: Entry, storage: Storage, depth: int) -> str:
        members = [
            member
            for member in kind.children()
            if member.tag in (dw.TAG_MEMBER, dw.TAG_INHERITANCE)
            and not member.has(dw.AT_DECLARATION)
        ]
        items = []
        for member in members[:MOST_ITEMS]:
            text = self._member(member, storage, depth)
            items.append(f"{member.name} = {text}" if member.name else text)
        if items and all(item.endswith(LOST) for item in items):
            return LOST
        return _braced(items, len(members) > MOST_ITEMS)

    def _member(self, member: Entry, storage: Storage, depth: int) -> str:
        kind = _underlying(member.reference(dw.AT_TYPE))
        offset = member.number(dw.AT_MEMBER_LOCATION)
        if offset is None and member.has(dw.AT_MEMBER_LOCATION):
            return "{...}"  # a virtual base
        storage += offset or 0
        width = member.number(dw.AT_BIT_SIZE)
        if not (width and kind):
            return self.text(kind, storage, depth + 1)
        first = member.number(dw.AT_DATA_BIT_OFFSET)
        if first is None:  # Before DWARF 5, bits count from the most significant.
            unit = member.number(dw.AT_BYTE_SIZE) or kind.number(dw.AT_BYTE_SIZE) or 0
            first = 8 * unit - signed(member.number(dw.AT_BIT_OFFSET) or 0) - width
        try:
            bits = range(first % 8, first % 8 + min(width, 128))
            return self._scalar(kind, storage + first // 8, bits)
        except UnknownValueError:
            return LOST

    def _dynamic(self, entry: Entry, attribute: int, storage: Storage) -> int | None:
        """Return a bound or the like: a constant, an expression or a variable."""
        if not entry.has(attribute):
            return None
        if variable := entry.reference(attribute):
            kind = _underlying(variable.reference(dw.AT_TYPE))
            size = (kind.number(dw.AT_BYTE_SIZE) if kind else None) or 8
            return self._storage_of(variable).integer(min(size, 8), True)
        if (constant := entry.number(attribute)) is not None:
            return signed(constant)
        if not (expression := entry.expression(attribute, self._address)):
            raise UnknownValueError
        return signed(evaluate(expression, self._machine, storage.address))

    def _string_length(self, kind: Entry, storage: Storage) -> int:
        found = self._dynamic(kind, dw.AT_STRING_LENGTH, storage)
        if found is None or not kind.reference(dw.AT_STRING_LENGTH):
            raise UnknownValueError
        return found

    def _extents(
        self, kind: Entry, storage: Storage
    ) -> Iterator[tuple[int, int | None]]:
        """Yield each dimension's length and stride, the fastest varying first."""
        ranges = [each for each in kind.children() if each.tag == dw.TAG_SUBRANGE]
        for each in ranges if self._fortran else reversed(ranges):
            count = self._dynamic(each, dw.AT_COUNT, storage)
            if count is None:
                lower = self._dynamic(each, dw.AT_LOWER_BOUND, storage)
                lower = int(self._fortran) if lower is None else lower
                upper = self._dynamic(each, dw.AT_UPPER_BOUND, storage)
                count = -1 if upper is None else max(upper - lower + 1, 0)
            yield count, self._dynamic(each, dw.AT_BYTE_STRIDE, storage)

    def _array(self, kind: Entry, storage: Storage, depth: int) -> str:
        for attribute in dw.AT_ALLOCATED, dw.AT_ASSOCIATED:
            if self._dynamic(kind, attribute, storage) == 0:
                return "<not allocated>"
        extents = list(self._extents(kind, storage))
        data = self._dynamic(kind, dw.AT_DATA_LOCATION, storage)
        storage = storage if data is None else Storage.at(self._machine, data)
        element = _underlying(kind.reference(dw.AT_TYPE))
        size = element and element.number(dw.AT_BYTE_SIZE)
        size = size or (8 if element and element.tag in _POINTERS else 0)
        if not size or not extents or min(count for count, _ in extents) < 0:
            return "{...}"
        total = prod(count for count, _ in extents)
        if _is_character(element) and total and len(extents) == 1:
            text = storage.read(min(total, MOST_CHARACTERS + 1)).partition(b"\0")[0]
            return _quoted(text[:MOST_CHARACTERS], len(text) > MOST_CHARACTERS)
        items = [
            self.text(element, storage + _offset(index, extents, size), depth + 1)
            for index in range(min(total, MOST_ITEMS))
        ]
        return LOST if set(items) == {LOST} else _braced(items, total > MOST_ITEMS)


def _offset(index: int, extents: list[tuple[int, int | None]], size: int) -> int:
    offset = 0
    for count, stride in extents:
        index, position = divmod(index, count)
        offset += position * (size if stride is None else stride)
        size *= count
    return offset


def _is_character(kind: Entry | None) -> bool:
    encoding = kind.number(dw.AT_ENCODING) if kind else None
    return encoding in (_SIGNED_CHAR, _UNSIGNED_CHAR) and bool(
        kind and kind.name == "char"
    )
