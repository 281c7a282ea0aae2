"""Turn the timings of one path into the terms of the replay's model.

A message's time is its sender's overhead, a latency, the time for which it occupies
the link, and its receiver's overhead. Occupancy follows from the link's rate, the
overheads are measured, and latency is what is left. A link that allows bursts forgives
some occupancy after a rest, and the trials are all made after one.

Only powers of two are fitted. The sizes between them are left to check the fit.
"""

from bisect import bisect_left
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from rankscope.predict.calibrate.measurements import PathTimings, Timings

ENVELOPE = 16  # bytes that the model adds to each message
STEPS_PER_DOUBLING = 4
TOLERANCE = 0.02  # neighbouring steps that agree this well become one
LEAST_LATENCY = 0.1  # of an empty message's time, which overheads never take


class Step(NamedTuple):
    """The terms for messages larger than ``bound`` bytes, up to the next step."""

    bound: int
    latency: float
    bandwidth_factor: float
    send: float
    isend: float
    receive: float


class PathModel(NamedTuple):
    latency: float  # of an empty message, with its overheads
    bandwidth: float  # of long messages
    duplex: float  # both directions together, as a multiple of the bandwidth
    burst: float  # bytes that a rested link passes ahead of its rate
    rendezvous: int
    steps: list[Step]
    is_stream: bool = False  # handshakes wait behind data, as over TCP
    send_buffer: int = 0  # the largest rendezvous send that ends before it has left


def is_fitted(size: int, rendezvous: int) -> bool:
    return size.bit_count() <= 1 or size in (rendezvous - 1, rendezvous)


def fit_path(timings: PathTimings, is_network: bool) -> PathModel:
    """Fit one path. The model has bursts and streams only between hosts."""
    fit = _Fit(timings, is_network)
    steps = _merged(fit.cells(), fit.step, fit.predict)
    figures = fit.latency, fit.bandwidth, fit.duplex, fit.burst
    model = PathModel(*figures, timings.rendezvous, steps)
    is_stream = is_network and all(
        seconds > 1.3 * timings.exchange[size]
        for size, seconds in timings.late_exchange.items()
    )
    if not is_stream:
        return model
    buffered = [
        size
        for size, seconds in timings.send.items()
        if size >= timings.rendezvous and 4 * seconds < timings.one_way[size]
    ]
    return model._replace(is_stream=True, send_buffer=max(buffered, default=0))


