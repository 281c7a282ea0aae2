# cython: cdivision=True, infer_types=True
"""Follow a replay: keep its critical path, and find the cause of each wait.

Every process holds the last step of the chain of events that brought it to the present.
A delay adds a step to its own chain; a message that releases it hands over the chain
of whichever side was ready last. Chains that nobody holds are freed, and the one that
ends last is the critical path. Its beginning is added up and freed as soon as no other
chain branches off there, which keeps the steps few enough to stay in the cache.
"""

from array import array

import cython
from cython.cimports.cpython.ref import Py_REFCNT
from cython.cimports.libc.limits import LONG_MAX
from cython.cimports.libc.math import INFINITY
from cython.cimports.rankscope.predict.accountant import Transit
from cython.cimports.rankscope.predict.tally import (
    BANDWIDTH,
    COMPUTE,
    CONTENTION,
    IMBALANCE,
    LATE_RECEIVER,
    LATE_SENDER,
    LATENCY,
    OVERHEAD,
    SLEEP,
    Place,
)
from cython.cimports.rankscope.sim.process import COMPUTING, PAYING, POLLING

from rankscope.platform.model import Platform
from rankscope.predict.tally import CAUSES, Tally
from rankscope.predict.traffic import Traffic
from rankscope.sim.journal import Journal
from rankscope.sim.matching import Request
from rankscope.sim.process import Process
from rankscope.trace.model import Trace

IN_TRANSIT = cython.declare(cython.int, 255)  # the cause of a step that has several
SETTLING_PERIOD = cython.declare(cython.long, 2048)  # new steps, at the least


@cython.freelist(4096)
@cython.no_gc  # a chain has no cycle, and is long
@cython.cclass
class Step:
    """A stretch of a chain. All that a chain does in one collective is one step."""

    def __init__(self) -> None:
        self.previous: Step | None = None
        self.end = 0.0
        self.transit = Transit(0, 0, 0, 0)
        self.rank = self.site = self.call = self.cause = 0
        self.collective = 0  # tells one collective from the next; 0 outside any

    def __dealloc__(self) -> None:
        # One by one, since freeing a long chain by recursion would overflow the stack.
        # Count through a local: reading an attribute adds a reference of its own.
        earlier: Step | None = self.previous
        self.previous = None
        while earlier is not None and Py_REFCNT(earlier) == 1:
            earlier = earlier.previous

    def start(self) -> cython.double:
        return 0.0 if self.previous is None else self.previous.end

    def place(self) -> Place:
        return Place(self.rank, self.site, self.call)


@cython.cfunc
@cython.inline
def _place(process: Process) -> Place:
    return Place(process.rank.number, process.call.site, process.call_index())


@cython.cfunc
@cython.exceptval(check=False)
def _transit_of(send: Request, now: cython.double) -> Transit:
    latency = min(send.latency, now - send.started_at)
    draining = now - send.started_at - latency
    alone = send.work / send.route.lone_rate()
    if draining < alone * (1 + 1e-6) + 1e-12 * now:  # what is left over is rounding
        alone = draining
    return Transit(0, latency, alone, draining - alone)


@cython.cfunc
def _spread(
    tally: Tally, place: Place, transit: Transit, seconds: cython.double
) -> cython.int:
    """Charge ``seconds`` in the proportions of ``transit``."""
    total: cython.double = transit.overhead
    total = total + transit.latency + transit.bandwidth + transit.contention
    if not 0 < total < INFINITY:  # a transit's floats overflow long before the clock
        transit, total = Transit(0, 1, 0, 0), 1
    scale = seconds / total
    tally.add(OVERHEAD, place, -1, transit.overhead * scale)
    tally.add(LATENCY, place, -1, transit.latency * scale)
    tally.add(BANDWIDTH, place, -1, transit.bandwidth * scale)
    tally.add(CONTENTION, place, -1, transit.contention * scale)
    return 0


class Ledger:
    """The charges of a chain, up to and including the step ``latest``."""

    def __init__(self, ranks_share_sites: bool, size: int) -> None:
        self.tally = Tally(ranks_share_sites)
        self.busy = array("d", [0.0]) * size  # each rank's time outside MPI
        self.latest: Step | None = None

    def extend_to(self, last: Step | None) -> cython.void:
        address: cython.size_t = self.busy.buffer_info()[0]
        busy = cython.cast(cython.pointer[cython.double], address)
        step = last
        while step is not None and step is not self.latest:
            seconds = step.end - step.start()
            if step.cause == IN_TRANSIT:
                _spread(self.tally, step.place(), step.transit, seconds)
            else:
                self.tally.add(step.cause, step.place(), -1, seconds)
                busy[step.rank] += seconds
            step = step.previous
        self.latest = last


