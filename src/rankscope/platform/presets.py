"""Plain clusters on common networks, which size themselves to the job.

The figures are nominal: the network's signalling rate, and half the time that a small
message typically takes across one switch. ``calibrate`` measures a real machine.
"""

from collections.abc import Mapping
from typing import NamedTuple

from rankscope.platform.builder import PlatformBuilder
from rankscope.platform.cluster import Cluster
from rankscope.platform.model import Platform
from rankscope.platform.options import ClusterOptions
from rankscope.platform.resources import Link

GIGABIT = 1e9 / 8  # in bytes
SPEED = 10e9
SHARED_MEMORY = Link("", 10e9, 0.3e-6, False)

# SimGrid's default factors and its 5% of acknowledgements were fitted to one Ethernet.
_NOMINAL = {"smpi/lat-factor": "0:1", "network/crosstraffic": "0"}
_TCP = _NOMINAL | {"smpi/bw-factor": "0:0.9415"}  # 1,448 bytes in a frame of 1,538
_RDMA = _NOMINAL | {"smpi/bw-factor": "0:0.97"}


class Preset(NamedTuple):
    about: str
    bandwidth: float
    latency: float  # of each link
    config: Mapping[str, str]


PRESETS = {
    "ethernet-1g": Preset("Gigabit Ethernet, TCP", 1 * GIGABIT, 25e-6, _TCP),
    "ethernet-10g": Preset("10 Gigabit Ethernet, TCP", 10 * GIGABIT, 10e-6, _TCP),
    "ethernet-25g": Preset("25 Gigabit Ethernet, TCP", 25 * GIGABIT, 7.5e-6, _TCP),
    "roce-100g": Preset("100 Gigabit Ethernet, RDMA", 100 * GIGABIT, 1e-6, _RDMA),
    "infiniband-edr": Preset("InfiniBand EDR", 100 * GIGABIT, 0.5e-6, _RDMA),
    "infiniband-hdr": Preset("InfiniBand HDR", 200 * GIGABIT, 0.5e-6, _RDMA),
    "infiniband-ndr": Preset("InfiniBand NDR", 400 * GIGABIT, 0.5e-6, _RDMA),
}
DEFAULT_PRESET = "ethernet-10g"


def make_preset(name: str, ranks: int, options: ClusterOptions) -> Platform:
    """Return a preset with a core for each rank, unless the options leave too few."""
    preset = PRESETS[name]
    nodes = options.nodes or options.fixed_places()
    cores = options.cores or (-(-ranks // nodes) if nodes else 1)
    options = options._replace(nodes=nodes or -(-ranks // cores), cores=cores)
    options.check()
    cluster = Cluster(
        name="cluster",
        prefix="n",
        radical=(range(1),),
        suffix="",
        speed=SPEED,
        cores=1,
        bandwidth=preset.bandwidth,
        latency=preset.latency,
        loopback=SHARED_MEMORY,
    )
    builder = PlatformBuilder(name)
    builder.config |= preset.config
    builder.add_cluster(options.apply(cluster), name)
    return builder.finish(is_generic=True)
