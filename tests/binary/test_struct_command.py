"""``rankscope struct`` and ``rankscope hpcstruct``: their formats, flags and cache."""

import os
import re
import shutil
import subprocess
import sys
from textwrap import dedent
from xml.etree import ElementTree

import pytest
from binary.building import from_source, library, outline, run, scopes, structure
from support import COMMAND, rankscope, rankscope_json

from rankscope.binary import structure as structure_module
from rankscope.binary.options import Options
from rankscope.binary.structure import recover
from rankscope.binary.workers import map_forked
from rankscope.errors import RankscopeError

RANGE = r"\[0x([0-9a-f]+)-0x([0-9a-f]+)\)"


def ranges(element):
    assert re.fullmatch(rf"\{{({RANGE}( {RANGE})*)?\}}", element.get("v"))
    return [(int(a, 16), int(b, 16)) for a, b in re.findall(RANGE, element.get("v"))]


def statements_in(element, file=None):
    """Yield each range with its file and line, as hpcprof would read them."""
    file = element.get("n") if element.tag == "F" else element.get("f", file)
    if element.tag == "S":
        yield from ((each, file, int(element.get("l"))) for each in ranges(element))
    for child in element:
        yield from statements_in(child, file)


def test_the_tree():
    text = rankscope("struct", library("nests.c"), "--function", "sax*").stdout
    assert re.fullmatch(
        r".*/nests.c\n  saxpy  line 72, entry 0x\w+\n(    line.*\n)*"
        r"    loop at nests.c:74  \[vectorised, 128-bit; 2 machine loops\]\n"
        r"      lines 74, 75\n(    line.*\n)*",
        text,
    ), text


def test_a_glob_matches_without_parameters_or_says_that_it_does_not():
    binary = library("templates.cpp")
    found = rankscope_json("struct", binary, "--function", "ragged_sum")["procedures"]
    assert len(found) == 1 and found[0]["link_name"].startswith("_Z10ragged_sum")
    assert (
        "no procedure" in rankscope("struct", binary, "--function=z", status=1).stderr
    )


def test_json():
    document = rankscope_json("struct", library("nests.c"), "--function=power_method")
    (found,) = document["procedures"]
    assert (found["name"], found["line"]) == ("power_method", 46)
    (loop,) = [each for each in found["children"] if each["kind"] == "loop"]
    assert (loop["line"], loop["irreducible"], loop["vectorised"]) == (49, False, False)
    call = next(each for each in loop["children"] if each["kind"] == "inline")
    assert (call["name"], call["line"], call["callee_line"]) == ("matvec", 50, 39)
    assert all(
        any(low <= start < end <= high for low, high in loop["ranges"])
        for child in loop["children"]
        for start, end in child["ranges"]
    )


@pytest.mark.parametrize("name", ["templates.cpp", "ranges.cpp", "heat.f90"])
def test_the_xml_meets_hpcprofs_demands(tmp_path, name):
    binary, output = library(name), tmp_path / "out.hpcstruct"
    rankscope("struct", binary, "-o", output)
    run("xmllint", "--valid", "--noout", output, package="libxml2-utils")
    root = ElementTree.parse(output).getroot()
    assert (root.get("version"), root[0].get("n")) == ("4.8", str(binary.resolve()))
    numbers = [int(each.get("i")) for each in root.iter()]
    assert numbers == [0, *range(2, len(numbers) + 1)]
    assert all(each.get("n") for each in root.iter("F"))
    entries = [ranges(each) for each in root.iter("P")]
    assert len({entry for ((entry, _),) in entries}) == len(entries)
    for each in [*root.iter("P"), *root.iter("L")]:
        ((start, end),) = ranges(each)
        assert end == start + 1
    assert all(each.get("n").endswith(f" [{binary.name}]") for each in root.iter("P"))
    for each in root.iter("A"):
        if not each.get("n"):
            (callee,) = each
            assert callee.tag == "A" and callee.get("n") not in ("", "<inline>")
        elif each.get("n") == "<inline>":
            assert {child.tag for child in each} == {"S"}
    wanted = {
        (each, statement.file, statement.line)
        for procedure in structure(binary).procedures
        for statement in scopes(procedure, "statement")
        for each in statement.ranges
        if statement.line
    }
    assert {each for each in statements_in(root) if each[2]} == wanted


def test_hostile_names_stay_text(tmp_path):
    source = '#line 1 "a<&\\"\\033[2J\\377.c"\nint f(int x) { return x; }'
    binary = from_source(tmp_path, source)
    root = ElementTree.fromstring(rankscope("struct", binary, "-o", "-").stdout)
    assert any('a<&"' in each.get("n") for each in root.iter("F"))
    assert "\x1b" not in rankscope("struct", binary).stdout


