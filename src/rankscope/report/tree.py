"""Merge paths into a tree, walk it, and draw it. Depth is no limit: nothing recurses.

roots = merge([(["main", "solve"], 3), (["main", "save"], 1)], operator.add)
for visit in walk(roots, order=lambda node: -node.value):
    print(guides(visit) + visit.node.key, visit.node.value)
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

_LONGEST_CYCLE = 12


class Node[K: Hashable, V]:
    """``value`` sums the paths through a node, and ``own`` those that end in it."""

    __slots__ = ("children", "key", "own", "value")

    def __init__(self, key: K, value: V) -> None:
        self.key = key
        self.value = value
        self.own: V | None = None
        self.children: dict[K, Node[K, V]] = {}


def merge[K: Hashable, V](
    paths: Iterable[tuple[Sequence[K], V]], add: Callable[[V, V], V]
) -> list[Node[K, V]]:
    """Return the roots of the tree in which paths share their common beginnings."""
    roots: dict[K, Node[K, V]] = {}
    for path, value in paths:
        level, node = roots, None
        for key in path:
            node = level.get(key)
            if node is None:
                node = level[key] = Node(key, value)
            else:
                node.value = add(node.value, value)
            level = node.children
        if node is not None:
            node.own = value if node.own is None else add(node.own, value)
    return list(roots.values())


class Visit[N]:
    """A node, and where it stands among those that are walked."""

    __slots__ = ("depth", "is_last", "is_only", "node", "parent")

    def __init__(
        self, node: N, parent: Visit[N] | None, is_last: bool, is_only: bool
    ) -> None:
        self.node = node
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.is_last = is_last
        self.is_only = is_only


def _own_children(node: Any) -> Any:
    return node.children.values()


def walk[N](
    roots: Iterable[N],
    order: Callable[[N], Any] | None = None,
    children: Callable[[N], Iterable[N]] = _own_children,
) -> Iterator[Visit[N]]:
    """Visit each node before its children, and siblings in ``order``.

    Any kind of tree will do, given ``children``, which is also the place to prune.
    """
    pending: list[Visit[N]] = []

    def push(nodes: Iterable[N], parent: Visit[N] | None) -> None:
        level = sorted(nodes, key=order) if order else list(nodes)
        for index, node in enumerate(reversed(level)):
            pending.append(Visit(node, parent, index == 0, len(level) == 1))

    push(roots, None)
    while pending:
        visit = pending.pop()
        yield visit
        push(children(visit.node), visit)


def guides[N](visit: Visit[N]) -> str:
    """Return the lines that lead to a node, such as ``│  └─ ``. Roots have none."""
    if visit.parent is None:
        return ""
    pieces = ["└─ " if visit.is_last else "├─ "]
    above = visit.parent
    while above.parent is not None:
        pieces.append("   " if above.is_last else "│  ")
        above = above.parent
    return "".join(reversed(pieces))


class Run(NamedTuple):
    """``times`` consecutive copies of the ``length`` keys that begin at ``start``."""

    start: int
    length: int
    times: int


def runs(keys: Sequence[Hashable], least: int = 4) -> Iterator[Run]:
    """Cut a path into single keys and cycles that repeat ``least`` times or more."""
    start = 0
    while start < len(keys):
        best = Run(start, 1, 1)
        for length in range(1, min(_LONGEST_CYCLE, (len(keys) - start) // least) + 1):
            end = start + length
            while end < len(keys) and keys[end] == keys[end - length]:
                end += 1
            times = (end - start) // length
            if times >= least and times * length > best.times * best.length:
                best = Run(start, length, times)
                if times > _LONGEST_CYCLE:
                    break  # No longer cycle can be anything but a multiple of this one.
        yield best
        start += best.times * best.length
