"""A profile for other programs: JSON, folded stacks, speedscope and pprof."""

import json
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from rankscope.profile import costs
from rankscope.profile.annotation import AnnotatedFile
from rankscope.profile.call_paths import CallPath
from rankscope.profile.capture import LOOP, STATEMENT, Scope, Table
from rankscope.profile.model import Profile
from rankscope.profile.regions import Region, imbalances, regions
from rankscope.profile.trees import Node, hot_path, top_down
from rankscope.report.scopes import Wording
from rankscope.report.terminal import printable
from rankscope.report.tree import Visit
from rankscope.version import __version__

type Record = dict[str, Any]


def profile_json(profile: Profile) -> Record:
    """Return the totals, the flat rows and all that the summary shows."""
    capture, found = profile.capture, regions(profile)
    return {
        "samples": profile.samples,
        "complete_stacks": profile.complete_stacks,
        "lost": profile.lost,
        "method": "+".join(sorted({host.method for host in capture.hosts})),
        "rate": capture.rate,
        "cpu_seconds": profile.seconds,
        "ranks": str(profile.ranks),
        "command": capture.command,
        "hosts": [host._asdict() for host in capture.hosts],
        "warnings": profile.warnings,
        "hot_path": [_node_record(node) for node in hot_path(top_down(profile))],
        "loops": [_region_record(each) for each in found if each.row.kind == LOOP],
        "mpi": [_region_record(each) for each in found if each.is_mpi_call],
        "imbalance": [
            _region_record(region)
            | {"ranks": str(ranks), "mean": mean, "maximum": most}
            for region, ranks, mean, most in imbalances(profile, found)
        ],
        "flat": [row._asdict() for row in profile.flat()],
    }


def _region_record(region: Region) -> Record:
    row, site = region.row, region.site
    record = {"kind": row.kind, "name": row.name, "share": row.exclusive}
    if region.is_mpi_call:
        file, line, caller = (site.file, site.line, site.name) if site else (None,) * 3
        return record | {"kind": "mpi", "file": file, "line": line, "caller": caller}
    return record | {"file": row.file, "line": row.line, "vectorised": row.vectorised}


def _node_record(node: Node) -> Record:
    file, line = (node.call.file, node.call.line) if node.call else (None, None)
    return node.row._asdict() | {"call_file": file, "call_line": line}


def tree_records(visits: Iterable[Visit[Node]]) -> list[Record]:
    """Return a tree's nodes, each after its parent and one deeper."""
    return [{"depth": visit.depth} | _node_record(visit.node) for visit in visits]


def source_records(files: Iterable[AnnotatedFile]) -> list[Record]:
    return [
        {"file": each.file, "line": number, "inclusive": inclusive}
        | {"exclusive": exclusive, "loop": loop and loop.inclusive, "text": text}
        for each in files
        for number, text, inclusive, exclusive, loop in each.lines
    ]


def _frames(profile: Profile, path: CallPath) -> Iterator[tuple[Scope, int]]:
    """Yield the functions and loops of a path, each with the line that it is at."""
    scopes = [profile.scopes[number] for number in path.scopes]
    for scope, inner in zip(scopes, [*scopes[1:], None], strict=True):
        if scope.kind != STATEMENT:
            is_within = inner and inner.kind in (STATEMENT, LOOP)
            at = inner if inner and is_within and inner.file == scope.file else scope
            yield scope, at.line or 0


def _label(words: Wording, scope: Scope) -> str:
    return words.alone(scope) if scope.kind == LOOP else scope.name


def _stacks(profile: Profile) -> dict[tuple[Scope, ...], int]:
    return profile.tallies(lambda path: [tuple(x for x, _ in _frames(profile, path))])


def folded(profile: Profile) -> str:
    """Return a line for each stack with its samples, for flame graphs."""
    words = Wording(profile.scopes, brief=False)
    counts: Counter[str] = Counter()
    for stack, tally in _stacks(profile).items():
        names = (printable(_label(words, x)).replace(";", ":") for x in stack)
        counts[";".join(names)] += costs.total(tally)
    return "".join(f"{stack} {count}\n" for stack, count in sorted(counts.items()))


