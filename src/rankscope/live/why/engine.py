"""See whether a rank that is in a call polls MPI's progress engine.

A blocked rank that uses a core does so all the time. One that does not is at work:
it packs a message, or runs an operator of the user's.
"""

from collections.abc import Iterable

from rankscope.live.process_space import ProcessSpace
from rankscope.live.why.returns import Tripwire

# By library. Open MPI may have UCX beneath it, and polls its own engine even so.
_ENGINES = {"/libopen-pal": "opal_progress", "/libucp.": "ucp_worker_progress"}


def _entry_point(space: ProcessSpace) -> int | None:
    for library, function in _ENGINES.items():
        for start in (each.start for each in space.mappings() if library in each.path):
            module, link_address = space.locate(start) or (None, 0)
            symboliser = module and module.symboliser
            if symboliser and (symbol := symboliser.symbols.find(function)):
                return start - link_address + symbol.address
    return None


class Engine:
    """The progress engine of one rank."""

    def __init__(self) -> None:
        self._tripwires: list[Tripwire] = []

    def watch(self, space: ProcessSpace, tids: Iterable[int]) -> None:
        if address := _entry_point(space):
            self._tripwires = [Tripwire(tid, address) for tid in tids]

    def close(self) -> None:
        for tripwire in self._tripwires:
            tripwire.close()

    @property
    def is_polled(self) -> bool | None:
        """``None`` if that cannot be told."""
        if self._tripwires and all(each.is_set for each in self._tripwires):
            return any(each.has_tripped for each in self._tripwires)
        return None
