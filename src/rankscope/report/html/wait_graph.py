"""The wait-for graph, as SVG.

Ranks that wait at one place share a box, except that a few ranks at fault get one each.
The boxes stand in two columns, clockwise along the arrows, so that a cycle is a ring.
"""

import os
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from rankscope.live.why.model import Diagnosis
from rankscope.ranks import RankSet
from rankscope.report.html.markup import Markup, Section, note, table, tag
from rankscope.report.verdict import describe_wait
from rankscope.units import counted
from rankscope.waitfor import ANY, WORLD, Communicator, Needs, Verdict, Wait

_MOST_BOXES, _MOST_ALONE, _MOST_ROWS = 14, 8, 40
_WIDTH, _HEIGHT, _ACROSS, _DOWN, _MARGIN = 206, 72, 80, 44, 30
_LONGEST_LINE = 25
_ANYONE, _UNKNOWN, _OTHERS = "any rank", "unknown", "others"
_ACTIVITIES = {"outside": "outside MPI", "finalised": "in MPI_Finalize"}


type _Arrows = dict[
    Hashable, dict[Hashable, bool]
]  # from, to, and whether it is certain


class Box(NamedTuple):
    ranks: list[int]
    lines: tuple[str, ...]
    is_at_fault: bool = False


def _place(file: str | None, line: int | None) -> str:
    return f"{os.path.basename(file)}:{line}" if file else ""


def _states(
    verdict: Verdict, diagnosis: Diagnosis | None
) -> dict[int, tuple[str, str]]:
    """Return what each rank does, and where."""
    states: dict[int, tuple[str, str]] = {}
    for ranks, activity, place in diagnosis.absences if diagnosis else ():
        places = [_place(each.file, each.line) for each in place.frames if each.file]
        state = _ACTIVITIES.get(activity, activity), "".join(places[-1:])
        states |= dict.fromkeys(ranks, state)
    lines = {x.rank: (x.call, _place(x.file, x.line)) for x in verdict.waits}
    return states | lines


def _boxes(
    verdict: Verdict, size: int, diagnosis: Diagnosis | None
) -> dict[Hashable, Box]:
    states, at_fault = _states(verdict, diagnosis), set(verdict.at_fault)
    if len(set(states.values())) > _MOST_BOXES:  # as in any large text trace
        kept = at_fault if len(at_fault) <= _MOST_ALONE else set()
        states |= {rank: (x[0], "") for rank, x in states.items() if rank not in kept}
    free = "not blocked" if diagnosis else "has ended"  # In a stuck replay none runs.
    boxes: dict[Hashable, Box] = {}
    for rank in sorted({*range(size), *states}, key=lambda rank: rank not in at_fault):
        state, is_at_fault = states.get(rank, (free, "")), rank in at_fault
        is_few = len(at_fault) <= _MOST_ALONE and verdict.cause != "mismatch"
        key: Hashable = rank if is_at_fault and is_few else (state, is_at_fault)
        if key not in boxes and len(boxes) >= _MOST_BOXES:
            key, state = (_OTHERS, is_at_fault), ("in other calls", "")
        boxes.setdefault(key, Box([], state, is_at_fault)).ranks.append(rank)
    return boxes


def _with_world(wait: Wait, world: Communicator) -> Wait:
    """A snapshot keeps no members of communicators, but the world's are known."""
    operations = (
        each._replace(communicator=world)
        if (group := each.communicator) and group.name == WORLD and not group.members
        else each
        for each in wait.operations
    )
    return wait._replace(operations=tuple(operations))


def _arrows(verdict: Verdict, size: int, boxes: dict[Hashable, Box]) -> _Arrows:
    box_of = {rank: key for key, box in boxes.items() for rank in box.ranks}
    world = Communicator(WORLD, range(size))
    waits = [_with_world(wait, world) for wait in verdict.waits]
    needs = Needs(waits, size if verdict.kind == "deadlock" else 0)
    targets: dict[object, set[Hashable]] = {}  # All in a collective share one need.
    arrows: dict[Hashable, set[Hashable]] = {key: set() for key in boxes}
    for wait in waits:
        found = arrows[box_of[wait.rank]]
        found.update([] if wait.operations else [_UNKNOWN])
        for operation in wait.operations:
            need = needs.of(wait.rank, operation)
            members = operation.communicator and operation.communicator.members
            is_collective = operation.role == "collective"
            if operation.peer == ANY and not is_collective:
                found.add(_ANYONE)
            elif not need or need.is_vague or (is_collective and not members):
                found.add(_UNKNOWN)
            else:
                if need not in targets:
                    targets[need] = {box_of.get(rank, _UNKNOWN) for rank in need.ranks}
                found |= targets[need]
    # If ranks outside MPI are at fault, an unknown peer is presumably one of them.
    outside = {
        k for k, x in boxes.items() if x.is_at_fault and verdict.cause == "outside"
    }
    keys = [*boxes, _ANYONE, _UNKNOWN]
    presumed = {
        key: found - {_UNKNOWN} | outside if outside and _UNKNOWN in found else found
        for key, found in arrows.items()
    }
    return {
        key: {end: end in arrows[key] for end in keys if end in found}
        for key, found in presumed.items()
    }


