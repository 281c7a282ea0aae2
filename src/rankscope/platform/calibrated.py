"""What a calibrated cluster says beyond SimGrid's XML, in its properties.

SimGrid stops at an option that it does not know, but passes over any property.
"""

from collections.abc import Mapping

from rankscope.errors import InputError
from rankscope.platform.cluster import Cluster

FORMAT_PROPERTY = "rankscope/format"  # marks a platform that rankscope wrote
FORMAT_VERSION = 1
SLOTS_PROPERTY = "rankscope/slots"  # how many ranks a host takes before the next does
OPTION_PREFIX = "rankscope/cfg/"  # then an option, which wins over <config>

_LATENCY_FACTOR = "smpi/lat-factor"


def options_of(cluster: Cluster) -> dict[str, str]:
    return {
        key.removeprefix(OPTION_PREFIX): value
        for key, value in cluster.properties.items()
        if key.startswith(OPTION_PREFIX)
    }


def carry_over(
    old: Cluster, new: Cluster, config: Mapping[str, str]
) -> tuple[Cluster, dict[str, str]]:
    """Keep the measured terms true of a cluster whose cores or links were changed."""
    properties, config = dict(new.properties), dict(config)
    if new.cores != old.cores:
        properties.pop(SLOTS_PROPERTY, None)
    if new.latency != old.latency and new.latency:
        is_own = OPTION_PREFIX + _LATENCY_FACTOR in properties
        holder = properties if is_own else config
        key = OPTION_PREFIX * is_own + _LATENCY_FACTOR
        if key in holder:
            eager = (config | options_of(old)).get("smpi/async-small-thresh", "0")
            holder[key] = _shifted(holder[key], eager, old.latency / new.latency)
    limiter = old.limiter and old.limiter.scaled(new.bandwidth / old.bandwidth, 1.0)
    return new._replace(limiter=limiter, properties=properties), config


def _shifted(factors: str, eager_below: str, ratio: float) -> str:
    """Return latency factors for other links. ``ratio`` is the old latency over theirs.

    The factors also hold the time of copies, which a longer link does not multiply. It
    adds its latency once to an eager message, and three times to a rendezvous.
    """
    rows = []
    try:
        for bound, factor in (row.split(":") for row in factors.split(";")):
            trips = 3 if float(bound) >= float(eager_below) else 1
            shifted = max(float(factor) * ratio + trips * (1 - ratio), 0.0)
            rows.append(f"{bound}:{shifted:.4g}")
    except ValueError:
        cause = f"{_LATENCY_FACTOR} is not as calibrate wrote it"
        raise InputError(cause, "Calibrate again, or leave out --latency.") from None
    return ";".join(rows)
