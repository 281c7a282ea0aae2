# cython: wraparound=False
"""The ways with the fewest links, with ties broken as SimGrid's two searches do.

Nothing is computed ahead. A search from one vertex is made when a route needs it, and
kept. A host with a single link needs none of its own: its switch's search serves.
"""

from array import array
from typing import Any

import cython
from cython.cimports.cpython.array import array as c_array

# Source, target, cost, and what stands for the edge in a path.
Edge = tuple[int, int, int, Any]
Numbers = Any  # an array of C longs

MAX_KEPT_ENTRIES = 1 << 25  # over all searches, at 8 bytes each

NONE = cython.declare(cython.long, -1)
FAR = cython.declare(cython.long, 1 << 62)


@cython.cfunc
@cython.inline
def _data(numbers: Any) -> cython.pointer[cython.long]:
    data: cython.pointer[cython.long] = cython.cast(c_array, numbers).data.as_longs
    return data


def _filled(length: int, value: int) -> Numbers:
    return array("l", [value]) * max(length, 1)


@cython.cfunc
@cython.exceptval(check=False)
def _push(
    heap: cython.pointer[cython.long], size: cython.long, key: cython.long
) -> cython.void:
    while size and heap[(size - 1) >> 1] > key:
        heap[size] = heap[(size - 1) >> 1]
        size = (size - 1) >> 1
    heap[size] = key


@cython.cfunc
@cython.exceptval(check=False)
def _pop(heap: cython.pointer[cython.long], size: cython.long) -> cython.long:
    """Remove the least key. ``size`` is the number of keys that will be left."""
    least: cython.long = heap[0]
    hole: cython.long = 0
    child: cython.long = 1
    while child < size:
        child += child + 1 < size and heap[child + 1] < heap[child]
        if heap[size] <= heap[child]:
            break
        heap[hole] = heap[child]
        hole, child = child, 2 * child + 1
    heap[hole] = heap[size]
    return least


@cython.cclass
class ShortestPaths:
    """A graph with positive costs, laid out for searches that start at ``near`` ends.

    The edges of vertex ``v`` are those from ``first[v]`` up to ``first[v + 1]``.
    """

    size: cython.long
    edges: list[Edge]
    labels: list[Any]
    first: Numbers
    near: Numbers
    far: Numbers
    cost: Numbers
    searches: dict[int, Numbers]

    def __init__(self, size: int, edges: list[Edge]) -> None:
        if not all(
            0 <= source < size and 0 <= target < size and cost > 0
            for source, target, cost, _ in edges
        ) or sum([edge[2] for edge in edges], size) >= (1 << 31):
            raise ValueError("expected edges between the vertices, with small costs")
        self.size = size
        self.edges = edges
        laid_out = [edge for edge in self.oriented(edges) if edge[0] != edge[1]]
        laid_out.sort(key=_near_end)
        self.near = array("l", [edge[0] for edge in laid_out])
        self.far = array("l", [edge[1] for edge in laid_out])
        self.cost = array("l", [edge[2] for edge in laid_out])
        self.labels = [edge[3] for edge in laid_out]
        self.first = _filled(size + 1, 0)
        for vertex in self.near:
            self.first[vertex + 1] += 1
        for vertex in range(size):
            self.first[vertex + 1] += self.first[vertex]
        self.searches = {}

    def __reduce__(self) -> tuple[type, tuple[int, list[Edge]]]:
        return type(self), (self.size, self.edges)

    def oriented(self, edges: list[Edge]) -> list[Edge]:
        """Return the edges as this search walks and numbers them."""
        raise NotImplementedError

    def between(self, source: cython.long, target: cython.long) -> list[Any]:
        """Return the edges from one vertex to another: none if there is no way."""
        if not (0 <= source < self.size and 0 <= target < self.size):
            raise IndexError("no such vertex")
        return self.path(source, target)

    @cython.cfunc
    def path(self, source: cython.long, target: cython.long) -> list[Any]:
        raise NotImplementedError

    @cython.cfunc
    def choose_edges(
        self,
        settled: cython.pointer[cython.long],
        count: cython.long,
        distance: cython.pointer[cython.long],
        chosen: cython.pointer[cython.long],
    ) -> cython.void:
        """Revise the edge that each vertex has from the search, if ties call for it."""

    @cython.cfunc
    def search_from(self, start: cython.long) -> cython.pointer[cython.long]:
        """Return an edge for each vertex. It is valid until the next search."""
        kept = self.searches.get(start)
        if kept is None:
            if len(self.searches) * self.size > MAX_KEPT_ENTRIES:
                self.searches.clear()
            kept = self.searches[start] = _filled(self.size, NONE)
            self.search(start, _data(kept))
        return _data(kept)

    @cython.cfunc
    def search(
        self, start: cython.long, chosen: cython.pointer[cython.long]
    ) -> cython.void:
        """Settle vertices by distance, then number; only a gain replaces an edge."""
        scratch = _filled(2 * self.size + len(self.labels) + 1, FAR)
        distance = _data(scratch)
        settled = distance + self.size
        heap = settled + self.size
        first, far, cost = _data(self.first), _data(self.far), _data(self.cost)
        count: cython.long = 0
        waiting: cython.long = 1
        edge: cython.long
        distance[start] = 0
        heap[0] = start
        while waiting:
            waiting -= 1
            key: cython.long = _pop(heap, waiting)
            vertex: cython.long = key & 0x7FFFFFFF
            if key >> 32 > distance[vertex]:
                continue
            settled[count] = vertex
            count += 1
            for edge in range(first[vertex], first[vertex + 1]):
                reach: cython.long = distance[vertex] + cost[edge]
                if reach < distance[far[edge]]:
                    distance[far[edge]] = reach
                    chosen[far[edge]] = edge
                    _push(heap, waiting, reach << 32 | far[edge])
                    waiting += 1
        self.choose_edges(settled, count, distance, chosen)

    @cython.cfunc
    def only_edge(self, vertex: cython.long) -> cython.long:
        first = _data(self.first)
        return int(first[vertex]) if first[vertex + 1] == first[vertex] + 1 else NONE


