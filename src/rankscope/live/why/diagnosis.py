"""Say why a running job is stuck, if it is.

    diagnosis = diagnose(find_job())
    if diagnosis.verdict.kind == "deadlock":
        print(diagnosis.verdict.at_fault)

Only a rank that stayed in one call for as long as it was watched counts as blocked.
Every other one, and every one that could not be read, may yet release the rest.
"""

from collections import defaultdict

from rankscope.live import TIMEOUT
from rankscope.live.hosts import gather
from rankscope.live.jobs import Job, still_running
from rankscope.live.launchers import SLURM
from rankscope.live.problems import Problem, as_error, grouped
from rankscope.live.why import CONFIRMATION_SECONDS, host
from rankscope.live.why.hints import find_hints
from rankscope.live.why.model import (
    OUTSIDE,
    Absence,
    Activity,
    Diagnosis,
    HostReport,
    Observation,
)
from rankscope.live.why.plain import from_plain
from rankscope.live.why.published import Publications
from rankscope.ranks import RankSet
from rankscope.waitfor import Verdict, Wait, analyse

_ACTIVE = ("moving", "working")


def diagnose(
    job: Job, seconds: float = CONFIRMATION_SECONDS, timeout: float = TIMEOUT
) -> Diagnosis:
    """Watch a job for some ``seconds``, and judge it. Other hosts get ``timeout`` more.

    Raises ``RankscopeError`` if no rank can be read.
    """
    first = _Evidence(job, seconds, timeout)
    diagnosis = first.judge()
    if diagnosis.verdict.kind != "deadlock" or len(job.ranks) == diagnosis.size:
        return diagnosis
    # Hosts are not watched at quite the same time. A rank that is as it was in an
    # earlier round has been so in between, when all the others were too. And one that
    # was missing may only have been slow to start.
    second = _Evidence(still_running(job) or job, seconds, timeout)
    for rank, now in second.ranks.items():
        if rank not in first.ranks or first.ranks[rank].mark != now.mark:
            second.ranks[rank] = now._replace(activity="moving")
    return second.judge()


class _Evidence:
    def __init__(self, job: Job, seconds: float, timeout: float) -> None:
        timeout += max(seconds, host.FABRIC_SECONDS) + host.PATIENCE
        self._job = job
        self._size, answers, problems = gather(
            job, host.watch_host, seconds, None, timeout
        )
        reports = [(each.host, from_plain(HostReport, each.result)) for each in answers]
        self.ranks = {x.rank: x for _, report in reports for x in report.observations}
        self._has_traffic = not all(report.is_quiet for _, report in reports)
        # A missing rank has died only if it cannot be on a host that is out of sight.
        started = sum(report.started for _, report in reports)
        if len(problems) == 1 and (started == self._size or job.launcher == SLURM):
            lost = problems.pop().ranks
            self.ranks |= {rank: Observation(rank, "died") for rank in lost}
        self._problems: list[Problem] = problems + grouped(
            (name, [each.rank], each.failure)
            for name, report in reports
            for each in report.observations
            if each.failure
        )
        if len(self._those("unreadable")) == len(self.ranks):
            raise as_error(self._problems)

    def _those(self, *activities: str) -> RankSet:
        return RankSet(x.rank for x in self.ranks.values() if x.activity in activities)

    def _wait_of(self, seen: Observation, publications: Publications) -> Wait | None:
        if seen.state is None:
            return seen.wait
        wait = publications.wait(seen.state)
        if wait and seen.wait and seen.wait.file and seen.wait.call == wait.call:
            return wait._replace(file=seen.wait.file, line=seen.wait.line)
        return wait

    def judge(self) -> Diagnosis:
        unsettled = self._those(*_ACTIVE, "stopped", "threaded", "unreadable")
        is_quiet = (
            not (self._has_traffic or unsettled) and len(self.ranks) == self._size
        )
        states = [
            x.state for x in self.ranks.values() if x.state and x.state.communicators
        ]
        publications = Publications(states, is_quiet)
        waits = {
            rank: wait
            for rank, seen in sorted(self.ranks.items())
            if seen.activity in ("blocked", "finalised", "polling", "threaded")
            and (wait := self._wait_of(seen, publications))
        }
        verdict = self._verdict(waits, is_quiet)._replace(waits=list(waits.values()))
        if verdict.kind == "deadlock":
            odd = RankSet(
                x
                for each in publications.disagreements.values()
                for x in each.odd_ranks
            )
            if odd:
                verdict = verdict._replace(cause="mismatch", at_fault=odd)
        absent = verdict.at_fault
        if not waits and not self._those(*_ACTIVE):
            absent = self._those(*OUTSIDE)
        # What a rank that still runs has not received, it may yet receive.
        blamed = verdict.stuck | verdict.at_fault
        suspects = [wait for wait in waits.values() if wait.rank in blamed]
        return Diagnosis(
            self._job.name,
            self._size,
            verdict,
            all(x.state or x.activity == "died" for x in self.ranks.values()),
            self._absences(absent),
            find_hints(suspects, publications),
            self._problems,
        )

    def _analysis(self, waits: list[Wait], outside: RankSet, is_quiet: bool) -> Verdict:
        """A deadlock must hold even if each doubtful call is in a long transfer."""
        gone, at_rest = self._those("finalised", "died"), self._size if is_quiet else 0
        verdict = analyse(waits, outside, gone, at_rest)
        doubtful = {x.rank for x in self.ranks.values() if x.may_be_long}
        if verdict.kind != "deadlock" or not doubtful:
            return verdict
        sure = [Wait(x.rank, x.call) if x.rank in doubtful else x for x in waits]
        return analyse(sure, outside, gone, at_rest)

    def _verdict(self, waits: dict[int, Wait], is_quiet: bool) -> Verdict:
        def judged(outside: RankSet) -> Verdict:
            blocked = [wait for wait in waits.values() if wait.rank not in outside]
            return self._analysis(blocked, outside, is_quiet)

        outside = self._those(*OUTSIDE)
        verdict = judged(outside)
        if verdict.kind == "deadlock":
            return verdict
        # A rank that polls may give up at any time, so this is no proof of a deadlock.
        if polling := self._those("polling") & RankSet(waits):
            supposed = judged(outside - polling)
            if supposed.kind == "deadlock":
                return supposed._replace(
                    kind="waiting", cause="polling", stuck=RankSet()
                )
            if supposed.kind == "waiting":
                return supposed
        if verdict.kind == "waiting":
            return verdict
        under_way = self._those(*_ACTIVE) | self._those("blocked") - RankSet(waits)
        if waits and outside - polling and not under_way:
            # Only they can set the others going, if only by letting MPI make progress.
            return verdict._replace(kind="waiting", cause="outside", at_fault=outside)
        is_well = under_way or (not waits and (outside or not self._problems))
        return verdict._replace(kind="progressing" if is_well else "unknown")

    def _absences(self, absent: RankSet) -> list[Absence]:
        """Group ranks by what they do and where, leaving their innermost frame out."""
        groups: dict[tuple[Activity, object], list[int]] = defaultdict(list)
        for seen in (self.ranks[rank] for rank in absent if rank in self.ranks):
            if seen.activity != "blocked":
                groups[seen.activity, seen.place.frames[:-1]].append(seen.rank)
        return [
            Absence(RankSet(ranks), activity, self.ranks[ranks[0]].place)
            for (activity, _), ranks in groups.items()
        ]
