# cython: wraparound=False
"""Walk a thread's stack, given its registers and a copy of its memory.

One walk serves stopped threads, core files and ``perf_event`` samples. It looks each
address up once for each process and each rule once for each file, so a frame costs a
dictionary look-up and a few loads.

Addresses of frames are those to look up: a return address less one, which lies within
the call, except where the thread was interrupted.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import cython
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.libc.string import memcpy
from cython.cimports.rankscope.binary.call_frames import (
    BY_EXPRESSION,
    CFA,
    MOST_REGISTERS,
    Recipe,
)
from cython.cimports.rankscope.binary.unwind import Registers

from rankscope.binary import abi_x86_64 as abi
from rankscope.binary.address_space import AddressSpace, Module
from rankscope.binary.call_frames import Rule, guess
from rankscope.binary.expressions import Machine, UnknownValueError, evaluate

Reader = Callable[[int, int], bytes]

DEEPEST_STACK = 1 << 20
_SP = cython.declare(cython.int, abi.STACK_POINTER)
_PC = cython.declare(cython.int, abi.PROGRAM_COUNTER)
_RED_ZONE = cython.declare(uint64_t, abi.RED_ZONE)
# For code without rules, and for a call through a pointer to nowhere.
_BY_FRAME_POINTER = guess(abi.FRAME_POINTER, abi.FRAME_POINTER, abi.PROGRAM_COUNTER)
_JUST_CALLED = guess(abi.STACK_POINTER, abi.PROGRAM_COUNTER)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _bit(number: cython.int) -> uint64_t:
    return cython.cast(uint64_t, 1) << number


class Site:
    """An address of a process. ``link_address`` is the one within its ``module``."""

    def __init__(self, address: int, found: tuple[Module, int] | None) -> None:
        self.address = address
        self.module: Module | None = found[0] if found else None
        self.link_address = found[1] if found else address
        call_frames = self.module.call_frames if self.module else None
        rule = call_frames.rule_at(self.link_address) if call_frames else None
        self.rule: Rule = rule or _BY_FRAME_POINTER

    @property
    def is_signal_frame(self) -> bool:
        """Whether this is the trampoline that a signal handler returns to."""
        return bool(self.rule.is_signal)


def _is_in_call(site: Site) -> bool:
    """Whether a call ends at a site, as it must before a return address."""
    elf = site.module.elf if site.module else None
    size = abi.LONGEST_CALL
    return abi.ends_with_call(
        elf.read(site.link_address + 1 - size, size) if elf else b""
    )


class MachineFrame:
    """A frame, with the registers as they are, or will be when its callee returns."""

    site: Site
    registers: Registers

    @property
    def pc(self) -> int:
        """The return address or, in an interrupted frame, the next instruction."""
        return int(self.registers.values[_PC])

    @property
    def cfa(self) -> int | None:
        """The canonical frame address: the caller's stack pointer, before its call."""
        known = self.registers.known & _bit(CFA)
        return int(self.registers.values[CFA]) if known else None

    def register(self, number: int) -> int | None:
        """Return a register by its DWARF number, or ``None`` if it is lost."""
        if not 0 <= number < MOST_REGISTERS:
            return None
        index: cython.int = number
        known = self.registers.known & _bit(index)
        return int(self.registers.values[index]) if known else None


class FrameMachine(Machine):
    """Lets DWARF expressions read a frame's registers and its process's memory."""

    def __init__(self, frame: MachineFrame, read: Reader) -> None:
        self.frame = frame
        self.bias = frame.site.address - frame.site.link_address
        self._read = read

    def register(self, number: int) -> int:
        return _known(self.frame.register(number))

    def cfa(self) -> int:
        return _known(self.frame.cfa)

    def read(self, address: int, size: int) -> bytes:
        return self._read(address, size)


def _known(value: int | None) -> int:
    if value is None:
        raise UnknownValueError
    return value


