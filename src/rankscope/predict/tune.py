"""Find the collective algorithms with which a trace runs fastest on a platform.

An algorithm that wins alone can lose in a program, where ranks arrive at different
times and calls overlap. So timing each alone only ranks the candidates. What decides
is a replay of the whole trace, one change at a time, and only gains are kept.
"""

import math
import time
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, Unpack

from rankscope.collectives.algorithms.segments import TooManySegmentsError
from rankscope.collectives.planner import OPTION_KEYS, RULES_KEY, SELECTOR_KEY, Planner
from rankscope.collectives.registry import algorithms
from rankscope.collectives.rules import NO_RULE, Rules
from rankscope.errors import InputError
from rankscope.files import StrPath
from rankscope.predict.call_classes import CallClass, call_classes
from rankscope.predict.mpi_algorithms import Target
from rankscope.predict.scenario import Options, Scenario, load_scenario
from rankscope.predict.workers import Replayer, job_count, local_workers, time_scenario
from rankscope.sim.settings import canonical_options
from rankscope.sim.simulate import Progress, combine_options
from rankscope.trace.action import IRECV, ISEND
from rankscope.trace.model import Trace

# By default, the replays of the whole trace hold about this many actions and messages.
EVENT_BUDGET = 30_000_000
MOST_STEPS_ALONE = 4_000_000  # for one call, unless the present algorithm has more
_CROWD = 512  # requests that one rank posts together
_MOST_PASSES = 3
_LEAST_GAIN = 1e-6  # of the time; less is the noise of rounding
_MINOR = 0.02  # of the run, for all the calls of a class if each ran alone
# A minor reduction of a short vector is not worth an exchange between all pairs.
_SHORT_VECTOR, _MOST_STEPS_OF_TRIFLE = 1024, 20_000
# No rank leaves these before all have entered, whatever the algorithm.
_SYNCHRONISING = ("barrier", "allreduce", "allgather", "alltoall")
_WORTH_WORKERS = 0.005  # seconds of one replay

type _Change = dict[int, str]  # an algorithm for each of some classes


class Choice(NamedTuple):
    """The outcome for one class of calls."""

    calls: CallClass
    current: str
    best: str
    alone: dict[str, float]  # seconds of one call by each candidate, fastest first
    current_alone: float
    gain: float  # seconds of the whole run, when this change was made


class Tuning(NamedTuple):
    baseline_time: float
    tuned_time: float
    choices: list[Choice]
    rules: Rules  # pass as cfg={"smpi/coll-rules": rules} to replay with them
    cfg: dict[str, str]  # the baseline's options for collectives
    target: Target
    platform: str
    replays: int  # of the whole trace
    is_exhaustive: bool  # whether each candidate had one
    warnings: list[str]

    @property
    def gain(self) -> float:
        """The fraction of the time that the rules save."""
        return 1 - self.tuned_time / self.baseline_time if self.baseline_time else 0.0


def make_rules(picks: Sequence[tuple[CallClass, str]]) -> Rules:
    """Return rules that decide these classes, in ascending order, and nothing else."""
    rules = Rules()
    for calls, name in picks:
        table = rules.tables.setdefault(calls.operation, {})
        row = dict(table.get(calls.ranks, [(0, NO_RULE)]))
        row |= {calls.covers.start: name, calls.covers.stop: NO_RULE}
        runs = groupby(row.items(), lambda entry: entry[1])
        table[calls.ranks] = [next(run) for _, run in runs]
        table[calls.ranks + 1] = [(0, NO_RULE)]
    return rules


