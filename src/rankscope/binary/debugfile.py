"""Find a binary's separate debug file, by build-id or by debug link, as gdb does.

A candidate counts only if its build-id, or failing that its checksum, matches: the
debug file of another build would give wrong names.
"""

import os
import zlib
from collections.abc import Iterable, Iterator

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
    paths = _candidates(binary, string_at(link, 0))
    return _first_matching(paths, binary.root, binary.build_id, checksum)


def find_shared_file(debug_file: ElfFile, root: str) -> ElfFile | None:
    """Return the file into which dwz moved what several debug files have in common."""
    section = debug_file.section(".gnu_debugaltlink")
    name, _, digest = (debug_file.contents(section) if section else b"").partition(
        b"\0"
    )
    link, build_id = os.fsdecode(name), digest.hex()
    home = os.path.dirname(os.path.realpath(debug_file.path))
    paths = [os.path.join(home, link), *_by_build_id(build_id)]
    paths += [folder + link.removeprefix(SYSTEM_FOLDER) for folder in debug_folders()]
    return _first_matching(paths, root, build_id, 0)


def _first_matching(
    paths: Iterable[str], root: str, build_id: str | None, checksum: int
) -> ElfFile | None:
    for path in paths:
        for prefix in dict.fromkeys((root, "")):
            if found := _open_if_matching(prefix + path, build_id, checksum):
                return found
    return None


def _by_build_id(build_id: str) -> Iterator[str]:
    for folder in debug_folders():
        yield f"{folder}/.build-id/{build_id[:2]}/{build_id[2:]}.debug"


def _candidates(binary: ElfFile, link: str) -> Iterator[str]:
    if binary.build_id:
        yield from _by_build_id(binary.build_id)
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
        if (candidate.has_dwarf or candidate.section(".debug_str")) and (
            candidate.build_id == build_id
            if build_id
            else zlib.crc32(candidate.image) == checksum
        ):
            return candidate
    except InputError:
        pass  # A damaged debug file is as good as none.
    candidate.close()
    return None
