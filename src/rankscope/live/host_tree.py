"""The small tree that each host makes of its ranks, and the merging of many of them.

A host lists its frames once, and its classes as indexes into that list. Ranks travel
as plain numbers: a ``RankSet`` is as wide as the whole job, so one is made only for
each class of the result.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from rankscope.live.model import MAIN_THREAD, Frame, StackClass, Variable
from rankscope.live.problems import Failure, Problem, grouped
from rankscope.ranks import RankSet

# The frame's index, whether it is an argument, its type and its name; then its value.
type VariableKey = tuple[int, bool, str, str]
type Values = dict[VariableKey, dict[str, list[int]]]


class ThreadStack(NamedTuple):
    """One thread of one rank. Its fields are those of ``StackClass``."""

    frames: tuple[Frame, ...]
    complete: bool = True
    motion: str | None = None
    thread: int | None = MAIN_THREAD
    idle: bool = False


class HostTree:
    def __init__(self) -> None:
        self._classes: dict[tuple[ThreadStack, int], tuple[list[int], Values]] = {}
        self._failures: dict[Failure, list[int]] = {}

    def add(
        self, rank: int, threads: list[tuple[ThreadStack, dict[VariableKey, str]]]
    ) -> None:
        """Add all the threads of a rank, each with the values of its variables."""
        repeats = Counter(stack for stack, _ in threads)
        for stack, variables in threads:
            ranks, values = self._classes.setdefault((stack, repeats[stack]), ([], {}))
            ranks.append(rank)
            for key, value in variables.items():
                values.setdefault(key, {}).setdefault(value, []).append(rank)

    def note(self, rank: int, failure: Failure) -> None:
        self._failures.setdefault(failure, []).append(rank)

    def to_json(self) -> dict[str, Any]:
        indexes: dict[Frame, int] = {}
        classes = [
            [
                [indexes.setdefault(frame, len(indexes)) for frame in stack.frames],
                [*stack[1:], repeats],
                ranks,
                [[*key, seen] for key, seen in values.items()],
            ]
            for (stack, repeats), (ranks, values) in self._classes.items()
        ]
        failures = [[*failure, ranks] for failure, ranks in self._failures.items()]
        return {"frames": list(indexes), "classes": classes, "failures": failures}


def merge_hosts(
    trees: Iterable[tuple[str, dict[str, Any]]],
) -> tuple[list[StackClass], list[Problem]]:
    """Return the classes, by lowest rank, and the problems of named hosts' trees."""
    indexes: dict[tuple[Any, ...], int] = {}
    merged: dict[tuple[Any, ...], tuple[list[int], Values]] = {}
    failures = []
    for host, tree in trees:
        renumbered = [
            indexes.setdefault(tuple(x), len(indexes)) for x in tree["frames"]
        ]
        renumber = renumbered.__getitem__
        for path, traits, ranks, variables in tree["classes"]:
            key = (tuple(map(renumber, path)), *traits)
            if key not in merged:
                merged[key] = [], {}
            members, values = merged[key]
            members += ranks
            for *variable, seen in variables:
                known = values.setdefault(tuple(variable), {})
                for value, holders in seen.items():
                    known.setdefault(value, []).extend(holders)
        failures += [(host, x, Failure(*failure)) for *failure, x in tree["failures"]]
    frames = [Frame(*fields) for fields in indexes]
    classes = [
        StackClass(RankSet(ranks), tuple(frames[i] for i in path), *traits)._replace(
            variables=tuple(
                Variable(*key, {value: RankSet(x) for value, x in seen.items()})
                for key, seen in values.items()
            )
        )
        for (path, *traits), (ranks, values) in merged.items()
    ]
    return sorted(classes, key=lambda each: each.ranks.lowest), grouped(failures)
