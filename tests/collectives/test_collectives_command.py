import re
import subprocess

import pytest
from support import ROOT, rankscope, rankscope_json, require_program

from rankscope.trace.collective import OPERATIONS


@pytest.fixture
def documented_file(tmp_path):
    """The example in the manual."""
    manual = (ROOT / "docs" / "collectives.md").read_text()
    (tmp_path / "mine.py").write_text(re.search("```python\n(.*?)```", manual, re.S)[1])
    return tmp_path / "mine.py"


def test_the_list_has_every_collective_and_says_what_each_algorithm_does():
    entries = rankscope_json("collectives")["algorithms"]
    assert {entry["collective"] for entry in entries} == set(OPERATIONS)
    assert all(entry["summary"] for entry in entries)
    text = rankscope("collectives", "list", "alltoall").stdout
    assert "Needs a power-of-two rank count, else ring." in text
    assert "bcast" not in text


def test_rounds_are_drawn():
    assert rankscope("collectives", "bcast", "-n", 5, "--root", 1).stdout == (
        "bcast default (runs binomial_tree): 5 ranks on 5 hosts, root 1,"
        " count 1000 of 1-byte elements\n\n"
        "rank     0   1   2   3   4\n"
        "round 1  <---o              1 kB\n"
        "round 2      o------->      1 kB\n"
        "round 3      o--->   o--->  1 kB\n\n"
        "3 rounds, 4 messages, 4 kB in all\n"
    )


def test_a_drawing_states_its_fallback():
    drawing = rankscope_json("collectives", "draw", "alltoall", "pair", "-n", 6)
    assert [len(messages) for messages in drawing["rounds"]] == [6] * 5
    assert "ring ran instead" in drawing["fallbacks"][0]


def test_graphviz_takes_the_drawing():
    dot = rankscope("collectives", "draw", "barrier", "mpich", "--format", "dot").stdout
    command = [require_program("dot", "graphviz"), "-Tsvg"]
    assert subprocess.check_output(command, input=dot, text=True).count(">0 B<") == 24


def test_the_manuals_algorithm_is_checked_and_replayed(documented_file, tmp_path):
    own = "--algorithms", documented_file
    (verdict,) = rankscope_json("collectives", "check", "-n", "1-9", *own)["verdicts"]
    assert (verdict["name"], verdict["flaw"]) == ("two_chains", None)
    trace = tmp_path / "trace.txt"
    trace.write_text("".join(f"{rank} bcast 1000\n" for rank in range(5)))
    result = rankscope_json("replay", trace, *own, "--cfg", "smpi/bcast:two_chains")
    assert result["algorithms"] == {"bcast": ["two_chains"]}


def test_a_wrong_algorithm_fails_the_check(documented_file):
    documented_file.write_text(documented_file.read_text().replace("vector", "count"))
    done = rankscope("collectives", "check", "--algorithms", documented_file, status=1)
    assert done.stdout.startswith(
        "WRONG  bcast two_chains: rank 1 ends without bytes 0"
    )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def f(:\n", "mine.py:1: invalid Python"),
        ("\nimport nothing_here\n", "mine.py:2: ModuleNotFoundError"),
        ("def f(comm): pass\n", "defines no algorithm"),
        (
            "from rankscope.collectives import algorithm\n@algorithm\ndef f(c): pass",
            "mine.py:2: an algorithm must name its collective",
        ),
    ],
)
def test_a_bad_file_of_algorithms(tmp_path, source, message):
    (tmp_path / "mine.py").write_text(source)
    done = rankscope("collectives", "--algorithms", tmp_path / "mine.py", status=1)
    assert message in done.stderr


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("bcats", 2, "Did you mean 'bcast'"),
        ("draw", 2, "takes one collective"),
        ("draw bcast -n 100000", 1, "from 1 to 256"),
        ("draw bcast -n 4 --root 4", 1, "from 0 to 3"),
        ("draw bcast NTSL -n 100 --size 1GB", 1, "too many to follow"),
    ],
)
def test_bad_arguments(words, status, message):
    assert message in rankscope("collectives", *words.split(), status=status).stderr
