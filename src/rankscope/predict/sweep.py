"""Predict one trace over a grid of machines, and find where upgrades stop paying."""

import math
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from contextlib import nullcontext
from functools import lru_cache
from itertools import product, takewhile
from typing import NamedTuple, Unpack, cast

from rankscope.errors import InputError
from rankscope.files import StrPath
from rankscope.predict.checkpoint import Checkpoint, point_key
from rankscope.predict.scenario import (
    Options,
    Scenario,
    load_machine,
    load_scenario,
)
from rankscope.predict.sweep_axes import (
    MAX_POINTS,
    NAMES,
    QUANTITIES,
    Spec,
    Value,
    parse_axis,
)
from rankscope.predict.workers import Replayer, Timing, job_count, local_workers
from rankscope.sim.simulate import Progress, combine_options
from rankscope.trace.model import Trace

DEFAULT_AXES = {"bandwidth": "0.125x..32x"}
# The factor on an axis's best value that stands for no limit at all.
_UNLIMITED = {"bandwidth": 1e6, "latency": 1e-6}
_RECORDED_SPEED = "smpi/host-speed"

type Setting = tuple[Value, ...]  # one value from each axis


class Point(NamedTuple):
    """One prediction. Computing and waiting are means over the ranks, in seconds."""

    setting: Setting
    simulated_time: float
    computing: float
    waiting: float


class Knee(NamedTuple):
    """Where more bandwidth, or less latency, stops paying while ``others`` hold."""

    axis: str
    others: Setting
    limit: float  # the time with unlimited bandwidth, or with no latency
    point: Point | None  # the first within the tolerance of it; None if none is
    best: Point  # the one with the best network


class SweepResult(NamedTuple):
    axes: dict[str, list[Value]]
    points: list[Point]  # the last axis varies fastest
    knees: list[Knee]
    tolerance: float
    platform: str  # without the swept quantities
    resumed: int  # replays that an interrupted sweep had finished
    warnings: list[str]

    @property
    def main_axis(self) -> str:
        """The one to plot against: the numeric axis with the most values, if any."""
        axes = reversed(self.axes)
        return max(axes, key=lambda axis: (axis not in NAMES, len(self.axes[axis])))


class _Machines:
    """Turns settings into scenarios, all of which share one trace."""

    def __init__(
        self, trace: Trace | StrPath, options: Options, axes: dict[str, list[Value]]
    ) -> None:
        self._options = options
        firsts = tuple(row[0] for axis, row in axes.items() if axis not in QUANTITIES)
        self.base = load_scenario(trace, **self._with(firsts))
        configured = combine_options(self.base.platform, self.base.cfg)
        if "speed" in axes and self.base.trace.is_timed:
            # A recording's computation is in seconds, on hosts like the unswept ones.
            speed = self.base.platform.host(self.base.hosts[0]).speed
            cfg = {
                **self.base.cfg,
                _RECORDED_SPEED: configured.get(_RECORDED_SPEED, speed),
            }
            self.base = self.base._replace(cfg=cfg)
        self._load = lru_cache(16)(self._load_unscaled)

    def _with(self, setting: Setting) -> Options:
        return cast(Options, {**self._options, **{v.axis: v.value for v in setting}})

    def _load_unscaled(self, setting: Setting) -> Scenario:
        platform, hosts = load_machine(self.base.trace.size, self._with(setting))
        return self.base._replace(platform=platform, hosts=hosts)

    def scenario(self, setting: Setting) -> Scenario:
        scenario = self._load(tuple(value for value in setting if not value.is_factor))
        factors = {v.axis: float(v.value) for v in setting if v.is_factor}
        if factors:
            return scenario._replace(platform=scenario.platform.scaled(**factors))
        return scenario


class _Series(NamedTuple):
    """Settings that differ in one property of the network, from worst to best."""

    position: int  # of that axis in a setting
    settings: list[Setting]
    unlimited: Setting


def _network_series(axes: dict[str, list[Value]]) -> Iterator[_Series]:
    rows = list(axes.values())
    for position, (axis, values) in enumerate(axes.items()):
        if axis not in _UNLIMITED or len(values) < 2:
            continue
        improving = sorted(values, reverse=axis == "latency")
        best = improving[-1]
        improving.append(best._replace(value=float(best.value) * _UNLIMITED[axis]))
        for others in product(*rows[:position], *rows[position + 1 :]):
            *settings, unlimited = (
                (*others[:position], value, *others[position:]) for value in improving
            )
            yield _Series(position, settings, unlimited)


def _knee(series: _Series, points: dict[Setting, Point], tolerance: float) -> Knee:
    limit = points[series.unlimited].simulated_time
    from_best = [points[setting] for setting in reversed(series.settings)]
    bound = limit * (1 + tolerance)
    close = list(takewhile(lambda point: point.simulated_time <= bound, from_best))
    others = list(series.unlimited)
    axis = others.pop(series.position).axis
    return Knee(axis, tuple(others), limit, close[-1] if close else None, from_best[0])


def sweep(
    trace: Trace | StrPath,
    over: Mapping[str, Spec] | None = None,
    *,
    tolerance: float = 0.05,
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> SweepResult:
    """Replay a trace at every combination of the values in ``over``.

    The points run on ``executor``, such as mpi4py's, or else on ``jobs`` cores. After
    an interruption, the same call resumes. The other keywords are those of ``replay``.

    >>> sweep("trace.txt", {"bandwidth": "1Gbps..100Gbps", "latency": ["1x", "0.1x"]})
    """
    if not 0 <= tolerance < math.inf:
        raise InputError("the tolerance is negative or not finite", "Give 0 or more.")
    axes = {
        axis: parse_axis(axis, spec) for axis, spec in (over or DEFAULT_AXES).items()
    }
    count = math.prod(map(len, axes.values()))
    if count > MAX_POINTS:
        cause = f"the sweep has {count:,} points, over the limit of {MAX_POINTS:,}"
        raise InputError(cause, "Take fewer values, or fewer axes at a time.")
    jobs = job_count(jobs)
    grid: list[Setting] = list(product(*axes.values()))
    all_series = list(_network_series(axes))
    settings = list(dict.fromkeys([*grid, *(each.unlimited for each in all_series)]))

    machines = _Machines(trace, options, axes)
    # This also refuses a bad value before any time has been spent.
    keys = {setting: point_key(machines.scenario(setting)) for setting in settings}
    checkpoint = Checkpoint(machines.base.trace, repr((axes, keys[grid[0]])))
    missing = [each for each in settings if keys[each] not in checkpoint.timings]
    resumed = len(settings) - len(missing)
    pool = nullcontext(executor) if executor else local_workers(min(jobs, len(missing)))
    with pool as workers:
        finished = Replayer(workers).unordered(map(machines.scenario, missing))
        for done, (index, timing) in enumerate(finished, resumed + 1):
            checkpoint.keep(keys[missing[index]], timing)
            if progress is not None:
                progress(done, len(settings))
    checkpoint.discard()

    timings: dict[Setting, Timing] = {s: checkpoint.timings[keys[s]] for s in settings}
    points = {
        setting: Point(setting, *timing[:3]) for setting, timing in timings.items()
    }
    warnings = [
        *machines.base.trace.warnings,
        *(warning for setting in grid for warning in timings[setting].warnings),
        *filter(None, [checkpoint.problem]),
    ]
    return SweepResult(
        axes=axes,
        points=[points[setting] for setting in grid],
        knees=[_knee(series, points, tolerance) for series in all_series],
        tolerance=tolerance,
        platform=machines.base.platform.description,
        resumed=resumed,
        warnings=list(dict.fromkeys(warnings)),
    )
