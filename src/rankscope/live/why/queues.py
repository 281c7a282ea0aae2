"""List the open requests and unreceived messages of a job under ``rankscope run``."""

from collections import defaultdict
from typing import Literal, NamedTuple

from rankscope.errors import UnavailableError
from rankscope.live import TIMEOUT
from rankscope.live.hosts import gather
from rankscope.live.jobs import Job
from rankscope.live.problems import Problem
from rankscope.live.why.plain import from_plain
from rankscope.live.why.published import communicator_names
from rankscope.live.why.states import host_states
from rankscope.ranks import RankSet
from rankscope.record.state import NOBODY, RankState
from rankscope.record.traffic import Traffic
from rankscope.trace.model import Site


class Entry(NamedTuple):
    """An operation that is open, or messages that have been sent and fit no receive."""

    rank: int
    queue: Literal["send", "receive", "unexpected", "collective"]
    communicator: int
    """A key of ``Queues.names``."""
    peer: int | None
    """A world rank, or -1 for any. A collective's is its root."""
    tag: int | None
    bytes: int
    site: Site | None
    """Of the call that made it. An unexpected message's is in its sender."""
    is_matched: bool = False
    messages: int = 1


class Queues(NamedTuple):
    size: int
    entries: list[Entry]
    names: dict[int, str]
    states: list[RankState]
    """All that the chosen ranks publish."""
    problems: list[Problem]


def job_queues(
    job: Job, ranks: RankSet | None = None, timeout: float = TIMEOUT
) -> Queues:
    """Return the queues of all ranks, or of those given: exact, in a job at rest."""
    size, answers, problems = gather(job, host_states, None, None, timeout)
    states = [
        from_plain(RankState, each) for answer in answers for each in answer.result
    ]
    if not states:
        raise UnavailableError(
            f"job {job.name} does not publish its queues",
            "Next time, start it with:  rankscope run -- mpirun ...\n"
            "For this job, 'rankscope why' shows what each rank waits for.",
        )
    found = RankSet(rank for answer in answers for rank in answer.ranks)
    for lacking, cause in (
        (found - RankSet(each.rank for each in states), "no queues are published"),
        (
            RankSet(x.rank for x in states if not x.is_settled),
            "calls end too fast to be read",
        ),
        (
            RankSet(x.rank for x in states if x.has_lost_count),
            "some messages went uncounted",
        ),
    ):
        problems += [Problem(lacking, (), cause)] * bool(lacking)
    chosen = sorted(each for each in states if ranks is None or each.rank in ranks)
    entries = _entries(chosen, Traffic(states))
    return Queues(size, entries, communicator_names(states), chosen, problems)


def _entries(states: list[RankState], traffic: Traffic) -> list[Entry]:
    unexpected: dict[int, list[Entry]] = defaultdict(list)
    for sender, rank, identity, tag, count, size, site in traffic.unreceived:
        entry = Entry(
            rank, "unexpected", identity, sender, tag, size, site, False, count
        )
        unexpected[rank].append(entry)
    entries = []
    for state in states:
        for each in state.operations:
            peer = each.peer if each.peer > NOBODY else None
            entry = Entry(
                state.rank, "collective", each.communicator, peer, None, 0, each.site
            )
            if each.kind in ("send", "receive", "probe"):
                entry = entry._replace(
                    queue="send" if each.kind == "send" else "receive",
                    tag=each.tag,
                    bytes=each.bytes,
                    is_matched=traffic.is_matched(state.rank, each),
                )
            entries.append(entry)
        entries += unexpected[state.rank]
    return entries
