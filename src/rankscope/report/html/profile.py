"""The profile's sections: its regions, its two trees, and the annotated source."""

import heapq
import os
from collections.abc import Iterator
from itertools import count

from rankscope.profile.annotation import AnnotatedFile, Line, annotate
from rankscope.profile.call_paths import PARTIAL_ROOT
from rankscope.profile.capture import LOOP
from rankscope.profile.costs import Row
from rankscope.profile.model import Profile
from rankscope.profile.regions import Region, imbalances, regions
from rankscope.profile.trees import Node, bottom_up, hot_path, top_down
from rankscope.report import tree
from rankscope.report.html.markup import (
    Content,
    Markup,
    Section,
    nested,
    note,
    share,
    table,
    tag,
)
from rankscope.report.html.places import Places
from rankscope.report.profile import heading, region_label
from rankscope.report.scopes import Wording, percent, vectors
from rankscope.units import counted, format_time

_TOP = 12
_MOST_NODES, _MOST_CALLERS, _MOST_FILES, _MOST_LINES = 1000, 400, 40, 2500
_LEAST_SHARE, _NOTABLE = 0.0005, 0.05
_CONTEXT = 3  # lines of source on either side of one with samples
_WIDEST_LINE = 160


def profile_sections(profile: Profile, places: Places) -> list[Section]:
    source = list(_source(annotate(profile), places))
    words = Wording(profile.scopes)
    roots = top_down(profile)
    callees = _tree(roots, set(hot_path(roots)), _MOST_NODES, words, places)
    callers = _tree(bottom_up(profile)[: 2 * _TOP], None, _MOST_CALLERS, words, places)
    about = heading(profile)[bool(profile.capture.command) :]
    body = [
        note(". ".join(about), "."),
        _regions(profile, words, places),
        tag("h3", "Top-down, opened along the hot path"),
        callees,
        tag("details.block", tag("summary", "Bottom-up: who calls them"), callers),
    ]
    if not source:
        body.append(note("No samples have a line. To see source, compile with -g."))
    sections = [
        Section("profile", "Profile", body),
        Section("source", "Source", source),
    ]
    return sections if source else sections[:1]


def _region(region: Region, words: Wording, places: Places) -> Markup:
    scope = region.site or region.row
    return places.link(region_label(words, region), scope.file, scope.line)


def profile_findings(
    profile: Profile, places: Places
) -> Iterator[tuple[float, Content]]:
    words, found = Wording(profile.scopes), regions(profile)
    own = [x for x in found if not x.is_mpi_call and x.row.name != PARTIAL_ROOT.name]
    calls = [each for each in found if each.is_mpi_call]
    for place, region in enumerate(own[:3]):
        row = region.row
        if place == 0 or row.exclusive >= _NOTABLE:
            title = tag(
                "strong", "Hot loop: " if row.kind == LOOP else "Hot function: "
            )
            remark = f" It is {vectors(row)}." if vectors(row) else ""
            yield row.exclusive, [title, _region(region, words, places), ".", remark]
    if calls:
        site = _region(calls[0], words, places)
        text = [tag("strong", "Inside MPI: "), "most of all in ", site, "."]
        yield sum(each.row.exclusive for each in calls), text
    if len(profile.ranks) > 1:
        for region, ranks, mean, most in imbalances(profile, found)[:1]:
            who = f"{ranks.phrase()} {'spends' if len(ranks) == 1 else 'spend up to'}"
            excess = f" {format_time(most)}, {most / mean:.2f} times the mean, in "
            text = [tag("strong", "Uneven work: "), who, excess]
            yield region.row.exclusive, [text, _region(region, words, places), "."]


def _badge(row: Row | None, prefix: str = "") -> Content:
    text = ", ".join(filter(None, [prefix, vectors(row) if row else ""]))
    return tag("span.badge", text) if text else None


def _regions(profile: Profile, words: Wording, places: Places) -> Content:
    is_parallel = len(profile.ranks) > 1
    spread = [">Least", ">Mean", ">Most", ">On rank"] if is_parallel else [">Time"]
    rows: list[list[Content]] = []
    for region in regions(profile)[:_TOP]:
        row, seconds = region.row, profile.scale.seconds(region.tally)
        by_rank = [seconds.get(rank, 0.0) for rank in profile.ranks]
        mean = sum(by_rank) / len(by_rank)
        cells = [format_time(each) for each in (min(by_rank), mean, max(by_rank))]
        cells.append(str(max(seconds, key=seconds.__getitem__)))
        label = [_region(region, words, places), _badge(row)]
        rows.append([share(row.exclusive), label, *cells[: len(spread)]])
    caption = "Loops and MPI calls, with no time counted twice"
    return table(caption, [">Share", "Region", *spread], rows)


