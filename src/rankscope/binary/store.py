"""The cache of recovered structure, keyed by the contents of the binary.

An entry appears whole or not at all, so any number of processes may write at once.
One that is damaged, or cannot be read or written, is simply done without.
"""

import hashlib
import marshal
import os
import sys
import zlib
from contextlib import suppress
from typing import Any

from rankscope.binary.elf import ElfFile
from rankscope.cache import cache_folder
from rankscope.errors import InputError
from rankscope.files import StrPath, replacing
from rankscope.version import __version__

_FORMAT = 1
_SIZE_LIMIT = 2 << 30  # bytes, beyond which the least recently used entries go
_SUFFIX = ".structure"


class Entry:
    """The place in a folder, by default the user's cache, for one result."""

    def __init__(self, elf: ElfFile, settings: object, folder: StrPath | None) -> None:
        versions = _FORMAT, __version__, sys.version_info[:2]
        digest = hashlib.sha256(repr((versions, settings)).encode())
        digest.update(elf.image)
        if elf.debug_file and elf.debug_file is not elf:
            digest.update(elf.debug_file.image)
        self._name = digest.hexdigest() + _SUFFIX
        self._chosen_folder = folder

    def _folder(self) -> StrPath:
        if self._chosen_folder is None:
            return cache_folder("structure")
        os.makedirs(self._chosen_folder, exist_ok=True)
        return self._chosen_folder

    def load(self) -> Any:
        """Return what was saved, or ``None``."""
        with suppress(OSError):
            path = os.path.join(self._folder(), self._name)
            with open(path, "rb") as file:
                checksum, contents = file.read(4), file.read()
            if contents and checksum == _checksum(contents):
                with suppress(OSError):
                    os.utime(path)
                return marshal.loads(contents)
        return None

    def save(self, value: Any) -> None:
        contents = marshal.dumps(value)
        with suppress(OSError, InputError):
            path = os.path.join(self._folder(), self._name)
            with replacing(path) as draft, open(draft, "wb") as file:
                file.write(_checksum(contents))
                file.write(contents)
            self._evict()

    def _evict(self) -> None:
        entries = [
            (each.stat().st_mtime, each.stat().st_size, each.path)
            for each in os.scandir(self._folder())
            if each.name.endswith(_SUFFIX)
        ]
        kept = 0
        for _, size, path in sorted(entries, reverse=True):
            kept += size
            if kept > _SIZE_LIMIT:
                os.unlink(path)


def _checksum(contents: bytes) -> bytes:
    return zlib.crc32(contents).to_bytes(4, "little")
