# cython: infer_types=True
"""The scans of whole programs that predictions need, at compiled speed."""

from collections.abc import Callable

import cython
from cython.cimports.cpython.bytes import PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.rankscope.trace.action import (
    COLLECTIVE,
    COMPUTE,
    ICOLLECTIVE,
    SLEEP,
    Action,
)

from rankscope.trace.program import Program

Stretch = tuple[int, int]  # the sites of the calls before and after a computation
NO_SITE = -1


def collective_calls(program: Program) -> dict[int, list[int]]:
    """Return, for each communicator, the indices in ``Trace.collectives`` in order."""
    calls: dict[int, list[int]] = {}
    for index in range(program.length):
        action = program.actions + index
        if action.kind in (COLLECTIVE, ICOLLECTIVE):
            calls.setdefault(action.communicator, []).append(action.peer)
    return calls


def pack(program: Program) -> bytes:
    """Return the actions as bytes, which are equal for equal programs."""
    size: cython.Py_ssize_t = program.length * cython.sizeof(Action)
    packed: bytes = PyBytes_FromStringAndSize(cython.NULL, size)
    copies = cython.cast(cython.pointer[Action], PyBytes_AS_STRING(packed))
    memset(copies, 0, size)  # and copy field by field, to leave the padding blank
    for index in range(program.length):
        action, copy = program.actions + index, copies + index
        copy.amount, copy.peer, copy.tag = action.amount, action.peer, action.tag
        copy.slot, copy.communicator = action.slot, action.communicator
        copy.site, copy.kind = action.site, action.kind
        copy.mode, copy.datatype = action.mode, action.datatype
    return packed


def unpack(packed: bytes) -> Program:
    program: Program = Program()
    length: cython.Py_ssize_t = len(packed) // cython.sizeof(Action)
    program.reserve(length)
    memcpy(program.actions, PyBytes_AS_STRING(packed), length * cython.sizeof(Action))
    program.length = length
    return program


def computation_by_stretch(program: Program) -> dict[Stretch, float]:
    """Add up the computation between each two sites that follow one another."""
    amounts: dict[Stretch, float] = {}
    previous = NO_SITE
    for index in range(program.length):
        action = program.actions + index
        if action.kind == COMPUTE:
            stretch = previous, action.site
            amounts[stretch] = amounts.get(stretch, 0.0) + action.amount
        previous = action.site if action.kind != SLEEP else previous
    return amounts


def with_computation_scaled(
    program: Program, factor: Callable[[Stretch], float]
) -> Program:
    scaled: Program = unpack(pack(program))
    previous = NO_SITE
    for index in range(scaled.length):
        action = scaled.actions + index
        if action.kind == COMPUTE:
            action.amount *= factor((previous, action.site))
        previous = action.site if action.kind != SLEEP else previous
    return scaled
