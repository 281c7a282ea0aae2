"""Fetch what ranks publish under ``rankscope run``, with their call sites named."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from rankscope.binary.address_space import DELETED, Modules
from rankscope.errors import InputError
from rankscope.live.jobs import Rank
from rankscope.live.process_space import ProcessSpace
from rankscope.live.why.plain import to_plain
from rankscope.record.sites import source_at
from rankscope.record.state import RankState, read_state
from rankscope.trace.model import Site


def with_sources(state: RankState, pid: int, modules: Modules) -> RankState:
    """Look lines up in the files that a rank has mapped, even if they were rebuilt."""
    space = ProcessSpace(pid, modules)
    starts = {each.path.removesuffix(DELETED): each.start for each in space.mappings()}

    @cache
    def locate(site: Site) -> Site:
        found = space.locate(starts.get((site.module or "").removesuffix(DELETED), 0))
        symboliser = found[0].symboliser if found else None
        if symboliser and site.address and not site.file:
            with suppress(InputError):
                file, line, function = source_at(symboliser, site.address)
                return site._replace(file=file, line=line, function=function)
        return site

    located: RankState = _each_site(state, locate)
    return located


def _each_site(value: Any, change: Callable[[Site], Site]) -> Any:
    if isinstance(value, Site):
        return change(value)
    if not isinstance(value, tuple):
        return value
    return tuple.__new__(type(value), (_each_site(each, change) for each in value))


def host_states(ranks: list[Rank], _options: None) -> list[Any]:
    """A task for each host: return the ``RankState`` of each rank that has one."""
    with Modules() as modules:
        return [
            to_plain(with_sources(state, pid, modules)._replace(rank=rank))
            for rank, pid in ranks
            if (state := read_state(pid)) and state.phase != "unobserved"
        ]


def host_progress(ranks: list[Rank], _options: None) -> list[int]:
    """A task for each host: return a number that changes when a rank's call returns."""
    return [state.progress if (state := read_state(pid)) else -1 for _, pid in ranks]
