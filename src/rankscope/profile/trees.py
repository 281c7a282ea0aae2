"""The top-down and bottom-up views. A node finds its children on demand."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from rankscope.profile import costs
from rankscope.profile.call_paths import MPI, PARTIAL_ROOT, CallPath
from rankscope.profile.capture import STATEMENT, Scope
from rankscope.profile.costs import Row
from rankscope.profile.model import Profile

_INWARD, _OUTWARD = 1, -1
HOT_SHARE = 1 / 3


class _Member(NamedTuple):
    """A path that goes through a node, where it does, and if that is exclusive cost."""

    path: CallPath
    at: int
    is_own: bool


# A scope, and the statement of the call between it and its parent in the tree.
type _Edge = tuple[int, int | None]


class Node:
    """A scope in one context. ``children`` are sorted, the costliest first."""

    def __init__(
        self, profile: Profile, edge: _Edge, members: list[_Member], direction: int
    ) -> None:
        self._profile, self._members, self._direction = profile, members, direction
        self._number, call = edge
        self.scope = profile.scopes[self._number]
        self.call: Scope | None = None if call is None else profile.scopes[call]
        """The statement that makes the call between this node and its parent."""
        self._tally = sum(member.path.tally for member in members)
        self.samples = costs.total(self._tally)
        self.share = profile.scale.fraction(self._tally)

    @cached_property
    def row(self) -> Row:
        own = sum(member.path.tally for member in self._members if member.is_own)
        return self._profile.row(self._number, self._tally, own)

    @property
    def is_mpi_call(self) -> bool:
        return self.scope.module == MPI

    def seconds_by_rank(self) -> dict[int, float]:
        return self._profile.scale.seconds(self._tally)

    @cached_property
    def children(self) -> list[Node]:
        scopes, step = self._profile.scopes, self._direction
        groups: dict[_Edge, list[_Member]] = {}
        for path, at, is_own in self._members:
            at, call, last = at + step, None, len(path.scopes) - 1
            if 0 <= at < last and scopes[path.scopes[at]].kind == STATEMENT:
                at, call = at + step, path.scopes[at]
            if 0 <= at <= last:
                member = _Member(path, at, at in path.own if step > 0 else is_own)
                groups.setdefault((path.scopes[at], call), []).append(member)
        return _nodes(self._profile, groups, step)

    def __repr__(self) -> str:
        return f"<{self.scope.kind} {self.scope.name}: {self.samples} samples>"


def _nodes(
    profile: Profile, groups: dict[_Edge, list[_Member]], direction: int
) -> list[Node]:
    nodes = [Node(profile, *group, direction) for group in groups.items()]
    return sorted(nodes, key=lambda x: (-x.samples, x.scope.name, x.scope.line or 0))


def top_down(profile: Profile) -> list[Node]:
    """Return the roots of the calling contexts: ``main`` and the threads' starts."""
    groups: dict[_Edge, list[_Member]] = {}
    for path in profile.paths:
        member = _Member(path, 0, 0 in path.own)
        groups.setdefault((path.scopes[0], None), []).append(member)
    return _nodes(profile, groups, _INWARD)


def bottom_up(profile: Profile) -> list[Node]:
    """Return each procedure, loop and inlined function, by exclusive cost.

    Beneath each, its cost is divided among its callers. Recursion counts once, at the
    outermost instance.
    """
    groups: dict[_Edge, list[_Member]] = {}
    for path in profile.paths:
        own = {path.scopes[at] for at in path.own}
        outermost = {x: at for at, x in reversed(list(enumerate(path.scopes)))}
        for number, at in outermost.items():
            scope = profile.scopes[number]
            if scope.kind != STATEMENT and scope != PARTIAL_ROOT:
                member = _Member(path, at, number in own)
                groups.setdefault((number, None), []).append(member)
    nodes = _nodes(profile, groups, _OUTWARD)
    return sorted(nodes, key=lambda node: -node.row.exclusive)


def hot_path(roots: Iterable[Node], share: float = HOT_SHARE) -> list[Node]:
    """Follow the costliest child while it has ``share`` of its parent, down to MPI."""
    path = sorted(roots, key=lambda node: -node.samples)[:1]
    while path and path[-1].children and not path[-1].is_mpi_call:
        if (child := path[-1].children[0]).samples < share * path[-1].samples:
            break
        path.append(child)
    return path
