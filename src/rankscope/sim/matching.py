# cython: infer_types=True
"""Match sends with receives, oldest first, as MPI does.

Each receiver has a channel per sender, so a match never looks at the messages of other
senders. Only a wildcard source needs their common order, and a receiver starts to keep
that when it first posts one.
"""

from collections import OrderedDict
from typing import TYPE_CHECKING, Any

import cython
from cython.cimports.rankscope.sim.matching import LONG_WALK, RECENT
from cython.cimports.rankscope.trace.action import ANY

from rankscope.sim.machine import Route
from rankscope.sim.sharing import Task


@cython.trashcan(True)  # a long queue must not be freed by recursion
@cython.cclass
class Request(Task):
    """A send, a receive, or the completion of a collective.

    A send also stands for its message, which outlives it if the send is detached.
    """

    def __init__(self, owner: Any) -> None:
        self.owner = owner  # the process that posted it
        self.next: Request | None = None  # in a channel
        self.next_in_slot: Request | None = None
        self.partner: Request | None = None  # the receive that a send has matched
        self.route: Route  # of a send
        self.size = self.started_at = 0.0
        self.latency = self.work = 0.0  # in seconds, and in bytes at full bandwidth
        self.overhead = 0.0  # what it costs the rank that waits for it
        self.context = 0  # its communicator and, if any, its collective
        self.order = self.peer = self.tag = self.site = self.datatype = 0
        self.is_send = self.is_detached = self.is_eager = False
        self.is_draining = self.has_arrived = False
        self.is_done = self.is_awaited = False
        self.is_spent = False  # a test has already completed it
        self.cause: Any = None  # a journal's note, from the process that set it going


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _fits(one: Request, other: Request) -> cython.bint:
    return (
        one.is_send != other.is_send
        and one.context == other.context
        and (one.tag == other.tag or one.tag == ANY or other.tag == ANY)
    )


def _order(request: Request) -> int:
    return request.order


class Index:
    """Requests by what they match: dearer than a short queue, but never walked."""

    def __init__(self, requests: list[Request]) -> None:
        self.queues: dict[tuple[bool, int, int], OrderedDict[Request, None]] = {}
        for request in sorted(requests, key=_order):
            self.add(request)

    def keys(self, request: Request) -> tuple[tuple[bool, int, int], ...]:
        if request.is_send:
            return (True, request.context, request.tag), (True, request.context, ANY)
        return ((False, request.context, request.tag),)

    def add(self, request: Request) -> cython.void:
        for key in self.keys(request):
            if key not in self.queues:
                self.queues[key] = OrderedDict()
            self.queues[key][request] = None

    def remove(self, request: Request) -> cython.void:
        for key in self.keys(request):
            del self.queues[key][request]
            if not self.queues[key]:
                del self.queues[key]

    def oldest(
        self, is_send: cython.bint, context: cython.longlong, tag: cython.int
    ) -> Request | None:
        return next(iter(self.queues.get((is_send, context, tag), ())), None)

    def search(self, other: Request) -> Request | None:
        """Return the oldest request from the other side that fits ``other``."""
        found = self.oldest(not other.is_send, other.context, other.tag)
        if other.is_send:
            wildcard = self.oldest(False, other.context, ANY)
            if found is None or (wildcard is not None and wildcard.order < found.order):
                return wildcard
        return found

    def requests(self) -> list[Request]:
        distinct = {request for queue in self.queues.values() for request in queue}
        return sorted(distinct, key=_order)


