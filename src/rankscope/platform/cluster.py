"""A cluster of equal hosts on a regular network. Nothing is stored for each host."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from rankscope.platform.names import is_number
from rankscope.platform.resources import Host, Link, Part
from rankscope.platform.shapes import kind_label, make_topology
from rankscope.platform.topologies import Flat, Topology
from rankscope.platform.zones import Hop, Point, Zone
from rankscope.units import counted, format_bandwidth, format_speed, format_time

# Builds a named tuple in half the time of calling its class.
_new = tuple.__new__


class Cluster(NamedTuple):
    """What SimGrid's ``<cluster>`` says. Its optional links lack only their names."""

    name: str
    prefix: str
    radical: tuple[range, ...]
    suffix: str
    speed: float
    cores: int
    bandwidth: float
    latency: float
    sharing: str = "SPLITDUPLEX"
    topology: str = "FLAT"
    parameters: str = ""
    backbone: Link | None = None
    limiter: Link | None = None
    loopback: Link | None = None
    properties: Mapping[str, str] = {}

    @property
    def host_count(self) -> int:
        return sum(map(len, self.radical))

    def describe(self) -> str:
        network = f"{kind_label(self.topology)} {self.parameters}".strip()
        return (
            f"{counted(self.host_count, 'host')} of {counted(self.cores, 'core')}"
            f" at {format_speed(self.speed)}, {network}, links of"
            f" {format_bandwidth(self.bandwidth)} and {format_time(self.latency)}"
        )


class ClusterZone(Zone):
    """Vertices are the hosts in order, then the router, which only a flat one has."""

    routing = "cluster"

    def __init__(
        self, cluster: Cluster, first_link: int, where: str, parent: Zone | None
    ) -> None:
        super().__init__(cluster.name, where, parent)
        self.cluster = cluster
        self.host_count = cluster.host_count
        self.topology: Topology = make_topology(
            cluster.topology, cluster.parameters, self.host_count
        )
        self.topology.wire(
            first_link,
            cluster.sharing == "SPLITDUPLEX",
            cluster.limiter is not None,
            cluster.loopback is not None,
            cluster.backbone is not None,
        )
        self.router_name = ""
        self._starts = list(accumulate(map(len, cluster.radical), initial=0))
        self._offset = cluster.radical[0].start if len(cluster.radical) == 1 else None

    def number(self, vertex: int) -> int:
        """Return the number in a host's name."""
        if self._offset is not None:
            return self._offset + vertex
        span = bisect_right(self._starts, vertex) - 1
        return self.cluster.radical[span][vertex - self._starts[span]]

    def vertex_name(self, vertex: int) -> str:
        if vertex == self.host_count:
            return self.router_name
        return f"{self.cluster.prefix}{self.number(vertex)}{self.cluster.suffix}"

    def hops(self, source: Point, destination: Point) -> Sequence[Hop]:
        topology, router = self.topology, self.host_count
        if isinstance(topology, Flat) and destination.vertex == router:
            links = topology.to_router(source.vertex)
        elif isinstance(topology, Flat) and source.vertex == router:
            links = topology.from_router(destination.vertex)
        else:
            links = topology.route(source.vertex, destination.vertex)
        return [Hop(source, destination, links)]


