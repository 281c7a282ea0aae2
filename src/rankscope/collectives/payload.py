"""Byte counts that remember which data they stand for."""

from collections.abc import Iterable
from typing import NamedTuple

# In place of a set of origins: all that the sender has combined, or last received.
AS_HELD = -1
AS_RECEIVED = -2


class Span(NamedTuple):
    """A stretch of the call's vector, in bytes."""

    start: int
    stop: int
    origins: int  # whose data, as a bit mask of ranks


class Payload(int):
    """A message's size and contents. Adding joins; other arithmetic forgets."""

    spans: tuple[Span, ...]

    def __new__(cls, size: int, spans: Iterable[Span]) -> "Payload":
        payload = super().__new__(cls, size)
        payload.spans = tuple(spans)
        return payload

    def __add__(self, other: int) -> "Payload":
        return Tracer.join([self, other])

    __radd__ = __add__


def spans_of(data: object) -> tuple[Span, ...]:
    return data.spans if isinstance(data, Payload) else ()


class Tracer:
    """Collects what each step of one rank's schedule carries."""

    def __init__(self, start: int, stop: int) -> None:
        """Take the place of the rank's own block, which a gatherv does not tell it."""
        self.own = self.name(stop - start, start, stop, None)
        self.payloads: list[object] = []

    @staticmethod
    def name(size: int, start: int, stop: int, origins: range | None) -> Payload:
        mask = (
            AS_HELD if origins is None else (1 << origins.stop) - (1 << origins.start)
        )
        return Payload(size, [Span(start, stop, mask)] if start < stop else [])

    @staticmethod
    def join(parts: list[int]) -> Payload:
        spans = [span for part in parts for span in spans_of(part)]
        return Payload(sum(map(int, parts)), spans)

    @staticmethod
    def as_received(data: int) -> Payload:
        spans = [
            span._replace(origins=AS_RECEIVED) if span.origins == AS_HELD else span
            for span in spans_of(data)
        ]
        return Payload(data, spans)
