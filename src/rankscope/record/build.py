"""Compile the preloaded library on first use, and keep it in the user's cache."""

import hashlib
import os
import shlex
import shutil
import subprocess
from pathlib import Path
lazy import tempfile
lazy from concurrent.futures import ThreadPoolExecutor

from rankscope.cache import cache_folder
from rankscope.errors import UnavailableError
lazy from rankscope.record.generate import entry_point_source, frequent_entry_points

LIBRARY_NAME = "librankscope.so"
CORE = Path(__file__).with_name("preload")

_COMPILERS = ("cc", "gcc", "clang")
_FLAGS = ("-std=gnu11", "-D_GNU_SOURCE", "-fPIC", "-fvisibility=hidden", f"-I{CORE}")


def preloaded_library() -> Path:
    """Return the library's path. One build serves every MPI on this kind of machine."""
    library = cache_folder("preload") / _fingerprint() / LIBRARY_NAME
    if any(separator in str(library) for separator in " :,"):
        raise UnavailableError(
            "a preloaded library's path cannot hold a space, a colon or a comma",
            "Set XDG_CACHE_HOME to a folder without one, which all hosts share.",
            str(library),
        )
    if not library.exists():
        build_library(library)
    return library


def _fingerprint() -> str:
    """Tell builds apart, for clusters whose machines differ but share a home."""
    machine = f"{os.uname().machine} {os.confstr('CS_GNU_LIBC_VERSION')}"
    digest = hashlib.sha256(machine.encode())
    recipe = [CORE.with_name(name) for name in ("build.py", "calls.py", "generate.py")]
    for source in [*recipe, *sorted(CORE.glob("*.[ch]"))]:
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


def find_compiler() -> list[str]:
    """Return the command of the C compiler: ``$CC``, or the usual names."""
    for candidate in (os.environ.get("CC", ""), *_COMPILERS):
        command = shlex.split(candidate)
        # An MPI's compiler would link that MPI into every process of the job.
        if command and shutil.which(command[0]) and not _wraps_mpi(command[0]):
            return command
    raise UnavailableError(
        "no C compiler was found, and the preloaded library is compiled on first use",
        "Install gcc or clang, load its module, or name one in CC.",
    )


def _wraps_mpi(compiler: str) -> bool:
    return os.path.basename(compiler).startswith("mpi")


def build_library(library: Path, flags: tuple[str, ...] = ()) -> None:
    """Build it beside its place and then move it there, for jobs may start together."""
    compiler = [*find_compiler(), *_FLAGS, *flags]
    # The core is one translation unit, so that the path of a call is inlined.
    core = "".join(f'#include "{path.name}"\n' for path in sorted(CORE.glob("*.c")))
    core += frequent_entry_points()
    units = {"core": ("-O2", core), "entries": ("-O1", entry_point_source())}
    library.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:

        def compile_unit(name: str) -> str:
            optimisation, source = units[name]
            Path(folder, f"{name}.c").write_text(source)
            _run_compiler([*compiler, optimisation, "-c", f"{name}.c"], folder)
            return f"{name}.o"

        with ThreadPoolExecutor() as pool:
            objects = list(pool.map(compile_unit, units))
        link = ["-shared", "-Wl,--as-needed", "-o", LIBRARY_NAME, *objects]
        _run_compiler([*compiler, *link, "-ldl", "-lpthread"], folder)
        os.replace(Path(folder, LIBRARY_NAME), library)


def _run_compiler(command: list[str], folder: str) -> None:
    done = subprocess.run(
        command,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode != 0:
        complaints = done.stderr.splitlines()[:10]
        remedy = "Install the C library's headers, or name gcc or clang in CC."
        raise UnavailableError(
            f"{command[0]} could not compile the preloaded library",
            "\n".join([*complaints, remedy]),
        )
