"""Show a binary's structure as a tree or as JSON."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any
lazy import json

from rankscope.binary.scopes import Inline, Loop, Range, Scope, Statement, join_ranges
from rankscope.binary.structure import Procedure, Structure
from rankscope.report.terminal import PLAIN, Palette


def tree(
    procedures: Iterable[Procedure], paint: Palette = PLAIN, ranges: bool = False
) -> Iterator[str]:
    """Yield the lines of the tree. With ``ranges``, each statement has its own."""
    ordered = sorted(
        procedures, key=lambda each: (not each.file, each.file or "", each.line or 0)
    )
    for file, group in groupby(ordered, key=lambda each: each.file):
        yield paint(file or "(no source file)", "bold")
        for procedure in group:
            place = f"line {procedure.line}, " if procedure.line else ""
            detail = paint(f"{place}entry {procedure.entry:#x}", "dim")
            yield f"  {paint(procedure.name, 'green')}  {detail}"
            yield from _scopes(procedure.unpack(), file, "    ", paint, ranges)


def _scopes(
    scopes: Sequence[Scope], file: str | None, margin: str, paint: Palette, ranges: bool
) -> Iterator[str]:
    inner = margin + "  "
    for is_statement, group in groupby(scopes, lambda each: each.kind == "statement"):
        if is_statement:
            for text in _statements(list(group), file, ranges):
                yield margin + paint(text, "dim")
            continue
        for scope in group:
            if isinstance(scope, Loop):
                yield margin + paint(_loop(scope), "yellow")
                yield from _scopes(scope.children, scope.file, inner, paint, ranges)
            elif isinstance(scope, Inline):
                call = f" at {_place(scope)}" if scope.line else ""
                yield f"{margin}inline {paint(scope.name, 'cyan')}{paint(call, 'dim')}"
                home = scope.callee_file
                yield from _scopes(scope.children, home, inner, paint, ranges)


def _statements(scopes: list[Scope], file: str | None, ranges: bool) -> Iterator[str]:
    for home, group in groupby(scopes, lambda each: each.file if each.line else None):
        statements = list(group)
        suffix = f" of {os.path.basename(home)}" if home and home != file else ""
        if ranges or not home:
            for each in statements:
                line = f"line {each.line}{suffix}" if home else "code"
                yield f"{line}  {_addresses(each.ranges)}"
        else:
            lines = list(dict.fromkeys(str(each.line) for each in statements))
            yield f"line{'s' * (len(lines) > 1)} {', '.join(lines)}{suffix}"


def _loop(loop: Loop) -> str:
    notes = ["irreducible"] if loop.irreducible else []
    if loop.vectorised:
        width = f"{loop.vector_bits}-bit" if loop.vector_bits else "scalable"
        notes.append(f"vectorised, {width}")
    if loop.copies > 1:
        notes.append(f"{loop.copies} machine loops")
    place = _place(loop) if loop.line else f"{loop.entry:#x}"
    return f"loop at {place}" + (f"  [{'; '.join(notes)}]" if notes else "")


def _place(scope: Scope) -> str:
    return f"{os.path.basename(scope.file or '?')}:{scope.line}"


def _addresses(ranges: list[Range]) -> str:
    return " ".join(f"{start:#x}-{end:#x}" for start, end in ranges)


def json_text(structure: Structure) -> Iterator[str]:
    """Yield one JSON object in pieces, so that it is never all in memory."""
    head = {
        "binary": structure.path,
        "build_id": structure.build_id,
        "machine": structure.machine,
        "has_debug_info": structure.has_debug_info,
        "warnings": structure.warnings,
    }
    yield json.dumps(head).removesuffix("}") + ', "procedures": ['
    for number, procedure in enumerate(structure.procedures):
        yield ",\n" if number else "\n"
        yield json.dumps(procedure_document(procedure), check_circular=False)
    yield "\n]}\n"


def procedure_document(procedure: Procedure) -> dict[str, object]:
    return {
        "name": procedure.name,
        "link_name": procedure.link_name,
        "parent": procedure.parent,
        "entry": procedure.entry,
        "file": procedure.file,
        "line": procedure.line,
        "ranges": procedure.ranges,
        "children": [_document(scope) for scope in procedure.unpack()],
    }


def _document(scope: Scope) -> dict[str, Any]:
    document: dict[str, Any] = {
        "kind": scope.kind,
        "file": scope.file,
        "line": scope.line,
    }
    if isinstance(scope, Statement):
        document["ranges"], document["children"] = scope.ranges, ()
        return document
    for detail in scope.__slots__:
        document[detail] = getattr(scope, detail)
    children = [_document(child) for child in scope.children]
    document["ranges"] = join_ranges([child["ranges"] for child in children])
    document["children"] = children
    return document
