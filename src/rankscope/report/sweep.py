"""A sweep as a table, as CSV and as JSON."""

from collections.abc import Iterable, Iterator

from rankscope.predict.sweep import Knee, Point, Setting, SweepResult
from rankscope.predict.sweep_axes import Value
from rankscope.report.spreadsheet import to_csv
from rankscope.report.terminal import PLAIN, Palette, printable, table
from rankscope.units import format_time

_BAR_WIDTH = 30
_UNITS = {"bandwidth": "bytes_per_s", "latency": "s", "speed": "flops_per_s"}
_WORDS = {
    "bandwidth": ("More bandwidth", "unlimited bandwidth"),
    "latency": ("Less latency", "no latency"),
}


def describe(setting: Setting) -> str:
    return ", ".join(f"{value.axis} {value}" for value in setting)


def _verdict(knee: Knee) -> tuple[str, str]:
    """Return the axis, and what becomes of upgrades along it."""
    point = knee.point or knee.best
    (value,) = (value for value in point.setting if value.axis == knee.axis)
    return knee.axis, f"{'stops paying' if knee.point else 'still pays'} at {value}"


def knee_sentences(result: SweepResult) -> Iterator[str]:
    """Say where upgrades stop paying, once for all the settings that agree."""
    groups: dict[tuple[str, str], list[Knee]] = {}
    for knee in result.knees:
        groups.setdefault(_verdict(knee), []).append(knee)
    for (axis, verdict), knees in groups.items():
        upgrade, ideal = _WORDS[axis]
        if knees[0].others:
            is_general = sum(key[0] == axis for key in groups) == 1
            listed = "; ".join(describe(knee.others) for knee in knees)
            opening = "In every setting" if is_general else f"With {listed}"
            upgrade = f"{opening}, {upgrade.lower()}"
        time = _span((knee.point or knee.best).simulated_time for knee in knees)
        limit = _span(knee.limit for knee in knees)
        margin = f"{'within' if knees[0].point else 'over'} {result.tolerance * 100:g}%"
        relation = "of" if knees[0].point else "above"
        comparison = f"{time} is {margin} {relation} the {limit} with {ideal}"
        yield f"{upgrade} {verdict}: {comparison}."


def _span(times: Iterable[float]) -> str:
    ordered = sorted(times)
    return " to ".join(dict.fromkeys(map(format_time, (ordered[0], ordered[-1]))))


def _bar(point: Point, longest: float) -> str:
    """Draw the time to scale: # for computing, and - for the rest."""
    computing, total = (
        round(_BAR_WIDTH * seconds / longest)
        for seconds in (point.computing, point.simulated_time)
    )
    return "#" * computing + "-" * (total - computing)


def sweep_text(result: SweepResult, paint: Palette = PLAIN) -> str:
    longest = max(point.simulated_time for point in result.points) or 1
    knees = {knee.point for knee in result.knees if knee.axis == result.main_axis}
    rows = [[*result.axes, "time", "speed-up", "waiting", "# is computing", ""]]
    for point in result.points:
        time = point.simulated_time
        rows.append(
            [
                *map(str, point.setting),
                format_time(time),
                f"{longest / (time or longest):.2f}",
                f"{point.waiting / (time or 1):.1%}",
                _bar(point, longest),
                "<- enough" if point in knees else "",
            ]
        )
    lines = table(rows, ">" * (len(result.axes) + 3) + "<<")
    sentences = list(knee_sentences(result))
    if sentences:
        lines += ["", *(paint(sentence, "bold") for sentence in sentences)]
    return "\n".join([*lines, "", f"Swept from  {printable(result.platform)}"])


def _column(value: Value) -> str:
    unit = "factor" if value.is_factor else _UNITS.get(value.axis)
    return f"{value.axis}_{unit}" if unit else value.axis


def _cells(setting: Setting) -> dict[str, object]:
    return {_column(value): value.value for value in setting}


def _record(point: Point) -> dict[str, object]:
    return _cells(point.setting) | {
        "simulated_time": point.simulated_time,
        "computing": point.computing,
        "waiting": point.waiting,
    }


def sweep_csv(result: SweepResult) -> str:
    records = list(map(_record, result.points))
    return to_csv([records[0].keys(), *(record.values() for record in records)])


def sweep_json(result: SweepResult) -> dict[str, object]:
    return {
        "axes": list(result.axes),
        "points": list(map(_record, result.points)),
        "knees": [
            {
                "axis": knee.axis,
                "others": _cells(knee.others),
                "limit_time": knee.limit,
                "point": knee.point and _record(knee.point),
            }
            for knee in result.knees
        ],
        "tolerance": result.tolerance,
        "platform": result.platform,
        "resumed": result.resumed,
        "warnings": result.warnings,
    }
