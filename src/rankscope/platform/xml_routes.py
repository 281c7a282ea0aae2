"""Read the routes of SimGrid's XML: between hosts, between zones, and bypasses."""

from rankscope.errors import InputError
from rankscope.platform.builder import PlatformBuilder
from rankscope.platform.xml_syntax import Attributes, XmlWalk, choice
from rankscope.platform.zones import Hop, Point


class RouteReader:
    """Collects one route's links, there and back, and declares it as it closes."""

    def __init__(self, builder: PlatformBuilder, walk: XmlWalk) -> None:
        self.builder = builder
        self.walk = walk
        self.route: Attributes = {}
        self.line = 0
        self.there: list[int] = []
        self.back: list[int] = []

    def open(self, element: Attributes) -> None:
        self.route, self.line = element, self.walk.line
        self.there, self.back = [], []

    def link_ctn(self, element: Attributes) -> None:
        name, builder = element["id"], self.builder
        whole = builder.find_link(name)
        if whole is not None:  # it is one link, whichever way it is crossed
            self.there.append(whole)
            self.back.append(whole)
            return
        up, down = builder.find_link(f"{name}_UP"), builder.find_link(f"{name}_DOWN")
        if up is None or down is None:
            up = down = builder.link_id(name)
        direction = element.get("direction", "NONE")
        direction = choice("direction", direction, ["UP", "DOWN", "NONE"])
        if direction == "NONE":
            cause = f"the link {name!r} is split-duplex, so it needs a direction"
            raise InputError(cause, 'Add direction="UP" or direction="DOWN".')
        self.there.append(up if direction == "UP" else down)
        self.back.append(down if direction == "UP" else up)

    def close(self, is_bypass: bool) -> None:
        self.walk.line = self.line
        route, zone = self.route, self.builder.zone
        find = self.builder.point if is_bypass else self.vertex
        source, destination = find(route["src"]), find(route["dst"])
        if not self.there:
            cause = f"the route from {source.name!r} to {destination.name!r} is empty"
            raise InputError(cause, "List its links with <link_ctn>.")
        start = self.gateway(source, route.get("gw_src"))
        end = self.gateway(destination, route.get("gw_dst"))
        hop = Hop(start, end, self.there)
        if is_bypass:
            zone.declare_bypass(source, destination, hop)
            return
        zone.declare(source, destination, hop)
        symmetrical = route.get("symmetrical", "YES")
        is_symmetrical = choice("symmetrical", symmetrical, ["YES", "NO"]) == "YES"
        if is_symmetrical and source != destination:
            zone.declare(destination, source, Hop(end, start, self.back[::-1]))

    def vertex(self, name: str) -> Point:
        point, zone = self.builder.point(name), self.builder.zone
        if point.zone is not zone:
            raise InputError(
                f"{name!r} is in the zone {point.zone.name!r}, not in {zone.name!r}",
                "A route joins members of its own zone. Join zones with <zoneRoute>.",
            )
        return point

    def gateway(self, end: Point, name: str | None) -> Point:
        """Return the host or router where a route enters or leaves ``end``."""
        gateway = end if name is None else self.builder.point(name)
        if gateway.is_zone:
            raise InputError(
                f"{gateway.name!r} is a zone, where a host or a router is needed",
                "Join zones with <zoneRoute>, and name their gateways in gw_src and"
                " gw_dst.",
            )
        if gateway != end and end not in gateway.zone.lineage:
            cause = f"the gateway {name!r} is not inside {end.name!r}"
            raise InputError(cause, "Name one of that zone's hosts or routers.")
        return gateway
