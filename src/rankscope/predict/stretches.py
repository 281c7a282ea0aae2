"""Tell how much of each stretch of a rank's computation a loop or a function takes.

A stretch runs from one MPI call site to the next. Samples have no dates, but their
call paths say where in the source they lie, and so between which two sites. Where that
is unknown, as without debug information, a sample counts for all stretches alike.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from itertools import product, takewhile
from typing import NamedTuple

from rankscope.predict.programs import NO_SITE, Stretch, computation_by_stretch
from rankscope.profile.call_paths import PARTIAL_ROOT, place_of
from rankscope.profile.capture import INLINE, LOOP, PROCEDURE, STATEMENT, Scope
from rankscope.profile.model import Profile
from rankscope.profile.queries import find_scopes
from rankscope.trace.model import Trace

type _Path = tuple[Scope, ...]


class _Position(NamedTuple):
    """A place in the source, as seen from ``main``."""

    calls: tuple[tuple[str, int], ...]
    """The function and line of each frame, as far as those are known."""
    loop: _Path
    """The way to the outermost loop around it, if there is one."""

    @staticmethod
    def of(path: _Path) -> _Position:
        calls: list[tuple[str, int]] = []
        depth = 0
        for scope in path:
            depth += scope.kind in (PROCEDURE, INLINE)
            if scope.kind == STATEMENT and scope.line and depth == len(calls) + 1:
                calls.append((scope.name, scope.line))
        outside = len(list(takewhile(lambda scope: scope.kind != LOOP, path)))
        return _Position(tuple(calls), path[: outside + 1] * (outside < len(path)))

    def precedes(self, other: _Position) -> bool:
        """Whether the source shows that this comes first."""
        for ours, theirs in zip(self.calls, other.calls, strict=False):
            if ours != theirs:
                return ours[0] == theirs[0] and ours < theirs
        return False

    def may_lie_between(self, start: _Position, end: _Position) -> bool:
        is_early, is_late = self.precedes(start), end.precedes(self)
        if start.precedes(end) or not (start.calls and end.calls):
            return not (is_early or is_late)
        # The stretch goes round a loop.
        is_outside = bool(self.calls) and self.loop != start.loop == end.loop != ()
        return not (is_outside or (is_early and is_late))


_ANYWHERE = _Position((), ())


class _Sites:
    """The positions of a recording's call sites: one for each of their callers."""

    def __init__(self, profile: Profile, trace: Trace) -> None:
        self._capture, self._locate = profile.capture, trace.locate
        self._codes = {
            (code.module, code.address): number
            for number, code in enumerate(profile.capture.code.values)
        }
        self._callers: dict[Scope, set[tuple[int, ...]]] = defaultdict(set)
        for path in profile.paths:
            for at, number in enumerate(path.scopes[: path.mpi_at]):
                if path.is_main_thread and profile.scopes[number].kind == PROCEDURE:
                    self._callers[profile.scopes[number]].add(path.scopes[:at])
        self._scopes = profile.scopes
        self.positions = cache(self._positions)

    def _positions(self, number: int) -> set[_Position]:
        if number == NO_SITE:
            return {_ANYWHERE}
        site = self._locate(0, number)
        code = self._codes.get((site.module or "", site.address or 0))
        own = () if code is None else place_of(self._capture, code).scopes
        return {
            _Position.of((*map(self._scopes.__getitem__, callers), *own))
            for callers in (self._callers[own[0]] if own else ())
        } or {_ANYWHERE}

    def may_hold(self, stretch: Stretch, sample: _Position) -> bool:
        ends = product(*map(self.positions, stretch))
        return any(sample.may_lie_between(start, end) for start, end in ends)


def shares_of_stretches(
    profile: Profile, trace: Trace, target: str
) -> Iterator[dict[Stretch, float]]:
    """Yield, for each rank, the fraction of each stretch that ``target`` takes."""
    times = list(map(computation_by_stretch, trace.programs))
    stretches = {*each for each in times}
    groups = _samples_by_stretches(profile, _Sites(profile, trace), stretches, target)
    for rank, seconds in enumerate(times):
        inside: dict[Stretch, float] = defaultdict(float)
        whole: dict[Stretch, float] = defaultdict(float)
        sampled = {False: 0.0, True: 0.0}
        for (possible, is_target), by_rank in groups.items():
            own, amount = seconds.keys() & possible, by_rank.get(rank, 0.0)
            sampled[is_target] += amount
            density = amount / (sum(map(seconds.__getitem__, own)) or 1)
            for stretch in own:
                whole[stretch] += density
                inside[stretch] += density * is_target
        shares = {each: inside[each] / (whole[each] or 1) for each in seconds}
        # If the source's order misleads, the parts do not add up to the known whole.
        total, share = (
            sum(seconds.values()),
            sampled[True] / (sum(sampled.values()) or 1),
        )
        placed = sum(shares[each] * seconds[each] for each in seconds)
        noise = 2 * math.sqrt(total / profile.capture.rate)
        is_sound = abs(placed - share * total) <= noise + 0.05 * total
        yield shares if is_sound else dict.fromkeys(seconds, share)


def _samples_by_stretches(
    profile: Profile, sites: _Sites, stretches: set[Stretch], target: str
) -> dict[tuple[frozenset[Stretch], bool], dict[int, float]]:
    """Add up each rank's samples by where they may lie, in the target or outside it."""

    @cache
    def possible(sample: _Position) -> frozenset[Stretch]:
        return frozenset(each for each in stretches if sites.may_hold(each, sample))

    targets = set(find_scopes(profile, target))
    tallies: Counter[tuple[frozenset[Stretch], bool]] = Counter()
    for scopes, position, tally in _samples_between_calls(profile, possible):
        tallies[possible(position), not targets.isdisjoint(scopes)] += tally
    return {key: profile.scale.seconds(tally) for key, tally in tallies.items()}


def _samples_between_calls(
    profile: Profile, possible: Callable[[_Position], frozenset[Stretch]]
) -> Iterator[tuple[_Path, _Position, int]]:
    """Yield the main threads' paths outside MPI, from MPI_Init to MPI_Finalize."""
    outside, roots = [], {PARTIAL_ROOT}
    calls: dict[str, set[_Position]] = defaultdict(set)
    for path in profile.paths:
        if path.is_main_thread:
            scopes = tuple(map(profile.scopes.__getitem__, path.scopes))
            position = _Position.of(scopes[: path.mpi_at])
            if path.mpi_at is None:
                outside.append((scopes, position, path.tally))
            else:
                roots.add(scopes[0])
                calls[scopes[path.mpi_at].name.removesuffix("_thread")].add(position)
    for scopes, position, tally in outside:
        is_early = any(map(position.precedes, calls["MPI_Init"]))
        is_late = any(end.precedes(position) for end in calls["MPI_Finalize"])
        is_late = is_late and not possible(position)  # other ranks may finalize later
        # The loader and the exit handlers run outside the function that calls MPI.
        if not (is_early or is_late) and (scopes[0] in roots or len(roots) == 1):
            yield scopes, position, tally
