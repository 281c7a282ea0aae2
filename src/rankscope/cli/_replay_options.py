"""The options of every command that replays a trace."""

import argparse

from rankscope.cli._platform_options import add_platform_options, cluster_options
from rankscope.errors import InputError
from rankscope.trace.dialects import DIALECTS
lazy from rankscope.collectives.loading import load_algorithms
lazy from rankscope.predict.scenario import Options

TRACE_HELP = "a recording, a merged trace, a folder of per-rank files or a list of them"


def add_dialect_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dialect",
        choices=DIALECTS,
        help="of a text trace (default: decided from its lines)",
    )


def add_replay_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-n", type=int, metavar="N", help="the number of ranks that the trace must have"
    )
    parser.add_argument(
        "--cfg",
        action="append",
        default=[],
        metavar="KEY:VALUE",
        help="a SimGrid option, such as smpi/alltoall:bruck; may be repeated",
    )
    parser.add_argument(
        "--algorithms",
        action="append",
        default=[],
        metavar="FILE",
        help="a Python file of your own collective algorithms; may be repeated",
    )
    add_dialect_option(parser)
    add_platform_options(parser)


def parse_cfg(entries: list[str]) -> dict[str, str]:
    """Read ``KEY:VALUE`` entries. As in SimGrid, blanks may separate several."""
    cfg: dict[str, str] = {}
    for entry in entries:
        words = entry.split()
        is_several = len(words) > 1 and all(
            "/" in word.partition(":")[0] and ":" in word for word in words
        )
        for pair in words if is_several else [entry]:
            key, colon, value = pair.partition(":")
            if not colon:
                remedy = "Write KEY:VALUE, such as smpi/alltoall:bruck."
                raise InputError(f"{pair!r} has no value", remedy, "--cfg")
            cfg[key] = value
    return cfg


def replay_options(args: argparse.Namespace) -> Options:
    """Return the keywords for ``load_scenario`` and the functions built on it.

    This also loads the user's algorithms.
    """
    for path in args.algorithms:
        load_algorithms(path)
    cluster = cluster_options(args)
    return Options(
        platform=args.platform,
        hostfile=args.hostfile,
        mapping=args.map,
        ranks=args.n,
        cfg=parse_cfg(args.cfg),
        dialect=args.dialect,
        nodes=cluster.nodes,
        cores=cluster.cores,
        speed=cluster.speed,
        bandwidth=cluster.bandwidth,
        latency=cluster.latency,
        topology=cluster.topology,
    )
