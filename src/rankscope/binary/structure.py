"""The structure of a binary: file > procedure > loop > inlined call > statement.

``recover`` analyses a whole binary. ``Analyser`` does one procedure at a time, as its
addresses are asked for, so that a huge library costs only what is used of it::

    with ElfFile("a.out") as elf:
        for scope in Analyser(elf).scopes_at(0x1234):
            print(scope.kind, scope.file, scope.line)
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from operator import itemgetter
lazy from fnmatch import fnmatchcase

from rankscope.binary.elf import ET_DYN, ET_EXEC, SHT_NOBITS, ElfFile
from rankscope.binary.layout import Layout
from rankscope.binary.names import DEFAULT_RULES, REGION_SUFFIX, Canonicaliser, cilk
from rankscope.binary.options import Options
from rankscope.binary.records import unpack
from rankscope.binary.recovery import Recovery
from rankscope.binary.scopes import Batch, Packed, Range, Scope, Statement
from rankscope.binary.symbolise import Symboliser
from rankscope.binary.workers import MOST_TASKS, map_forked
from rankscope.errors import InputError
from rankscope.files import StrPath
lazy from rankscope.binary.store import Entry

type Progress = Callable[[float, float], None]

_DEFAULTS = Options()
_SMALLEST_TASK = 32 << 10  # bytes of code


class Procedure(Scope):
    """A procedure with its cold parts. Its scopes are unpacked when first used."""

    kind = "procedure"

    def __init__(self, packed: Packed, strings: list[str]) -> None:
        self.name, self.link_name, self.entry, self.file, self.line = packed[:5]
        self._ranges, self.records = packed[5:]
        self.strings = strings

    @cached_property
    def children(self) -> Sequence[Scope]:  # type: ignore[override]
        return self.unpack()

    def unpack(self) -> list[Scope]:
        """Return ``children`` without keeping them, for one pass over a big binary."""
        return unpack(self.records, self.strings)

    @property
    def ranges(self) -> list[Range]:
        return self._ranges

    @property
    def parent(self) -> str | None:
        """For an OpenMP region, the name of the procedure that it was outlined from."""
        is_region = self.name.endswith(REGION_SUFFIX)
        return self.name.removesuffix(REGION_SUFFIX) if is_region else None

    @cached_property
    def _paths(self) -> _Index[tuple[Scope, ...]]:
        return _Index(_statement_paths((self,)))

    def scopes_at(self, address: int) -> tuple[Scope, ...]:
        """Return the scopes around an address, from this procedure to a statement."""
        return self._paths.at(address) or ()

    def __repr__(self) -> str:
        return f"<procedure {self.name} at {self.entry:#x}>"


class Structure:
    """A whole binary's procedures, in order of address."""

    def __init__(self, elf: ElfFile, batches: list[Batch]) -> None:
        self.path = elf.path
        self.build_id = elf.build_id
        self.machine = elf.machine
        self.is_library = elf.type == ET_DYN and not elf.section(".interp")
        self.procedures = [
            Procedure(packed, strings)
            for procedures, strings, _ in batches
            for packed in procedures
        ]
        self.procedures.sort(key=lambda procedure: procedure.entry)
        self.warnings = sorted({warning for batch in batches for warning in batch[2]})
        self.has_debug_info = elf.debug_file is not None

    @cached_property
    def _index(self) -> _Index[Procedure]:
        return _Index((part, each) for each in self.procedures for part in each.ranges)

    def procedure_at(self, address: int) -> Procedure | None:
        return self._index.at(address)

    def scopes_at(self, address: int) -> tuple[Scope, ...]:
        """Return the scopes around an address, outermost first, or none."""
        procedure = self._index.at(address)
        return procedure.scopes_at(address) if procedure else ()


