"""The options that say which machine to replay on, and where the ranks go."""

import argparse
from collections.abc import Callable

from rankscope.errors import InputError
lazy from rankscope.platform.options import ClusterOptions
lazy from rankscope.units import parse_bandwidth, parse_speed, parse_time


def add_platform_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("platform")
    group.add_argument(
        "--platform",
        metavar="FILE|PRESET",
        help="SimGrid XML, or a preset that 'rankscope platform' lists"
        " (default: ethernet-10g)",
    )
    group.add_argument(
        "--hostfile",
        metavar="FILE",
        help="the ranks' hosts, as SimGrid, Open MPI or MPICH list them",
    )
    group.add_argument(
        "--map",
        choices=("block", "cyclic"),
        help="fill each host in turn, or deal the ranks out to the hosts",
    )
    add_cluster_options(parser)


def add_cluster_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("changes to a preset, or to a file's one cluster")
    group.add_argument("--nodes", type=int, metavar="N", help="number of hosts")
    group.add_argument("--cores", type=int, metavar="N", help="cores of each host")
    group.add_argument("--speed", help="of each core, such as 20Gf")
    group.add_argument("--bandwidth", help="of each link, such as 100Gbps")
    group.add_argument(
        "--latency", help="of each link, such as 2us; a message crosses two or more"
    )
    group.add_argument(
        "--topology",
        metavar="KIND[:SHAPE]",
        help="flat, torus, fat-tree or dragonfly; a shape is as in torus:4,4,2",
    )


def cluster_options(args: argparse.Namespace) -> ClusterOptions:
    def quantity(name: str, parse: Callable[[str], float]) -> float | None:
        text = getattr(args, name)
        try:
            return None if text is None else parse(text)
        except InputError as error:
            raise error.at(f"--{name}") from None

    return ClusterOptions(
        nodes=args.nodes,
        cores=args.cores,
        speed=quantity("speed", parse_speed),
        bandwidth=quantity("bandwidth", parse_bandwidth),
        latency=quantity("latency", parse_time),
        topology=args.topology,
    )
