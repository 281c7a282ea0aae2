"""Write the fitted models as a platform."""

from collections.abc import Iterable
from itertools import groupby

from rankscope.platform.builder import PlatformBuilder
from rankscope.platform.calibrated import OPTION_PREFIX, SLOTS_PROPERTY
from rankscope.platform.cluster import Cluster
from rankscope.platform.model import Platform
from rankscope.platform.presets import DEFAULT_PRESET, PRESETS, SHARED_MEMORY
from rankscope.platform.resources import Link
from rankscope.predict.calibrate.fitting import ENVELOPE, PathModel, Step
from rankscope.predict.calibrate.measurements import Measurements

WITHIN_HOST = "within-host/"
FULL_DUPLEX = 1.99  # from here on, the two directions do not get in each other's way
NO_WINDOW = "1e18"  # the measured rate already shows what TCP's window allows


def describe_machine(
    name: str, found: Measurements, between: PathModel | None, within: PathModel | None
) -> Platform:
    """Return one cluster. A path that was not measured has a preset's figures."""
    network = between or _nominal(*PRESETS[DEFAULT_PRESET][1:3], links=2)
    memory = within or _nominal(SHARED_MEMORY.bandwidth, SHARED_MEMORY.latency, links=1)
    speed = _rounded(found.speed)
    builder = PlatformBuilder(name)
    # SimGrid has one set of terms for all messages: it gets the one that was measured.
    builder.config |= _options(between or memory)
    builder.config |= {"network/crosstraffic": "0", "network/TCP-gamma": NO_WINDOW}
    builder.config |= {"smpi/host-speed": f"{speed:.4g}f"}

    beyond_simgrid = {} if between else _options(network)
    beyond_simgrid |= {
        WITHIN_HOST + key: text for key, text in _options(memory).items()
    }
    if network.burst:
        beyond_simgrid["network/burst"] = f"{network.burst:.0f}"
    if network.is_stream:
        beyond_simgrid["network/streams"] = "yes"
        beyond_simgrid["network/send-buffer"] = str(network.send_buffer)
    if between:
        beyond_simgrid["network/connect"] = f"{found.connect:.3g}"
    is_open_mpi = "Open MPI" in found.library
    beyond_simgrid["smpi/coll-selector"] = "ompi" if is_open_mpi else "mpich"
    properties = {SLOTS_PROPERTY: str(found.ranks_per_host)}
    properties |= {OPTION_PREFIX + key: text for key, text in beyond_simgrid.items()}

    limiter = Link("", _rounded(network.bandwidth * network.duplex), 0.0, True)
    cluster = Cluster(
        name="machine",
        prefix="n",
        radical=(range(found.hosts),),
        suffix="",
        speed=speed,
        cores=found.cores,
        bandwidth=_rounded(network.bandwidth),
        latency=_rounded(network.latency / 2),
        limiter=limiter if network.duplex < FULL_DUPLEX else None,
        loopback=Link("", _rounded(memory.bandwidth), _rounded(memory.latency), False),
        properties=properties,
    )
    builder.add_cluster(cluster, name)
    return builder.finish(is_generic=True)


def _nominal(bandwidth: float, latency: float, links: int) -> PathModel:
    step = Step(0, links * latency, 1.0, 0.0, 0.0, 0.0)
    return PathModel(links * latency, bandwidth, 2.0, 0.0, 65536, [step])


def _options(model: PathModel) -> dict[str, str]:
    steps = model.steps
    on_wire = [step.bound and step.bound + ENVELOPE for step in steps]
    bounds = [step.bound for step in steps]
    return {
        "smpi/lat-factor": _table(on_wire, (s.latency / model.latency for s in steps)),
        "smpi/bw-factor": _table(on_wire, (s.bandwidth_factor for s in steps)),
        "smpi/os": _table(bounds, (round(s.send, 9) for s in steps), ":0"),
        "smpi/ois": _table(bounds, (round(s.isend, 9) for s in steps), ":0"),
        "smpi/or": _table(bounds, (round(s.receive, 9) for s in steps), ":0"),
        "smpi/async-small-thresh": str(model.rendezvous),
        "smpi/send-is-detached-thresh": str(model.rendezvous),
    }


def _table(bounds: list[int], values: Iterable[float], per_byte: str = "") -> str:
    rows = zip(bounds, (f"{value:.4g}" for value in values), strict=True)
    firsts = (next(equal) for _, equal in groupby(rows, key=lambda row: row[1]))
    return ";".join(f"{bound}:{value}{per_byte}" for bound, value in firsts)


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")
