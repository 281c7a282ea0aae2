"""Awkward stacks and awkward files, in real processes."""

import os
import random
import shutil
import struct

import pytest
from live.helper import (
    SOURCES,
    own_functions,
    shape,
    shapes,
    stacks_of,
    wait_for_state,
)
from mpi_jobs import Job, build, wait_until
from support import require, require_program

from rankscope.binary import abi_x86_64 as abi
from rankscope.binary.address_space import AddressSpace, Mapping, Modules
from rankscope.binary.call_frames import CallFrames
from rankscope.binary.elf import ElfFile
from rankscope.binary.unwind import Unwinder
from rankscope.live import process_space
from rankscope.live.process_space import ProcessSpace
from rankscope.live.ptrace import Request, copy_threads
from rankscope.live.stacks import StackOptions
from rankscope.report.stacks import text

AT_REST = ["main", "rest"]


def main_class(pid, **options):
    return stacks_of(pid, StackOptions(**options)).classes[0]


def test_deep_recursion_is_whole_and_folds():
    with shape("deep", 20_000) as job:
        stacks = stacks_of(job.pid)
    assert own_functions(stacks.classes[0]) == [
        "main",
        *["even", "odd"] * 10_000,
        "even",
        "rest",
    ]
    assert "[these 2 frames 10,000 times]" in text(stacks)
    assert len(text(stacks).splitlines()) < 15


def test_a_frame_larger_than_the_copy():
    with shape("huge") as job:
        assert own_functions(main_class(job.pid)) == ["main", "huge_frame", "rest"]


@pytest.mark.parametrize("name", ["signal", "null"])
def test_a_handler_on_an_alternate_stack(name):
    with shape(name) as job:
        found = main_class(job.pid)
    names = [frame.function for frame in found.frames]
    assert own_functions(found) == ["main", "interrupted", "handler", "rest"]
    assert names[names.index("handler") - 1] == "<signal handler called>"
    assert found.complete


def test_equal_threads_merge():
    with shape("threads") as job:
        job.wait_for("ready", 4)
        for tid in os.listdir(f"/proc/{job.pid}/task"):
            wait_for_state(int(tid), "S")
        stacks = stacks_of(job.pid)
    [workers] = stacks.threads
    assert (own_functions(workers), workers.repeats) == (["worker", "rest"], 3)
    assert workers.frames[0].function == "worker"
    assert "<- 3 threads each" in text(stacks)


def test_through_the_vdso():
    def in_vdso():
        found = main_class(job.pid)
        assert own_functions(found)[:2] == ["main", "read_clock"]
        return found.frames[-1].module == "[vdso]"

    with shape("clock", state="R") as job:
        wait_until(in_vdso, "a snapshot finds it in the vDSO")


@pytest.mark.parametrize(
    "flags",
    [
        "-g -O2 -fno-asynchronous-unwind-tables",
        "-O1 -fno-asynchronous-unwind-tables -fno-omit-frame-pointer",
        "-g -O2 -static",
        "-g -O2 -mstackrealign -mincoming-stack-boundary=3",
    ],
)
def test_other_kinds_of_frame_rules(flags):
    with shape("deep", 2, program=shapes(*flags.split())) as job:
        found = main_class(job.pid)
    assert own_functions(found)[:5] == ["main", "even", "odd", "even", "rest"]


def test_an_address_without_a_rule_leaves_the_dwarf_shut():
    with ElfFile(shapes()) as elf:
        rules = CallFrames(elf)
        assert rules.rule_at(elf.entry)
        assert rules.rule_at(0) is None
        assert "dwarf_handle" not in vars(elf)
        rules.close()


def test_a_loop_that_always_looks_the_same_is_still_moving():
    with shape("nap") as job, shape("rest") as still:
        options = {"samples": 2, "interval": 0.02}
        wait_until(
            lambda: main_class(job.pid, **options).motion == "moving", "it moves"
        )
        assert main_class(still.pid, **options).motion == "stuck"


def values_in(found, function):
    index = [frame.function for frame in found.frames].index(function)
    return {x.name: next(iter(x.values)) for x in found.variables if x.frame == index}


@pytest.mark.parametrize("debug", ["-gdwarf-4", "-gdwarf-5"])
def test_values_in_c(debug):
    with shape("values", program=shapes(debug, "-O0")) as job:
        found = main_class(job.pid, arguments=True, locals=True)
    assert values_in(found, "with_values") == {
        "negative": "-2",
        "text": '"values"',
        "ratio": "0.25",
        "large": "18446744073709551615",
        "colour": "GREEN",
        "cell": "{id = 7, flag = 1, small = -3, weights = {0.1, 2.0}}",
        "grid": "{1, 2, 3, 4, 5, 6, 7, 8, ...}",
        "nowhere": "0x10",
    }


def test_optimised_arguments_are_right_or_unknown():
    with shape("values", program=shapes("-g", "-O2", "-fno-ipa-sra")) as job:
        values = values_in(main_class(job.pid, arguments=True), "with_values")
    assert values["text"] in ('"values"', "<optimized out>")
    assert values["negative"] in ("-2", "<optimized out>")
    assert values["ratio"] in ("0.25", "<optimized out>")


def test_values_in_fortran():
    compiler = require_program("gfortran", "gfortran")
    with shape(program=build(compiler, SOURCES / "arrays.f90", "-g", "-O0")) as job:
        found = main_class(job.pid, arguments=True, locals=True)
    assert values_in(found, "hold") == {
        "row": "{2.0, 4.0}",
        "label": '"edge"',
        "wanted": "true",
    }
    outer = values_in(found, "arrays")
    assert (outer["field"], outer["unused"]) == (
        "{1.0, 2.0, 3.0, 4.0}",
        "<not allocated>",
    )


