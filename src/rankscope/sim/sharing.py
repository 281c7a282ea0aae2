# cython: cdivision=True, infer_types=True
"""Share links among flows, by weighted max-min fairness, exactly and incrementally.

A flow's rate is its *level* divided by its penalty. Each full link has a level, and
each flow runs at the lowest level among its links and its own cap. Flows on the same
path form a *bundle*, and the bundles that one link or cap holds back form a *group*,
with one level and one progress clock.

When a flow starts or ends, only the links whose load it changes are balanced again,
and then the links that those changes reach. A change never affects a lower level, so
taking the links in order of level settles the lowest for good and always ends; in any
other order, two links can hand a flow back and forth for ever.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import cython
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.cpython.mem import PyMem_Free
from cython.cimports.cpython.ref import Py_DECREF, Py_INCREF
from cython.cimports.libc.math import INFINITY
from cython.cimports.libc.string import memset
from cython.cimports.rankscope.sim.flows import (
    Bundle,
    Flow,
    Group,
    Hop,
    Link,
    Share,
    prefetch,
)
from cython.cimports.rankscope.sim.heap import discard, lowest_key, put

from rankscope.sim.groups import Groups
from rankscope.sim.pool import Pool

# Levels that differ by less than this fraction are equal, but for rounding.
TOLERANCE = cython.declare(cython.double, 1e-12)


@cython.cfunc
@cython.exceptval(check=False)
def _tightest(
    bundle: cython.pointer[Bundle], avoided: cython.pointer[Group]
) -> cython.pointer[Group]:
    """Return the group with the lowest level among a bundle's cap and links."""
    tightest: cython.pointer[Group] = bundle.cap
    for index in range(bundle.hop_count):
        group = cython.address(bundle.hops[index].link.group)
        if group.level < tightest.level and group != avoided:
            tightest = group
    return tightest


@cython.cfunc
@cython.inline
def _insert(bundle: cython.pointer[Bundle], flow: cython.pointer[Flow]) -> cython.void:
    if not bundle.flow_count:
        bundle.first = flow
    else:
        later = bundle.first if flow.finish < bundle.first.finish else flow
        put(cython.address(bundle.later), cython.address(later.node), later.finish)
        if later != flow:
            bundle.first = flow
    bundle.flow_count += 1


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _pop_first(bundle: cython.pointer[Bundle]) -> cython.pointer[Flow]:
    flow: cython.pointer[Flow] = bundle.first
    bundle.flow_count -= 1
    if bundle.flow_count:
        bundle.first = cython.cast(cython.pointer[Flow], bundle.later.entries[0].node)
        discard(cython.address(bundle.later), cython.address(bundle.first.node))
    return flow


class Task:
    """Something that waits for a flow to end. Only one at a time can be its own."""

    if TYPE_CHECKING:
        flow: Flow


def hold_task(task: Task) -> cython.pointer[Flow]:
    """Keep a task alive while only C structs point at it."""
    flow: cython.pointer[Flow] = cython.address(task.flow)
    if flow.task:
        raise ValueError("the task is already waiting")
    flow.task = cython.cast(cython.p_void, task)
    Py_INCREF(task)
    return flow


def take_task(flow: cython.pointer[Flow]) -> Task:
    """Undo ``hold_task``."""
    task = cython.cast(Task, flow.task)
    flow.task = cython.NULL
    Py_DECREF(task)
    return task


# Its pool is used in __dealloc__, so the collector must not clear it first.
@cython.no_gc
@cython.cclass
class Path:
    """A way through up to ``length`` links, which ``Sharing.extend`` adds.

    Its user keeps it alive for as long as it has flows.
    """

    def __init__(
        self,
        sharing: Sharing,
        length: cython.size_t,
        penalty: cython.double,
        cap: cython.double,
    ) -> None:
        if not (penalty > 0 and 0 < cap * penalty < INFINITY):
            raise ValueError("a path's penalty and cap must be positive and finite")
        self.pool, self.length = sharing.bundle_pool(length), length
        bundle = self.bundle = cython.cast(cython.pointer[Bundle], self.pool.take())
        memset(bundle, 0, self.pool.item_size)
        sharing.path_count += 1
        bundle.node.order, bundle.penalty = sharing.path_count, penalty
        bundle.cap = sharing.cap_group(cap * penalty)
        bundle.hops = cython.cast(cython.pointer[Hop], bundle + 1)

    def __dealloc__(self) -> None:
        if self.bundle:
            PyMem_Free(self.bundle.later.entries)
            self.pool.give_back(self.bundle)

    def lone_rate(self) -> cython.double:
        """Return the rate of a flow that has the path's links to itself."""
        bundle = self.bundle
        level: cython.double = bundle.cap.level
        for index in range(bundle.hop_count):
            hop = bundle.hops + index
            level = min(level, hop.link.capacity / hop.weight)
        rate: cython.double = level / bundle.penalty
        return rate


