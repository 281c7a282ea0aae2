"""What x86-64 instructions do to registers and memory, and how calls pass arguments.

Only the integer instructions that compute an argument are modelled. Any other makes
all that it may write unknown.
"""

from rankscope.binary import terms
from rankscope.binary.contents import BIAS, FRAME, Cell, Contents, parameter
from rankscope.binary.instruction import (
    Immediate,
    Instruction,
    Memory,
    Operand,
    Register,
)
from rankscope.binary.terms import WORD, ZERO, Term, apply, constant, low, plus, symbol
from rankscope.binary.x86_64 import ARGUMENT_REGISTERS, CALLEE_SAVED

DWARF_NUMBERS = {
    "rbx": 3,
    "rbp": 6,
    "rsp": 7,
    "r12": 12,
    "r13": 13,
    "r14": 14,
    "r15": 15,
}
"""The registers that unwinding restores."""
DWARF_ARGUMENTS = (5, 4, 1, 2, 8, 9)
FRAME_BELOW_CFA = WORD  # the return address
MOST_ARGUMENTS = 14
SYSTEM_CALL = b"\x0f\x05"

_LARGEST_STORE = 1 << 14  # xsave's
_ONE = constant(1)
_ARITHMETIC = {"add": "add", "sub": "subtract", "imul": "multiply"}
_ARITHMETIC |= {
    "and": "and",
    "or": "or",
    "xor": "xor",
    "neg": "negate",
    "not": "invert",
}
_SHIFTS = {"shl": "shift left", "shr": "shift right", "sar": "shift right signed"}
_HARMLESS = ("nop", "endbr64", "pause", "prefetch", "j", "notrack j", "bnd j")
# The last comparison stands in for the flags: its two sides, and how wide they are.
_FLAGS = ("left", "right", "width")
_NEGATIONS = {"ne": "e", "ge": "l", "le": "g", "ae": "b", "be": "a", "ns": "s"}


def on_entry() -> Contents:
    contents = Contents()
    contents.registers["rsp"] = FRAME
    for index in range(MOST_ARGUMENTS):
        if index < len(ARGUMENT_REGISTERS):
            contents.registers[ARGUMENT_REGISTERS[index]] = parameter(index)
        else:
            offset = WORD * (index - len(ARGUMENT_REGISTERS) + 1)
            contents.slots[offset] = Cell(WORD, parameter(index))
    return contents


def outgoing(
    contents: Contents, transfer: Instruction
) -> tuple[Term, list[Cell | None]]:
    """Return the target of a call or a tail call, and its arguments."""
    step = _Step(contents, transfer)
    arguments: list[Cell | None] = [
        Cell(WORD, step.register(name)) for name in ARGUMENT_REGISTERS
    ]
    first = plus(step.register("rsp"), 0 if transfer.flow == "call" else WORD)
    for index in range(MOST_ARGUMENTS - len(ARGUMENT_REGISTERS)):
        arguments.append(contents.cell(plus(first, WORD * index)))
    target = transfer.operands[0]
    if isinstance(target, Immediate):
        return plus(BIAS, target.value), arguments
    return step.read(target), arguments


def execute(contents: Contents, instruction: Instruction) -> None:
    if not instruction.mnemonic.startswith(_HARMLESS):
        _Step(contents, instruction).run()