@pytest.fixture(params=["root", "user"])
def privilege(request, monkeypatch):
    """Only root can open /proc/PID/map_files, so hide it as it is hidden from users."""
    if request.param == "root":
        require(os.geteuid() == 0, "needs root")
        return "root"
    real = process_space.ElfFile

    def opened(path, source, root):
        return real(path, "/nonexistent" if "/map_files/" in source else source, root)

    monkeypatch.setattr(process_space, "ElfFile", opened)
    return "user"


def test_a_rebuilt_program(tmp_path, privilege):
    program = shutil.copy(shapes(), tmp_path / "shapes")
    with shape("rest", program=program) as job:
        os.unlink(program)
        assert own_functions(main_class(job.pid)) == AT_REST
        shutil.copy(shapes("-g", "-O2", "-Drest=impostor"), program)
        assert own_functions(main_class(job.pid)) == AT_REST


def test_a_rebuilt_library_never_lends_its_names(tmp_path, privilege):
    def library(*flags):
        return shapes("-g", "-O2", "-shared", "-fPIC", *flags)

    path = shutil.copy(library(), tmp_path / "libshapes.so")
    (tmp_path / "caller.c").write_text(
        "int even(int); int main() { return even(2) + 1; }"
    )
    program = build("cc", tmp_path / "caller.c", "-g", path)
    with shape(program=program) as job:
        os.unlink(path)
        shutil.copy(library("-Drest=impostor"), path)
        found = main_class(job.pid)
    names = ["even", "odd", "even", "rest"] if privilege == "root" else [None] * 4
    assert own_functions(found, "libshapes.so") == names
    assert found.frames[0].function == "main"


def test_files_that_exist_only_in_a_container(tmp_path, privilege):
    require(os.geteuid() == 0, "needs root, to make a mount namespace")
    shutil.copy(shapes("-g", "-O2", "-Drest=impostor"), tmp_path / "shapes")
    # Run by the loader, the program is only a mapped file, and not /proc/PID/exe.
    script = 'mount -t tmpfs none "$1"; cp "$2" "$1"; exec "$3" "$1/shapes" rest'
    loader = "/lib64/ld-linux-x86-64.so.2"
    command = [
        require_program("unshare", "util-linux"),
        "--mount",
        "sh",
        "-c",
        script,
        "sh",
        tmp_path,
        shapes(),
        loader,
    ]
    with Job(command) as job:
        wait_for_state(job.pid, "S")
        assert own_functions(main_class(job.pid)) == AT_REST


def test_kernels_that_cannot_look_one_mapping_up(monkeypatch):
    with shape("signal") as job, Modules() as modules:
        expected = main_class(job.pid)
        listed = ProcessSpace(job.pid, modules).mappings()
        space = ProcessSpace(job.pid, modules)
        with space.querying():
            assert [space.mapping_at(x.start) for x in listed] == listed
        monkeypatch.setattr(process_space, "_PROCMAP_QUERY", 0)
        assert main_class(job.pid) == expected


def test_samples_and_garbage():
    with shape("deep", 4) as job, Modules() as modules:
        copy = copy_threads([Request(job.pid, 1 << 16)])[job.pid]
        words = struct.unpack(f"{abi.PTRACE_WORDS}Q", copy.registers)
        sample = [0] * len(abi.PERF_LAYOUT)
        for ptrace, perf in zip(abi.PTRACE_LAYOUT, abi.PERF_LAYOUT, strict=True):
            sample[perf] = words[ptrace]
        registers, stack = struct.pack("17Q", *sample), copy.stack[abi.RED_ZONE :]
        unwinder = Unwinder(ProcessSpace(job.pid, modules), abi.PERF_LAYOUT)
        sites, complete = unwinder.call_path(registers, stack)
        names = [x.module.symboliser.function(x.link_address) for x in sites]
        assert complete
        assert names[1:8] == ["rest", "even", "odd", "even", "odd", "even", "main"]
        cut, complete = unwinder.call_path(registers, stack[:64])
        assert (cut, complete) == (sites[: len(cut)], False)

        rng = random.Random(1)
        addresses = [x.address + 1 for x in sites] + sample + [0, 2**64 - 1, 2**63]
        for _ in range(3000):
            noise = [
                rng.choice(addresses) + rng.choice((0, 0, -9)) & 2**64 - 1
                for _ in range(60)
            ]
            packed = struct.pack("60Q", *noise)
            path, _ = unwinder.call_path(packed[:136], packed[136:])
            assert 0 < len(path) < 1000
        with pytest.raises(ValueError, match="fewer"):
            unwinder.call_path(registers[:-1], stack)


def test_a_later_mapping_replaces_part_of_an_earlier():
    space = AddressSpace(Modules(), [Mapping(0x1000, 0x5000, 0, "old")])
    assert space.add(Mapping(0x2000, 0x3000, 0, "new"))
    assert not space.add(Mapping(0x5000, 0x6000, 0, "next"))
    assert space.mapping_at(0x2FFF).path == "new"
    assert space.mapping_at(0x3000) == Mapping(0x3000, 0x5000, 0x2000, "old")
    assert space.mapping_at(0xFFF) is space.mapping_at(0x6000) is None
