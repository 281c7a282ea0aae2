# cython: infer_types=True
"""Tie each wait and test of a text trace to the slot of the requests that it means.

A line names a request by source, destination and tag, so each such key gets a slot.
A bare line means the newest open request, which gets a slot of its own. The parser
leaves the key in ``peer``, ``amount`` and ``tag``, and marks a bare line ``KEEP``.
"""

import cython
from cython.cimports.rankscope.trace.action import (
    ANY,
    EXCHANGE_SLOT,
    IRECV,
    ISEND,
    KEEP,
    NO_SLOT,
    NOBODY,
    TEST,
    WAIT,
    WAITALL,
    Action,
)

from rankscope.trace.program import Program


@cython.final
@cython.no_gc
@cython.cclass
class Slot:
    number: cython.int
    open_count: cython.long
    was_tested: cython.bint

    def __init__(self, number: cython.int) -> None:
        self.number = number


@cython.final
@cython.cclass
class Requests:
    """One rank's open requests, as far as the text tells."""

    rank: cython.int
    slots: dict[object, Slot]
    opened: list[Slot]  # in order, and with those that a wait has since ended

    def __init__(self, rank: cython.int) -> None:
        self.rank = rank
        self.slots = {}
        self.opened = []

    @cython.cfunc
    def key(
        self, source: cython.int, target: cython.int, tag: cython.int
    ) -> cython.ulonglong:
        """Pack a key, of which one end is this rank, into one number."""
        is_incoming: cython.bint = target == self.rank
        peer: cython.ulonglong = source if is_incoming else target
        low_half: cython.uint = tag
        high_half: cython.ulonglong = (peer - NOBODY) << 1 | is_incoming
        return high_half << 32 | low_half

    @cython.cfunc
    def open(self, key: object) -> cython.int:
        slot: Slot | None = self.slots.get(key)
        if slot is None:
            slot = self.slots[key] = Slot(len(self.slots))
        slot.open_count += 1
        self.opened.append(slot)
        return slot.number

    @cython.cfunc
    def close_all(self) -> cython.void:
        for slot in self.opened:
            slot.open_count = 0
        self.opened.clear()

    @cython.cfunc
    def newest(self) -> Slot | None:
        while self.opened and not self.opened[-1].open_count:
            self.opened.pop()
        return self.opened[-1] if self.opened else None

    @cython.cfunc
    def named(
        self, source: cython.int, target: cython.int, tag: cython.int
    ) -> Slot | None:
        """Find a key's slot. A wildcard receive also answers to its message's key."""
        if self.rank not in (source, target):
            return None
        exact: Slot | None = self.slots.get(self.key(source, target, tag))
        if target == self.rank and (exact is None or not exact.open_count):
            for sender, wanted in (ANY, tag), (source, ANY), (ANY, ANY):
                slot: Slot | None = self.slots.get(self.key(sender, target, wanted))
                if slot is not None and slot.open_count:
                    return slot
        return exact


@cython.cfunc
def _from_pid(number: cython.int, first_pid: cython.int) -> cython.int:
    return number - first_pid if number >= first_pid else number


def assign_slots(
    program: Program,
    rank: cython.int,
    has_tags: cython.bint,
    first_pid: cython.int,
    includes_sends: cython.bint,
) -> int | None:
    """Fill in the slots, and return the index of the first wait that has no request."""
    requests = Requests(rank)
    action: cython.pointer[Action]
    for index in range(program.length):
        action = program.actions + index
        if action.slot == EXCHANGE_SLOT:
            continue
        if action.kind == IRECV or (action.kind == ISEND and includes_sends):
            key: object = len(requests.opened)
            if has_tags and action.kind == IRECV:
                key = requests.key(action.peer, rank, action.tag)
            elif has_tags:
                key = requests.key(rank, action.peer, action.tag)
            action.slot = requests.open(key)
        elif action.kind == WAITALL:
            requests.close_all()
        elif action.kind in (WAIT, TEST) and not _close(requests, action, first_pid):
            return index
    return None


@cython.cfunc
def _close(
    requests: Requests, action: cython.pointer[Action], first_pid: cython.int
) -> cython.bint:
    if action.mode == KEEP:
        slot = requests.newest()
    else:
        target = _from_pid(cython.cast(cython.int, action.amount), first_pid)
        slot = requests.named(_from_pid(action.peer, first_pid), target, action.tag)
    action.slot = NO_SLOT if slot is None else slot.number
    if slot is None:
        return bool(action.kind == TEST and action.mode == KEEP)
    if action.kind == TEST:
        slot.was_tested = True
    elif slot.open_count:
        slot.open_count -= 1
    else:
        return slot.was_tested
    if action.kind == WAIT and action.mode == KEEP:
        requests.opened.pop()
    return True


def count_waits_to_come(program: Program) -> None:
    """Put in each wait's ``peer`` how many of its slot's requests will get a wait.

    A request that a test has completed stays in its slot, for the wait that usually
    follows. If the slot holds more requests than that count, the trace never waits
    for that one, and it must not swallow the wait that is meant for a newer one.
    """
    has_tests: cython.bint = False
    for index in range(program.length):
        action = program.actions + index
        if action.kind in (WAIT, TEST):
            action.amount = action.peer = action.tag = 0
            has_tests |= action.kind == TEST
    if not has_tests:
        return
    surplus: dict[int, int] = {}
    for index in range(program.length - 1, -1, -1):
        action = program.actions + index
        if action.kind == WAIT:
            action.peer = surplus[action.slot] = surplus.get(action.slot, 0) + 1
        elif action.kind == WAITALL and action.slot == NO_SLOT:
            surplus.clear()
        elif (action.kind == ISEND or action.kind == IRECV) and surplus.get(
            action.slot
        ):
            surplus[action.slot] -= 1