class _Step:
    def __init__(self, contents: Contents, instruction: Instruction) -> None:
        self._contents = contents
        self._registers = contents.registers
        self._instruction = instruction
        first = instruction.operands[0] if instruction.operands else None
        self._size = first.size if isinstance(first, Register | Memory) else WORD

    def _fresh(self, role: str) -> Term:
        return symbol(self._instruction.address, role)

    def register(self, name: str) -> Term:
        if name not in self._registers:
            self._registers[name] = self._fresh(name)
        return self._registers[name]

    def _address(self, memory: Memory) -> Term:
        if memory.offset is None:
            base = self.register(memory.base) if memory.base else BIAS
            return plus(base, memory.displacement)
        base = self.register(memory.base) if memory.base else ZERO
        self._contents.expose(plus(base, memory.displacement))
        index = self.register(memory.offset)
        if memory.scale > 1:
            index = apply("multiply", WORD, index, constant(memory.scale))
        return plus(apply("add", WORD, index, base), memory.displacement)

    def read(self, operand: Operand) -> Term:
        if isinstance(operand, Immediate):
            return constant(operand.value)
        if isinstance(operand, Memory):
            name = self._instruction.address, "load"
            return self._contents.load(self._address(operand), operand.size, name)
        whole = self.register(operand.name)
        if operand.shift:
            whole = apply("shift right", WORD, whole, constant(operand.shift))
        return low(whole, operand.size)

    def _write(self, operand: Operand, term: Term) -> None:
        is_frame_pointer = operand == Register("rbp") and term is plus(FRAME, -WORD)
        if operand != Register("rsp") and not is_frame_pointer:
            self._contents.expose(term)
        if isinstance(operand, Memory):
            cell = Cell(operand.size, low(term, operand.size))
            self._contents.store(self._address(operand), operand.size, cell)
        elif isinstance(operand, Register) and operand.size >= 4:
            self._registers[operand.name] = low(term, operand.size)
        elif isinstance(operand, Register):  # The rest of the register is kept.
            mask = constant(~(terms.unsigned(-1, operand.size) << operand.shift))
            kept = apply("and", WORD, self.register(operand.name), mask)
            part = apply(
                "shift left", WORD, low(term, operand.size), constant(operand.shift)
            )
            self._registers[operand.name] = apply("or", WORD, kept, part)

    def run(self) -> None:
        name, operands = self._instruction.mnemonic, self._instruction.operands
        if self._instruction.flow == "call" or name == "syscall":
            self._call()
        elif not all(isinstance(x, Immediate) or 0 < x.size <= WORD for x in operands):
            if name == "lea":
                self._move()
            else:
                self._clobber()
        elif not (
            self._move() or self._stack() or self._compute() or self._conditional()
        ):
            self._clobber()

    def _call(self) -> None:
        contents = self._contents
        contents.registers = {
            x: t for x, t in self._registers.items() if x in CALLEE_SAVED
        }
        contents.forget_exposed()
        base, top = terms.split(self.register("rsp"))
        contents.slots = {
            at: cell
            for at, cell in contents.slots.items()
            if not cell.is_argument and (base is not FRAME or at >= top)
        }

    def _clobber(self) -> None:
        name, operands = self._instruction.mnemonic, self._instruction.operands
        for index, operand in enumerate(operands):
            if isinstance(operand, Memory) and (index == 0 or "xchg" in name):
                size = operand.size or _LARGEST_STORE
                self._contents.store(self._address(operand), size, None)
        if name.startswith("rep") or "scatter" in name:
            self._contents.forget_exposed()
        written = [
            x.name for x in operands[: 1 + ("x" in name)] if isinstance(x, Register)
        ]
        for register in (*self._instruction.written, *written, *_FLAGS):
            self._registers.pop(register, None)
        if "cmpxchg" in name:
            self._registers.pop("rax", None)

    def _move(self) -> bool:
        match self._instruction.mnemonic, self._instruction.operands:
            case "mov" | "movabs" | "movzx", (target, source):
                self._write(target, self.read(source))
            case "movsx" | "movsxd", (target, Register() | Memory() as source):
                self._write(target, terms.extended(self.read(source), source.size))
            case "lea", (target, Memory() as source):
                self._write(target, self._address(source))
            case "cdqe", _:
                self._registers["rax"] = terms.extended(self.register("rax"), 4)
            case "cdq", _:
                self._registers["rdx"] = self._sign_of("rax")
            case _:
                return False
        return True

    def _sign_of(self, name: str) -> Term:
        return apply("shift right signed", 4, low(self.register(name), 4), constant(31))

    def _stack(self) -> bool:
        name, operands = self._instruction.mnemonic, self._instruction.operands
        if name == "push" and self._size == WORD:
            term = self.read(operands[0])
            self._contents.expose(term)
            top = self._registers["rsp"] = plus(self.register("rsp"), -WORD)
            self._contents.store(top, WORD, Cell(WORD, term, is_argument=True))
        elif name in ("pop", "leave") and self._size == WORD:
            top = self.register("rsp" if operands else "rbp")
            term = self._contents.load(top, WORD, (self._instruction.address, "load"))
            self._registers["rsp"] = plus(top, WORD)
            self._write(operands[0] if operands else Register("rbp"), term)
        else:
            return False
        return True

    def _compute(self) -> bool:
        name, operands = self._instruction.mnemonic, self._instruction.operands
        size = self._size
        if (
            name == "idiv"
            and size == 4
            and self.register("rdx") is self._sign_of("rax")
        ):
            sides = self.register("rax"), self.read(operands[0])
            self._registers["rax"] = apply("quotient", size, *sides)
            self._registers["rdx"] = apply("remainder", size, *sides)
            self._registers.pop("width", None)
            return True
        if name in ("xor", "sub") and operands[0] == operands[1]:
            result = ZERO
        elif name in ("inc", "dec"):
            result = plus(self.read(operands[0]), 1 if name == "inc" else -1)
        elif name in _ARITHMETIC and (name != "imul" or len(operands) > 1):
            sources = [self.read(each) for each in operands[-2:]]
            if sources[-1].operation != "constant" or name not in ("add", "sub"):
                for source in sources:
                    self._contents.expose(source)
            result = apply(_ARITHMETIC[name], size, *sources)
        elif name in _SHIFTS and len(operands) == 2:
            mask = constant(63 if size == WORD else 31)
            count = apply("and", 1, self.read(operands[1]), mask)
            result = apply(_SHIFTS[name], size, self.read(operands[0]), count)
        else:
            return False
        self._write(operands[0], result)
        self._registers.pop("width", None)
        return True

    def _conditional(self) -> bool:
        name, operands = self._instruction.mnemonic, self._instruction.operands
        if name in ("cmp", "test"):
            left, right = map(self.read, operands)
            if name == "test":
                left, right = apply("and", self._size, left, right), ZERO
            self._registers.update(left=left, right=right, width=constant(self._size))
        elif name.startswith("set") and (holds := self._condition(name[3:])):
            self._write(operands[0], holds)
        elif name.startswith("cmov") and (holds := self._condition(name[4:])):
            old, new = map(self.read, operands)
            self._write(operands[0], terms.choice(holds, self._size, new, old))
        else:
            return False
        return True

    def _condition(self, code: str) -> Term | None:
        left, right, width = map(self._registers.get, _FLAGS)
        if not (left and right and width and width.operation == "constant"):
            return None
        size = width.operands[0]
        match _NEGATIONS.get(code, code):
            case "e":
                holds = apply("equal", size, left, right)
            case "l" | "b" as order:
                holds = apply("less" if order == "l" else "below", size, left, right)
            case "g" | "a" as order:
                holds = apply("less" if order == "g" else "below", size, right, left)
            case "s":
                holds = apply("less", size, apply("subtract", size, left, right), ZERO)
            case _:
                return None
        return apply("xor", 1, holds, _ONE) if code in _NEGATIONS else holds
