# cython: cdivision=True, infer_types=True
"""Keep the books for ``sharing.py``: who is in which group, and what links carry.

A change of level costs one step for each link that the group loads, however many
flows it has. A large group skips even most of those: where a link has room to spare,
the group's share reserves twice its level and lies dormant until that is used up.
"""

import cython
from cython.cimports.cpython.mem import PyMem_Free
from cython.cimports.libc.math import INFINITY, fabs
from cython.cimports.rankscope.sim.flows import Bundle, Group, Link, Share
from cython.cimports.rankscope.sim.heap import Heap, discard, lowest_key, put

from rankscope.sim.pool import Pool

Bits = cython.union(number=cython.double, pattern=cython.longlong)

# From this many members on, a group's shares may lie dormant.
LARGE_GROUP = cython.declare(cython.int, 16)
# Merging shares only saves time, so the search for one to merge with is short.
SHARE_SEARCH = cython.declare(cython.int, 4)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _file_in_group(share: cython.pointer[Share], dormant: cython.bint) -> cython.void:
    group = share.group
    head = cython.address(group.dormant) if dormant else cython.address(group.watched)
    share.is_dormant = dormant
    share.next_in_group = head[0]
    share.from_group = head
    if head[0]:
        head[0].from_group = cython.address(share.next_in_group)
    head[0] = share


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _drop_from_group(share: cython.pointer[Share]) -> cython.void:
    share.from_group[0] = share.next_in_group
    if share.next_in_group:
        share.next_in_group.from_group = share.from_group


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _account(share: cython.pointer[Share], level: cython.double) -> cython.void:
    share.link.load += share.weight * (level - share.level)
    share.level = level


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _rounded_down(level: cython.double) -> cython.double:
    """Drop the last bits, so that tied links are always taken in the same order.

    The first of them keeps the bundles they have in common, and nothing need move.
    """
    bits = Bits(number=level)
    bits.pattern &= ~0xFFF
    rounded: cython.double = bits.number
    return rounded


