"""Run many replays at once: on this machine's cores, or through any executor.

A task carries its whole scenario, so workers need neither the files nor shared memory.
Copying a trace costs a few hundredths of replaying it.
"""

import os
import pickle
import signal
import threading
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager
from typing import NamedTuple, cast
lazy from concurrent.futures import ProcessPoolExecutor
lazy from multiprocessing import get_context, parent_process
lazy from multiprocessing.process import BaseProcess

lazy from mpi4py.futures import MPICommExecutor

from rankscope.errors import InputError, RankscopeError, UnavailableError
from rankscope.platform.model import Platform
from rankscope.predict.programs import pack, unpack
from rankscope.predict.scenario import Scenario
from rankscope.trace.model import Site, Trace

_MOST_IN_FLIGHT = 4096


class Timing(NamedTuple):
    """What is kept of a replay. Computing and waiting are means over the ranks."""

    simulated_time: float
    computing: float
    waiting: float
    events: int  # actions and messages: what the replay cost
    warnings: list[str]


def time_scenario(scenario: Scenario) -> Timing:
    # Any callback lets other threads run, as a worker's watch on its parent must.
    result = scenario.replay(lambda done, total: None)
    size = scenario.trace.size
    return Timing(
        result.simulated_time,
        sum(result.rank_compute) / size,
        sum(result.rank_waiting) / size,
        result.actions + result.messages,
        result.warnings,
    )


def nowhere(rank: int, site: int) -> Site:
    """Stand in for ``Trace.locate`` in a trace that has no files."""
    return Site(None, None)


def pack_trace(trace: Trace) -> bytes:
    """Return all of a trace that a replay's time depends on."""
    rest = trace._replace(programs=[], locate=nowhere, remarks=(), warnings=())
    return pickle.dumps((list(map(pack, trace.programs)), rest))


def _time_packed(
    packed: bytes, platform: Platform, hosts: list[int], cfg: Mapping[str, object]
) -> Timing | None:
    programs, rest = pickle.loads(packed)
    trace = rest._replace(programs=list(map(unpack, programs)))
    try:
        return time_scenario(Scenario(trace, platform, hosts, cfg))
    except RankscopeError:
        return None  # only the parent can name the trace's files and lines


class Replayer:
    """Times scenarios on an executor, or in this process if there is none."""

    def __init__(self, executor: Executor | None = None) -> None:
        self._executor = executor
        self._packed: tuple[Trace, bytes] | None = None

    def unordered(self, scenarios: Iterable[Scenario]) -> Iterator[tuple[int, Timing]]:
        """Yield each scenario's index and timing, as soon as it is known."""
        if self._executor is None:
            yield from enumerate(map(time_scenario, scenarios))
            return
        running: dict[Future[Timing | None], tuple[int, Scenario]] = {}
        try:
            for index, scenario in enumerate(scenarios):
                task = self._pack(scenario.trace), *scenario[1:]
                running[self._executor.submit(_time_packed, *task)] = index, scenario
                if len(running) == _MOST_IN_FLIGHT:
                    yield from _collect(running)
            while running:
                yield from _collect(running)
        except BrokenExecutor:
            cause = "a worker process died, most likely for want of memory"
            raise RankscopeError(cause, "Run fewer at once, with -j.") from None
        finally:
            for future in running:
                future.cancel()

    def times(self, scenarios: Iterable[Scenario]) -> list[float]:
        """Return the simulated times, in order."""
        return [
            timing.simulated_time for _, timing in sorted(self.unordered(scenarios))
        ]

    def _pack(self, trace: Trace) -> bytes:
        if self._packed is None or self._packed[0] is not trace:
            self._packed = trace, pack_trace(trace)
        return self._packed[1]


def _collect(
    running: dict[Future[Timing | None], tuple[int, Scenario]],
) -> Iterator[tuple[int, Timing]]:
    for future in wait(running, return_when=FIRST_COMPLETED).done:
        index, scenario = running.pop(future)
        yield index, future.result() or time_scenario(scenario)


def job_count(jobs: int | None) -> int:
    """Return ``jobs``, or by default the number of cores that we may use."""
    if jobs is not None and jobs < 1:
        raise InputError(f"cannot run {jobs} replays at once", "Give 1 or more.", "-j")
    return jobs or os.process_cpu_count() or 1


@contextmanager
def local_workers(jobs: int) -> Iterator[Executor | None]:
    """Yield a pool of processes that end with the block, or with this process.

    They are forks, so they know the algorithms that the user has registered.
    """
    if jobs <= 1:
        yield None
        return
    with ProcessPoolExecutor(jobs, get_context("fork"), _follow_parent) as pool:
        try:
            yield pool
        except BaseException:
            pool.kill_workers()
            raise


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end if that is killed."""

    def leave_with(parent: BaseProcess) -> None:
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave_with, args=[parent_process()], daemon=True).start()


@contextmanager
def mpi_workers() -> Iterator[Executor | None]:
    """On rank 0, yield the other ranks as workers. They get None once all is done."""
    try:
        manager = MPICommExecutor()
    except (ImportError, RuntimeError) as error:
        raise UnavailableError(
            f"cannot use mpi4py: {str(error).splitlines()[0]}",
            "Install it with  pip install mpi4py,  and load your MPI.",
        ) from None
    with manager as executor:
        yield cast(Executor | None, executor)  # mpi4py's stubs mistype it
