"""Point out near misses: messages that would fit a receive, but for one thing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from rankscope.live.why.published import Disagreement, Publications
from rankscope.trace.model import Site
from rankscope.waitfor import ANY, Operation, Wait

_MOST_HINTS = 6


class _Message(NamedTuple):
    sender: int
    receiver: int
    tag: int
    communicator: str
    place: str


def _at(site: Site | Wait | None) -> str:
    return f" at {site.file}:{site.line}" if site and site.file else ""


def _unreceived(
    waits: Sequence[Wait], publications: Publications
) -> Iterator[_Message]:
    for sender, receiver, identity, tag, *_, site in publications.traffic.unreceived:
        if tag != ANY and publications.has_exact_counts:
            yield _Message(
                sender, receiver, tag, publications.names[identity], _at(site)
            )
    for wait in waits:
        # Without published counts, only a lone send is sure to be still unreceived.
        if not publications.names and len(wait.operations) == 1:
            role, call, communicator, peer, known_tag, *_ = wait.operations[0]
            if (
                role == "send"
                and communicator
                and peer is not None
                and known_tag is not None
            ):
                place = _at(wait) if call == wait.call else ""
                yield _Message(wait.rank, peer, known_tag, communicator.name, place)


def _near_miss(rank: int, receive: Operation, message: _Message) -> str | None:
    if receive.communicator is None or receive.peer is None or receive.tag is None:
        return None
    sender, receiver, tag, communicator, place = message
    sent = f"rank {sender} sent tag {tag}"
    match (
        receive.peer in (sender, ANY),
        receiver == rank,
        receive.tag in (tag, ANY),
        communicator == receive.communicator.name,
    ):
        case True, True, False, True:
            return f"{sent} where {receive.tag} is expected (to rank {rank}{place})"
        case True, True, True, False:
            expected = f"rank {rank} receives on {receive.communicator.name}"
            return f"{sent} on {communicator}{place}, but {expected}"
        case False, True, True, True:
            expected = f"expects it from rank {receive.peer}"
            return f"{sent} to rank {rank}{place}, which {expected}"
        case True, False, True, True if receive.peer != ANY:
            return f"{sent} to rank {receiver}{place}, but rank {rank} waits for it"
    return None


def _near_misses(waits: Sequence[Wait], messages: Iterable[_Message]) -> Iterator[str]:
    by_party: dict[int, list[_Message]] = defaultdict(list)
    for message in messages:
        for rank in {message.sender, message.receiver}:
            by_party[rank].append(message)
    for wait in waits:
        for receive in (each for each in wait.operations if each.role == "receive"):
            nearby = by_party[wait.rank] + by_party.get(receive.peer or 0, [])
            found = (_near_miss(wait.rank, receive, message) for message in nearby)
            yield from islice(filter(None, found), 1)


def describe_disagreement(disagreement: Disagreement) -> str:
    communicator, number, calls = disagreement
    parties = (f"{call}{_at(site)} for {ranks.phrase()}" for ranks, call, site in calls)
    return f"collective {number} on {communicator} was {', but '.join(parties)}"


def find_hints(waits: Sequence[Wait], publications: Publications) -> list[str]:
    """Return a few hints about ranks that cannot go on."""
    hints = list(map(describe_disagreement, publications.disagreements.values()))
    hints += islice(_near_misses(waits, _unreceived(waits, publications)), _MOST_HINTS)
    return list(dict.fromkeys(hints))[:_MOST_HINTS]
