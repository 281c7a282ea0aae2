# cython: wraparound=False, cdivision=True
"""Routes in regular networks, computed from the two hosts' indices.

A topology numbers its *nodes* (the places for hosts, then the switches) and the
*cables* between them. Its links are numbered on from ``first_link``: two for each
cable (up, then down), a limiter for each node, a loopback for each place, and last
the backbone. Which of those a route crosses is set by ``wire``.
"""

from math import isqrt, prod

import cython
from cython.cimports.rankscope.platform.levels import PerLevel

from rankscope.errors import InputError
from rankscope.platform.resources import MAX_LINKS

MAX_LEVELS = 24  # or dimensions: what PerLevel has room for


@cython.cclass
class Topology:
    arguments = cython.declare(tuple, visibility="readonly")
    places = cython.declare(cython.long, visibility="readonly")
    nodes = cython.declare(cython.long, visibility="readonly")
    cables = cython.declare(cython.long, visibility="readonly")
    link_count = cython.declare(cython.long, visibility="readonly")
    wiring: tuple[int, bool, bool, bool, bool]
    first_link: cython.long
    is_split: cython.bint
    has_limiters: cython.bint
    has_loopbacks: cython.bint
    has_backbone: cython.bint

    def set_size(self, arguments: object, places: int, nodes: int, cables: int) -> None:
        """Take the counts as Python integers, and refuse those that would overflow."""
        link_count = 2 * cables + nodes + places + 1
        if link_count > MAX_LINKS:
            cause = f"the topology has more than the limit of {MAX_LINKS:,} links"
            raise InputError(cause, "Choose smaller parameters.")
        self.arguments = arguments
        self.places, self.nodes, self.cables = places, nodes, cables
        self.link_count = link_count
        self.wire(0, True, False, False, False)

    def wire(
        self, first: int, split: bool, limiters: bool, loopbacks: bool, backbone: bool
    ) -> None:
        self.wiring = (first, split, limiters, loopbacks, backbone)
        self.first_link, self.is_split = first, split
        self.has_limiters, self.has_loopbacks = limiters, loopbacks
        self.has_backbone = backbone

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self.arguments, self.wiring

    def __setstate__(self, wiring: tuple[int, bool, bool, bool, bool]) -> None:
        self.wire(*wiring)

    def route(self, source: cython.long, destination: cython.long) -> list[int]:
        """Return the links from one place to another, in order."""
        if not (0 <= source < self.places and 0 <= destination < self.places):
            raise IndexError("no such host")
        if source == destination and self.has_loopbacks:
            return [self.first_link + 2 * self.cables + self.nodes + source]
        links: list[int] = []
        self.walk(links, source, destination)
        return links

    @cython.ccall
    def cable(self, cable: cython.long) -> tuple[int, int, int, int]:
        """Return a cable's lower and upper node, its width, and its number among
        the cables that run beside it."""
        if not 0 <= cable < self.cables:
            raise IndexError("no such cable")
        return self.describe(cable)

    def label(self, cable: cython.long) -> tuple[str, int]:
        """Return a cable's name and its width."""
        lower, upper, width, lane = self.cable(cable)
        name = f"from_{self.node_name(lower)}_to_{self.node_name(upper)}"
        return f"{name}_{lane}" if lane else name, width

    @cython.ccall
    def node_name(self, node: cython.long) -> str:
        if not 0 <= node < self.nodes:
            raise IndexError("no such node")
        return f"{node}" if node < self.places else self.switch_name(node)

    @cython.cfunc
    def walk(self, links: list[int], a: cython.long, b: cython.long) -> cython.void:
        raise NotImplementedError

    @cython.cfunc
    def describe(self, cable: cython.long) -> tuple[int, int, int, int]:
        raise NotImplementedError

    @cython.cfunc
    def switch_name(self, node: cython.long) -> str:
        return "switch"

    @cython.cfunc
    @cython.final
    def cross(
        self, links: list[int], cable: cython.long, is_down: cython.bint
    ) -> cython.void:
        links.append(self.first_link + 2 * cable + (is_down and self.is_split))

    @cython.cfunc
    @cython.final
    def visit(self, links: list[int], node: cython.long) -> cython.void:
        if self.has_limiters:
            links.append(self.first_link + 2 * self.cables + node)


