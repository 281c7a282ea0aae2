"""Get a platform from a file or a preset."""

import os

from rankscope.errors import InputError, suggest
from rankscope.files import StrPath
from rankscope.platform.model import Platform
from rankscope.platform.options import ClusterOptions
lazy from rankscope.platform.hostfile import read_host_lines
lazy from rankscope.platform.presets import DEFAULT_PRESET, PRESETS, make_preset
lazy from rankscope.platform.xml_reader import read_platform

__all__ = ["ClusterOptions", "load_platform"]

_UNCHANGED = ClusterOptions()


def load_platform(
    spec: StrPath | None = None,
    ranks: int = 1,
    cluster: ClusterOptions = _UNCHANGED,
    hostfile: StrPath | None = None,
) -> Platform:
    """Return the platform in a SimGrid XML file, or the preset of that name.

    ``None`` is the default preset. A preset is sized for ``ranks``, placed as
    ``hostfile`` says if there is one. ``cluster`` changes a preset, or a file that
    describes one cluster.
    """
    cluster.check()
    if spec is not None and (os.path.isfile(spec) or not _is_preset(spec)):
        return read_platform(spec, cluster)

    ranks = max(ranks, 1)
    if hostfile is not None:
        cluster = _sized_for_hostfile(cluster, ranks, hostfile)
    return make_preset(os.fspath(spec or DEFAULT_PRESET), ranks, cluster)


def _is_preset(spec: StrPath) -> bool:
    """Tell a preset from a pipe or a missing file, and refuse a misspelt one."""
    name = os.fspath(spec)
    if name not in PRESETS and not (os.path.exists(name) or {".", "/"} & set(name)):
        cause = f"{name!r} is neither a platform file nor a preset"
        raise InputError(cause, suggest(name, list(PRESETS)))
    return name in PRESETS


def _sized_for_hostfile(
    cluster: ClusterOptions, ranks: int, hostfile: StrPath
) -> ClusterOptions:
    slots: dict[str, int] = {}
    for line in read_host_lines(hostfile):
        slots[line.name] = slots.get(line.name, 0) + line.slots
    rounds = -(-ranks // sum(slots.values()))
    return cluster._replace(
        nodes=cluster.nodes or cluster.fixed_places() or len(slots),
        cores=cluster.cores or min(ranks, rounds * max(slots.values())),
    )
