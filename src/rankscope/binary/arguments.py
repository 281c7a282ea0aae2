"""Recover the arguments of a call that a thread is still in.

An argument is a term of its caller. Its value may survive in the caller's preserved
registers and stack, in those of the callee and of what that has called, or in what the
caller's own caller computed it from. So the frames form a chain, searched both ways.

Memory that others could have written comes last, and only if no procedure between it
and the call has stored anything outside its own frame.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise

from rankscope.binary import abi_x86_64 as abi
from rankscope.binary import effects_x86_64 as effects
from rankscope.binary.address_space import AddressSpace, Module
from rankscope.binary.contents import BIAS, FRAME, parameter
from rankscope.binary.dataflow import Copy, Procedure, Transfer
from rankscope.binary.structure import Analyser
from rankscope.binary.terms import MODULAR, WORD, Term, compute, unsigned
from rankscope.binary.unwind import MachineFrame, Reader
from rankscope.errors import InputError

_REACH = 4  # frames, on either side of the call
_MOST_TAIL_CALLS = 3
_DEEPEST_SEARCH = 60


class Code:
    """The procedures that have been analysed, shared by all processes of a host."""

    def __init__(self) -> None:
        self._analysers: dict[Module, Analyser | None] = {}
        self._procedures: dict[tuple[Module, int], Procedure] = {}

    def analyser(self, module: Module) -> Analyser | None:
        if module not in self._analysers:
            self._analysers[module] = None
            with suppress(InputError):
                self._analysers[module] = Analyser(module.elf) if module.elf else None
        return self._analysers[module]

    def entry_of(self, module: Module, address: int) -> int | None:
        analyser = self.analyser(module)
        return analyser.layout.entry_of(address) if analyser else None

    def procedure_at(self, module: Module, address: int) -> Procedure | None:
        analyser, entry = self.analyser(module), self.entry_of(module, address)
        if analyser is None or entry is None:
            return None
        if (module, entry) not in self._procedures:
            decoder, blocks = analyser.symboliser.decoder, analyser.blocks(entry)
            self._procedures[module, entry] = Procedure(decoder, entry, blocks)
        return self._procedures[module, entry]


class _Link:
    """A transfer that a thread has made. A tail call has left no ``frame``."""

    def __init__(
        self, transfer: Transfer, bias: int, frame: MachineFrame | None, read: Reader
    ) -> None:
        self.transfer = transfer
        self.frame = frame
        self.caller: _Link | None = None
        self.callee: _Link | None = None
        self.trusts_memory = False
        self._read = read
        self._given = {BIAS: bias}
        if frame is not None and frame.cfa is not None:
            self._given[FRAME] = frame.cfa - effects.FRAME_BELOW_CFA

    def argument(self, index: int, size: int, search: _Search) -> int | None:
        cell = self.transfer.arguments[index]
        if cell is not None and cell.size >= size:
            return self.value(cell.term, size, search)
        return (
            self.callee.value(parameter(index), size, search) if self.callee else None
        )

    def value(self, term: Term, size: int, search: _Search) -> int | None:
        """Return the low bytes of a term, if anything in the chain reveals them."""
        size = min(size, term.size)
        if term.operation == "constant" or term in self._given:
            return unsigned(self._given.get(term, term.operands[0]), size)
        key = self, term, size
        if key not in search.found and search.depth < _DEEPEST_SEARCH:
            search.found[key] = None  # which also ends a search that goes in a circle
            search.depth += 1
            found = (x for x in self._candidates(term, size, search) if x is not None)
            value = next(found, None)
            search.found[key] = None if value is None else unsigned(value, size)
            search.depth -= 1
        return search.found.get(key)

    def _candidates(
        self, term: Term, size: int, search: _Search
    ) -> Iterator[int | None]:
        for copy in self.transfer.copies.get(term, ()):
            if (
                copy.size >= size
                and (value := self._fetch(copy, size, search)) is not None
            ):
                for step in copy.steps:
                    value = step(value)
                yield value
        if term.operation == "choose":
            condition, *ways = term.operands
            if (holds := self.value(condition, 1, search)) is not None:
                yield self.value(ways[not holds], size, search)
        elif term.operation != "symbol":
            width = size if term.operation in MODULAR else term.size
            values = [self.value(each, width, search) for each in term.operands]
            known = [value for value in values if value is not None]
            if known == values:
                yield compute(term.operation, width, known)
        elif term.operands[0] == "parameter" and self.caller:
            yield self.caller.argument(term.operands[1], size, search)

    def _fetch(self, copy: Copy, size: int, search: _Search) -> int | None:
        if isinstance(copy.place, Term):
            if copy.kind == "exposed" and not (
                search.reads_memory and self.trusts_memory
            ):
                return None
            address = self.value(copy.place, WORD, search)
            data = b"" if address is None else self._read(address, size)
            return int.from_bytes(data, "little") if len(data) == size else None
        if copy.kind == "register":
            return self.frame.register(copy.place) if self.frame else None
        callee = self.callee
        return callee.value(parameter(copy.place), size, search) if callee else None


type _Route = list[tuple[_Link, int | None]]  # transfers, each with its target


class _Search:
    def __init__(self, reads_memory: bool) -> None:
        self.reads_memory = reads_memory
        self.found: dict[tuple[_Link, Term, int], int | None] = {}
        self.depth = 0


class Arguments:
    """The arguments of one call, and the name of the function that it went to.

    ``connect`` adds the other frames to the chain, which most arguments do not need.
    """

    def __init__(self, name: str, link: _Link, connect: Callable[[], None]) -> None:
        self.name = name
        self._link = link
        self._connect = cache(connect)

    def get(self, index: int, size: int = WORD) -> int | None:
        """Return the low bytes of an argument, counted from 0, or ``None``."""
        value = self._link.argument(index, size, _Search(reads_memory=False))
        for reads_memory in (False, True):
            if value is None:
                self._connect()
                value = self._link.argument(index, size, _Search(reads_memory))
        return value


class CallChain:
    """The calls of one thread, whose ``frames`` come innermost first."""

    def __init__(
        self,
        code: Code,
        space: AddressSpace,
        frames: Sequence[MachineFrame],
        read: Reader,
    ) -> None:
        self._code = code
        self._space = space
        self._frames = frames
        self._read = read

    def arguments(
        self, caller: int, is_wanted: Callable[[str], bool]
    ) -> Arguments | None:
        """Return the call that a frame makes, if it is to a function with such a name.

        It may get there through tail calls.
        """

        def name_at(address: int | None) -> str | None:
            found = self._space.locate(address or 0)
            if found is None or found[0].symboliser is None:
                return None
            aliases = found[0].symboliser.symbols.aliases(found[1])
            return next((each.name for each in aliases if is_wanted(each.name)), None)

        route = self._route(caller, lambda address: name_at(address) is not None)
        if not route and caller and name_at(entry := self._entry(caller - 1)):
            # Of several such functions, the thread is in this one.
            route = self._route(caller, lambda address: address == entry)
        if not route:
            return None
        call, target = route[-1]
        return Arguments(
            name_at(target) or "", call, lambda: self._connect(caller, route)
        )

    def _connect(self, caller: int, route: _Route) -> None:
        """Join a call's route to the frames on both sides, as far as is certain."""
        chain = [link for link, _ in route]
        for index in range(caller + 1, min(caller + _REACH, len(self._frames))):
            if not (links := self._links(index)):
                break
            chain = links + chain
        for link in reversed(chain):
            link.trusts_memory = True
            if link.transfer.has_written:
                break
        onward = self._links(caller)
        chain += onward[len(route) :]
        for index in range(caller - 1, max(caller - _REACH, 0), -1) if onward else ():
            links = self._links(index)
            # Wherever its call went, a frame still holds what it kept.
            chain += links or [link for link, _ in self._route(index, lambda _: True)]
            if not links:
                break
        for outer, inner in pairwise(chain):
            outer.callee, inner.caller = inner, outer

    def _entry(self, index: int) -> int | None:
        """Return the address at which a frame's procedure was entered."""
        site = self._frames[index].site
        entry = (
            self._code.entry_of(site.module, site.link_address) if site.module else None
        )
        return None if entry is None else entry + site.address - site.link_address

    def _links(self, index: int) -> list[_Link]:
        """Return the transfers from a frame to the next one in, if they are certain."""
        entry = self._entry(index - 1)
        return [
            link for link, _ in self._route(index, lambda address: address == entry)
        ]

    def _route(self, index: int, is_goal: Callable[[int | None], bool]) -> _Route:
        """Return the one way from a frame's call to a goal."""
        frame = self._frames[index]
        site = frame.site
        if index == 0 or site.module is None or frame.pc == site.address:
            return []  # It was interrupted, and is not at a call.
        procedure = self._code.procedure_at(site.module, site.link_address)
        call = procedure.call_before(site.link_address + 1) if procedure else None
        if call is None:
            return []
        first = _Link(call, site.address - site.link_address, frame, self._read)
        routes = [[(first, self._target(first))]]
        for _ in range(_MOST_TAIL_CALLS):
            if arrived := [route for route in routes if is_goal(route[-1][1])]:
                return arrived[0] if len(arrived) == 1 else []
            routes = [
                [*route, (link, self._target(link))]
                for route in routes
                for link in self._tail_calls(route[-1][1])
            ]
        return []

    def _tail_calls(self, entry: int | None) -> list[_Link]:
        found = None if entry is None else self._space.locate(entry)
        if entry is None or found is None or self._code.entry_of(*found) != found[1]:
            return []
        procedure = self._code.procedure_at(*found)
        transfers = procedure.tail_calls if procedure else []
        return [_Link(each, entry - found[1], None, self._read) for each in transfers]

    def _target(self, link: _Link) -> int | None:
        """Return where a transfer went, beyond any PLT stub."""
        link.trusts_memory = True  # A wrong pointer would only fail to reach the goal.
        address = link.value(link.transfer.target, WORD, _Search(reads_memory=True))
        link.trusts_memory = False
        if address is None:
            return None
        slot = abi.stub_slot(self._read(address, abi.LONGEST_STUB), address)
        return int.from_bytes(self._read(slot, WORD), "little") if slot else address