@cython.no_gc
@cython.cclass
class Channel:
    """The unmatched sends and receives from one rank to another, oldest first.

    They are in a list or, from when that proves slow until none is left, in an index.
    """

    def __init__(self, sender: cython.int) -> None:
        self.sender = sender
        self.first: Request | None = None
        self.last: Request | None = None
        self.index: Index | None = None
        self.send_count = self.receive_count = 0
        self.route: Route | None = None

    def append(self, request: Request) -> cython.void:
        self.send_count += request.is_send
        self.receive_count += not request.is_send
        if self.index is not None:
            self.index.add(request)
        elif self.last is None:
            self.first = self.last = request
        else:
            self.last.next = request
            self.last = request

    def search(self, other: Request, removes: cython.bint) -> Request | None:
        """Return the oldest request from the other side that fits ``other``."""
        if not (self.receive_count if other.is_send else self.send_count):
            return None
        previous: Request | None = None
        request, passed = self.first, 0
        while request is not None and not _fits(request, other):
            previous, request = request, request.next
            passed += 1
        if passed > LONG_WALK:
            self.move_to_index()
        if self.index is not None:
            request = self.index.search(other)
        if removes and request is not None:
            self.remove(request, previous)
        return request

    def move_to_index(self) -> cython.void:
        requests: list[Request] = self.requests()
        for request in requests:
            request.next = None
        self.first = self.last = None
        self.index = Index(requests)

    def remove(self, request: Request, previous: Request | None) -> cython.void:
        self.send_count -= request.is_send
        self.receive_count -= not request.is_send
        if self.index is not None:
            self.index.remove(request)
            if not self.index.queues:
                self.index = None
            return
        if previous is None:
            self.first = request.next
        else:
            previous.next = request.next
        if request is self.last:
            self.last = previous
        request.next = None

    def requests(self) -> list[Request]:
        if self.index is not None:
            return self.index.requests()
        requests = []
        request = self.first
        while request is not None:
            requests.append(request)
            request = request.next
        return requests


@cython.no_gc
@cython.cclass
class Mailbox:
    """One rank's side of matching. ``sender`` is a world rank, or ``ANY``."""

    if TYPE_CHECKING:
        recent: list[cython.p_void]

    def __init__(self) -> None:
        self.channels: dict[object, Channel] = {}
        self.wildcards = Channel(ANY)
        self.arrivals: Index | None = None

    def channel(self, sender: cython.int) -> Channel:
        place = cython.cast(cython.uint, sender) % RECENT
        channel: Channel | None
        if self.recent[place]:
            channel = cython.cast(Channel, self.recent[place])
            if channel.sender == sender:
                return channel
        channel = self.channels.get(sender)
        if channel is None:
            channel = self.channels[sender] = Channel(sender)
        self.recent[place] = cython.cast(cython.p_void, channel)
        return channel

    def post_send(self, send: Request, channel: Channel) -> Request | None:
        """Return the receive that takes a send, or else queue the send."""
        queue: Channel = channel
        if self.arrivals is not None:
            wildcard = self.wildcards.search(send, False)
            named = channel.search(send, False)
            if wildcard is not None and (named is None or wildcard.order < named.order):
                queue = self.wildcards
        receive = queue.search(send, True)
        if receive is None:
            channel.append(send)
            if self.arrivals is not None:
                self.arrivals.add(send)
        return receive

    def post_receive(self, receive: Request, sender: cython.int) -> Request | None:
        """Return the send that a receive takes, or else queue the receive."""
        if sender == ANY:
            send = self.oldest_send(receive)
            if send is None:
                self.wildcards.append(receive)
                return None
            sender = send.owner.rank.number
        channel = self.channel(sender)
        send = channel.search(receive, True)
        if send is None:
            channel.append(receive)
        elif self.arrivals is not None:
            self.arrivals.remove(send)
        return send

    def probe(self, receive: Request, sender: cython.int) -> Request | None:
        """Return the send that a receive would take."""
        if sender == ANY:
            return self.oldest_send(receive)
        return self.channel(sender).search(receive, False)

    def oldest_send(self, receive: Request) -> Request | None:
        channel: Channel
        if self.arrivals is None:
            queued: list[Request] = []
            for channel in self.channels.values():
                queued += channel.requests()
            self.arrivals = Index([each for each in queued if each.is_send])
        return self.arrivals.search(receive)

    def take_unmatched(self) -> list[Request]:
        """Empty the mailbox, which breaks its cycles of references."""
        requests = self.wildcards.requests()
        channel: Channel
        for channel in self.take_channels().values():
            if channel.send_count or channel.receive_count:
                requests += channel.requests()
        self.wildcards, self.arrivals = Channel(ANY), None
        return requests

    def forget_idle_channels(self) -> cython.void:
        channel: Channel
        for sender, channel in self.take_channels().items():
            if channel.send_count or channel.receive_count:
                self.channels[sender] = channel

    def take_channels(self) -> dict[object, Channel]:
        for place in range(RECENT):
            self.recent[place] = cython.NULL
        channels, self.channels = self.channels, {}
        return channels
