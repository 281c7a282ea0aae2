"""SimGrid's finish times for every rank, through the installed command."""

import json

import pytest
from support import ROOT, rankscope_json, shared

CASES = sorted(
    path.parent.name for path in ROOT.parent.glob("shared/replay/cases/*/case.json")
)


@pytest.mark.parametrize("name", CASES or ["any"])
def test_case(name):
    folder = shared("replay", "cases", name)
    case = json.loads((folder / "case.json").read_text())
    result = rankscope_json(
        *("replay", folder / "trace.txt", "-n", case["np"]),
        *("--platform", folder / "platform.xml", "--hostfile", folder / "hostfile"),
        *(f"--cfg={option}" for option in case["cfg"]),
    )
    assert result["rank_finish"] == pytest.approx(case["rank_finish"], rel=1e-6)
    assert result["simulated_time"] == max(result["rank_finish"])
