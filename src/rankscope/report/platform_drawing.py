"""Draw a platform with Graphviz: zones are frames, and one route may stand out."""

import os
import shutil
import subprocess
from collections.abc import Collection
from itertools import pairwise

from rankscope.errors import InputError, UnavailableError
from rankscope.files import StrPath, replacing, write_text
from rankscope.platform.cluster import ClusterPart, ClusterZone
from rankscope.platform.model import Link, Platform
from rankscope.platform.zones import FullZone, Hop, Point, StarZone, Zone
from rankscope.report.graphviz import quoted
from rankscope.units import format_bandwidth, format_time

MAX_DRAWN_CABLES = 600  # a larger cluster is one box
MAX_RENDERED_LINES = 10_000

_HOST = 'shape=box, style="filled,rounded", fillcolor="#dbe9f6"'
_SWITCH = 'shape=ellipse, style=filled, fillcolor="#fde8c8"'
_LINK = "shape=plaintext, fontsize=9"
_ON_ROUTE = 'color="#d62728", fontcolor="#d62728", penwidth=3'


def platform_dot(platform: Platform, route: Collection[int] = ()) -> str:
    """Return the drawing as DOT, with the links whose ids are in ``route`` in red."""
    return _Drawing(platform, set(route)).text()


def write_drawing(path: StrPath, dot: str) -> None:
    """Write DOT, or the picture that the file's extension asks for."""
    kind = os.path.splitext(path)[1].lower().removeprefix(".")
    if kind not in ("svg", "png", "pdf"):
        write_text(path, dot)
        return
    instead = "Or name a .dot file, which holds the drawing as text."
    if dot.count("\n") > MAX_RENDERED_LINES:
        cause = f"the drawing has more than the limit of {MAX_RENDERED_LINES:,} parts"
        raise InputError(cause, f"Draw a smaller platform. {instead}")
    if shutil.which("dot") is None:
        cause = f"drawing {kind.upper()} needs Graphviz's dot"
        raise UnavailableError(cause, f"Install graphviz. {instead}")
    done = subprocess.run(["dot", f"-T{kind}"], input=dot.encode(), capture_output=True)
    if done.returncode:
        cause = f"dot failed: {done.stderr.decode(errors='replace').strip()}"
        raise UnavailableError(cause, f"Check Graphviz. {instead}")
    with replacing(path) as draft, open(draft, "wb") as file:
        file.write(done.stdout)


