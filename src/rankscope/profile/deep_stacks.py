"""Complete the samples whose stacks reach beyond what the kernel copies.

The kernel copies at most 64 kB, and one Fortran array can be larger. The outer frames
are then read from the process, a moment too late: they may have returned since. So a
reading counts only if it leads to the start of the thread through a call of the right
function, and only while the readings for that frame agree with one another. A function
whose callers take quick turns keeps its partial stacks.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from rankscope.binary import abi_x86_64 as abi
from rankscope.binary.address_space import PAGE
from rankscope.binary.unwind import Site, Unwinder

type Path = tuple[Site, ...]

_BULK = 1 << 20  # bytes that are read in one piece, as deep recursion needs them all
_READINGS_PER_CHANGE = 4
_MOST_SEAMS = 4096


class _Seam:
    """The outermost frame of a copy: one function at one depth of one thread."""

    def __init__(self) -> None:
        self.callers: Path = ()
        self.read_in_round = -1
        self.agreements = self.changes = 0
        self.waiting: Counter[Path] = Counter()

    def note(self, callers: Path) -> None:
        if self.callers and _addresses(callers) != _addresses(self.callers):
            self.changes += 1
            self.agreements = 0
        self.callers = callers
        self.agreements += 1

    @property
    def is_steady(self) -> bool:
        return self.agreements > _READINGS_PER_CHANGE * self.changes


class DeepStacks:
    """The seams of one thread."""

    def __init__(self, unwinder: Unwinder) -> None:
        self._unwinder = unwinder
        self._seams: dict[tuple[int, int], _Seam] = {}

    def extend(
        self, registers: bytes, stack: bytes, round_number: int
    ) -> Iterator[tuple[Path, bool]]:
        """Yield the samples that this one settles, each with whether it is complete.

        Memory is read at most once for each seam in each round of collecting.
        """
        at = 8 * abi.PERF_LAYOUT[abi.STACK_POINTER]
        start = int.from_bytes(registers[at : at + 8], "little")
        frames, _ = self._unwinder.frames(registers, stack, start)
        inner, end = _thinned([frame.site for frame in frames]), frames[-1].cfa
        if end is None or end <= start + len(stack):  # The copy was not the limit.
            yield inner, False
            return
        if len(self._seams) > _MOST_SEAMS:
            yield from self.give_up()
        seam = self._seams.setdefault((_function_of(inner[-1]), end), _Seam())
        if seam.read_in_round != round_number:
            seam.read_in_round = round_number
            if callers := self._read_callers(registers, stack, start, len(frames)):
                seam.note(callers)
        seam.waiting[inner] += 1
        if seam.callers:
            callers = seam.callers if seam.is_steady else ()
            for path in seam.waiting.elements():
                yield path + callers, bool(callers)
            seam.waiting.clear()

    def give_up(self) -> Iterator[tuple[Path, bool]]:
        """Yield the samples whose callers were never seen."""
        while self._seams:
            for path in self._seams.popitem()[1].waiting.elements():
                yield path, False

    def _read_callers(
        self, registers: bytes, stack: bytes, start: int, known: int
    ) -> Path:
        read = self._unwinder.space.read
        stack += read(start + len(stack), _BULK)
        pages: dict[int, bytes] = {}

        def read_further(address: int, size: int) -> bytes:
            page, at = divmod(address, PAGE)
            if page not in pages:
                pages[page] = read(page * PAGE, PAGE)
            return pages[page][at : at + size]

        frames, complete = self._unwinder.frames(registers, stack, start, read_further)
        sites = [frame.site for frame in frames[known - 1 :]]
        if complete and len(sites) > 1 and _may_call(sites[1], sites[0]):
            return _thinned(sites[1:])
        return ()


def _thinned(sites: list[Site]) -> Path:
    """Keep one of each run of frames that a function's calling itself has made."""
    return (sites[0], *(site for site, _ in groupby(sites[1:])))


def _addresses(path: Path) -> list[int]:
    return [site.address for site in path]


def _function_of(site: Site) -> int:
    """Return where a site's function begins in the process, as far as symbols say."""
    symboliser = site.module.symboliser if site.module else None
    symbol = symboliser.symbols.function_at(site.link_address) if symboliser else None
    return site.address - (site.link_address - symbol.address if symbol else 0)


def _may_call(caller: Site, callee: Site) -> bool:
    symboliser = caller.module.symboliser if caller.module else None
    if symboliser is None:
        return False
    after = caller.link_address + 1
    code = symboliser.elf.read(after - abi.LONGEST_CALL, abi.LONGEST_CALL)
    target, through_slot = abi.call_target(code, after) or (0, True)
    if through_slot or not symboliser.symbols.function_at(target):
        return abi.ends_with_call(code)
    return target - caller.link_address == _function_of(callee) - caller.address
