"""Turn a launch command into one whose ranks, on every host, load the library.

The library goes into the environment of the whole command, where it stays inert until
a process calls MPI_Init. Hydra and Slurm pass the environment on to other hosts.
Open MPI passes on only what it is told to.
"""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from rankscope.binary.elf import ET_DYN, ET_EXEC, ElfFile
from rankscope.binary.symbols import SymbolTable
from rankscope.errors import InputError, UsageError
from rankscope.files import write_text
from rankscope.record.build import preloaded_library

STREAMS_VARIABLE = "RANKSCOPE_STREAMS"

_PT_INTERP = 3
_LAUNCHERS = ("mpirun", "mpiexec", "orterun", "prterun", "srun")
_HYDRA_SETTERS = ("-env", "-genv", "--env", "--genv")
_HYDRA_LISTS = ("-envlist", "-genvlist")
_HYDRA_NOTHING = {"-envnone": "-envlist", "-genvnone": "-genvlist"}
_EXPORTED = ("LD_PRELOAD", "ASAN_OPTIONS", STREAMS_VARIABLE)
_OPEN_MPI_4_EXPORTS = "OMPI_MCA_mca_base_envar_file_prefix"
_OPEN_MPI_5_EXPORTS = "PMIX_MCA_pmdl_ompi_include_envars"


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
    added = {
        "LD_PRELOAD": (str(library), ":"),
        # AddressSanitizer would otherwise abort, because it is no longer loaded first.
        "ASAN_OPTIONS": ("verify_asan_link_order=0", ":"),
        _OPEN_MPI_4_EXPORTS: (str(_open_mpi_exports(library)), ","),
        _OPEN_MPI_5_EXPORTS: (",".join(["OMPI_*", "OPAL_*", *_EXPORTED]), ","),
    }
    variables = {**environment, STREAMS_VARIABLE: streams}
    for name, (value, separator) in added.items():
        variables[name] = _prepended(value, environment.get(name, ""), separator)
    return Launch(list(_rewritten(command, str(library))), variables, warnings)


def _prepended(ours: str, theirs: str, separator: str = ":") -> str:
    return f"{ours}{separator}{theirs}" if theirs else ours


def _open_mpi_exports(library: Path) -> Path:
    """Return a tuning file, which, unlike mca_base_env_list, tolerates -x."""
    path = library.with_name("exports.conf")
    if not path.exists():
        write_text(path, "".join(f"-x {name}\n" for name in _EXPORTED))
    return path


def _rewritten(command: Sequence[str], library: str) -> Iterator[str]:
    """Mend the options that would replace LD_PRELOAD, or keep it from the ranks."""
    exported = ",".join(_EXPORTED)
    is_under_srun = False
    for word, last, before_last in zip(
        command, ["", *command], ["", "", *command], strict=False
    ):
        is_under_srun |= os.path.basename(word) == "srun"
        name, _, value = word.partition("=")
        if name == "LD_PRELOAD" and word != name:
            yield f"{name}={_prepended(library, value)}"
        elif before_last in _HYDRA_SETTERS and last == "LD_PRELOAD":
            yield _prepended(library, word)
        elif last in _HYDRA_LISTS:
            yield f"{word},{exported}"
        elif word in _HYDRA_NOTHING:
            yield from (_HYDRA_NOTHING[word], exported)
        elif is_under_srun and name == "--export" and value:
            yield f"{name}={_slurm_exports(value, library)}"
        else:
            yield word


def _slurm_exports(exports: str, library: str) -> str:
    entries = [entry for entry in exports.split(",") if entry.upper() != "NONE"]
    named = {entry.partition("=")[0] for entry in entries}
    if "ALL" not in map(str.upper, named):
        entries += [name for name in _EXPORTED if name not in named]
    return ",".join(_rewritten(entries, library))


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
