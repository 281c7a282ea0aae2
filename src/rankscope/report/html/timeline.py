"""The timeline's section: its controls, and its data packed for assets/lanes.js."""

import base64
import os
import sys
import zlib
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise

from rankscope.predict.timeline import ACTIVITIES, PARTS, Timeline, activity_of
from rankscope.ranks import RankSet
from rankscope.report.html.markup import Content, Section, data_block, note, tag
from rankscope.report.html.places import described
from rankscope.sim.process import CALL_NAMES
from rankscope.trace.model import Site
from rankscope.units import format_time

_WORD = 1 << 32
_TICKS = _WORD - 1  # in the whole timeline
_MOST_TURNS = 20_000  # of the critical path
type _Turn = tuple[int, float]  # a rank and a time
_BUTTONS = (
    ("in", "Zoom in", "+"),
    ("out", "Zoom out", "-"),
    ("fewer", "Fewer ranks", "]"),
    ("more", "More ranks", "["),
    ("reset", "Show all", "0"),
)
_HELP = (
    "Drag to move. Double-click or Ctrl+wheel zooms time, and Shift+wheel ranks. "
    "Keys: arrows step from call to call, Shift+arrows move, + - zoom time, "
    "[ ] zoom ranks, C follows the critical path, 0 shows all."
)


def _planes(data: bytes | bytearray) -> str:
    """Compress four-byte items, the first bytes of all before the second and so on."""
    planes = b"".join(data[at::4] for at in range(4))
    return base64.b64encode(zlib.compress(planes, 4)).decode()


def _packed(numbers: Iterable[float]) -> str:
    words = array("I", map(int, numbers))
    if sys.byteorder == "big":
        words.byteswap()
    return _planes(words.tobytes())


def _packed_steps(numbers: Iterable[float]) -> str:
    """Pack the differences of numbers that mostly grow a little."""
    pairs = pairwise(chain([0], map(int, numbers)))
    return _packed([(after - before) % _WORD for before, after in pairs])


def _column(lanes: dict[int, Sequence[float]], at: int, width: int) -> Iterator[float]:
    return chain.from_iterable(lane[at::width] for lane in lanes.values())


def _turns(timeline: Timeline) -> list[_Turn]:
    """Return the corners of the critical path."""
    steps = timeline.critical_steps
    points = [step[:2] for step in steps[:1]] + [(x[0], x[2]) for x in steps]
    return [
        point
        for at, point in enumerate(points)
        if at in (0, len(points) - 1)
        or not points[at - 1][0] == point[0] == points[at + 1][0]
    ]


def _thinned(turns: list[_Turn]) -> list[_Turn]:
    """If they are too many, keep the longest stretch of each slice of time."""
    if len(turns) <= _MOST_TURNS:
        return turns
    width = (turns[-1][1] - turns[0][1]) / (_MOST_TURNS // 2)
    stretches = sorted(pairwise(turns), key=lambda pair: pair[1][1] - pair[0][1])
    longest = {int(pair[0][1] / width): pair for pair in stretches}
    return [point for _, pair in sorted(longest.items()) for point in pair]


def _places(timeline: Timeline) -> dict[str, object]:
    """In a recording a span's site is an index, and in a text trace it is a line."""
    trace = timeline.trace
    if not trace.is_timed:
        files = (trace.locate(rank, 1).file or "" for rank in timeline.lanes)
        return {"files": list(map(os.path.basename, files))}
    numbers = set(map(int, _column(timeline.lanes, 2, 3)))
    sites = {number: trace.locate(0, number) for number in numbers}
    return {"sites": {number: [x.call, _place(x)] for number, x in sites.items()}}


def _place(site: Site) -> str:
    return described(site._replace(file=site.file and os.path.basename(site.file)))


def _document(timeline: Timeline, turns: list[_Turn]) -> dict[str, object]:
    def ticks(times: Iterable[float]) -> str:
        return _packed_steps([(time - start) * scale for time in times])

    start, scale = timeline.start, _TICKS / (timeline.end - timeline.start)
    lanes, messages, summary = timeline.lanes, timeline.message_lanes, timeline.summary
    return {
        "size": timeline.trace.size,
        "start": start,
        "end": timeline.end,
        "activities": ACTIVITIES,
        "calls": {call: [name, activity_of(call)] for call, name in CALL_NAMES.items()},
        **_places(timeline),
        "spans": {
            "ranks": _packed_steps(lanes),
            "counts": _packed(len(lane) // 3 for lane in lanes.values()),
            "ends": ticks(_column(lanes, 0, 3)),
            "calls": _packed(_column(lanes, 1, 3)),
            "sites": _packed_steps(_column(lanes, 2, 3)),
        },
        "messages": {
            "sources": _packed_steps(
                rank for rank, lane in messages.items() for _ in lane[::4]
            ),
            "targets": _packed_steps(_column(messages, 0, 4)),
            "starts": ticks(_column(messages, 1, 4)),
            "ends": ticks(_column(messages, 2, 4)),
        },
        "path": {
            "ranks": _packed(rank for rank, _ in turns),
            "times": ticks(time for _, time in turns),
        },
        "summary": summary
        and {
            "ranksPerRow": summary.ranks_per_row,
            "columns": summary.columns,
            "parts": PARTS,
            "shares": _planes(summary.shares),
        },
    }


def _limits(timeline: Timeline, turns: list[_Turn]) -> Content:
    """Say what has been left out, and how to get it."""
    words = []
    if summary := timeline.summary:
        width = format_time((timeline.end - timeline.start) / summary.columns)
        if detailed := RankSet(timeline.lanes):
            words.append(f"Every call is shown for {detailed.phrase()}.")
        who = "The others" if detailed else "The ranks"
        words.append(f"{who} are averaged over slices of {width}.")
    if len(timeline.message_lanes) < timeline.trace.size:
        senders = RankSet(timeline.message_lanes)
        words.append(
            f"Only the messages of {senders.phrase()} are drawn."
            if senders
            else "The messages are too many to draw."
        )
    if len(turns) > _MOST_TURNS:
        words.append("Only the longer stretches of the critical path are drawn.")
    advice = " The options --ranks and --window choose where the detail goes."
    return note(" ".join(words), advice) if words else None


def section(timeline: Timeline) -> Section:
    buttons = (
        tag("button", title, data_action=action, title=f"Key: {key}")
        for action, title, key in _BUTTONS
    )
    switches = (
        tag("label", tag("input", type="checkbox", name=name, checked=True), title)
        for name, title in (("path", "Critical path"), ("messages", "Messages"))
    )
    legend = (
        tag("li", tag("i", style=f"background:var(--{name})"), name)
        for name in ACTIVITIES
    )
    path = tag("li", tag("i.line"), "critical path")
    label = f"Timeline of each rank. {_HELP}"
    turns = _turns(timeline)
    figure = tag(
        "figure",
        tag("div.toolbar", buttons, switches, tag("ul.legend", legend, path)),
        tag("canvas.overview", role="img", aria_label="All ranks over the whole time"),
        tag("canvas.lanes", tabindex=0, role="img", aria_label=label),
        tag("output", "Point at a call, or use the arrow keys."),
    )
    body = [
        figure,
        tag("noscript", note("The timeline needs JavaScript.")),
        _limits(timeline, turns),
        note("The times are predicted. ", _HELP),
        data_block("timeline-data", _document(timeline, _thinned(turns))),
    ]
    return Section("timeline", "Timeline", body)
