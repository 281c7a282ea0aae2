"""Decide which ranks a stuck job is waiting for.

Each blocked rank points at the ranks that could release it. A wildcard receive
needs any one of them and a collective needs all, so a cycle alone proves nothing:
we keep removing ranks that can still be released, and report those that remain.
Whatever is unknown counts as able to go on, so a deadlock is never a guess.

Once nothing is in transit, more can be said: a rank whose peer is unknown needs at
least one other rank, just as a wildcard receiver does.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from rankscope.ranks import RankSet

ANY = -1  # a wildcard source or tag
WORLD = "MPI_COMM_WORLD"


class Communicator(NamedTuple):
    name: str  # distinct within a job
    members: Sequence[int]  # world ranks
    entered: Sequence[int] | None = None  # how many collectives each member has begun


class Operation(NamedTuple):
    """One thing that must complete. ``None`` always means unknown."""

    role: Literal["send", "receive", "collective", "unknown"]
    call: str
    communicator: Communicator | None = None
    peer: int | None = None  # a world rank; in a collective, one that it waits for
    tag: int | None = None
    root: int | None = None
    sequence: int | None = None  # a collective's number on its communicator, from 1
    needs_all: bool = True  # false if a collective may end with some members absent


class Wait(NamedTuple):
    """A rank that is blocked in a call. With no operations, what for is unknown."""

    rank: int
    call: str
    operations: tuple[Operation, ...] = ()
    file: str | None = None
    line: int | None = None
    needs_all: bool = True  # false in MPI_Waitany and MPI_Waitsome
    function: str | None = None  # the caller, or else its module and address


class Verdict(NamedTuple):
    kind: Literal["deadlock", "waiting", "progressing", "unknown"]
    cause: Literal["cycle", "mismatch", "gone", "outside", "polling"] | None
    at_fault: RankSet
    """The ranks to look at first."""
    stuck: RankSet
    """The ranks that nothing can release."""
    waits: Sequence[Wait]


class _Need:
    """The ranks that an operation waits for. Equal operations share one."""

    __slots__ = ("any_one", "is_vague", "ranks")

    def __init__(
        self, ranks: Sequence[int], any_one: bool = False, is_vague: bool = False
    ) -> None:
        self.ranks = ranks
        self.any_one = any_one
        self.is_vague = is_vague  # It points at everybody, which blames nobody.


type _Node = int | _Need
type _Graph = Mapping[_Node, Sequence[_Node]]
type _Cause = Literal["cycle", "mismatch", "gone"]


def analyse(
    waits: Sequence[Wait], outside: RankSet, gone: RankSet, at_rest: int = 0
) -> Verdict:
    """Judge a job by its blocked ranks, those outside MPI, and those that have ended.

    A rank in none of the three is taken to be able to go on. One that both waits and
    is gone is in ``MPI_Finalize``. ``at_rest`` is the number of ranks, and is given
    only if no message is in transit.
    """
    gone_ranks = set(gone)
    by_rank = {wait.rank: wait for wait in waits if wait.rank not in gone_ranks}
    finalising = {wait.rank for wait in waits} - by_rank.keys()
    needs = Needs(by_rank.values(), at_rest)
    graph: dict[_Node, Sequence[_Node]] = {}
    has_unknowns = False
    for wait in by_rank.values():
        found = [needs.of(wait.rank, operation) for operation in wait.operations]
        has_unknowns |= not found or None in found
        known = [need or _Need(()) for need in found]
        graph[wait.rank] = list(dict.fromkeys(known))
        graph.update((need, need.ranks) for need in known)

    held = _never_released(graph, by_rank, gone_ranks)
    stuck = RankSet(rank for rank in by_rank if rank in held)
    if stuck:
        cause, at_fault = _blame(
            _restricted(graph, held | gone_ranks), by_rank, finalising
        )
        return Verdict("deadlock", cause, at_fault, stuck, waits)
    needed = outside & RankSet(
        rank for node in graph if isinstance(node, _Need) for rank in node.ranks
    )
    if not needed and (has_unknowns or finalising):
        needed = outside
    if needed:
        return Verdict("waiting", "outside", needed, stuck, waits)
    return Verdict(
        "unknown" if has_unknowns else "progressing", None, stuck, stuck, waits
    )


def _instance(operation: Operation) -> Hashable:
    """Return what is equal for all ranks that are in the same collective call."""
    name = operation.communicator and operation.communicator.name
    return name, operation.sequence, operation.call, operation.root


class Needs:
    def __init__(self, waits: Iterable[Wait], at_rest: int) -> None:
        self._anyone = _Need(range(at_rest), True, True) if at_rest else None
        self._shared: dict[Hashable, _Need] = {}
        self._present: dict[Hashable, set[int]] = defaultdict(set)
        self._at: dict[Hashable, set[int]] = defaultdict(set)
        self._messages: dict[Hashable, list[Operation]] = defaultdict(list)
        self._in_doubt: set[int] = set()  # Some of their operations may be over.
        for wait in waits:
            if len(wait.operations) > 1 and not wait.needs_all:
                self._in_doubt.add(wait.rank)
            for operation in wait.operations:
                if operation.role != "collective":
                    key = operation.role, wait.rank, operation.peer
                    self._messages[key].append(operation)
                elif operation.communicator is not None:
                    self._present[_instance(operation)].add(wait.rank)
                    self._at[operation.communicator.name, operation.sequence].add(
                        wait.rank
                    )

    def of(self, rank: int, operation: Operation) -> _Need | None:
        """Return whom an operation waits for: nobody, if it is under way."""
        communicator, peer = operation.communicator, operation.peer
        if operation.role == "collective":
            return self._absentees(operation) if communicator else self._anyone
        if peer is not None and peer != ANY:
            return _Need(() if self._is_matched(rank, peer, operation) else (peer,))
        if communicator is None or (peer is None and not self._anyone):
            return self._anyone
        # A send that this receive matches needs nobody, and so releases it.
        return self._shared.setdefault(
            communicator.name, _Need(communicator.members, True, True)
        )

    def _is_matched(self, rank: int, peer: int, operation: Operation) -> bool:
        """At rest only a sure match counts: its message may be being packed."""
        role = "receive" if operation.role == "send" else "send"
        is_at_rest = self._anyone is not None
        if is_at_rest and peer != rank and {rank, peer} & self._in_doubt:
            return False
        return any(
            _may_match(operation, other)
            and (not is_at_rest or _is_known(operation, other))
            for target in (rank, ANY, None)
            for other in self._messages.get((role, peer, target), ())
        )

    def _absentees(self, operation: Operation) -> _Need | None:
        communicator, sequence = operation.communicator, operation.sequence
        if communicator is None or not (sequence or self._anyone):
            return (
                None  # The absent may have left it already, with its data in transit.
            )
        key = _instance(operation), operation.needs_all
        if key not in self._shared:
            absent = set(communicator.members) - self._present[key[0]]
            if communicator.entered is not None and sequence is not None:
                counts = zip(communicator.members, communicator.entered, strict=True)
                begun = {rank for rank, count in counts if count >= sequence}
                absent -= begun - self._at[communicator.name, sequence]
            self._shared[key] = _Need(sorted(absent), not operation.needs_all)
        if not self._shared[key].ranks and operation.peer is not None:
            return _Need((operation.peer,))
        return self._shared[key]


def _is_known(*messages: Operation) -> bool:
    return all(None not in (x.communicator, x.peer, x.tag) for x in messages)


def _may_match(one: Operation, other: Operation) -> bool:
    tags = {one.tag, other.tag} - {None, ANY}
    names = {side.communicator.name for side in (one, other) if side.communicator}
    return len(tags) < 2 and len(names) < 2


def _reversed(graph: _Graph) -> _Graph:
    sources: dict[_Node, list[_Node]] = defaultdict(list)
    for node, targets in graph.items():
        for target in targets:
            sources[target].append(node)
    return sources


def _restricted(graph: _Graph, nodes: set[_Node]) -> _Graph:
    return {
        node: [target for target in targets if target in nodes]
        for node, targets in graph.items()
        if node in nodes
    }


def _never_released(
    graph: _Graph, waits: Mapping[int, Wait], gone: set[int]
) -> set[_Node]:
    lacking = {}
    for node, targets in graph.items():
        any_one = node.any_one if isinstance(node, _Need) else not waits[node].needs_all
        lacking[node] = min(len(targets), 1) if any_one else len(targets)
    dependants = _reversed(graph)
    free = [node for node in {*graph, *dependants} - gone if not lacking.get(node)]
    while free:
        for node in dependants.get(free.pop(), ()):
            lacking[node] -= 1
            if lacking[node] == 0:
                free.append(node)
    return {node for node, count in lacking.items() if count > 0}


def _reach(graph: _Graph, start: _Node, seen: set[_Node]) -> set[_Node]:
    seen.add(start)
    frontier = [start]
    while frontier:
        new = [node for node in graph.get(frontier.pop(), ()) if node not in seen]
        seen.update(new)
        frontier += new
    return seen


def _knots(graph: _Graph) -> list[set[_Node]]:
    """Return the strongly connected components that point at nothing else.

    Of the searches that it takes to cover the reversed graph, the last starts in one.
    """
    backwards = _reversed(graph)
    order: Iterable[_Node] = [*graph, *backwards]
    for _ in range(2):
        seen: set[_Node] = set()
        starts = [
            node for node in order if node not in seen and _reach(backwards, node, seen)
        ]
        order = reversed(starts)
    return [_reach(graph, start, set()) for start in starts]


def _blame(
    graph: _Graph, waits: Mapping[int, Wait], finalising: set[int]
) -> tuple[_Cause, RankSet]:
    waiters = _reversed(graph)
    graph = {
        node: [x for x in targets if x not in finalising]
        if isinstance(node, _Need) and _excuses(node, len(waiters[node]), finalising)
        else targets
        for node, targets in graph.items()
    }
    causes: set[_Cause] = set()
    at_fault: list[_Node] = []
    for knot in _knots(graph):
        ranks = [node for node in knot if isinstance(node, int)]
        majority = _majority([waits[rank] for rank in ranks if rank in waits])
        if not ranks:  # A few are in a collective, and the rest in MPI_Finalize.
            causes.add("mismatch")
            at_fault += waiters[knot.pop()]
        elif majority is not None:
            odd = [rank for rank in ranks if rank not in majority]
            is_lagging = _may_only_lag([waits[rank] for rank in odd])
            causes.add("cycle" if is_lagging else "mismatch")
            at_fault += odd
        else:
            causes.add("cycle" if len(knot) > 1 else "gone")
            named = {x for x in knot if isinstance(x, int) or not x.is_vague}
            for core in _knots(_restricted(graph, named)) if named < knot else [knot]:
                at_fault += core
    order: tuple[_Cause, ...] = "mismatch", "cycle", "gone"
    cause = min(causes, key=order.index)
    if cause == "cycle":  # A rank that has ended meanwhile is no part of it.
        at_fault = [node for node in at_fault if node in waits]
    return cause, RankSet(x for x in at_fault if isinstance(x, int))


def _excuses(need: _Need, waiters: int, finalising: set[int]) -> bool:
    """Whether ranks in ``MPI_Finalize`` are victims of a need, and not its cause."""
    ended = sum(rank in finalising for rank in need.ranks)
    if ended == len(need.ranks) and not need.is_vague:
        return ended > waiters
    return need.any_one


def _may_only_lag(odd: list[Wait]) -> bool:
    """Whether the others may have left a collective that waits for one of these."""
    operations = [each for wait in odd for each in wait.operations]
    collectives = [each for each in operations if each.role == "collective"]
    is_uncounted = all(each.sequence is None for each in collectives)
    return is_uncounted and 0 < len(collectives) < len(operations)


def _majority(waits: list[Wait]) -> set[int] | None:
    """If ranks disagree on a collective, return the most that agree; none in a tie."""
    calls: dict[Hashable, Counter[Hashable]] = defaultdict(Counter)
    ranks = defaultdict(set)
    for wait in waits:
        for operation in wait.operations:
            if operation.role == "collective" and operation.communicator is not None:
                position = operation.communicator.name, operation.sequence
                calls[position][_instance(operation)] += 1
                ranks[_instance(operation)].add(wait.rank)
    for votes in calls.values():
        if len(votes) > 1:
            (first, most), (_, next_most) = votes.most_common(2)
            return ranks[first] if most > next_most else set()
    return None
