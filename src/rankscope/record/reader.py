"""Read a recording: as a trace to replay, or only to say what it holds."""

import functools
import os
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from rankscope.errors import InputError
from rankscope.files import StrPath
from rankscope.ranks import RankSet
from rankscope.record import folder
from rankscope.record.decoder import Decoder, Header, Stream
from rankscope.record.shortfalls import describe_cuts, describe_omissions
from rankscope.record.sites import Address, Source, describe, find_sources
from rankscope.record.tables import RawSite, Tables
from rankscope.trace.model import MAX_TRACE_RANKS, Site, Trace
from rankscope.trace.program import Program


class Contents(NamedTuple):
    """The decoded streams of a recording."""

    tables: Tables
    headers: dict[int, Header]
    streams: dict[int, Stream]
    checksums: dict[int, tuple[int, int]]  # the size and CRC-32 of each whole stream
    strays: RankSet  # ranks of some other job, which are left out

    @property
    def calls(self) -> Counter[str]:
        """How often each MPI call was recorded, over all ranks."""
        return sum((stream.calls for stream in self.streams.values()), Counter())

    @property
    def measured_time(self) -> float | None:
        """The longest time from MPI_Init to MPI_Finalize, if every rank got there."""
        times = [each.elapsed for each in self.streams.values()]
        whole = [time for time in times if time is not None]
        return max(whole) if whole and len(whole) == self.tables.size else None

    @property
    def warnings(self) -> list[str]:
        return [
            *describe_cuts(self.tables.size, self.streams, self.strays),
            *describe_omissions(self.streams.values()),
        ]


def read_recording(path: StrPath) -> Trace:
    """Return the trace that a recording holds, up to the cut if it has one."""
    manifest = folder.read_manifest(path)
    contents = read_streams(path)
    if not contents.streams:
        raise InputError(
            "the recording holds no MPI calls",
            "Record a program that calls MPI_Init and links MPI dynamically.",
            os.fspath(path),
        )
    if contents.tables.size > MAX_TRACE_RANKS:
        cause = f"the recording is past the limit of {MAX_TRACE_RANKS:,} ranks"
        raise InputError(cause, "Replay a smaller run.", os.fspath(path))
    _compare_checksums(path, manifest, contents)
    tables, streams = contents.tables, contents.streams
    programs = [
        streams[rank].program if rank in streams else Program()
        for rank in range(tables.size)
    ]
    return Trace(
        programs,
        list(tables.collectives),
        tables.communicators,
        _locator(list(tables.sites), _stored_sources(path, manifest)),
        warnings=contents.warnings,
        is_timed=True,
        measured_time=contents.measured_time,
        is_cut=contents.measured_time is None,
    )


def read_streams(path: StrPath, keeps_actions: bool = True) -> Contents:
    """Decode every rank's stream. The lowest rank says how large the job is."""
    tables = Tables(0)
    headers, streams, checksums, strays = {}, {}, {}, []
    for rank, stream_path in folder.stream_paths(path).items():
        try:
            with open(stream_path, "rb") as file:
                data = file.read()
            decoder = Decoder(data)
            if decoder.header.rank != rank:
                raise folder.damaged(
                    f"this is the stream of rank {decoder.header.rank}"
                )
            if not tables.size:
                tables = Tables(decoder.header.size)
            if decoder.header.size != tables.size:
                strays.append(rank)
                continue
            headers[rank] = decoder.header
            streams[rank] = decoder.decode(tables, keeps_actions)
        except EOFError:
            continue  # the rank died, or the disk filled, before it wrote anything
        except InputError as error:
            raise error.at(stream_path) from None
        if streams[rank].elapsed is not None:
            checksums[rank] = len(data), zlib.crc32(data)
    return Contents(tables, headers, streams, checksums, RankSet(strays))


@contextmanager
def _reading_manifest(path: StrPath) -> Iterator[None]:
    try:
        yield
    except TypeError, ValueError, OverflowError:
        where = os.path.join(path, folder.MANIFEST)
        raise folder.damaged("an entry has the wrong form").at(where) from None


def _compare_checksums(
    path: StrPath, manifest: dict[str, Any], contents: Contents
) -> None:
    """A stream may have been cut short since it was closed, but not changed."""
    paths = folder.stream_paths(path)
    with _reading_manifest(path):
        for rank, size, checksum in manifest.get("checksums", ()):
            is_whole = rank in paths and os.path.getsize(paths[rank]) >= size
            if is_whole and contents.checksums.get(rank) != (size, checksum):
                raise folder.damaged("its checksum is wrong").at(paths[rank])


def _stored_sources(
    path: StrPath, manifest: dict[str, Any]
) -> dict[Address, Source] | None:
    """Return None if the recording was never closed."""
    if "sites" not in manifest:
        return None
    with _reading_manifest(path):
        return {
            (module, build_id, address): (
                file and str(file),
                line and int(line),
                function and str(function),
            )
            for module, build_id, address, file, line, function in manifest["sites"]
        }


def _locator(
    sites: list[RawSite], stored: dict[Address, Source] | None
) -> Callable[[int, int], Site]:
    sources = functools.cache(lambda: find_sources(sites) if stored is None else stored)
    return lambda _rank, index: describe(sites[index], sources())
