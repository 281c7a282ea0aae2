"""Stacks as JSON, which is also how a snapshot is saved (see docs/stacks.md)."""

import json
import os
from typing import Any

from rankscope.errors import InputError, newer_format
from rankscope.files import StrPath, read_text, write_text
from rankscope.live.model import MAIN_THREAD, Frame, StackClass, Stacks, Variable
from rankscope.live.problems import Problem
from rankscope.ranks import MAX_RANKS, RankSet

FORMAT, VERSION = "rankscope stacks", 1
_LARGEST = 1 << 30  # bytes
_NONE = type(None)


def to_json(stacks: Stacks) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "version": VERSION,
        "job": stacks.job,
        "size": stacks.size,
        "samples": stacks.samples,
        "classes": [_class_json(each) for each in stacks.classes],
        "threads": [_class_json(each) for each in stacks.threads],
        "missing": str(stacks.missing),
        "problems": [problem.to_json() for problem in stacks.problems],
    }


def _class_json(each: StackClass) -> dict[str, Any]:
    frames = [_frame_json(frame) for frame in each.frames]
    for index, is_argument, type_name, name, values in each.variables:
        frames[index].setdefault("arguments" if is_argument else "locals", []).append(
            {
                "name": name,
                "type": type_name,
                "values": [{"value": x, "ranks": str(on)} for x, on in values.items()],
            }
        )
    document = {"ranks": str(each.ranks), "frames": frames, "complete": each.complete}
    if each.motion:
        document["motion"] = each.motion
    if each.thread != MAIN_THREAD:
        document |= {"thread": each.thread, "idle": each.idle, "repeats": each.repeats}
    return document


def _frame_json(frame: Frame) -> dict[str, Any]:
    fields = frame._asdict()
    if frame.offset is None:
        del fields["offset"], fields["entry"]
    return fields


def dumps(stacks: Stacks) -> str:
    return json.dumps(to_json(stacks)) + "\n"


def save(stacks: Stacks, path: StrPath) -> None:
    write_text(path, dumps(stacks))


def load(path: StrPath) -> Stacks:
    """Read a snapshot that this or an earlier release has saved."""
    try:
        return from_json(read_document(path))
    except InputError as error:
        raise error.at(os.fspath(path)) from None


def read_document(path: StrPath) -> dict[str, Any]:
    """Return a snapshot's JSON, of which only the format and version are checked."""
    remedy = "Give a file from 'rankscope stacks --save'."
    try:
        document = json.loads(read_text(path, "snapshot", _LARGEST))
    except (ValueError, RecursionError) as error:
        cause = f"not a snapshot of stacks, or one that was cut short ({error})"
        raise InputError(cause, remedy) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError("not a snapshot of stacks", remedy)
    if (version := _field(document, "version", int)) > VERSION:
        raise newer_format("snapshot", version, VERSION)
    return document


def from_json(document: Any) -> Stacks:
    return Stacks(
        _field(document, "job", str),
        min(max(_field(document, "size", int), 0), MAX_RANKS),
        [_class(each) for each in _field(document, "classes", list)],
        [_class(each) for each in _field(document, "threads", list)],
        [_problem(each) for each in _field(document, "problems", list)],
        _field(document, "samples", int),
    )


def _field(record: Any, name: str, *types: type, default: Any = None) -> Any:
    value = record.get(name, default) if isinstance(record, dict) else ...
    if type(value) not in types:
        cause = f"the snapshot is damaged: a field {name!r} is missing or malformed"
        raise InputError(cause, "Save it again.")
    return value


def _ranks(record: Any) -> RankSet:
    return RankSet.parse(_field(record, "ranks", str))


def _class(record: Any) -> StackClass:
    frames = _field(record, "frames", list)
    variables = (
        Variable(
            index,
            kind == "arguments",
            _field(variable, "type", str),
            _field(variable, "name", str),
            {
                _field(x, "value", str): _ranks(x)
                for x in _field(variable, "values", list)
            },
        )
        for index, frame in enumerate(frames)
        for kind in ("arguments", "locals")
        for variable in _field(frame, kind, list, default=[])
    )
    return StackClass(
        _ranks(record),
        tuple(map(_frame, frames)),
        _field(record, "complete", bool),
        _field(record, "motion", str, _NONE),
        _field(record, "thread", int, _NONE, default=MAIN_THREAD),
        _field(record, "idle", bool, default=False),
        _field(record, "repeats", int, default=1),
        tuple(variables),
    )


def _frame(record: Any) -> Frame:
    return Frame(
        _field(record, "function", str, _NONE),
        _field(record, "file", str, _NONE),
        _field(record, "line", int, _NONE),
        _field(record, "module", str, _NONE),
        _field(record, "inlined", bool),
        _field(record, "offset", int, _NONE),
        _field(record, "entry", int, _NONE),
    )


def _problem(record: Any) -> Problem:
    hosts = tuple(map(str, _field(record, "hosts", list)))
    cause, remedy = _field(record, "cause", str), _field(record, "remedy", str)
    return Problem(_ranks(record), hosts, cause, remedy)
