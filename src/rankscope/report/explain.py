"""An explanation, for people and as JSON."""

import textwrap

from rankscope.predict.explanation import Cost, Explanation, by_kind, by_loop
from rankscope.predict.findings import SMALLEST
from rankscope.predict.what_if import PERFECT_BALANCE
from rankscope.report.terminal import PLAIN, Palette, printable, table
from rankscope.trace.model import Site
from rankscope.units import format_size, format_time

_SHADES = " .:-=+*#%@"
_MATRIX_SIDE = 32


def _share(seconds: float, whole: float) -> str:
    return f"{seconds / whole:.1%}" if whole else "-"


def _findings(explanation: Explanation, paint: Palette, width: int) -> list[str]:
    total = explanation.result.simulated_time
    lines = [paint(f"Predicted time: {total:.7g} s", "bold"), ""]
    for number, finding in enumerate(explanation.findings, 1):
        text = printable(f"{number}. [{finding.seconds / total:.0%}] {finding.text}")
        lines += textwrap.wrap(
            text,
            width,
            subsequent_indent="   ",
            break_long_words=False,
            break_on_hyphens=False,
        )
    return lines


def _causes(explanation: Explanation) -> list[str]:
    result = explanation.result
    size, total = len(result.rank_finish), result.simulated_time
    path, waited = (
        by_kind(explanation.critical_by_call),
        by_kind(explanation.waits_by_call),
    )
    rows = [["Cause", "on the critical path", "", "waiting, mean per rank", ""]]
    for kind in path | waited:
        cells = [kind]
        for seconds in path.get(kind), waited.get(kind, 0.0) / size:
            cells += (
                [format_time(seconds), _share(seconds, total)] if seconds else ["", ""]
            )
        rows.append(cells)
    return table(rows, "<>>>>")


def _places(heads: tuple[str, str], costs: list[Cost], top: int) -> list[str]:
    total = sum(cost.seconds for cost in costs)
    rows = [[*heads, "share", "rank", "place"]]
    for cost in [cost for cost in costs if cost.rank is not None][:top]:
        place = f"{cost.call} at {cost.site}"
        if cost.kind in ("compute", "sleep"):
            place = f"before {place}" if cost.site.call else str(cost.site)
        place += "" if cost.peer is None else f", for rank {cost.peer}"
        times = format_time(cost.seconds), _share(cost.seconds, total)
        rows.append([cost.kind, *times, str(cost.rank), place])
    return table(rows, "<>>><") if len(rows) > 1 else []


def _loops(explanation: Explanation, top: int) -> list[str]:
    waited = by_loop(explanation.waits)
    rows = [["Loops around MPI calls", "critical path", "waiting, all ranks", "mostly"]]
    on_path = by_loop(explanation.critical_path)
    for loop in [*(waited | on_path)][:top]:
        waits = waited.get(loop, {})
        place = f"{loop.file}:{loop.line} in " if loop.line else "a loop in "
        seconds = sum(on_path.get(loop, {}).values()), sum(waits.values())
        mostly = max(waits, key=waits.__getitem__, default="")
        rows.append([place + loop.function, *map(format_time, seconds), mostly])
    return table(rows, "<>><") if len(rows) > 1 else []


def _links(explanation: Explanation, top: int) -> list[str]:
    rows = [
        [
            link.name,
            f"{link.utilisation:.1%}",
            format_size(link.bytes),
            f"{link.routes:,}",
        ]
        for link in explanation.links[:top]
    ]
    return (
        table([["Busiest links", "busy", "carries", "routes"], *rows], "<>>>")
        if rows
        else []
    )


