"""Work out, from its instructions, what a procedure passes to a call that it makes.

The result is symbolic, and true of every path to the call. It also says which places
hold copies of each term, since the argument registers themselves are soon reused.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from rankscope.binary import effects_x86_64 as effects
from rankscope.binary.contents import FRAME, Cell, Contents, merged
from rankscope.binary.decoder import Decoder
from rankscope.binary.instruction import Instruction
from rankscope.binary.terms import WORD, Term, origin, plus

type Block = tuple[int, int, list[int]]
"""Its start, its end, and the starts of its successors."""

# Of the code before a call, only the nearest is read. That takes about a second.
_MOST_BYTES = 24 << 10
_MOST_ROUNDS = 12


class Copy(NamedTuple):
    """A place from which the low bytes of a term can be had while the call lasts."""

    kind: Literal["register", "argument", "private", "exposed"]
    place: int | Term
    """A register's DWARF number, an argument's index, or an address."""
    size: int
    steps: tuple[Callable[[int], int], ...] = ()
    """What turns the value there into the term's."""


class Transfer:
    """A call or a tail call."""

    def __init__(self, contents: Contents, instruction: Instruction) -> None:
        self.target, self.arguments = effects.outgoing(contents, instruction)
        self.has_written = contents.has_written
        self.copies: dict[Term, list[Copy]] = defaultdict(list)
        for term, copy in _places(contents, self.arguments):
            self.copies[term].append(copy)
            while found := origin(term, copy.size):
                term, size, step = found
                copy = copy._replace(size=size, steps=(*copy.steps, step))
                self.copies[term].append(copy)


def _places(
    contents: Contents, arguments: list[Cell | None]
) -> Iterator[tuple[Term, Copy]]:
    for name, number in effects.DWARF_NUMBERS.items():
        if name in contents.registers:
            yield contents.registers[name], Copy("register", number, WORD)
    for index, argument in enumerate(arguments):
        if argument is not None:
            yield argument.term, Copy("argument", index, argument.size)
    for offset, cell in contents.slots.items():
        is_firm = contents.is_private(offset, cell.size) and not cell.is_argument
        address = plus(FRAME, offset)
        yield cell.term, Copy("private" if is_firm else "exposed", address, cell.size)
    for (base, offset), cell in contents.memory.items():
        yield cell.term, Copy("exposed", plus(base, offset), cell.size)


class Procedure:
    """A procedure's calls and tail calls, each analysed when it is first asked for."""

    def __init__(self, decoder: Decoder, entry: int, blocks: list[Block]) -> None:
        self._decoder = decoder
        self._entry = entry
        self._ends = {start: end for start, end, _ in blocks}
        self._successors = {start: successors for start, _, successors in blocks}
        self._predecessors: dict[int, list[int]] = defaultdict(list)
        for start, successors in self._successors.items():
            for successor in successors:
                self._predecessors[successor].append(start)
        self._decoded: dict[int, list[Instruction]] = {}
        self._calls: dict[int, Transfer | None] = {}

    def call_before(self, return_address: int) -> Transfer | None:
        if return_address not in self._calls:
            found = (
                self._transfer(start, each)
                for start, end in self._ends.items()
                if start < return_address <= end
                for each in self._instructions(start)
                if each.flow == "call" and each.address + each.size == return_address
            )
            self._calls[return_address] = next(found, None)
        return self._calls[return_address]

    @cached_property
    def tail_calls(self) -> list[Transfer]:
        last = (
            (start, each)
            for start, successors in self._successors.items()
            if not successors
            for each in self._instructions(start)[-1:]
        )
        found = (
            self._transfer(start, each) for start, each in last if each.flow == "jump"
        )
        return [transfer for transfer in found if transfer]

    def _instructions(self, start: int) -> list[Instruction]:
        if start not in self._decoded:
            self._decoded[start] = [
                *self._decoder.instructions(start, self._ends[start])
            ]
        return self._decoded[start]

    def _is_padding(self, start: int) -> bool:
        end = self._ends[start]
        is_reached = start == self._entry or self._predecessors[start]
        return not is_reached and self._decoder.skip_padding(start, end) == end

    def _leading_to(self, last: int) -> list[int]:
        """Return the nearest blocks from which one is reached, in reverse postorder."""
        nearest, chosen, size = [last], {last}, 0
        for block in nearest:
            for earlier in self._predecessors[block]:
                if earlier not in chosen and size < _MOST_BYTES:
                    chosen.add(earlier)
                    nearest.append(earlier)
                    size += self._ends[earlier] - earlier
        order: list[int] = []
        pending = [(block, False) for block in [*nearest, self._entry]]
        while pending:
            block, is_done = pending.pop()
            if is_done:
                order.append(block)
            elif block in chosen:
                chosen.remove(block)
                pending += [
                    (block, True),
                    *((x, False) for x in self._successors[block]),
                ]
        return order[::-1]

    def _transfer(self, last: int, transfer: Instruction) -> Transfer | None:
        contents = self._before(last)
        if contents is None:
            return None
        for instruction in self._instructions(last):
            if instruction is transfer:
                break
            effects.execute(contents, instruction)
        return Transfer(contents, transfer)

    def _before(self, last: int) -> Contents | None:
        """Return what holds at the start of a block, going round until that settles."""
        order = [x for x in self._leading_to(last) if not self._is_padding(x)]
        included = set(order)
        before: dict[int, Contents] = {}
        after: dict[int, Contents] = {}
        for _ in range(_MOST_ROUNDS):
            is_settled = True
            for block in order:
                earlier = [
                    x for x in self._predecessors[block] if not self._is_padding(x)
                ]
                incoming = [after[each] for each in earlier if each in after]
                if block == self._entry:
                    incoming.append(effects.on_entry())
                if not incoming or not included.issuperset(earlier):
                    incoming = [Contents.unknown()]
                contents = merged(incoming, block)
                if contents != before.get(block):
                    is_settled = False
                    before[block] = contents
                    after[block] = self._through(block, contents.copy())
            if is_settled:
                return before[last]
        return None

    def _through(self, block: int, contents: Contents) -> Contents:
        reached = block
        for instruction in self._instructions(block):
            effects.execute(contents, instruction)
            reached += instruction.size
        return contents if reached == self._ends[block] else Contents.unknown()
