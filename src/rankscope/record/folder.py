"""The folder that holds a recording: a manifest, and one stream of calls per rank."""

import os
from typing import Any
lazy import json

from rankscope.errors import InputError, newer_format
from rankscope.files import StrPath, read_text, write_text

FORMAT = "rankscope recording"
VERSION = 1
MANIFEST = "recording.json"
STREAMS = "ranks"
STREAM_SUFFIX = ".calls"


def is_recording(path: StrPath) -> bool:
    return os.path.isfile(os.path.join(path, MANIFEST))


def streams_folder(path: StrPath) -> str:
    return os.path.join(os.path.abspath(path), STREAMS)


def stream_paths(path: StrPath) -> dict[int, str]:
    """Return each rank's stream, in the order of the ranks."""
    folder = os.path.join(path, STREAMS)
    paths = {}
    for name in os.listdir(folder) if os.path.isdir(folder) else ():
        rank = name.removesuffix(STREAM_SUFFIX)
        if rank != name and rank.isdecimal():
            paths[int(rank)] = os.path.join(folder, name)
    return dict(sorted(paths.items()))


def create_folder(path: StrPath, command: list[str]) -> None:
    """Claim a folder that is new or empty. Of two jobs that try at once, one fails."""
    where = os.fspath(path)
    try:
        os.makedirs(path, exist_ok=True)
        if os.listdir(path):
            raise FileExistsError
        os.mkdir(streams_folder(path))
    except FileExistsError:
        found = "a recording" if is_recording(path) else "something"
        cause = f"there is already {found} here, and it is never overwritten"
        raise InputError(cause, "Remove it, or choose another name.", where) from None
    except OSError as error:
        cause = f"cannot make the recording's folder: {error.strerror}"
        remedy = "Choose a place that is yours, has room, and is shared by all hosts."
        raise InputError(cause, remedy, where) from None
    write_manifest(path, {"format": FORMAT, "version": VERSION, "command": command})


def write_manifest(path: StrPath, manifest: dict[str, Any]) -> None:
    write_text(os.path.join(path, MANIFEST), json.dumps(manifest) + "\n")


def read_manifest(path: StrPath) -> dict[str, Any]:
    if not is_recording(path):
        cause = f"not a recording: there is no {MANIFEST} here"
        remedy = "Make one with:  rankscope record -o DIR -- mpirun ..."
        raise InputError(cause, remedy, os.fspath(path))
    where = os.path.join(path, MANIFEST)
    try:
        manifest: dict[str, Any] = json.loads(read_text(where, "recording's manifest"))
        if manifest["format"] != FORMAT:
            raise ValueError
        if manifest["version"] > VERSION:
            raise newer_format("recording", manifest["version"], VERSION).at(where)
    except ValueError, TypeError, KeyError, RecursionError:
        raise damaged("it is not a recording's manifest").at(where) from None
    return manifest


def damaged(how: str) -> InputError:
    cause = f"the recording is damaged: {how}"
    return InputError(cause, "Copy it again, or record the job again.")