@cython.cclass
class Flat(Topology):
    """Each host has a cable to one switch, which the backbone stands for."""

    def __init__(self, hosts: int) -> None:
        self.set_size((hosts,), hosts, hosts + 1, hosts)

    def to_router(self, host: cython.long) -> list[int]:
        links: list[int] = []
        self.visit(links, host)
        self.cross(links, host, False)
        self.cross_backbone(links)
        return links

    def from_router(self, host: cython.long) -> list[int]:
        links: list[int] = []
        self.cross_backbone(links)
        self.cross(links, host, True)
        self.visit(links, host)
        return links

    @cython.cfunc
    def cross_backbone(self, links: list[int]) -> cython.void:
        if self.has_backbone:
            links.append(self.first_link + self.link_count - 1)

    @cython.cfunc
    def walk(self, links: list[int], a: cython.long, b: cython.long) -> cython.void:
        self.visit(links, a)
        self.cross(links, a, False)
        self.cross_backbone(links)
        if a != b or self.is_split:  # here, no link is counted twice
            self.cross(links, b, True)
        if a != b:
            self.visit(links, b)

    @cython.cfunc
    def describe(self, cable: cython.long) -> tuple[int, int, int, int]:
        return cable, self.places, 1, 0


@cython.cclass
class Torus(Topology):
    """Each node owns, in each dimension, the cable to its upper neighbour."""

    dimensions: cython.long
    sides: PerLevel

    def __init__(self, sides: list[int]) -> None:
        _check_levels(sides)
        self.set_size((sides,), prod(sides), prod(sides), prod(sides) * len(sides))
        self.dimensions = len(sides)
        for dimension, side in enumerate(sides):
            self.sides[dimension] = side

    @cython.cfunc
    def walk(self, links: list[int], a: cython.long, b: cython.long) -> cython.void:
        node: cython.long = a
        stride: cython.long = 1
        dimension: cython.long
        self.visit(links, node)
        for dimension in range(self.dimensions):
            side: cython.long = self.sides[dimension]
            at: cython.long = a // stride % side
            goal: cython.long = b // stride % side
            ahead: cython.long = (goal - at + side) % side
            # Half-way round, either way is as short: go up, unless the goal is 0.
            is_down: cython.bint = 2 * ahead > side or (2 * ahead == side and not goal)
            while at != goal:
                to: cython.long = (at + (side - 1 if is_down else 1)) % side
                neighbour: cython.long = node + (to - at) * stride
                owner: cython.long = neighbour if is_down else node
                self.cross(links, owner * self.dimensions + dimension, is_down)
                self.visit(links, neighbour)
                node, at = neighbour, to
            stride *= side

    @cython.cfunc
    def describe(self, cable: cython.long) -> tuple[int, int, int, int]:
        node: cython.long = cable // self.dimensions
        stride: cython.long = 1
        dimension: cython.long
        for dimension in range(cable % self.dimensions):
            stride *= self.sides[dimension]
        side: cython.long = self.sides[cable % self.dimensions]
        at: cython.long = node // stride % side
        return node, node + ((at + 1) % side - at) * stride, 1, 0


