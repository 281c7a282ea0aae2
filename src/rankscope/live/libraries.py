"""Tell MPI, the system and the runtimes from the user's code, by a library's name."""

import re

_SO = r"[\w.+-]*\.so"
_MPI_PROPER = r"lib(?:mpi|mpich|mpifort|mpichfort|mpicxx|mpichcxx|mpitrampoline)"
_MPI_PROPER += r"(?:_(?:mpifh|usempi\w*|cxx|abi|gnu\w*|cray|intel|nvidia|ibm\w*|mt))?"
_MPI_PROPER += r"(?:-[0-9a-f]{8})?\.so"

_MPI = re.compile(rf"{_MPI_PROPER}|(?:libopen-(?:pal|rte)|librankscope|mca_){_SO}")
_MPI_IN_MAPS = re.compile(f"/{_MPI_PROPER}".encode())
_SYSTEM = re.compile(r"(?:libc|libpthread|libdl|librt)[.-]|ld-linux|ld-musl|\[vdso\]")
_HELPER = re.compile(
    rf"(?:libevent|libpmi|pmix_mca_|libuc[mpst]|libfabric|libpsm|libibverbs|librdmacm"
    rf"|libhcoll|libcuda|libhsa-runtime|libgomp|libi?omp|libtbb){_SO}"
)
_THREAD_POOL = re.compile(rf"lib(?:\w*openblas|blis|mkl){_SO}")
_PYTHON = re.compile(r"(?:lib)?python\d?(?:\.\d+)?[dmt]?(?:\.so|$)")


def is_mpi(name: str) -> bool:
    return bool(_MPI.match(name))


def is_mpi_proper(name: str) -> bool:
    """Whether this is a library with MPI's own entry points, not one beneath it."""
    return bool(re.match(_MPI_PROPER, name))


def maps_mpi(maps: bytes) -> bool:
    """Whether the text of ``/proc/PID/maps`` lists an MPI library."""
    return bool(_MPI_IN_MAPS.search(maps))


def is_mpi4py(path: str) -> bool:
    return "/mpi4py/MPI." in path


def is_system(name: str) -> bool:
    return bool(_SYSTEM.match(name))


def is_runtime(name: str) -> bool:
    """Whether this is a library that both the user's code and MPI may call."""
    compilers = name.startswith(
        ("libstdc++", "libc++", "libgcc", "libgfortran", "libm.")
    )
    return compilers or is_system(name) or is_mpi(name) or bool(_HELPER.match(name))


def is_python(name: str) -> bool:
    return bool(_PYTHON.match(name))


def is_helper_thread(names: list[str]) -> bool:
    """Whether a thread with these modules, innermost first, only serves a runtime."""
    others = [name for name in names if not is_system(name)]
    if not others or _THREAD_POOL.match(names[0]):  # That one is computing for us.
        return False
    return all(_HELPER.match(x) or _THREAD_POOL.match(x) or is_mpi(x) for x in others)