class Accountant(Journal):
    def __init__(self, trace: Trace, platform: Platform, keeps_steps: bool) -> None:
        self.ranks_share_sites, self.size = trace.is_timed, trace.size
        self.waiting = Tally(self.ranks_share_sites)
        self.traffic = Traffic(platform, trace.size)
        self.settled = Ledger(self.ranks_share_sites, self.size)
        self.last: Step | None = None
        self.until_settling = LONG_MAX if keeps_steps else SETTLING_PERIOD

    def extend(
        self,
        process: Process,
        previous: Step | None,
        now: cython.double,
        cause: cython.int,
        transit: Transit,
    ) -> Step:
        """Make a process's chain that of ``previous``, and one step more."""
        step: Step = Step.__new__(Step)
        place = _place(process)
        step.rank, step.site, step.call = place.rank, place.site, place.call
        if place.rank >= self.size:
            raise ValueError("the replay has more ranks than the trace")
        step.end, step.cause = now, cause
        if process.completion is not None and cause == IN_TRANSIT:
            step.collective = process.sequence << 12 ^ process.call.communicator
            if previous is not None and previous.collective == step.collective:
                transit.overhead += previous.transit.overhead
                transit.latency += previous.transit.latency
                transit.bandwidth += previous.transit.bandwidth
                transit.contention += previous.transit.contention
                previous = previous.previous
        step.previous, step.transit = previous, transit
        process.cause = step
        if process.completion is None:
            self.last = step
        self.until_settling -= 1
        if not self.until_settling:
            self.settle()
        return step

    def settle(self) -> cython.void:
        """Add up and free the beginning of the last chain, up to its first fork."""
        self.until_settling = SETTLING_PERIOD
        if self.last is None:
            return
        first: Step = self.last
        fork: Step | None = first
        while first.previous is not None:
            first = first.previous
            self.until_settling += 1  # so that a chain that stays long is walked seldom
            # Its successor and this local hold it, and perhaps the ledger.
            if Py_REFCNT(first) > 2 + (first is self.settled.latest):
                fork = first
        for _ in range(3):  # as far as a chain that goes on from the fork looks back
            fork = fork and fork.previous
        if fork is None:
            return
        if first is not self.settled.latest:
            latest = self.settled.latest
            if latest is not None and Py_REFCNT(latest) > 2:
                return  # the ledger is that of another chain, which may yet end last
            self.settled = Ledger(self.ranks_share_sites, self.size)
        self.settled.extend_to(fork)
        fork.previous = None

    def note_delay(self, process: Process, now: cython.double) -> cython.void:
        seconds = now - process.since
        cause = COMPUTE if process.state == COMPUTING else SLEEP
        if process.state in (PAYING, POLLING):
            cause = IN_TRANSIT
            if process.completion is None:
                waited = LATE_SENDER if process.state == POLLING else OVERHEAD
                self.waiting.add(waited, _place(process), -1, seconds)
        self.extend(process, process.cause, now, cause, Transit(seconds, 0, 0, 0))

    def note_release(
        self, process: Process, request: Request, cause: Request, now: cython.double
    ) -> cython.void:
        if cause.is_send:
            transit = _transit_of(cause, now)
            step = self.extend(process, cause.cause, now, IN_TRANSIT, transit)
            if process.completion is None:
                self.charge_message(process, request, cause, step)
            return
        if cause.order:  # a probe, whose sender has come at last
            self.waiting.add(
                LATE_SENDER, _place(process), cause.peer, now - process.since
            )
        else:
            self.charge_collective(process, cause.cause)
        process.cause = self.last = cause.cause

    def note_arrival(self, send: Request, now: cython.double) -> cython.void:
        self.traffic.add(send)

    def charge_message(
        self, process: Process, request: Request, send: Request, step: Step
    ) -> cython.void:
        place, late = step.place(), send.started_at - process.since
        if request.is_send:
            self.waiting.add(LATE_RECEIVER, place, send.peer, max(late, 0.0))
        else:
            sender = cython.cast(Process, send.owner).rank.number
            self.waiting.add(LATE_SENDER, place, sender, max(late, 0.0))
        # Of a message that left before the wait began, the latency is hidden first.
        transit = step.transit
        transit.latency = max(0.0, transit.latency + min(late, 0.0))
        seconds = step.end - max(process.since, send.started_at)
        _spread(self.waiting, place, transit, seconds)

    def charge_collective(self, process: Process, step: Step | None) -> cython.void:
        if step is not None and step.cause == COMPUTE:
            step = step.previous  # the reduction's own arithmetic is no waiting
        if step is None or step.end <= process.since:
            return
        place, start = _place(process), max(step.start(), process.since)
        latecomer = -1 if step.previous is None else step.previous.rank
        self.waiting.add(IMBALANCE, place, latecomer, start - process.since)
        _spread(self.waiting, place, step.transit, step.end - start)

    def critical_path(self) -> tuple[Tally, dict[int, float]]:
        """Return the path's charges, and how long each rank is outside MPI on it."""
        first = self.last
        while first is not None and first.previous is not None:
            first = first.previous
        if first is not self.settled.latest:
            self.settled = Ledger(self.ranks_share_sites, self.size)
        self.settled.extend_to(self.last)
        busy = {rank: time for rank, time in enumerate(self.settled.busy) if time}
        return self.settled.tally, busy

    def critical_steps(self) -> list[tuple[int, float, float, str]]:
        """Return the path in order, as rank, start, end, and compute, sleep or MPI.

        It is whole only with ``keeps_steps``.
        """
        steps = []
        step = self.last
        while step is not None:
            what = "MPI" if step.cause == IN_TRANSIT else CAUSES[step.cause]
            steps.append((step.rank, step.start(), step.end, what))
            step = step.previous
        return steps[::-1]
