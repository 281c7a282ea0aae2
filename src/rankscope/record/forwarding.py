"""Make each launcher carry the library's variables to the ranks, on every host.

Hydra and Slurm pass the whole environment on, unless an option says otherwise. Open MPI
passes on only what it is told to. It is told through variables of its own, which also
reach an mpirun inside a script, and which other launchers ignore.
"""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from rankscope.files import write_text

STREAMS_VARIABLE = "RANKSCOPE_STREAMS"
EXPORTED = ("LD_PRELOAD", "ASAN_OPTIONS", STREAMS_VARIABLE)

_HYDRA_SETTERS = ("-env", "-genv", "--env", "--genv")
_HYDRA_LISTS = ("-envlist", "-genvlist")
_HYDRA_NOTHING = {"-envnone": "-envlist", "-genvnone": "-genvlist"}

_ENV_LIST = "mca_base_env_list"
_TUNING_FILES = "OMPI_MCA_mca_base_envar_file_prefix"
_OPEN_MPI_5_EXPORTS = "PMIX_MCA_pmdl_ompi_include_envars"
_LONGEST_SCRIPT = 1 << 16


def prepended(ours: str, theirs: str | None, separator: str = ":") -> str:
    return f"{ours}{separator}{theirs}" if theirs else ours


def mended_options(command: Sequence[str], library: Path) -> Iterator[str]:
    """Mend the options that would replace LD_PRELOAD, or keep it from the ranks."""
    exported = ",".join(EXPORTED)
    is_under_srun = False
    for word, last, before_last in zip(
        command, ["", *command], ["", "", *command], strict=False
    ):
        is_under_srun |= os.path.basename(word) == "srun"
        name, _, value = word.partition("=")
        if name == "LD_PRELOAD" and word != name:
            yield f"{name}={prepended(str(library), value)}"
        elif before_last in _HYDRA_SETTERS and last == "LD_PRELOAD":
            yield prepended(str(library), word)
        elif last in _HYDRA_LISTS:
            yield f"{word},{exported}"
        elif word in _HYDRA_NOTHING:
            yield from (_HYDRA_NOTHING[word], exported)
        elif is_under_srun and name == "--export" and value:
            yield f"{name}={_slurm_exports(value, library)}"
        elif last == _ENV_LIST:
            yield _env_list(word, library)
        elif last in ("-tune", "--tune") and _is_open_mpi_4(command[0]):
            yield f"{word},{_tuning_file(library)}"
        else:
            yield word


def _slurm_exports(exports: str, library: Path) -> str:
    entries = [entry for entry in exports.split(",") if entry.upper() != "NONE"]
    named = {entry.partition("=")[0] for entry in entries}
    if "ALL" not in map(str.upper, named):
        entries += [name for name in EXPORTED if name not in named]
    return ",".join(mended_options(entries, library))


def open_mpi_variables(
    command: Sequence[str], environment: Mapping[str, str], library: Path
) -> dict[str, str]:
    """Return the variables that make Open MPI export ours.

    Version 4 takes either -x, which may be in a tuning file, or mca_base_env_list. It
    refuses to start with both, so we must join whichever the user or the site has.
    """
    patterns = environment.get(_OPEN_MPI_5_EXPORTS, "OMPI_*,OPAL_*")
    variables = {_OPEN_MPI_5_EXPORTS: prepended(",".join(EXPORTED), patterns, ",")}
    if (listed := _configured_env_list(command, environment)) is not None:
        variables[f"OMPI_MCA_{_ENV_LIST}"] = _env_list(listed, library)
    elif not any(_ENV_LIST in word or _ENV_LIST in _text_of(word) for word in command):
        theirs = environment.get(_TUNING_FILES)
        variables[_TUNING_FILES] = prepended(_tuning_file(library), theirs, ",")
    return variables


def _env_list(theirs: str, library: Path) -> str:
    entries = mended_options(list(filter(None, theirs.split(";"))), library)
    return ";".join([*EXPORTED, *entries])


def _tuning_file(library: Path) -> str:
    path = library.with_name("exports.conf")
    if not path.exists():
        write_text(path, "".join(f"-x {name}\n" for name in EXPORTED))
    return str(path)


def _is_open_mpi_4(launcher: str) -> bool:
    return os.path.realpath(shutil.which(launcher) or launcher).endswith("/orterun")


def _configured_env_list(
    command: Sequence[str], environment: Mapping[str, str]
) -> str | None:
    """Look where Open MPI would: the environment, the user's file, then the site's."""
    if (listed := environment.get(f"OMPI_MCA_{_ENV_LIST}")) is not None:
        return listed
    launchers = filter(None, map(shutil.which, (command[0], "mpirun")))
    folders = [Path(path).resolve().parent.parent / "etc" for path in launchers]
    for path in (
        *environment.get("OMPI_MCA_mca_base_param_files", "").split(","),
        f"{environment.get('HOME')}/.openmpi/mca-params.conf",
        *(f"{folder}/openmpi-mca-params.conf" for folder in folders),
        "/etc/openmpi/openmpi-mca-params.conf",
    ):
        if setting := re.search(rf"(?m)^\s*{_ENV_LIST}\s*=(.*)", _text_of(path)):
            return setting[1].strip().strip('"')
    return None


def _text_of(path: str) -> str:
    """Return the start of a script or a settings file, and nothing for other words."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                start = file.read(_LONGEST_SCRIPT)
            return "" if b"\0" in start else os.fsdecode(start)
    return ""