def _clockwise(arrows: _Arrows) -> list[Hashable]:
    """Return the boxes that have any arrow, each followed by one that it waits for."""
    order: dict[Hashable, None] = {}
    pending = [key for key in reversed(arrows) if arrows[key]]
    while pending:
        if (key := pending.pop()) not in order:
            order[key] = None
            pending += reversed(arrows.get(key, {}))
    return list(order)


def _cell(place: int, count: int) -> tuple[int, int]:
    """Return a column and a row: across the top, down the right, and up the left."""
    if place == 0:
        return 0, 0
    return (1, place - 1) if place <= (count + 1) // 2 else (0, count - place)


def _corner(column: int, row: int) -> tuple[int, int]:
    return _MARGIN + column * (_WIDTH + _ACROSS), 4 + row * (_HEIGHT + _DOWN)


def _route(source: tuple[int, int], target: tuple[int, int]) -> str:
    """Return an arrow's path, which runs between the boxes and never through one."""
    (x1, y1), (x2, y2) = _corner(*source), _corner(*target)
    inward = -1 if source[0] else 1
    if source == target:
        x, y, reach = x1 + _WIDTH * source[0], y1 + _HEIGHT // 2, -inward * _MARGIN
        return f"M{x} {y - 14}c{reach} -14 {reach} 42 0 28"
    shift = 12 if target > source else -12  # keeps opposite arrows apart
    if x1 == x2 and abs(source[1] - target[1]) == 1:
        start, end = (y1 + _HEIGHT, y2) if y2 > y1 else (y1, y2 + _HEIGHT)
        return f"M{x1 + _WIDTH // 2 + shift} {start}V{end}"
    x1, x2 = x1 + _WIDTH * (1 - source[0]), x2 + _WIDTH * (1 - target[0])
    y1, y2 = y1 + _HEIGHT // 2 - shift, y2 + _HEIGHT // 2 - shift
    middle = x1 + inward * _ACROSS // 2
    return f"M{x1} {y1}C{middle} {y1} {middle} {y2} {x2} {y2}"


def _drawn(box: Box, x: int, y: int) -> Markup:
    ranks = RankSet(box.ranks)
    title = ranks.phrase() if ranks else box.lines[0]
    lines = [title, *box.lines] if ranks else list(box.lines)
    if len(title) > _LONGEST_LINE - 4:
        lines[0] = f"{counted(len(ranks), 'rank')} from {ranks.lowest}"
    texts = (
        tag(
            "text" if at else "text.who",
            line if len(line) <= _LONGEST_LINE else f"…{line[1 - _LONGEST_LINE :]}",
            x=x + 12,
            y=y + 22 + 19 * at,
        )
        for at, line in enumerate(lines)
    )
    style = ".fault" if box.is_at_fault else "" if ranks else ".vague"
    frame = tag("rect", x=x, y=y, width=_WIDTH, height=_HEIGHT, rx=8)
    return tag(f"g{style}", tag("title", title), frame, texts)


def _drawing(boxes: dict[Hashable, Box], arrows: _Arrows) -> Iterator[Markup]:
    boxes = boxes | {
        _ANYONE: Box([], (_ANYONE, "a wildcard receive")),
        _UNKNOWN: Box([], (_UNKNOWN, "could not be established")),
    }
    faults = (key for key, box in boxes.items() if box.is_at_fault)
    order = list(dict.fromkeys([*_clockwise(arrows), *faults]))
    cells = {key: _cell(place, len(order)) for place, key in enumerate(order)}
    if not cells:
        return
    head = tag("path", d="M0 0L10 5L0 10z")
    shape = {"viewBox": "0 0 10 10", "refX": 9, "refY": 5, "orient": "auto"}
    marker = tag("marker", head, id="head", markerWidth=6, markerHeight=6, **shape)
    paths = (
        tag(
            "path.arrow" if is_certain else "path.arrow.guess",
            d=_route(cells[source], cells[target]),
        )
        for source, targets in arrows.items()
        for target, is_certain in targets.items()
    )
    right, bottom = _corner(1, max(row for _, row in cells.values()))
    yield tag(
        "svg.graph",
        marker,
        (_drawn(boxes[key], *_corner(*cell)) for key, cell in cells.items()),
        paths,
        viewBox=f"0 0 {right + _WIDTH + _MARGIN} {bottom + _HEIGHT + 4}",
        role="img",
        aria_label="The wait-for graph. The table below lists the same waits.",
    )


def section(verdict: Verdict, size: int, diagnosis: Diagnosis | None) -> Section:
    boxes = _boxes(verdict, size, diagnosis)
    groups: dict[str, list[int]] = {}
    for wait in sorted(verdict.waits, key=lambda x: x.rank not in verdict.at_fault):
        file = wait.file and os.path.basename(wait.file)
        groups.setdefault(describe_wait(wait._replace(file=file)), []).append(wait.rank)
    rows = [
        [RankSet(ranks).brief(), tag("span.code", text)]
        for text, ranks in list(groups.items())[:_MOST_ROWS]
    ]
    rest = len(groups) - len(rows)
    body = [
        note(
            "An arrow points at whom a rank waits for; a dashed one is presumed. "
            "Look first at the boxes with a heavy border."
        ),
        tag("div.scroll", _drawing(boxes, _arrows(verdict, size, boxes))),
        table("The blocked calls", ["Ranks", "Call"], rows),
        note(f"And {counted(rest, 'more call')}.") if rest else None,
    ]
    return Section("waits", "Wait-for graph", body)
