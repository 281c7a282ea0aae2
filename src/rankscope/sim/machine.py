# cython: cdivision=True, infer_types=True
"""The platform as the engine sees it: only the hosts, links and routes in use."""

from array import array
from typing import TYPE_CHECKING

import cython
from cython.cimports.libc.math import INFINITY

from rankscope.errors import InputError
from rankscope.platform.model import NoRouteError, Platform
from rankscope.sim.settings import Settings, Table, host_overheads
from rankscope.sim.sharing import Path, Sharing

# What a flow's acknowledgements take of the way back.
CROSS_TRAFFIC = cython.declare(cython.double, 0.05)
UNSHARED = cython.declare(cython.Py_ssize_t, -1)


class Piecewise:
    """A function of a message's size. Sizes up to the first bound use the first row."""

    def __init__(self, table: Table) -> None:
        self.storage = array("d", [number for row in table for number in row])
        address: cython.size_t = self.storage.buffer_info()[0]
        self.rows = cython.cast(cython.pointer[cython.double], address)
        self.count = len(self.storage) // 3

    def at(self, size: cython.double) -> cython.double:
        if not self.count:
            return 0
        row = self.rows + 3 * (self.count - 1)
        while row != self.rows and row[0] >= size:
            row -= 3
        value: cython.double = row[1] + row[2] * size
        return value


@cython.no_gc
@cython.cclass
class Wire:
    """A link. Its index in the solver is ``UNSHARED`` for a fat pipe."""

    def __init__(
        self, index: cython.Py_ssize_t, bandwidth: cython.double, latency: cython.double
    ) -> None:
        self.index, self.bandwidth, self.latency = index, bandwidth, latency


class Protocol:
    """How the MPI library treats messages, by their size."""

    def __init__(self, settings: Settings) -> None:
        self.eager_below = settings.eager_below
        self.detached_below = settings.detached_below
        self.latency_factor = Piecewise(settings.latency_factor)
        self.bandwidth_factor = Piecewise(settings.bandwidth_factor)
        self.send_overhead = Piecewise(settings.send_overhead)
        self.isend_overhead = Piecewise(settings.isend_overhead)
        self.receive_overhead = Piecewise(settings.receive_overhead)


@cython.no_gc
@cython.cclass
class Node:
    """A host with ranks on it."""

    def __init__(
        self, host: int, speed: float, cores: int, remote: Protocol, local: Protocol
    ) -> None:
        self.host, self.speed, self.cores = host, speed, cores
        self.remote, self.local = remote, local
        self.rank_count = 0
        self.processor: Path | None = None
        self.rested_at = 0.0  # when its token bucket is full again


@cython.no_gc
@cython.cclass
class Route(Path):
    """The way from one host to another, with the protocol at each end."""

    if TYPE_CHECKING:
        latency: float
        sending: Protocol
        receiving: Protocol
        shaper: Node | None  # whose token bucket it draws on
        is_stream: bool


class Machine:
    def __init__(self, platform: Platform, settings: Settings) -> None:
        self.platform, self.settings = platform, settings
        self.find_route = platform.route
        self.sharing = Sharing()
        self.weight_s, self.burst = settings.weight_s, settings.burst
        self.tcp_window = settings.tcp_window or INFINITY
        self.has_cross_traffic = settings.has_cross_traffic
        self.is_ideal = settings.is_ideal
        self.has_send_overheads = False
        self.has_streams = settings.has_streams and not self.is_ideal
        self.remote = self.protocol(settings)
        self.local = self.protocol(settings.within_host or settings)
        self.nodes: dict[int, Node] = {}
        self.wires: dict[int, Wire] = {}
        self.routes: dict[int, Route] = {}

    def protocol(self, settings: Settings) -> Protocol:
        if self.is_ideal:
            settings = settings._replace(
                send_overhead=(), isend_overhead=(), receive_overhead=()
            )
        if settings.send_overhead or settings.isend_overhead:
            self.has_send_overheads = True
        return Protocol(settings)

    def node(self, host: cython.Py_ssize_t) -> Node:
        node: Node | None = self.nodes.get(host)
        if node is None:
            name, speed, cores, properties = self.platform.host(host)
            remote, local = self.remote, self.local
            if properties and (own := host_overheads(name, properties)):
                within = self.settings.within_host or self.settings
                remote = self.protocol(self.settings._replace(**own))
                local = self.protocol(within._replace(**own))
            node = self.nodes[host] = Node(host, speed, cores, remote, local)
        return node

    def processor(self, node: Node) -> Path:
        """Return a path for computations, which share cores as flows share a link."""
        if node.processor is None:
            cores = self.sharing.add_link(node.speed * node.cores)
            node.processor = Path(self.sharing, 1, 1, node.speed)
            self.sharing.extend(node.processor, cores, 1)
        return node.processor

    def route(self, source: Node, target: Node) -> Route:
        pair = source.host << 32 | target.host
        if self.is_ideal:
            pair = source is target  # all routes are alike, but for the protocol
        route: Route | None = self.routes.get(pair)
        if route is None:
            route = self.routes[pair] = self.make_route(source.host, target.host)
            if source is target:
                route.sending = route.receiving = source.local
            else:
                route.sending, route.receiving = source.remote, target.remote
                route.shaper = source if self.burst else None
                route.is_stream = self.has_streams
        return route

    def wires_between(
        self, source: cython.Py_ssize_t, target: cython.Py_ssize_t
    ) -> list[Wire]:
        wires: list[Wire] = []
        for link in self.find_route(source, target):
            wire: Wire | None = self.wires.get(link)
            if wire is None:
                _, bandwidth, latency, is_shared = self.platform.link(link)
                index = self.sharing.add_link(bandwidth) if is_shared else UNSHARED
                wire = self.wires[link] = Wire(index, bandwidth, latency)
            wires.append(wire)
        return wires

    def make_route(self, source: cython.Py_ssize_t, target: cython.Py_ssize_t) -> Route:
        if self.is_ideal:
            return Route(self.sharing, 0, 1, 1)
        way = self.wires_between(source, target)
        way_back: list[Wire]
        try:
            way_back = (
                self.wires_between(target, source) if self.has_cross_traffic else []
            )
        except NoRouteError:
            way_back = []  # the route is declared one way only

        latency, slowness, penalty = 0.0, 0.0, 1.0
        cap: cython.double = INFINITY
        for wire in way:
            latency += wire.latency
            slowness += 1 / wire.bandwidth
            cap = min(cap, wire.bandwidth)
        for wire in way_back:
            cap = min(cap, wire.bandwidth / CROSS_TRAFFIC)
        if latency > 0:
            penalty = latency + self.weight_s * slowness
            cap = min(cap, self.tcp_window / (2 * latency))
        if not 0 < cap * penalty < INFINITY:
            raise InputError(
                "a route's bandwidth or latency is too extreme to compute with",
                "Check the units of the links, network/TCP-gamma and network/weight-S.",
            )

        route = Route(self.sharing, len(way) + len(way_back), penalty, cap)
        route.latency = latency
        self.load(route, way, 1)
        self.load(route, way_back, CROSS_TRAFFIC)
        return route

    def load(self, route: Route, wires: list[Wire], load: cython.double) -> cython.void:
        for wire in wires:
            if wire.index != UNSHARED:
                self.sharing.extend(route, wire.index, load)
