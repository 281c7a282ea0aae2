"""Measure a machine through its own MPI, and describe it as a platform."""

import os
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from rankscope.errors import InputError
from rankscope.files import StrPath, write_text
from rankscope.platform.model import Platform
from rankscope.platform.presets import DEFAULT_PRESET
from rankscope.platform.xml_writer import platform_xml
from rankscope.predict import CALIBRATION_SECONDS
from rankscope.predict.calibrate.checking import Check, check_path
from rankscope.predict.calibrate.describing import describe_machine
from rankscope.predict.calibrate.fitting import PathModel, fit_path
from rankscope.predict.calibrate.launching import Progress, run_benchmark
from rankscope.predict.calibrate.measurements import Measurements, read_measurements
from rankscope.units import format_time

MAX_SECONDS = 3600.0
POOR_FIT = 0.15
SHARED_CORE_LATENCY = 0.9e-3  # about a time slice, which no cluster's network takes


class CalibratedPath(NamedTuple):
    model: PathModel
    checks: list[Check]  # at the sizes that were not fitted

    @property
    def median_error(self) -> float:
        return median(abs(check.error) for check in self.checks)

    @property
    def worst(self) -> Check:
        return max(self.checks, key=lambda check: abs(check.error))


class Calibration(NamedTuple):
    platform: Platform
    measurements: Measurements
    between: CalibratedPath | None  # None unless the launch used two hosts
    within: CalibratedPath | None  # None unless it put two ranks on one host
    warnings: list[str]


def calibrate(
    launch: Sequence[str],
    output: StrPath,
    *,
    seconds: float = CALIBRATION_SECONDS,
    compiler: str | None = None,
    progress: Progress | None = None,
) -> Calibration:
    """Run a benchmark under ``launch`` for about ``seconds``, and write a platform.

    >>> calibrate(["mpirun", "-n", "2", "--map-by", "node"], "machine.xml")
    """
    if not 0 < seconds <= MAX_SECONDS:
        cause = f"cannot measure for {seconds:g} seconds"
        raise InputError(cause, f"Give more than 0, and at most {MAX_SECONDS:g}.")
    _check_writable(output)
    found = read_measurements(run_benchmark(launch, seconds, compiler, progress))
    calibration = fit_machine(found, os.fspath(output))
    comment = [f"Measured by rankscope calibrate, through {found.library}."]
    write_text(
        output, platform_xml(calibration.platform, comment + calibration.warnings)
    )
    return calibration


def fit_machine(found: Measurements, name: str) -> Calibration:
    network = found.between and fit_path(found.between, is_network=True)
    memory = found.within and fit_path(found.within, is_network=False)
    platform = describe_machine(name, found, network, memory)
    between = within = None
    if network and found.between:
        between = CalibratedPath(network, check_path(platform, [0, 1], found.between))
    if memory and found.within:
        within = CalibratedPath(memory, check_path(platform, [0, 0], found.within))
    return Calibration(platform, found, between, within, _caveats(between, within))


def _check_writable(path: StrPath) -> None:
    """Fail before the measurements, not after them."""
    folder = os.path.dirname(os.path.realpath(path))
    is_device = os.path.exists(path) and not os.path.isfile(path)
    if os.path.isdir(path) or not (is_device or os.access(folder, os.W_OK)):
        remedy = "Name a file in a folder that exists and is yours."
        raise InputError("cannot write the platform there", remedy, os.fspath(path))


def _caveats(
    between: CalibratedPath | None, within: CalibratedPath | None
) -> list[str]:
    warnings = []
    if between is None:
        warnings.append(
            "all ranks ran on one host, so the network was not measured; with more"
            f" nodes it is {DEFAULT_PRESET}'s, unless bandwidth and latency are given"
        )
    if within is None:
        warnings.append(
            "no two ranks shared a host, so messages within one have nominal figures"
        )
    for place, path in (("between hosts", between), ("within a host", within)):
        if path and path.model.latency > SHARED_CORE_LATENCY:
            warnings.append(
                f"an empty message {place} took {format_time(path.model.latency)};"
                " check that the two ranks did not share a core"
            )
        elif path and path.median_error > POOR_FIT:
            warnings.append(
                f"the timings {place} were unsteady; calibrate on idle hosts, or for"
                " more seconds"
            )
    return warnings
