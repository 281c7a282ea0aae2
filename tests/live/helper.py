"""What the tests of live jobs share."""

import os
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mpi_jobs import Job, build, wait_until
from support import rankscope_json

from rankscope.live.jobs import find_job
from rankscope.live.procfs import Process
from rankscope.live.stacks import job_stacks

SOURCES = Path(__file__).parent / "programs"
SHAPES = SOURCES / "shapes.c"
PINGPONG = {
    "0": ["main", "run_pair", "ping", "MPI_Recv"],
    "1": ["main", "run_pair", "pong", "MPI_Recv"],
}


def functions(document, key="classes"):
    """Map each class's ranks to its functions."""
    return {
        each["ranks"]: [frame["function"] for frame in each["frames"]]
        for each in document[key]
    }


def settled(pid, expected, *options, ask=rankscope_json):
    """Return the stacks of a job once its ranks have got to where they hang."""
    seen = []

    def arrived():
        seen.append(ask("stacks", pid, *options))
        return functions(seen[-1]) == expected or len(seen) > 40

    wait_until(arrived, "the ranks hang")
    assert functions(seen[-1]) == expected
    return seen[-1]


def shapes(*flags):
    return build("cc", SHAPES, "-pthread", "-w", *(flags or ("-g", "-O2")))


def wait_for_state(pid, states):
    wait_until(lambda: Process(pid).state in states, f"process {pid} is in {states}")


@contextmanager
def shape(*arguments, program=None, state="S"):
    """Run shapes.c, and yield it once it has come to rest."""
    with Job([program or shapes(), *arguments]) as job:
        wait_for_state(job.pid, state)
        yield job


@contextmanager
def ranks_of_shapes(*names):
    """Yield a job id and a process for each rank, as Flux would start them."""
    with ExitStack() as stack:
        ranks = []
        for rank, name in enumerate(names):
            env = os.environ | {
                "FLUX_TASK_RANK": str(rank),
                "FLUX_JOB_SIZE": str(len(names)),
                "FLUX_JOB_ID": f"{os.getpid()}-{id(stack)}",
            }
            ranks.append(stack.enter_context(Job([shapes(), name], env)))
            wait_for_state(ranks[-1].pid, "D" if name == "vfork" else "S")
        yield ranks[0].pid, ranks


def stacks_of(pid, options=None):
    return job_stacks(find_job(pid, any_program=True), options)


def own_functions(stack_class, module="shapes"):
    return [x.function for x in stack_class.frames if x.module == module]
