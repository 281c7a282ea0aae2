"""Sort a trace's collective calls by operation, communicator size and message size."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby, pairwise, starmap
from typing import NamedTuple

from rankscope.collectives.planner import Planner
from rankscope.collectives.rules import message_size
from rankscope.collectives.schedule import Schedule
from rankscope.predict.programs import collective_calls
from rankscope.predict.scenario import Scenario
from rankscope.predict.workers import nowhere
from rankscope.trace.action import COLLECTIVE
from rankscope.trace.collective import Collective
from rankscope.trace.model import Trace
from rankscope.trace.program import Program

# With more distinct sizes than this, those within a power of two form one class.
MOST_EXACT_SIZES = 8


class CallClass(NamedTuple):
    """Calls that one rule decides. Sizes are in bytes, as rules measure them."""

    operation: str
    ranks: int
    smallest: int
    largest: int
    covers: range  # the sizes of its rule: up to the next class or power of two
    calls: int
    sample: list[Collective]  # each rank's arguments to its commonest call
    hosts: list[int]  # of that call's ranks

    def alone(self, scenario: Scenario) -> Scenario:
        """Return the sample as a scenario of its own, which all ranks enter at once."""
        programs = [Program() for _ in self.sample]
        for rank, program in enumerate(programs):
            program.add(COLLECTIVE, peer=rank)
        trace = Trace(programs, self.sample, [range(self.ranks)], nowhere)
        cfg = {**scenario.cfg, "smpi/finalization-barrier": "no", "smpi/init": "0"}
        return Scenario(trace, scenario.platform, self.hosts, cfg)


class _Gauge(Planner):
    """Measures calls as a rule does, and plans nothing."""

    def measure(self, call: Collective, members: Sequence[int]) -> int:
        self.plan(call, 0, members)
        return self._size

    def run(self, comm: Schedule, operation: str, name: str | None) -> None:
        self._size = message_size(operation, comm)


class _Seen(NamedTuple):
    """One distinct call of a communicator's first rank."""

    size: int
    times: int
    communicator: int
    position: int  # of its first occurrence among the communicator's calls


def call_classes(scenario: Scenario) -> list[CallClass]:
    """Return the classes of the calls on two or more ranks."""
    trace = scenario.trace
    calls_of = cache(lambda rank: collective_calls(trace.programs[rank]))
    gauge = _Gauge({})
    seen: dict[tuple[str, int], list[_Seen]] = defaultdict(list)
    for communicator, members in enumerate(trace.communicators):
        # A trace that was cut short has calls that some ranks never reached.
        complete = min(len(calls_of(rank).get(communicator, ())) for rank in members)
        if len(members) == 1 or complete == 0:
            continue
        indices = calls_of(members[0])[communicator][:complete]
        firsts = dict(zip(reversed(indices), reversed(range(complete)), strict=True))
        for index, times in Counter(indices).items():
            call = trace.collectives[index]
            entry = _Seen(
                gauge.measure(call, members), times, communicator, firsts[index]
            )
            seen[call.operation, len(members)].append(entry)

    classes = []
    for (operation, ranks), entries in sorted(seen.items()):
        for group, covers in _by_size(entries):
            _, _, communicator, position = max(group, key=lambda entry: entry.times)
            members = trace.communicators[communicator]
            indices = [calls_of(rank)[communicator][position] for rank in members]
            classes.append(
                CallClass(
                    operation,
                    ranks,
                    smallest=group[0].size,
                    largest=group[-1].size,
                    covers=covers,
                    calls=sum(entry.times for entry in group),
                    sample=[trace.collectives[index] for index in indices],
                    hosts=[scenario.hosts[rank] for rank in members],
                )
            )
    return classes


def _by_size(entries: list[_Seen]) -> Iterator[tuple[list[_Seen], range]]:
    is_exact = len({entry.size for entry in entries}) <= MOST_EXACT_SIZES
    for bits, octave in groupby(sorted(entries), lambda each: each.size.bit_length()):
        groups = [
            list(group)
            for _, group in groupby(octave, lambda each: is_exact and each.size)
        ]
        starts = [1 << bits >> 1, *(group[0].size for group in groups[1:]), 1 << bits]
        yield from zip(groups, starmap(range, pairwise(starts)), strict=True)
