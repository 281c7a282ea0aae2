"""Run the tutorial's own commands, in one shell, as its reader would."""

import os
import re

from mpi_jobs import OPENMPI, Job
from support import COMMAND, ROOT, require_program

PAGE = ROOT / "docs" / "tutorial.md"
DIVIDER = "-- next command --"


def steps(page):
    """Yield each command, with the output that the page shows for it."""
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page, re.M | re.S):
        if language == "sh":
            yield block, ""
        else:
            yield from re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.M)


def run(commands, folder):
    """Return what each command prints. All must succeed."""
    require_program("gmx_mpi", "gromacs")
    (folder / "mpirun").symlink_to(OPENMPI.tool("mpirun"))
    (folder / "mpicc").symlink_to(OPENMPI.tool("mpicc"))
    env = OPENMPI.environment()
    env["PATH"] = os.pathsep.join([str(folder), str(COMMAND.parent), env["PATH"]])
    script = "".join(f"{command}\necho {DIVIDER}\n" for command in commands)
    with Job(["bash", "-ec", script + "wait"], env, folder, ready=None) as shell:
        assert shell.process.wait() == 0, shell.output
        return shell.output.split(f"{DIVIDER}\n")[:-1]


def openings(text):
    """Return the first two words of each line, without their numbers."""
    lines = re.sub(r"\d[\d.,]*", "N", text).splitlines()
    return [line.split()[:2] for line in lines if line not in ("", "...")]


def test_the_tutorial(tmp_path):
    commands, shown = zip(*steps(PAGE.read_text()), strict=True)
    printed = {}
    for command, old, new in zip(commands, shown, run(commands, tmp_path), strict=True):
        assert not old or openings(old)[0] in openings(new), f"{command}\n{new}"
        printed[command.split()[1]] = new

    assert re.search(r"nbnxm_kernel.*\[vectorised", printed["profile"])
    assert re.search(r"nbnxm_kernel\* 2 times as fast: .* \(-", printed["explain"])
    assert "a loop in gmx::LegacySimulator::do_md" in printed["explain"]
    assert "an ideal network" in printed["explain"]
    assert "alltoall" in printed["tune"]
    assert "gmx_pme_do" in (tmp_path / "water.html").read_text()
    assert "rank 2 is stopped" in printed["why"]