# Its pool is used in __dealloc__, so the collector must not clear it first.
@cython.no_gc
@cython.cclass
class Sharing:
    """Links, and flows that drain through them as time advances.

    Changes take effect together, at the next call of ``next_finish``.
    """

    def __init__(self) -> None:
        self.groups = Groups(TOLERANCE)
        self.link_pool = Pool(cython.sizeof(Link))
        self.links: list[int] = []  # their addresses
        self.caps: dict[float, int] = {}  # a link that no path crosses holds each group
        self.bundle_pools: dict[int, Pool] = {}  # by number of hops
        self.path_count = self.flow_count = 0
        self.moving = cython.NULL

    def __dealloc__(self) -> None:
        for index in range(len(self.links or ())):
            link = self.link(index)
            PyMem_Free(link.shares.items)
            PyMem_Free(link.group.watched.items)
            PyMem_Free(link.group.dormant.items)
            PyMem_Free(link.group.members.entries)

    def add_link(self, capacity: cython.double) -> cython.Py_ssize_t:
        """Add a link, and return its index."""
        if not capacity > 0:
            raise ValueError("a link's capacity must be positive")
        link = cython.cast(cython.pointer[Link], self.link_pool.take())
        link.capacity = capacity
        link.group.level = INFINITY
        link.node.order = link.group.node.order = len(self.links)
        self.links.append(cython.cast(cython.size_t, link))
        return len(self.links) - 1

    def link(self, index: cython.Py_ssize_t) -> cython.pointer[Link]:
        if not 0 <= index < len(self.links):
            raise IndexError(f"there is no link {index}")
        address: cython.size_t = self.links[index]
        return cython.cast(cython.pointer[Link], address)

    def extend(
        self, path: Path, index: cython.Py_ssize_t, load: cython.double
    ) -> cython.void:
        """Let each flow on a path load a link with ``load`` times its rate, or more."""
        bundle, link = path.bundle, self.link(index)
        if bundle.group or not 0 < load < INFINITY:
            raise ValueError("only an idle path can take a load, and a positive one")
        hop = bundle.hops
        while hop < bundle.hops + bundle.hop_count and hop.link != link:
            hop += 1
        if hop == bundle.hops + bundle.hop_count:
            if bundle.hop_count == path.length:
                raise ValueError("the path is full")
            hop.link, hop.bundle = link, bundle
            bundle.hop_count += 1
        hop.weight += load / bundle.penalty

    def cap_group(self, level: cython.double) -> cython.pointer[Group]:
        """Return the group of all bundles that are at a cap of this level."""
        index = self.caps.get(level)
        if index is None:
            index = self.caps[level] = self.add_link(INFINITY)
        group: cython.pointer[Group] = cython.address(self.link(index).group)
        group.level = level
        return group

    def bundle_pool(self, hop_count: cython.Py_ssize_t) -> Pool:
        pool: Pool | None = self.bundle_pools.get(hop_count)
        if pool is None:
            size = cython.sizeof(Bundle) + hop_count * cython.sizeof(Hop)
            pool = self.bundle_pools[hop_count] = Pool(size)
        return pool

    def start(self, path: Path, work: cython.double, task: Task) -> cython.void:
        """Start a flow. ``pop_finished`` returns its task once ``work`` is done."""
        flow = hold_task(task)
        flow.bundle, flow.work = path.bundle, work
        self.join(flow)

    def join(self, flow: cython.pointer[Flow]) -> cython.void:
        """Start a held flow whose bundle and work are set."""
        bundle, flow.bundle = flow.bundle, cython.NULL
        for index in range(bundle.hop_count):
            prefetch(bundle.hops[index].link)
        for index in range(bundle.hop_count):
            prefetch(bundle.hops[index].link.shares.items)
        group = bundle.group
        if group:
            self.groups.leave(bundle)
        else:
            group = _tightest(bundle, cython.NULL)
            bundle.progress = 0
        flow.finish = bundle.progress + flow.work * bundle.penalty
        self.flow_count += 1
        flow.node.order = self.flow_count
        _insert(bundle, flow)
        self.groups.enter(bundle, group)
        self.groups.disturb_path(bundle, 0)

    def next_finish(self) -> cython.double:
        """Return the date at which the next flow ends; infinity if there is none."""
        if self.groups.unsettled.size:
            self.settle()
        if self.groups.touched:
            self.groups.update_calendar()
        date: cython.double = lowest_key(cython.address(self.groups.calendar))
        return max(date, self.groups.now)

    def advance(self, now: cython.double) -> cython.void:
        self.groups.now = now

    def pop_finished(self, deadline: cython.double) -> Task | None:
        """End a flow that is due by ``deadline``, if any, and return its task."""
        groups = self.groups
        if groups.touched:
            groups.update_calendar()
        if not groups.calendar.size or groups.calendar.entries[0].key > deadline:
            return None
        group = cython.cast(cython.pointer[Group], groups.calendar.entries[0].node)
        bundle = cython.cast(cython.pointer[Bundle], group.members.entries[0].node)
        groups.leave(bundle)
        flow = _pop_first(bundle)
        if bundle.flow_count:
            groups.enter(bundle, group)
        groups.disturb_path(bundle, group.level)
        return take_task(flow)

    def rate(self, path: Path) -> cython.double:
        """Return the present rate of each flow on a path."""
        self.settle()
        bundle = path.bundle
        rate: cython.double = bundle.group.level / bundle.penalty if bundle.group else 0
        return rate

    def settle(self) -> cython.void:
        groups = self.groups
        unsettled = cython.address(groups.unsettled)
        patience = 64 * (len(self.links) + 64)
        steps = 0
        while unsettled.size:
            link = cython.cast(cython.pointer[Link], unsettled.entries[0].node)
            self.balance(link)
            discard(unsettled, cython.address(link.node))
            steps += 1
            if steps % 32 == 0:
                PyErr_CheckSignals()
            if steps % patience == 0:
                # Only rounding among tied levels could keep the loop going this long.
                groups.tolerance *= 2
        groups.tolerance = TOLERANCE

    def balance(self, link: cython.pointer[Link]) -> cython.void:
        """Give a link the level that fills it, and the bundles that it holds back."""
        group = cython.address(link.group)
        margin = 1 + self.groups.tolerance
        level = self.fair_level(link)
        while level > group.level * margin and self.release(group, level / margin):
            level = self.fair_level(link)
        if level > group.level * margin or level * margin < group.level:
            self.groups.set_level(group, level)
        self.capture(link)

    def fair_level(self, link: cython.pointer[Link]) -> cython.double:
        """Return the level that fills a link, if only it holds its own group back."""
        own: cython.double = link.own.weight
        capacity: cython.double = link.capacity
        load, weight, highest = 0.0, own, 0.0
        shares = link.shares.items
        for index in range(min(link.group.watched.size, 32)):
            prefetch(link.group.watched.items[index])
        for index in range(link.shares.size):
            share = shares[index]
            if share.is_dormant:
                self.groups.wake(share)
            load += share.weight * share.level
            weight += share.weight
            highest = max(highest, share.level)
        link.load, link.weight = load, weight
        if not link.own.hops and load <= capacity * (1 + self.groups.tolerance):
            return cython.cast(cython.double, INFINITY)

        level = capacity / weight
        if link.own.hops:
            level = max(level, (capacity - load) / own)
        # Shares above the level must come down to it, which leaves room to raise it.
        while level < highest:
            load, weight = 0.0, own
            for index in range(link.shares.size):
                share = shares[index]
                if share.level <= level:
                    load += share.weight * share.level
                else:
                    weight += share.weight
            if (capacity - load) / weight <= level:
                break
            level = (capacity - load) / weight
        return level

    def release(
        self, group: cython.pointer[Group], level: cython.double
    ) -> cython.bint:
        """Hand over the members that meet another limit below ``level``, if any."""
        for index in range(group.watched.size):
            if group.watched.items[index].link.group.level < level:
                self.mark_all(group.watched.items[index])
        if group.lowest_cap < level:
            lowest: cython.double = INFINITY
            for index in range(group.members.size):
                node = group.members.entries[index].node
                bundle = cython.cast(cython.pointer[Bundle], node)
                if bundle.cap.level < level:
                    self.mark(bundle)
                else:
                    lowest = min(lowest, bundle.cap.level)
            group.lowest_cap = lowest
        if not self.moving:
            return False
        self.move_marked(cython.NULL, group)
        return True

    def capture(self, link: cython.pointer[Link]) -> cython.void:
        """Take over the bundles that run above a link's level."""
        limit = link.group.level * (1 + self.groups.tolerance)
        for index in range(link.shares.size):
            if link.shares.items[index].level > limit:
                self.mark_all(link.shares.items[index])
        self.move_marked(cython.address(link.group), cython.NULL)

    def mark(self, bundle: cython.pointer[Bundle]) -> cython.void:
        """Note a bundle to move later: moving it changes the lists being walked."""
        if not bundle.is_moving:
            bundle.is_moving = True
            bundle.next_moving, self.moving = self.moving, bundle

    def mark_all(self, share: cython.pointer[Share]) -> cython.void:
        hop = share.hops
        while hop:
            self.mark(hop.bundle)
            hop = hop.next

    def move_marked(
        self, target: cython.pointer[Group], avoided: cython.pointer[Group]
    ) -> cython.void:
        """Move bundles to ``target``, or else each to its next tightest limit."""
        while self.moving:
            bundle, self.moving = self.moving, self.moving.next_moving
            bundle.is_moving = False
            group = target if target else _tightest(bundle, avoided)
            changes_from = min(bundle.group.level, group.level)
            self.groups.leave(bundle)
            self.groups.enter(bundle, group)
            self.groups.disturb_path(bundle, changes_from)
