"""Symbolic machine words: what a register holds, in terms of earlier values.

Equal terms are one object, so ``is`` compares them. An operation of ``size`` bytes
reads that many of each operand, and gives its result extended with zeros.
"""

import operator
from collections.abc import Callable, Hashable
from typing import Any
from weakref import WeakValueDictionary

WORD = 8


class Term:
    """A ``constant``, a ``symbol`` that stands for itself, or an operation on terms."""

    __slots__ = ("__weakref__", "operands", "operation", "size")

    operation: str
    size: int
    operands: tuple[Any, ...]


_interned: WeakValueDictionary[Hashable, Term] = WeakValueDictionary()


def _term(operation: str, size: int, *operands: Hashable) -> Term:
    key = operation, size, operands
    term = _interned.get(key)
    if term is None:
        term = _interned[key] = Term()
        term.operation, term.size, term.operands = key
    return term


def unsigned(value: int, size: int) -> int:
    return value & ((1 << 8 * size) - 1)


def signed(value: int, size: int) -> int:
    half = 1 << 8 * size - 1
    return unsigned(value + half, size) - half


def constant(value: int) -> Term:
    return _term("constant", WORD, unsigned(value, WORD))


def symbol(*name: Hashable, size: int = WORD) -> Term:
    return _term("symbol", size, *name)


ZERO = constant(0)


def split(term: Term) -> tuple[Term, int]:
    """Return an address as a base and a constant offset."""
    if term.operation == "constant":
        return ZERO, signed(term.operands[0], WORD)
    if term.operation == "add" and term.size == WORD:
        base, offset = term.operands
        if offset.operation == "constant":
            return base, signed(offset.operands[0], WORD)
    return term, 0


def plus(term: Term, offset: int) -> Term:
    base, known = split(term)
    if base is ZERO:
        return constant(known + offset)
    return (
        _term("add", WORD, base, constant(known + offset)) if known + offset else base
    )


def low(term: Term, size: int) -> Term:
    """Return the low bytes of a term."""
    return term if term.size <= size else apply("low", size, term)


def apply(operation: str, size: int, *operands: Term) -> Term:
    if all(each.operation == "constant" for each in operands):
        value = compute(operation, size, [each.operands[0] for each in operands])
        if value is not None:
            return constant(value)
    if operation in ("add", "subtract") and operands[1].operation == "constant":
        offset = operands[1].operands[0] * (1 if operation == "add" else -1)
        return low(plus(operands[0], offset), size)
    return _term(operation, size, *operands)


def _quotient(left: int, right: int) -> int:
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


# The low bytes of these depend only on the low bytes of their operands.
MODULAR: dict[str, Callable[..., int]] = {
    "low": operator.pos,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "negate": operator.neg,
    "invert": operator.invert,
}
_UNSIGNED: dict[str, Callable[..., int]] = {
    **MODULAR,
    "shift left": operator.lshift,
    "shift right": operator.rshift,
    "equal": operator.eq,
    "below": operator.lt,
}
_SIGNED: dict[str, Callable[..., int]] = {
    "shift right signed": operator.rshift,
    "quotient": _quotient,
    "remainder": lambda left, right: left - right * _quotient(left, right),
    "less": operator.lt,
}


def compute(operation: str, size: int, values: list[int]) -> int | None:
    """Return the result of an operation on numbers, or ``None`` if it has none."""
    try:
        if operation in _SIGNED:
            result = _SIGNED[operation](*(signed(each, size) for each in values))
        else:
            result = _UNSIGNED[operation](*(unsigned(each, size) for each in values))
    except ZeroDivisionError:
        return None
    return unsigned(result, size)


def extended(term: Term, size: int) -> Term:
    """Return the low bytes of a term, extended by their sign."""
    sign = 1 << 8 * size - 1
    return plus(apply("xor", WORD, low(term, size), constant(sign)), -sign)


def choice(condition: Term, size: int, if_true: Term, if_false: Term) -> Term:
    """Return one of two terms, by a condition that is 1 or 0."""
    return _term("choose", size, condition, if_true, if_false)


def origin(term: Term, size: int) -> tuple[Term, int, Callable[[int], int]] | None:
    """Return the operand that a term's low bytes reveal, how many of its, and how."""
    if term.operation == "low":
        return term.operands[0], min(size, term.size), operator.pos
    if term.operation in ("add", "xor") and term.operands[1].operation == "constant":
        number = term.operands[1].operands[0]
        undo = number.__rsub__ if term.operation == "add" else number.__xor__
        return term.operands[0], min(size, term.size), undo
    return None
