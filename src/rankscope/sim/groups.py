# cython: cdivision=True, infer_types=True
"""Keep the books for ``sharing.py``: who is in which group, and what links carry.

A change of level costs one step for each link that the group loads, however many
flows it has. A large group skips even most of those: where a link has room to spare,
the group's share reserves a higher level and lies dormant until that is used up.
"""

import cython
from cython.cimports.cpython.mem import PyMem_Free, PyMem_Realloc
from cython.cimports.libc.math import INFINITY, fabs
from cython.cimports.rankscope.sim.flows import (
    IN_GROUP,
    ON_LINK,
    Bundle,
    Group,
    Link,
    Share,
    Shares,
    prefetch,
)
from cython.cimports.rankscope.sim.heap import Heap, discard, lowest_key, put

from rankscope.sim.pool import Pool

Bits = cython.union(number=cython.double, pattern=cython.longlong)

# From this many members on, a group merges its shares and lets them lie dormant.
LARGE_GROUP = cython.declare(cython.int, 16)
# So many shares of a link are cheap to look through.
FEW_SHARES = cython.declare(cython.int, 4)


@cython.cfunc
@cython.inline
@cython.exceptval(-1)
def _add(
    shares: cython.pointer[Shares], share: cython.pointer[Share], side: cython.int
) -> cython.int:
    """Append a share, and return its place."""
    place: cython.int = shares.size
    if place == shares.capacity:
        capacity = 2 * place or 8
        moved = PyMem_Realloc(shares.items, capacity * cython.sizeof(cython.p_void))
        if not moved:
            raise MemoryError
        shares.items = cython.cast(cython.pointer[cython.pointer[Share]], moved)
        shares.capacity = capacity
    shares.items[place], share.places[side] = share, place
    shares.size += 1
    return place


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _remove(
    shares: cython.pointer[Shares], share: cython.pointer[Share], side: cython.int
) -> cython.void:
    shares.size -= 1
    last = shares.items[share.places[side]] = shares.items[shares.size]
    last.places[side] = share.places[side]


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _peers(share: cython.pointer[Share]) -> cython.pointer[Shares]:
    """Return the array of its group that a share is in."""
    group = share.group
    peers: cython.pointer[Shares] = (
        cython.address(group.dormant)
        if share.is_dormant
        else cython.address(group.watched)
    )
    return peers


@cython.cfunc
@cython.inline
def _open(
    share: cython.pointer[Share],
    group: cython.pointer[Group],
    link: cython.pointer[Link],
) -> cython.pointer[Share]:
    share.group, share.link, share.hops = group, link, cython.NULL
    share.weight, share.level, share.is_dormant = 0, group.level, False
    _add(cython.address(link.shares), share, ON_LINK)
    _add(cython.address(group.watched), share, IN_GROUP)
    return share


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _account(share: cython.pointer[Share], level: cython.double) -> cython.void:
    share.link.load += share.weight * (level - share.level)
    share.level = level


