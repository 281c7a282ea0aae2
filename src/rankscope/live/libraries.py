"""Tell MPI, the system and the runtimes from the user's code, by a library's name."""

import os
from functools import cache

_MPI = ("libmpi", "libmpich", "libmpifort", "libmpichfort", "libmpicxx", "libmpichcxx")
# What may follow one of those and an underscore: a binding, or a compiler.
_MPI_VARIANTS = (
    "mpifh",
    "usempi",
    "cxx",
    "abi",
    "mt",
    "gnu",
    "cray",
    "intel",
    "nvidia",
    "ibm",
)
_BENEATH_MPI = ("libopen-pal", "libopen-rte", "librankscope", "mca_")
_SYSTEM = (
    "libc.",
    "libc-2.",
    "libpthread",
    "libdl.",
    "librt.",
    "ld-linux",
    "ld-musl",
    "[vdso]",
)
_LANGUAGES = ("libstdc++", "libc++", "libgcc", "libgfortran", "libm.")
_HELPERS = (
    *("libevent", "libpmi", "pmix_mca_", "libucm", "libucp", "libucs", "libuct"),
    *("libfabric", "libpsm", "libibverbs", "librdmacm", "libhcoll", "libcuda"),
    *("libhsa-runtime", "libgomp", "libomp", "libiomp", "libtbb"),
)
_THREAD_POOLS = ("libopenblas", "libscipy_openblas", "libblis", "libmkl")


def _is_library(name: str, prefixes: tuple[str, ...]) -> bool:
    return name.startswith(prefixes) and ".so" in name


@cache
def is_mpi_proper(name: str) -> bool:
    """Whether this is a library with MPI's own entry points, not one beneath it."""
    stem, _, variant = name.partition(".")[0].partition("-")[0].partition("_")
    known = stem in _MPI and (not variant or variant.startswith(_MPI_VARIANTS))
    return known and ".so" in name


def is_mpi(name: str) -> bool:
    return is_mpi_proper(name) or _is_library(name, _BENEATH_MPI)


def maps_mpi(maps: bytes) -> bool:
    """Whether the text of ``/proc/PID/maps`` lists an MPI library."""
    lines = (line for line in maps.split(b"\n") if b"/libmpi" in line)
    return any(is_mpi_proper(os.fsdecode(x.rpartition(b"/")[2])) for x in lines)


def is_mpi4py(path: str) -> bool:
    return "/mpi4py/MPI." in path


def is_system(name: str) -> bool:
    return name.startswith(_SYSTEM)


@cache
def is_runtime(name: str) -> bool:
    """Whether this is a library that both the user's code and MPI may call."""
    return is_system(name) or is_mpi(name) or _is_library(name, _LANGUAGES + _HELPERS)


@cache
def is_python(name: str) -> bool:
    """Whether this is ``python3.11``, ``libpython3.13t.so.1.0`` or the like."""
    stem = name.removeprefix("lib").partition(".so")[0]
    return stem.rstrip("dmt").rstrip("0123456789.") == "python"


def is_helper_thread(names: list[str]) -> bool:
    """Whether a thread with these modules, innermost first, only serves a runtime."""
    others = [name for name in names if not is_system(name)]
    if not others or _is_library(names[0], _THREAD_POOLS):  # That one computes for us.
        return False
    return all(_is_library(x, _HELPERS + _THREAD_POOLS) or is_mpi(x) for x in others)
