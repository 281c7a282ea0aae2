"""Write a report of whatever the user has, in one of the formats."""

import os
from collections.abc import Iterable
from typing import NamedTuple, Unpack

from rankscope.errors import InputError, UsageError, suggest
from rankscope.files import StrPath, replacing
lazy from rankscope.predict.scenario import Options
lazy from rankscope.ranks import RankSet
lazy from rankscope.report.contents import Contents, Request, read_contents
lazy from rankscope.report.html.page import page
lazy from rankscope.report.timeline_formats import paje, perfetto
lazy from rankscope.sim.simulate import Progress

SUFFIXES = {"html": ".html", "perfetto": ".perfetto.json", "paje": ".paje"}
_FORMATS = {".json": "perfetto", ".paje": "paje", ".trace": "paje"}


class Written(NamedTuple):
    path: str
    warnings: list[str]


def write_report(
    source: StrPath,
    output: StrPath | None = None,
    *,
    format: str | None = None,
    detail: RankSet | None = None,
    window: tuple[float, float] | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Written:
    """Write a page of a recording, trace, snapshot or profile, or export a timeline.

    ``detail`` and ``window`` choose the timeline's ranks and seconds.

    >>> write_report("run.rec", "run.html", platform="cluster.xml")
    """
    format = format or _FORMATS.get(os.path.splitext(output or "")[1].lower(), "html")
    if format not in SUFFIXES:
        raise UsageError(f"unknown format {format!r}", suggest(format, list(SUFFIXES)))
    stem = os.path.splitext(os.path.basename(os.path.abspath(source)))[0]
    path = os.fspath(output or stem + SUFFIXES[format])
    if os.path.realpath(path) == os.path.realpath(source):
        raise UsageError(
            "the report would overwrite its input", "Name another with -o."
        )
    request = Request(options, format == "html", detail, window, progress)
    with replacing(path) as draft:
        contents = read_contents(os.fspath(source), request)
        pieces = _pieces(contents, format)
        with open(draft, "w", encoding="utf-8", errors="backslashreplace") as file:
            file.writelines(pieces)
    return Written(path, contents.warnings)


def _pieces(contents: Contents, format: str) -> Iterable[str]:
    if format == "html":
        return [page(contents)]
    if contents.timeline is None:
        cause = "there is no timeline: this holds no MPI calls to replay"
        remedy = "Give a trace, or a recording of an MPI job."
        raise InputError(cause, remedy, contents.path)

    return (paje if format == "paje" else perfetto)(contents.timeline)
