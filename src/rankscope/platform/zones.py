"""Zones, and how a route is put together across them.

A zone is a graph whose vertices are hosts, routers and smaller zones. It knows the
hops between its own vertices. A hop that joins two smaller zones starts and ends at
gateways inside them, and the way to and from those is found in the same manner.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from rankscope.errors import InputError
lazy from rankscope.platform import shortest_paths
lazy from rankscope.platform.shortest_paths import ShortestPaths

LOOPBACK = 0  # the id of the built-in link from a host to itself


class NoRouteError(InputError):
    """The platform has no way from one host to another."""


class Point(NamedTuple):
    """A host, a router or a zone, as a vertex of the zone that holds it."""

    zone: Zone
    vertex: int

    @property
    def name(self) -> str:
        return self.zone.vertex_name(self.vertex)

    @property
    def is_zone(self) -> bool:
        return self.vertex in self.zone.children


class Hop(NamedTuple):
    """Links that lead from one host or router to another."""

    source: Point
    destination: Point
    links: Sequence[int]


class Zone:
    """A zone with no routes, and the base of the others."""

    routing = "None"
    remedy = 'Give the zone routing="Full", and declare the route.'

    def __init__(self, name: str, where: str, parent: Zone | None) -> None:
        self.name = name
        self.where = where
        self.vertices: list[str] = []
        self.children: dict[int, Zone] = {}  # by vertex
        self.bypasses: dict[tuple[Point, Point], Hop] = {}
        # This zone as a vertex of its parent, then that one in its own, and so on.
        self.lineage: tuple[Point, ...] = ()
        if parent is not None:
            self.lineage = (parent.add_vertex(name), *parent.lineage)
            parent.children[self.lineage[0].vertex] = self

    def add_vertex(self, name: str) -> Point:
        self.vertices.append(name)
        return Point(self, len(self.vertices) - 1)

    def vertex_name(self, vertex: int) -> str:
        return self.vertices[vertex]

    def declare(self, source: Point, destination: Point, hop: Hop) -> None:
        """Take a route between two of this zone's vertices."""
        raise InputError(
            f"the zone {self.name!r}, with routing={self.routing!r}, takes no routes",
            'Give it routing="Full", "Floyd" or "Dijkstra".',
        )

    def declare_bypass(self, source: Point, destination: Point, hop: Hop) -> None:
        """Take a route that overrides this zone's own between two things inside it."""
        ends = f"from {source.name!r} to {destination.name!r}"
        leaving, entering = _up_to_common_zone(source, destination)
        if not (leaving and entering and leaving[-1].zone is self):
            cause = f"the bypass {ends} is not in the smallest zone that holds both"
            raise InputError(cause, "Move it there.")
        if self.bypasses.setdefault((source, destination), hop) is not hop:
            raise InputError(f"a second bypass {ends}", "Remove one.")

    def hops(self, source: Point, destination: Point) -> Sequence[Hop]:
        """Return the way between two of this zone's vertices: nothing if none."""
        return [Hop(source, source, [LOOPBACK])] if source == destination else []

    def no_route(self, source: Point, destination: Point) -> NoRouteError:
        cause = f"no route from {source.name!r} to {destination.name!r}"
        place = f" in the zone {self.name!r}" if self.lineage else ""
        return NoRouteError(cause + place, self.remedy, self.where)


class FullZone(Zone):
    """Only the declared routes exist."""

    routing = "Full"
    remedy = "Declare it with <route>, or with <zoneRoute> between zones."

    def __init__(self, name: str, where: str, parent: Zone | None) -> None:
        super().__init__(name, where, parent)
        self.routes: dict[tuple[int, int], Hop] = {}

    def declare(self, source: Point, destination: Point, hop: Hop) -> None:
        if self.routes.setdefault((source.vertex, destination.vertex), hop) is not hop:
            raise InputError(
                f"a second route from {source.name!r} to {destination.name!r}",
                'Remove one. A route also leads back, unless symmetrical="NO".',
            )

    def hops(self, source: Point, destination: Point) -> Sequence[Hop]:
        hop = self.routes.get((source.vertex, destination.vertex))
        return [hop] if hop else super().hops(source, destination)


