"""Load everything that a prediction needs: the trace, the machine and the placement."""

import os
from collections.abc import Mapping
from typing import NamedTuple, TypedDict, Unpack

from rankscope import units
from rankscope.errors import InputError
from rankscope.files import StrPath
from rankscope.platform.load import ClusterOptions, load_platform
from rankscope.platform.model import Platform
from rankscope.platform.placement import place_ranks
from rankscope.record.folder import is_recording
from rankscope.sim.simulate import Job, Progress, ReplayResult, simulate
from rankscope.trace.model import Trace
from rankscope.trace.text import read_text_trace
lazy from rankscope.record.reader import read_recording


class Options(TypedDict, total=False):
    """The keywords of every prediction, which are the command line's options."""

    platform: Platform | StrPath | None
    hostfile: StrPath | None
    mapping: str | None
    ranks: int | None
    cfg: Mapping[str, object]
    dialect: str | None
    nodes: int | None
    cores: int | None
    speed: float | str | None
    bandwidth: float | str | None
    latency: float | str | None
    topology: str | None


class Scenario(NamedTuple):
    """A trace on a machine. Vary it with ``_replace`` to read the trace only once."""

    trace: Trace
    platform: Platform
    hosts: list[int]
    cfg: Mapping[str, object]

    def replay(self, progress: Progress | None = None) -> ReplayResult:
        job = Job(self.trace, self.hosts)
        return simulate([job], self.platform, self.cfg, progress)[0]


def read_trace(path: StrPath, dialect: str | None = None) -> Trace:
    """Read a recording, or a text trace: merged, a folder or a list of files."""
    if is_recording(path):
        return read_recording(path)
    return read_text_trace(path, dialect)


def check_rank_count(trace: Trace, ranks: int | None, where: str) -> None:
    if ranks is not None and ranks != trace.size:
        raise InputError(
            f"the trace has {units.counted(trace.size, 'rank')}, not {ranks}",
            "A trace replays on the ranks it was made with; give that number, or none.",
            where,
        )


def load_machine(size: int, options: Options) -> tuple[Platform, list[int]]:
    """Return the platform for ``size`` ranks, and the host of each."""
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
    speed, bandwidth, latency = (
        parse(value) if isinstance(value, str) else value
        for parse, value in (
            (units.parse_speed, options.get("speed")),
            (units.parse_bandwidth, options.get("bandwidth")),
            (units.parse_time, options.get("latency")),
        )
    )
    nodes, cores = options.get("nodes"), options.get("cores")
    cluster = ClusterOptions(
        nodes, cores, speed, bandwidth, latency, options.get("topology")
    )
    platform, hostfile = options.get("platform"), options.get("hostfile")
    if not isinstance(platform, Platform):
        platform = load_platform(platform, size, cluster, hostfile)
    elif cluster != ClusterOptions():
        raise TypeError("a loaded platform cannot be changed; pass its file or preset")
    return platform, place_ranks(platform, size, hostfile, options.get("mapping"))


def load_scenario(trace: Trace | StrPath, **options: Unpack[Options]) -> Scenario:
    where = "the trace"
    if not isinstance(trace, Trace):
        where = os.fspath(trace)
        trace = read_trace(trace, options.get("dialect"))
    check_rank_count(trace, options.get("ranks"), where)
    return Scenario(trace, *load_machine(trace.size, options), options.get("cfg", {}))


def replay(
    trace: Trace | StrPath,
    *,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> ReplayResult:
    """Predict how long a traced run takes on a platform.

    Raises ``InputError`` on bad input, and ``DeadlockError`` if the replay gets stuck.

    >>> replay("trace.txt", bandwidth="100Gbps", cfg={"smpi/alltoall": "bruck"})
    """
    return load_scenario(trace, **options).replay(progress)
