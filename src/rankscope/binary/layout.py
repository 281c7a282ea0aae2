# cython: wraparound=False
"""Divide a binary's code into procedures, without decoding it where tables suffice.

Symbols come first, then unwind entries, then the targets of calls into what is left.
No byte belongs to two procedures, and a cold part belongs to its parent.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import pairwise

from rankscope.binary.decoder import Decoder
from rankscope.binary.ehframe import FrameEntry, frame_entries, landing_pads
from rankscope.binary.elf import SHT_NOBITS
from rankscope.binary.names import cold_parent
from rankscope.binary.scopes import Range
from rankscope.binary.symbols import SymbolTable

# The C runtime's start-up code has no unwind entries, and is called only by itself.
_START_UP_CODE = 1024
_SMALL_BINARY = 32 << 10  # bytes of code, all of which can be decoded in no time
_STUB_SECTIONS = (".plt", ".iplt")


class Layout:
    """Where the procedures are. ``parts`` gives their ranges, by entry address."""

    def __init__(self, decoder: Decoder, symbols: SymbolTable) -> None:
        self._decoder = decoder
        self._elf = decoder.elf
        self._symbols = symbols
        self._sizes = symbols.sizes()
        frames = frame_entries(self._elf)
        self._frames = {frame.start: frame for frame in frames}
        self.stubs: dict[int, int] = {}
        """By address: the GOT slot that each PLT stub jumps through."""
        self._ends = self._divide()
        self._starts = sorted(self._ends)
        self._parents = dict(self._cold_parts(frames))
        self.parts = {
            start: [(start, self._ends[start])]
            for start in self._starts
            if start not in self._parents
        }
        for start, parent in self._parents.items():
            self.parts[parent] = sorted([*self.parts[parent], self.part_at(start)])

    def part_at(self, address: int) -> Range:
        """Return the contiguous code around an address, or an empty range."""
        index = bisect_right(self._starts, address)
        start = self._starts[index - 1] if index else address
        end = self._ends.get(start, 0)
        return (start, end) if address < end else (address, address)

    def entry_of(self, address: int) -> int | None:
        """Return the entry of the procedure that holds an address."""
        start, end = self.part_at(address)
        return self._parents.get(start, start) if start < end else None

    def import_at(self, address: int) -> str | None:
        """Return the symbol that a PLT stub or a GOT slot leads to."""
        return self._symbols.slots.get(self.stubs.get(address, address))

    def landing_pads(self, start: int) -> list[tuple[int, int, int]]:
        frame = self._frames.get(start)
        return landing_pads(self._elf, frame) if frame and frame.handlers else []

    def _code(self) -> Iterator[tuple[str, int, int]]:
        """Yield the name and the range of each stretch of code, without overlaps."""
        areas = [
            (each.address, each.size, each.name)
            for each in self._elf.sections
            if each.executable and each.type != SHT_NOBITS
        ]
        loads = [each for each in self._elf.loads if each.executable]
        if not self._elf.sections:
            areas = [(each.address, each.file_size, "") for each in loads]
        covered = 0
        for address, size, name in sorted(areas):
            for load in loads:
                start = max(address, load.address, covered)
                end = min(address + size, load.address + load.file_size, 1 << 63)
                if start < end:
                    yield name, start, end
                    covered = end

    def _divide(self) -> dict[int, int]:
        known = sorted(self._sizes.keys() | self._frames.keys())
        ends: dict[int, int] = {}
        gaps: list[Range] = []
        for name, low, high in self._code():
            if name.startswith(_STUB_SECTIONS):
                code = self._elf.read(low, high - low)
                stubs = dict(self._decoder.architecture.stubs(code, low))
                self.stubs |= stubs
                ends.update(pairwise([*sorted({low, *stubs}), high]))
                continue
            first, last = bisect_right(known, low - 1), bisect_right(known, high - 1)
            covered = low
            for start, end in self._extents(known[first:last], high):
                gaps.append((covered, start))
                covered = ends[start] = end
            gaps.append((covered, high))
        return ends | self._divide_gaps(gaps, ends)

    def _extents(self, starts: list[int], limit: int) -> Iterator[Range]:
        sizes, frames = self._sizes, self._frames
        named = [start for start in starts if start in sizes]
        next_symbol = dict(pairwise([*named, limit]))
        covered = 0
        for start, following in pairwise([*starts, limit]):
            if sizes.get(start):
                end = min(start + sizes[start], next_symbol[start])
            elif start < covered:
                continue  # a further unwind entry within one symbol
            elif start in frames and frames[start].end > start:
                end = min(frames[start].end, following)
            else:
                end = following
            covered = end
            yield start, end

    def _divide_gaps(self, gaps: list[Range], ends: dict[int, int]) -> dict[int, int]:
        skip_padding = self._decoder.skip_padding
        code = [
            (start, end)
            for low, end in gaps
            if low < end and (start := skip_padding(low, end)) < end
        ]
        callers = list(code)
        if _size(code) > _START_UP_CODE or _size(ends.items()) < _SMALL_BINARY:
            callers += ends.items()
        called = {
            target
            for caller in callers
            for flow, target in self._decoder.transfers(*caller)
            if flow == "call"
        }
        entries = sorted({self._elf.entry, *called})
        found: dict[int, int] = {}
        for start, end in code:
            first, last = bisect_right(entries, start), bisect_right(entries, end - 1)
            found.update(pairwise([start, *entries[first:last], end]))
        return found

    def _cold_parts(self, frames: list[FrameEntry]) -> Iterator[tuple[int, int]]:
        """Yield the start of each cold part, with its parent's entry."""
        named = self._symbols.containing(".cold")
        cold = {
            symbol.address: name
            for symbol in named
            if (name := cold_parent(symbol.name)) and symbol.address in self._ends
        }
        # Compilers write a cold part's unwind entry right after its parent's.
        parents: dict[int, int] = {}
        for before, frame in pairwise(frames):
            if frame.start in cold:
                aliases = self._symbols.aliases(before.start)
                if any(alias.name == cold[frame.start] for alias in aliases):
                    parents[frame.start] = before.start
            elif frame.start < before.start and self._is_unnamed_part(frame, before):
                parents[frame.start] = before.start
        for start in cold.keys() - parents.keys():
            if len(candidates := self._symbols.addresses_of(cold[start])) == 1:
                parents[start] = candidates[0]
        for start, parent in parents.items():
            if parent in self._ends and parent not in parents:
                yield start, parent

    def _is_unnamed_part(self, part: FrameEntry, parent: FrameEntry) -> bool:
        if part.start in self._sizes or part.start in self.stubs:
            return False
        if part.start not in self._ends:
            return False
        inward = {
            flow
            for flow, target in self._decoder.transfers(*self.part_at(parent.start))
            if part.start <= target < part.end
        }
        # A plain jump alone may be a tail call.
        return "call" not in inward and (part.mid_frame or "branch" in inward)


def _size(ranges: Iterable[Range]) -> int:
    return sum([end - start for start, end in ranges])
