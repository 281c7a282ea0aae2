"""Turn a launch command into one whose ranks, on every host, load the library.

The library goes into the environment of the whole command, where it stays inert until
a process calls MPI_Init.
"""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from rankscope.binary.elf import ET_DYN, ET_EXEC, ElfFile
from rankscope.binary.symbols import SymbolTable
from rankscope.errors import InputError, UsageError
from rankscope.record.build import preloaded_library
from rankscope.record.forwarding import (
    STREAMS_VARIABLE,
    mended_options,
    open_mpi_variables,
    prepended,
)

_PT_INTERP = 3
_LAUNCHERS = ("mpirun", "mpiexec", "orterun", "prterun", "srun")
_ASAN_OPTION = "verify_asan_link_order=0"


class Launch(NamedTuple):
    """A command that is ready to start."""

    command: list[str]
    environment: dict[str, str]
    warnings: list[str]


def prepare(
    command: Sequence[str],
    streams: str = "",
    environment: Mapping[str, str] = os.environ,
) -> Launch:
    """Preload the library into ``command``. Ranks record into ``streams``."""
    if not command:
        raise UsageError(
            "there is no command to launch",
            "Put it after two dashes, as in:  -- mpirun -n 4 ./solver",
        )
    if not shutil.which(command[0], path=environment.get("PATH")):
        raise InputError("command not found", "Check its name and PATH.", command[0])
    warnings = list(_check_linking(command))
    library = preloaded_library()
    variables = {
        **environment,
        **open_mpi_variables(command, environment, library),
        "LD_PRELOAD": prepended(str(library), environment.get("LD_PRELOAD")),
        # AddressSanitizer would abort, because its runtime is no longer loaded first.
        "ASAN_OPTIONS": prepended(_ASAN_OPTION, environment.get("ASAN_OPTIONS")),
        STREAMS_VARIABLE: streams,
    }
    return Launch(list(mended_options(command, library)), variables, warnings)


def _check_linking(command: Sequence[str]) -> Iterator[str]:
    """Refuse a program that holds its own MPI, and warn of one that may."""
    remedy = "Link it with MPI's shared library, without -static."
    for word in dict.fromkeys(command):
        path = shutil.which(word) or shutil.which(os.path.join(".", word))
        if not path or os.path.basename(word).startswith(_LAUNCHERS):
            continue
        try:
            with ElfFile(path) as program:
                is_static, holds_mpi = _linking_of(program)
        except InputError:
            continue  # a script
        if holds_mpi:
            cause = (
                "MPI is statically linked into this program, out of any preload's reach"
            )
            raise InputError(cause, remedy, word)
        if is_static:
            yield f"{word} is statically linked, so any MPI calls in it go unseen"


def _linking_of(program: ElfFile) -> tuple[bool, bool]:
    """Return whether a file is a static executable, and whether it has MPI inside."""
    if program.type not in (ET_EXEC, ET_DYN) or ".so" in os.path.basename(program.path):
        return False, False
    if all(segment.type != _PT_INTERP for segment in program.segments):
        return True, program.image.find(b"MPI_Init") >= 0
    names = filter(None, map(program.section, (".dynstr", ".strtab")))
    if all(b"PMPI_Init\0" not in program.contents(each) for each in names):
        return False, False  # without a search for its debug file
    return False, SymbolTable(program).find("PMPI_Init") is not None
