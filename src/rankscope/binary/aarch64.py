"""What the analysis of code needs to know about AArch64. See ``Architecture``."""

import re
import struct
from itertools import pairwise

from rankscope.binary.instruction import SCALABLE, Immediate, Memory, Operand, Register

CAPSTONE: tuple[int, int] = (1, 0)
ARGUMENT_REGISTERS = tuple(f"x{n}" for n in range(8))
CALLEE_SAVED = frozenset({"sp", *(f"x{n}" for n in range(19, 30))})
OPERATIONS = {
    **dict.fromkeys(("mov", "adr", "adrp", "ldr", "ldrb", "ldrh"), "move"),
    **dict.fromkeys(("ldrsb", "ldrsh", "ldrsw"), "load signed"),
    **dict.fromkeys(("b.hi", "b.hs", "b.lo", "b.ls"), "bound"),
    "add": "add",
    "and": "and",
    "cmp": "compare",
}
VECTOR_WIDTHS: tuple[tuple[bytes, int], ...] = (
    *[(text, SCALABLE) for text in (b".d,", b".s,", b".h,", b".b,", b"}, p")],
    *[(text, 128) for text in (b".2d", b".4s", b".8h", b".16b", b"q")],
    *[(text, 64) for text in (b".2s", b".4h", b".8b")],
)

_FLOWS = {
    **dict.fromkeys(("bl", "blr", "blraa", "blraaz", "blrab", "blrabz"), "call"),
    **dict.fromkeys(("b", "br", "braa", "braaz", "brab", "brabz"), "jump"),
    **dict.fromkeys(("cbz", "cbnz", "tbz", "tbnz"), "branch"),
    **dict.fromkeys(("ret", "retaa", "retab", "eret"), "return"),
    **dict.fromkeys(("brk", "hlt", "udf"), "trap"),
}
_ARITHMETIC = (
    *("fadd", "fsub", "fmul", "fdiv", "fml", "fmax", "fmin", "fsqrt", "fmad", "fcm"),
    *("add", "sub", "mul", "ml", "smax", "smin", "umax", "umin", "shl"),
    *("sadd", "uadd", "smul", "umul", "sml", "uml", "sshr", "ushr", "cm"),
)
_SUFFIX_SIZES = {"b": 1, "h": 2, "w": 4}
_ALIASES = {"fp": "x29", "lr": "x30", "wsp": "sp", "wzr": "xzr"}
_BTI_C = 0xD503245F


def classify(mnemonic: str) -> tuple[str, str]:
    flow = _FLOWS.get(mnemonic, "branch" if mnemonic.startswith("b.") else "next")
    if mnemonic in ("nop", "udf"):
        return flow, "padding"
    if mnemonic.startswith(("cas", "stxr", "stlxr")):
        return flow, "atomic"
    if mnemonic.startswith(("str", "stur", "stp", "st1")):
        return flow, "packed move"
    if mnemonic.startswith(_ARITHMETIC):
        return flow, "packed"
    return flow, "teardown" if mnemonic == "ldp" else ""


def whole_register(name: str) -> str:
    return _ALIASES.get(name) or re.sub(r"^w(?=\d)", "x", name)


def operands(mnemonic: str, text: str, end: int) -> tuple[Operand, ...]:
    found: list[Operand] = []
    for part in re.findall(r"\[[^]]*\]|\{[^}]*\}|[^,! ][^,]*", text):
        last = found[-1] if found else None
        modifier = re.fullmatch(r"(lsl|[su]xt[bhwx])(?: #(\d+))?", part)
        if part.startswith("["):
            width = last.size if isinstance(last, Register) else 0
            found.append(_memory(part[1:-1], _SUFFIX_SIZES.get(mnemonic[-1], width)))
        elif modifier and isinstance(last, Register):
            size = _SUFFIX_SIZES.get(modifier[1][-1], last.size)
            shift, signed = int(modifier[2] or 0), part.startswith("s")
            found[-1] = Register(last.name, size, shift, signed)
        elif modifier and isinstance(last, Immediate):
            found[-1] = Immediate(last.value << int(modifier[2] or 0))
        elif (value := _number(part)) is not None:
            found.append(Immediate(value))
        else:
            size = {"w": 4, "x": 8}.get(part[0], 8 if part == "sp" else 0)
            found.append(Register(whole_register(part), size))
    return tuple(found)


def _number(text: str) -> int | None:
    return int(text[1:], 0) if re.fullmatch(r"#-?(0x[0-9a-f]+|\d+)", text) else None


def _memory(text: str, size: int) -> Memory:
    base, offset, modifier = [*text.split(", "), "#0", ""][:3]
    if (displacement := _number(offset)) is not None:
        return Memory(whole_register(base), None, 1, displacement, size)
    shift = _number(modifier.rpartition(" ")[2]) or 0
    return Memory(whole_register(base), whole_register(offset), 1 << shift, 0, size)


def unknown_size(code: bytes) -> int:
    return 4


def stubs(code: bytes, address: int) -> list[tuple[int, int]]:
    """Match ``adrp x16, page`` and ``ldr x17, [x16, offset]``."""
    words = struct.unpack_from(f"<{len(code) // 4}I", code)
    found = []
    for index, (adrp, ldr) in enumerate(pairwise(words)):
        if adrp & 0x9F00001F == 0x90000010 and ldr & 0xFFC003FF == 0xF9400211:
            at = address + 4 * index
            pages = (adrp >> 3 & 0x1FFFFC) | (adrp >> 29 & 3)
            pages -= (pages & 0x100000) << 1
            slot = (at & ~0xFFF) + (pages << 12) + (ldr >> 10 & 0xFFF) * 8
            found.append((at - 4 if words[index - 1] == _BTI_C else at, slot))
    return found
