"""The file that holds a capture: one JSON object, compressed with gzip.

``docs/profile.md`` describes its fields.
"""

import json
import os
import zlib
from typing import Any

from rankscope.errors import InputError, newer_format
from rankscope.files import StrPath, replacing
from rankscope.profile.capture import (
    KINDS,
    LOOP,
    NO_RANK,
    PARTIAL,
    PROCEDURE,
    Capture,
    Code,
    Host,
    Place,
    Scope,
    Source,
    Table,
)
from rankscope.ranks import MAX_RANKS

FORMAT = "rankscope profile"
VERSION = 1

_GZIP = 16 + zlib.MAX_WBITS
_LARGEST = 2 << 30  # bytes, once inflated
_MOST_SAMPLES = 1 << 30  # of a rank's main thread, and of its others


def write_capture(capture: Capture, path: StrPath) -> None:
    text = json.dumps(to_json(capture), separators=(",", ":"))
    with replacing(path) as draft, open(draft, "wb") as file:
        file.write(zlib.compress(text.encode(), 4, _GZIP))


def read_capture(path: StrPath) -> Capture:
    try:
        with open(path, "rb") as file:
            inflater = zlib.decompressobj(_GZIP)
            text = inflater.decompress(file.read(2))  # fails at once on other files
            packed = file.read()
        if int.from_bytes(packed[-4:], "little") <= _LARGEST:  # gzip ends with the size
            text += inflater.decompress(packed, _LARGEST)
        if not inflater.eof:
            raise _damaged("it is cut short, or larger than the limit of 2 GiB")
        return from_json(json.loads(text))
    except OSError as error:
        cause = f"cannot read the profile: {error.strerror}"
        raise InputError(cause, "Check the path.", os.fspath(path)) from None
    except zlib.error, ValueError, RecursionError:
        raise _foreign().at(os.fspath(path)) from None
    except InputError as error:
        raise error.at(os.fspath(path)) from None


def to_json(capture: Capture) -> dict[str, Any]:
    modules: Table[tuple[str, str]] = Table()
    scopes: Table[Scope] = Table()
    places: Table[Place] = Table()
    code = [
        (
            modules.number(each[:2]),
            each.address,
            places.number(capture.places[number]) if number in capture.places else None,
        )
        for number, each in enumerate(capture.code.values)
    ]
    return {
        "format": FORMAT,
        "version": VERSION,
        "rate": capture.rate,
        "command": capture.command,
        "hosts": [host._asdict() for host in capture.hosts],
        "warnings": capture.warnings,
        "modules": modules.values,
        "code": code,
        "nodes": capture.nodes.values,
        "counts": [
            (*threads, list(counts), list(counts.values()))
            for threads, counts in capture.counts.items()
        ],
        "calls": list(capture.calls.items()),
        "places": [(list(map(scopes.number, x)), bits) for x, bits in places.values],
        "scopes": scopes.values,
        "sources": {
            file: (list(source.lines.items()), source.is_newer)
            for file, source in capture.sources.items()
        },
    }


def from_json(document: Any) -> Capture:
    """Check all that later code relies on, so that it need not."""
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise _foreign()
    try:
        if document["version"] > VERSION:
            raise newer_format("profile", document["version"], VERSION)
        _require(0 < document["rate"] <= 1e9)
        capture = Capture(document["rate"])
        capture.command = _text(document["command"])
        capture.hosts = [_host(Host(**each)) for each in document["hosts"]]
        capture.warnings = list(map(_text, document["warnings"]))
        _read_code(document, capture)
        _read_paths(document, capture)
        for file, (lines, is_newer) in document["sources"].items():
            text = {_whole(number): _text(line) for number, line in lines}
            capture.sources[file] = Source(text, bool(is_newer))
    except ValueError, TypeError, LookupError, AttributeError:
        raise _damaged("its tables do not fit together") from None
    return capture


def _read_code(document: dict[str, Any], capture: Capture) -> None:
    modules = [(_text(path), _text(stamp)) for path, stamp in document["modules"]]
    scopes = [_scope(Scope(*each)) for each in document["scopes"]]
    places = [
        Place(tuple(scopes[_whole(x)] for x in numbers), tuple(map(_whole, bits)))
        for numbers, bits in document["places"]
    ]
    for place in places:
        kinds = [scope.kind for scope in place.scopes]
        _require(kinds[0] == PROCEDURE and kinds.count(LOOP) == len(place.vector_bits))
    for number, (module, address, place) in enumerate(document["code"]):
        code = Code(*modules[_whole(module)], _whole(address))
        _require(capture.code.number(code) == number)
        if place is not None:
            capture.places[number] = places[_whole(place)]


def _read_paths(document: dict[str, Any], capture: Capture) -> None:
    for number, (parent, code) in enumerate(document["nodes"]):
        _require(isinstance(parent, int) and PARTIAL <= parent < number)
        _require(_whole(code) < len(capture.code.values))
        _require(capture.nodes.number((parent, code)) == number)
    for node, name in document["calls"]:
        _require(_whole(node) < len(capture.nodes.values))
        capture.calls[node] = _text(name)
    for rank, is_main, nodes, counts in document["counts"]:
        _require(rank == NO_RANK or _whole(rank) < MAX_RANKS)
        _require(max(map(_whole, nodes), default=-1) < len(capture.nodes.values))
        _require(sum(map(_whole, counts)) < _MOST_SAMPLES and all(counts))
        counter = capture.counter(int(rank), bool(is_main))
        _require(not counter)
        counter.update(dict(zip(nodes, counts, strict=True)))


def _host(host: Host) -> Host:
    _require(all(map(_is_text, (host.name, host.method, host.refusal))))
    _require(0 <= host.seconds < 1e12 and 0 <= host.sampler_seconds < 1e12)
    _whole(host.lost)
    return host


def _scope(scope: Scope) -> Scope:
    _require(scope.kind in KINDS and _is_text(scope.name) and _is_text(scope.module))
    _require(scope.file is None or _is_text(scope.file))
    for number in scope.line, scope.offset:
        _whole(0 if number is None else number)
    return scope


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _text(value: str) -> str:
    _require(_is_text(value))
    return value


def _whole(value: int) -> int:
    if not isinstance(value, int) or not 0 <= value < 1 << 64:
        raise ValueError
    return value


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _foreign() -> InputError:
    remedy = "Give a folder from 'rankscope record', or a file from 'profile --save'."
    return InputError("this is not a profile, or it is damaged", remedy)


def _damaged(how: str) -> InputError:
    remedy = "Copy it again, or record the job again."
    return InputError(f"the profile is damaged: {how}", remedy)
