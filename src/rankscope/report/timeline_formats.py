"""A timeline for other viewers: Perfetto's JSON trace, and Paje. Both are streamed."""

import json
from collections.abc import Iterable, Iterator
from heapq import merge
from itertools import count
from operator import itemgetter

from rankscope.predict.timeline import Message, Timeline
from rankscope.report.terminal import printable

_RANKS, _PATH = 1, 2  # Perfetto's processes
_PAJE_EVENTS = {
    "DefineContainerType": "Alias Type Name",
    "DefineStateType": "Alias Type Name",
    "DefineLinkType": "Alias Type StartContainerType EndContainerType Name",
    "CreateContainer": "Time Alias Type Container Name",
    "DestroyContainer": "Time Type Name",
    "PushState": "Time Type Container Value",
    "PopState": "Time Type Container",
    "StartLink": "Time Type Container Value StartContainer Key",
    "EndLink": "Time Type Container Value EndContainer Key",
}
_CREATE, _DESTROY, _PUSH, _POP, _START_LINK, _END_LINK = range(3, 9)
type _Dated = tuple[float, str]


def _shown_messages(timeline: Timeline, rank: int) -> Iterator[Message]:
    return (each for each in timeline.messages(rank) if each.target in timeline.lanes)


def perfetto(timeline: Timeline) -> Iterator[str]:
    """Yield a trace in the Trace Event Format, with a thread for each rank."""
    yield '{"displayTimeUnit":"ns","traceEvents":['
    encode = json.JSONEncoder(separators=(",", ":")).encode
    for number, event in enumerate(_trace_events(timeline)):
        yield f"{',' if number else ''}\n{encode(event)}"
    yield "\n]}\n"


def _trace_events(timeline: Timeline) -> Iterator[dict[str, object]]:
    def thread(rank: int) -> dict[str, int]:
        return {"pid": _RANKS, "tid": rank + 10}  # 0 is the idle thread to Perfetto

    def timed(start: float, end: float) -> dict[str, object]:
        # Whole nanoseconds, or rounding would make neighbouring slices overlap.
        first, last = round(start * 1e9), round(end * 1e9)
        return {"ph": "X", "ts": first / 1e3, "dur": (last - first) / 1e3}

    def named(kind: str, name: str, track: dict[str, int]) -> dict[str, object]:
        return {"ph": "M", "name": f"{kind}_name", **track, "args": {"name": name}}

    path = {"pid": _PATH, "tid": _PATH}
    yield named("process", "Ranks", {"pid": _RANKS})
    yield named("process", "Critical path", path)
    for rank, start, end, what in timeline.critical_steps:
        yield {"name": f"rank {rank}: {what}", **timed(start, end), **path}
    for rank in timeline.lanes:
        track = thread(rank)
        yield named("thread", f"rank {rank}", track)
        for start, end, name, activity, site in timeline.spans(rank):
            details = {"cat": activity, "args": {"place": str(site)}}
            yield {"name": name, **timed(start, end), **track, **details}
    # A flow joins two slices, so each end of a message is a slice of no length.
    keys = count(1)
    for rank in timeline.lanes:
        for _, target, start, end, size in _shown_messages(timeline, rank):
            flow = {"cat": "message", "bind_id": next(keys), "args": {"bytes": size}}
            sent = {"name": f"to {target}", "flow_out": True, **thread(rank)}
            arrived = {"name": f"from {rank}", "flow_in": True, **thread(target)}
            yield {**sent, **timed(start, start), **flow}
            yield {**arrived, **timed(end, end), **flow}


def paje(timeline: Timeline) -> Iterator[str]:
    """Yield a Paje trace with the names of SMPI's: MPI, MPI_STATE and MPI_LINK."""
    for number, (event, fields) in enumerate(_PAJE_EVENTS.items()):
        yield f"%EventDef Paje{event} {number}\n"
        for field in fields.split():
            yield f"% {field} {'date' if field == 'Time' else 'string'}\n"
        yield "%EndEventDef\n"
    yield "0 R 0 MPI\n1 S R MPI_STATE\n2 L 0 R R MPI_LINK\n"
    yield "0 P 0 PATH\n1 C P CRITICAL_PATH\n"
    start, end = timeline.start, timeline.end
    yield f"{_CREATE} {start!r} p P 0 critical-path\n"
    steps = timeline.critical_steps
    streams = [_states("C p", ((a, b, f"rank-{rank}") for rank, a, b, _ in steps))]
    for rank in timeline.lanes:
        yield f"{_CREATE} {start!r} r{rank} R 0 rank-{rank}\n"
        streams.append(_states(f"S r{rank}", (x[:3] for x in timeline.spans(rank))))
        streams += _links(timeline, rank)
    yield from (line for _, line in merge(*streams, key=itemgetter(0)))
    yield from (f"{_DESTROY} {end!r} R r{rank}\n" for rank in timeline.lanes)
    yield f"{_DESTROY} {end!r} P p\n"


def _states(where: str, spans: Iterable[tuple[float, float, str]]) -> Iterator[_Dated]:
    for start, end, name in spans:
        value = printable(name).replace('"', "'")  # Paje has no escapes
        yield start, f'{_PUSH} {start!r} {where} "{value}"\n'
        yield end, f"{_POP} {end!r} {where}\n"


def _links(timeline: Timeline, rank: int) -> list[Iterator[_Dated]]:
    """Return the departures and the arrivals of a rank's messages, each in order."""
    messages = list(enumerate(_shown_messages(timeline, rank)))  # by arrival
    departures = (
        (each.start, f"{_START_LINK} {each.start!r} L 0 PTP r{rank} {rank}_{key}\n")
        for key, each in sorted(messages, key=lambda pair: pair[1].start)
    )
    arrivals = (
        (each.end, f"{_END_LINK} {each.end!r} L 0 PTP r{each.target} {rank}_{key}\n")
        for key, each in messages
    )
    return [departures, arrivals]
