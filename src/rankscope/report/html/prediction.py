"""The sections of an explanation: causes and their places, and who sends to whom."""

from collections.abc import Iterator
from heapq import nlargest

from rankscope.predict.explanation import Cost, Explanation, by_kind, by_loop
from rankscope.report.html.markup import (
    Content,
    Section,
    data_block,
    note,
    share,
    table,
    tag,
)
from rankscope.report.html.places import Places, described
from rankscope.report.scopes import shortened
from rankscope.units import format_size, format_time

_TOP, _TOP_PAIRS = 8, 5
_LEAST = 0.0005  # the smallest share that is worth a row


def sections(explanation: Explanation, places: Places) -> Iterator[Section]:
    if explanation.matrix:
        yield Section("matrix", "Communication", _communication(explanation))
    if explanation.result.simulated_time:
        tables = (
            _causes(explanation),
            _costs("The critical path, by place", explanation.critical_path, places),
            _costs("Waiting of all ranks, by place", explanation.waits, places),
            _loops(explanation, places),
        )
        yield Section("causes", "Causes", tables)


def _causes(explanation: Explanation) -> Content:
    def cells(seconds: float) -> list[Content]:
        return [share(seconds / total), format_time(seconds)] if seconds else ["", ""]

    total, size = explanation.result.simulated_time, len(explanation.result.rank_finish)
    path = by_kind(explanation.critical_by_call)
    waited = by_kind(explanation.waits_by_call)
    rows = [
        [kind, *cells(path.get(kind, 0)), *cells(waited.get(kind, 0) / size)]
        for kind in path | waited
        if max(path.get(kind, 0), waited.get(kind, 0) / size) > _LEAST * total
    ]
    titles = ["Cause", ">Critical path", ">Time", ">Mean waiting", ">Time"]
    return table("The predicted time, by cause", titles, rows)


def _costs(caption: str, costs: list[Cost], places: Places) -> Content:
    total = sum(cost.seconds for cost in costs) or 1.0
    rows: list[list[Content]] = []
    placed = [cost for cost in costs if cost.rank is not None][:_TOP]
    for cost in [x for x in placed if x.seconds > _LEAST * placed[0].seconds]:
        is_before = cost.site.call and cost.kind in ("compute", "sleep")
        place = f"{'before ' if is_before else ''}{cost.call} at {described(cost.site)}"
        whom = "" if cost.peer is None else f", for rank {cost.peer}"
        amount = share(cost.seconds / total), format_time(cost.seconds)
        rows.append([*amount, cost.kind, places.prose(place), f"{cost.rank}{whom}"])
    return table(
        caption, [">Share", ">Time", "Cause", "Place", "Longest on rank"], rows
    )


def _loops(explanation: Explanation, places: Places) -> Content:
    on_path, waited = by_loop(explanation.critical_path), by_loop(explanation.waits)
    rows: list[list[Content]] = []
    for loop in [*(waited | on_path)][:_TOP]:
        waits = waited.get(loop, {})
        place = f" at {loop.file}:{loop.line}" if loop.line else ""
        rows.append(
            [
                places.prose(f"loop{place} in {shortened(loop.function)}"),
                format_time(sum(on_path.get(loop, {}).values())),
                format_time(sum(waits.values())),
                max(waits, key=waits.__getitem__, default=""),
            ]
        )
    titles = ["Loop", ">Critical path", ">Waiting", "Mostly"]
    return table("Loops around MPI calls", titles, rows)


def _communication(explanation: Explanation) -> Content:
    def ranks(first: int) -> str:
        last = min(first + step, size) - 1
        return f"{first}-{last}" if last > first else str(first)

    size, step = len(explanation.result.rank_finish), explanation.ranks_per_cell
    heaviest = nlargest(_TOP_PAIRS, explanation.matrix, key=lambda cell: cell[2])
    pairs = [
        [ranks(source), ranks(target), format_size(volume), f"{count:,}"]
        for source, target, volume, count in heaviest
    ]
    links = [
        [x.name, share(x.utilisation), format_size(x.bytes), f"{x.routes:,}"]
        for x in explanation.links[:_TOP]
    ]
    measures = (
        tag("label", tag("input", type="radio", name="measure", value=x, checked=on), x)
        for x, on in (("bytes", True), ("messages", False))
    )
    label = "Communication matrix. The arrow keys move among its cells."
    figure = tag(
        "figure",
        tag("div.toolbar", measures),
        tag("canvas", tabindex=0, role="img", aria_label=label),
        tag("div.scale", tag("span"), tag("i"), tag("span")),
        tag("output", "Point at a cell, or use the arrow keys."),
    )
    tables = (
        table("Heaviest pairs", ["From", "To", ">Bytes", ">Messages"], pairs),
        table("Busiest links", ["Link", ">Busy", ">Carries", ">Routes"], links),
    )
    cells = f" A cell covers {step} ranks each way." if step > 1 else ""
    document = {"size": size, "step": step, "cells": explanation.matrix}
    return [
        note(f"Who sends to whom, with the messages inside collectives.{cells}"),
        tag("div.columns", figure, tag("div", tables)),
        data_block("matrix-data", document),
    ]