def _matrix(explanation: Explanation) -> list[str]:
    size, cell = len(explanation.result.rank_finish), explanation.ranks_per_cell
    step = -(-size // (_MATRIX_SIDE * cell)) * cell
    side = -(-size // step)
    grid = [[0] * side for _ in range(side)]
    for source, target, volume, _ in explanation.matrix:
        grid[source // step][target // step] += volume
    most = max(map(max, grid))
    if not most:
        return []
    lines = [
        f"Bytes by sender (down) and receiver; {_SHADES[-1]} is {format_size(most)}"
    ]
    for row, volumes in enumerate(grid):
        shades = (
            _SHADES[-(-volume * (len(_SHADES) - 1) // most)] for volume in volumes
        )
        lines.append(f"{row * step:>7} |{' '.join(shades)}|")
    return lines


def _is_imbalance_moving(explanation: Explanation, balanced_time: float) -> bool:
    """Whether ranks wait for each other, and still would with equal computation."""
    serialisation = explanation.efficiency.serialisation or 1.0
    gain = 1 - balanced_time / (explanation.result.simulated_time or 1.0)
    return gain < SMALLEST < 1 - serialisation


def _outlook(explanation: Explanation) -> list[str]:
    factors = explanation.efficiency
    text = (
        f"{factors.parallel:.1%} = load balance {factors.load_balance:.1%}"
        f" x communication {factors.communication:.1%}"
    )
    rows = [["Efficiency", text]]
    if factors.serialisation is not None and factors.transfer is not None:
        parts = (
            f"{factors.communication:.1%} = serialisation {factors.serialisation:.1%}"
            f" x transfer {factors.transfer:.1%}"
        )
        rows.append(["Communication", parts])
    total = explanation.result.simulated_time
    for change, seconds in explanation.what_ifs:
        gain = f" ({seconds / total - 1:+.1%})" if total else ""
        rows.append(["What if", f"{change}: {format_time(seconds)}{gain}"])
        if change == PERFECT_BALANCE and _is_imbalance_moving(explanation, seconds):
            rows.append(["", "equal totals do not help: ranks take turns to be late"])
    return table(rows, "<<")


def _unsafe(explanation: Explanation, top: int, paint: Palette) -> list[str]:
    sends = explanation.unsafe_sends
    lines = [printable(f"  {send}") for send in sends[:top]]
    lines += [f"  and {len(sends) - top} more"] * (len(sends) > top)
    title = "These sends would deadlock without buffering, which MPI does not promise:"
    return [paint(title, "yellow"), *lines] if lines else []


def explanation_text(
    explanation: Explanation,
    top: int = 5,
    matrix: bool = False,
    paint: Palette = PLAIN,
    width: int = 88,
) -> str:
    sections = [
        _findings(explanation, paint, width),
        _unsafe(explanation, top, paint),
        _causes(explanation),
        _places(("Critical path", "time"), explanation.critical_path, top),
        _places(("Waiting", "all ranks"), explanation.waits, top),
        _loops(explanation, top),
        _links(explanation, top),
        _matrix(explanation) if matrix else [],
        _outlook(explanation),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _site_json(site: Site) -> dict[str, object]:
    return {"file": site.file, "line": site.line, "function": site.function}


def _cost_json(cost: Cost) -> dict[str, object]:
    return {
        "kind": cost.kind,
        **_site_json(cost.site),
        "seconds": cost.seconds,
        "call": cost.call,
        "rank": cost.rank,
        "peer": cost.peer,
        "loops": [loop._asdict() for loop in cost.loops],
    }


def explanation_json(explanation: Explanation) -> dict[str, object]:
    return {
        **explanation.result._asdict(),
        "findings": [finding._asdict() for finding in explanation.findings],
        "critical_path": list(map(_cost_json, explanation.critical_path)),
        "waiting": by_kind(explanation.waits_by_call),
        "waits": list(map(_cost_json, explanation.waits)),
        "links": [link._asdict() for link in explanation.links],
        "matrix": {
            "ranks_per_cell": explanation.ranks_per_cell,
            "cells": explanation.matrix,
        },
        "efficiency": explanation.efficiency._asdict(),
        "unsafe_sends": [
            {"ranks": str(ranks), "call": call, **_site_json(site)}
            for ranks, call, site in explanation.unsafe_sends
        ],
        "what_ifs": [each._asdict() for each in explanation.what_ifs],
    }
