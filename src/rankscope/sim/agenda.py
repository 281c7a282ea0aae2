# cython: cdivision=True, infer_types=True
"""The simulated clock, and what is waiting for a delay to pass or a flow to end."""

import cython
from cython.cimports.cpython.mem import PyMem_Free
from cython.cimports.libc.math import INFINITY
from cython.cimports.rankscope.sim.flows import Flow, prefetch
from cython.cimports.rankscope.sim.heap import Heap, discard, lowest_key, put
from cython.cimports.rankscope.sim.sharing import hold_task, take_task

from rankscope.sim.sharing import Path, Sharing, Task


class Agenda:
    """Events within ``precision`` of the earliest fall due together with it."""

    def __init__(self, sharing: Sharing, precision: cython.double) -> None:
        self.sharing, self.precision = sharing, precision
        self.now = self.deadline = 0.0
        self.timers = Heap(cython.NULL, 0, 0)
        self.timer_count = self.size = 0
        self.flows_are_done = True

    def __dealloc__(self) -> None:
        PyMem_Free(self.timers.entries)

    def after(self, delay: cython.double, task: Task) -> cython.void:
        node = cython.address(hold_task(task).node)
        self.timer_count += 1
        node.order = self.timer_count
        put(cython.address(self.timers), node, self.now + delay)
        self.size += 1

    def after_work(self, path: Path, work: cython.double, task: Task) -> cython.void:
        self.sharing.start(path, work, task)
        self.size += 1

    def after_both(
        self, delay: cython.double, path: Path, work: cython.double, task: Task
    ) -> cython.void:
        """Let a delay pass, and then a flow drain."""
        self.after(delay, task)
        task.flow.bundle, task.flow.work = path.bundle, work

    def advance(self) -> cython.bint:
        """Move the clock to the next event, or return false if there is none."""
        date = min(self.sharing.next_finish(), lowest_key(cython.address(self.timers)))
        if date == INFINITY:
            return False
        # A sleep of exactly the precision must end later, whatever the rounding.
        self.now, self.deadline = date, date + self.precision * (1 - 1e-6)
        self.sharing.advance(date)
        self.flows_are_done = False
        return True

    def pop_due(self) -> Task | None:
        """Return a task whose time has come, if there is one."""
        task = None if self.flows_are_done else self.sharing.pop_finished(self.deadline)
        timers = cython.address(self.timers)
        while task is None:
            self.flows_are_done = True  # one that a timer starts has its own date
            if not timers.size or timers.entries[0].key > self.deadline:
                return None
            flow = cython.cast(cython.pointer[Flow], timers.entries[0].node)
            discard(timers, cython.address(flow.node))
            if timers.size:  # the next task, which starts with its node
                following = cython.cast(cython.p_char, timers.entries[0].node)
                for line in range(3):
                    prefetch(following + 64 * line)
            if flow.bundle:
                self.sharing.join(flow)
            else:
                task = take_task(flow)
        self.size -= 1
        return task

    def clear(self) -> cython.void:
        """Let go of every task, after a replay that was cut short."""
        self.deadline = INFINITY
        for _ in range(2):  # the first round may start flows
            self.flows_are_done = False
            while self.pop_due() is not None:
                pass
