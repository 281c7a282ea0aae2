# cython: cdivision=True, infer_types=True
"""Suspend processes and wake them, and account for the time in between."""

import cython
from cython.cimports.rankscope.sim.process import (
    BLOCKED,
    COMPUTING,
    READY,
    SLEEPING,
    STARTING,
)

from rankscope.sim.agenda import Agenda
from rankscope.sim.journal import Journal
from rankscope.sim.machine import Machine
from rankscope.sim.matching import Request
from rankscope.sim.process import Process


class Scheduler:
    def __init__(
        self, machine: Machine, agenda: Agenda, journal: Journal | None
    ) -> None:
        self.machine, self.agenda, self.journal = machine, agenda, journal
        self.first_ready: Process | None = None
        self.last_ready: Process | None = None

    def make_ready(self, process: Process) -> cython.void:
        process.state = READY
        if self.last_ready is None:
            self.first_ready = process
        else:
            self.last_ready.next_ready = process
        self.last_ready = process

    def pop_ready(self) -> Process | None:
        process = self.first_ready
        if process is not None:
            self.first_ready, process.next_ready = process.next_ready, None
            if process is self.last_ready:
                self.last_ready = None
        return process

    def sleep(
        self, process: Process, delay: cython.double, state: cython.int
    ) -> cython.void:
        process.state, process.since = state, self.agenda.now
        self.agenda.after(max(delay, self.agenda.precision), process)

    def compute(
        self, process: Process, flops: cython.double, state: cython.int
    ) -> cython.void:
        process.state, process.since = state, self.agenda.now
        node = process.rank.node
        if node.rank_count <= node.cores:
            self.agenda.after(flops / node.speed, process)
        else:
            self.agenda.after_work(self.machine.processor(node), flops, process)

    def block(self, process: Process) -> cython.void:
        process.state, process.since = BLOCKED, self.agenda.now
        process.rank.finish = self.agenda.now  # for good, if the trace is cut short

    def wake(self, process: Process) -> cython.void:
        """End a process's sleep or computation."""
        now = self.agenda.now
        if process.state == COMPUTING:
            process.rank.compute_time += now - process.since
        elif process.state == SLEEPING:
            process.rank.sleep_time += now - process.since
        elif process.state == STARTING:
            process.rank.start = now
        if self.journal is not None:
            self.journal.note_delay(process, now)
        self.make_ready(process)

    def complete(self, request: Request, cause: Request) -> cython.void:
        """Mark a request as done. ``cause`` is the message, or the request itself."""
        request.is_done = True
        if not request.is_awaited:
            return
        process = cython.cast(Process, request.owner)
        process.pending -= 1
        process.owed += request.overhead
        if process.state == BLOCKED and (process.owed > 0 or not process.pending):
            if self.journal is not None:
                self.journal.note_release(process, request, cause, self.agenda.now)
            self.make_ready(process)
