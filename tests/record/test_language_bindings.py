"""The same program in each language gives the same recording, with its own lines."""

import subprocess
from pathlib import Path

import pytest
from mpi_jobs import OPENMPI, build, each_debian_mpi, each_mpi
from record.recordings import PROGRAMS, communication, line_of, record, story
from support import rankscope, require_program

from rankscope.record.build import CORE, build_library
from rankscope.record.reader import read_streams

CALLS = ["MPI_Comm_split", "MPI_Irecv", "MPI_Isend", "MPI_Waitall", "MPI_Allgather"]


def check_recording(folder, mpi, source, *command):
    _, trace = record(folder, mpi, 2, *command)
    assert read_streams(folder).calls == dict.fromkeys([*CALLS, "MPI_Finalize"], 2)
    assert trace.warnings == []
    rows = communication(trace, 0)
    assert story(rows) == [
        *["collective", "irecv 1 #7", "isend 1 #7"],
        *["wait #7", "wait #7", "collective"],
    ]
    assert (rows[2].amount, trace.communicators[rows[2].communicator]) == (24, [1, 0])
    assert trace.collectives[rows[-1].peer][:6] == ("allgather", 0, 1, 1, 8, 8)
    for row in rows:
        site = trace.locate(0, row.site)
        assert site.file == str(source)
        assert site.call.rpartition("_")[2].lower() in line_of(site).lower()


@each_debian_mpi
@pytest.mark.parametrize("binding", [77, 90, 2008])
def test_fortran(tmp_path, mpi, binding):
    source = PROGRAMS / "bindings.F90"
    program = build(mpi.tool("mpifort"), source, "-g", "-w", f"-DBINDING={binding}")
    check_recording(tmp_path, mpi, source, program)


@each_mpi
def test_c_plus_plus(tmp_path, mpi):
    source = PROGRAMS / "bindings.cpp"
    program = mpi.compile(
        source, "-g", "-O1", "-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX"
    )
    check_recording(tmp_path, mpi, source, program)


@each_mpi
def test_mpi4py(tmp_path, mpi):
    source = PROGRAMS / "bindings.py"
    # Debian's MPICH has another name than the one that mpi4py's wheel links.
    for library in Path("/usr/lib").glob("*/libmpich.so.12"):
        (tmp_path / "libmpi.so.12").symlink_to(library)
    finder = [] if mpi.wheel else ["env", f"LD_LIBRARY_PATH={tmp_path}"]
    check_recording(tmp_path / "recording", mpi, source, *finder, mpi.python, source)


def test_each_line_of_python_stays_a_site_of_its_own(tmp_path):
    script = """from mpi4py import MPI
for turn in range(3):
    MPI.COMM_WORLD.Barrier()
    MPI.COMM_WORLD.Barrier()
    exec(compile("MPI.COMM_WORLD.Barrier()", f"turn {turn}", "exec"))
"""
    _, trace = record(tmp_path, OPENMPI, 1, OPENMPI.python, "-c", script)
    sites = [str(trace.locate(0, row.site)) for row in communication(trace, 0)]
    turns = [["<string>:3", "<string>:4", f"turn {turn}:1"] for turn in range(3)]
    assert sites == [*turn for turn in turns]


@each_mpi
def test_the_assumed_abi_is_that_of_mpi_h(mpi):
    flags = "-D_GNU_SOURCE", f"-I{CORE}", "-ldl"
    subprocess.run([mpi.compile(PROGRAMS / "abi_check.c", *flags)], check=True)


@each_debian_mpi
def test_a_call_that_the_mpi_lacks_does_not_seem_to_exist(mpi):
    program = mpi.compile(PROGRAMS / "weak_calls.c", "-D_GNU_SOURCE", "-fPIC", "-ldl")
    done = rankscope("run", "--", *mpi.launcher(1), program, env=mpi.environment())
    assert done.stdout == ("1 1\n" if mpi.family == "mpich" else "0 0\n")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_library_compiles_without_warnings(tmp_path, monkeypatch, compiler):
    monkeypatch.setenv("CC", require_program(compiler, compiler))
    strict = "-Wall", "-Wextra", "-Wno-unused-parameter", "-Werror"
    build_library(tmp_path / "library.so", strict)
    needed = subprocess.check_output(["ldd", tmp_path / "library.so"], text=True)
    assert "libmpi" not in needed
