"""Say what a capture's addresses belong to, while the binaries are those that ran.

Structure is recovered only for the procedures that lie on sampled paths. Of MPI, the C
library and other runtimes only names are looked up: their loops are not the user's.
So it is with a library that has no debug information and next to no samples, like the
dozens that only run their constructors.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, cast

from rankscope.binary import scopes as structure
from rankscope.binary.address_space import Module, Modules
from rankscope.binary.elf import ElfFile
from rankscope.binary.structure import Analyser
from rankscope.binary.unwind import MachineFrame, Site
from rankscope.errors import InputError, RankscopeError
from rankscope.live import libraries
from rankscope.live.mpi_calls import CallFinder
from rankscope.profile.capture import (
    INLINE,
    LOOP,
    PROCEDURE,
    STATEMENT,
    Capture,
    Code,
    Place,
    Scope,
    unnamed_place,
)
from rankscope.profile.sampler import stamp_of
from rankscope.profile.sources import keep_sources

type Build = tuple[str, str]  # a module's path and stamp

_NEGLIGIBLE = 0.005  # of the samples


def attribute(capture: Capture, opened: Mapping[Build, Module] | None = None) -> None:
    """Give a place to all the code that lacks one, and keep its source lines.

    Files that are not ``opened`` are sought by their paths, and used if unchanged.
    """
    wanted: dict[Build, dict[int, int]] = {}
    for number, code in enumerate(capture.code.values):
        if number not in capture.places:
            wanted.setdefault(code[:2], {})[number] = code.address
    with Modules() as reopened:
        modules = dict(opened or {})
        for build in wanted.keys() - modules.keys():
            modules[build] = reopened[build] = _reopen(*build)
        shares = _module_shares(capture)
        for build, addresses in wanted.items():
            _place_module(capture, modules[build], addresses, shares[build])
        _find_calls(capture, modules)


def current_code(module: str, build_id: str, address: int) -> Code:
    """Return an address of a file that is known to be the one that ran."""
    with suppress(InputError), ElfFile(module) as elf:
        return Code(module, build_id or stamp_of(elf), address)
    return Code(module, build_id, address)


def _reopen(path: str, stamp: str) -> Module:
    with suppress(InputError):
        elf = ElfFile(path)
        if stamp_of(elf) == stamp:
            return Module(path, elf)
        elf.close()
    return Module(path, None)


def _module_shares(capture: Capture) -> defaultdict[Build, float]:
    """Return the share of the samples beneath each module's frames, or more."""
    beneath: Counter[int] = Counter()
    for counts in capture.counts.values():
        beneath.update(counts)
    samples = beneath.total() or 1
    shares: defaultdict[Build, float] = defaultdict(float)
    for node, (parent, code) in reversed(list(enumerate(capture.nodes.values))):
        beneath[parent] += beneath[node]
        shares[capture.code.values[code][:2]] += beneath[node] / samples
    return shares


def _needs_structure(module: Module, share: float) -> bool:
    is_python = libraries.is_python(module.name) or libraries.is_mpi4py(module.path)
    if is_python or libraries.is_runtime(module.name):
        return False
    return share >= _NEGLIGIBLE or bool(module.elf and module.elf.debug_file)


def _place_module(
    capture: Capture, module: Module, addresses: dict[int, int], share: float
) -> None:
    if module.elf is None:
        if os.path.isabs(module.path):
            capture.warn(f"{module.path} has changed or is gone, so it has no names")
        return
    places: dict[int, Place] = {}
    try:
        if _needs_structure(module, share):
            places.update(_structured(module, addresses))
    except RankscopeError as error:
        capture.warn(f"{module.path} has no loops in this profile: {error.cause}")
    with suppress(RankscopeError):
        for number in addresses.keys() - places.keys():
            places[number] = _named(module, addresses[number])
    capture.places |= places
    built = os.fstat(module.elf.descriptor).st_mtime
    keep_sources(capture.sources, set(places.values()), built)


def _named(module: Module, address: int) -> Place:
    name = module.symboliser.function(address) if module.symboliser else None
    if name is None:
        return unnamed_place(module.name)
    return Place((Scope(PROCEDURE, name, None, None, module.name),))


def _structured(
    module: Module, addresses: dict[int, int]
) -> Iterator[tuple[int, Place]]:
    assert module.elf
    analyser = Analyser(module.elf)
    module.symboliser = analyser.symboliser  # so that symbols are read only once
    known: dict[tuple[structure.Scope, ...], Place] = {}
    for number, address in addresses.items():
        procedure = analyser.procedure_at(address)
        if procedure is None:
            continue
        around = procedure.scopes_at(address) or (procedure,)
        if around not in known:
            name, file, line = procedure.name, procedure.file, procedure.line
            if not procedure.link_name and not file:
                name = f"{module.name}+{procedure.entry:#x}"
            outermost = Scope(PROCEDURE, name, file, line, module.name)
            known[around] = _place(outermost, procedure.entry, around[1:])
        yield number, known[around]


def _place(procedure: Scope, entry: int, within: Sequence[structure.Scope]) -> Place:
    scopes, vector_bits = [procedure], []
    function, module = procedure.name, procedure.module
    for each in within:
        if isinstance(each, structure.Loop):
            offset = None if each.line else (each.entry - entry) % (1 << 64)
            scopes.append(Scope(LOOP, function, each.file, each.line, module, offset))
            vector_bits.append((each.vector_bits or 1) if each.vectorised else 0)
        elif each.file and each.line:
            scopes.append(Scope(STATEMENT, function, each.file, each.line, module))
        if isinstance(each, structure.Inline):
            function = each.name
            file, line = each.callee_file, each.callee_line
            scopes.append(Scope(INLINE, function, file, line, module))
    return Place(tuple(scopes), tuple(vector_bits))


class _Frame(NamedTuple):
    """All that a ``CallFinder`` looks at in a frame."""

    site: Site


def _find_calls(capture: Capture, modules: Mapping[Build, Module]) -> None:
    finder = CallFinder()
    sites = {
        number: Site(code.address, (modules[code[:2]], code.address))
        for number, code in enumerate(capture.code.values)
        if code[:2] in modules
    }
    inside: set[int] = set()
    for node, (parent, code) in enumerate(capture.nodes.values):
        if parent in inside or node in capture.calls:
            inside.add(node)
        elif code in sites and finder.is_inside(sites[code]):
            inside.add(node)
            caller = capture.nodes.values[parent][1] if parent >= 0 else -1
            frames = [_Frame(sites[each]) for each in (code, caller) if each in sites]
            call = finder.find(cast("list[MachineFrame]", frames), below=1)
            capture.calls[node] = (call and call.name) or ""
