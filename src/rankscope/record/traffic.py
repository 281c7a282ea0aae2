"""Join the ranks' published states, to find the messages that nobody has received.

No rank can see its own queue of unexpected messages. But each counts what it has sent
and received, so the differences are in flight, and the open receives take from those
in the order in which they were posted. The answer is exact if no rank made progress
while the states were read, except that a wildcard's choice of sender is a guess.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from rankscope.record.state import ANY, NOBODY, Channel, Operation, RankState
from rankscope.trace.model import Site

type Route = tuple[int, int, int]  # a rank, its peer and their communicator


class Unreceived(NamedTuple):
    """Messages that have been sent, or are being sent, and that no receive fits."""

    sender: int
    receiver: int
    communicator: int  # an identity
    tag: int  # ANY if it is unknown, in a program that uses very many tags
    messages: int
    bytes: int  # of the last one sent
    site: Site | None  # likewise


class Traffic:
    """The point-to-point messages in flight between the ranks that are given."""

    def __init__(self, states: Iterable[RankState]) -> None:
        states = list(states)
        # By receiver and communicator, and then by sender and tag.
        self._inboxes: defaultdict[tuple[int, int], dict[tuple[int, int], Unreceived]]
        self._inboxes = defaultdict(dict)
        self._matched_receives: set[tuple[int, int]] = set()
        self._channels: dict[Route, dict[int, Channel]] = {}
        self._known: set[tuple[int, int]] = set()
        for state in states:
            self._known |= {(state.rank, each.identity) for each in state.communicators}
            for channel in state.channels:
                route = state.rank, channel.peer, channel.communicator
                self._channels.setdefault(route, {})[channel.tag] = channel
        for (sender, receiver, communicator), sent in self._channels.items():
            if (receiver, communicator) in self._known:
                received = self._channels.get((receiver, sender, communicator), {})
                self._add_messages((sender, receiver, communicator), sent, received)
        for state in states:
            self._match_receives_of(state)

    @property
    def unreceived(self) -> list[Unreceived]:
        inboxes = self._inboxes.values()
        return sorted(each for inbox in inboxes for each in inbox.values())

    def is_matched(self, rank: int, operation: Operation) -> bool:
        """Return whether the peer has done its part, so that a wait for this ends.

        A standard or buffered send may also end unmatched, if MPI buffers it.
        """
        if operation.kind not in ("send", "receive", "probe"):
            return False
        if operation.peer == NOBODY or operation.is_matched:
            return True
        if operation.kind == "receive":
            return (rank, operation.number) in self._matched_receives
        if operation.kind == "probe":
            return self._first_fit(rank, operation) is not None
        destination = operation.peer, operation.communicator
        inbox = self._inboxes[destination]
        waiting = inbox.get((rank, operation.tag))
        if waiting is None:
            return destination in self._known and (rank, ANY) not in inbox
        sent = self._channels[rank, *destination][operation.tag].sent
        return operation.number < sent - waiting.messages

    def _add_messages(
        self, route: Route, sent: dict[int, Channel], received: dict[int, Channel]
    ) -> None:
        """A tag's count is known unless either side put it in its channel for ANY."""
        sender, receiver, communicator = route
        counts = {
            tag: channel.sent - (received[tag].received if tag in received else 0)
            for tag, channel in sent.items()
            if tag != ANY and (tag in received or ANY not in received)
        }
        if ANY in sent or ANY in received:
            counts[ANY] = (
                sum(channel.sent for channel in sent.values())
                - sum(channel.received for channel in received.values())
                - sum(counts.values())
            )
        for tag, count in counts.items():
            if count > 0:
                last = sent.get(tag) or next(reversed(sent.values()))
                self._inboxes[receiver, communicator][sender, tag] = Unreceived(
                    *route, tag, count, last.bytes, last.site
                )

    def _first_fit(self, rank: int, receive: Operation) -> Unreceived | None:
        inbox = self._inboxes[rank, receive.communicator]
        if ANY not in (receive.peer, receive.tag):
            return inbox.get((receive.peer, receive.tag)) or inbox.get(
                (receive.peer, ANY)
            )
        for each in inbox.values():
            fits_tag = ANY in (receive.tag, each.tag) or receive.tag == each.tag
            if fits_tag and receive.peer in (ANY, each.sender):
                return each
        return None

    def _match_receives_of(self, state: RankState) -> None:
        receives = [each for each in state.operations if each.kind == "receive"]
        for receive in sorted(receives, key=lambda each: each.number):
            if receive.is_matched or not (fit := self._first_fit(state.rank, receive)):
                continue
            self._matched_receives.add((state.rank, receive.number))
            inbox = self._inboxes[state.rank, receive.communicator]
            inbox[fit.sender, fit.tag] = fit._replace(messages=fit.messages - 1)
            if fit.messages == 1:
                del inbox[fit.sender, fit.tag]