def _costliest(roots: list[Node], most: int) -> set[Node]:
    """Return the largest nodes, which always include their ancestors."""
    serial = count()
    pending = [(-node.share, next(serial), node) for node in roots]
    heapq.heapify(pending)
    chosen: set[Node] = set()
    while pending and len(chosen) < most and -pending[0][0] >= _LEAST_SHARE:
        node = heapq.heappop(pending)[-1]
        chosen.add(node)
        for child in node.children:
            heapq.heappush(pending, (-child.share, next(serial), child))
    return chosen


def _tree(
    roots: list[Node], hot: set[Node] | None, most: int, words: Wording, places: Places
) -> Markup:
    """Draw a top-down tree that is open at ``hot``, or with none a bottom-up tree."""

    def kept(nodes: list[Node]) -> list[Node]:
        return [node for node in nodes if node in chosen]

    def cells(node: Node) -> Content:
        scope, row = node.scope, node.row
        name = words.alone(scope) if hot is None else words.in_context(scope)
        label = [places.link(name, scope.file, scope.line), _badge(row)]
        if call := node.call:
            site = places.link(words.place(call), call.file, call.line)
            label.append(tag("small", " at " if hot is None else " from ", site))
        own = tag("span.number", percent(row.exclusive))
        return [share(row.inclusive), own, tag("span.label", label)]

    chosen = _costliest(roots, most)
    visits = tree.walk(kept(roots), children=lambda node: kept(node.children))
    body = nested((x.depth, cells(x.node), x.node in (hot or ())) for x in visits)
    titles = tag("span.number", "Inclusive"), tag("span.number", "Exclusive")
    return tag("div.scroll", tag("div.tree.costs", tag("div.titles", titles), body))


def _source(files: list[AnnotatedFile], places: Places) -> Iterator[Content]:
    room, shown = _MOST_LINES, files[:_MOST_FILES]
    for place, file in enumerate(shown):
        # Half of what is left at most, so that each file keeps its costliest lines.
        lines = _excerpt(file.lines, max(room // 2, 2 * _CONTEXT + 1))
        room -= len(lines)
        remarks = []
        if file.is_newer:
            remarks.append("It was saved after the build, so it may not match.")
        if all(line.text is None for line in lines):
            remarks.append("It could not be read when the samples were taken.")
        name = tag("span.code", os.path.basename(file.file), title=file.file)
        costs = f" {file.inclusive:.1%} inclusive, {file.exclusive:.1%} exclusive"
        titles = (tag("th.number", x) for x in ("Inclusive", "Exclusive", "Line", ""))
        rows = tag("tr", titles), _listing(file.file, lines, places)
        yield tag(
            "details.block",
            tag("summary", name, tag("small", costs)),
            map(note, remarks),
            tag("div.scroll", tag("table.listing", rows)),
            open=place == 0,
        )
    if len(files) > len(shown):
        rest = counted(len(files) - len(shown), "more file")
        yield note(f"'rankscope profile --source' has {rest}.")


def _excerpt(lines: list[Line], most: int) -> list[Line]:
    near: set[int] = set()
    for line in sorted(lines, key=lambda line: -line.inclusive):
        if (line.inclusive or line.loop) and len(near) < most:
            near.update(range(line.number - _CONTEXT, line.number + _CONTEXT + 1))
    return [line for line in lines if line.number in near]


def _listing(file: str, lines: list[Line], places: Places) -> Iterator[Markup]:
    hottest = max((line.inclusive for line in lines), default=0) or 1.0
    previous = None
    for number, text, inclusive, exclusive, loop in lines:
        code = (text or "").expandtabs()
        code = code if len(code) <= _WIDEST_LINE else f"{code[:_WIDEST_LINE]}…"
        badge = _badge(loop, f"loop {loop.inclusive:.1%}") if loop else None
        cells = percent(inclusive), percent(exclusive), str(number), [code, badge]
        yield tag(
            "tr" if previous in (None, number - 1) else "tr.gap",
            (tag("td", cell) for cell in cells),
            id=places.anchor(file, number),
            style=f"--heat:{inclusive / hottest:.2f}" if inclusive else None,
        )
        previous = number