def _near_end(edge: Edge) -> int:
    return edge[0]


@cython.cclass
class Dijkstra(ShortestPaths):
    """Searches from the source, with vertices in the order that edges mention them."""

    numbers: dict[int, int]

    def oriented(self, edges: list[Edge]) -> list[Edge]:
        mentioned = [vertex for edge in edges for vertex in edge[:2]]
        ordered = dict.fromkeys([*mentioned, *range(self.size)])
        numbers = self.numbers = {vertex: n for n, vertex in enumerate(ordered)}
        return [(numbers[a], numbers[b], cost, label) for a, b, cost, label in edges]

    @cython.cfunc
    def path(self, source: cython.long, target: cython.long) -> list[Any]:
        source, target = self.numbers[source], self.numbers[target]
        only: cython.long = self.only_edge(source)
        if only != NONE:
            source = _data(self.far)[only]
        chosen = self.search_from(source)
        path = []
        while target != source:
            if chosen[target] == NONE:
                return []
            path.append(self.labels[chosen[target]])
            target = _data(self.near)[chosen[target]]
        if only != NONE:
            path.append(self.labels[only])
        path.reverse()
        return path


@cython.cclass
class Floyd(ShortestPaths):
    """Gives the paths of Floyd and Warshall's algorithm, without its cubic cost.

    That algorithm tries each vertex in turn as a stop, and keeps the first shortest
    path that it finds: the one whose highest stop is lowest. The path's last edge is
    the last edge from that stop. One search backwards from a target finds that edge
    for every source.
    """

    def oriented(self, edges: list[Edge]) -> list[Edge]:
        return [(target, source, cost, label) for source, target, cost, label in edges]

    @cython.cfunc
    def choose_edges(
        self,
        settled: cython.pointer[cython.long],
        count: cython.long,
        distance: cython.pointer[cython.long],
        chosen: cython.pointer[cython.long],
    ) -> cython.void:
        stops = _filled(self.size, FAR)
        highest_stop = _data(stops)
        first, far, cost = _data(self.first), _data(self.far), _data(self.cost)
        turn: cython.long
        edge: cython.long
        for turn in range(count):
            vertex: cython.long = settled[turn]
            stop: cython.long = NONE
            if turn:
                if highest_stop[vertex] != NONE:
                    chosen[vertex] = chosen[highest_stop[vertex]]
                stop = max(vertex, highest_stop[vertex])
            for edge in range(first[vertex], first[vertex + 1]):
                if distance[vertex] + cost[edge] == distance[far[edge]]:
                    highest_stop[far[edge]] = min(highest_stop[far[edge]], stop)

    @cython.cfunc
    def path(self, source: cython.long, target: cython.long) -> list[Any]:
        path: list[Any] = []
        while target != source:
            edge: cython.long = NONE if path else self.only_edge(target)
            if edge == NONE:
                edge = self.search_from(target)[source]
            if edge == NONE:
                return []
            path.append(self.labels[edge])
            target = _data(self.far)[edge]
        path.reverse()
        return path