@cython.cfunc
def _file(
    share: cython.pointer[Share], is_dormant: cython.bint, level: cython.double
) -> cython.void:
    _remove(_peers(share), share, IN_GROUP)
    share.is_dormant = is_dormant
    _add(_peers(share), share, IN_GROUP)
    _account(share, level)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _reservable(share: cython.pointer[Share]) -> cython.double:
    """Return a higher level that a share's link can promise it, or 0."""
    link = share.link
    if link.group.level != INFINITY:
        return 0
    # A crowded link keeps room for newcomers, since overfilling it wakes everybody.
    limit = link.capacity if link.shares.size <= FEW_SHARES else link.capacity / 2
    rise: cython.double = min((limit - link.load) / share.weight, share.level)
    reserved: cython.double = share.level + rise if rise > share.level / 64 else 0
    return reserved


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
            link = hop.link
            if group == cython.address(link.group):
                share = cython.address(link.own)  # whose level stays 0
            elif (
                group.members.size < LARGE_GROUP
                or group == bundle.cap
                or not link.shares.size
            ):
                share = _open(cython.address(hop.single), group, link)
            else:
                share = self.merged_share(group, link)
            hop.share = share
            hop.next, hop.from_share = share.hops, cython.address(share.hops)
            if share.hops:
                share.hops.from_share = cython.address(hop.next)
            share.hops = hop
            weight = hop.weight * bundle.flow_count
            share.weight += weight
            link.weight += weight
            link.load += weight * share.level

    def leave(self, bundle: cython.pointer[Bundle]) -> cython.void:
        """Undo ``enter``, and note how far the bundle has come."""
        for index in range(bundle.hop_count):
            prefetch(bundle.hops[index].link)
            prefetch(cython.address(bundle.hops[index].single.places))
        for index in range(bundle.hop_count):
            prefetch(bundle.hops[index].link.shares.items)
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
                _remove(_peers(share), share, IN_GROUP)
                _remove(cython.address(link.shares), share, ON_LINK)
                if not link.shares.size:
                    link.load, link.weight = 0, link.own.weight
                if share.is_merged:
                    self.shares.give_back(share)

    def merged_share(
        self, group: cython.pointer[Group], link: cython.pointer[Link]
    ) -> cython.pointer[Share]:
        """Find or make a share of a link for all the members of a large group."""
        for index in range(max(link.shares.size - FEW_SHARES, 0), link.shares.size):
            share = cython.cast(cython.pointer[Share], link.shares.items[index])
            if share.group == group and share.is_merged:
                return share
        share = cython.cast(cython.pointer[Share], self.shares.take())
        share.is_merged = True
        return _open(share, group, link)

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
            self.wake_below(group, level)

        is_large: cython.bint = group.members.size >= LARGE_GROUP
        for index in range(group.watched.size - 1, -1, -1):
            share = group.watched.items[index]
            _account(share, level)
            reserved = _reservable(share) if is_large else 0
            if reserved > level:
                _file(share, True, reserved)
                group.ceiling = min(group.ceiling, reserved)
            else:
                self.disturb(share.link, changes_from)

    def wake_below(
        self, group: cython.pointer[Group], level: cython.double
    ) -> cython.void:
        """Wake the shares that have reserved too little for a new level.

        Those that are close, and could reserve more, go along: waking them one at a
        time would cost a pass each.
        """
        ceiling: cython.double = INFINITY
        for index in range(group.dormant.size - 1, -1, -1):
            share = group.dormant.items[index]
            if share.level < level or (
                share.level < 1.5 * level and _reservable(share)
            ):
                self.wake(share)
            else:
                ceiling = min(ceiling, share.level)
        group.ceiling = ceiling

    def wake(self, share: cython.pointer[Share]) -> cython.void:
        """Tell a link the true level of a dormant share."""
        _file(share, False, share.group.level)

    def disturb(self, link: cython.pointer[Link], level: cython.double) -> cython.bint:
        """Queue a link, if its level no longer suits its load, and say whether.

        Nothing has changed for the flows below ``level``. The link's key is the lowest
        level at which it can make a difference.
        """
        current: cython.double = link.group.level
        excess: cython.double = link.load - link.capacity
        if current == INFINITY:
            if excess <= self.tolerance * link.capacity:
                return False
        else:
            own_load = link.own.weight * current
            excess += own_load
            if fabs(excess) <= self.tolerance * own_load:
                return False
            if 0 < excess < own_load:
                level = max(level, current - excess / link.own.weight)
        level = _rounded_down(
            current if excess < 0 else max(level, link.capacity / link.weight)
        )
        node = cython.address(link.node)
        if not node.place or level < self.unsettled.entries[node.place - 1].key:
            prefetch(link.shares.items)
            prefetch(cython.address(link.own))
            prefetch(cython.address(link.group.watched))
            put(cython.address(self.unsettled), node, level)
        return True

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
