"""Machine instructions and their operands, in a form common to all processors."""

from typing import NamedTuple, Protocol

lazy from rankscope.binary import aarch64, x86_64

SCALABLE = 0xFFFF
"""The vector width of code that adapts to the processor's, as SVE does."""


class Register(NamedTuple):
    name: str
    """The whole register: ``rax`` for ``eax``, ``x1`` for ``w1``."""
    size: int = 8
    """How many of its bytes are used."""
    shift: int = 0
    signed: bool = False


class Immediate(NamedTuple):
    value: int


class Memory(NamedTuple):
    """``base + offset * scale + displacement``, with the program counter worked in."""

    base: str | None
    offset: str | None
    scale: int
    displacement: int
    size: int
    """Bytes accessed, or 0 if unknown."""


type Operand = Register | Immediate | Memory


class Instruction(NamedTuple):
    address: int
    size: int
    mnemonic: str
    operands: tuple[Operand, ...]
    """The destination comes first."""
    flow: str
    """``next``, ``call``, ``jump``, ``return``, ``trap``, or ``branch`` on a test."""
    written: frozenset[str]
    """The whole registers that it changes, apart from what a callee does."""


class Architecture(Protocol):
    """What a module must define to add a processor."""

    CAPSTONE: tuple[int, int]
    """Capstone's architecture and mode."""
    ARGUMENT_REGISTERS: tuple[str, ...]
    CALLEE_SAVED: frozenset[str]
    OPERATIONS: dict[str, str]
    """By mnemonic: ``move``, ``load signed``, ``address``, ``add``, ``and``,
    ``compare``, ``widen``, or ``bound`` for a branch on an unsigned comparison."""
    VECTOR_WIDTHS: tuple[tuple[bytes, int], ...]
    """Text that shows a vector operand, and its bits, widest first."""

    def classify(self, mnemonic: str) -> tuple[str, str]:
        """Return the flow and the role of a mnemonic.

        The role is ``padding``, ``teardown`` (of a frame), ``atomic``, ``scalar``
        (floating-point arithmetic), ``packed`` (arithmetic, given vector operands),
        ``packed move``, or empty.
        """

    def whole_register(self, name: str) -> str: ...

    def operands(self, mnemonic: str, text: str, end: int) -> tuple[Operand, ...]:
        """Parse Capstone's text for an instruction that ends at address ``end``."""

    def unknown_size(self, code: bytes) -> int:
        """Return the size of an instruction that Capstone does not know, or 0."""

    def stubs(self, code: bytes, address: int) -> list[tuple[int, int]]:
        """Return the address and GOT slot of each PLT stub in the code."""


def architecture(machine: str) -> Architecture:
    if machine == "aarch64":
        return aarch64
    return x86_64
