"""The parameters of the model, under the names of SimGrid's ``--cfg`` options."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from rankscope.errors import InputError, suggest
from rankscope.units import parse_size, parse_speed, parse_time

# Rows of (bound, constant, per byte). The last with a bound below the size holds.
type Table = tuple[tuple[float, float, float], ...]


def _number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise InputError(f"{text!r} is not a number from 0 up", "Write one like 1e-6.")
    return value


def _switch(text: str) -> bool:
    if text.lower() not in ("yes", "on", "true", "1", "no", "off", "false", "0"):
        raise InputError(f"{text!r} is neither yes nor no", "Write yes or no.")
    return text.lower() in ("yes", "on", "true", "1")


def _rows(text: str, widths: tuple[int, ...], syntax: str) -> list[list[str]]:
    rows = [row.split(":") for row in text.split(";") if row.strip()]
    if any(len(row) not in widths for row in rows):
        raise InputError(f"{text!r} is not a table", f"Write {syntax}.")
    return rows


def parse_factors(text: str) -> Table:
    """Read ``bound:factor;...``, or one factor for all sizes."""
    if ":" not in text:
        return ((-1.0, _number(text), 0.0),)
    rows = _rows(text, (2,), "bound:factor;bound:factor, in quotes")
    table = sorted((_number(bound), _number(factor), 0.0) for bound, factor in rows)
    return ((-1.0, 1.0, 0.0), *table)


def _bandwidth_factors(text: str) -> Table:
    table = parse_factors(text)
    if min(factor for _, factor, _ in table) < 1e-12:
        raise InputError("a bandwidth factor is 0", "No message would ever arrive.")
    return table


def parse_overheads(text: str) -> Table:
    """Read ``bound:seconds:seconds per byte;...``."""
    rows = _rows(text, (2, 3), "bound:seconds:seconds_per_byte;..., in quotes")
    return tuple(
        sorted(
            (_number(bound), parse_time(fixed), sum(map(parse_time, per_byte), 0.0))
            for bound, fixed, *per_byte in rows
        )
    )


def _positive(parse: Callable[[str], float]) -> Callable[[str], float]:
    def parse_positive(text: str) -> float:
        if not (value := parse(text)):
            raise InputError("the value is 0", "Give a positive one.")
        return value

    return parse_positive


class Settings(NamedTuple):
    eager_below: float = 0
    detached_below: float = 65536
    send_overhead: Table = ()
    isend_overhead: Table = ()
    receive_overhead: Table = ()
    latency_factor: Table = parse_factors(
        "0:2.01467;257:1.95341;732:1.9503;1426:1.61075;3484:1.88101;5776:2.18796;"
        "9376:2.59299;15424:3.48845;65472:11.6436"
    )
    bandwidth_factor: Table = parse_factors(
        "0:0.812084;257:0.338112;732:0.341987;1426:0.608902;3484:0.77493;5776:1.08739;"
        "9376:0.58729;15424:0.697866;65472:0.940694"
    )
    weight_s: float = 8775
    tcp_window: float = 4194304
    has_cross_traffic: bool = True
    precision: float = 1e-9
    test_delay: float = 1e-4
    probe_delay: float = 1e-4
    delays_grow: bool = True
    init_delay: float = 0
    simulates_computation: bool = True
    ends_with_barrier: bool = False
    recorded_speed: float | None = None
    burst: float = 0
    has_streams: bool = False
    send_buffer: float = 0
    connect_delay: float = 0
    is_ideal: bool = False  # messages take no time
    within_host: Settings | None = None  # for messages between ranks on one host


_OPTIONS: dict[str, tuple[str, Callable[[str], object]]] = {
    "smpi/async-small-thresh": ("eager_below", parse_size),
    "smpi/send-is-detached-thresh": ("detached_below", parse_size),
    "smpi/os": ("send_overhead", parse_overheads),
    "smpi/ois": ("isend_overhead", parse_overheads),
    "smpi/or": ("receive_overhead", parse_overheads),
    "smpi/lat-factor": ("latency_factor", parse_factors),
    "smpi/bw-factor": ("bandwidth_factor", _bandwidth_factors),
    "network/weight-S": ("weight_s", _number),
    "network/burst": ("burst", parse_size),
    "network/streams": ("has_streams", _switch),
    "network/send-buffer": ("send_buffer", parse_size),
    "network/connect": ("connect_delay", parse_time),
    "network/TCP-gamma": ("tcp_window", _number),
    "network/crosstraffic": ("has_cross_traffic", _switch),
    "surf/precision": ("precision", parse_time),
    "smpi/test": ("test_delay", parse_time),
    "smpi/iprobe": ("probe_delay", parse_time),
    "smpi/grow-injected-times": ("delays_grow", _switch),
    "smpi/init": ("init_delay", parse_time),
    "smpi/simulate-computation": ("simulates_computation", _switch),
    "smpi/finalization-barrier": ("ends_with_barrier", _switch),
    "smpi/host-speed": ("recorded_speed", _positive(parse_speed)),
}
_GENERAL = {key: key for key in _OPTIONS}
_OVERHEADS = ("smpi/os", "smpi/ois", "smpi/or")
_WITHIN_HOST = {
    f"within-host/{key}": key
    for key in (
        *_OVERHEADS,
        "smpi/lat-factor",
        "smpi/bw-factor",
        "smpi/async-small-thresh",
        "smpi/send-is-detached-thresh",
    )
}
_NETWORK_MODELS: dict[str, dict[str, str]] = {
    "SMPI": {},
    "ideal": {},
    "CM02": {"smpi/lat-factor": "1", "smpi/bw-factor": "1", "network/weight-S": "0"},
    "LV08": {
        "smpi/lat-factor": "13.01",
        "smpi/bw-factor": "0.97",
        "network/weight-S": "20537",
    },
}
_SYNONYMS = {
    "precision/timing": "surf/precision",
    "precision/work-amount": "maxmin/precision",
    "network/bandwidth-factor": "smpi/bw-factor",
    "network/latency-factor": "smpi/lat-factor",
    "smpi/barrier-finalization": "smpi/finalization-barrier",
    "smpi/running-power": "smpi/host-speed",
}
# These tune how SimGrid itself runs. None changes the time of a replay.
_WITHOUT_EFFECT = (
    "contexts/factory contexts/guard-size contexts/nthreads contexts/stack-size "
    "cpu/optim maxmin/precision network/optim network/maxmin-selective-update "
    "cpu/maxmin-selective-update smpi/cpu-threshold smpi/display-timing "
    "smpi/keep-temps smpi/privatization smpi/shared-malloc smpi/tmpdir smpi/wtime "
    "contexts/synchro debug/clean-atexit debug/verbose-exit exception/cutpath path "
    "smpi/auto-shared-malloc-thresh smpi/display-allocs smpi/list-leaks "
    "smpi/privatize-libs smpi/shared-malloc-blocksize smpi/shared-malloc-hugepage"
).split()
# Scripts spell out these defaults of SimGrid's, whose alternatives are not modelled.
_FIXED = {
    "cpu/model": "Cas01",
    "cpu/solver": "maxmin",
    "host/model": "default",
    "maxmin/concurrency-limit": "-1",
    "network/solver": "maxmin",
    "tracing": "no",
}


def canonical_options(
    options: Mapping[str, object], others: Collection[str]
) -> dict[str, str]:
    """Give each option its SimGrid 3.32 name. ``others`` are valid in other layers."""
    known = [
        *_OPTIONS,
        "network/model",
        *_WITHIN_HOST,
        *others,
        *_SYNONYMS,
        *_WITHOUT_EFFECT,
        *_FIXED,
    ]
    spellings = {key.replace("_", "-"): _SYNONYMS.get(key, key) for key in known}
    canonical = {}
    for key, value in options.items():
        name = spellings.get(key.strip().replace("_", "-"))
        if name is None:
            cause = f"unknown or unsupported option {key!r}"
            raise InputError(cause, suggest(key, known), "--cfg")
        canonical[name] = text = str(value).strip()
        if text != _FIXED.get(name, text):
            cause = f"{name}:{text} is not supported"
            raise InputError(cause, f"Leave it out, or write {_FIXED[name]}.", "--cfg")
    return canonical


def check_values(options: Mapping[str, str]) -> None:
    """Check each canonical option by itself."""
    _read(options, _GENERAL | _WITHIN_HOST)


def make_settings(options: Mapping[str, str]) -> Settings:
    """Read the canonical options that concern the engine."""
    model = options.get("network/model", "SMPI")
    if model not in _NETWORK_MODELS:
        cause = f"the network model {model!r} is not supported"
        raise InputError(
            cause, suggest(model, [*_NETWORK_MODELS]), "--cfg network/model"
        )
    settings = Settings(**_read({**_NETWORK_MODELS[model], **options}, _GENERAL))
    settings = settings._replace(is_ideal=model == "ideal")
    within_host = settings._replace(**_read(options, _WITHIN_HOST))
    if any(each.eager_below > each.detached_below for each in (settings, within_host)):
        raise InputError(
            "smpi/async-small-thresh is above smpi/send-is-detached-thresh",
            "An eager send is also detached, so lower the first or raise the second.",
            "--cfg",
        )
    return settings._replace(within_host=within_host)


def host_overheads(host: str, properties: Mapping[str, str]) -> dict[str, Any]:
    """Return the fields of ``Settings`` that a host's properties override."""
    try:
        return _read(properties, {key: key for key in _OVERHEADS})
    except InputError as error:
        raise InputError(error.cause, error.remedy, f"a property of {host}") from None


def _read(options: Mapping[str, str], meanings: Mapping[str, str]) -> dict[str, Any]:
    values = {}
    for key in options.keys() & meanings.keys():
        field, parse = _OPTIONS[meanings[key]]
        try:
            values[field] = parse(options[key])
        except InputError as error:
            raise error.at(f"--cfg {key}") from None
    return values
