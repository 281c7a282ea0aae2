"""Give recorded call sites their files, lines and functions."""

import os
from collections.abc import Iterable, Iterator
from itertools import groupby

from rankscope.errors import RankscopeError
from rankscope.record.tables import RawSite
from rankscope.trace.model import Site
lazy from rankscope.binary.elf import ElfFile
lazy from rankscope.binary.signatures import without_signature
lazy from rankscope.binary.symbolise import Symboliser

# A module's path and build id, and an address in it.
type Address = tuple[str, str, int]
# A file, a line and a function.
type Source = tuple[str | None, int | None, str | None]


def address_of(site: RawSite) -> Address:
    return site.module, site.build_id, site.address


def describe(site: RawSite, sources: dict[Address, Source]) -> Site:
    if site.file:
        return Site(site.file, site.line or None, site.function or None, site.call)
    file, line, function = sources.get(address_of(site), (None, None, None))
    return Site(file, line, function, site.call, site.module or None, site.address)


def find_sources(sites: Iterable[RawSite]) -> dict[Address, Source]:
    """Look the sites up in their modules, leaving out any that is gone or rebuilt."""
    addresses = sorted({address_of(site) for site in sites if site.module})
    return {
        address: source
        for (path, build_id), group in groupby(addresses, lambda each: each[:2])
        for address, source in _search_module(path, build_id, group)
    }


def is_cxx_binding(function: str | None) -> bool:
    """MPI's C++ bindings are inline functions, and not the user's code."""
    return (function or "").startswith("MPI::")


def source_at(symboliser: Symboliser, address: int) -> Source:
    """Return the user's code that makes the call at an address."""
    frames = symboliser.frames(address)
    users = (each for each in reversed(frames) if not is_cxx_binding(each.function))
    caller = next(users, frames[0])
    return (
        caller.file,
        caller.line,
        caller.function and without_signature(caller.function),
    )


def _search_module(
    path: str, build_id: str, addresses: Iterable[Address]
) -> Iterator[tuple[Address, Source]]:
    try:
        with ElfFile(path) as module:
            status = os.fstat(module.descriptor)
            stand_in = f"{status.st_size} bytes at {status.st_mtime_ns:010}"
            if (module.build_id or stand_in) != build_id:
                return
            symboliser = Symboliser(module)
            for address in addresses:
                yield address, source_at(symboliser, address[2])
    except RankscopeError, ValueError:
        return  # the module and the address still say where