@cython.cclass
class FatTree(Topology):
    """A generalised fat tree with destination-mod-k routing (Zahavi, 2010).

    Hosts are level 0. A node's position in its level joins two numbers: its *plane*,
    which is the choice of parents that leads up to it, and its *pod*, which is the
    run of hosts below it.
    """

    children: PerLevel
    parents: PerLevel
    parallel: PerLevel
    planes: PerLevel
    pod_size: PerLevel
    first_node: PerLevel
    first_cable: PerLevel

    def __init__(
        self, children: list[int], parents: list[int], parallel: list[int]
    ) -> None:
        _check_levels(children, parents, parallel)
        height = len(children)
        widths = [prod(parents[:n]) * prod(children[n:]) for n in range(height + 1)]
        cables = [widths[n] * parents[n] * parallel[n] for n in range(height)]
        arguments = (children, parents, parallel)
        self.set_size(arguments, widths[0], sum(widths), sum(cables))
        for level in range(height + 1):
            self.planes[level] = prod(parents[:level])
            self.pod_size[level] = prod(children[:level])
            self.first_node[level] = sum(widths[:level])
            self.first_cable[level] = sum(cables[:level])
        for level in range(height):
            self.children[level] = children[level]
            self.parents[level] = parents[level]
            self.parallel[level] = parallel[level]

    @cython.cfunc
    @cython.final
    @cython.exceptval(check=False)
    def position(
        self, level: cython.long, plane: cython.long, host: cython.long
    ) -> cython.long:
        return int(plane + self.planes[level] * (host // self.pod_size[level]))

    @cython.cfunc
    @cython.final
    @cython.exceptval(check=False)
    def uplink(
        self, level: cython.long, position: cython.long, port: cython.long
    ) -> cython.long:
        ports: cython.long = self.parents[level] * self.parallel[level]
        return int(self.first_cable[level] + position * ports + port)

    @cython.cfunc
    def walk(self, links: list[int], a: cython.long, b: cython.long) -> cython.void:
        level: cython.long = 0
        plane: cython.long = 0
        position: cython.long = a
        port: cython.long
        self.visit(links, a)
        while level == 0 or a // self.pod_size[level] != b // self.pod_size[level]:
            ports: cython.long = self.parents[level] * self.parallel[level]
            port = b // self.planes[level] % ports
            self.cross(links, self.uplink(level, position, port), False)
            plane += port % self.parents[level] * self.planes[level]
            level += 1
            position = self.position(level, plane, a)
            self.visit(links, self.first_node[level] + position)
        while level:
            level -= 1
            port = plane // self.planes[level]
            port += a % self.parallel[level] * self.parents[level]
            plane %= self.planes[level]
            position = self.position(level, plane, b)
            self.cross(links, self.uplink(level, position, port), True)
            self.visit(links, self.first_node[level] + position)

    @cython.cfunc
    def describe(self, cable: cython.long) -> tuple[int, int, int, int]:
        level: cython.long = 0
        while cable >= self.first_cable[level + 1]:
            level += 1
        ports: cython.long = self.parents[level] * self.parallel[level]
        position: cython.long = (cable - self.first_cable[level]) // ports
        port: cython.long = (cable - self.first_cable[level]) % ports
        planes: cython.long = self.planes[level]
        plane: cython.long = position % planes + port % self.parents[level] * planes
        host: cython.long = position // planes * self.pod_size[level]
        lower: cython.long = self.first_node[level] + position
        upper: cython.long = self.position(level + 1, plane, host)
        return lower, self.first_node[level + 1] + upper, 1, port // self.parents[level]

    @cython.cfunc
    def switch_name(self, node: cython.long) -> str:
        level: cython.long = len(self.arguments[0])
        while node < self.first_node[level]:
            level -= 1
        return f"switch{level}.{node - self.first_node[level]}"


@cython.cclass
class Dragonfly(Topology):
    """Groups of chassis of routers, with minimal routing.

    Three kinds of cable each join a set of routers pairwise: those of a chassis, those
    with the same number in a group, and one in every group. Router ``g`` of a group
    holds its cable to group ``g``.
    """

    groups: cython.long
    chassis: cython.long
    routers: cython.long
    hosts: cython.long
    widths: list[int]
    first_chassis_cable: cython.long
    first_group_cable: cython.long

    def __init__(self, counts: list[int], widths: list[int]) -> None:
        """Take the groups, chassis, routers and hosts in each unit above them, and
        the widths of the cables between the first three."""
        _check_levels(counts, [*widths, 1])
        groups, chassis, routers, _ = counts
        places, switches = prod(counts), prod(counts[:3])
        between_routers = switches * (routers - 1) // 2
        between_chassis = switches * (chassis - 1) // 2
        cables = places + between_routers + between_chassis + groups * (groups - 1) // 2
        self.set_size((counts, widths), places, places + switches, cables)
        self.groups, self.chassis, self.routers, self.hosts = counts
        self.widths = widths
        self.first_chassis_cable = places + between_routers
        self.first_group_cable = self.first_chassis_cable + between_chassis

    @cython.cfunc
    def walk(self, links: list[int], a: cython.long, b: cython.long) -> cython.void:
        per_group: cython.long = self.chassis * self.routers
        router: cython.long = a // self.hosts
        group: cython.long = router // per_group
        goal: cython.long = b // self.hosts // per_group
        self.visit(links, a)
        self.cross(links, a, False)
        self.visit(links, self.places + router)
        if group != goal:
            self.walk_in_group(links, router, self.gateway(group, goal))
            self.cross(links, self.first_group_cable + _pair(group, goal), group > goal)
            router = self.gateway(goal, group)
            self.visit(links, self.places + router)
        self.walk_in_group(links, router, b // self.hosts)
        self.cross(links, b, True)
        self.visit(links, b)

    @cython.cfunc
    @cython.exceptval(check=False)
    def gateway(self, group: cython.long, towards: cython.long) -> cython.long:
        per_group: cython.long = self.chassis * self.routers
        return group * per_group + towards % per_group

    @cython.cfunc
    def walk_in_group(
        self, links: list[int], a: cython.long, b: cython.long
    ) -> cython.void:
        """Go to the right router of this chassis, then to the right chassis."""
        chassis: cython.long = a // self.routers
        at: cython.long = a % self.routers
        number: cython.long = b % self.routers
        first: cython.long
        if at != number:
            first = self.places + chassis * _pair(0, self.routers)
            self.cross(links, first + _pair(at, number), at > number)
            self.visit(links, self.places + chassis * self.routers + number)
        at = chassis % self.chassis
        goal: cython.long = b // self.routers % self.chassis
        if at != goal:
            column: cython.long = chassis // self.chassis * self.routers + number
            first = self.first_chassis_cable + column * _pair(0, self.chassis)
            self.cross(links, first + _pair(at, goal), at > goal)
            self.visit(links, self.places + b)

    @cython.cfunc
    def describe(self, cable: cython.long) -> tuple[int, int, int, int]:
        if cable < self.places:
            return cable, self.places + cable // self.hosts, 1, 0
        low: cython.long
        high: cython.long
        base: cython.long
        if cable >= self.first_group_cable:
            low, high = _members(cable - self.first_group_cable)
            low, high = self.gateway(low, high), self.gateway(high, low)
            return self.places + low, self.places + high, self.widths[0], 0
        if cable >= self.first_chassis_cable:
            cable -= self.first_chassis_cable
            column: cython.long = cable // _pair(0, self.chassis)
            low, high = _members(cable % _pair(0, self.chassis))
            base = self.gateway(column // self.routers, column % self.routers)
            low, high = base + low * self.routers, base + high * self.routers
            return self.places + low, self.places + high, self.widths[1], 0
        cable -= self.places
        base = self.places + cable // _pair(0, self.routers) * self.routers
        low, high = _members(cable % _pair(0, self.routers))
        return base + low, base + high, self.widths[2], 0

    @cython.cfunc
    def switch_name(self, node: cython.long) -> str:
        chassis: cython.long = (node - self.places) // self.routers
        number: cython.long = (node - self.places) % self.routers
        return f"router{chassis // self.chassis}.{chassis % self.chassis}.{number}"


@cython.cfunc
@cython.exceptval(check=False)
def _pair(a: cython.long, b: cython.long) -> cython.long:
    """Number the unordered pairs. ``_pair(0, n)`` is how many ``n`` things make."""
    return max(a, b) * (max(a, b) - 1) // 2 + min(a, b)


@cython.cfunc
def _members(pair: cython.long) -> tuple[cython.long, cython.long]:
    high: cython.long = (1 + isqrt(1 + 8 * pair)) // 2
    return pair - _pair(0, high), high


def _check_levels(*lists: list[int]) -> None:
    length = len(lists[0])
    if not 0 < length <= MAX_LEVELS:
        cause = f"a topology has 1 to {MAX_LEVELS} levels or dimensions, not {length}"
        raise InputError(cause, "Choose fewer, larger ones.")
    for numbers in lists:
        if len(numbers) != length or min(numbers) < 1:
            raise ValueError("expected a positive number for each level")
