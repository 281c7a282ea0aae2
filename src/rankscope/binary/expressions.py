"""Evaluate DWARF expressions, for call-frame rules and variables (DWARF 5, 2.5-2.6)."""

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

WORD = (1 << 64) - 1
_LONGEST_RUN = 10_000  # Damaged input may branch in a circle.

OP_ADDR, OP_DEREF, OP_PICK, OP_ROT, OP_PLUS_UCONST = 0x03, 0x06, 0x15, 0x17, 0x23
OP_DUP, OP_DROP, OP_OVER, OP_SWAP, OP_BRA, OP_SKIP = 0x12, 0x13, 0x14, 0x16, 0x28, 0x2F
OP_LIT0, OP_REG0, OP_BREG0, OP_REGX, OP_FBREG = 0x30, 0x50, 0x70, 0x90, 0x91
OP_BREGX, OP_PIECE, OP_DEREF_SIZE, OP_NOP = 0x92, 0x93, 0x94, 0x96
OP_PUSH_OBJECT_ADDRESS, OP_CALL_FRAME_CFA = 0x97, 0x9C
OP_IMPLICIT_VALUE, OP_STACK_VALUE = 0x9E, 0x9F
OPS_CONSTANT = range(0x08, 0x12)
OPS_ENTRY_VALUE = (0xA3, 0xF3)


class UnknownValueError(Exception):
    """The value is in a lost register or unreadable memory, or is beyond this code."""


class Operation(NamedTuple):
    code: int
    number: int = 0
    number2: int = 0
    offset: int = 0
    """Its place in the expression, in bytes, for branches."""


class Piece(NamedTuple):
    """Where part of an object is: at ``address``, or nowhere but with ``value``."""

    address: int | None
    value: int | None
    size: int | None = None
    """``None`` if the piece is the whole object."""


class Machine:
    """The state that an expression reads. Subclasses give what they know."""

    bias = 0

    def register(self, number: int) -> int:
        raise UnknownValueError

    def read(self, address: int, size: int) -> bytes:
        raise UnknownValueError

    def cfa(self) -> int:
        raise UnknownValueError

    def frame_base(self) -> int:
        raise UnknownValueError

    def entry_value(self, register: int) -> int:
        """Return what a register held when the function was entered."""
        raise UnknownValueError

    def load(self, address: int, size: int = 8) -> int:
        data = self.read(address, size)
        if len(data) != size:
            raise UnknownValueError
        return int.from_bytes(data, "little")


def signed(word: int) -> int:
    return word - (1 << 64) if word >> 63 else word


def _signed(function: Callable[[int, int], int]) -> Callable[[int, int], int]:
    return lambda left, right: int(function(signed(left), signed(right)))


def _divide(left: int, right: int) -> int:
    quotient = abs(left) // abs(right)
    return quotient if (left < 0) == (right < 0) else -quotient


_UNARY: dict[int, Callable[[int], int]] = {
    0x19: lambda word: abs(signed(word)),
    0x1F: operator.neg,
    0x20: operator.invert,
}
_BINARY: dict[int, Callable[[int, int], int]] = {
    0x1A: operator.and_,
    0x1B: _signed(_divide),
    0x1C: operator.sub,
    0x1D: operator.mod,
    0x1E: operator.mul,
    0x21: operator.or_,
    0x22: operator.add,
    0x24: lambda word, bits: word << min(bits, 64),
    0x25: operator.rshift,
    0x26: lambda word, bits: signed(word) >> bits,
    0x27: operator.xor,
    0x29: _signed(operator.eq),
    0x2A: _signed(operator.ge),
    0x2B: _signed(operator.gt),
    0x2C: _signed(operator.le),
    0x2D: _signed(operator.lt),
    0x2E: _signed(operator.ne),
}


def named_register(operation: Operation) -> int | None:
    """Return the register that a ``DW_OP_reg*`` names."""
    if OP_REG0 <= operation.code < OP_BREG0:
        return operation.code - OP_REG0
    return operation.number if operation.code == OP_REGX else None


