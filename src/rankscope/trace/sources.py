"""Find the files of a text trace, and read them in whole lines."""

import io
import os
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple
lazy import gzip
lazy import zlib

from rankscope.errors import InputError
from rankscope.trace.model import MAX_TRACE_RANKS

MAX_LINE = 16 << 20
_BLOCK = 64 << 10
_GZIP_MAGIC = b"\x1f\x8b"
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class TraceFile(NamedTuple):
    path: str
    rank: int | None = None  # the only rank to take from it, if a list says so
    content: bytes | None = None  # of a pipe, which cannot be read twice

    def blocks(self) -> Iterator[bytes]:
        """Yield the text in pieces that each end with the end of a line."""
        try:
            with self._open() as stream:
                start = stream.read(_BLOCK)
                if start.startswith(_GZIP_MAGIC):
                    stream.seek(0)
                    yield from self._inflated(stream)
                else:
                    yield from self._cut(start, stream)
        except OSError as error:
            cause = f"cannot read the trace: {error.strerror}"
            raise InputError(cause, "Check the path.", self.path) from None

    def _open(self) -> BinaryIO:
        if self.content is not None:
            return io.BytesIO(self.content)
        return open(self.path, "rb", buffering=0)

    def _inflated(self, stream: BinaryIO) -> Iterator[bytes]:
        try:
            with gzip.open(stream) as text:
                yield from self._cut(text.read(_BLOCK), text)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            cause = f"the compressed trace is damaged: {error}"
            raise InputError(cause, "Copy or compress it again.", self.path) from None

    def _cut(
        self, text: bytes, stream: BinaryIO | io.BufferedIOBase
    ) -> Iterator[bytes]:
        if b"\0" in text:
            remedy = "Give a SimGrid trace as plain UTF-8 text, gzipped or not."
            raise InputError("this is not a text trace", remedy, self.path)
        text = text.removeprefix(_BYTE_ORDER_MARK)
        while more := stream.read(max(_BLOCK, len(text))):
            end = text.rfind(b"\n") + 1 or text.rfind(b"\r", 0, -1) + 1
            if end:
                yield text[:end]
            elif len(text) > MAX_LINE:
                cause = f"a line is longer than the limit of {MAX_LINE >> 20} MiB"
                raise InputError(cause, "Write one action per line.", self.path)
            text = text[end:] + more
        yield text if text.endswith(b"\n") else text + b"\n"

    def lines(self) -> Iterator[tuple[int, bytes]]:
        """Yield the lines that are neither blank nor comments, with their numbers."""
        lines = (line for block in self.blocks() for line in block.splitlines())
        for number, line in enumerate(map(bytes.strip, lines), 1):
            if line and not line.startswith(b"#"):
                yield number, line

    def holds_actions(self) -> bool:
        """Tell by the first line, which has a rank and a name."""
        for _, line in self.lines():
            fields = line.split(maxsplit=2)
            is_action = len(fields) > 1 and fields[0].lstrip(b"-").isdigit()
            return is_action and not find_listed(os.fsdecode(line), self.path)
        return False


def find_files(path: str) -> list[TraceFile]:
    """Return the files of a merged trace, a folder, or a list of files."""
    if os.path.isdir(path):
        return _in_folder(path)
    file = TraceFile(path)
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "rb") as pipe:
            file = TraceFile(path, content=pipe.read())
    return [file] if file.holds_actions() else _in_list(file)


def _in_folder(folder: str) -> list[TraceFile]:
    files = []
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith((".", "#")) or entry.name.endswith("~"):
            continue  # an editor's or a file manager's own
        # A numbered file is a rank's, even if it is damaged: skipping it would
        # silently change the number of ranks.
        is_numbered = any(map(str.isdigit, entry.name))
        if entry.is_file() and (is_numbered or _is_trace(entry.path)):
            files.append(TraceFile(entry.path))
    if not files:
        remedy = "Name the folder that holds the ranks' files, or the list of them."
        raise InputError("there is no trace file in this folder", remedy, folder)
    return files


def _is_trace(path: str) -> bool:
    try:
        return TraceFile(path).holds_actions()
    except InputError:
        return False


def find_listed(name: str, list_path: str) -> str | None:
    """Find a file that a list names: beside the list, or in the working folder."""
    beside = os.path.join(os.path.dirname(list_path), name)
    for path in (beside, name, f"{beside}.gz", f"{name}.gz"):
        if os.path.exists(path):
            return path
    return None


def _in_list(listing: TraceFile) -> list[TraceFile]:
    paths: list[str] = []
    for number, line in listing.lines():
        name = os.fsdecode(line)
        path = find_listed(name, listing.path)
        if path is None:
            raise InputError(
                f"cannot find {name[:200]!r}, the file of rank {len(paths)}",
                "Paths in a list are relative to the list, or to the working folder.\n"
                "In a merged trace, each line starts with a rank and an action.",
                f"{listing.path}:{number}",
            )
        if len(paths) == MAX_TRACE_RANKS:
            cause = f"the list is past the limit of {MAX_TRACE_RANKS:,} ranks"
            raise InputError(cause, "Replay a smaller run.", f"{listing.path}:{number}")
        paths.append(path)
    if not paths:
        remedy = "Give a trace, or a list with one trace file per line."
        raise InputError("the file is empty", remedy, listing.path)
    if len(paths) == 1:
        return [TraceFile(paths[0])]
    return [TraceFile(path, rank) for rank, path in enumerate(paths)]
