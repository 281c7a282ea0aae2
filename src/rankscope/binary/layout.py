# cython: wraparound=False
"""Divide a binary's code into procedures, without decoding it where tables suffice.

Symbols come first, then unwind entries, then the targets of calls into what is left.
No byte belongs to two procedures, and a cold part belongs to its parent.
"""

from bisect import bisect_right, insort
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
    """Where the procedures are. Each is known by the address of its entry."""

    def __init__(self, decoder: Decoder, symbols: SymbolTable) -> None:
        self._decoder = decoder
        self._elf = decoder.elf
        self._symbols = symbols
        self._sizes = symbols.sizes()
        frames = frame_entries(self._elf)
        self._frames = {frame.start: frame for frame in frames}
        self.stubs: dict[int, int] = {}
        """By address: the GOT slot that each PLT stub jumps through."""
        self._plt: dict[int, int] = {}
        self._ends = self._divide()
        self._starts = sorted(self._ends)
        # A cold part is suspected from the tables, and confirmed when it matters.
        self._suspects: dict[int, int] = {}
        self._confirmed: dict[int, bool] = {}
        self._suspect_cold_parts(frames)
        self._suspects_of: dict[int, list[int]] = {}
        for part, parent in self._suspects.items():
            self._suspects_of.setdefault(parent, []).append(part)

    def entries(self) -> list[int]:
        """Return the entries of all procedures, in order."""
        return [start for start in self._starts if self._owner(start) == start]

    def parts_of(self, entry: int) -> list[Range]:
        """Return the sorted ranges of a procedure: its body and its cold parts."""
        parts = [(entry, self._ends[entry])]
        for part in self._suspects_of.get(entry, ()):
            if self._owner(part) == entry:
                insort(parts, (part, self._ends[part]))
        return parts

    def part_at(self, address: int) -> Range:
        """Return the contiguous code around an address, or an empty range."""
        index = bisect_right(self._starts, address)
        start = self._starts[index - 1] if index else address
        end = self._ends.get(start, 0)
        return (start, end) if address < end else (address, address)

    def entry_of(self, address: int) -> int | None:
        """Return the entry of the procedure that holds an address."""
        start, end = self.part_at(address)
        return self._owner(start) if start < end else None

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
                self._plt.update(pairwise([*sorted({low, *stubs}), high]))
                continue
            first, last = bisect_right(known, low - 1), bisect_right(known, high - 1)
            covered = low
            for start, end in self._extents(known[first:last], high):
                gaps.append((covered, start))
                covered = ends[start] = end
            gaps.append((covered, high))
        return self._plt | ends | self._divide_gaps(gaps, ends)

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

    def _suspect_cold_parts(self, frames: list[FrameEntry]) -> None:
        cold = {
            symbol.address: name
            for symbol in self._symbols.containing(".cold")
            if (name := cold_parent(symbol.name))
        }
        parents: dict[int, int] = {}
        # Compilers write a cold part's unwind entry right after its parent's.
        for before, frame in pairwise(frames):
            part, parent = frame.start, before.start
            if part in cold:
                if any(
                    each.name == cold[part] for each in self._symbols.aliases(parent)
                ):
                    parents[part] = parent
            elif part < parent and part not in self._sizes:
                parents[part] = parent
        for part in cold.keys() - parents.keys():
            if len(candidates := self._symbols.addresses_of(cold[part])) == 1:
                parents[part] = candidates[0]
        for part, parent in parents.items():
            if part in self._ends and parent in self._ends and part not in self._plt:
                self._suspects[part] = parent
                if part in cold or self._frames[part].mid_frame:
                    self._confirmed[part] = True

    def _owner(self, start: int) -> int:
        """Return the entry of the procedure that a stretch of code belongs to."""
        if self._is_cold_part(start) and not self._is_cold_part(self._suspects[start]):
            return self._suspects[start]
        return start

    def _is_cold_part(self, start: int) -> bool:
        if start not in self._suspects:
            return False
        if start not in self._confirmed:
            end, parent = self._ends[start], self.part_at(self._suspects[start])
            transfers = self._decoder.transfers(*parent)
            inward = {flow for flow, target in transfers if start <= target < end}
            # A plain jump alone may be a tail call.
            self._confirmed[start] = "branch" in inward and "call" not in inward
        return self._confirmed[start]


def _size(ranges: Iterable[Range]) -> int:
    return sum([end - start for start, end in ranges])