class _Search:
    def __init__(self, scenario: Scenario, target: Target, baseline: float) -> None:
        self.scenario, self.target = scenario, target
        options = combine_options(scenario.platform, scenario.cfg)
        self.options = {key: options[key] for key in OPTION_KEYS if key in options}
        self.classes = call_classes(scenario)
        self.current = [
            self._planner(calls).choice(calls.sample[0], 0, calls.hosts)
            for calls in self.classes
        ]
        self.skipped: dict[str, None] = {}
        self.alone: list[dict[str, float]] = []
        self.current_alone: list[float] = []
        self.events: list[dict[str, int]] = []  # of one call by each candidate
        self.picks: _Change = {}  # by class
        self.gains = [0.0] * len(self.classes)
        self.time = baseline
        self.replays = 1
        self.is_exhaustive = True

    def _planner(self, calls: CallClass, name: str | None = None) -> Planner:
        choice = {} if name is None else {f"smpi/{calls.operation}": name}
        return Planner(self.options | choice)

    def _candidates(self, calls: CallClass, is_trifle: bool) -> Iterator[str]:
        """Yield the algorithms that run as themselves, and not at a forbidding cost."""
        present = _steps_of_all(self._planner(calls), calls)
        for entry in algorithms(calls.operation):
            if entry.is_selector or not self.target.offers(calls, entry.name):
                continue
            planner = self._planner(calls, entry.name)
            steps = _steps_of_all(planner, calls)
            if is_trifle and steps > max(_MOST_STEPS_OF_TRIFLE, 2 * present):
                self.is_exhaustive = False
            elif steps > max(MOST_STEPS_ALONE, 2 * present):
                self.skipped[f"{calls.operation} {entry.name}"] = None
            elif planner.choice(calls.sample[0], 0, calls.hosts) == entry.name:
                yield entry.name

    def time_alone(self, index: int, prunes: bool, replayer: Replayer) -> None:
        calls = self.classes[index]
        alone = calls.alone(self.scenario)
        is_trifle = (
            prunes
            and calls.operation == "allreduce"
            and calls.largest < _SHORT_VECTOR
            and calls.calls * alone.replay().simulated_time < _MINOR * self.time
        )
        candidates = self._candidates(calls, is_trifle)
        names = list(dict.fromkeys([self.current[index], *candidates]))
        trials = (_ruled(alone, make_rules([(calls, name)])) for name in names)
        timings = {names[n]: timing for n, timing in sorted(replayer.unordered(trials))}
        times = {name: timing.simulated_time for name, timing in timings.items()}
        self.events.append({name: timing.events for name, timing in timings.items()})
        self.current_alone.append(times[names[0]])
        if not self.target.offers(calls, names[0]):
            del times[names[0]]
        self.alone.append(dict(sorted(times.items(), key=lambda entry: entry[1])))

    def steps(self) -> list[list[int]]:
        """Return the sets of classes to change together: operations, then each one."""
        heaviest = sorted(
            (index for index, alone in enumerate(self.alone) if alone),
            key=lambda index: -self.classes[index].calls * self.current_alone[index],
        )
        operations: dict[str, list[int]] = {}
        for index in heaviest:
            operations.setdefault(self.classes[index].operation, []).append(index)
        if not self.target.has_size_rules:
            return list(operations.values())
        shared = [step for step in operations.values() if len(step) > 1]
        return [*shared, *([index] for index in heaviest)]

    def _changes(self, step: list[int]) -> list[_Change]:
        """Return what to try on some classes, the most promising first."""
        names = [
            name
            for name in self.alone[step[0]]
            if all(name in self.alone[index] for index in step)
        ]
        changes = [dict.fromkeys(step, name) for name in names]
        if self.target.has_size_rules and len(step) > 1:
            changes.append({index: next(iter(self.alone[index])) for index in step})
        return sorted(changes, key=self._time_if_alone)

    def _time_if_alone(self, change: _Change) -> float:
        return sum(
            self.classes[i].calls * self.alone[i][name] for i, name in change.items()
        )

    def _added_events(self, change: _Change) -> int:
        return sum(
            self.classes[i].calls
            * (self.events[i][name] - self.events[i][self.current[i]])
            for i, name in change.items()
        )

    def _promising(self, step: list[int], changes: list[_Change]) -> list[_Change]:
        """Leave out what is no faster alone, where little else could make it gain.

        A brief call matters if an algorithm lets ranks pass a late one. That cannot
        happen if it synchronises, and else shows when all its sizes change together.
        """
        operation = self.classes[step[0]].operation
        is_part = len(step) < sum(each.operation == operation for each in self.classes)
        stake = sum(self.classes[i].calls * self.current_alone[i] for i in step)
        if stake > _MINOR * self.time or not (is_part or operation in _SYNCHRONISING):
            return changes
        least = stake - _LEAST_GAIN * self.time
        return [each for each in changes[:2] if self._time_if_alone(each) < least]

    def improve(
        self, step: list[int], shortlist: int, prunes: bool, replayer: Replayer
    ) -> None:
        """Replay the trace with each change, and keep the best if it gains."""
        now = dict(enumerate(self.current)) | self.picks
        changes = [
            each for each in self._changes(step) if not each.items() <= now.items()
        ]
        count = len(changes)
        if prunes:
            changes = self._promising(step, changes)
        # Only the two favourites may add very many messages to the replay.
        cheap = (c for c in changes[2:] if self._added_events(c) <= EVENT_BUDGET // 30)
        changes = [*changes[:2], *cheap][:shortlist]
        self.is_exhaustive &= len(changes) == count
        trials = (_ruled(self.scenario, self.rules(change)) for change in changes)
        self.replays += len(changes)
        before, kept = self.time, {}
        for change, seconds in zip(changes, replayer.times(trials), strict=True):
            if seconds < self.time * (1 - _LEAST_GAIN):
                self.time, kept = seconds, change
        self.picks |= kept
        self._share(before - self.time, kept, now)

    def _share(self, gain: float, change: _Change, old: _Change) -> None:
        """Split a gain among the classes that changed, by their time alone."""
        weights = {
            index: self.classes[index].calls * self.current_alone[index] or 1.0
            for index, name in change.items()
            if name != old[index]
        }
        for index, weight in weights.items():
            self.gains[index] += gain * weight / sum(weights.values())

    def rules(self, change: _Change) -> Rules:
        picks = sorted((self.picks | change).items())
        return make_rules([(self.classes[index], name) for index, name in picks])

    def choices(self) -> list[Choice]:
        return [
            Choice(
                calls,
                self.current[index],
                self.picks.get(index, self.current[index]),
                self.alone[index],
                self.current_alone[index],
                self.gains[index],
            )
            for index, calls in enumerate(self.classes)
        ]


def _steps_of_all(planner: Planner, calls: CallClass) -> float:
    """Estimate the cost of one call, in steps, from a rank that is not the root."""
    rank = (calls.sample[0].root - 1) % calls.ranks
    try:
        plan = planner.plan(calls.sample[rank], rank, calls.hosts)
    except TooManySegmentsError:
        return math.inf
    is_posting = (plan[index].kind in (ISEND, IRECV) for index in range(len(plan)))
    batches = [len(list(steps)) for posts, steps in groupby(is_posting) if posts]
    # Messages cost the engine more when very many are under way at once.
    return calls.ranks * len(plan) * max(1, max(batches, default=0) / _CROWD)


def _ruled(scenario: Scenario, rules: Rules) -> Scenario:
    return scenario._replace(cfg={**scenario.cfg, RULES_KEY: str(rules)})


def tune(
    trace: Trace | StrPath,
    *,
    target: str = "rankscope",
    mpich_library: StrPath | None = None,
    shortlist: int | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Tuning:
    """Choose an algorithm for each collective, communicator size and message size.

    ``target`` is in ``TUNING_TARGETS``; for an MPI, the baseline is its own selector.
    ``shortlist`` is how many candidates of each class are tried in the whole trace:
    by default all that may gain, or as many as ``EVENT_BUDGET`` allows. The other
    keywords are those of ``replay``.

    >>> tuning = tune("trace.txt", bandwidth="100Gbps")
    >>> replay("trace.txt", bandwidth="100Gbps", cfg={"smpi/coll-rules": tuning.rules})
    """
    if shortlist is not None and shortlist < 1:
        raise InputError("the shortlist is empty", "Give 1 or more.", "--top")
    aim, jobs = Target(target, mpich_library), job_count(jobs)
    scenario = load_scenario(trace, **options)
    configured = combine_options(scenario.platform, scenario.cfg)
    if configured.get(RULES_KEY):
        remedy = f"Leave out {RULES_KEY}: the new rules would replace those."
        raise InputError("cannot tune on top of other rules", remedy)
    is_given = SELECTOR_KEY in canonical_options(scenario.cfg, configured)
    if aim.selector is not None and not is_given:
        scenario = scenario._replace(cfg={**scenario.cfg, SELECTOR_KEY: aim.selector})

    started = time.monotonic()
    baseline = time_scenario(scenario)
    is_quick = time.monotonic() - started < _WORTH_WORKERS
    search = _Search(scenario, aim, baseline.simulated_time)
    report = progress or (lambda done, total: None)
    with local_workers(1 if is_quick else jobs) as executor:
        replayer = Replayer(executor)
        count = len(search.classes)
        for index in range(count):
            search.time_alone(index, shortlist is None, replayer)
            report(index + 1, 2 * count)
        steps = search.steps()
        affordable = EVENT_BUDGET // max(baseline.events, 1)
        most = shortlist or max(affordable // max(len(steps), 1), 2)
        # One change can alter what is best elsewhere, so go round while it is cheap.
        for _ in range(_MOST_PASSES):
            before = search.time
            for done, step in enumerate(steps, 1):
                search.improve(step, most, shortlist is None, replayer)
                report(len(steps) + done, 2 * len(steps))
            if (
                search.time == before
                or len(steps) == 1
                or 2 * search.replays > affordable
            ):
                break
    warnings = baseline.warnings
    if search.skipped:
        names = ", ".join(search.skipped)
        warnings.append(
            f"not tried at sizes where they take millions of messages: {names}"
        )
    return Tuning(
        baseline_time=baseline.simulated_time,
        tuned_time=search.time,
        choices=search.choices(),
        rules=search.rules({}),
        cfg=search.options,
        target=aim,
        platform=scenario.platform.description,
        replays=search.replays,
        is_exhaustive=search.is_exhaustive,
        warnings=warnings,
    )
