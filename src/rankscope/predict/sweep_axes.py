"""The values that a sweep takes along each of its axes."""

import math
import os
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from rankscope import units
from rankscope.errors import InputError, suggest

MAX_POINTS = 10_000

# What a caller may give for an axis: text such as "1Gbps..100Gbps", or a list.
type Spec = str | Iterable[object]

QUANTITIES: dict[str, tuple[Callable[[str], float], Callable[[float], str]]] = {
    "bandwidth": (units.parse_bandwidth, units.format_bandwidth),
    "latency": (units.parse_time, units.format_time),
    "speed": (units.parse_speed, units.format_speed),
}
COUNTS = ("nodes", "cores")
NAMES = ("topology", "mapping", "hostfile", "platform")
AXES = (*QUANTITIES, *COUNTS, *NAMES)


class Value(NamedTuple):
    """A quantity in bytes, seconds and flops, a factor on one, a count or a name."""

    axis: str
    value: float | str
    is_factor: bool = False

    def __str__(self) -> str:
        if isinstance(self.value, str) or self.axis in COUNTS:
            return str(self.value)
        if self.is_factor:
            return f"{self.value:.4g}x"
        return QUANTITIES[self.axis][1](self.value)


def parse_axis(axis: str, spec: Spec) -> list[Value]:
    """Return an axis's values: numbers in ascending order, and names as given."""
    if axis not in AXES:
        raise InputError(f"cannot sweep over {axis!r}", suggest(axis, list(AXES)))
    items = [spec] if isinstance(spec, str | int | float | os.PathLike) else spec
    try:
        words = [word for item in items for word in _words(axis, str(item))]
        values = list(dict.fromkeys(v for word in words for v in _values(axis, word)))
        if not values:
            raise InputError("there is no value to sweep over", "Give at least one.")
        if len({value.is_factor for value in values}) > 1:
            cause = "factors and absolute values are mixed"
            raise InputError(cause, "Give only one kind, such as 1x,2x or 1Gbps,2Gbps.")
    except InputError as error:
        raise error.at("--map" if axis == "mapping" else f"--{axis}") from None
    return values if axis in NAMES else sorted(values)


def _words(axis: str, text: str) -> list[str]:
    if axis in ("hostfile", "platform") and os.path.exists(text):
        return [text]
    # The shape of a topology has commas too, but only before numbers.
    separator = r",(?=\s*[A-Za-z])" if axis == "topology" else ","
    return [word.strip() for word in re.split(separator, text) if word.strip()]


def _values(axis: str, word: str) -> list[Value]:
    if axis in NAMES:
        return [Value(axis, word)]
    first, dots, rest = word.partition("..")
    if not dots:
        return [Value(axis, *_number(axis, word))]
    last, colon, count = rest.partition(":")
    (low, is_factor), (high, ends_in_factor) = sorted(
        (_number(axis, first), _number(axis, last))
    )
    if low == 0 or is_factor != ends_in_factor:
        cause = f"the range {word!r} starts at 0, or has only one factor"
        raise InputError(cause, "Write 1us..50us or 0.5x..4x; add 0 after a comma.")
    if colon and not (count.isdecimal() and 2 <= float(count) <= MAX_POINTS):
        cause = f"{count!r} is not a number of points from 2 to {MAX_POINTS:,}"
        raise InputError(cause, "Write a range as FIRST..LAST or FIRST..LAST:POINTS.")
    numbers = _spread(low, high, int(count)) if colon else _doubling(low, high)
    if axis in COUNTS:
        numbers = list(map(round, numbers))
    return [Value(axis, number, is_factor) for number in numbers]


def _number(axis: str, word: str) -> tuple[float, bool]:
    """Return a number, and whether it is a factor."""
    if axis in COUNTS:
        if not (word.isdecimal() and 0 < float(word) < 1e18):
            cause = f"{word!r} is not a whole number from 1 up"
            raise InputError(cause, "Write 4,8,16 or 4..64.")
        return int(word), False
    is_factor = word.endswith("x")
    try:
        number = float(word[:-1]) if is_factor else QUANTITIES[axis][0](word)
    except ValueError:
        raise InputError(f"{word!r} is not a factor", "Write 0.5x or 4x.") from None
    if not (1e-30 < number < 1e30 or (number == 0 and axis == "latency")):
        raise InputError(f"{word!r} is out of range", "Give a positive value.")
    return number, is_factor


def _doubling(low: float, high: float) -> list[float]:
    steps = math.ceil(math.log2(high / low) - 1e-9)
    return [*(low * 2**step for step in range(steps)), high]


def _spread(low: float, high: float, count: int) -> list[float]:
    """Space numbers evenly on a logarithmic scale, without the noise of rounding."""
    inner = (low * (high / low) ** (n / (count - 1)) for n in range(1, count - 1))
    return [low, *(float(f"{number:.12g}") for number in inner), high]
