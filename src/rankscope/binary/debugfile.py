"""Find a binary's separate debug file, by build-id or by debug link, as gdb does.

A candidate counts only if its build-id, or failing that its checksum, matches: the
debug file of another build would give wrong names.
"""

import os
import zlib
from collections.abc import Iterator

from rankscope.binary.elf import ElfFile, string_at
from rankscope.errors import InputError

SYSTEM_FOLDER = "/usr/lib/debug"


def debug_folders() -> list[str]:
    """Return the folders of ``RANKSCOPE_DEBUG_PATH``, then the system's."""
    chosen = os.environ.get("RANKSCOPE_DEBUG_PATH", "").split(":")
    return [*filter(None, chosen), SYSTEM_FOLDER]


def find_debug_file(binary: ElfFile) -> ElfFile | None:
    section = binary.section(".gnu_debuglink")
    link = binary.contents(section) if section else b""
    checksum = int.from_bytes(link[-4:], "little")
    for path in _candidates(binary, string_at(link, 0)):
        for root in dict.fromkeys((binary.root, "")):
            if found := _open_if_matching(root + path, binary.build_id, checksum):
                return found
    return None


def _candidates(binary: ElfFile, link: str) -> Iterator[str]:
    if build_id := binary.build_id:
        for folder in debug_folders():
            yield f"{folder}/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    if link:
        for path in os.path.realpath(binary.path), os.path.abspath(binary.path):
            home = os.path.dirname(path)
            yield f"{home}/{link}"
            yield f"{home}/.debug/{link}"
            for folder in debug_folders():
                yield f"{folder}{home}/{link}"


def _open_if_matching(path: str, build_id: str | None, checksum: int) -> ElfFile | None:
    try:
        candidate = ElfFile(path)
    except InputError:
        return None
    try:
        if candidate.has_dwarf and (
            candidate.build_id == build_id
            if build_id
            else zlib.crc32(candidate.image) == checksum
        ):
            return candidate
    except InputError:
        pass  # A damaged debug file is as good as none.
    candidate.close()
    return None
