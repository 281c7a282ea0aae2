# cython: wraparound=False
# distutils: include_dirs = src/rankscope/record
# distutils: depends = src/rankscope/record/preload/format.h
"""Turn the steps of recorded calls into a program's actions.

Steps are kept as actions whose ``kind`` is the step's code. The decoder has checked
every number in them, so nothing is checked here.
"""

from collections import Counter

import cython
from cython.cimports.rankscope.record import wire
from cython.cimports.rankscope.trace.action import (
    COLLECTIVE,
    COMPUTE,
    ICOLLECTIVE,
    IRECV,
    ISEND,
    NO_SLOT,
    NOTHING,
    PROBE,
    RECV,
    SEND,
    SLEEP,
    WAIT,
    Action,
)

from rankscope.trace.program import Program


class CallSite:
    def __init__(self, index: cython.int, name: str) -> None:
        self.index = index  # in the tables
        self.name = name
        self.calls = 0


class Slot:
    """The actions that a slot holds, which are adjacent, and the plan that fills it."""

    def __init__(self) -> None:
        self.first = self.count = 0
        self.plan = self.plan_end = 0


class Performer:
    def __init__(self, steps: Program, keeps_actions: cython.bint) -> None:
        self.steps = steps
        self.keeps_actions = keeps_actions
        self.program = Program()
        self.slots: dict[int, Slot] = {}
        self.omissions: Counter[tuple[int, str]] = Counter()
        self.elapsed: float | None = None

    def pass_time(
        self, computed: cython.double, slept: cython.double, site: CallSite
    ) -> cython.void:
        """Add the seconds that went by before a call."""
        if self.keeps_actions and computed > 0:
            self.program.push(COMPUTE, site.index).amount = computed
        if self.keeps_actions and slept > 0:
            self.program.push(SLEEP, site.index).amount = slept

    def perform(
        self, start: cython.Py_ssize_t, end: cython.Py_ssize_t, site: CallSite
    ) -> cython.void:
        index: cython.Py_ssize_t
        for index in range(start, end):
            step = self.steps.actions + index
            if step.kind == wire.STEP_OMIT:
                self.omissions[step.peer, site.name] += 1
            elif step.kind == wire.STEP_FINALIZE:
                self.elapsed = step.amount
            elif not self.keeps_actions:
                continue
            elif step.kind <= wire.STEP_COLLECTIVE:
                self._post(step, site.index)
            elif step.kind == wire.STEP_PLAN:
                slot = self._slot(step.slot)
                slot.plan, slot.plan_end = index + 1, end
                return
            elif step.kind == wire.STEP_START:
                self._start(self._slot(step.slot), site)
            else:
                self._conclude(step, site.index)

    def _slot(self, number: cython.int) -> Slot:
        slot: Slot | None = self.slots.get(number)
        if slot is None:
            slot = self.slots[number] = Slot()
        return slot

    def _start(self, slot: Slot, site: CallSite) -> cython.void:
        index: cython.Py_ssize_t
        for index in range(slot.plan, slot.plan_end):
            step = self.steps.actions + index
            if step.kind <= wire.STEP_COLLECTIVE:
                self._post(step, site.index)
            elif step.kind == wire.STEP_OMIT:
                self.omissions[step.peer, site.name] += 1

    def _post(self, step: cython.pointer[Action], site: cython.int) -> cython.void:
        blocks: cython.bint = step.slot == NO_SLOT
        action = self.program.push(NOTHING, site)
        action[0] = step[0]
        action.site = site
        if step.kind == wire.STEP_SEND:
            action.kind = SEND if blocks else ISEND
        elif step.kind == wire.STEP_RECEIVE:
            action.kind = RECV if blocks else IRECV
        elif step.kind == wire.STEP_COLLECTIVE:
            action.kind = COLLECTIVE if blocks else ICOLLECTIVE
        else:
            action.kind = PROBE
        if not blocks:
            slot = self._slot(step.slot)
            if slot.first + slot.count != self.program.length - 1:
                slot.first, slot.count = self.program.length - 1, 0
            slot.count += 1

    def _conclude(self, step: cython.pointer[Action], site: cython.int) -> cython.void:
        slot = self._slot(step.slot)
        index: cython.Py_ssize_t
        for index in range(slot.first, slot.first + slot.count):
            request = self.program.actions + index
            if step.kind == wire.STEP_WAIT:
                self.program.push(WAIT, site).slot = step.slot
            elif step.kind == wire.STEP_CANCEL:
                request.kind = NOTHING
            elif step.kind == wire.STEP_FREE:
                request.slot = NO_SLOT
            elif request.kind == IRECV:
                request.peer, request.tag = step.peer, step.tag
        if step.kind != wire.STEP_RESOLVE:
            slot.count = 0

    def finish(self) -> Program:
        """Return the program, without the requests that were cancelled."""
        actions = self.program.actions
        kept: cython.Py_ssize_t = 0
        index: cython.Py_ssize_t
        for index in range(self.program.length):
            if actions[index].kind != NOTHING:
                actions[kept] = actions[index]
                kept += 1
        self.program.length = kept
        self.program.reserve(kept)
        return self.program
