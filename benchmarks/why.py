"""Measure how often ``why`` is right, and how long it takes.

There is no peer: padb's --deadlock finds nothing on a stock MPI, and STAT has no such
analysis. Needs Debian's two MPIs, lammps and hpcc. An argument sets how many times
each healthy job is asked (default: 100).
"""

import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest import mock

from timing import measure

sys.path.pop(0)  # there, this file would hide the package of its name
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from mpi_jobs import DEBIAN_MPIS, OPENMPI, PROGRAMS, Job
from record import applications
from support import COMMAND, ROOT
from why.test_hung_jobs import CLASSICS, check_classic
from why.verdicts import BRIEFLY, ask, settled, start, waits_by_rank

from rankscope.errors import RankscopeError
from rankscope.live.jobs import find_job
from rankscope.live.why import ranks
from rankscope.live.why.diagnosis import diagnose

WAYS = {"nothing prepared": False, "under run": True}
STOPS = 25


def classic_hangs():
    for mpi in DEBIAN_MPIS:
        for way, prepared in WAYS.items():
            right = 0
            for name in CLASSICS:
                try:
                    right += bool(check_classic(mpi, name, prepared))
                except AssertionError as error:
                    print(f"  {name}: {error}")
            target = 6 if prepared else 5
            print(f"{mpi}, {way}: {right} of 6 causes right (target: {target})")


def time_to_verdict():
    program = OPENMPI.compile(PROGRAMS / "pingpong_barrier.c")
    for size in (4, 64):
        for way, prepared in WAYS.items():
            with start(OPENMPI, program, prepared=prepared, ranks=size, ready=1) as job:
                settled(lambda: ask(job), "deadlock", "0-1", size)
                before = sum(os.times()[2:4])
                wall, *_ = measure([COMMAND, "why", job.pid], ROOT, runs=1, status=3)
                cpu = sum(os.times()[2:4]) - before
            print(f"{size} ranks, {way}: {wall:.2f} s, of which {cpu:.2f} s on a CPU")


def healthy_runs(name, prepared, folder):
    """Yield a running job again and again, starting another when it has ended."""
    command = (
        applications.hpcc(folder, 1000, 4)
        if name == "hpcc"
        else applications.lammps(side=10, steps=100_000)
    )
    launch = [*[COMMAND, "run", "--"] * prepared, *OPENMPI.launcher(4), *command]
    while True:
        with Job(launch, OPENMPI.environment(), folder, ready=None) as job:
            while job.process.poll() is None:
                yield job


def count_verdicts(name, prepared, folder, times):
    verdicts = Counter()
    for job in healthy_runs(name, prepared, folder):
        try:
            verdicts[diagnose(find_job(job.pid), BRIEFLY).verdict.kind] += 1
        except RankscopeError:
            time.sleep(0.05)  # It is starting or ending.
        if verdicts.total() == times:
            return dict(verdicts)
    return None


def compare_values(name, folder):
    """Stop one rank, and hold what is recovered of the others to what they publish."""
    rng, tally, stops = random.Random(0), Counter(), 0
    fields = "call", "peer", "tag", "root"
    for job in healthy_runs(name, True, folder):
        time.sleep(rng.uniform(0.05, 0.5))
        if len(pids := job.rank_pids()) < 4:
            continue
        os.kill(victim := rng.choice([*pids.values()]), signal.SIGSTOP)
        try:
            exact = waits_by_rank(ask(job), fields)
            with mock.patch.object(ranks, "read_state", return_value=None):
                recovered = waits_by_rank(ask(job), fields)
            is_steady = exact == waits_by_rank(ask(job), fields)
        except RankscopeError:
            continue
        finally:
            os.kill(victim, signal.SIGCONT)
        for rank in exact.keys() & recovered.keys() if is_steady else ():
            for truth in exact[rank]:
                for at in (x for x, value in enumerate(truth) if value is not None):
                    values = {each[at] for each in recovered[rank]}
                    outcome = "unknown" if None in values else "wrong"
                    tally["right" if truth[at] in values else outcome] += 1
        if (stops := stops + 1) == STOPS:
            return dict(tally)
    return None


def real_applications(times):
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("LAMMPS", "hpcc"):
            for way, prepared in WAYS.items():
                verdicts = count_verdicts(name, prepared, Path(scratch), times)
                print(f"healthy {name}, {way}: {verdicts} (target: no deadlock)")
            values = compare_values(name, Path(scratch))
            print(f"values recovered from {name}: {values} (target: none wrong)")


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    classic_hangs()
    time_to_verdict()
    real_applications(int(sys.argv[1]) if sys.argv[1:] else 100)
