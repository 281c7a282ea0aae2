"""Send a signal to ranks, wherever they run."""

import os
import signal
from typing import NamedTuple

from rankscope.errors import UsageError, suggest
from rankscope.live import TIMEOUT
from rankscope.live.hosts import gather
from rankscope.live.jobs import Job, Rank
from rankscope.live.problems import Failure, Problem, grouped
from rankscope.ranks import RankSet


class Delivery(NamedTuple):
    signal: str
    ranks: RankSet
    """Those that it was sent to."""
    problems: list[Problem]


def parse_signal(text: str) -> int:
    """Read ``USR1``, ``SIGUSR1``, ``usr1`` or ``10``."""
    word = text.strip().upper().removeprefix("SIG")
    if (
        word.isascii()
        and word.isdigit()
        and len(word) < 3
        and 0 < int(word) < signal.NSIG
    ):
        return int(word)
    known = {name[3:]: number for name, number in signal.Signals.__members__.items()}
    if word not in known:
        raise UsageError(f"{text!r} is not a signal", suggest(word, list(known)))
    return int(known[word])


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def signal_ranks(
    job: Job, number: int, ranks: RankSet | None = None, timeout: float = TIMEOUT
) -> Delivery:
    """Send a signal to all ranks, or to those given, but not to their wrappers."""
    _, answers, problems = gather(job, host_signal, number, ranks, timeout)
    failures = grouped(
        (host, [rank], Failure(cause))
        for host, _, refused in answers
        for rank, cause in refused
    )
    sent = RankSet(rank for answer in answers for rank in answer.ranks)
    for failure in failures:
        sent -= failure.ranks
    return Delivery(signal_name(number), sent, failures + problems)


def host_signal(ranks: list[Rank], number: int) -> list[tuple[int, str]]:
    """The task of each host: return the ranks that could not be signalled, and why."""
    refused = []
    for rank, pid in ranks:
        try:
            os.kill(pid, number)
        except ProcessLookupError:
            refused.append((rank, "exited"))
        except PermissionError:
            refused.append((rank, "cannot be signalled: permission denied"))
    return refused
