"""Changes to a cluster that need no XML: its size, its speeds and its topology."""

import math
from typing import NamedTuple

from rankscope.errors import InputError
from rankscope.platform.cluster import Cluster
from rankscope.platform.names import check_host_count, resize_radical
from rankscope.platform.shapes import make_topology, parameters_for, parse_kind

MAX_CORES = 1 << 24


class ClusterOptions(NamedTuple):
    """What to change in a preset, or in a platform that is one cluster."""

    nodes: int | None = None
    cores: int | None = None  # of each node
    speed: float | None = None  # flops per second, of each core
    bandwidth: float | None = None  # bytes per second, of each link
    latency: float | None = None  # seconds, of each link
    topology: str | None = None  # such as "torus", or "torus:4,4,2"

    def given(self) -> list[str]:
        """Return the options that are set, as the command line spells them."""
        named = zip(self._fields, self, strict=True)
        return [f"--{name}" for name, value in named if value is not None]

    def check(self) -> None:
        for name in ("nodes", "cores", "speed", "bandwidth", "latency"):
            value = getattr(self, name)
            if value is None or (value == 0 and name == "latency"):
                continue
            if not 0 < value < math.inf:
                cause = f"{value} is not a positive, finite number"
                raise InputError(cause, "Give one that is.", f"--{name}")
        if (self.cores or 0) > MAX_CORES:
            cause = f"more cores than the limit of {MAX_CORES:,}"
            raise InputError(cause, "Give the cores of one node.", "--cores")
        check_host_count(self.nodes or 0)

    def fixed_places(self) -> int | None:
        """Return how many hosts the topology holds, if its parameters are given."""
        kind, _, parameters = (self.topology or "").partition(":")
        if not parameters:
            return None
        if parse_kind(kind) == "FLAT":
            raise InputError("a flat topology has no parameters", "Use --nodes.")
        return int(make_topology(parse_kind(kind), parameters, 0).places)

    def apply(self, cluster: Cluster) -> Cluster:
        places = self.fixed_places()
        nodes = self.nodes or places or cluster.host_count
        kind, parameters = cluster.topology, cluster.parameters
        if self.topology is not None:
            label, _, parameters = self.topology.partition(":")
            kind = parse_kind(label)
        if places is not None and places < nodes:
            cause = f"the topology {self.topology} holds {places:,} hosts"
            raise InputError(f"{cause}, not {nodes:,}", "Leave out --nodes.")
        if places is None and (self.topology or nodes > cluster.host_count):
            parameters = parameters_for(kind, nodes)
        return cluster._replace(
            radical=resize_radical(cluster.radical, nodes),
            cores=self.cores or cluster.cores,
            speed=self.speed or cluster.speed,
            bandwidth=self.bandwidth or cluster.bandwidth,
            latency=cluster.latency if self.latency is None else self.latency,
            topology=kind,
            parameters=parameters,
            backbone=cluster.backbone if kind == "FLAT" else None,
        )
