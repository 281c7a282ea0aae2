"""Read SimGrid's platform XML."""

import os
from collections.abc import Callable

from rankscope.errors import InputError
from rankscope.files import StrPath, read_text
from rankscope.platform.builder import PlatformBuilder
from rankscope.platform.calibrated import (
    FORMAT_PROPERTY,
    FORMAT_VERSION,
    OPTION_PREFIX,
    SLOTS_PROPERTY,
    carry_over,
)
from rankscope.platform.cluster import Cluster
from rankscope.platform.model import Platform
from rankscope.platform.names import is_number, parse_radical, resize_radical
from rankscope.platform.options import MAX_CORES, ClusterOptions
from rankscope.platform.resources import DEFAULT_LOOPBACK, Host, Link
from rankscope.platform.shapes import make_topology, parse_kind
from rankscope.platform.xml_routes import RouteReader
from rankscope.platform.xml_syntax import (
    Attributes,
    XmlWalk,
    choice,
    not_modelled,
)
from rankscope.platform.zones import (
    DijkstraZone,
    FloydZone,
    FullZone,
    StarZone,
    Zone,
)
from rankscope.units import parse_bandwidth, parse_speed, parse_time

MAX_CABINET_HOSTS = 1 << 18
UNLIMITED_BANDWIDTH = 1e21

_ROUTINGS = {
    "Full": FullZone,
    "Floyd": FloydZone,
    "Dijkstra": DijkstraZone,
    "DijkstraCache": DijkstraZone,
    "Cluster": StarZone,
    "None": Zone,
}
_POLICIES = ["SHARED", "SPLITDUPLEX", "FULLDUPLEX", "FATPIPE"]


def read_platform(path: StrPath, options: ClusterOptions) -> Platform:
    name = os.fspath(path)
    text = read_text(path, "platform")
    if not text.lstrip().startswith("<"):
        remedy = "Give a SimGrid platform, which starts with <?xml or <platform."
        raise InputError("the platform is not XML", remedy, f"{name}:1")
    platform = _Reader(name, options).read(text)
    if options.given() and platform.cluster is None:
        raise InputError(
            f"{', '.join(options.given())} can change only a platform that is one"
            " <cluster>",
            "Edit the file instead, or use a preset.",
            name,
        )
    return platform


