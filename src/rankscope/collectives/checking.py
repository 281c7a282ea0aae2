"""Put one algorithm through the proof, for many calls or for one to draw."""

import random
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from rankscope.collectives.follower import Flaw
from rankscope.collectives.planner import SELECTOR_KEY, Planner
from rankscope.collectives.proof import Message, follow
from rankscope.collectives.registry import find
from rankscope.errors import InputError
from rankscope.trace.collective import Collective
from rankscope.units import counted

MAX_RANKS = 256  # the proof's memory grows with the square
ROOTED = ("bcast", "reduce", "gather", "gatherv", "scatter", "scatterv")
_UNEQUAL = ("gatherv", "scatterv", "allgatherv", "alltoallv", "reduce_scatter")


class Case(NamedTuple):
    """One call. With a ``seed``, blocks that may differ have up to ``elements``."""

    operation: str
    hosts: tuple[int, ...]
    elements: int
    type_size: int = 1
    root: int = 0
    seed: int | None = None

    def calls(self) -> list[Collective]:
        """Return each rank's arguments, with only those that MPI lets it know."""
        size = len(self.hosts)
        rng = random.Random(self.seed)

        def counts() -> tuple[int, ...]:
            if self.seed is None:
                return (self.elements,) * size
            return tuple(
                rng.choice((0, self.elements, rng.randint(0, self.elements)))
                for _ in range(size)
            )

        count, type_size = self.elements, self.type_size
        base = Collective(self.operation, self.root, count, count, type_size, type_size)
        if self.operation not in _UNEQUAL:
            return [base] * size
        if self.operation == "alltoallv":
            sent = [counts() for _ in range(size)]
            return [
                base._replace(send_counts=row, recv_counts=column)
                for row, column in zip(sent, zip(*sent, strict=True), strict=True)
            ]
        blocks = counts()
        calls = [base._replace(send_count=own, recv_count=own) for own in blocks]
        for rank, call in enumerate(calls):
            if rank == self.root and self.operation == "scatterv":
                calls[rank] = call._replace(send_counts=blocks)
            elif rank == self.root or self.operation not in ROOTED:
                calls[rank] = call._replace(recv_counts=blocks)
        return calls

    def __str__(self) -> str:
        ranks, hosts = len(self.hosts), len(set(self.hosts))
        parts = [f"{counted(ranks, 'rank')} on {counted(hosts, 'host')}"]
        if self.operation in ROOTED:
            parts.append(f"root {self.root}")
        if self.operation != "barrier":
            is_unequal = self.seed is not None and self.operation in _UNEQUAL
            amount = f"{'up to ' * is_unequal}{self.elements}"
            parts.append(f"count {amount} of {self.type_size}-byte elements")
        return ", ".join(parts)


class Verdict(NamedTuple):
    operation: str
    name: str
    cases: int  # how many were followed
    flaw: str | None = None  # the first one found
    case: Case | None = None  # the call that shows it


class Rounds(NamedTuple):
    """The messages of one call."""

    name: str
    case: Case
    messages: list[Message]
    used: dict[str, set[str]]
    fallbacks: list[str]


def _planner(operation: str, name: str, options: Mapping[str, str] | None) -> Planner:
    find(operation, name)
    return Planner({**(options or {}), f"smpi/{operation}": name})


def check_size(size: int) -> int:
    if not 1 <= size <= MAX_RANKS:
        cause = f"cannot follow a collective on {size} ranks"
        raise InputError(cause, f"Give a rank count from 1 to {MAX_RANKS}.")
    return size


def cases_for(operation: str, size: int) -> Iterator[Case]:
    """Yield calls on ``size`` ranks: each root, short and long vectors, any hosts."""
    rng = random.Random(size)
    counts = [1, size, 3 * size + 1, 0, 1500, 5000, rng.randrange(1 << 17)]
    roots = size if operation in ROOTED else 1
    for index in range(max(roots, len(counts))):
        per_host = rng.choice((1, 2, 3, 4, size))
        hosts = [rank // per_host for rank in range(size)]
        if rng.random() < 0.5:
            rng.shuffle(hosts)
        count = counts[index] if index < len(counts) else rng.choice(counts[:3])
        seed = rng.randrange(1 << 30) if index % 2 == 0 else None
        yield Case(
            operation, tuple(hosts), count, rng.choice((1, 4, 8)), index % roots, seed
        )


def check(
    operation: str,
    name: str,
    sizes: Iterable[int] = range(1, 41),
    options: Mapping[str, str] | None = None,
) -> Verdict:
    """Prove an algorithm on each rank count, and stop at its first flaw."""
    planner = _planner(operation, name, options)
    sizes = list(map(check_size, sizes))
    followed = 0
    for size in sizes:
        for case in cases_for(operation, size):
            followed += 1
            try:
                follow(planner, case.calls(), case.hosts)
            except Flaw as flaw:
                return Verdict(operation, name, followed, str(flaw), case)
    return Verdict(operation, name, followed)


def rounds(
    name: str | None, case: Case, options: Mapping[str, str] | None = None
) -> Rounds:
    """Return the messages of one call. With no ``name``, the options choose."""
    options = options or {}
    name = name or options.get(f"smpi/{case.operation}")
    name = name or options.get(SELECTOR_KEY, "default")
    planner = _planner(case.operation, name, options)
    size = len(case.hosts)
    check_size(size)
    if case.root != 0 and case.operation not in ROOTED:
        raise InputError(f"{case.operation} has no root", "Leave the root out.")
    if not 0 <= case.root < size:
        cause = f"the root {case.root} is not among the {size} ranks"
        raise InputError(cause, f"Give a root from 0 to {size - 1}.")
    try:
        messages = sorted(follow(planner, case.calls(), case.hosts))
    except Flaw as flaw:
        cause = f"{case.operation} {name} is wrong: {flaw}"
        raise InputError(cause, f"This is on {case}.") from None
    return Rounds(name, case, messages, planner.used, planner.fallbacks)
