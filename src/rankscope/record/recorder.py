"""Record a job: claim the folder, run the command, and close the recording."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rankscope.errors import RankscopeError
from rankscope.files import StrPath
from rankscope.record import folder
from rankscope.record.launch import RunningJob
from rankscope.record.preloading import prepare
lazy from rankscope.record.reader import read_streams
lazy from rankscope.record.sites import find_sources

NO_RANKS = (
    "no MPI calls were recorded: no process called MPI_Init in a shared library,"
    " or LD_PRELOAD did not reach the ranks"
)


class Recorded(NamedTuple):
    """How the job ended, and what its recording holds."""

    exit_status: int
    ranks: int
    calls: Counter[str]
    stream_bytes: int
    warnings: list[str]
    sites: Sequence[tuple[str, str, int]] = ()
    """The module, build-id and address of each call of MPI."""


def record(
    command: Sequence[str],
    path: StrPath,
    before: Callable[[], None] | None = None,
    beside: Callable[[RunningJob], None] | None = None,
) -> Recorded:
    """Run ``command`` and leave its recording in ``path``, which must be new or empty.

    ``before`` is called when the folder is there, just before the job starts.
    ``beside`` is called once it has started, and may run until it ends.
    """
    launch = prepare(command, streams=folder.streams_folder(path))
    folder.create_folder(path, list(command))
    if before:
        before()
    with RunningJob(launch) as job:
        if beside:
            beside(job)
    try:
        recorded = close_recording(path, job.status)
    except (RankscopeError, OSError) as error:
        warning = f"the recording could not be closed: {error}"
        recorded = Recorded(job.status, 0, Counter(), 0, [warning])
    return recorded._replace(warnings=[*launch.warnings, *recorded.warnings])


def close_recording(path: StrPath, exit_status: int) -> Recorded:
    """Store checksums and source lines, while the binaries are still those that ran."""
    contents = read_streams(path, keeps_actions=False)
    sources = find_sources(contents.tables.sites)
    closing = {
        "exit_status": exit_status,
        "checksums": [[rank, *each] for rank, each in contents.checksums.items()],
        "sites": [[*address, *source] for address, source in sources.items()],
    }
    warnings = contents.warnings if contents.streams else [NO_RANKS]
    try:
        folder.write_manifest(path, folder.read_manifest(path) | closing)
    except RankscopeError as error:
        warnings.append(f"source lines were not stored: {error.cause}")
    stream_bytes = sum(map(os.path.getsize, folder.stream_paths(path).values()))
    size = contents.tables.size
    return Recorded(
        exit_status, size, contents.calls, stream_bytes, warnings, [*sources]
    )