class _Reader:
    """Has a method for the start of each element, named after it."""

    open_cluster: tuple[Cluster, int, str]  # with its line, and its router's name

    def __init__(self, name: str, options: ClusterOptions) -> None:
        self.builder = PlatformBuilder(name)
        self.options = options
        self.walk = XmlWalk(name, self.start, self.end)
        self.properties: list[dict[str, str]] = []  # of each open element
        self.loopback = DEFAULT_LOOPBACK
        self.is_generic = False
        self.has_warned_of_units = False
        self.cabinet_hosts = 0
        self.host_links: list[tuple[Attributes, str]] = []
        self.routes = RouteReader(self.builder, self.walk)
        self.starts: dict[str, Callable[[Attributes], None]] = {
            "platform": self.platform,
            "prop": self.prop,
            "zone": self.zone,
            "cluster": self.cluster,
            "cabinet": self.cabinet,
            "host": self.host,
            "router": lambda router: self.builder.add_router(router["id"]),
            "link": self.link,
            "backbone": self.backbone,
            "host_link": self.host_link,
            "link_ctn": self.routes.link_ctn,
            "config": lambda _: None,
        }

    def read(self, text: str) -> Platform:
        self.walk.run(text)
        try:
            platform = self.builder.finish(self.is_generic)
        except InputError as error:
            raise error.at(self.walk.where) from None
        if self.loopback is DEFAULT_LOOPBACK:
            return platform
        return platform.with_loopback(self.loopback.bandwidth, self.loopback.latency)

    def start(self, tag: str, attributes: Attributes) -> None:
        self.properties.append(self.builder.config if tag == "config" else {})
        self.starts.get(tag, self.routes.open)(attributes)

    def end(self, tag: str) -> None:
        self.properties.pop()
        if tag == "zone":
            self.connect_host_links()
            self.builder.close_zone()
        elif tag == "cluster":
            self.close_cluster()
        elif tag not in self.starts:
            self.routes.close(is_bypass=tag.startswith("bypass"))

    def warn(self, message: str) -> None:
        self.builder.warnings.append(f"{self.walk.where}: {message}")

    def quantity(self, parse: Callable[[str], float], text: str) -> float:
        value = parse(text)
        if value and not text.strip()[-1].isalpha() and not self.has_warned_of_units:
            self.has_warned_of_units = True
            self.warn(f"{text!r} has no unit; bare numbers mean s, Bps and f")
        return value if parse is parse_time else _above_zero(value, text)

    def bandwidth(self, text: str) -> float:
        return self.quantity(parse_bandwidth, text)

    def latency(self, text: str) -> float:
        return self.quantity(parse_time, text or "0")

    def speed(self, element: Attributes) -> float:
        states = element["speed"].split(",")
        state = element.get("pstate", "0").strip().removesuffix(".0")
        if not is_number(state) or int(state) >= len(states):
            cause = f"pstate {state!r} is not one of the host's {len(states)} speeds"
            raise InputError(cause, "Count them from 0.")
        return self.quantity(parse_speed, states[int(state)])

    def platform(self, element: Attributes) -> None:
        version = element.get("version", "4.1").strip()
        if version not in ("3", "3.0", "4", "4.0", "4.1"):
            raise InputError(
                f"cannot read platforms of version {version!r}, only of 3 to 4.1",
                "Convert an older one with simgrid_update_xml.",
            )

    def prop(self, element: Attributes) -> None:
        key, value = element["id"], element["value"]
        owner = self.properties[-2]
        owner.setdefault(key, value)
        if key == FORMAT_PROPERTY:
            if not is_number(value) or int(value) > FORMAT_VERSION:
                cause = f"the platform has format {value!r}, from a newer rankscope"
                raise InputError(cause, "Upgrade rankscope, or calibrate again.")
            self.is_generic = True
        elif key == SLOTS_PROPERTY:
            _count(value, "slots")
        elif key.startswith(OPTION_PREFIX):
            self.builder.config_places[key.removeprefix(OPTION_PREFIX)] = (
                self.walk.where
            )
        elif owner is self.builder.config:
            self.builder.config_places.setdefault(key, self.walk.where)
            if key == "network/loopback-bw":
                bandwidth = _above_zero(parse_bandwidth(value), value)
                self.loopback = self.loopback._replace(bandwidth=bandwidth)
            elif key == "network/loopback-lat":
                self.loopback = self.loopback._replace(latency=parse_time(value))

    def zone(self, element: Attributes) -> None:
        routing = element["routing"]
        if routing.lower() in ("vivaldi", "wifi"):
            raise not_modelled(f'routing="{routing}"', "Vivaldi or Wi-Fi zones")
        kind = _ROUTINGS[choice("routing", routing, list(_ROUTINGS))]
        self.builder.open_zone(kind, element["id"], self.walk.where)

    def host(self, element: Attributes) -> None:
        speed, cores = self.speed(element), _cores(element)
        self.builder.add_host(Host(element["id"], speed, cores, self.properties[-1]))

    def link(self, element: Attributes) -> None:
        policy = _policy(element.get("sharing_policy", "SHARED"))
        bandwidth = self.bandwidth(element["bandwidth"])
        latency = self.latency(element.get("latency", ""))
        for direction in ("_UP", "_DOWN") if policy == "SPLITDUPLEX" else ("",):
            name = element["id"] + direction
            self.builder.add_link(Link(name, bandwidth, latency, policy != "FATPIPE"))

    def cluster(self, element: Attributes) -> None:
        cluster = Cluster(
            name=element["id"],
            prefix=element.get("prefix", ""),
            radical=parse_radical(element["radical"]),
            suffix=element.get("suffix", ""),
            speed=self.speed(element),
            cores=_cores(element),
            bandwidth=self.bandwidth(element["bw"]),
            latency=self.latency(element["lat"]),
            sharing=_policy(element.get("sharing_policy", "SPLITDUPLEX")),
            backbone=self.optional_link(
                element, "bb_bw", "bb_lat", element.get("bb_sharing_policy", "SHARED")
            ),
            limiter=self.optional_link(element, "limiter_link", "", "SHARED"),
            loopback=self.optional_link(
                element, "loopback_bw", "loopback_lat", "FATPIPE"
            ),
            properties=self.properties[-1],
        )
        kind = parse_kind(element.get("topology", "FLAT"))
        if kind != "FLAT":
            cluster = self.shaped(cluster, kind, element.get("topo_parameters", ""))
        self.open_cluster = cluster, self.walk.line, element.get("router_id", "")

    def close_cluster(self) -> None:
        """Add the cluster, now that its properties are known."""
        cluster, self.walk.line, router = self.open_cluster
        if self.options.given():
            declared, cluster = cluster, self.options.apply(cluster)
            if self.is_generic:
                builder = self.builder
                cluster, builder.config = carry_over(declared, cluster, builder.config)
        self.builder.add_cluster(cluster, self.walk.where, router)

    def optional_link(
        self, cluster: Attributes, bandwidth_key: str, latency_key: str, policy: str
    ) -> Link | None:
        """Read a link that a cluster has unless its figures are absent or zero."""
        latency = self.latency(cluster.get(latency_key, ""))
        text = cluster.get(bandwidth_key) or "0"
        if parse_bandwidth(text):
            return Link("", self.bandwidth(text), latency, _policy(policy) != "FATPIPE")
        return Link("", UNLIMITED_BANDWIDTH, latency, False) if latency else None

    def shaped(self, cluster: Cluster, kind: str, parameters: str) -> Cluster:
        places, named = make_topology(kind, parameters, 0).places, cluster.host_count
        mismatch = f"the topology has {places:,} hosts, but the radical names {named:,}"
        if named < places:
            raise InputError(mismatch, f'Write radical="0-{places - 1}".')
        if named > places:
            self.warn(f"{mismatch}; the rest do not exist")
        if cluster.backbone is not None:
            self.warn("only a flat cluster has a backbone; bb_bw and bb_lat are unused")
        radical = resize_radical(cluster.radical, places)
        return cluster._replace(
            topology=kind, parameters=parameters, radical=radical, backbone=None
        )

    def star(self, tag: str) -> StarZone:
        zone = self.builder.zone
        if not isinstance(zone, StarZone):
            cause = f"<{tag}> is in the zone {zone.name!r}, which is not a cluster"
            raise InputError(cause, 'Give the zone routing="Cluster".')
        return zone

    def backbone(self, element: Attributes) -> None:
        zone = self.star("backbone")
        if zone.backbone:
            raise InputError(f"a second <backbone> in {zone.name!r}", "Remove one.")
        self.link(element)
        zone.backbone.append(self.builder.link_id(element["id"]))

    def cabinet(self, element: Attributes) -> None:
        zone, builder = self.star("cabinet"), self.builder
        radical = parse_radical(element["radical"])
        self.cabinet_hosts += sum(map(len, radical))
        if self.cabinet_hosts > MAX_CABINET_HOSTS:
            cause = f"cabinets hold more than the limit of {MAX_CABINET_HOSTS:,} hosts"
            raise InputError(cause, "Use a <cluster>.")
        speed = self.speed(element)
        figures = self.bandwidth(element["bw"]), self.latency(element["lat"]), True
        for number in (number for span in radical for number in span):
            name = f"{element.get('prefix', '')}{number}{element.get('suffix', '')}"
            host = builder.add_host(Host(name, speed, 1, self.properties[-1]))
            zone.spokes[host.vertex] = (
                builder.add_link(Link(f"link_{name}_UP", *figures)),
                builder.add_link(Link(f"link_{name}_DOWN", *figures)),
            )

    def host_link(self, element: Attributes) -> None:
        self.star("host_link")
        self.host_links.append((element, self.walk.where))

    def connect_host_links(self) -> None:
        """Do this as the zone closes, since they may name what comes after them."""
        for element, where in self.host_links:
            try:
                up, down = (
                    self.builder.link_id(element[way]) for way in ("up", "down")
                )
                host = self.routes.vertex(element["id"])
                self.star("host_link").spokes[host.vertex] = (up, down)
            except InputError as error:
                raise error.at(where) from None
        self.host_links.clear()


def _above_zero(value: float, text: str) -> float:
    if not value:
        cause = f"a bandwidth or a speed cannot be {text!r}"
        raise InputError(cause, "Give one above zero.")
    return value


def _policy(text: str) -> str:
    if text.upper() == "WIFI":
        raise not_modelled('sharing_policy="WIFI"', "Wi-Fi links")
    policy = choice("sharing_policy", text, _POLICIES)
    return "SPLITDUPLEX" if policy == "FULLDUPLEX" else policy


def _cores(element: Attributes) -> int:
    return _count(element.get("core", "1").strip(), "cores")


def _count(text: str, what: str) -> int:
    if not is_number(text) or not 0 < int(text) <= MAX_CORES:
        cause = f"{text!r} is not a number of {what}"
        raise InputError(cause, f"Write a whole number from 1 to {MAX_CORES:,}.")
    return int(text)