def speedscope(profile: Profile) -> str:
    """Return speedscope's own format: all ranks together, and then each."""
    words = Wording(profile.scopes, brief=False)
    frames: Table[Scope] = Table()
    views: dict[str, list[tuple[list[int], float]]] = {"all ranks": []}
    views |= {f"rank {x}": [] for x in profile.ranks if len(profile.ranks) > 1}
    for scopes, tally in _stacks(profile).items():
        stack = list(map(frames.number, scopes))
        views["all ranks"].append((stack, costs.total(tally) / profile.capture.rate))
        for rank, seconds in profile.scale.seconds(tally).items():
            if seconds and len(views) > 1:
                views[f"rank {rank}"].append((stack, seconds))
    document = {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "exporter": f"rankscope@{__version__}",
        "name": profile.capture.command,
        "shared": {
            "frames": [
                {"name": _label(words, x)}
                | ({"file": x.file, "line": x.line} if x.file and x.line else {})
                for x in frames.values
            ]
        },
        "profiles": [
            {
                "type": "sampled",
                "name": name,
                "unit": "seconds",
                "startValue": 0,
                "endValue": sum(seconds for _, seconds in samples),
                "samples": [stack for stack, _ in samples],
                "weights": [seconds for _, seconds in samples],
            }
            for name, samples in views.items()
        ],
    }
    return json.dumps(document) + "\n"


def pprof(profile: Profile) -> bytes:
    """Return a gzipped ``perftools.profiles.Profile``, with the label ``rank``.

    The numbers of the fields are those in pprof's ``profile.proto``.
    """
    words = Wording(profile.scopes, brief=False)
    strings: Table[str] = Table()
    functions: Table[Scope] = Table()
    locations: Table[tuple[int, int]] = Table()
    text, period = strings.number, round(1e9 / profile.capture.rate)
    text("")
    cpu_time = _message({1: text("cpu"), 2: text("nanoseconds")})
    fields = [(1, _message({1: text("samples"), 2: text("count")})), (1, cpu_time)]
    for path in profile.paths:
        stack = [
            locations.number((functions.number(scope) + 1, line)) + 1
            for scope, line in _frames(profile, path)
        ]
        leaf_first = b"".join(map(_varint, reversed(stack)))
        lanes = profile.scale.lanes(path.tally)
        for rank, count in zip(profile.scale.ranks, lanes, strict=True):
            if count:
                values = _varint(count) + _varint(count * period)
                # pprof drops a number that is 0 and has no unit.
                label = _message({1: text("rank"), 3: rank, 4: text("count")})
                fields.append((2, _message({1: leaf_first, 2: values, 3: label})))
    # One mapping, which says that functions, files and lines need not be looked up.
    fields.append((3, _message({1: 1, 7: True, 8: True, 9: True, 10: True})))
    for number, (function, line) in enumerate(locations.values, 1):
        at = _message({1: function, 2: line})
        fields.append((4, _message({1: number, 2: 1, 4: at})))
    for number, scope in enumerate(functions.values, 1):
        name, file = text(_label(words, scope)), text(scope.file or "")
        fields.append((5, _message({1: number, 2: name, 4: file, 5: scope.line or 0})))
    fields += [(6, each.encode(errors="backslashreplace")) for each in strings.values]
    body = b"".join(_message({number: value}) for number, value in fields)
    body += _message({11: cpu_time, 12: period})
    return zlib.compress(body, wbits=16 + zlib.MAX_WBITS)


def _message(fields: dict[int, int | bytes]) -> bytes:
    """Encode whole numbers and byte strings as protocol buffers do."""
    return b"".join(
        _varint(number << 3) + _varint(value)
        if isinstance(value, int)
        else _varint(number << 3 | 2) + _varint(len(value)) + value
        for number, value in fields.items()
    )


def _varint(value: int) -> bytes:
    groups = bytearray()
    while value > 0x7F:
        groups.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*groups, value])
