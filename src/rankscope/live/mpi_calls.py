"""Find where a stack enters MPI, and name that call as the standard does.

The library's own frames are poor witnesses: a tail call erases ``MPI_Finalize``, and a
stripped library names little else. The caller's instruction says what it called.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rankscope.binary import abi_x86_64 as abi
from rankscope.binary.address_space import Module
from rankscope.binary.elf import ElfFile
from rankscope.binary.symbols import SymbolTable
from rankscope.binary.unwind import MachineFrame, Site
from rankscope.live import libraries

_C_OR_FORTRAN = re.compile(
    r"p?(mpix?)_([a-z]\w*?)(?:_f08(?:ts)?(?:_large)?|_c|_f)?_{0,2}"
    r"|o(mpi)_([a-z]\w*)_f|p(mpi)r_([a-z]\w*?)_f08\w*",
    re.IGNORECASE,
)
_MOST_TAIL_CALLS = 4
_LARGEST_FUNCTION = 1 << 16


def standard_name(symbol: str) -> str | None:
    """Return ``MPI_Recv`` for ``PMPI_Recv_c``, ``ompi_recv_f`` or ``mpi_recv_``."""
    if not (match := _C_OR_FORTRAN.fullmatch(symbol)):
        return None
    prefix, rest = filter(None, match.groups())
    return f"{prefix.upper()}_{rest.capitalize()}"


class MpiCall(NamedTuple):
    frame: int
    """The index of MPI's outermost frame, among frames that are innermost first."""
    name: str | None
    tail_calls: tuple[int, ...] = ()
    """The jumps that led here, as link-time addresses in the caller's module.

    The functions that hold them have no frame any more. The outermost is first.
    """


class CallFinder:
    """Remembers what it learns about code, so that equal ranks cost look-ups only."""

    def __init__(self) -> None:
        self._inside: dict[tuple[Module | None, int], bool] = {}
        self._callees: dict[tuple[Module | None, int], list[_Route]] = {}

    def is_inside(self, site: Site) -> bool:
        key = site.module, site.link_address
        if key not in self._inside:
            self._inside[key] = _is_inside(site)
        return self._inside[key]

    def find(
        self, frames: Sequence[MachineFrame], below: int | None = None
    ) -> MpiCall | None:
        """Return the outermost call into MPI, among ``frames[:below]``."""
        inward = reversed(range(len(frames) if below is None else below))
        index = next((i for i in inward if self.is_inside(frames[i].site)), None)
        if index is None:
            return None
        routes = self._routes(frames[index + 1].site) if index + 1 < len(frames) else []
        if routes and not routes[0].jumps:
            return MpiCall(index, routes[0].name)
        if own := _own_name(frames[index].site):
            routes = [route for route in routes if route.name == own]
        if len(routes) == 1:
            return MpiCall(index, routes[0].name, routes[0].jumps)
        names = {route.name for route in routes}
        return MpiCall(index, own or (names.pop() if len(names) == 1 else None))

    def _routes(self, caller: Site) -> list[_Route]:
        key = caller.module, caller.link_address
        if key not in self._callees:
            self._callees[key] = _routes_from(caller)
        return self._callees[key]


def _symbols_at(site: Site) -> list[str]:
    symboliser = site.module.symboliser if site.module else None
    symbol = symboliser.symbols.function_at(site.link_address) if symboliser else None
    if not (symboliser and symbol):
        return []
    return [alias.name for alias in symboliser.symbols.aliases(symbol.address)]


def _own_name(site: Site) -> str | None:
    return next(filter(None, map(standard_name, _symbols_at(site))), None)


def _is_inside(site: Site) -> bool:
    if site.module is None or libraries.is_system(site.module.name):
        return False
    if libraries.is_mpi(site.module.name):
        return True
    # MPI that is linked statically, or under a name of its vendor's.
    return any(name.lower().startswith("pmpi_") for name in _symbols_at(site))


class _Route(NamedTuple):
    name: str
    jumps: tuple[int, ...]


def _routes_from(caller: Site) -> list[_Route]:
    """Return the ways in which the call that ends at a site can have entered MPI."""
    symboliser = caller.module.symboliser if caller.module else None
    if symboliser is None or caller.is_signal_frame:
        return []
    after = caller.link_address + 1
    code = symboliser.elf.read(after - abi.LONGEST_CALL, abi.LONGEST_CALL)
    if not (target := abi.call_target(code, after)):
        return []
    return list(_follow(symboliser.elf, symboliser.symbols, *target, ()))


def _follow(
    elf: ElfFile,
    symbols: SymbolTable,
    target: int,
    is_slot: bool,
    jumps: tuple[int, ...],
) -> Iterator[_Route]:
    if not 0 <= target < 1 << 64:
        return  # The bytes only looked like a jump or a call.
    stub = elf.read(target, abi.LONGEST_STUB)
    slot = target if is_slot else abi.stub_slot(stub, target)
    own = [] if is_slot else symbols.aliases(target)
    names = [symbol.name for symbol in own]
    if any(name.lower().startswith("pmpi_") for name in names):
        yield from [_Route(x, jumps) for x in map(standard_name, names) if x][:1]
    elif slot is not None and not own:
        imported = symbols.slots.get(slot, "")
        if name := standard_name(imported):
            yield _Route(name, jumps)
        elif (defined := symbols.find(imported) if imported else None) and defined.size:
            yield from _follow(elf, symbols, defined.address, False, jumps)
    elif own and len(jumps) < _MOST_TAIL_CALLS and own[0].size <= _LARGEST_FUNCTION:
        end = target + own[0].size
        for at, onward, to_slot in abi.possible_jumps(
            elf.read(target, own[0].size), target
        ):
            if not target <= onward < end:
                yield from _follow(elf, symbols, onward, to_slot, (*jumps, at))
