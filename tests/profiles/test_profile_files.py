"""The stored format, the exports, and what the commands refuse."""

import csv
import gzip
import json
import random
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from profiles.examples import made_up
from support import rankscope, rankscope_json, require, require_program

from rankscope.errors import InputError
from rankscope.profile.annotation import annotate
from rankscope.profile.model import Profile, read_profile
from rankscope.profile.storage import from_json, write_capture
from rankscope.report.profile import source_text, summary_text
from rankscope.report.profile_data import pprof, profile_json

STORED = Path(__file__).with_name("version-1.profile")
PPROF_SCHEMA = Path("/usr/share/gocode/src/github.com/google/pprof/proto/profile.proto")
HOSTILE = "=f;\x1b[2J\udcff"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "profile"
    paths = {"main L3 4 > solve V11 12": [30, 10], f"main 5 > {HOSTILE}": [0, 200]}
    write_capture(made_up(paths).capture, path)
    return path


def test_a_profile_of_version_1_reads_whole():
    document = rankscope_json("profile", STORED)
    assert (document["samples"], document["ranks"]) == (223, "0-1")
    loop, call = document["loops"][0], document["mpi"][0]
    assert (loop["name"], loop["line"], loop["vectorised"]) == ("compute", 17, False)
    assert (call["name"], call["line"]) == ("MPI_Allreduce", 24)
    assert document["imbalance"][0]["ranks"] == "1"
    assert "/* compute */" in rankscope("profile", STORED, "--view", "source").stdout


