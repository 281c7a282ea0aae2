"""What the benchmark found, read from its output."""

from collections import Counter, defaultdict
from statistics import median_low
from typing import NamedTuple

from rankscope.errors import UnavailableError

type Timings = dict[int, float]  # seconds for each message size, in ascending order

LONG_TRIAL = 0.5e-3  # seconds


class PathTimings(NamedTuple):
    """Trials between two ranks. ``benchmark.c`` describes each."""

    rendezvous: int  # the least size whose send waits for its receive
    one_way: Timings
    exchange: Timings
    late_exchange: Timings
    sustained: Timings
    send: Timings
    isend: Timings
    receive: Timings


class Measurements(NamedTuple):
    library: str
    hosts: int
    ranks_per_host: int
    cores: int
    speed: float
    connect: float  # seconds for the first messages after MPI_Init
    between: PathTimings | None  # two hosts
    within: PathTimings | None  # one host


def read_measurements(results: list[str]) -> Measurements:
    facts: dict[str, list[str]] = defaultdict(list)
    for result in results:
        key, _, value = result.partition(" ")
        facts[key].append(value)
    try:
        ranks_on = Counter(facts["host"])
        return Measurements(
            library=" ".join(facts["library"][0].split()),
            hosts=len(ranks_on),
            ranks_per_host=max(ranks_on.values()),
            cores=int(facts["cores"][0]),
            speed=float(facts["speed"][0]),
            connect=float(facts["connect"][0]),
            between=_read_path(facts["between"]),
            within=_read_path(facts["within"]),
        )
    except IndexError, ValueError:
        cause = "the benchmark's output came back garbled"
        remedy = "Leave out launcher options that reformat it, such as --xml."
        raise UnavailableError(cause, remedy) from None


def _read_path(results: list[str]) -> PathTimings | None:
    if not results:
        return None
    passes: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for trial, size, seconds in map(str.split, results):
        passes[trial][int(size)].append(max(float(seconds), 1e-9))
    timings = [
        {size: _typical(times) for size, times in sorted(passes[trial].items())}
        for trial in PathTimings._fields[1:]
    ]
    return PathTimings(min(passes["rendezvous"]), *timings)


def _typical(passes: list[float]) -> float:
    """A long trial is repeated too few times in a pass to outvote an interruption."""
    return min(passes) if median_low(passes) > LONG_TRIAL else median_low(passes)
