"""Put the causes of a run's length into words.

They are ranked by their part of the critical path, and not by the waiting that they
cause: a crowded link holds up two ranks, and a thousand then wait at the next barrier.
The path is the mean rank's computation, plus the excess of the ranks that it passes
through, plus its messages. Only the first is no loss.
"""

from collections.abc import Iterator

from rankscope.predict.explanation import Cost, Explanation, Finding, by_kind
from rankscope.ranks import RankSet
from rankscope.trace.collective import OPERATIONS
from rankscope.units import counted, format_size, format_time

SMALLEST = 0.02  # of the run's time
SLOW = 1.03  # times the median rank's computation
_LATENESS = ("late sender", "late receiver", "imbalance")
_COLLECTIVES = {
    f"mpi_{prefix}{operation}": operation
    for operation in OPERATIONS
    for prefix in ("", "i")
}


def find_causes(explanation: Explanation) -> list[Finding]:
    total = explanation.result.simulated_time
    found = [
        *_lateness(explanation),
        *_messages(explanation),
        *_collectives(explanation),
    ]
    found = [finding for finding in found if finding.seconds > SMALLEST * total]
    if not found and total:
        share = explanation.efficiency.parallel
        text = f"Computation: the ranks are busy for {share:.0%} of the run."
        return [Finding("computation", share * total, text)]
    return sorted(found, key=lambda finding: -finding.seconds)


def _where(cost: Cost) -> str:
    place = f"{cost.call} at {cost.site}"
    loop = cost.loops[-1] if cost.loops else None
    return (
        f"{place} (in the loop at {loop.file}:{loop.line})"
        if loop and loop.line
        else place
    )


def _largest(costs: list[Cost], kinds: tuple[str, ...], calls: set[str]) -> str:
    """Return the end of a sentence that names the costliest place of some calls."""
    for cost in costs:
        if cost.kind in kinds and cost.call in calls and cost.rank is not None:
            return f", most of all in {_where(cost)}."
    return "."


def _lateness(explanation: Explanation) -> Iterator[Finding]:
    result, on_path = explanation.result, explanation.critical_ranks
    busy = list(map(sum, zip(result.rank_compute, result.rank_sleep, strict=True)))
    mean = sum(busy) / len(busy)
    excess = sum(on_path.values()) - mean
    if excess <= 0:
        return
    usual = sorted(busy)[(len(busy) - 1) // 2]
    slowest = max(on_path, key=on_path.__getitem__)
    is_slow = busy[slowest] > SLOW * usual and busy[slowest] - mean > excess / 2
    halfway = (usual + busy[slowest]) / 2
    slow = RankSet(rank for rank, seconds in enumerate(busy) if seconds > halfway)
    slowness = (
        f"{slow.phrase()} {'computes' if len(slow) == 1 else 'compute'} for "
        f"{'' if len(slow) == 1 else 'up to '}{format_time(max(busy))}, "
        f"and the median rank for {format_time(usual)}"
    )

    waited = by_kind(explanation.waits_by_call)
    kind = max(_LATENESS, key=lambda each: waited.get(each, 0.0))
    worst = next((cost for cost in explanation.waits if cost.kind == kind), None)
    if worst is None or worst.rank is None or waited[kind] < excess * SMALLEST:
        text = f"Slow rank: {slowness}." if is_slow else "Imbalance: ranks end apart."
        yield Finding("slow rank" if is_slow else "imbalance", excess, text)
        return
    whom = "" if worst.peer is None else f" for rank {worst.peer}"
    wait = f"rank {worst.rank} waits{whom} in {_where(worst)}"
    waiting_ranks = sum(seconds > excess / 2 for seconds in result.rank_waiting)
    # A rank is not slow beside others that have no work but to wait for it.
    holds_up_many = waiting_ranks > len(slow) and usual > SMALLEST * busy[slowest]
    if is_slow and (kind == "imbalance" or holds_up_many):
        how = "at collectives" if kind == "imbalance" else f"for a {kind}"
        text = f"Slow rank: {slowness}. The others wait {how}; {wait}."
        yield Finding("slow rank", excess, text)
    else:
        why = f" Before that, {slowness}." if is_slow else ""
        title = "Imbalance at collectives" if kind == "imbalance" else kind.capitalize()
        yield Finding(kind, excess, f"{title}: {wait}.{why}")


def _busiest_link(explanation: Explanation) -> str:
    """Name a link that several routes share, unless a far busier one has only one."""
    links = explanation.links
    if not links:
        return ""
    busy = (link for link in links if link.utilisation > links[0].utilisation / 2)
    link = next((link for link in busy if link.routes > 1), links[0])
    routes = counted(link.routes, "route")
    return f" The busiest is {link.name}: {routes}, {link.utilisation:.0%} busy."


def _messages(explanation: Explanation) -> Iterator[Finding]:
    own = {
        key: seconds
        for key, seconds in explanation.critical_by_call.items()
        if key[1].lower() not in _COLLECTIVES
    }
    seconds = dict.fromkeys(("latency", "bandwidth", "contention", "overhead"), 0.0)
    seconds |= by_kind(own)
    calls = {cost.call for cost in explanation.critical_path}
    calls -= {call for call in calls if call.lower() in _COLLECTIVES}

    def where(kind: str) -> str:
        return _largest(explanation.critical_path, (kind,), calls)

    draining = seconds["bandwidth"] + seconds["contention"]
    if seconds["contention"] > draining / 3:
        slowdown = (
            f"{draining / seconds['bandwidth']:.1f} times "
            if seconds["bandwidth"]
            else ""
        )
        text = f"Shared link: contention makes messages take {slowdown}longer"
        yield Finding(
            "shared link",
            draining,
            text + where("contention") + _busiest_link(explanation),
        )
    else:
        text = "Bandwidth: messages take time to drain through their links"
        yield Finding("bandwidth", draining, text + where("bandwidth"))
    result = explanation.result
    size = format_size(result.message_bytes / max(result.messages, 1))
    text = f"Latency: messages of {size} on average follow one another"
    yield Finding("latency", seconds["latency"], text + where("latency"))
    text = "Overhead: sending, receiving and testing keep the ranks busy"
    yield Finding("overhead", seconds["overhead"], text + where("overhead"))


def _collectives(explanation: Explanation) -> Iterator[Finding]:
    parts: dict[str, dict[str, float]] = {}
    for (kind, call), seconds in explanation.critical_by_call.items():
        if call.lower() in _COLLECTIVES and kind != "compute":
            parts.setdefault(call, {})[kind] = seconds
    for call, kinds in parts.items():
        used = explanation.result.algorithms.get(_COLLECTIVES[call.lower()], [])
        main = max(kinds, key=kinds.__getitem__)
        text = f"Collective algorithm: {call} ({', '.join(used)}) is bound by {main}"
        text += _largest(explanation.critical_path, (main,), {call})
        text += _busiest_link(explanation) if main == "contention" else ""
        yield Finding(
            "algorithm", sum(kinds.values()), f"{text} 'rankscope tune' tries others."
        )