def test_newer_cut_and_foreign_files_are_refused(tmp_path):
    data = STORED.read_bytes()
    newer = json.loads(gzip.decompress(data)) | {"version": 2}
    cases = {
        "format 2.*\n.*Upgrade": gzip.compress(json.dumps(newer).encode()),
        "cut short": data[: len(data) // 2],
        "not a profile": b"main;solve 3\n",
        "or it is damaged": data[:200] + bytes([data[200] ^ 1]) + data[201:],
    }
    for message, contents in cases.items():
        (tmp_path / "file").write_bytes(contents)
        with pytest.raises(InputError, match=message):
            read_profile(tmp_path / "file")


def test_damaged_tables_give_an_error_or_a_report():
    text, chance = gzip.decompress(STORED.read_bytes()), random.Random(1)
    reports = 0
    for _ in range(300):
        value = document = json.loads(text)
        while isinstance(value, list | dict) and value and chance.random() < 0.9:
            holder = value
            key = chance.choice(
                [*value] if isinstance(value, dict) else range(len(value))
            )
            value = holder[key]
        if value is not document:
            holder[key] = chance.choice([None, -3, 0, 1, 1.5, 1 << 70, "x", [], {}])
        with suppress(InputError):
            profile = Profile(from_json(document))
            json.dumps(profile_json(profile), allow_nan=False)
            assert summary_text(profile) and source_text(profile, annotate(profile))
            reports += bool(pprof(profile))
    assert 30 < reports < 270


def test_json_has_the_flat_rows_and_the_chosen_tree(saved):
    document = rankscope_json("profile", saved, "--view", "top-down", "-r", 0)
    assert (document["samples"], document["complete_stacks"]) == (30, 1)
    loop = {"kind": "loop", "name": "solve", "file": "/src/a.c", "line": 11}
    loop |= {"inclusive": 1, "exclusive": 1}
    assert any(loop.items() <= row.items() for row in document["flat"])
    nodes = [(x["depth"], x["line"], x["call_line"]) for x in document["tree"]]
    assert nodes == [
        (0, 1, None),
        (1, 3, None),
        (2, 1, 4),
        (3, 11, None),
        (4, 12, None),
    ]


def test_names_stay_text(saved):
    table = rankscope("profile", saved, "--format", "csv", "--kind", "procedure").stdout
    first = next(csv.DictReader(table.splitlines()))
    assert (first["name"][:3], first["maximum"]) == ("'=f", "2.0")
    for view in "summary", "top-down", "bottom-up", "flat":
        text = rankscope("profile", saved, "--view", view).stdout
        assert "\\x1b[2J" in text
        assert "\x1b" not in text


def test_folded_stacks(saved):
    assert rankscope("profile", saved, "--format", "folded").stdout.splitlines() == [
        "main;=f:\\x1b[2J\\udcff 200",
        "main;loop at a.c:3 in main;solve;loop at a.c:11 in solve 40",
    ]


def test_speedscope_has_all_ranks_and_each(saved):
    document = json.loads(rankscope("profile", saved, "--format", "speedscope").stdout)
    names = [frame["name"] for frame in document["shared"]["frames"]]
    leaves = {
        each["name"]: {
            names[stack[-1]]: weight
            for stack, weight in zip(each["samples"], each["weights"], strict=True)
        }
        for each in document["profiles"]
    }
    loop = "loop at a.c:11 in solve"
    assert leaves == {
        "all ranks": {loop: 0.4, HOSTILE: 2},
        "rank 0": {loop: 0.3},
        "rank 1": {loop: 0.1, HOSTILE: 2},
    }


def test_pprof_follows_its_schema(saved, tmp_path):
    protoc = require_program("protoc", "protobuf-compiler")
    require(PPROF_SCHEMA.exists(), "needs golang-github-google-pprof-dev")
    rankscope("profile", saved, "--format", "pprof", "-o", tmp_path / "out")
    decode = protoc, "--decode=perftools.profiles.Profile", PPROF_SCHEMA.name
    message = gzip.decompress((tmp_path / "out").read_bytes())
    text = subprocess.check_output(
        decode, input=message, cwd=PPROF_SCHEMA.parent
    ).decode()
    strings = re.findall(r'(?m)^string_table: "(.*)"', text)

    def each(kind, field):
        bodies = re.findall(rf"(?ms)^{kind} {{(.*?)^}}", text)
        return [[int(x) for x in re.findall(rf" {field}: (\d+)", y)] for y in bodies]

    names = [strings[name] for (name,) in each("function", "name")]
    frames = [names[number - 1] for (number,) in each("location", "function_id")]
    fields = (each("sample", field) for field in ("location_id", "num", "value"))
    samples = {
        (frames[stack[0] - 1], frames[stack[-1] - 1], sum(rank)): values
        for stack, rank, values in zip(*fields, strict=True)
    }
    assert len(samples) == 3
    assert samples["loop at a.c:11 in solve", "main", 0] == [30, 300_000_000]
    assert {strings[unit] for (unit,) in each("sample", "num_unit")} == {"count"}
    assert not re.search(r"(?m)^ *\d+[: ]", text), "a field is not in the schema"


def test_diff_in_each_format(saved):
    document = rankscope_json("diff", saved, STORED)
    total = sum(each["change"] for each in document["changes"])
    assert total == pytest.approx(document["after"] - document["before"])
    table = rankscope("diff", saved, STORED, "--format", "csv", "--top", 2).stdout
    befores = [row["before"] for row in csv.DictReader(table.splitlines())]
    assert befores == ["1.0", "0.0"]
    assert "loop at a.c:11 in solve" in rankscope("diff", saved, STORED).stdout


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["profile", "nowhere"], 1, "cannot read the profile"),
        (["profile", STORED.parent], 1, "not a recording"),
        (["profile", STORED, "-r", 5], 1, "no rank 5"),
        (["profile", STORED, "--seconds", 1], 2, "for a running job"),
        (["profile", STORED, "--format", "folded", "--view", "flat"], 2, "no view"),
        (["profile", STORED, "--json", "--format", "csv"], 2, "do not go together"),
        (["record", "-o", "rec", "--rate", "nan", "--", "true"], 2, "1 to 10,000"),
    ],
)
def test_refusals(arguments, status, message, tmp_path):
    assert message in rankscope(*arguments, status=status, cwd=tmp_path).stderr
    assert not any(tmp_path.iterdir())


def test_a_report_never_replaces_its_profile(saved):
    assert "overwrite" in rankscope("profile", saved, "-o", saved, status=2).stderr
