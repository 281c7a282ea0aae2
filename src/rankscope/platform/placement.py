"""Decide which host each rank runs on."""

import os
from collections.abc import Iterable, Iterator
from itertools import cycle, islice, repeat
lazy from heapq import merge

from rankscope.errors import InputError, suggest
from rankscope.files import StrPath
from rankscope.platform.calibrated import SLOTS_PROPERTY
from rankscope.platform.cluster import ClusterPart
from rankscope.platform.hostfile import HostLine, read_host_lines, read_hostfile
from rankscope.platform.model import Platform

__all__ = ["MAPPINGS", "place_ranks", "read_hostfile"]

MAPPINGS = ("block", "cyclic")

# A host's index, and how many ranks it takes in one round.
type Slots = tuple[int, int]


def place_ranks(
    platform: Platform,
    ranks: int,
    hostfile: StrPath | None = None,
    mapping: str | None = None,
) -> list[int]:
    """Return the index of each rank's host.

    ``block`` fills a host's slots, or without a hostfile its cores, before the next
    host's. ``cyclic`` deals the ranks out, one to each host in turn. The default is
    ``block``, except on a SimGrid platform without a hostfile: as in ``smpirun``, ranks
    are then dealt to the hosts in the order of their names.
    """
    if mapping is not None and mapping not in MAPPINGS:
        remedy = suggest(mapping, list(MAPPINGS))
        raise InputError(f"unknown mapping {mapping!r}", remedy)
    order: Iterable[int]
    if hostfile is not None:
        slots = _resolve(platform, hostfile)
        order = _dealt(slots) if mapping == "cyclic" else _filled(slots)
    elif mapping == "cyclic":
        order = _dealt(list(islice(_cores(platform), ranks)))
    elif mapping == "block" or platform.is_generic:
        cores = list(islice(_filled(_cores(platform)), ranks))
        # Too few cores are shared evenly, by neighbouring ranks.
        return [cores[rank * len(cores) // ranks] for rank in range(ranks)]
    else:
        order = _in_name_order(platform)
    return list(islice(cycle(order), ranks))


def _resolve(platform: Platform, hostfile: StrPath) -> list[Slots]:
    lines = read_host_lines(hostfile)
    first_lines = {line.name: line for line in reversed(lines)}
    if platform.is_generic and None in map(platform.names.find, first_lines):
        return _in_order_of_mention(platform, lines, hostfile)
    slots = []
    for line in lines:
        try:
            slots.append((_host_index(platform, line.name), line.slots))
        except InputError as error:
            raise error.at(f"{os.fspath(hostfile)}:{line.line}") from None
    return slots


def _host_index(platform: Platform, name: str) -> int:
    index = platform.names.find(name)
    # Open MPI lets a line say whom to log in as.
    return platform.host_index(name.rpartition("@")[2]) if index is None else index


def _in_order_of_mention(
    platform: Platform, lines: list[HostLine], hostfile: StrPath
) -> list[Slots]:
    """Let a real machine's names stand for the hosts of a generic platform."""
    indices: dict[str, int] = {}
    for line in lines:
        if indices.setdefault(line.name, len(indices)) == platform.host_count:
            raise InputError(
                f"the hostfile names more hosts than the {platform.host_count:,}"
                f" of {platform.name}",
                f"Give --nodes {len({line.name for line in lines})}.",
                f"{os.fspath(hostfile)}:{line.line}",
            )
    return [(indices[line.name], line.slots) for line in lines]


def _cores(platform: Platform) -> Iterator[Slots]:
    for part in platform.parts:
        indices = range(part.first_host, part.first_host + part.host_count)
        if isinstance(part, ClusterPart):
            slots = part.cluster.properties.get(SLOTS_PROPERTY, part.cluster.cores)
            yield from zip(indices, repeat(int(slots)))
        else:
            yield from ((index, part.host(index).cores) for index in indices)


def _filled(slots: Iterable[Slots]) -> Iterator[int]:
    for host, count in slots:
        yield from repeat(host, count)


def _dealt(slots: list[Slots]) -> Iterator[int]:
    left: dict[int, int] = {}
    for host, count in slots:
        left[host] = left.get(host, 0) + count
    while left:
        yield from left
        left = {host: count - 1 for host, count in left.items() if count > 1}


def _in_name_order(platform: Platform) -> Iterator[int]:
    runs = [run for part in platform.parts for run in part.runs_in_name_order()]
    return (index for _, index in merge(*runs))
