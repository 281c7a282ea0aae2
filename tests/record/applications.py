"""Debian's LAMMPS and HPC Challenge, as commands to launch with Open MPI."""

import re
from pathlib import Path

from support import require, require_program

_HPCC_SAMPLE = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")


def lammps(side=6, steps=60):
    script = Path(__file__).with_name("programs") / "melt.lammps"
    variables = "-var", "side", side, "-var", "steps", steps
    return [require_program("lmp", "lammps"), "-log", "none", "-in", script, *variables]


def hpcc(folder, order, ranks):
    """Write its input into ``folder``, where it must then run."""
    program = require_program("hpcc", "hpcc")
    require(_HPCC_SAMPLE.exists(), f"needs {_HPCC_SAMPLE}")
    settings = _HPCC_SAMPLE.read_text()
    for name, value in {"Ns": order, "Ps": ranks // 2, "Qs": 2, "NBs": 16}.items():
        settings = re.sub(rf"(?m)^\d+(?= +{name}$)", str(value), settings)
    (folder / "hpccinf.txt").write_text(settings)
    return [program]
