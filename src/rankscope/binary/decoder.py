# cython: wraparound=False, infer_types=True
"""Decode machine code with Capstone's C library.

Compiled analyses ``sweep`` whole procedures into ``Op`` records, which hold no
operands. Python asks for an ``Instruction``, with operands, where it needs one.
"""

import ctypes
import os
from collections.abc import Iterator
from functools import cache
from importlib.machinery import PathFinder
from typing import Any

import cython
from cython.cimports.libc.stdint import uint16_t, uint64_t
from cython.cimports.libc.stdlib import strtoull
from cython.cimports.libc.string import strchr, strrchr, strstr
from cython.cimports.rankscope.binary.decoder import (
    BRANCH,
    CALL,
    JUMP,
    MNEMONIC_SLOTS,
    NEXT,
    PACKED,
    PACKED_MOVE,
    PADDING,
    PLAIN,
    RETURN,
    TRAP,
    Capstone,
    Mnemonic,
    Op,
)

from rankscope.binary.elf import ElfFile
from rankscope.binary.instruction import Instruction, architecture
from rankscope.binary.tables import Vector
from rankscope.errors import UnavailableError

# In the order of the enumerations in decoder.pxd.
_FLOWS = ("next", "call", "jump", "branch", "return", "trap")
_ROLES = ("", "padding", "teardown", "atomic", "scalar", "packed", "packed move")
_LONGEST_INSTRUCTION = 15
_CS_OPT_DETAIL, _CS_OPT_ON = 2, 3

cs = cython.declare(Capstone)


@cython.cfunc
def _bind(slot: cython.p_void, function: Any) -> cython.void:
    address = ctypes.cast(function, ctypes.c_void_p).value
    cython.cast(cython.p_size_t, slot)[0] = address


@cache
def _capstone() -> ctypes.CDLL:
    """Load the library in Capstone's wheel, whose Python side is slow to import."""
    package = PathFinder.find_spec("capstone")
    folder = os.path.dirname(package.origin or "") if package else ""
    bundled = os.path.join(folder, "lib", "libcapstone.so")
    remedy = "Install it with: pip install 'capstone>=5,<6'"
    try:
        library = ctypes.CDLL(
            bundled if folder and os.path.exists(bundled) else "libcapstone.so.5"
        )
    except OSError as error:
        raise UnavailableError(f"cannot load Capstone: {error}", remedy) from None
    if library.cs_version(None, None) >> 8 != 5:
        raise UnavailableError("the installed Capstone is not version 5", remedy)
    _bind(cython.address(cs.malloc), library.cs_malloc)
    _bind(cython.address(cs.free), library.cs_free)
    _bind(cython.address(cs.disasm_iter), library.cs_disasm_iter)
    _bind(cython.address(cs.regs_access), library.cs_regs_access)
    _bind(cython.address(cs.reg_name), library.cs_reg_name)
    _bind(cython.address(cs.close), library.cs_close)
    return library


class Engine:
    """A Capstone handle, and the instruction that it decoded last."""

    def __init__(self, processor: tuple[int, int], detail: bool) -> None:
        handle = ctypes.c_size_t()
        if _capstone().cs_open(*processor, ctypes.byref(handle)):
            raise UnavailableError("this Capstone was built without that processor")
        if detail:
            _capstone().cs_option(handle, _CS_OPT_DETAIL, ctypes.c_size_t(_CS_OPT_ON))
        self.handle = handle.value
        self.decoded = cs.malloc(self.handle)
        if not self.decoded:
            raise MemoryError

    def __dealloc__(self) -> None:
        if self.decoded:
            cs.free(self.decoded, 1)
            cs.close(cython.address(self.handle))

    def decode(
        self, code: cython.p_uchar, size: cython.size_t, address: uint64_t
    ) -> cython.bint:
        known: cython.bint = cs.disasm_iter(
            self.handle,
            cython.address(code),
            cython.address(size),
            cython.address(address),
            self.decoded,
        )
        return known