class _Drawing:
    def __init__(self, platform: Platform, route: set[int]) -> None:
        self.platform = platform
        self.route = route
        self.lines: list[str] = []
        self.edges: dict[frozenset[str], str] = {}
        self.zone_numbers = {zone: n for n, zone in enumerate(platform.zones())}
        self.hosts = {point for part in platform.parts for point in part.points}
        self.clusters = {
            part.zone: part for part in platform.parts if isinstance(part, ClusterPart)
        }
        self.link_nodes: dict[str, str] = {}
        self.names_on_route = {_whole_name(platform.link(each)) for each in route}

    def text(self) -> str:
        for zone in self.platform.root.children.values():
            self.draw_zone(zone)
        cluster = self.platform.cluster
        is_mesh = cluster is not None and cluster.topology in ("TORUS", "DRAGONFLY")
        head = [
            "graph platform {",
            "layout=neato; overlap=false;" if is_mesh else "rankdir=BT;",
            f"label={quoted(self.platform.description)}; labelloc=b;",
            'fontname="sans-serif"; node [fontname="sans-serif", fontsize=11];',
            'edge [color="#777777"];',
        ]
        return "\n".join([*head, *self.lines, *self.edges.values(), "}", ""])

    def node(self, zone: Zone, number: int) -> str:
        if isinstance(zone, ClusterZone) and zone.topology.cables > MAX_DRAWN_CABLES:
            number = 0
        return f"v{self.zone_numbers[zone]}_{number}"

    def add_node(self, node: str, style: str, *label: str) -> None:
        self.lines.append(f"{node} [label={quoted(*label)}, {style}];")

    def draw_zone(self, zone: Zone) -> None:
        is_framed = self.platform.cluster is None
        if is_framed:
            self.lines.append(f"subgraph cluster_{self.zone_numbers[zone]} {{")
            self.lines.append(f'label={quoted(zone.name)}; color="#bbbbbb";')
        if isinstance(zone, ClusterZone):
            self.draw_cluster(zone)
        for vertex, name in enumerate(zone.vertices):
            if vertex in zone.children:
                self.draw_zone(zone.children[vertex])
            else:
                style = _HOST if Point(zone, vertex) in self.hosts else _SWITCH
                self.add_node(self.node(zone, vertex), style, name)
        if isinstance(zone, StarZone):
            self.draw_star(zone)
        routes = zone.routes.values() if isinstance(zone, FullZone) else ()
        for hop in (*routes, *zone.bypasses.values()):
            self.draw_hop(hop)
        if is_framed:
            self.lines.append("}")

    def draw_cluster(self, zone: ClusterZone) -> None:
        topology, cluster = zone.topology, zone.cluster
        if topology.cables > MAX_DRAWN_CABLES:
            ends = zone.vertex_name(0), zone.vertex_name(zone.host_count - 1)
            label = " ... ".join(ends), *cluster.describe().split(", ")
            self.add_node(self.node(zone, 0), "shape=box3d", *label)
            return
        for number in range(topology.nodes):
            node = self.node(zone, number)
            if number < zone.host_count:
                self.add_node(node, _HOST, zone.vertex_name(number))
            elif number < topology.places:
                self.add_node(node, "shape=point", "")  # a place with no host
            elif cluster.backbone is not None:
                self.add_node(node, _SWITCH, "backbone", _figures(cluster.backbone))
            else:
                self.add_node(node, _SWITCH, topology.node_name(number))
        for cable in range(topology.cables):
            lower, upper, width, _ = topology.cable(cable)
            up = self.clusters[zone].first_link + 2 * cable
            style = _ON_ROUTE if self.route & {up, up + 1} else ""
            style = style or f"penwidth={min(width**0.5, 2.5):.2g}"
            edge = f"{self.node(zone, lower)} -- {self.node(zone, upper)} [{style}];"
            self.edges[frozenset([f"cable {up}"])] = edge

    def draw_star(self, zone: StarZone) -> None:
        centre = self.node(zone, len(zone.vertices))
        self.add_node(centre, "shape=point", "")
        for link_id in zone.backbone:
            backbone = self.platform.link(link_id)
            self.add_node(centre, _SWITCH, backbone.name, _figures(backbone))
        for vertex in range(len(zone.vertices)):
            if vertex in zone.spokes:
                for link_id in zone.spokes[vertex]:
                    self.draw_chain(self.node(zone, vertex), [link_id], centre)
            elif vertex not in zone.children:
                self.draw_chain(self.node(zone, vertex), [], centre)

    def draw_hop(self, hop: Hop) -> None:
        start, end = self.node(*hop.source), self.node(*hop.destination)
        self.draw_chain(start, hop.links, end)

    def draw_chain(self, start: str, link_ids: Collection[int], end: str) -> None:
        """Routes share links, so each link is a node, drawn once for both ways."""
        chain = [start]
        for link in map(self.platform.link, link_ids):
            name = _whole_name(link)
            is_on_route = name in self.names_on_route
            if name not in self.link_nodes:
                self.link_nodes[name] = f"l{len(self.link_nodes)}"
                style = f"{_LINK}, {_ON_ROUTE}" if is_on_route else _LINK
                self.add_node(self.link_nodes[name], style, name, _figures(link))
            chain.append(self.link_nodes[name])
        for a, b in pairwise([*chain, end]):
            self.edges.setdefault(frozenset([a, b]), f"{a} -- {b};")


def _whole_name(link: Link) -> str:
    return link.name.removesuffix("_UP").removesuffix("_DOWN")


def _figures(link: Link) -> str:
    return f"{format_bandwidth(link.bandwidth)}, {format_time(link.latency)}"
