"""Seeded damage to a file gives a result or a clear error, and never a traceback.

Traces, platforms, profiles, cores and binaries are damaged beside their other tests.
"""

import gc
import json
import random
import re
import shutil
from pathlib import Path

import pytest
from support import ROOT

from rankscope import cli

TESTS = ROOT / "tests"
WORDS = ["", "0", "1", "-1", "7", "1e308", "nan", "²", "9" * 5000, '"', ":", "#", "\n"]
VALUES = [None, True, -3, 0, 1, 1.5, 1 << 40, 1 << 70, "", "0-9", "\ud800", [], {}]
TRACE = "0 compute 1e6\n0 allreduce 100 10\n1 allreduce 100 10\n"
TEXTS = {
    "list": ("replay input", "trace.txt\n# the other rank\ntrace.txt\n"),
    "jobs": ("replay input", 'one trace.txt 2 0\ntwo "trace.txt" 2 1ms\n'),
    "hostfile": (
        "replay trace.txt --hostfile input",
        "n1:2\nn2 slots=4 max_slots=8\nn3 # spare\n",
    ),
    "rules": (
        "replay trace.txt --cfg smpi/coll-rules:input",
        "rankscope rules 1\nallreduce 1: rdb 8K lr\nallreduce 2: rdb 64 lr 1M -\n",
    ),
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    gc.unfreeze()  # each command freezes what there is
    gc.collect()


def check_outcomes(damage, *commands, rounds=150):
    """Both outcomes must occur, or the damage is too slight or too gross to tell."""
    refusals = 0
    for seed in range(rounds):
        rng = random.Random(seed)
        damage(rng)
        status = cli.execute(rng.choice(commands).split())
        assert status in (0, 1, 3), seed
        refusals += status == 1
    assert 0 < refusals < rounds


def fields(value):
    """Yield each container within a JSON value, with each of its keys."""
    if isinstance(value, list | dict):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from fields(value[key])


@pytest.mark.parametrize("kind", TEXTS)
def test_text_files(kind):
    command, text = TEXTS[kind]
    Path("trace.txt").write_text(TRACE)

    def damage(rng):
        pieces = re.split(r"(\W)", text)
        pieces[rng.randrange(len(pieces))] = rng.choice(WORDS + pieces)
        Path("input").write_text("".join(pieces))

    check_outcomes(damage, command)


@pytest.mark.parametrize(
    ("sample", "command", "forms"),
    [
        ("live/data/snapshot-1.json", "stacks", ["--format dot", "--format folded"]),
        ("why/verdict-1.json", "why", []),
    ],
    ids=["stacks", "verdict"],
)
def test_snapshots(sample, command, forms, capsys):
    def damage(rng):
        document = json.loads((TESTS / sample).read_text())
        holder, key = rng.choice(list(fields(document.get("why", document))))
        holder[key] = rng.choice(VALUES)
        Path("input").write_text(json.dumps(document))

    commands = [f"{command} --load input {form}" for form in ["", "--json", *forms]]
    check_outcomes(damage, *commands, rounds=300)
    assert "out of memory" not in capsys.readouterr().err


@pytest.mark.parametrize("rank", [-1, 1 << 40, 1 << 70])
def test_a_verdict_on_a_rank_that_the_job_lacks(rank, capsys):
    document = json.loads((TESTS / "why" / "verdict-1.json").read_text())
    document["why"]["verdict"]["waits"][0]["rank"] = rank
    Path("input").write_text(json.dumps(document))
    assert cli.execute(["why", "--load", "input"]) == 1
    assert "is not one of the job's" in capsys.readouterr().err


def test_recordings_that_have_no_checksums_are_replayed_safely():
    """A job that was killed leaves none, so the engine gets whatever decodes."""
    sample = TESTS / "record" / "sample"
    shutil.copytree(sample, "input")
    never_closed = {"format": "rankscope recording", "version": 1}
    Path("input/recording.json").write_text(json.dumps(never_closed))

    def damage(rng):
        data = bytearray((sample / "ranks" / "1.calls").read_bytes())
        data[rng.randrange(len(data))] = rng.choice([0, 1, 2, 5, rng.randrange(256)])
        Path("input/ranks/1.calls").write_bytes(data)

    check_outcomes(damage, "replay input", "explain input")