class DijkstraZone(FullZone):
    """Declared routes are edges, and the way with the fewest links is taken."""

    routing = "Dijkstra"
    remedy = "Add a <route>, or a <zoneRoute> between zones, that connects them."

    def __init__(self, name: str, where: str, parent: Zone | None) -> None:
        super().__init__(name, where, parent)
        self._paths: ShortestPaths | None = None

    def hops(self, source: Point, destination: Point) -> Sequence[Hop]:
        if source == destination:
            return super().hops(source, destination)
        if self._paths is None:
            search = getattr(shortest_paths, self.routing)
            edges = [(*ends, len(hop.links), hop) for ends, hop in self.routes.items()]
            self._paths = search(len(self.vertices), edges)
        return self._paths.between(source.vertex, destination.vertex)


class FloydZone(DijkstraZone):
    """As ``DijkstraZone``, but it breaks ties between equal ways differently."""

    routing = "Floyd"


class StarZone(FullZone):
    """Each host has its own links to and from the centre, where routers sit."""

    routing = "Cluster"
    remedy = "Give each host a <host_link>."

    def __init__(self, name: str, where: str, parent: Zone | None) -> None:
        super().__init__(name, where, parent)
        self.spokes: dict[int, tuple[int, int]] = {}  # a vertex's links, up and down
        self.backbone: list[int] = []  # one link at most

    def declare(self, source: Point, destination: Point, hop: Hop) -> None:
        if source != destination:
            raise InputError(
                'with routing="Cluster", a route can only lead from a host to itself',
                "Connect hosts with <host_link>, or choose another routing.",
            )
        super().declare(source, destination, hop)

    def hops(self, source: Point, destination: Point) -> Sequence[Hop]:
        if (source.vertex, destination.vertex) in self.routes:
            return super().hops(source, destination)
        links = []
        if source.vertex in self.spokes:
            links += [self.spokes[source.vertex][0], *self.backbone]
        if destination.vertex in self.spokes:
            links += [*self.backbone, self.spokes[destination.vertex][1]]
        if not links or self.children:
            return Zone.hops(self, source, destination)
        return [Hop(source, destination, list(dict.fromkeys(links)))]


def find_route(source: Point, destination: Point) -> list[int]:
    """Return the links from one host or router to another, in order."""
    links: list[int] = []
    reached = source
    for hop in _hops_in_common_zone(source, destination):
        if hop.source != reached:
            links += find_route(reached, hop.source)
        links += hop.links
        reached = hop.destination
    if reached != destination:
        links += find_route(reached, destination)
    return links


def _up_to_common_zone(
    source: Point, destination: Point
) -> tuple[list[Point], list[Point]]:
    """Return each point and the zones round it, up to those that hold both."""
    leaving, entering = [source], [destination]
    if source.zone is not destination.zone:
        leaving += source.zone.lineage
        entering += destination.zone.lineage
        while leaving and entering and leaving[-1] == entering[-1]:
            del leaving[-1], entering[-1]
    return leaving, entering


def _hops_in_common_zone(source: Point, destination: Point) -> Sequence[Hop]:
    leaving, entering = _up_to_common_zone(source, destination)
    zone = leaving[-1].zone
    if zone.bypasses and (bypass := _closest_bypass(zone, leaving, entering)):
        return [bypass]
    hops = zone.hops(leaving[-1], entering[-1])
    if not hops:
        raise zone.no_route(leaving[-1], entering[-1])
    return hops


def _closest_bypass(
    zone: Zone, leaving: list[Point], entering: list[Point]
) -> Hop | None:
    levels = product(range(len(leaving)), range(len(entering)))
    for out, into in sorted(levels, key=lambda pair: (max(pair), min(pair))):
        if bypass := zone.bypasses.get((leaving[out], entering[into])):
            return bypass
    return None
