# cython: cdivision=True, infer_types=True
"""The simulated clock, and what is waiting for a delay to pass or a flow to end."""

import cython
from cython.cimports.cpython.mem import PyMem_Free
from cython.cimports.libc.math import INFINITY, nextafter
from cython.cimports.rankscope.sim.agenda import Timer
from cython.cimports.rankscope.sim.heap import Heap, discard, lowest_key, put

from rankscope.sim.pool import Pool
from rankscope.sim.sharing import Path, Sharing


class Agenda:
    """Events less than ``precision`` after the earliest fall due together with it."""

    def __init__(self, sharing: Sharing, precision: cython.double) -> None:
        self.sharing, self.precision = sharing, precision
        self.now = self.deadline = 0.0
        self.timers = Heap(cython.NULL, 0, 0)
        self.timer_pool = Pool(cython.sizeof(Timer))
        self.timer_count = 0
        self.flows_are_done = True
        self.tasks: list[object] = []  # C structs refer to them by index
        self.free_tokens: list[int] = []

    def __dealloc__(self) -> None:
        PyMem_Free(self.timers.entries)

    def size(self) -> cython.Py_ssize_t:
        return len(self.tasks) - len(self.free_tokens)

    def hold(self, task: object) -> cython.Py_ssize_t:
        if not self.free_tokens:
            self.tasks.append(task)
            return len(self.tasks) - 1
        token: cython.Py_ssize_t = self.free_tokens.pop()
        self.tasks[token] = task
        return token

    def after(self, delay: cython.double, task: object) -> cython.void:
        timer = cython.cast(cython.pointer[Timer], self.timer_pool.take())
        self.timer_count += 1
        timer.node.place, timer.node.order = 0, self.timer_count
        timer.token = self.hold(task)
        put(cython.address(self.timers), cython.address(timer.node), self.now + delay)

    def after_work(self, path: Path, work: cython.double, task: object) -> cython.void:
        self.sharing.start(path, work, self.hold(task))

    def advance(self) -> cython.bint:
        """Move the clock to the next event, or return false if there is none."""
        date = min(self.sharing.next_finish(), lowest_key(cython.address(self.timers)))
        if date == INFINITY:
            return False
        self.now = date
        self.deadline = max(date, nextafter(date + self.precision, 0))
        self.sharing.advance(date)
        self.flows_are_done = False
        return True

    def pop_due(self) -> object:
        """Return a task whose time has come, or ``None``."""
        token = -1 if self.flows_are_done else self.sharing.pop_finished(self.deadline)
        if token < 0:
            self.flows_are_done = True  # one that a timer starts has its own date
            if lowest_key(cython.address(self.timers)) > self.deadline:
                return None
            timer = cython.cast(cython.pointer[Timer], self.timers.entries[0].node)
            discard(cython.address(self.timers), cython.address(timer.node))
            token = timer.token
            self.timer_pool.give_back(timer)
        task, self.tasks[token] = self.tasks[token], None
        self.free_tokens.append(token)
        return task