class Analyser:
    """Recovers the procedures of an open file on demand, and remembers them."""

    def __init__(
        self,
        elf: ElfFile,
        options: Options = _DEFAULTS,
        names: Canonicaliser | None = None,
    ) -> None:
        _check(elf)
        self.symboliser = Symboliser(elf, names)
        self.layout = Layout(self.symboliser.decoder, self.symboliser.symbols)
        self._recovery = Recovery(self.symboliser, self.layout, options)
        self._procedures: dict[int, Procedure] = {}

    def procedure_at(self, address: int) -> Procedure | None:
        entry = self.layout.entry_of(address)
        if entry is None:
            return None
        if entry not in self._procedures:
            (packed,), strings, _ = self._recovery.recover([entry])
            self._procedures[entry] = Procedure(packed, strings)
        return self._procedures[entry]

    def scopes_at(self, address: int) -> tuple[Scope, ...]:
        """Return the scopes around an address, outermost first, or none."""
        procedure = self.procedure_at(address)
        return procedure.scopes_at(address) if procedure else ()

    def blocks(self, entry: int) -> list[tuple[int, int, list[int]]]:
        """Return the start, end and successors' starts of a procedure's blocks."""
        return self._recovery.graph.describe(entry)

    def matching(self, patterns: Sequence[str]) -> list[int]:
        """Return the entries of the procedures whose names match any glob.

        A C++ name matches without its parameters too, and a region by its parent.
        """
        entries = []
        for entry in self.layout.entries():
            name, link_name = self._recovery.names(entry)
            whole = name.removesuffix(REGION_SUFFIX)
            forms = {name, whole, whole.partition("(")[0], link_name or name}
            if any(
                form == pattern or fnmatchcase(form, pattern)
                for pattern in patterns
                for form in forms
            ):
                entries.append(entry)
        return entries

    def recover(
        self, entries: Iterable[int], jobs: int = 1, progress: Progress | None = None
    ) -> list[Batch]:
        return map_forked(self._recovery.recover, self._tasks(entries), jobs, progress)

    def _tasks(self, entries: Iterable[int]) -> list[list[int]]:
        """Deal the procedures out by compilation unit, so that each is read once."""
        entries = sorted(entries, key=self.symboliser.debug_info.unit_number)
        sizes = [end - start for start, end in map(self.layout.part_at, entries)]
        share = max(sum(sizes) // (MOST_TASKS // 2), _SMALLEST_TASK)
        tasks: list[list[int]] = [[]]
        filled = 0
        for entry, size in zip(entries, sizes, strict=True):
            if filled > share:
                tasks.append([])
                filled = 0
            tasks[-1].append(entry)
            filled += size
        return tasks


def recover(
    path: StrPath,
    options: Options = _DEFAULTS,
    *,
    functions: Sequence[str] = (),
    names: Canonicaliser | None = None,
    jobs: int = 1,
    cache: StrPath | bool = True,
    progress: Progress | None = None,
) -> Structure:
    """Recover the structure of an executable or a shared library.

    ``functions`` are globs that narrow it. With several ``jobs`` this forks. ``cache``
    is a folder, or says whether to use the user's; results that are narrowed, have
    warnings or follow naming rules of your own are not cached.
    """
    with ElfFile(path) as elf:
        _check(elf)
        rules = names.rules if names else DEFAULT_RULES
        entry = None
        if cache and not functions and set(rules) <= {*DEFAULT_RULES, cilk}:
            settings = options, names and [rule.__name__ for rule in rules]
            entry = Entry(elf, settings, None if cache is True else cache)
            if batches := entry.load():
                return Structure(elf, batches)
        analyser = Analyser(elf, options, names)
        entries = (
            analyser.matching(functions) if functions else analyser.layout.entries()
        )
        if functions and not entries:
            cause = f"no procedure matches {' or '.join(map(repr, functions))}"
            remedy = "A glob must match the whole name; try '*name*'."
            raise InputError(cause, remedy, elf.path)
        batches = analyser.recover(entries, jobs, progress)
        structure = Structure(elf, batches)
        if entry and not structure.warnings:
            entry.save(batches)
        return structure


def _check(elf: ElfFile) -> None:
    if elf.type not in (ET_EXEC, ET_DYN):
        remedy = "Link it first: an object file or a core file has no final code."
        raise InputError("not an executable or a shared library", remedy, elf.path)
    if any(each.name == ".text" and each.type == SHT_NOBITS for each in elf.sections):
        remedy = "Give the binary itself, and this file will be found beside it."
        raise InputError("this debug file holds no code", remedy, elf.path)
    elf.check_whole()


def _statement_paths(
    path: tuple[Scope, ...],
) -> Iterator[tuple[Range, tuple[Scope, ...]]]:
    for child in path[-1].children:
        if isinstance(child, Statement):
            whole = (*path, child)
            yield from ((each, whole) for each in child.ranges)
        else:
            yield from _statement_paths((*path, child))


class _Index[Value]:
    """Finds the value of the range that holds an address."""

    def __init__(self, items: Iterable[tuple[Range, Value]]) -> None:
        self._items = sorted(items, key=itemgetter(0))
        self._starts = [start for (start, _), _ in self._items]

    def at(self, address: int) -> Value | None:
        if index := bisect_right(self._starts, address):
            (_, end), value = self._items[index - 1]
            if address < end:
                return value
        return None
