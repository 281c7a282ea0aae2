"""Read the text files that people write, and write files whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rankscope.errors import InputError

type StrPath = str | os.PathLike[str]

_PIECE = 1 << 20


def read_text(path: StrPath, what: str, limit: int = 256 << 20) -> str:
    """Return a UTF-8 file's text, with plain newlines and no byte-order mark.

    ``what`` names the file's role in errors, and ``limit`` is in bytes.
    """
    where = os.fspath(path)
    pieces: list[str] = []
    try:
        with open(path, encoding="utf-8-sig") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe
            # In pieces, since a read reserves all the memory that it may need.
            while size <= limit and (piece := file.read(_PIECE)):
                size = max(size, len(pieces) * _PIECE + len(piece))
                pieces.append(piece)
    except OSError as error:
        cause = f"cannot read the {what}: {error.strerror}"
        raise InputError(cause, "Check the path.", where) from None
    except UnicodeDecodeError:
        cause = f"the {what} is not UTF-8 text"
        raise InputError(cause, "Save it as UTF-8.", where) from None
    if size > limit:
        cause = f"the {what} is larger than the limit of {limit >> 20:,} MiB"
        raise InputError(cause, "Check that this is the right file.", where)
    return "".join(pieces)


@contextmanager
def replacing(path: StrPath) -> Iterator[str]:
    """Yield a path to write to, which replaces ``path`` only if the block succeeds."""
    if os.path.exists(path) and not os.path.isfile(path):
        yield os.fspath(path)  # a pipe or a device, such as /dev/stdout
        return
    target = os.path.realpath(path)
    draft = f"{target}.{os.urandom(4).hex()}.tmp"
    try:
        yield draft
        os.replace(draft, target)
    except OSError as error:
        if error.filename not in (None, draft):
            raise
        cause = f"cannot write the file: {error.strerror}"
        remedy = "Choose a folder that exists, is yours and has room."
        raise InputError(cause, remedy, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            os.unlink(draft)


def write_text(path: StrPath, text: str) -> None:
    with (
        replacing(path) as draft,
        open(draft, "w", encoding="utf-8", errors="backslashreplace") as file,
    ):
        file.write(text)
