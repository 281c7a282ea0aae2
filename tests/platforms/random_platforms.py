"""Seeded random platforms of every kind, on which SimGrid 3.32 is known to be right.

    made = random_platform(random.Random(seed))
    made.xml, made.hosts

Every host reaches every host, itself included. What SimGrid gets wrong is left out:
a FATPIPE that limits flows of unequal latency, a dragonfly with several chassis of
several routers, parallel cables below a fat tree's top, and a second fat tree.
"""

import itertools
import math
from typing import NamedTuple

CLUSTERS = ("flat", "torus", "fat-tree", "dragonfly")
ROUTED = ("Full", "Floyd", "Dijkstra", "DijkstraCache")
KINDS = (*CLUSTERS, *ROUTED, "Cluster", "zones", "nested")


class RandomPlatform(NamedTuple):
    kind: str
    xml: str
    hosts: list[str]


class _Zone(NamedTuple):
    name: str
    lines: list[str]
    hosts: list[str]
    routers: list[str]


def random_platform(rng, kind=None):
    """Return a platform of 2 to about 100 hosts; ``kind`` is one of ``KINDS``."""
    kind = kind or rng.choice(KINDS)
    zone = _Maker(rng).zone(kind)
    return RandomPlatform(kind, document(*zone.lines), zone.hosts)


def document(*lines):
    head = [
        "<?xml version='1.0'?>",
        '<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">',
        '<platform version="4.1">',
    ]
    return "\n".join([*head, *lines, "</platform>", ""])


def element(tag, *children, **attributes):
    words = [f'{key}="{value}"' for key, value in attributes.items()]
    opening = " ".join([tag, *words])
    return f"<{opening}>{''.join(children)}</{tag}>" if children else f"<{opening}/>"


