"""What the tests of live jobs share."""

import os
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mpi_jobs import Job, build, wait_until
from support import rankscope_json

from rankscope.live.jobs import find_job
from rankscope.live.procfs import Process
from rankscope.live.stacks import job_stacks
from rankscope.ranks import RankSet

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

    def arrived():
        document = ask("stacks", pid, *options)
        print(functions(document), document["problems"])  # shown if the wait fails
        return functions(document) == expected and document

    return wait_until(arrived, f"the ranks are at {expected}")


def hung_pingpong(pid, size, ask=rankscope_json):
    """Return the stacks, with arguments, of pingpong_barrier.c once it is still.

    Functions alone cannot tell: it passes through the same ones on its way there.
    """
    barrier = {str(RankSet(range(2, size))): ["main", "MPI_Barrier"]}

    def arrived():
        document = settled(pid, PINGPONG | barrier, "--args", ask=ask)
        ping, pong, rest = (each["frames"] for each in document["classes"])
        rounds = [x[2]["arguments"][1]["values"][0]["value"] for x in (ping, pong)]
        return (rounds, rest[0]["line"]) == (["3", "4"], 58) and document

    return wait_until(arrived, "the last ball has been received")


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
