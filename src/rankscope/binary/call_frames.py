# cython: wraparound=False
"""The rules that recover a caller's registers, from ``.eh_frame`` or ``.debug_frame``.

libdw interprets the tables, and answers with DWARF expressions. Nearly all of them,
those of signal frames included, only add an offset to a register and perhaps load from
there. Such rules become recipes that the unwinder follows in C.
"""

from __future__ import annotations

from ctypes import c_int, c_void_p

import cython
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.libc.stdlib import free
from cython.cimports.rankscope.binary.call_frames import (
    BY_EXPRESSION,
    CFA,
    FrameFunctions,
    Op,
    Recipe,
)
from cython.cimports.rankscope.binary.libdw_calls import bind

from rankscope.binary import abi_x86_64 as abi
from rankscope.binary import expressions as ex
from rankscope.binary import libdw
from rankscope.binary.elf import ElfFile
from rankscope.binary.tables import Vector

dw = cython.declare(FrameFunctions)


class Rule:
    """How to get from a frame at one address to its caller."""

    def __init__(self) -> None:
        self.recipes = Vector(cython.sizeof(Recipe))
        self.kept = 0
        self.is_signal = self.is_outermost = self.is_guess = False

    def add(
        self,
        target: cython.int,
        base: cython.int,
        offset: uint64_t,
        loaded: cython.bint,
    ) -> cython.void:
        recipe = cython.cast(cython.pointer[Recipe], self.recipes.push())
        recipe[0] = Recipe(target, base, offset, loaded)

    def add_expression(
        self, target: cython.int, ops: cython.pointer[Op], count: cython.size_t
    ) -> cython.void:
        expression = []
        index: cython.size_t
        for index in range(count):
            op = ops + index
            expression.append(ex.Operation(op.code, op.number, op.number2, op.offset))
        # A register's expression gives the place of its value; the CFA's, the value.
        loaded = target != CFA
        if expression[count - 1].code == ex.OP_STACK_VALUE:
            loaded = False
            expression.pop()
        if simple := _simplified(expression, loaded):
            self.add(target, simple[0], simple[1], simple[2])
        else:
            self.add(target, BY_EXPRESSION, 0, loaded)
            self.expressions: dict[int, list[ex.Operation]] = self.expressions or {}
            self.expressions[target] = expression


def _simplified(
    expression: list[ex.Operation], loaded: bool
) -> tuple[int, int, bool] | None:
    """Return the base, offset and load that are equal to an expression, if any are."""
    base = offset = None
    dereferenced = False
    for code, number, number2, _ in expression:
        if dereferenced:
            return None
        if code == ex.OP_CALL_FRAME_CFA:
            base, offset = CFA, 0
            continue
        if code == ex.OP_PLUS_UCONST and offset is not None:
            offset += number
            continue
        if code == ex.OP_DEREF and not loaded:
            dereferenced = True
            continue
        if ex.OP_BREG0 <= code < ex.OP_REGX:
            base, offset = code - ex.OP_BREG0, number
        elif code == ex.OP_BREGX:
            base, offset = number, number2
        elif code == ex.OP_REGX:
            base, offset, loaded = number, 0, False
        else:
            return None
        if base > abi.PROGRAM_COUNTER:
            return None
    if base is None or offset is None:
        return None
    return base, offset & ex.WORD, loaded or dereferenced


def guess(base: int, *saved: int) -> Rule:
    """Return the rule of a frame that has pushed ``saved`` to where ``base`` points."""
    rule: Rule = Rule()
    rule.is_guess = True
    rule.add(CFA, base, 8 * len(saved), False)
    rule.add(abi.STACK_POINTER, CFA, 0, False)
    for index, register in enumerate(saved):
        rule.add(register, base, 8 * index, True)
    if base == abi.STACK_POINTER:
        rule.kept = sum([1 << register for register in abi.PRESERVED])
    return rule


class CallFrames:
    """The rules of one file, by link-time address. Each is read once."""

    def __init__(self, elf: ElfFile) -> None:
        bind(cython.address(dw.addrframe), "dwarf_cfi_addrframe")
        bind(cython.address(dw.info), "dwarf_frame_info")
        bind(cython.address(dw.cfa), "dwarf_frame_cfa")
        bind(cython.address(dw.recover), "dwarf_frame_register")
        self.elf = elf
        self.rules: dict[int, Rule | None] = {}
        begin = libdw.declare("dwarf_getcfi_elf", c_void_p, c_void_p)
        self.eh_frame = begin(elf.elf_handle) or 0

    def close(self) -> None:
        """Free libdw's tables. Call this before closing the file."""
        libdw.declare("dwarf_cfi_end", c_int, c_void_p)(self.eh_frame)
        self.eh_frame = 0

    def rule_at(self, address: uint64_t) -> Rule | None:
        if address not in self.rules:
            if self.elf.closed:
                raise ValueError("the ELF file is closed")
            rule = self._read(self.eh_frame, address)
            if rule is None and _has_debug_frame(self.elf) and self.elf.dwarf_handle:
                begin = libdw.declare("dwarf_getcfi", c_void_p, c_void_p)
                rule = self._read(begin(self.elf.dwarf_handle) or 0, address)
            self.rules[address] = rule
        return self.rules[address]

    def _read(self, table: cython.size_t, address: uint64_t) -> Rule | None:
        frame: cython.p_void = cython.NULL
        handle = cython.cast(cython.p_void, table)
        if not table or dw.addrframe(handle, address, cython.address(frame)):
            return None
        try:
            return _rule_of(frame)
        finally:
            free(frame)


def _has_debug_frame(elf: ElfFile) -> bool:
    """Ask first, since opening the DWARF inflates all of it: 0.1 s for libc's."""
    file = elf.debug_file
    return bool(
        file and (file.section(".debug_frame") or file.section(".zdebug_frame"))
    )


@cython.cfunc
def _rule_of(frame: cython.p_void) -> Rule | None:
    room = cython.declare(Op[3])
    ops: cython.pointer[Op] = cython.NULL
    count: cython.size_t = 0
    is_signal: cython.uchar = 0
    if dw.cfa(frame, cython.address(ops), cython.address(count)) or not count:
        return None
    rule: Rule = Rule()
    rule.add_expression(CFA, ops, count)
    dw.info(frame, cython.NULL, cython.NULL, cython.address(is_signal))
    rule.is_signal = is_signal != 0
    number: cython.int
    for number in range(abi.PROGRAM_COUNTER + 1):
        if dw.recover(frame, number, room, cython.address(ops), cython.address(count)):
            continue
        if count:
            rule.add_expression(number, ops, count)
        elif number == abi.STACK_POINTER:
            rule.add(number, CFA, 0, False)
        elif number == abi.PROGRAM_COUNTER:
            rule.is_outermost = ops != cython.NULL  # undefined, rather than unchanged
        elif number in abi.PRESERVED:
            # Not left to libdw, whose defaults for x86-64 take rax for rbx.
            rule.kept |= cython.cast(uint64_t, 1) << number
    return rule