class _Maker:
    def __init__(self, rng):
        self.rng = rng
        self.serial = itertools.count()
        self.has_fat_tree = False

    def name(self, stem):
        return f"{stem}{next(self.serial)}"

    def chance(self, probability=0.5):
        return self.rng.random() < probability

    def bandwidth(self):
        number = self.rng.randint(50, 900)
        return self.rng.choice([f"{number}MBps", f"{number}MiBps", f"{number * 8}Mbps"])

    def latency(self):
        return f"{self.rng.randint(1, 200)}us"

    def speed(self):
        return self.rng.choice(["800Mf", "1Gf", "2.5Gf"])

    def zone(self, kind):
        if kind in CLUSTERS:
            return self.cluster(kind)
        if kind in ROUTED:
            return self.routed(kind)
        if kind == "Cluster":
            return self.star()
        inner = [*CLUSTERS, *ROUTED, "Cluster", "flat", "flat"]
        kinds = self.rng.choices(inner, k=self.rng.randint(2, 4))
        return self.zones([*kinds[:2], "zones"] if kind == "nested" else kinds)

    def shape(self, kind):
        """Return a topology's attributes, hosts and switches."""
        draw = self.rng.randint
        if kind == "torus":
            sides = [draw(2, 5) for _ in range(draw(1, 2))] + [2] * draw(0, 1)
            fields, hosts, switches = [sides], math.prod(sides), 0
        elif kind == "fat-tree":
            height = draw(1, 3)
            children = [draw(2, 3) for _ in range(height)]
            parents = [draw(1, 2) for _ in range(height)]
            fields = [[height], children, parents, [1] * (height - 1) + [draw(1, 3)]]
            hosts = math.prod(children)
            switches = sum(
                math.prod(parents[:level]) * math.prod(children[level:])
                for level in range(1, height + 1)
            )
        else:
            routers = draw(1, 4)
            counts = [draw(1, routers), draw(2, 4) if routers == 1 else 1, routers]
            fields = [*([count, draw(1, 3)] for count in counts), [draw(1, 2)]]
            hosts, switches = math.prod(counts) * fields[3][0], 0
        parameters = ";".join(",".join(map(str, field)) for field in fields)
        topology = kind.upper().replace("-", "_")
        return {"topology": topology, "topo_parameters": parameters}, hosts, switches

    def cluster(self, kind):
        if kind == "fat-tree" and self.has_fat_tree:
            kind = "flat"
        self.has_fat_tree |= kind == "fat-tree"
        name, routers = self.name("c"), []
        more, count, switches = {}, self.rng.randint(2, 12), 0
        if kind == "flat":
            routers.append(f"{name}-{name}_router.lan")
            if self.chance():
                more = {"bb_bw": self.bandwidth(), "bb_lat": self.latency()}
                if self.chance(0.3):
                    more |= {"bb_bw": "100GBps", "bb_sharing_policy": "FATPIPE"}
        else:
            more, count, switches = self.shape(kind)
        if self.chance(0.3):
            more["sharing_policy"] = "SHARED"
        if self.chance(0.4) and switches <= count:
            more["limiter_link"] = self.bandwidth()
        if self.chance() or kind == "torus":
            more |= {"loopback_bw": "2GBps", "loopback_lat": "1us"}
        first = self.rng.randint(0, 9)
        numbers = [*range(first, first + count - 1), first + count + 3]
        line = element(
            "cluster",
            id=name,
            prefix=f"{name}-",
            suffix=".lan",
            radical=f"{first}-{numbers[-2]},{numbers[-1]}",
            speed=self.speed(),
            core=self.rng.choice([1, 1, 2, 4]),
            bw=self.bandwidth(),
            lat=self.latency(),
            **more,
        )
        return _Zone(name, [line], [f"{name}-{n}.lan" for n in numbers], routers)

    def link(self, lines):
        """Declare a link, and return the element by which a route crosses it."""
        name = self.name("l")
        policy = self.rng.choice(["SHARED", "SHARED", "SPLITDUPLEX", "FATPIPE"])
        figures = {"bandwidth": self.bandwidth(), "latency": self.latency()}
        if policy == "FATPIPE":
            return self.fat_pipe(lines, name, figures)
        lines.append(element("link", id=name, sharing_policy=policy, **figures))
        if policy == "SHARED":
            return element("link_ctn", id=name)
        return element("link_ctn", id=name, direction=self.rng.choice(["UP", "DOWN"]))

    def fat_pipe(self, lines, name, figures):
        """Follow a wide FATPIPE by a shared link, so that it never limits a flow."""
        wide = {"bandwidth": "100GBps", "latency": self.latency()}
        lines.append(element("link", id=f"{name}p", sharing_policy="FATPIPE", **wide))
        lines.append(element("link", id=name, **figures))
        return element("link_ctn", id=f"{name}p") + element("link_ctn", id=name)

    def pairs(self, routing, members):
        """Return whom to join: all for Full, else a connected graph with many ties."""
        pairs = list(itertools.combinations(range(len(members)), 2))
        if routing != "Full":
            tree = {(self.rng.randrange(n), n) for n in range(1, len(members))}
            density = 2 / len(members)
            pairs = [pair for pair in pairs if pair in tree or self.chance(density)]
        shuffled = self.rng.sample(members, len(members))
        self.rng.shuffle(pairs)
        return [(shuffled[a], shuffled[b]) for a, b in pairs]

    def routes(self, routing, members, lines, describe):
        """Declare links and return the routes; ``describe`` makes one of them."""
        pool = [self.link(lines) for _ in range(len(members) + 2)]
        routes = []
        for a, b in self.pairs(routing, members):
            ways = [(a, b, "YES")] if self.chance(0.8) else [(a, b, "NO"), (b, a, "NO")]
            for source, destination, symmetrical in ways:
                links = self.rng.sample(pool, self.rng.choice([1, 1, 1, 2]))
                routes.append(describe(source, destination, links, symmetrical))
        return routes

    def host(self, name):
        cores = self.rng.choice([1, 1, 2])
        return element("host", id=name, speed=self.speed(), core=cores)

    def routed(self, routing):
        most = 6 if routing == "Full" else 14
        hosts = [self.name("h") for _ in range(self.rng.randint(2, most))]
        routers = [self.name("r") for _ in range(self.rng.randint(0, most // 2))]
        lines = [*map(self.host, hosts), *(element("router", id=r) for r in routers)]
        self.rng.shuffle(lines)

        def route(source, destination, links, symmetrical):
            ends = {"src": source, "dst": destination}
            return element("route", *links, symmetrical=symmetrical, **ends)

        routes = self.routes(routing, hosts + routers, lines, route)
        if self.chance(0.3):
            routes.insert(0, route(hosts[0], hosts[0], [self.link(lines)], "NO"))
        if self.chance(0.3):
            link = self.link(lines)
            routes.append(element("bypassRoute", link, src=hosts[0], dst=hosts[1]))
        return self.enclose(routing, lines + routes, hosts, routers)

    def star(self):
        hosts, lines = [], []
        for _ in range(self.rng.randint(1, 3)):
            host, link = self.name("h"), self.name("l")
            figures = {"bandwidth": self.bandwidth(), "latency": self.latency()}
            policy = self.rng.choice(["SHARED", "SPLITDUPLEX"])
            up, down = ("", "") if policy == "SHARED" else ("_UP", "_DOWN")
            hosts.append(host)
            lines += [
                self.host(host),
                element("link", id=link, sharing_policy=policy, **figures),
                element("host_link", id=host, up=link + up, down=link + down),
            ]
        for _ in range(self.rng.randint(1, 2)):
            name, last = self.name("k"), self.rng.randint(1, 4)
            names = {"id": name, "prefix": f"{name}-", "suffix": ""}
            figures = {"speed": "1Gf", "bw": self.bandwidth(), "lat": self.latency()}
            lines.append(element("cabinet", radical=f"1-{last}", **names, **figures))
            hosts += [f"{name}-{number}" for number in range(1, last + 1)]
        if self.chance(0.7):
            figures = {"bandwidth": self.bandwidth(), "latency": self.latency()}
            lines.append(element("backbone", id=self.name("b"), **figures))
        router = self.name("r")
        lines.append(element("router", id=router))
        return self.enclose("Cluster", lines, hosts, [router])

    def zones(self, kinds):
        routing = self.rng.choice(ROUTED)
        inner = [self.zone(kind) for kind in kinds]
        lines = [line for zone in inner for line in zone.lines]
        # SimGrid's Dijkstra crashes on the way between two gateways of one zone.
        count = 1 if routing.startswith("Dijkstra") else 2
        gateways = {z.name: self.rng.sample(z.hosts + z.routers, count) for z in inner}

        def route(source, destination, links, symmetrical):
            ends = {"src": source, "gw_src": self.rng.choice(gateways[source])}
            ends |= {"dst": destination}
            ends |= {"gw_dst": self.rng.choice(gateways[destination])}
            return element("zoneRoute", *links, symmetrical=symmetrical, **ends)

        routes = self.routes(routing, list(gateways), lines, route)
        a, b = inner[:2]
        if a.routers and b.routers and self.chance():
            ends = {"src": a.name, "gw_src": a.routers[0]}
            ends |= {"dst": b.name, "gw_dst": b.routers[0]}
            routes.append(element("bypassZoneRoute", self.link(lines), **ends))
            # Out of a bypass's own gateway, SimGrid adds that gateway's loopback.
            if a.routers[0] in gateways[a.name] or b.routers[0] in gateways[b.name]:
                routes.pop()
        hosts = [host for zone in inner for host in zone.hosts]
        return self.enclose(routing, lines + routes, hosts, [])

    def enclose(self, routing, lines, hosts, routers):
        name = self.name("z")
        indented = [f"  {line}" for line in lines]
        opening = f'<zone id="{name}" routing="{routing}">'
        return _Zone(name, [opening, *indented, "</zone>"], hosts, routers)