class _Fit:
    def __init__(self, timings: PathTimings, is_network: bool) -> None:
        self.rendezvous = timings.rendezvous
        self.one_way = self.fitted(timings.one_way)
        self.latency = self.one_way[0]
        self.exchange = self.fitted(timings.exchange)
        self.send = self.tamed(self.fitted(timings.send))
        self.isend = self.tamed(self.fitted(timings.isend))
        self.receive = self.tamed(self.fitted(timings.receive))

        self.largest = max(size for size in self.one_way if size.bit_count() == 1)
        self.bandwidth = _rate(self.one_way, self.largest)
        both_ways = 2 * _rate(self.exchange, self.largest) / self.bandwidth
        self.duplex = min(max(both_ways, 1.0), 2.0)
        self.headers = self.find_headers(timings.sustained) if is_network else {}
        self.burst = self.find_burst() if self.headers else 0.0
        # What is left of each time once the link's share is out, which is smooth.
        self.excess = self.tamed(
            {
                size: seconds - self.drain(size, self.occupancy(size))
                for size, seconds in self.one_way.items()
            }
        )

    def fitted(self, timings: Timings) -> Timings:
        rendezvous = self.rendezvous
        return {
            size: time for size, time in timings.items() if is_fitted(size, rendezvous)
        }

    def tamed(self, timings: Timings) -> Timings:
        """The last eager size may overflow a buffer, which says nothing of the rest."""
        last = self.rendezvous - 1
        before = max((size for size in timings if size < last), default=0)
        if not before or last not in timings:
            return timings
        most = max(timings[before], self.latency) * last / before
        return timings | {last: min(timings[last], most)}

    def find_headers(self, sustained: Timings) -> dict[int, float]:
        """Return the bytes that the wire adds to each size, if the link has a burst.

        Its sign is that exchanges without a rest run at the link's rate, while rested
        ones run well ahead of it.
        """
        rate = self.bandwidth * self.duplex / 2
        limited = {
            size: seconds * rate - size
            for size, seconds in sustained.items()
            if seconds > 1.3 * self.exchange[size]
        }
        if not any(self.exchange[size] < 0.75 * size / rate for size in limited):
            return {}
        # Packets are small, and the rate of long messages pays for their headers.
        least = min(limited)
        header = min(max(limited[least], 0.0), 200.0)
        return {0: header, least: header, max(2 * least, 4096): 0.0}

    def find_burst(self) -> float:
        """Return how far ahead of the rate the messages that outlast the burst are."""
        ahead = {
            size: size - (seconds - self.latency) * self.bandwidth
            for size, seconds in self.one_way.items()
        }
        last_within = max(size for size, lead in ahead.items() if 2 * lead >= size)
        # Any error in the rate grows with the size, so the longest are left out.
        return max(lead for size, lead in ahead.items() if size <= 4 * last_within)

    def occupancy(self, size: float) -> float:
        header = _interpolate(self.headers, size) if self.headers else 0.0
        return (size + max(header, ENVELOPE)) / self.bandwidth

    def drain(self, size: float, occupancy: float) -> float:
        return max(occupancy - self.burst / self.bandwidth, 0.0)

    def cells(self) -> list[tuple[int, int]]:
        """Return the narrow ranges of sizes that each get a step, before merging."""
        count = STEPS_PER_DOUBLING * (self.largest.bit_length() - 1)
        ladder = {round(2 ** (n / STEPS_PER_DOUBLING)) for n in range(count + 1)}
        edges = {size for size in ladder if size >= 16} | {0}
        return list(pairwise(sorted(edges | {min(self.rendezvous - 1, self.largest)})))

    def step(self, bound: int, size: float) -> Step:
        """Return the terms that give a message of this size its measured time."""
        occupancy = self.occupancy(size)
        drain = self.drain(size, occupancy)
        total = drain + _interpolate(self.excess, size)
        least_latency = LEAST_LATENCY * self.latency
        total = max(total, 2 * least_latency)
        if drain > total - least_latency:  # faster than long messages: it fits a cache
            occupancy -= drain - (total - least_latency)
            drain = total - least_latency

        send = receive = 0.0
        isend = _interpolate(self.isend, size)
        if size < self.rendezvous:
            send = _interpolate(self.send, size)
            receive = _interpolate(self.receive, size)
            # The calls overlap the flight of their message, which the model's do not.
            room = max(total - drain - least_latency, 0.0)
            share = min(room / (send + receive), 1.0)
            send, receive = send * share, receive * share
            slower = _interpolate(self.exchange, size) / _interpolate(
                self.one_way, size
            )
            isend = min(isend, send + max(slower - 1, 0.0) * (total - drain))
        else:
            isend = min(isend, total - drain, self.latency)
        latency = total - drain - send - receive
        factor = (size + ENVELOPE) / self.bandwidth / occupancy
        return Step(bound, latency, factor, send, isend, receive)

    def predict(self, step: Step, size: float) -> tuple[float, ...]:
        """Return what must stay true of a step: the time, and the link's share."""
        occupancy = (size + ENVELOPE) / self.bandwidth / step.bandwidth_factor
        total = step.send + step.latency + self.drain(size, occupancy) + step.receive
        return total, max(occupancy, self.latency), 1 + (size >= self.rendezvous)


def _merged(
    cells: list[tuple[int, int]],
    step_at: Callable[[int, float], Step],
    predict: Callable[[Step, float], tuple[float, ...]],
) -> list[Step]:
    """Cover the cells with few steps, each taken from the middle of its run."""
    sizes = [(max(low, 1) * high) ** 0.5 for low, high in cells]
    wanted = [predict(step_at(0, size), size) for size in sizes]

    def covering(first: int, last: int) -> Step | None:
        step = step_at(cells[first][0], sizes[(first + last) // 2])
        is_close = wanted[first][-1] == wanted[last][-1] and all(
            abs(got - goal) <= TOLERANCE * goal
            for cell in range(first, last + 1)
            for got, goal in zip(predict(step, sizes[cell]), wanted[cell], strict=True)
        )
        return step if is_close else None

    steps: list[Step] = []
    first = 0
    for last in range(len(cells)):
        if steps and (step := covering(first, last)):
            steps[-1] = step
        else:
            first = last
            steps.append(step_at(cells[last][0], sizes[last]))
    return steps


def _rate(timings: Timings, largest: int) -> float:
    """Return the bytes per second that long messages gain on shorter ones.

    A disturbance only ever adds time. So a long message is compared with the shorter
    one that gives the steepest slope, and of two long ones the faster counts.
    """
    ends = [largest]
    if timings[largest // 2] > 0.4 * timings[largest]:  # well past any burst
        ends.append(largest // 2)
    slopes = [
        max(
            (timings[end] - timings[size]) / (end - size)
            for size in timings
            if end // 8 <= size <= end // 2
        )
        for end in ends
    ]
    return 1 / max(min(slopes), 0.5 * timings[largest] / largest)


def _interpolate(values: dict[int, float], size: float) -> float:
    sizes = list(values)
    place = bisect_left(sizes, size)
    if place in (0, len(sizes)):
        return values[sizes[min(place, len(sizes) - 1)]]
    low, high = sizes[place - 1], sizes[place]
    return values[low] + (values[high] - values[low]) * (size - low) / (high - low)
