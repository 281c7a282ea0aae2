"""Find where an indirect jump can go, by tracing its register back to a table.

A compare or a mask of the index bounds the table. With neither, it ends at the next
table, or at the first entry that is no instruction of the procedure.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from rankscope.binary.decoder import Decoder
from rankscope.binary.instruction import (
    Immediate,
    Instruction,
    Memory,
    Operand,
    Register,
)

_MOST_ENTRIES = 1 << 16
_LONGEST_CHAIN = 6  # definitions, from the jump back to a constant
_FARTHEST_DEFINITION = 20_000  # instructions
_FARTHEST_BOUND = 24


class Table(NamedTuple):
    """Entry ``n`` leads to ``origin + (entry << shift)``."""

    address: int
    entry_size: int
    signed: bool
    index_register: str
    loaded_at: int
    origin: int = 0
    shift: int = 0


type Value = int | Table | None


class JumpTables:
    """Resolves the indirect jumps of one procedure.

    ``predecessors`` gives the instructions that can run just before an address, and
    ``is_instruction`` says whether one of the procedure's starts there.
    """

    def __init__(
        self,
        decoder: Decoder,
        predecessors: Callable[[int], list[int]],
        is_instruction: Callable[[int], bool],
    ) -> None:
        self._decoder = decoder
        self._operations = decoder.architecture.OPERATIONS
        self._predecessors = predecessors
        self._is_instruction = is_instruction
        self._written: dict[int, frozenset[str]] = {}
        self._values: dict[tuple[str, int], Value] = {}
        self._starts: set[int] = set()

    def resolve(self, jumps: Iterable[int]) -> dict[int, list[int]]:
        """Return the targets of those jumps that go through a table."""
        self._values.clear()
        tables = {}
        for address in jumps:
            jump = self._decoder.instruction(address)
            if jump and jump.operands:
                value = self._evaluate(jump.operands[0], jump, _LONGEST_CHAIN)
                if isinstance(value, Table):
                    tables[address] = value
        self._starts.update(table.address for table in tables.values())
        return {jump: sorted(set(self._targets(tables[jump]))) for jump in tables}

    def _targets(self, table: Table) -> Iterator[int]:
        size = table.entry_size
        bound = self._bound(table)
        count = min(bound or 256**size, _MOST_ENTRIES)
        entries = self._decoder.elf.read(table.address, count * size)
        for at in range(0, len(entries) - size + 1, size):
            if at and table.address + at in self._starts:
                return
            entry = int.from_bytes(
                entries[at : at + size], "little", signed=table.signed
            )
            target = table.origin + (entry << table.shift)
            if 0 <= target < 1 << 64 and self._is_instruction(target):
                yield target
            elif not bound:
                return

    def _before(self, address: int) -> Iterator[int]:
        """Yield the instructions that lead to an address, the nearest first."""
        seen, queue = {address}, [address]
        for current in queue:
            for earlier in self._predecessors(current):
                if earlier not in seen:
                    seen.add(earlier)
                    queue.append(earlier)
                    yield earlier

    def _definitions(self, register: str, address: int) -> Iterator[int]:
        """Yield the instructions whose value of a register reaches an address."""
        seen, queue = {address}, [address]
        for current in islice(queue, _FARTHEST_DEFINITION):
            for earlier in self._predecessors(current):
                if earlier in seen:
                    continue
                seen.add(earlier)
                if earlier not in self._written:
                    self._written[earlier] = self._decoder.written(earlier)
                if register in self._written[earlier]:
                    yield earlier
                else:
                    queue.append(earlier)

    def _register(self, name: str, address: int, budget: int) -> Value:
        if (name, address) not in self._values:
            self._values[name, address] = None
            for at in islice(self._definitions(name, address), 3 if budget else 0):
                definition = self._decoder.instruction(at)
                value = (
                    self._result(definition, name, budget - 1) if definition else None
                )
                if value is not None:
                    self._values[name, address] = value
                    break
        return self._values[name, address]

    def _result(self, instruction: Instruction, name: str, budget: int) -> Value:
        operation = self._operations.get(instruction.mnemonic)
        sources = instruction.operands[-2:]
        if operation == "widen":
            value = self._register(name, instruction.address, budget)
            return value._replace(signed=True) if isinstance(value, Table) else value
        if len(sources) < 2:
            return None
        if operation in ("move", "load signed"):
            value = self._evaluate(sources[1], instruction, budget)
            if operation == "load signed" and isinstance(value, Table):
                return value._replace(signed=True)
            return value
        if operation == "add":
            return _sum(
                *(self._evaluate(each, instruction, budget) for each in sources)
            )
        if operation == "address" and isinstance(memory := sources[1], Memory):
            value = memory.displacement
            for register in filter(None, (memory.base, memory.offset)):
                term = self._register(register, instruction.address, budget)
                value = _sum(value, term) if memory.scale == 1 else None
            return value
        return None

    def _evaluate(self, operand: Operand, user: Instruction, budget: int) -> Value:
        if isinstance(operand, Immediate):
            return operand.value
        if isinstance(operand, Register):
            value = self._register(operand.name, user.address, budget)
            if isinstance(value, Table) and (operand.shift or operand.signed):
                signed = value.signed or operand.signed
                return value._replace(shift=operand.shift, signed=signed)
            return value
        if operand.offset is None or not 0 < operand.size <= 8:
            return None
        orders = [(operand.base, operand.offset)]
        if operand.base and operand.scale == 1:
            orders.append((operand.offset, operand.base))
        for base, index in orders:
            start = self._register(base, user.address, budget) if base else 0
            if isinstance(start, int):
                start += operand.displacement
                return Table(start, operand.size, False, index, user.address)
        return None

    def _bound(self, table: Table) -> int | None:
        """Return the most entries that the code before the load lets it reach."""
        copies: set[object] = {table.index_register}
        guarded = False
        for address in islice(self._before(table.loaded_at), _FARTHEST_BOUND):
            instruction = self._decoder.instruction(address)
            if instruction is None:
                return None
            operation = self._operations.get(instruction.mnemonic)
            places = [_place(operand) for operand in instruction.operands]
            last = places[-1] if places else None
            if operation == "bound":
                guarded = True
            elif operation == "compare":
                if guarded and places[0] in copies and isinstance(last, Immediate):
                    return last.value + 1 if last.value >= 0 else None
            elif changed := copies & instruction.written:
                if operation == "and" and isinstance(last, Immediate):
                    return last.value + 1 if last.value >= 0 else None
                copies -= changed
                if operation in ("move", "load signed"):
                    copies.add(last)
            if not copies:
                break
        return None


def _place(operand: Operand) -> object:
    return operand.name if isinstance(operand, Register) else operand


def _sum(left: Value, right: Value) -> Value:
    if isinstance(left, int) and isinstance(right, int):
        return left + right
    if isinstance(left, int):
        left, right = right, left
    if isinstance(left, Table) and isinstance(right, int):
        return left._replace(origin=left.origin + right)
    return None
