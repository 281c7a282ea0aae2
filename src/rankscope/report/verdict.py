"""Say who waits for whom, in a few lines or as JSON."""

from collections.abc import Iterable, Iterator

from rankscope.ranks import RankSet
from rankscope.report.terminal import PLAIN, Palette, printable
from rankscope.waitfor import ANY, WORLD, Operation, Verdict, Wait

SHOWN = 6  # of each kind of line, and of operations on a line


def _arguments(operation: Operation) -> str:
    def value(number: int | None) -> str:
        return "unknown" if number is None else "any" if number == ANY else str(number)

    words = []
    if operation.role in ("send", "receive"):
        side = "destination" if operation.role == "send" else "source"
        words += [f"{side} {value(operation.peer)}", f"tag {value(operation.tag)}"]
    elif operation.root is not None:
        words.append(f"root {operation.root}")
    if operation.communicator is not None and operation.communicator.name != WORLD:
        words.append(f"on {operation.communicator.name}")
    return f" ({', '.join(words)})" if words else ""


def describe_wait(wait: Wait) -> str:
    """Return ``MPI_Recv (source 1, tag 7) at solver.c:24``."""
    calls = list(
        dict.fromkeys(each.call + _arguments(each) for each in wait.operations)
    )
    calls = [call for call in calls if call != wait.call]
    if len(calls) > SHOWN:
        calls[SHOWN:] = [f"{len(calls) - SHOWN} more"]
    place = f" called by {wait.function}" if wait.function else ""
    if wait.file is not None:
        place = f" at {wait.file}:{wait.line}"
    if all(call.startswith(f"{wait.call} ") for call in calls):
        halves = " and".join(call.removeprefix(wait.call) for call in calls)
        return f"{wait.call}{halves}{place}"
    return f"{wait.call}{place}, for {', '.join(calls)}"


def _grouped(described: Iterable[tuple[int, str]]) -> list[tuple[RankSet, str]]:
    """Return the first few groups of ranks with equal text, and then all the rest."""
    groups: dict[str, list[int]] = {}
    for rank, text in sorted(described):
        is_shown = text in groups or len(groups) < SHOWN
        groups.setdefault(text if is_shown else "other calls", []).append(rank)
    return [(RankSet(ranks), text) for text, ranks in groups.items()]


def subject(ranks: RankSet, singular: str, plural: str) -> str:
    return f"{ranks.phrase()} {singular if len(ranks) == 1 else plural}"


def has_unknowns(waits: Iterable[Wait]) -> bool:
    """Whether it is unknown whom some of these ranks wait for."""
    return any(
        each.communicator is None if each.role == "collective" else each.peer is None
        for wait in waits
        for each in wait.operations
    )


def headline(verdict: Verdict) -> str:
    ranks = verdict.at_fault
    match verdict.cause:
        case "cycle" if has_unknowns(x for x in verdict.waits if x.rank in ranks):
            return f"Deadlock: no rank can release {ranks.phrase()}, and no data moves."
        case "polling":
            doubt = "a deadlock, unless the ranks that poll give up"
            return f"Waiting: this is {doubt}. Look at {ranks.phrase()}."
        case "cycle" if len(ranks) == 1:
            return f"Deadlock: rank {ranks} waits for a message that nobody can send."
        case "cycle":
            return f"Deadlock: {subject(ranks, '', 'wait')} for each other."
        case "mismatch" if ranks == RankSet(wait.rank for wait in verdict.waits):
            return f"Deadlock: {ranks.phrase()} are in mismatched collectives."
        case "mismatch":
            odd = subject(ranks, "is the odd one", "are the odd ones")
            return f"Deadlock: mismatched collectives; {odd} out."
        case "gone":
            ended = subject(ranks, "has", "have")
            return f"Deadlock: {ended} ended, while others still wait."
        case "outside":
            return f"Waiting: {subject(ranks, 'is', 'are')} outside MPI."
    if verdict.kind == "deadlock":
        return "Deadlock: no rank can go on."
    if verdict.kind == "progressing":
        return "Progressing: no rank is stuck."
    return "Unknown: ranks stand still, but whom they wait for is not established."


def wait_lines(verdict: Verdict) -> Iterator[str]:
    """Yield a line for each kind of wait, those of the ranks at fault first."""
    at_fault = set(verdict.at_fault)
    first = [wait for wait in verdict.waits if wait.rank in at_fault]
    rest = [wait for wait in verdict.waits if wait.rank not in at_fault]
    is_blamed = (
        first and verdict.cause in ("cycle", "polling") and not has_unknowns(first)
    )
    for waits, adverb in (first, ""), (rest, "only " if is_blamed else ""):
        for ranks, text in _grouped((wait.rank, describe_wait(wait)) for wait in waits):
            yield printable(
                f"  {subject(ranks, f'{adverb}waits', f'{adverb}wait')} in {text}"
            )


def verdict_text(verdict: Verdict, paint: Palette = PLAIN) -> str:
    style = "red" if verdict.kind == "deadlock" else "bold"
    return "\n".join([paint(headline(verdict), style), *wait_lines(verdict)])


def verdict_json(verdict: Verdict) -> dict[str, object]:
    """Return the verdict with one entry in ``waits`` per distinct operation."""
    fields = (
        "call",
        "operation",
        "peer",
        "tag",
        "root",
        "communicator",
        "file",
        "line",
        "function",
    )
    groups: dict[tuple[object, ...], list[int]] = {}
    for wait in verdict.waits:
        for each in wait.operations or [Operation("unknown", wait.call)]:
            peer = None if each.role == "collective" else each.peer
            name = each.communicator and each.communicator.name
            key = wait.call, each.call, peer, each.tag, each.root, name
            groups.setdefault((*key, wait.file, wait.line, wait.function), []).append(
                wait.rank
            )
    return {
        "verdict": verdict.kind,
        "cause": verdict.cause,
        "at_fault": str(verdict.at_fault),
        "waits": [
            {"ranks": str(RankSet(ranks)), **dict(zip(fields, key, strict=True))}
            for key, ranks in groups.items()
        ],
    }
