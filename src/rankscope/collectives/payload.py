"""Byte counts that remember which data they stand for."""

from functools import lru_cache

# In place of a set of origins: all that the sender has combined, or last received.
AS_HELD = -1
AS_RECEIVED = -2


# Where a stretch of the call's vector starts and stops, in bytes, and whose data it is,
# as a bit mask of ranks.
type Span = tuple[int, int, int]


class Payload(int):
    """A message's size and contents. Adding joins; other arithmetic forgets."""

    spans: list[Span]

    def __add__(self, other: int) -> Payload:
        return Tracer.join([self, other])

    __radd__ = __add__


def _payload(size: int, spans: list[Span]) -> Payload:
    payload = Payload(size)
    payload.spans = spans
    return payload


def _spans_of(data: object) -> list[Span]:
    return data.spans if isinstance(data, Payload) else []


class Tracer:
    """Collects what each step of one rank's schedule carries."""

    def __init__(self, start: int, stop: int) -> None:
        """Take the place of the rank's own block, which a gatherv does not tell it."""
        self.own = self.name(stop - start, start, stop, None)
        self.payloads: list[object] = []

    @staticmethod
    @lru_cache(4096)  # the ranks of a call name the same data over and over
    def name(size: int, start: int, stop: int, origins: range | None) -> Payload:
        mask = (
            AS_HELD if origins is None else (1 << origins.stop) - (1 << origins.start)
        )
        return _payload(size, [(start, stop, mask)] if start < stop else [])

    @staticmethod
    def join(parts: list[int]) -> Payload:
        spans = [span for part in parts for span in _spans_of(part)]
        return _payload(sum(map(int, parts)), spans)

    @staticmethod
    def as_received(data: int) -> Payload:
        spans = [
            (start, stop, AS_RECEIVED if origins == AS_HELD else origins)
            for start, stop, origins in _spans_of(data)
        ]
        return _payload(data, spans)