class Groups:
    def __init__(self, tolerance: cython.double) -> None:
        self.now = 0.0
        self.tolerance = tolerance
        self.calendar = Heap(cython.NULL, 0, 0)
        self.unsettled = Heap(cython.NULL, 0, 0)
        self.touched = cython.NULL
        self.shares = Pool(cython.sizeof(Share))

    def __dealloc__(self) -> None:
        PyMem_Free(self.calendar.entries)
        PyMem_Free(self.unsettled.entries)

    def enter(
        self, bundle: cython.pointer[Bundle], group: cython.pointer[Group]
    ) -> cython.void:
        """Put a bundle that has flows into a group, and its load on its links."""
        if not group.members.size:
            group.clock, group.since = 0, self.now
            group.lowest_cap = group.ceiling = INFINITY
        group.lowest_cap = min(group.lowest_cap, bundle.cap.level)
        bundle.group = group
        bundle.entry_clock = self.clock(group)
        due = bundle.entry_clock + (bundle.first.finish - bundle.progress)
        put(cython.address(group.members), cython.address(bundle.node), due)
        self.touch(group)

        for index in range(bundle.hop_count):
            hop = bundle.hops + index
            share = hop.share = self.share_of(group, hop.link)
            hop.next, hop.from_share = share.hops, cython.address(share.hops)
            if share.hops:
                share.hops.from_share = cython.address(hop.next)
            share.hops = hop
            weight = hop.weight * bundle.flow_count
            share.weight += weight
            hop.link.weight += weight
            hop.link.load += weight * share.level

    def leave(self, bundle: cython.pointer[Bundle]) -> cython.void:
        """Undo ``enter``, and note how far the bundle has come."""
        group = bundle.group
        bundle.group = cython.NULL
        bundle.progress += self.clock(group) - bundle.entry_clock
        discard(cython.address(group.members), cython.address(bundle.node))
        self.touch(group)

        for index in range(bundle.hop_count):
            hop = bundle.hops + index
            share, link = hop.share, hop.link
            hop.from_share[0] = hop.next
            if hop.next:
                hop.next.from_share = hop.from_share
            # The last one out takes the rounding errors along.
            weight = hop.weight * bundle.flow_count if share.hops else share.weight
            share.weight -= weight
            link.weight -= weight
            link.load -= weight * share.level
            if not share.hops and share != cython.address(link.own):
                _drop_from_group(share)
                share.from_link[0] = share.next_on_link
                if share.next_on_link:
                    share.next_on_link.from_link = share.from_link
                if not link.shares:
                    link.load, link.weight = 0, link.own.weight
                self.shares.give_back(share)

    def share_of(
        self, group: cython.pointer[Group], link: cython.pointer[Link]
    ) -> cython.pointer[Share]:
        """Find or make a share that a group has of a link."""
        share = cython.cast(cython.pointer[Share], cython.address(link.own))
        if group == cython.address(link.group):
            return share  # its level stays 0, which keeps it out of the link's load
        share = cython.cast(cython.pointer[Share], link.shares)
        for _ in range(SHARE_SEARCH):
            if not share:
                break
            if share.group == group:
                return share
            share = share.next_on_link

        share = cython.cast(cython.pointer[Share], self.shares.take())
        share.group, share.link, share.hops = group, link, cython.NULL
        share.weight, share.level = 0, group.level
        share.next_on_link, share.from_link = link.shares, cython.address(link.shares)
        if link.shares:
            link.shares.from_link = cython.address(share.next_on_link)
        link.shares = share
        _file_in_group(share, False)
        return share

    def set_level(
        self, group: cython.pointer[Group], level: cython.double
    ) -> cython.void:
        """Change the rate of all members, and disturb the links that will notice."""
        changes_from = min(group.level, level)
        if group.members.size:
            group.clock, group.since = self.clock(group), self.now
            self.touch(group)
        group.level = level
        if level > group.ceiling:
            group.ceiling = INFINITY
            while group.dormant:
                self.watch(group.dormant)

        is_large = group.members.size >= LARGE_GROUP
        following = group.watched
        while following:
            share, following = following, following.next_in_group
            link = share.link
            _account(share, level)
            if (
                is_large
                and link.group.level == INFINITY
                and link.load + share.weight * level < link.capacity / 2
            ):
                _account(share, 2 * level)
                _drop_from_group(share)
                _file_in_group(share, True)
                group.ceiling = min(group.ceiling, 2 * level)
            else:
                self.disturb(link, changes_from)

    def watch(self, share: cython.pointer[Share]) -> cython.void:
        """Wake a dormant share, so that its link knows its true load."""
        _drop_from_group(share)
        _file_in_group(share, False)
        _account(share, share.group.level)

    def disturb(self, link: cython.pointer[Link], level: cython.double) -> cython.void:
        """Queue a link, if its level no longer suits its load.

        Nothing has changed for the flows below ``level``. The link's key is the lowest
        level at which it can make a difference.
        """
        current: cython.double = link.group.level
        excess: cython.double = link.load - link.capacity
        if current == INFINITY:
            if excess <= self.tolerance * link.capacity:
                return
        else:
            own_load = link.own.weight * current
            excess += own_load
            if fabs(excess) <= self.tolerance * own_load:
                return
            if 0 < excess < own_load:
                level = max(level, current - excess / link.own.weight)
        level = _rounded_down(
            current if excess < 0 else max(level, link.capacity / link.weight)
        )
        node = cython.address(link.node)
        if not node.place or level < self.unsettled.entries[node.place - 1].key:
            put(cython.address(self.unsettled), node, level)

    def disturb_path(
        self, bundle: cython.pointer[Bundle], level: cython.double
    ) -> cython.void:
        for index in range(bundle.hop_count):
            self.disturb(bundle.hops[index].link, level)

    def clock(self, group: cython.pointer[Group]) -> cython.double:
        reading: cython.double = group.clock + (self.now - group.since) * group.level
        return reading

    def touch(self, group: cython.pointer[Group]) -> cython.void:
        if not group.is_touched:
            group.is_touched = True
            group.next_touched, self.touched = self.touched, group

    def update_calendar(self) -> cython.void:
        """Work out the date of the next finish in each group that has changed."""
        calendar = cython.address(self.calendar)
        while self.touched:
            group, self.touched = self.touched, self.touched.next_touched
            group.is_touched = False
            if group.members.size:
                left = lowest_key(cython.address(group.members)) - group.clock
                date = group.since + left / group.level
                put(calendar, cython.address(group.node), date)
            else:
                discard(calendar, cython.address(group.node))
