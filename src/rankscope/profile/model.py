"""A profile: the samples of some ranks, and the flat view of them."""

import os
from collections import Counter
from collections.abc import Callable, Hashable, Iterable

from rankscope.errors import InputError, UsageError, suggest
from rankscope.files import StrPath
from rankscope.profile import costs
from rankscope.profile.call_paths import (
    PARTIAL_ROOT,
    CallPath,
    Speller,
    threads_by_rank,
)
from rankscope.profile.capture import (
    DEFAULT_RATE,
    DEFAULT_SECONDS,
    KINDS,
    Capture,
)
from rankscope.profile.costs import Row, Scale
from rankscope.profile.folder import load_capture
from rankscope.ranks import RankSet
from rankscope.units import format_time
lazy from rankscope.live.jobs import Job, find_job
lazy from rankscope.profile.attach import sample_job


class Profile:
    """The samples of all the ranks of a capture, or of those that are chosen."""

    def __init__(self, capture: Capture, ranks: RankSet | None = None) -> None:
        self.capture = capture
        sampled = RankSet(threads_by_rank(capture).values())
        if ranks is not None and not (ranks and ranks <= sampled):
            lacking = (ranks - sampled).phrase() if ranks else "empty set of ranks"
            remedy = f"Its ranks are {sampled.brief() or 'none'}."
            raise InputError(f"the profile has no {lacking}", remedy)
        self.ranks = ranks or sampled
        speller = Speller(capture)
        self.paths = speller.paths(list(self.ranks))
        self.scopes = speller.scopes.values
        """What the numbers in the paths stand for."""
        self.samples = sum(costs.total(path.tally) for path in self.paths)
        self.complete_stacks = speller.complete_samples / (self.samples or 1)
        """The fraction of the samples that reach ``main`` or their thread's start."""
        self.lost = sum(host.lost for host in capture.hosts)
        self.scale = Scale(self.ranks, self.samples, capture.rate)
        self._vector_bits = speller.vector_bits()

    def only(self, ranks: RankSet | str) -> Profile:
        """Return the profile of some of the ranks, such as ``"0-3"``."""
        return Profile(self.capture, _rank_set(ranks))

    @property
    def seconds(self) -> float:
        """The CPU time of all threads of all ranks."""
        return self.samples / self.capture.rate

    @property
    def warnings(self) -> list[str]:
        warnings = list(self.capture.warnings)
        if self.lost:
            warnings.append(
                f"{self.lost:,} samples were lost, as the sampler fell behind\n"
                "Lower --rate, or raise 'ulimit -l' to give it more room."
            )
        if not self.samples:
            warnings.append(self._why_empty())
        return warnings

    def _why_empty(self) -> str:
        hosts, period = self.capture.hosts, format_time(1 / self.capture.rate)
        elapsed = format_time(max((host.seconds for host in hosts), default=0))
        if self.capture.warnings or self.lost:
            return "there are no samples, for the reasons that the other warnings give"
        where = "" if all(x.includes_kernel for x in hosts) else " outside the kernel"
        return (
            f"there are no samples: in {elapsed}, no thread ran for {period}{where}\n"
            "Samples count CPU time, not sleeping or waiting. Run longer, or raise "
            "--rate.\nTo see where a job waits, use 'rankscope stacks'."
        )

    def tallies[Key: Hashable](
        self, keys: Callable[[CallPath], Iterable[Key]]
    ) -> dict[Key, int]:
        """Add each path to each of its keys, once however often it has them."""
        sums: Counter[Key] = Counter()
        for path in self.paths:
            for key in set(keys(path)):
                sums[key] += path.tally
        return sums

    def row(self, scope: int, inclusive: int, exclusive: int) -> Row:
        bits = self._vector_bits.get(scope)
        return self.scale.row(self.scopes[scope], inclusive, exclusive, bits)

    def flat(self, *kinds: str) -> list[Row]:
        """Return the cost of each scope, whatever its callers, the costliest first.

        ``kinds`` are any of ``procedure``, ``loop``, ``inline`` and ``statement``.
        """
        for kind in set(kinds) - set(KINDS):
            raise UsageError(f"unknown kind {kind!r}", suggest(kind, list(KINDS)))
        exclusive = self.tallies(lambda path: [path.scopes[at] for at in path.own])
        rows = [
            self.row(number, tally, exclusive[number])
            for number, tally in self.tallies(lambda path: path.scopes).items()
            if self.scopes[number].kind in (kinds or KINDS)
            and self.scopes[number] != PARTIAL_ROOT
        ]
        return sorted(rows, key=_costliest_first)


def _costliest_first(row: Row) -> tuple[object, ...]:
    place = row.name, row.file or "", row.line or 0, row.offset or 0
    return -row.exclusive, -row.inclusive, KINDS.index(row.kind), place


def _rank_set(ranks: RankSet | str | None) -> RankSet | None:
    return RankSet.parse(ranks) if isinstance(ranks, str) else ranks


def read_profile(path: StrPath, ranks: RankSet | str | None = None) -> Profile:
    """Return the profile in a recording's folder, or in a file that was saved."""
    chosen, capture = _rank_set(ranks), load_capture(path)
    try:
        return Profile(capture, chosen)
    except InputError as error:
        raise error.at(os.fspath(path)) from None


def profile_job(
    job: Job | str | int | None = None,
    seconds: float = DEFAULT_SECONDS,
    *,
    rate: float = DEFAULT_RATE,
    method: str | None = None,
    ranks: RankSet | str | None = None,
) -> Profile:
    """Sample a running job on all its hosts. Any process will do as a job of one."""
    found = job if isinstance(job, Job) else find_job(job, any_program=True)
    return Profile(sample_job(found, seconds, rate, method, _rank_set(ranks)))