@cython.cfunc
@cython.exceptval(check=False)
def _find_target(operands: cython.p_char, op: cython.pointer[Op]) -> cython.void:
    """Read a transfer's target: its last operand, if a number, or a slot by the pc."""
    last: cython.p_char = strrchr(operands, ord(" "))
    last = last + 1 if last else operands
    if last[0] == ord("#"):
        last += 1
    op.indirect = not ord("0") <= last[0] <= ord("9")
    if strchr(operands, ord("[")):
        op.indirect = True
    if not op.indirect:
        op.target = strtoull(last, cython.NULL, 0)
    elif strstr(operands, b"[rip + "):
        op.target = op.address + op.size + strtoull(last, cython.NULL, 0)


class Decoder:
    """Decodes the code of one file, at link-time addresses."""

    def __init__(self, elf: ElfFile) -> None:
        self.elf = elf
        self.architecture = architecture(elf.machine)
        self.quick = Engine(self.architecture.CAPSTONE, False)
        self.detailed = Engine(self.architecture.CAPSTONE, True)
        self.vector_widths = self.architecture.VECTOR_WIDTHS
        self.register_names: dict[int, str] = {}
        self.mnemonics = Vector(cython.sizeof(Mnemonic))
        self.mnemonics.fill(MNEMONIC_SLOTS, 0)

    def sweep(self, start: uint64_t, end: uint64_t, ops: Vector) -> cython.void:
        """Append an ``Op`` for each instruction of a range, leaving no byte out."""
        code: bytes = self.elf.read(start, end - start)
        first: cython.p_uchar = code
        size: cython.size_t = len(code)
        done: cython.size_t = 0
        while done < size:
            op = cython.cast(cython.pointer[Op], ops.push())
            self._read(first + done, size - done, start + done, op)
            done += op.size

    def _read(
        self,
        code: cython.p_uchar,
        size: cython.size_t,
        address: uint64_t,
        op: cython.pointer[Op],
    ) -> cython.void:
        op[0] = Op(address, 0, 0, 0, 1, TRAP, PLAIN, False)
        if not self.quick.decode(code, size, address):
            measured: cython.size_t = self.architecture.unknown_size(
                code[: min(size, _LONGEST_INSTRUCTION)]
            )
            if measured:
                op.size = min(measured, size)
                op.flow = NEXT
            return
        decoded = self.quick.decoded
        op.size = decoded.size
        op.mnemonic = self._classify(decoded.mnemonic)
        known = cython.cast(cython.pointer[Mnemonic], self.mnemonics.data) + op.mnemonic
        op.flow = known.flow
        op.role = known.role
        if op.flow in (CALL, JUMP, BRANCH):
            _find_target(decoded.operands, op)
        elif op.role in (PACKED, PACKED_MOVE):
            op.vector_bits = self._vector_bits(decoded.operands)
            if op.role == PACKED_MOVE and not strchr(decoded.operands, ord("[")):
                op.vector_bits = 0  # Scalar code copies whole registers too.

    def _classify(self, mnemonic: cython.p_char) -> cython.int:
        """Return the slot of a mnemonic, asking the architecture the first time."""
        digest: uint64_t = 1
        letter: cython.p_char = mnemonic
        while letter[0]:
            digest = digest * 1000003 + letter[0]
            letter += 1
        slots = cython.cast(cython.pointer[Mnemonic], self.mnemonics.data)
        slot: cython.int = digest % MNEMONIC_SLOTS
        while slots[slot].hash != digest:
            if slots[slot].hash:
                slot = (slot + 1) & (MNEMONIC_SLOTS - 1)
            else:
                flow, role = self.architecture.classify(mnemonic.decode("ascii"))
                slots[slot] = Mnemonic(digest, _FLOWS.index(flow), _ROLES.index(role))
        return slot

    def _vector_bits(self, operands: cython.p_char) -> cython.int:
        sign: bytes
        for sign, bits in self.vector_widths:
            if strstr(operands, sign):
                return bits
        return 0

    def skip_padding(self, start: uint64_t, end: uint64_t) -> int:
        """Return the first address of a range that is not padding, or its end."""
        code: bytes = self.elf.read(start, end - start)
        first: cython.p_uchar = code
        size: cython.size_t = len(code)
        zeros_from: cython.size_t = len(code.rstrip(b"\0"))
        op = cython.declare(Op)
        done: cython.size_t = 0
        while done < zeros_from:
            self._read(first + done, size - done, start + done, cython.address(op))
            if op.role != PADDING:
                return int(start + done)
            done += op.size
        return int(end)

    def transfers(self, start: uint64_t, end: uint64_t) -> list[tuple[str, int]]:
        """Return the flow and target of each direct call, jump and branch."""
        swept = Vector(cython.sizeof(Op))
        self.sweep(start, end, swept)
        ops = cython.cast(cython.pointer[Op], swept.data)
        return [
            (_FLOWS[ops[index].flow], ops[index].target)
            for index in range(swept.length)
            if ops[index].target and not ops[index].indirect
        ]

    def exits(self, start: uint64_t, end: uint64_t) -> list[int] | None:
        """Return where code can jump out of a range, or ``None`` if it may return."""
        code: bytes = self.elf.read(start, end - start)
        first: cython.p_uchar = code
        size: cython.size_t = len(code)
        op = cython.declare(Op)
        done: cython.size_t = 0
        runs_on: cython.bint = True
        targets = []
        while done < size:
            self._read(first + done, size - done, start + done, cython.address(op))
            done += op.size
            if op.flow == RETURN or (op.flow == JUMP and not op.target):
                return None
            if op.flow in (JUMP, BRANCH) and not start <= op.target < end:
                targets.append(op.target)
            if op.role != PADDING:
                runs_on = op.flow in (NEXT, BRANCH)
        return None if runs_on else targets

    def instruction(self, address: uint64_t) -> Instruction | None:
        """Return the instruction at an address, if there is one that Capstone knows."""
        code: bytes = self.elf.read(address, _LONGEST_INSTRUCTION)
        if not self.detailed.decode(code, len(code), address):
            return None
        decoded = self.detailed.decoded
        mnemonic = decoded.mnemonic.decode("ascii")
        text = decoded.operands.decode("ascii")
        operands = self.architecture.operands(mnemonic, text, address + decoded.size)
        slots = cython.cast(cython.pointer[Mnemonic], self.mnemonics.data)
        flow = _FLOWS[slots[self._classify(decoded.mnemonic)].flow]
        return Instruction(
            address, decoded.size, mnemonic, operands, flow, self._written()
        )

    def instructions(self, start: int, end: int) -> Iterator[Instruction]:
        """Yield the instructions of a range, up to any that Capstone does not know."""
        while start < end and (instruction := self.instruction(start)):
            yield instruction
            start += instruction.size

    def written(self, address: uint64_t) -> frozenset[str]:
        """Return ``Instruction.written`` alone, which is much quicker."""
        code: bytes = self.elf.read(address, _LONGEST_INSTRUCTION)
        known: cython.bint = self.detailed.decode(code, len(code), address)
        return self._written() if known else frozenset()

    def _written(self) -> frozenset[str]:
        read = cython.declare(uint16_t[64])
        written = cython.declare(uint16_t[64])
        read_count: cython.uchar = 0
        count: cython.uchar = 0
        cs.regs_access(
            self.detailed.handle,
            self.detailed.decoded,
            read,
            cython.address(read_count),
            written,
            cython.address(count),
        )
        names = []
        for index in range(count):
            if written[index] not in self.register_names:
                name = cs.reg_name(self.detailed.handle, written[index])
                self.register_names[written[index]] = self.architecture.whole_register(
                    name.decode("ascii") if name else ""
                )
            names.append(self.register_names[written[index]])
        return frozenset(names)
