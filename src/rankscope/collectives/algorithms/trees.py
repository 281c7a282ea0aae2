"""The shapes of trees.

A shape takes a node, counted from the root, and the number of nodes. It returns the
node's parents (one, or none for the root) and its children.
"""

from collections.abc import Callable

from rankscope.collectives.schedule import Schedule

type Links = tuple[list[int], list[int]]


def links(comm: Schedule, shape: Callable[..., Links], *options: int) -> Links:
    """Return the ranks of this rank's parents and children in a tree at the root."""
    parents, children = shape(comm.relative_rank, comm.size, *options)
    if comm.root == 0:
        return parents, children
    return list(map(comm.absolute, parents)), list(map(comm.absolute, children))


def knomial(node: int, size: int, radix: int = 2) -> Links:
    """The parent is the node with its lowest digit cleared. Near children are first."""
    children: list[int] = []
    weight = 1
    while weight < size:
        digit = node // weight % radix
        if digit:
            return [node - digit * weight], children
        children += range(node + weight, min(node + weight * radix, size), weight)
        weight *= radix
    return [], children


def binomial_subtree(node: int, size: int) -> int:
    """Count the nodes from ``node`` down in a binomial tree; they are consecutive."""
    return min(node & -node or size, size - node)


def nary(node: int, size: int, arity: int) -> Links:
    """A heap, filled level by level. With an arity of 1 it is a chain."""
    first = arity * node + 1
    parents = [(node - 1) // arity] if node else []
    return parents, list(range(first, min(first + arity, size)))


def interleaved_binary(node: int, size: int) -> Links:
    """Open MPI's binary tree, with odd nodes on one side and even ones on the other."""
    width = 1 << (node + 1).bit_length() - 1  # of the node's level
    above = width // 2
    parents = [above - 1 + (node + 1) % above] if node else []
    return parents, [n for n in (node + width, node + 2 * width) if n < size]


def in_order_binary(node: int, size: int) -> Links:
    """A binary tree whose subtrees are ranges, each below its last node."""
    parents: list[int] = []
    first, top = 0, size - 1
    while True:
        middle = first + (top - first + 1) // 2
        if node == top:
            halves = ((middle, top), (first, middle))
            return parents, [stop - 1 for start, stop in halves if start < stop]
        parents = [top]
        first, top = (middle, top - 1) if node >= middle else (first, middle - 1)


def chains(node: int, size: int, number: int) -> Links:
    """``number`` chains of nearly equal length hang from the root."""
    number = min(number, size - 1)
    heads = [1 + even_cut(size - 1, number, chain) for chain in range(number)]
    if node == 0:
        return [], heads
    is_tail = node + 1 == size or node + 1 in heads
    return [0 if node in heads else node - 1], [] if is_tail else [node + 1]


def even_cut(total: int, parts: int, index: int) -> int:
    """Return where a part starts, if the first parts take one more each."""
    return index * (total // parts) + min(index, total % parts)
