"""Hosts and links, and the runs of them that a platform numbers."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from rankscope.platform.zones import Point

MAX_HOSTS = 1 << 24
MAX_LINKS = (1 << 31) - 1


class Host(NamedTuple):
    name: str
    speed: float  # flops per second, of each core
    cores: int
    properties: Mapping[str, str]


class Link(NamedTuple):
    """A link, or one direction of a split-duplex link."""

    name: str
    bandwidth: float  # bytes per second
    latency: float  # seconds
    is_shared: bool  # False if every flow has the whole bandwidth: a FATPIPE

    def scaled(self, bandwidth: float, latency: float) -> Link:
        bandwidth, latency = self.bandwidth * bandwidth, self.latency * latency
        return Link(self.name, bandwidth, latency, self.is_shared)


# What a host's messages to itself cross, where the platform does not say.
DEFAULT_LOOPBACK = Link("__loopback__", 10e9, 0.0, False)


class Part:
    """A run of consecutively numbered hosts and links, each one of them listed.

    A cluster is a part too, and computes its hosts and links instead.
    """

    def __init__(self, first_host: int, first_link: int) -> None:
        self.first_host = first_host
        self.first_link = first_link
        self.hosts: list[Host] = []
        self.points: list[Point] = []
        self.links: list[Link] = []

    @property
    def host_count(self) -> int:
        return len(self.hosts)

    @property
    def link_count(self) -> int:
        return len(self.links)

    def host(self, index: int) -> Host:
        return self.hosts[index - self.first_host]

    def point(self, index: int) -> Point:
        return self.points[index - self.first_host]

    def link(self, link_id: int) -> Link:
        return self.links[link_id - self.first_link]

    def runs_in_name_order(self) -> list[Iterator[tuple[str, int]]]:
        """Return every host's name and index, in runs that are sorted by name."""
        numbered = enumerate(self.hosts, self.first_host)
        return [iter(sorted((host.name, index) for index, host in numbered))]

    def scaled(self, bandwidth: float, latency: float, speed: float) -> Part:
        part = Part(self.first_host, self.first_link)
        part.points = self.points
        part.hosts = [host._replace(speed=host.speed * speed) for host in self.hosts]
        part.links = [link.scaled(bandwidth, latency) for link in self.links]
        return part
