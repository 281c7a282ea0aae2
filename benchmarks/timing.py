"""Time a command as a whole process."""

import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

PATIENCE = 2.0  # seconds, after which no further run is started


class Measured(NamedTuple):
    seconds: float
    mebibytes: float
    output: str


def measure(
    command: Sequence[object],
    folder: Path,
    runs: int = 5,
    status: int = 0,
    env: Mapping[str, str] | None = None,
) -> Measured:
    """Return the best wall time, the peak memory and the output."""
    times: list[float] = []
    while len(times) < runs and sum(times) < PATIENCE:
        start = time.perf_counter()
        # Through time(1), since a child of this process would inherit its peak.
        done = subprocess.run(
            ["/usr/bin/time", "--format=%M", *map(str, command)],
            cwd=folder,
            env=env,
            capture_output=True,
            text=True,
        )
        times.append(time.perf_counter() - start)
        if done.returncode != status:
            raise SystemExit(f"{command} failed:\n{done.stderr}")
    peak = int(done.stderr.split()[-1]) / 1024
    return Measured(min(times), peak, done.stdout or done.stderr)