def locate(
    expression: Sequence[Operation], machine: Machine, subject: int | None = None
) -> list[Piece]:
    """Return the pieces of a location. A piece that is lost has neither field.

    ``subject`` is the address of the object being described, as a Fortran array's.
    """
    pieces, start = [], 0
    for index, operation in enumerate(expression):
        if operation.code == OP_PIECE:
            try:
                piece = _piece(expression[start:index], machine, subject)
            except UnknownValueError:
                piece = Piece(None, None)
            pieces.append(piece._replace(size=operation.number))
            start = index + 1
    return pieces or [_piece(expression, machine, subject)]


def evaluate(
    expression: Sequence[Operation], machine: Machine, subject: int | None = None
) -> int:
    """Return the number that an expression computes, or that its register holds."""
    address, value, _ = _piece(expression, machine, subject)
    return value or 0 if address is None else address


def _piece(
    expression: Sequence[Operation], machine: Machine, subject: int | None
) -> Piece:
    stack: list[int] = []
    index = 0
    try:
        for _ in range(_LONGEST_RUN):
            if index == len(expression):
                return Piece(stack[-1], None)
            operation = expression[index]
            index += 1
            code = operation.code
            if (register := named_register(operation)) is not None:
                return Piece(None, machine.register(register))
            if code == OP_STACK_VALUE:
                return Piece(None, stack[-1])
            if code == OP_IMPLICIT_VALUE:
                return Piece(None, operation.number)
            if code not in (OP_SKIP, OP_BRA):
                _apply(operation, stack, machine, subject)
            elif code == OP_SKIP or stack.pop():
                target = operation.offset + 3 + signed(operation.number)
                offsets = [each.offset for each in expression]
                past = target > offsets[-1]
                index = len(offsets) if past else offsets.index(target)
    except IndexError, ValueError, ZeroDivisionError:
        pass
    raise UnknownValueError


def _apply(
    operation: Operation, stack: list[int], machine: Machine, subject: int | None
) -> None:
    code, number, number2, _ = operation
    if code == OP_DROP:
        stack.pop()
    elif code == OP_SWAP:
        stack.append(stack.pop(-2))
    elif code == OP_ROT:
        stack[-3], stack[-2], stack[-1] = stack[-1], stack[-3], stack[-2]
    elif code != OP_NOP:
        stack.append(_result(code, number, number2, stack, machine, subject) & WORD)


def _result(
    code: int,
    number: int,
    number2: int,
    stack: list[int],
    machine: Machine,
    subject: int | None,
) -> int:
    if OP_LIT0 <= code < OP_REG0:
        return code - OP_LIT0
    if OP_BREG0 <= code < OP_REGX:
        return machine.register(code - OP_BREG0) + number
    if code in OPS_CONSTANT:
        return number
    if code in _BINARY:
        right = stack.pop()
        return _BINARY[code](stack.pop(), right)
    if code in _UNARY:
        return _UNARY[code](stack.pop())
    if code in (OP_DUP, OP_OVER, OP_PICK):
        return stack[-1 - {OP_DUP: 0, OP_OVER: 1, OP_PICK: number}[code]]
    if code in (OP_DEREF, OP_DEREF_SIZE):
        return machine.load(stack.pop(), 8 if code == OP_DEREF else number)
    if code == OP_PLUS_UCONST:
        return stack.pop() + number
    if code == OP_ADDR:
        return number + machine.bias
    if code == OP_BREGX:
        return machine.register(number) + number2
    if code == OP_FBREG:
        return machine.frame_base() + number
    if code == OP_CALL_FRAME_CFA:
        return machine.cfa()
    if code in OPS_ENTRY_VALUE:
        return machine.entry_value(number)
    if code == OP_PUSH_OBJECT_ADDRESS and subject is not None:
        return subject
    raise UnknownValueError
