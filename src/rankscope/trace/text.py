"""Read SimGrid's time-independent traces, in any of their dialects."""

import os

from rankscope.errors import InputError, suggest
from rankscope.files import StrPath
from rankscope.ranks import RankSet
from rankscope.trace.arguments import CollectiveReader
from rankscope.trace.collective import Collective
from rankscope.trace.dialects import CURRENT, DIALECTS, LEGACY, PIDS, Dialect
from rankscope.trace.evidence import Evidence, WrongDialect
from rankscope.trace.model import Site, Trace
from rankscope.trace.parser import ACTION_NAMES, Parser, RankText, resolve_collectives
from rankscope.trace.slots import assign_slots, count_waits_to_come
from rankscope.trace.sources import TraceFile, find_files, find_listed
from rankscope.units import counted


def read_text_trace(path: StrPath, dialect: str | None = None) -> Trace:
    """Read a merged trace, a folder of files or a list of files, gzipped or not.

    Without ``dialect``, the trace's own lines decide it.
    """
    if dialect is not None and dialect not in DIALECTS:
        raise InputError(f"unknown dialect {dialect!r}", suggest(dialect, [*DIALECTS]))
    chosen = None if dialect is None else DIALECTS[dialect]
    files = find_files(os.fspath(path))
    parser, found = _parse(files, chosen)
    texts = _in_rank_order(parser, files, os.fspath(path))
    reader = CollectiveReader(len(texts), found, chosen is not None)
    collectives = _read_collectives(parser, texts, reader)

    paths = [text.path for text in texts]
    warnings = []
    if parser.foreign_count:
        lines = counted(parser.foreign_count, "line")
        warnings.append(f"skipped {lines} found in the file of another rank")
    trace = Trace(
        programs=[text.program for text in texts],
        collectives=collectives,
        communicators=[range(len(texts))],
        locate=lambda rank, line: Site(paths[rank], line),
        remarks=parser.remarks,
        warnings=warnings,
        line_count=parser.line_count,
    )
    _link_requests(
        texts, [CURRENT, PIDS] if found is CURRENT and not chosen else [found]
    )
    return trace


def is_description(path: str) -> bool:
    """Tell SimGrid's ``replay_multiple`` file by the trace on its first line."""
    if not os.path.isfile(path):
        return False
    _, line = next(TraceFile(path).lines(), (0, b""))
    fields = os.fsdecode(line).split()
    if len(fields) < 4 or not fields[2].isdecimal() or fields[1] in ACTION_NAMES:
        return False
    return find_listed(fields[1], path) is not None or "." in fields[1]


def _parse(files: list[TraceFile], chosen: Dialect | None) -> tuple[Parser, Dialect]:
    evidence = Evidence(chosen)

    def parse_as(dialect: Dialect) -> tuple[Parser, Dialect]:
        parser = Parser(dialect, evidence)
        for file in files:
            parser.read(file)
        evidence.refuse_ambiguity()
        return parser, dialect

    try:
        return parse_as(chosen or CURRENT)
    except WrongDialect:
        return parse_as(LEGACY)


def _in_rank_order(parser: Parser, files: list[TraceFile], path: str) -> list[RankText]:
    is_list = files[0].rank is not None
    size = len(files) if is_list else max(parser.ranks, default=0) + 1
    if len(parser.ranks) < size:
        missing = RankSet.world(size) - RankSet(parser.ranks)
        remedy = "Every rank needs at least one line, such as init."
        if is_list:
            path = files[missing.lowest].path
            remedy = "List the files in order of rank, and check that none is empty."
        raise InputError(f"there are no actions for {missing.phrase()}", remedy, path)
    return [parser.ranks[rank] for rank in range(size)]


def _read_collectives(
    parser: Parser, texts: list[RankText], reader: CollectiveReader
) -> list[Collective]:
    indexes: dict[Collective, int] = {}
    calls = []
    for text, default_type, where in parser.collective_lines:
        try:
            call, flops = reader.read(text, default_type)
        except InputError as error:
            raise error.at(where) from None
        calls.append((indexes.setdefault(call, len(indexes)), flops))
    for rank_text in texts:
        resolve_collectives(rank_text.program, calls)
    return list(indexes)


def _link_requests(texts: list[RankText], candidates: list[Dialect]) -> None:
    """Use the first dialect under which every wait finds a request."""
    waiting = [(rank, text) for rank, text in enumerate(texts) if text.names_requests]
    orphans = []
    for dialect in candidates:
        for rank, text in waiting:
            orphan = assign_slots(
                text.program,
                rank,
                dialect.has_tags,
                dialect.waits_name_pids,
                not dialect.waits_only_for_receives,
            )
            if orphan is not None:
                orphans.append(f"{text.path}:{text.program[orphan].site}")
                break
        else:
            for _, text in waiting:
                count_waits_to_come(text.program)
            return
    remedy = "Name an earlier isend or irecv by its sender, its receiver and its tag."
    if not candidates[0].has_tags:
        remedy = "Remove the line, or add the Isend or Irecv that it waits for."
    raise InputError("no open request fits this line", remedy, orphans[0])