class Unwinder:
    """Unwinds the threads of one process, from registers that are in ``layout``."""

    def __init__(
        self, space: AddressSpace, layout: Sequence[int] = abi.PTRACE_LAYOUT
    ) -> None:
        if len(layout) != _PC + 1 or min(layout) < 0:
            raise ValueError("a layout has one index for each register")
        self.space = space
        self.sites: dict[int, Site] = {}
        self.layout: list[int]
        for number, index in enumerate(layout):
            self.layout[number] = index
        self.words = max(layout) + 1

    def forget(self) -> None:
        """Look addresses up afresh, as the process has mapped other code."""
        self.sites.clear()

    def frames(
        self, registers: bytes, stack: bytes, start: int, read: Reader | None = None
    ) -> tuple[list[MachineFrame], bool]:
        """Return the frames, innermost first, and whether they reach the outermost.

        ``stack`` is a copy of the memory at ``start``; ``read`` gives any other memory.
        """
        frames: list[MachineFrame] = []
        self._begin(registers, stack, read)
        self.start = start
        return frames, self._walk(frames, True)

    def call_path(self, registers: bytes, stack: bytes) -> tuple[list[Site], bool]:
        """Do as ``frames``, but faster, for a sample's copy from the stack pointer up.

        Equal addresses give the same ``Site``, so a tuple of them is a cheap key.
        """
        sites: list[Site] = []
        self._begin(registers, stack, None)
        self.start = self.now.values[_SP]
        return sites, self._walk(sites, False)

    def _begin(
        self, registers: bytes, stack: bytes, read: Reader | None
    ) -> cython.void:
        if len(registers) < 8 * self.words:
            raise ValueError("the registers are fewer than their layout says")
        words: cython.p_char = registers
        self.now: Registers
        number: cython.int
        for number in range(_PC + 1):
            memcpy(self.now.values + number, words + 8 * self.layout[number], 8)
        self.now.known = _bit(_PC + 1) - 1
        self.stack = stack
        self.reader = read

    def _site(self, address: uint64_t) -> Site:
        key: Any = address
        site: Site | None = self.sites.get(key)
        if site is None:
            site = self.sites[key] = Site(key, self.space.locate(key))
        return site

    def _walk(self, found: list[Any], whole_frames: cython.bint) -> cython.bint:
        caller = cython.declare(Registers)
        interrupted: cython.bint = True
        site: Site = self._site(self.now.values[_PC])
        _depth: cython.int
        for _depth in range(DEEPEST_STACK):
            rule: Rule = site.rule
            if interrupted and site.module is None and self._is_lost():
                rule = _JUST_CALLED
            self._recover(site, rule, cython.address(caller))
            found.append(self._frame(site) if whole_frames else site)
            if rule.is_outermost:
                return True
            if not caller.known & _bit(_PC) or not caller.known & _bit(_SP):
                return False
            if not caller.values[_PC] and not rule.is_signal:
                return not rule.is_guess
            # Only a signal handler can be on another stack than its caller.
            if not rule.is_signal and (
                caller.values[_SP] < self.now.values[_SP] + (0 if interrupted else 1)
            ):
                return False
            interrupted = rule.is_signal
            site = self._site(caller.values[_PC] - (0 if interrupted else 1))
            if rule.is_guess and not _is_in_call(site):
                return False
            self.now = caller
        return False

    def _is_lost(self) -> cython.bint:
        """Whether the program counter is where no code can be, as after ``NULL()``."""
        pc: uint64_t = self.now.values[_PC]
        return pc < 4096 or (self.reader is not None and not self.reader(pc, 1))

    def _frame(self, site: Site) -> MachineFrame:
        frame: MachineFrame = MachineFrame.__new__(MachineFrame)
        frame.site = site
        frame.registers = self.now
        return frame

    def _recover(
        self, site: Site, rule: Rule, caller: cython.pointer[Registers]
    ) -> cython.void:
        """Fill in the CFA of the present frame, and the registers of its caller."""
        now = cython.address(self.now)
        now.known &= ~_bit(CFA)
        caller[0] = now[0]
        caller.known &= rule.kept
        index: cython.int
        value: uint64_t = 0
        recipes = cython.cast(cython.pointer[Recipe], rule.recipes.data)
        for index in range(rule.recipes.length):
            recipe: cython.pointer[Recipe] = recipes + index
            if recipe.base == BY_EXPRESSION:
                machine = FrameMachine(self._frame(site), self._read)
                try:
                    value = evaluate(rule.expressions[recipe.target], machine)
                except UnknownValueError:
                    continue
            elif now.known & _bit(recipe.base):
                value = now.values[recipe.base] + recipe.offset
            else:
                continue
            if recipe.loaded and not self._load(value, cython.address(value)):
                # An epilogue's rules still name the slots that it has popped, and a
                # sample's copy lacks those. The register is then restored already.
                if recipe.target != CFA and self.start - value <= _RED_ZONE:
                    caller.known |= now.known & _bit(recipe.target)
                continue
            owner = now if recipe.target == CFA else caller
            owner.values[recipe.target] = value
            owner.known |= _bit(recipe.target)

    def _load(self, address: uint64_t, word: cython.pointer[uint64_t]) -> cython.bint:
        source: bytes = self.stack
        at: uint64_t = address - self.start
        size: uint64_t = len(source)
        if size < 8 or at > size - 8:
            source, at = self._read(address, 8), 0
            if len(source) != 8:
                return False
        memcpy(word, cython.cast(cython.p_char, source) + at, 8)
        return True

    def _read(self, address: int, size: int) -> bytes:
        at = address - self.start
        if 0 <= at <= len(self.stack) - size:
            return self.stack[at : at + size]
        return self.reader(address, size) if self.reader else b""
