"""Put a platform together, checking each name as it is declared or used."""

from rankscope.errors import InputError, suggest
from rankscope.platform.cluster import Cluster, ClusterPart, ClusterZone
from rankscope.platform.model import Platform
from rankscope.platform.names import HostNames, check_host_count
from rankscope.platform.resources import DEFAULT_LOOPBACK, MAX_LINKS, Host, Link, Part
from rankscope.platform.zones import Point, Zone

MAX_DEPTH = 64  # of zones within zones
MAX_SUGGESTED_AMONG = 2000


class PlatformBuilder:
    """Takes declarations in order. Each goes into the zone that is open."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.config: dict[str, str] = {}
        self.config_places: dict[str, str] = {}
        self.warnings: list[str] = []
        self.zone = self._root = Zone("platform", name, None)
        self._root.remedy = "Put both in one <zone>, and join them with a <zoneRoute>."
        self._parts = [Part(0, 0)]
        self._parts[0].links.append(DEFAULT_LOOPBACK)
        self._names = HostNames()
        self._points: dict[str, Point] = {}  # all but the hosts of clusters
        self._links: dict[str, int] = {}
        self._clusters: dict[str, ClusterPart] = {}

    def open_zone(self, kind: type[Zone], name: str, where: str) -> None:
        if len(self.zone.lineage) >= MAX_DEPTH:
            cause = f"zones are nested deeper than the limit of {MAX_DEPTH}"
            raise InputError(cause, "Put them side by side.")
        self.zone = kind(name, where, self.zone)
        self._name_point(name, self.zone.lineage[0])

    def close_zone(self) -> None:
        self.zone = self.zone.lineage[0].zone

    def add_router(self, name: str) -> None:
        self._name_point(name, self.zone.add_vertex(name))

    def add_host(self, host: Host) -> Point:
        point = self.zone.add_vertex(host.name)
        part = self._parts[-1]
        self._names.add(host.name, part.first_host + part.host_count)
        self._name_point(host.name, point, is_host=True)
        part.hosts.append(host)
        part.points.append(point)
        return point

    def add_link(self, link: Link) -> int:
        part = self._parts[-1]
        link_id = part.first_link + part.link_count
        if self._links.setdefault(link.name, link_id) != link_id:
            cause = f"two links are named {link.name!r}"
            raise InputError(cause, "Give each its own name.")
        part.links.append(link)
        return link_id

    def add_cluster(self, cluster: Cluster, where: str, router: str = "") -> None:
        last = self._parts[-1]
        first_host = last.first_host + last.host_count
        first_link = last.first_link + last.link_count
        check_host_count(first_host + cluster.host_count)
        if cluster.topology == "TORUS" and cluster.loopback is None:
            cluster = cluster._replace(loopback=DEFAULT_LOOPBACK)  # it has no other way
        zone = ClusterZone(cluster, first_link, where, self.zone)
        part = ClusterPart(zone, cluster, first_host, first_link)
        if first_link + part.link_count > MAX_LINKS:
            cause = f"the platform has more than the limit of {MAX_LINKS:,} links"
            raise InputError(cause, "Describe only the clusters that the job uses.")
        self._name_point(cluster.name, zone.lineage[0])
        prefix, suffix = cluster.prefix, cluster.suffix
        self._names.add_numbered(prefix, cluster.radical, suffix, first_host)
        self._parts += [
            part,
            Part(first_host + part.host_count, first_link + part.link_count),
        ]
        if cluster.topology == "FLAT":
            zone.router_name = router or f"{prefix}{cluster.name}_router{suffix}"
            self._name_point(zone.router_name, Point(zone, zone.host_count))
            self._clusters[cluster.name] = part

    def _name_point(self, name: str, point: Point, is_host: bool = False) -> None:
        if name in self._points or not (is_host or self._names.find(name) is None):
            cause = f"the name {name!r} is already that of a host, a router or a zone"
            raise InputError(cause, "Give each its own name.")
        self._points[name] = point

    def point(self, name: str) -> Point:
        """Find a host, a router or a zone."""
        point = self._points.get(name)
        if point is not None:
            return point
        index = self._names.find(name)
        if index is None:
            raise _unknown("host, router or zone", name, list(self._points))
        part = next(part for part in reversed(self._parts) if part.first_host <= index)
        return part.point(index)

    def find_link(self, name: str) -> int | None:
        link_id = self._links.get(name)
        if link_id is None and self._clusters:
            owner = name.rpartition("_link_")[0] or name.removesuffix("_backbone")
            if owner in self._clusters:
                return self._clusters[owner].find_link(name)
        return link_id

    def link_id(self, name: str) -> int:
        link_id = self.find_link(name)
        if link_id is None:
            raise _unknown("link", name, list(self._links))
        return link_id

    def finish(self, is_generic: bool) -> Platform:
        self._names.check_distinct()
        if not any(part.host_count for part in self._parts):
            raise InputError("the platform has no host", "Add a <cluster> or a <host>.")
        self._root.where = [*self._root.children.values()][-1].where
        settings = self.config, self.config_places, self.warnings, is_generic
        return Platform(self.name, self._root, self._parts, self._names, *settings)


def _unknown(what: str, name: str, known: list[str]) -> InputError:
    remedy = "Declare it before it is used."
    if 0 < len(known) <= MAX_SUGGESTED_AMONG:
        hint = suggest(name, known)
        remedy += f" {hint}" if hint.endswith("?") else ""
    return InputError(f"unknown {what} {name!r}", remedy)
