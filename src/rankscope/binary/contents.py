"""What is certain about registers and memory at one point of a procedure.

A stack slot is *private* while the procedure has given out no address at or below it:
then no callee and no store through a pointer can change it. All else is *exposed*.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from rankscope.binary.terms import WORD, Term, low, split, symbol

FRAME = symbol("frame")
"""The stack pointer on entry."""
BIAS = symbol("bias")
"""What the loader has added to the addresses of the file."""

_NOWHERE = 1 << 62


class Cell(NamedTuple):
    size: int
    term: Term
    is_argument: bool = False
    """It was pushed for a callee, which may overwrite it."""


class Contents:
    """A register that is missing from ``registers`` holds something unknown."""

    def __init__(self) -> None:
        self.registers: dict[str, Term] = {}
        self.slots: dict[int, Cell] = {}
        """By offset from ``FRAME``."""
        self.memory: dict[tuple[Term, int], Cell] = {}
        self.exposed_from = _NOWHERE
        self.has_written = False
        """Whether memory outside the frame may have changed since the entry."""

    @classmethod
    def unknown(cls) -> Contents:
        contents = cls()
        contents.exposed_from, contents.has_written = -_NOWHERE, True
        return contents

    def copy(self) -> Contents:
        twin = Contents()
        twin.registers, twin.slots = self.registers.copy(), self.slots.copy()
        twin.memory = self.memory.copy()
        twin.exposed_from, twin.has_written = self.exposed_from, self.has_written
        return twin

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Contents) and vars(self) == vars(other)

    def is_private(self, offset: int, size: int) -> bool:
        # A pointer to a local does not reach the incoming arguments above it.
        if offset >= 0:
            return self.exposed_from > -_NOWHERE
        return offset + size <= self.exposed_from

    def expose(self, address: Term) -> None:
        """Note that a value, which may be an address in the frame, is given out."""
        base, offset = split(address)
        if base is FRAME:
            self.exposed_from = min(
                self.exposed_from, offset if offset < 0 else -_NOWHERE
            )

    def cell(self, address: Term) -> Cell | None:
        base, offset = split(address)
        return (
            self.slots.get(offset) if base is FRAME else self.memory.get((base, offset))
        )

    def load(self, address: Term, size: int, name: Hashable) -> Term:
        """Return what memory holds, as a new symbol of that name if it is unknown."""
        cell = self.cell(address)
        if cell is None or cell.size < size:
            cell = Cell(size, symbol(name, size=size))
            self._note(address, cell)
        return low(cell.term, size)

    def store(self, address: Term, size: int, cell: Cell | None) -> None:
        """Write ``size`` bytes, which are unknown if there is no cell."""
        base, offset = split(address)

        def is_apart(at: int, other: Cell) -> bool:
            return at + other.size <= offset or offset + size <= at

        if base is FRAME:
            self.slots = {at: x for at, x in self.slots.items() if is_apart(at, x)}
            if not self.is_private(offset, size):
                self.memory = {at: x for at, x in self.memory.items() if at[0] is BIAS}
        else:
            siblings = {
                at: x
                for at, x in self.memory.items()
                if at[0] is base and is_apart(at[1], x)
            }
            slots = self.slots
            self.forget_exposed()
            self.memory = siblings
            if base is BIAS:  # A global is never in the frame.
                self.slots = slots
        if cell is not None:
            self._note(address, cell)

    def _note(self, address: Term, cell: Cell) -> None:
        base, offset = split(address)
        if base is FRAME:
            self.slots[offset] = cell
        else:
            self.memory[base, offset] = cell

    def forget_exposed(self) -> None:
        self.slots = {
            at: x for at, x in self.slots.items() if self.is_private(at, x.size)
        }
        self.memory = {}
        self.has_written = True


def merged(incoming: Sequence[Contents], place: Hashable) -> Contents:
    """Return what holds on every one of the paths that meet at a place.

    Where they differ there is a new symbol, shared by all that differ in the same way.
    """
    if len(incoming) == 1:
        return incoming[0].copy()
    names: dict[tuple[Term, ...], Term] = {}

    def one_term(key: Hashable, terms: Iterable[Term]) -> Term:
        ways = tuple(terms)
        if len(set(ways)) == 1:
            return ways[0]
        return names.setdefault(ways, symbol(place, key))

    def cells[Key: Hashable](tables: list[dict[Key, Cell]]) -> dict[Key, Cell]:
        common = {}
        for key, cell in tables[0].items():
            found = [each[key] for each in tables if key in each]
            if len(found) == len(tables) and all(x[::2] == cell[::2] for x in found):
                term = one_term(key, (each.term for each in found))
                common[key] = cell._replace(term=term)
        return common

    result = Contents()
    result.registers = {
        name: one_term(name, (each.registers[name] for each in incoming))
        for name in incoming[0].registers
        if all(name in each.registers for each in incoming)
    }
    result.slots = cells([each.slots for each in incoming])
    result.memory = cells([each.memory for each in incoming])
    result.exposed_from = min(each.exposed_from for each in incoming)
    result.has_written = any(each.has_written for each in incoming)
    return result


def parameter(index: int) -> Term:
    """Return the symbol for a procedure's argument, as it was on entry."""
    return symbol("parameter", index, size=WORD)
