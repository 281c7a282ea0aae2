"""The list of collective algorithms, the drawing of one, and the proof's verdicts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from rankscope.collectives.checking import Rounds, Verdict
from rankscope.collectives.proof import Message
from rankscope.collectives.registry import Algorithm
from rankscope.report.graphviz import quoted
from rankscope.report.terminal import PLAIN, Palette, printable, table
from rankscope.units import counted, format_size

_WIDEST_CHART = 32  # ranks; more are listed and not drawn


def listing(entries: Sequence[Algorithm], paint: Palette = PLAIN) -> str:
    lines = []
    for operation, group in groupby(entries, lambda entry: entry.operation):
        rows = []
        for entry in group:
            rows.append([entry.name, entry.summary])
            if entry.aliases:
                rows.append(["", f"Also named {', '.join(entry.aliases)}."])
            if entry.needs is not None:
                rows.append(["", f"Needs {entry.needs.words}, else {entry.otherwise}."])
        lines += [paint(operation, "bold"), *table(rows, "<<", indent=2), ""]
    return "\n".join([*lines, "Choose one with --cfg smpi/COLLECTIVE:NAME."])


def listing_json(entries: Sequence[Algorithm]) -> dict[str, object]:
    return {
        "algorithms": [
            {
                "collective": entry.operation,
                "name": entry.name,
                "aliases": entry.aliases,
                "summary": entry.summary,
                "is_selector": entry.is_selector,
                "needs": entry.needs and entry.needs.words,
                "otherwise": entry.needs and entry.otherwise,
            }
            for entry in entries
        ]
    }


def _headline(rounds: Rounds) -> str:
    ran = rounds.used[rounds.case.operation] - {rounds.name}
    through = f" (runs {', '.join(sorted(ran))})" if ran else ""
    return f"{rounds.case.operation} {rounds.name}{through}: {rounds.case}"


def _by_round(rounds: Rounds) -> list[list[Message]]:
    return [list(group) for _, group in groupby(rounds.messages, lambda m: m.round)]


def chart(rounds: Rounds, top: int, paint: Palette = PLAIN) -> str:
    """Draw the first ``top`` rounds, as arrows between a column for each rank."""
    size = len(rounds.case.hosts)
    all_rounds = _by_round(rounds)
    lines = [paint(_headline(rounds), "bold"), *map(printable, rounds.fallbacks), ""]
    rows = []
    if size <= _WIDEST_CHART:
        rows.append(
            ["rank", "".join(f"{rank:<4}" for rank in range(size)).rstrip(), ""]
        )
    for number, messages in enumerate(all_rounds[:top], 1):
        drawn = _arrows(messages) if size <= _WIDEST_CHART else _pairs(messages)
        for lane, text in enumerate(drawn):
            is_first = lane == 0
            rows.append(
                [f"round {number}" * is_first, text, _sizes(messages) * is_first]
            )
    lines += table(rows, "<<<")
    if len(all_rounds) > top:
        lines.append(f"... {len(all_rounds) - top:,} more; --top N shows them")
    volume = format_size(sum(message.size for message in rounds.messages))
    totals = counted(len(all_rounds), "round"), counted(len(rounds.messages), "message")
    return "\n".join([*lines, "", f"{', '.join(totals)}, {volume} in all"])


def _sizes(messages: list[Message]) -> str:
    sizes = [message.size for message in messages]
    return " to ".join(dict.fromkeys(map(format_size, (min(sizes), max(sizes)))))


def _arrows(
    messages: list[Message],
) -> list[str]:
    """Pack arrows into few lines. Two that oppose each other become one."""
    left = Counter((message.sender, message.receiver) for message in messages)
    lanes: list[str] = []
    for sender, receiver in sorted(left.elements(), key=sorted):
        if not left[sender, receiver]:
            continue
        left[sender, receiver] -= 1
        low, high = sorted((sender, receiver))
        shaft = "-" * (4 * (high - low) - 1)
        if sender == receiver:
            arrow = "@"
        elif left[receiver, sender]:
            left[receiver, sender] -= 1
            arrow = f"<{shaft}>"
        else:
            arrow = f"o{shaft}>" if sender < receiver else f"<{shaft}o"
        free = [index for index, lane in enumerate(lanes) if len(lane) <= 4 * low]
        if not free:
            free.append(len(lanes))
            lanes.append("")
        lanes[free[0]] = lanes[free[0]].ljust(4 * low) + arrow
    return lanes


def _pairs(messages: list[Message]) -> Iterator[str]:
    words = [f"{message.sender}>{message.receiver}" for message in messages]
    return (" ".join(words[start : start + 8]) for start in range(0, len(words), 8))


def dot(rounds: Rounds, top: int) -> str:
    """Return a Graphviz graph with a column for each rank, and time going down."""
    shown = _by_round(rounds)[:top]
    lines = [
        "digraph collective {",
        f"  layout=neato; labelloc=t; label={quoted(_headline(rounds))};",
        "  node [shape=point]; edge [fontsize=9, arrowsize=0.6];",
    ]
    for rank in range(len(rounds.case.hosts)):
        lines.append(f'  r{rank}_0 [shape=circle, label="{rank}", pos="{rank},0!"];')
        for number in range(1, len(shown) + 1):
            lines.append(f'  r{rank}_{number} [pos="{rank},{-number}!"];')
        lines.append(f"  r{rank}_0 -> r{rank}_{len(shown)} [dir=none, color=gray];")
    for number, messages in enumerate(shown, 1):
        for _, sender, receiver, size in messages:
            ends = f"r{sender}_{number - 1} -> r{receiver}_{number}"
            lines.append(f"  {ends} [label={quoted(format_size(size))}];")
    return "\n".join([*lines, "}"])


def rounds_json(rounds: Rounds) -> dict[str, object]:
    return {
        "collective": rounds.case.operation,
        "name": rounds.name,
        "ranks": len(rounds.case.hosts),
        "root": rounds.case.root,
        "used": {operation: sorted(names) for operation, names in rounds.used.items()},
        "fallbacks": rounds.fallbacks,
        "rounds": [
            [{"from": m.sender, "to": m.receiver, "bytes": m.size} for m in messages]
            for messages in _by_round(rounds)
        ],
    }


def verdict_text(verdict: Verdict, paint: Palette = PLAIN) -> str:
    name = printable(f"{verdict.operation} {verdict.name}")
    if verdict.flaw is None:
        return f"{paint('ok', 'green')}     {name} ({counted(verdict.cases, 'call')})"
    return f"{paint('WRONG', 'red')}  {name}: {verdict.flaw}\n       on {verdict.case}"


def verdicts_json(verdicts: Sequence[Verdict]) -> dict[str, object]:
    return {
        "verdicts": [
            {
                "collective": verdict.operation,
                "name": verdict.name,
                "calls": verdict.cases,
                "flaw": verdict.flaw,
                "case": verdict.case and verdict.case._asdict(),
            }
            for verdict in verdicts
        ]
    }
