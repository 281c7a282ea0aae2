"""Quantities as SimGrid spells them (``10Gbps``, ``2us``, ``1Gf``), in and out."""

import math

from rankscope.errors import InputError

_DECIMAL = {prefix: 1000.0**n for n, prefix in enumerate(["", *"kMGTPEZY"])}
_BINARY = {f"{prefix}i": 1024.0**n for n, prefix in enumerate("KMGTPEZY", 1)}
_SPELT_OUT = ["", "kilo", "mega", "giga", "tera", "peta", "exa", "zeta", "yotta"]


def _prefixed(unit: str, worth: float) -> dict[str, float]:
    return {key + unit: scale * worth for key, scale in (_DECIMAL | _BINARY).items()}


_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9, "ps": 1e-12}
_SECONDS |= {"m": 60.0, "h": 3600.0, "d": 86400.0, "w": 604800.0}
_BYTES = _prefixed("B", 1)
_BYTES_PER_SECOND = _prefixed("Bps", 1) | _prefixed("bps", 1 / 8)
_FLOPS = {f"{prefix}f": scale for prefix, scale in _DECIMAL.items()}
_FLOPS |= {f"{prefix}flops": 1000.0**n for n, prefix in enumerate(_SPELT_OUT)}


def _parse(text: str, what: str, units: dict[str, float], examples: str) -> float:
    text = text.strip()
    end = len(text)
    while end and text[end - 1].isalpha():
        end -= 1
    unit = text[end:]
    try:
        number = float(text[:end])
    except ValueError:
        raise InputError(f"{text!r} is not a {what}", f"Write {examples}.") from None
    if unit and unit not in units:
        raise InputError(
            f"unknown unit {unit!r} in the {what} {text!r}",
            f"Units are case-sensitive. Write {examples}.",
        )
    value = number * units.get(unit, 1.0)
    if not 0 <= value < math.inf:
        cause = f"the {what} {text!r} is negative or not finite"
        raise InputError(cause, f"Write {examples}.")
    return value


def parse_time(text: str) -> float:
    """Return seconds, which is also what a bare number means."""
    return _parse(text, "time", _SECONDS, "1.5s, 20ms, 2us or 500ns")


def parse_size(text: str) -> float:
    """Return bytes, which is also what a bare number means."""
    return _parse(text, "size", _BYTES, "512B, 64kB or 1MiB")


def parse_bandwidth(text: str) -> float:
    """Return bytes per second, which is also what a bare number means."""
    examples = "100Gbps (bits), 125MBps (bytes), 800kBps or 1GiBps"
    return _parse(text, "bandwidth", _BYTES_PER_SECOND, examples)


def parse_speed(text: str) -> float:
    """Return flops per second, which is also what a bare number means."""
    return _parse(text, "speed", _FLOPS, "500Mf, 10Gf or 2gigaflops")


def _with_prefix(value: float, unit: str) -> str:
    fitting = [prefix for prefix, scale in _DECIMAL.items() if scale <= value]
    prefix = fitting[-1] if fitting else ""
    return f"{value / _DECIMAL[prefix]:.4g} {prefix}{unit}"


def format_time(seconds: float) -> str:
    """Return four significant digits, in the largest unit up to seconds that fits."""
    for unit in ("ns", "us", "ms"):
        if 0 < abs(seconds) < 999.95 * _SECONDS[unit]:
            return f"{seconds / _SECONDS[unit]:.4g} {unit}"
    return f"{seconds:.4g} s" if seconds < 1000 else f"{seconds:,.0f} s"


def format_size(size: float) -> str:
    return _with_prefix(size, "B")


def format_bandwidth(bytes_per_second: float) -> str:
    return _with_prefix(bytes_per_second * 8, "bps")


def format_speed(flops: float) -> str:
    return _with_prefix(flops, "f")


def counted(count: int, noun: str) -> str:
    """Return ``1 rank`` or ``1,024 ranks``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
