"""Turn the states that ranks publish into waits, leaving out what is already met."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rankscope.live.why.calls import waits_for_ranks
from rankscope.ranks import RankSet
from rankscope.record import state as published
from rankscope.record.state import ANY, Call, RankState
from rankscope.record.traffic import Traffic
from rankscope.trace.model import Site
from rankscope.waitfor import WORLD, Communicator, Operation, Wait

_FAR_AHEAD = 1 << 62
# No member can leave these before all have come. The root of the others cannot.
_SYNCHRONISING = (
    "barrier",
    "allreduce",
    "allgather",
    "alltoall",
    "comm_split",
    "comm_dup",
)
_GATHERING = ("reduce", "gather")
_COLLECTIVE_KINDS = ("collective", "neighborhood")


class Disagreement(NamedTuple):
    """The first collective on a communicator for which members made different calls."""

    communicator: str
    number: int
    """From 1."""
    calls: list[tuple[RankSet, str, Site]]
    """Who called what, and where. The largest party comes first."""

    @property
    def odd_ranks(self) -> RankSet:
        has_majority = len(self.calls[0][0]) > len(self.calls[1][0])
        return RankSet(
            rank for ranks, *_ in self.calls[has_majority:] for rank in ranks
        )


def communicator_names(states: Iterable[RankState]) -> dict[int, str]:
    """By identity: a name that a person can place, and that no other has."""
    names: dict[int, str] = {}
    taken = Counter([WORLD])
    for state in sorted(states, key=lambda each: each.rank):
        for each in state.communicators:
            if each.identity in names:
                continue
            if each is state.communicators[0]:
                names[each.identity] = WORLD
                continue
            members = RankSet(
                x for x in (*each.members, *each.remote_members) if x >= 0
            )
            name = f"{each.name or 'communicator'} of {members.phrase()}"
            if not each.name and each.site and each.site.file:
                name += f" from {each.site}"
            taken[name] += 1
            names[each.identity] = (
                name if taken[name] == 1 else f"{name} (#{taken[name]})"
            )
    return names


class Publications:
    """The states of a job's ranks. ``is_quiet`` says that no data is in transit."""

    def __init__(self, states: Sequence[RankState], is_quiet: bool) -> None:
        self.traffic = Traffic(states)
        self.names = communicator_names(states)
        self._is_quiet = is_quiet
        self.has_exact_counts = not any(state.has_lost_count for state in states)
        self._views: dict[int, dict[int, published.Communicator]] = defaultdict(dict)
        for state in states:
            for each in state.communicators:
                self._views[each.identity][state.rank] = each
        found = ((identity, self._disagreement(identity)) for identity in self._views)
        self.disagreements = {identity: each for identity, each in found if each}
        self._communicators: dict[int, Communicator | None] = {}

    def _disagreement(self, identity: int) -> Disagreement | None:
        parties: dict[int, dict[str, list[tuple[int, Site]]]] = defaultdict(dict)
        for rank, view in self._views[identity].items():
            for turn, site, root in view.recent:
                is_rooted = root >= 0 and not view.remote_members
                call = f"{site.call} (root {root})" if is_rooted else str(site.call)
                if not call.partition(" ")[0].endswith("_init"):  # started in any order
                    parties[turn].setdefault(call, []).append((rank, site))
        number = min(
            (n for n, calls in parties.items() if len(calls) > 1), default=None
        )
        if number is None:
            return None
        calls = [
            (RankSet(rank for rank, _ in callers), call, callers[0][1])
            for call, callers in parties[number].items()
        ]
        calls.sort(key=lambda party: -len(party[0]))
        return Disagreement(self.names[identity], number + 1, calls)

    def _communicator(self, identity: int) -> Communicator | None:
        """Return a communicator, unless it has members in another job."""
        if identity not in self._communicators:
            views = self._views[identity]
            view = next(iter(views.values()), None)
            members = [*view.members, *view.remote_members] if view else [-1]
            # A member that lacks it has ended or freed it, and may have done its part.
            unseen = 0 if self._is_quiet else _FAR_AHEAD
            entered = [views[x].collectives if x in views else unseen for x in members]
            if self._is_quiet and identity in self.disagreements:
                entered = [
                    min(x, self.disagreements[identity].number - 1) for x in entered
                ]
            is_ours = min(members) >= 0
            self._communicators[identity] = (
                Communicator(self.names[identity], members, entered)
                if is_ours
                else None
            )
        return self._communicators[identity]

    def _operation(self, rank: int, each: published.Operation) -> Operation:
        call, communicator = str(each.site.call), self._communicator(each.communicator)
        peer = each.peer if each.peer >= ANY else None
        if each.kind == "send":
            return Operation("send", call, communicator, peer, each.tag)
        if each.kind not in _COLLECTIVE_KINDS:
            return Operation("receive", call, communicator, peer, each.tag)
        pattern = call.removeprefix("MPI_").lower().removeprefix("i")
        is_gatherer = pattern in _GATHERING and peer == rank
        return Operation(
            "collective",
            call,
            communicator,
            root=peer,
            sequence=each.number + 1,
            needs_all=is_gatherer or pattern in _SYNCHRONISING,
        )

    def _is_met(self, rank: int, each: published.Operation) -> bool:
        if each.kind == "send" and each.mode == "buffered":
            return True
        if not self.has_exact_counts and each.peer != published.NOBODY:
            return not self._is_quiet and each.kind not in _COLLECTIVE_KINDS
        return self.traffic.is_matched(rank, each)

    def _wait_in(self, rank: int, call: Call) -> Wait | None:
        name = str(call.site.call)
        site = call.site
        caller = site.function or (None if site.file else str(site))
        wait = Wait(rank, name, (), site.file, site.line, function=caller)
        if not call.awaited:
            is_collective = waits_for_ranks(name) and not call.awaits_unknown
            return wait._replace(
                operations=(Operation("unknown", name),) * is_collective
            )
        unmet = [each for each in call.awaited if not self._is_met(rank, each)]
        if any(self._communicator(each.communicator) is None for each in unmet):
            return wait
        if call.awaits_unknown and (call.needs_any or not unmet):
            return wait
        if not unmet or (call.needs_any and len(unmet) < len(call.awaited)):
            return wait if self._is_quiet else None
        # MPI may have buffered a standard send, which is then over though unmatched.
        certain = [x for x in unmet if x.kind != "send" or x.mode == "synchronous"]
        needs_all = bool(certain) and not call.needs_any and self.has_exact_counts
        is_in_doubt = call.awaits_unknown or (
            len(unmet) < len(call.awaited) and not self._is_quiet
        )
        if not certain and is_in_doubt:
            return wait
        operations = tuple(
            self._operation(rank, x) for x in (certain if needs_all else unmet)
        )
        return wait._replace(operations=operations, needs_all=needs_all)

    def wait(self, state: RankState) -> Wait | None:
        """Return what a rank waits or polls for, or ``None`` if that is on its way."""
        return either([self._wait_in(state.rank, call) for call in state.calls])


def either(threads: list[Wait | None]) -> Wait | None:
    """Join the waits of a rank's threads, any of which could release the others."""
    waits = [wait for wait in threads if wait]
    if not waits or waits != threads:
        return None
    if len(waits) == 1:
        return waits[0]
    is_known = all(wait.operations for wait in waits)
    operations = tuple(each for wait in waits for each in wait.operations if is_known)
    return waits[0]._replace(operations=operations, needs_all=False)