class ClusterPart(Part):
    """The hosts and links of a cluster, numbered as its topology has them."""

    def __init__(
        self, zone: ClusterZone, cluster: Cluster, first_host: int, first_link: int
    ) -> None:
        super().__init__(first_host, first_link)
        self.zone = zone
        self.cluster = cluster
        self._host_count = zone.host_count
        self._cable_links = 2 * zone.topology.cables
        self._is_flat = cluster.topology == "FLAT"
        is_split = cluster.sharing == "SPLITDUPLEX"
        self._directions = ("_UP", "_DOWN") if is_split else ("", "")

    @property
    def host_count(self) -> int:
        return self._host_count

    @property
    def link_count(self) -> int:
        return int(self.zone.topology.link_count)

    def host(self, index: int) -> Host:
        vertex, cluster = index - self.first_host, self.cluster
        if not 0 <= vertex < self._host_count:
            raise IndexError("no such host")
        name = f"{cluster.prefix}{self.zone.number(vertex)}{cluster.suffix}"
        return _new(Host, (name, cluster.speed, cluster.cores, cluster.properties))

    def point(self, index: int) -> Point:
        return Point(self.zone, range(self._host_count)[index - self.first_host])

    def link(self, link_id: int) -> Link:
        offset, cluster = link_id - self.first_link, self.cluster
        if not 0 <= offset < self._cable_links:
            return self._link_beside_cables(offset - self._cable_links)
        bandwidth = cluster.bandwidth
        if self._is_flat:
            label: object = self.zone.number(offset >> 1)
        else:
            label, width = self.zone.topology.label(offset >> 1)
            bandwidth *= width
        name = f"{cluster.name}_link_{label}{self._directions[offset & 1]}"
        is_shared = cluster.sharing != "FATPIPE"
        return _new(Link, (name, bandwidth, cluster.latency, is_shared))

    def _link_beside_cables(self, offset: int) -> Link:
        cluster, topology = self.cluster, self.zone.topology
        nodes = topology.nodes
        link = None
        if 0 <= offset < nodes:
            link, name = cluster.limiter, f"link_{self._node_label(offset)}_limiter"
        elif 0 <= offset - nodes < topology.places:
            label = self._node_label(offset - nodes)
            link, name = cluster.loopback, f"link_{label}_loopback"
        elif offset == nodes + topology.places:
            link, name = cluster.backbone, "backbone"
        if link is None:
            raise IndexError("no such link")
        return _new(Link, (f"{cluster.name}_{name}", *link[1:]))

    def _node_label(self, node: int) -> object:
        if node < self._host_count:
            return self.zone.number(node)
        return self.zone.topology.node_name(node)

    def find_link(self, name: str) -> int | None:
        """Return the id of a flat cluster's link, which other zones' routes may use."""
        candidates = [self.link_count - 1]
        number = name.removeprefix(f"{self.cluster.name}_link_").partition("_")[0]
        if is_number(number) and (vertex := self._vertex(int(number))) is not None:
            limiter = self._cable_links + vertex
            loopback = limiter + self.zone.topology.nodes
            candidates += [2 * vertex, 2 * vertex + 1, limiter, loopback]
        for offset in candidates:
            try:
                if self.link(self.first_link + offset).name == name:
                    return self.first_link + offset
            except IndexError:
                continue  # the cluster has no link of that kind
        return None

    def _vertex(self, number: int) -> int | None:
        before = 0
        for span in self.cluster.radical:
            if number in span:
                return before + number - span.start
            before += len(span)
        return None

    def runs_in_name_order(self) -> list[Iterator[tuple[str, int]]]:
        runs = []
        index = self.first_host
        for span in self.cluster.radical:
            while span:  # numbers of one length sort as their names do
                length = min(span.stop, 10 ** len(str(span.start))) - span.start
                indices = range(index, index + length)
                runs.append((self.host(each).name, each) for each in indices)
                span, index = span[length:], index + length
        return list(runs)

    def scaled(self, bandwidth: float, latency: float, speed: float) -> ClusterPart:
        old = self.cluster
        backbone, limiter, loopback = (
            link and link.scaled(bandwidth, latency)
            for link in (old.backbone, old.limiter, old.loopback)
        )
        cluster = old._replace(
            speed=old.speed * speed,
            bandwidth=old.bandwidth * bandwidth,
            latency=old.latency * latency,
            backbone=backbone,
            limiter=limiter,
            loopback=loopback,
        )
        return ClusterPart(self.zone, cluster, self.first_host, self.first_link)
