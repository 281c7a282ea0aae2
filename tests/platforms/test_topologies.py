"""Routes where SimGrid is no guide, and its two searches at sizes full of ties."""

import heapq
import math
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankscope.platform.shapes import KINDS, make_topology, parameters_for
from rankscope.platform.shortest_paths import Dijkstra, Floyd
from rankscope.platform.topologies import Dragonfly, FatTree, Flat, Torus


def numbers(length, most):
    return st.lists(st.integers(1, most), min_size=length, max_size=length)


topologies = st.one_of(
    st.builds(Flat, st.integers(1, 9)),
    st.integers(1, 4).flatmap(lambda n: st.builds(Torus, numbers(n, 6))),
    st.integers(1, 4).flatmap(lambda n: st.builds(FatTree, *[numbers(n, 3)] * 3)),
    st.builds(Dragonfly, numbers(4, 6), numbers(3, 3)),
)


def nodes_visited(topology, source, destination):
    """Follow a route's cables, each of which must start where the last one ended."""
    visited = [source]
    for link in topology.route(source, destination):
        lower, upper, _, _ = topology.cable(link // 2)
        start, end = (upper, lower) if link % 2 else (lower, upper)
        assert start == visited[-1]
        visited.append(end)
    assert visited[-1] == destination
    return visited


@given(topologies, st.randoms(use_true_random=True))
def test_a_route_is_a_path_with_the_limiter_of_each_node(topology, rng):
    for _ in range(30):
        ends = rng.choices(range(topology.places), k=2)
        topology.wire(0, True, False, False, False)
        visited = nodes_visited(topology, *ends)
        assert len(set(visited[1:])) == len(visited) - 1
        if not isinstance(topology, Flat):
            topology.wire(0, True, True, False, False)
            beyond = [link - 2 * topology.cables for link in topology.route(*ends)]
            assert [node for node in beyond if node >= 0] == visited


def test_a_dragonfly_keeps_track_of_the_chassis():
    topology = Dragonfly([1, 3, 2, 1], [1, 1, 1])

    def routers(source, destination):
        inner = nodes_visited(topology, source, destination)[1:-1]
        return [topology.node_name(node) for node in inner]

    assert routers(2, 3) == ["router0.1.0", "router0.1.1"]
    assert routers(2, 1) == ["router0.1.0", "router0.1.1", "router0.0.1"]


def test_a_fat_tree_descends_by_the_source_s_cable_at_every_level():
    topology = FatTree([2, 2], [1, 2], [3, 2])
    for source, destination in product(range(2), range(2, 4)):
        descent = topology.route(source, destination)[2:]
        assert [topology.cable(link // 2)[3] for link in descent] == [source, source]


def test_indices_are_checked():
    topology = Torus([2, 2])
    for ends in ((-1, 0), (0, 4)):
        with pytest.raises(IndexError):
            topology.route(*ends)
    with pytest.raises(IndexError):
        topology.cable(8)
    with pytest.raises(IndexError):
        Floyd(2, []).between(0, 2)
    with pytest.raises(ValueError, match="between the vertices"):
        Dijkstra(2, [(0, 2, 1, None)])


@given(st.sampled_from([*KINDS]), st.integers(1, 300) | st.integers(1, 1 << 23))
def test_a_chosen_shape_has_room_and_little_to_spare(kind, hosts):
    places = make_topology(kind, parameters_for(kind, hosts), hosts).places
    assert hosts <= places <= 2 * hosts


def floyd_warshall(size, costs):
    distance = {
        ends: costs.get(ends, math.inf) for ends in product(range(size), repeat=2)
    }
    before = {(a, b): a for a, b in costs}
    for stop, a, b in product(range(size), repeat=3):
        if distance[a, stop] + distance[stop, b] < distance[a, b]:
            distance[a, b] = distance[a, stop] + distance[stop, b]
            before[a, b] = before[stop, b]
    return before


def dijkstra(size, costs):
    mention = [*dict.fromkeys([*(end for ends in costs for end in ends), *range(size)])]
    before = {}
    for source in range(size):
        distance, waiting = {source: 0}, [(0, mention.index(source))]
        while waiting:
            vertex = mention[heapq.heappop(waiting)[1]]
            for (a, b), cost in costs.items():
                if a == vertex and distance[a] + cost < distance.get(b, math.inf):
                    distance[b], before[source, b] = distance[a] + cost, a
                    heapq.heappush(waiting, (distance[b], mention.index(b)))
    return before


@pytest.mark.parametrize(
    ("search", "plain"), [(Floyd, floyd_warshall), (Dijkstra, dijkstra)]
)
@given(rng=st.randoms(use_true_random=True))
def test_searches_break_ties_as_the_textbook_forms_do(search, plain, rng):
    size = rng.randint(2, 18)
    costs = {}
    for _ in range(rng.randint(0, 3 * size)):
        a, b = rng.choices(range(size), k=2)
        costs[a, b] = rng.choice([1, 1, 1, 2, 3])
        if rng.random() < 0.7:
            costs[b, a] = costs[a, b]
    before = plain(size, costs)
    paths = search(size, [(*ends, cost, ends) for ends, cost in costs.items()])
    for source, target in product(range(size), repeat=2):
        expected, vertex = [], target
        while vertex != source and (source, vertex) in before:
            expected.insert(0, (before[source, vertex], vertex))
            vertex = before[source, vertex]
        if source != target:
            assert paths.between(source, target) == expected
