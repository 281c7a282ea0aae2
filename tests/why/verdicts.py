"""Start jobs with and without ``rankscope run``, and ask why once they have hung."""

from pathlib import Path

from mpi_jobs import Job, wait_until
from support import COMMAND

from rankscope.live.jobs import find_job
from rankscope.live.why.diagnosis import diagnose
from rankscope.ranks import RankSet
from rankscope.report.why import why_json

HERE = Path(__file__).parent / "programs"
HANGS, HEALTHY = HERE / "hangs.c", HERE / "healthy.c"
BRIEFLY = 0.15  # seconds. The shorter the watch, the easier it is to mislead.


def hangs(mpi):
    return mpi.compile(HANGS, "-g", "-O2", "-fopenmp", "-fno-optimize-sibling-calls")


def start(mpi, *command, prepared, ranks=4, options=(), ready=None, quiet=True):
    run = [COMMAND, "run", "--"] if prepared else []
    launcher = [*run, *mpi.launcher(ranks), *options]
    job = Job([*launcher, *command], mpi.environment(quiet), ready=None)
    try:
        job.wait_for("ready", ready or ranks)
    except BaseException:
        job.end()
        raise
    return job


def ask(job):
    return why_json(diagnose(find_job(job.pid), BRIEFLY))


def settled(probe, verdict, at_fault, blocked=0):
    """Return the first answer of this kind. Ranks may be on their way until then.

    ``blocked`` is how many ranks must be waiting by then.
    """
    answers = []

    def is_settled():
        answers.append(answer := probe())
        assert answer["verdict"] != "deadlock" or verdict == "deadlock", answer
        is_due = (answer["verdict"], answer["at_fault"]) == (verdict, at_fault)
        return is_due and len(waits_by_rank(answer)) >= blocked

    try:
        wait_until(
            is_settled, f"the verdict is {verdict}, with {at_fault} at fault", 40
        )
    except AssertionError as error:
        raise AssertionError(f"{error}; the last was {answers[-1:]}") from None
    return answers[-1]


def waits_by_rank(answer, fields=("call", "peer", "tag")):
    waits = {}
    for wait in answer["waits"]:
        for rank in RankSet.parse(wait["ranks"]):
            waits.setdefault(rank, []).append(tuple(wait[field] for field in fields))
    return waits


def line_of(source, mark):
    """Return the number of the line that ends with the comment ``/* mark */``."""
    lines = source.read_text().splitlines()
    return 1 + next(i for i, line in enumerate(lines) if line.endswith(f"/* {mark} */"))
