"""The tables that all ranks' actions index, filled as their streams are decoded."""

from collections.abc import Sequence
from typing import NamedTuple

from rankscope.record.folder import damaged
from rankscope.trace.collective import OPERATIONS, Collective

type Run = tuple[int, int, int]  # how many ranks, the first, and the step between them

_OUTSIDER = -3


class RawSite(NamedTuple):
    """A call site as a rank knows it. Only Python has a file, function and line."""

    call: str
    module: str
    build_id: str
    address: int
    file: str
    function: str
    line: int


class Definition(NamedTuple):
    """A communicator, whose members are spelt out only if it is used."""

    identity: int
    local: list[Run]
    remote: list[Run]


class Blocks(NamedTuple):
    """What a collective sends or receives: one count, or one for each member."""

    type_size: int = 1
    scalar: int = 0
    vector: tuple[int, ...] = ()


class Tables:
    def __init__(self, size: int) -> None:
        self.size = size
        self.sites: dict[RawSite, int] = {}
        self.collectives: dict[Collective, int] = {}
        self.communicators: list[Sequence[int]] = [range(size)]
        self._contexts: dict[tuple[int, bool], int] = {}

    def add_site(self, site: RawSite) -> int:
        return self.sites.setdefault(site, len(self.sites))

    def add_context(self, definition: Definition, is_private: bool) -> int:
        """Return the index of a communicator other than the world, or of its double."""
        key = (definition.identity, is_private)
        if key not in self._contexts:
            local, remote = map(self._members, (definition.local, definition.remote))
            self._contexts[key] = len(self.communicators)
            self.communicators.append(min(local + remote, remote + local))
        return self._contexts[key]

    def _members(self, runs: list[Run]) -> list[int]:
        """Leave out the members of other jobs, whose ranks are negative."""
        members: list[int] = []
        for count, first, step in runs:
            run = range(first, first + count * step, step) if step else [first]
            ends = (run[0], run[-1]) if run else (0,)
            if min(ends) < _OUTSIDER or max(ends) >= self.size:
                raise damaged("a communicator has a member that the job lacks")
            members += [rank for rank in run if rank >= 0]
            if len(members) > self.size:
                raise damaged("a communicator is larger than the job")
        return members

    def add_collective(
        self, communicator: int, pattern: int, root: int, sent: Blocks, received: Blocks
    ) -> int:
        size = len(self.communicators[communicator])
        if root >= size or not {len(sent.vector), len(received.vector)} <= {0, size}:
            raise damaged("a collective does not fit its communicator")
        collective = Collective(
            OPERATIONS[pattern],
            root,
            sent.scalar,
            received.scalar,
            sent.type_size,
            received.type_size,
            sent.vector,
            received.vector,
        )
        return self.collectives.setdefault(collective, len(self.collectives))
