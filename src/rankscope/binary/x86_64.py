"""What the analysis of code needs to know about x86-64. See ``Architecture``."""

import re

from rankscope.binary.instruction import Immediate, Memory, Operand, Register

CAPSTONE: tuple[int, int] = (3, 8)
ARGUMENT_REGISTERS: tuple[str, ...] = ("rdi", "rsi", "rdx", "rcx", "r8", "r9")
CALLEE_SAVED = frozenset({"rbx", "rbp", "rsp", "r12", "r13", "r14", "r15"})
OPERATIONS = {
    **dict.fromkeys(("mov", "movabs", "movzx"), "move"),
    **dict.fromkeys(("movsx", "movsxd"), "load signed"),
    **dict.fromkeys(("ja", "jae", "jb", "jbe"), "bound"),
    "lea": "address",
    "add": "add",
    "and": "and",
    "cmp": "compare",
    "cdqe": "widen",
}
VECTOR_WIDTHS: tuple[tuple[bytes, int], ...] = (
    (b"zmm", 512),
    (b"ymm", 256),
    (b"xmm", 128),
)

_FLOWS = {
    "call": "call",
    "jmp": "jump",
    "xbegin": "branch",
    **dict.fromkeys(("ret", "retf", "retfq", "iretq", "ljmp"), "return"),
    **dict.fromkeys(("hlt", "ud0", "ud1", "ud2"), "trap"),
}
_ROLES = {"nop": "padding", "int3": "padding", "pop": "teardown", "leave": "teardown"}
_PACKED_MOVES = ("movap", "movup", "movdq", "movnt", "maskmov", "pmaskmov")
# Scalar code also uses bitwise operations and shuffles, so they prove nothing.
_FLOATING = (
    *("add", "sub", "mul", "div", "sqrt", "min", "max", "cmp", "rcp", "rsqrt"),
    *("fm", "fnm", "hadd", "round", "rndscale", "gather", "scatter"),
)
_INTEGER = (
    *("padd", "psub", "pmul", "pmadd", "pmin", "pmax", "pavg", "pabs", "psad"),
    *("pcmpgt", "psll", "psrl", "psra", "pgather", "pdp", "pmovmsk", "ptest"),
)
_CONVERSIONS = ("cvtdq2p", "cvtps2", "cvtpd2", "cvttps2", "cvttpd2")

_SIZES = {"byte": 1, "word": 2, "dword": 4, "qword": 8, "tbyte": 10, "xword": 10}
_SIZES |= {"xmmword": 16, "ymmword": 32, "zmmword": 64}
_FAMILIES = [
    *[(f"r{x}x", f"e{x}x", f"{x}x", f"{x}l", f"{x}h") for x in "abcd"],
    *[(f"r{x}", f"e{x}", x, f"{x}l") for x in ("si", "di", "bp", "sp")],
    *[(f"r{n}", f"r{n}d", f"r{n}w", f"r{n}b") for n in range(8, 16)],
]
_REGISTERS = {
    name: Register(family[0], size, 8 if name.endswith("h") else 0)
    for family in _FAMILIES
    for name, size in zip(family, (8, 4, 2, 1, 1), strict=False)
}
# An optional endbr64, an optional bnd prefix, then jmp [rip + offset].
_STUB = rb"(?s)(?:\xf3\x0f\x1e\xfa)?\xf2?\xff\x25(....)"


def classify(mnemonic: str) -> tuple[str, str]:
    name = mnemonic.rpartition(" ")[2]
    flow = _FLOWS.get(name, "branch" if name.startswith(("j", "loop")) else "next")
    return flow, _ROLES.get(name) or _role(name.removeprefix("v"))


def _role(name: str) -> str:
    if name.startswith("cmpxchg"):
        return "atomic"
    if name.startswith(_PACKED_MOVES):
        return "packed move"
    if name.startswith(_INTEGER + _CONVERSIONS):
        return "packed"
    if name.startswith(_FLOATING):
        kinds = {"ps": "packed", "pd": "packed", "ss": "scalar", "sd": "scalar"}
        return kinds.get(name[-2:], "")
    return ""


def whole_register(name: str) -> str:
    return _REGISTERS[name].name if name in _REGISTERS else name


def operands(mnemonic: str, text: str, end: int) -> tuple[Operand, ...]:
    return tuple(_operand(part, end) for part in text.split(", ") if part)


def _operand(text: str, end: int) -> Operand:
    if "[" in text:
        return _memory(text, end)
    if re.fullmatch(r"-?(0x[0-9a-f]+|\d+)", text):
        return Immediate(int(text, 0))
    return _REGISTERS.get(text) or Register(text.partition(" ")[0], 0)


def _memory(text: str, end: int) -> Memory:
    prefix, _, rest = text.partition("[")
    # A thread-local address is no plain number, so its segment stands as the base.
    base = prefix[-3:-1] if prefix.endswith(("fs:", "gs:")) else None
    index, scale, displacement = None, 1, 0
    for term in rest.partition("]")[0].replace(" - ", " + -").split(" + "):
        name, _, factor = term.partition("*")
        if not name[0].isalpha():
            displacement += int(name, 0)
        elif name == "rip":
            displacement += end
        elif factor or base:
            index, scale = whole_register(name), int(factor or 1)
        else:
            base = whole_register(name)
    size = _SIZES.get(prefix.partition(" ")[0], 0)
    return Memory(base, index, scale, displacement, size)


def unknown_size(code: bytes) -> int:
    """Measure the newer VEX and EVEX instructions (Intel SDM volume 2, chapter 2)."""
    opcode_at = {0xC5: 2, 0xC4: 3, 0x62: 4}.get(code[0], 0)
    if not opcode_at or len(code) < opcode_at + 2:
        return 0
    table = 1 if opcode_at == 2 else code[1] & 7
    opcode, modrm, *rest = code[opcode_at:]
    mode, memory = modrm >> 6, modrm & 7
    has_sib = mode != 3 and memory == 4
    base = rest[0] & 7 if has_sib and rest else memory
    displacement = (4 if base == 5 else 0, 1, 4, 0)[mode]
    immediate = table == 3 or (table == 1 and opcode in b"\x70\x71\x72\x73\xc2\xc4\xc6")
    return opcode_at + 2 + has_sib + displacement + immediate


def stubs(code: bytes, address: int) -> list[tuple[int, int]]:
    return [
        (
            address + match.start(),
            address + match.end() + int.from_bytes(match[1], "little", signed=True),
        )
        for match in re.finditer(_STUB, code)
    ]
