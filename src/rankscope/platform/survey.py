"""Check that a platform's hosts reach each other, and sum up what it holds."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from rankscope.platform.cluster import Cluster, ClusterPart, ClusterZone
from rankscope.platform.model import Link, Platform
from rankscope.platform.zones import FullZone, NoRouteError, Point, StarZone, Zone


class ZoneSummary(NamedTuple):
    name: str
    depth: int  # 0 for an outermost zone
    routing: str
    hosts: int  # with those of the zones inside it
    routes: int
    cluster: Cluster | None


class Survey(NamedTuple):
    description: str
    hosts: int
    cores: int
    speed: float  # flops per second, of all cores together
    zones: list[ZoneSummary]
    config: dict[str, str]
    warnings: list[str]


class Route(NamedTuple):
    source: str
    destination: str
    links: list[Link]

    @property
    def latency(self) -> float:
        return sum(link.latency for link in self.links)

    @property
    def bandwidth(self) -> float:
        return min(link.bandwidth for link in self.links)


def trace_route(platform: Platform, source: str, destination: str) -> Route:
    ids = platform.route(platform.host_index(source), platform.host_index(destination))
    return Route(source, destination, [platform.link(link_id) for link_id in ids])


def survey(platform: Platform) -> Survey:
    """Sum a platform up. Raises ``NoRouteError`` if some part of it is cut off.

    A zone that lacks only some routes gets a warning, as a job may not need them.
    """
    hosts: dict[Zone, int] = defaultdict(int)
    occupied: dict[Zone, dict[Point, None]] = defaultdict(dict)  # vertices with hosts
    cores, speed = 0, 0.0
    for index, count in _runs_of_equal_hosts(platform):
        host, point = platform.host(index), platform.point(index)
        cores += count * host.cores
        speed += count * host.cores * host.speed
        for vertex in (point, *point.zone.lineage):
            hosts[vertex.zone] += count
            occupied[vertex.zone][vertex] = None

    warnings = list(platform.warnings)
    gateways = _gateways(platform)
    zones = []
    for zone in (platform.root, *platform.zones()):
        if gap := _find_gap(zone, list(occupied[zone]), list(gateways[zone])):
            warnings.append(f"{gap.where}: {gap.cause}; a job that needs it will fail")
        routes = len(zone.routes) if isinstance(zone, FullZone) else 0
        cluster = zone.cluster if isinstance(zone, ClusterZone) else None
        place = zone.name, len(zone.lineage) - 1, zone.routing
        zones.append(ZoneSummary(*place, hosts[zone], routes, cluster))
    totals = platform.host_count, cores, speed
    config = dict(platform.config)
    return Survey(platform.description, *totals, zones[1:], config, warnings)


def _runs_of_equal_hosts(platform: Platform) -> Iterator[tuple[int, int]]:
    for part in platform.parts:
        if isinstance(part, ClusterPart):
            yield part.first_host, part.host_count
        else:
            yield from ((part.first_host + n, 1) for n in range(part.host_count))


def _gateways(platform: Platform) -> dict[Zone, dict[Point, None]]:
    """Return the vertices of each zone through which routes from outside enter it."""
    found: dict[Zone, dict[Point, None]] = defaultdict(dict)
    for zone in platform.zones():
        if isinstance(zone, FullZone) and zone.children:
            hops = [*zone.routes.values(), *zone.bypasses.values()]
            ends = [hop.source for hop in hops] + [hop.destination for hop in hops]
            for gateway in dict.fromkeys(ends):
                for vertex in (gateway, *gateway.zone.lineage):
                    if vertex.zone is zone:
                        break
                    found[vertex.zone][vertex] = None
    return found


def _find_gap(
    zone: Zone, occupied: list[Point], gateways: list[Point]
) -> NoRouteError | None:
    """Return the first missing route, or raise one if the zone falls into pieces."""
    if not occupied or isinstance(zone, ClusterZone):
        return None
    vertices = list(dict.fromkeys(occupied + gateways))
    has_edges = isinstance(zone, FullZone) and not isinstance(zone, StarZone)
    if isinstance(zone, FullZone) and has_edges:
        joined = _joined_to(zone, vertices[0].vertex)
        for vertex in vertices:
            if vertex.vertex not in joined:
                raise zone.no_route(vertices[0], vertex)
    # Except in a Full zone, a way to and from one vertex serves them all.
    for a in occupied if zone.routing == "Full" else occupied[:1]:
        for b in vertices:
            for ends in (a, b), (b, a):
                if a != b and not zone.hops(*ends):
                    if not has_edges:
                        raise zone.no_route(*ends)
                    return zone.no_route(*ends)
    return None


def _joined_to(zone: FullZone, start: int) -> set[int]:
    """Return the vertices that routes connect to ``start``, in either direction."""
    neighbours = defaultdict(list)
    for a, b in zone.routes:
        neighbours[a].append(b)
        neighbours[b].append(a)
    joined, waiting = {start}, [start]
    while waiting:
        fresh = set(neighbours[waiting.pop()]) - joined
        joined |= fresh
        waiting += fresh
    return joined
