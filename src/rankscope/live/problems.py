"""What a partial answer lacks, and why."""

from collections.abc import Iterable
from typing import Any, NamedTuple

lazy from ClusterShell.NodeSet import NodeSet, NodeSetException

from rankscope.errors import RankscopeError
from rankscope.ranks import RankSet


class Failure(NamedTuple):
    """Why something is missing, worded to follow "ranks 0-3: ", and what would help."""

    cause: str
    remedy: str = ""


class Problem(NamedTuple):
    ranks: RankSet
    hosts: tuple[str, ...]
    cause: str
    remedy: str = ""

    def __str__(self) -> str:
        subjects = [self.ranks.phrase()] if self.ranks else []
        subjects += [fold_hosts(self.hosts)] if self.hosts else []
        return str(RankscopeError(self.cause, self.remedy, " on ".join(subjects)))

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"ranks": str(self.ranks), "hosts": list(self.hosts)}


def fold_hosts(hosts: Iterable[str]) -> str:
    """Return ``node[01-02]`` for ``node01`` and ``node02``."""
    names = sorted(set(hosts))
    if len(names) < 2:
        return "".join(names)
    try:
        return str(NodeSet.fromlist(names))
    except NodeSetException:
        return ",".join(names)


def grouped(failures: Iterable[tuple[str, Iterable[int], Failure]]) -> list[Problem]:
    """Make one problem of each kind of failure, given its host and its ranks."""
    groups: dict[Failure, tuple[list[int], set[str]]] = {}
    for host, ranks, failure in failures:
        members, hosts = groups.setdefault(failure, ([], set()))
        members += ranks
        hosts.add(host)
    return [
        Problem(RankSet(ranks), tuple(sorted(hosts - {""})), *failure)
        for failure, (ranks, hosts) in groups.items()
    ]


def as_error(problems: list[Problem]) -> RankscopeError:
    """Return the error for an answer of which nothing is left."""
    first, *others = map(str, problems)
    headline, *advice = first.split("\n  ")
    return RankscopeError(headline, "\n".join([*advice, *others]))
