"""A platform: numbered hosts and links, and the route between any two hosts."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence

from rankscope.errors import InputError
from rankscope.platform.calibrated import options_of
from rankscope.platform.cluster import Cluster, ClusterPart
from rankscope.platform.names import HostNames
from rankscope.platform.resources import Host, Link, Part
from rankscope.platform.zones import LOOPBACK, NoRouteError, Point, Zone, find_route
from rankscope.units import counted

__all__ = ["Host", "Link", "NoRouteError", "Platform"]


class Platform:
    """A machine to replay on. ``load_platform`` makes one; it can be pickled.

    ``host(index)`` returns one of the ``host_count`` hosts. ``route(source,
    destination)`` returns the ids of the links between two hosts, in order, or raises
    ``NoRouteError``. ``link(id)`` returns one of those; ids are below ``link_count``,
    with gaps. The three are attributes, so that a lone cluster answers them directly.
    """

    host: Callable[[int], Host]
    link: Callable[[int], Link]
    route: Callable[[int, int], list[int]]

    def __init__(
        self,
        name: str,
        root: Zone,
        parts: Sequence[Part],
        names: HostNames,
        config: Mapping[str, str],
        config_places: Mapping[str, str],
        warnings: Sequence[str],
        is_generic: bool,
    ) -> None:
        self.name = name  # of the file or the preset
        self.root = root
        self.parts = parts
        self.names = names
        self.config = self.simgrid_config = config
        self.config_places = config_places  # where a file sets each key
        self.warnings = warnings
        # It stands for a kind of machine: ranks fill its hosts, whose names are free.
        self.is_generic = is_generic
        self.host_count = parts[-1].first_host + parts[-1].host_count
        self.link_count = parts[-1].first_link + parts[-1].link_count
        self._first_hosts = [part.first_host for part in parts]
        self._first_links = [part.first_link for part in parts]
        self.host, self.link, self.route = self._host, self._link, self._route
        self.cluster: Cluster | None = None  # if that is all there is
        part = parts[bisect_right(self._first_hosts, 0) - 1]
        if isinstance(part, ClusterPart) and part.host_count == self.host_count:
            self.cluster = part.cluster
            self.config = {**config, **options_of(part.cluster)}
            self.host, self.link = part.host, part.link
            self.route = part.zone.topology.route

    @property
    def description(self) -> str:
        """One line for people."""
        if self.cluster is not None:
            return f"{self.name}: {self.cluster.describe()}"
        zones = counted(sum(1 for _ in self.zones()), "zone")
        return f"{self.name}: {counted(self.host_count, 'host')} in {zones}"

    def host_index(self, name: str) -> int:
        index = self.names.find(name)
        if index is None:
            shown = dict.fromkeys((0, min(1, self.host_count - 1), self.host_count - 1))
            examples = ", ".join(repr(self.host(index).name) for index in shown)
            raise InputError(
                f"{self.name} has no host named {name!r}",
                f"Use the platform's names, such as {examples}.",
            )
        return index

    def point(self, index: int) -> Point:
        """Return a host as a vertex of its zone."""
        return self._part_of_host(index).point(index)

    def zones(self) -> Iterator[Zone]:
        """Yield the zones and clusters as they were declared, outer before inner."""
        waiting = [*reversed(self.root.children.values())]
        while waiting:
            zone = waiting.pop()
            yield zone
            waiting += reversed(zone.children.values())

    def scaled(
        self, bandwidth: float = 1.0, latency: float = 1.0, speed: float = 1.0
    ) -> Platform:
        """Return this platform with factors on all its links and hosts."""
        if not (bandwidth > 0 and latency >= 0 and speed > 0):
            cause = "a factor on bandwidth or speed is not above 0, or one on latency"
            raise InputError(f"{cause} is negative", "Use 1 for no change.")
        parts = [part.scaled(bandwidth, latency, speed) for part in self.parts]
        return self._with_parts(parts)

    def with_loopback(self, bandwidth: float, latency: float) -> Platform:
        """Return this platform with another built-in link from a host to itself."""
        first = self.parts[0].scaled(1.0, 1.0, 1.0)
        old = first.links[LOOPBACK]
        first.links[LOOPBACK] = old._replace(bandwidth=bandwidth, latency=latency)
        return self._with_parts([first, *self.parts[1:]])

    def _with_parts(self, parts: Sequence[Part]) -> Platform:
        settings = (
            self.simgrid_config,
            self.config_places,
            self.warnings,
            self.is_generic,
        )
        return Platform(self.name, self.root, parts, self.names, *settings)

    def _part_of_host(self, index: int) -> Part:
        if not 0 <= index < self.host_count:
            raise IndexError("no such host")
        return self.parts[bisect_right(self._first_hosts, index) - 1]

    def _host(self, index: int) -> Host:
        return self._part_of_host(index).host(index)

    def _link(self, link_id: int) -> Link:
        if not 0 <= link_id < self.link_count:
            raise IndexError("no such link")
        return self.parts[bisect_right(self._first_links, link_id) - 1].link(link_id)

    def _route(self, source: int, destination: int) -> list[int]:
        start, end = self.point(source), self.point(destination)
        try:
            return find_route(start, end)
        except NoRouteError as error:
            ends = f"from {start.name!r} to {end.name!r}"
            if ends in error.cause:
                raise
            cause = f"{error.cause}, which a message {ends} needs"
            raise NoRouteError(cause, error.remedy, error.where) from None