def test_the_output_is_the_same_for_any_jobs_and_from_the_cache():
    binary = run("g++", "-print-file-name=libstdc++.so.6", package="g++").strip()
    runs = [["-j1", "--no-cache"], ["-j3"], ["-j2"]]
    assert len({rankscope("struct", binary, "-o-", *each).stdout for each in runs}) == 1


def test_the_output_cannot_replace_the_binary(tmp_path):
    binary = shutil.copy(library("nests.c"), tmp_path)
    assert "overwrite" in rankscope("struct", binary, "-o", binary, status=2).stderr


def test_the_cache_goes_by_contents_and_options(tmp_path, monkeypatch):
    folder, binary = tmp_path / "cache", tmp_path / "lib.so"
    shutil.copy(library("control.c"), binary)
    recover(binary, cache=folder)
    shutil.copy(library("nests.c"), binary)
    wanted = outline(structure(binary))
    assert outline(recover(binary, cache=folder)) == wanted
    assert outline(recover(binary, Options(copies=False), cache=folder)) != wanted
    monkeypatch.delattr(structure_module, "Analyser")
    assert outline(recover(library("nests.c"), cache=folder)) == wanted


def test_a_damaged_or_unwritable_cache_is_done_without(tmp_path):
    binary = library("nests.c")
    wanted = outline(recover(binary, cache=tmp_path))
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes().replace(b"matmul", b"mutant"))
    assert outline(recover(binary, cache=tmp_path)) == wanted
    assert outline(recover(binary, cache=entry / "folder")) == wanted


def test_many_processes_fill_the_cache_at_once(tmp_path):
    command = [COMMAND, "hpcstruct", "-c", tmp_path, "-o-", library("templates.cpp")]
    jobs = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(6)]
    assert len({job.communicate()[0] for job in jobs}) == 1
    assert [job.returncode for job in jobs] == [0] * 6
    assert len(list(tmp_path.iterdir())) == 1


def test_workers_keep_order_report_progress_and_own_up_to_failure():
    reports = []
    squares = map_forked(lambda n: n * n, range(50), 1, lambda *r: reports.append(r))
    assert reports[-1] == (50, 50)
    assert map_forked(lambda n: n * n, range(50), 3) == squares
    parent, (reader, writer) = os.getpid(), os.pipe()

    def fail_in_the_child(_):
        if os.getpid() == parent:
            return os.read(reader, 1)
        os.write(writer, b"!")
        raise MemoryError

    with pytest.raises(RankscopeError, match="worker process ended"):
        map_forked(fail_in_the_child, range(2), 2)


def test_workers_take_no_further_task_once_their_parent_is_killed():
    script = """
        import os, signal, time
        from rankscope.binary.workers import map_forked

        parent = os.getpid()

        def task(_):
            if os.getpid() == parent:
                time.sleep(60)
            elif os.getppid() == parent:
                os.kill(parent, signal.SIGKILL)
                while os.getppid() == parent:
                    time.sleep(0.01)
            print("task", flush=True)

        map_forked(task, range(9), 2)
    """
    command = sys.executable, "-c", dedent(script)
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (-9, "task\n")


def test_hpcstruct_names_its_output_after_the_binary(tmp_path):
    binary = library("control.c")
    flags = ["-j", "2", "--jobs-parse=4", "-I", "src/+", "--compact", "-u", "--nocache"]
    rankscope(
        "hpcstruct", *flags, "--cpu", "yes", "--gpucfg", "no", binary, cwd=tmp_path
    )
    written = (tmp_path / f"{binary.name}.hpcstruct").read_text()
    assert written == rankscope("struct", binary, "-o", "-").stdout
    pretty = rankscope("hpcstruct", "--pretty-print", "-o", "-", binary).stdout
    assert "\n    <P " in pretty
    assert re.sub(r"(?m)^ +<", "<", pretty) == written


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("-i", "--no-irreducible", "control.c"),
        ("-f", "--no-forward-substitution", "nests.c"),
        ("-n", "--no-normalise", "nests.c"),
        ("--unsafe-merge", "--unsafe-merge", "forms.c"),
    ],
)
def test_hpcstructs_flags_of_2009(old, new, name):
    binary = library(name)
    written = rankscope("hpcstruct", old, "-o", "-", binary).stdout
    assert written == rankscope("struct", new, "-o", "-", binary).stdout
    assert written != rankscope("struct", "-o", "-", binary).stdout


def test_cilks_rules_on_request(tmp_path):
    binary = from_source(tmp_path, "int mt_fib(int n) { return n; }")
    assert ' n="fib [' in rankscope("hpcstruct", "--agent-cilk", "-o-", binary).stdout


@pytest.mark.parametrize("flags", [["--show-gaps"], ["--gpucfg", "yes"], ["--psize=9"]])
def test_hpcstruct_refuses_by_name_what_it_cannot_do(flags):
    message = rankscope("hpcstruct", library("nests.c"), *flags, status=2).stderr
    assert (
        flags[0].partition("=")[0] in message.splitlines()[-1] + message.splitlines()[0]
    )
