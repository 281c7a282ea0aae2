"""What a calibration measured, and how well its platform predicts."""

from collections.abc import Callable

from rankscope.predict.calibrate import CalibratedPath, Calibration
from rankscope.report.terminal import PLAIN, Palette, table
from rankscope.units import (
    counted,
    format_bandwidth,
    format_size,
    format_speed,
    format_time,
)


def _worst(path: CalibratedPath) -> str:
    return f"{path.worst.error:+.0%} at {format_size(path.worst.size)}"


_ROWS: dict[str, Callable[[CalibratedPath], str]] = {
    "Latency": lambda path: format_time(path.model.latency),
    "Bandwidth": lambda path: format_bandwidth(path.model.bandwidth),
    "Both ways at once": lambda path: format_bandwidth(
        path.model.bandwidth * path.model.duplex
    ),
    "Burst after a rest": lambda path: (
        format_size(round(path.model.burst)) if path.model.burst else "none"
    ),
    "Rendezvous from": lambda path: f"{path.model.rendezvous:,} B",
    "One ordered stream": lambda path: "yes" if path.model.is_stream else "no",
    "Send overhead": lambda path: format_time(path.model.steps[0].send),
    "Receive overhead": lambda path: format_time(path.model.steps[0].receive),
    "Error on sizes not fitted": lambda path: f"{path.median_error:.1%} median",
    "  the worst of them": _worst,
}


def _measured(calibration: Calibration) -> dict[str, CalibratedPath]:
    paths = {"between hosts": calibration.between, "within a host": calibration.within}
    return {place: path for place, path in paths.items() if path is not None}


def format_calibration(calibration: Calibration, paint: Palette = PLAIN) -> str:
    found, paths = calibration.measurements, _measured(calibration)
    headline = (
        f"{counted(found.hosts, 'host')} of {counted(found.cores, 'core')} at"
        f" {format_speed(found.speed)}, through {found.library}"
    )
    rows = [["", *(place.capitalize() for place in paths)]]
    rows += [[title, *map(show, paths.values())] for title, show in _ROWS.items()]
    wrote = paint(f"Wrote {calibration.platform.name}", "bold")
    return "\n".join([paint(headline, "bold"), *table(rows, "<>>", 2), wrote])


def calibration_json(calibration: Calibration) -> dict[str, object]:
    found = calibration.measurements
    return found._asdict() | {
        "platform": calibration.platform.name,
        "between": _path_json(calibration.between),
        "within": _path_json(calibration.within),
        "warnings": calibration.warnings,
    }


def _path_json(path: CalibratedPath | None) -> dict[str, object] | None:
    if path is None:
        return None
    return path.model._asdict() | {
        "steps": [step._asdict() for step in path.model.steps],
        "median_error": path.median_error,
        "worst_error": path.worst.error,
        "checks": [check._asdict() | {"error": check.error} for check in path.checks],
    }
