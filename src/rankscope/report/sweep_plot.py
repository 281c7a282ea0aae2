"""A sweep as an SVG plot: time against one axis, with a line for each of the rest."""

import math
from collections.abc import Iterator
from html import escape

from rankscope.predict.sweep import Point, Setting, SweepResult
from rankscope.predict.sweep_axes import NAMES, Value
from rankscope.report.sweep import describe
from rankscope.report.terminal import printable
from rankscope.units import format_time

_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 760, 90, 720, 50, 370
_LEGEND_TOP, _LEGEND_LINE = 435, 18
_MOST_TICKS = 9
# Okabe and Ito's colours, which the colour-blind can tell apart.
_COLOURS = "#0072b2 #d55e00 #009e73 #cc79a7 #e69f00 #56b4e9 #000000".split()
_DASHES = "none", "6 3", "2 3"


def _text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f"<text {place}>{escape(printable(words))}</text>"


def _positions(values: list[Value]) -> dict[Value, float]:
    """Place positive numbers on a logarithmic scale, and anything else evenly."""
    marks = [float(index) for index in range(len(values))]
    if values[0].axis not in NAMES and values[0].value != 0:
        marks = [math.log(float(value.value)) for value in values]
    margin = (marks[-1] - marks[0]) * (0.2 if values[0].axis in NAMES else 0.03) or 1
    first, span = marks[0] - margin, marks[-1] - marks[0] + 2 * margin
    return {
        value: _LEFT + (_RIGHT - _LEFT) * (mark - first) / span
        for value, mark in zip(values, marks, strict=True)
    }


def _time_ticks(longest: float) -> list[float]:
    """Return round times from 0 to just past the longest."""
    decade = 10 ** math.floor(math.log10(longest / 6))
    step = next(decade * n for n in (1, 2, 5, 10) if decade * n * 6 >= longest)
    return [step * n for n in range(math.ceil(longest / step) + 1)]


def _height(seconds: float, ticks: list[float]) -> float:
    return _BOTTOM - (_BOTTOM - _TOP) * seconds / ticks[-1]


def _frame(axis: str, xs: dict[Value, float], ticks: list[float]) -> Iterator[str]:
    for tick in ticks:
        y = _height(tick, ticks)
        yield f'<path d="M{_LEFT} {y:.1f}H{_RIGHT}" stroke="#ddd"/>'
        yield _text(_LEFT - 8, y + 4, format_time(tick), "end")
    labelled = -math.inf
    for value, x in xs.items():
        if x - labelled >= (_RIGHT - _LEFT) / _MOST_TICKS * 0.85:
            labelled = x
            yield f'<path d="M{x:.1f} {_BOTTOM}v5" stroke="#888"/>'
            yield _text(x, _BOTTOM + 20, str(value))
    yield _text((_LEFT + _RIGHT) / 2, _BOTTOM + 42, axis)
    yield _text(_LEFT, _TOP - 22, f"Predicted time by {axis}", "start")


def sweep_svg(result: SweepResult) -> str:
    axis = result.main_axis
    position = list(result.axes).index(axis)
    xs = _positions(result.axes[axis])
    ticks = _time_ticks(max(point.simulated_time for point in result.points) or 1)
    lines: dict[Setting, list[Point]] = {}
    for point in result.points:
        others = (*point.setting[:position], *point.setting[position + 1 :])
        lines.setdefault(others, []).append(point)
    knees = {knee.point for knee in result.knees if knee.axis == axis and knee.point}

    parts = list(_frame(axis, xs, ticks))
    legend_y = _LEGEND_TOP
    for number, (others, points) in enumerate(lines.items()):
        style, shade = divmod(number, len(_COLOURS))
        colour, dashes = _COLOURS[shade], _DASHES[style % len(_DASHES)]
        pen = f'fill="none" stroke="{colour}" stroke-width="2"'
        places = [
            (xs[point.setting[position]], _height(point.simulated_time, ticks))
            for point in points
        ]
        if axis not in NAMES:
            path = " ".join(f"{x:.1f},{y:.1f}" for x, y in places)
            parts.append(
                f'<polyline points="{path}" {pen} stroke-dasharray="{dashes}"/>'
            )
        for point, (x, y) in zip(points, places, strict=True):
            centre = f'cx="{x:.1f}" cy="{y:.1f}"'
            tip = f"{describe(point.setting)}: {format_time(point.simulated_time)}"
            title = f"<title>{escape(printable(tip))}</title>"
            parts.append(f'<circle {centre} r="3.5" fill="{colour}">{title}</circle>')
            if point in knees:
                parts.append(f'<circle {centre} r="8" {pen}/>')
        if others:
            key = f'd="M{_LEFT} {legend_y - 4}h24" {pen} stroke-dasharray="{dashes}"'
            parts.append(f"<path {key}/>")
            parts.append(_text(_LEFT + 32, legend_y, describe(others), "start"))
            legend_y += _LEGEND_LINE
    if knees:
        note = f"ringed: improving further gains under {result.tolerance * 100:g}%"
        parts.append(_text(_RIGHT, _TOP - 22, note, "end"))
    size = f'width="{_WIDTH}" height="{legend_y}" viewBox="0 0 {_WIDTH} {legend_y}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif"'
    background = '<rect width="100%" height="100%" fill="white"/>'
    return "\n".join([f'{head} font-size="12">', background, *parts, "</svg>\n"])
