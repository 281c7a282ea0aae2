"""The outcome of tuning, for people and as JSON."""

from rankscope.predict.call_classes import CallClass
from rankscope.predict.tune import Choice, Tuning
from rankscope.report.mpi_settings import environment, settings_text, usage
from rankscope.report.terminal import PLAIN, Palette, printable, table
from rankscope.units import counted, format_size, format_time

_UNSIZED = ("barrier", "alltoallv", "gatherv", "scatterv")
_NEGLIGIBLE = 0.001  # of the run's time


def _sizes(calls: CallClass) -> str:
    if calls.operation in _UNSIZED:
        return "-"
    return " to ".join(dict.fromkeys(map(format_size, (calls.smallest, calls.largest))))


def _row(choice: Choice) -> list[str]:
    calls = choice.calls
    row = [calls.operation, f"{calls.ranks:,}", _sizes(calls), f"{calls.calls:,}"]
    row += [choice.current, format_time(choice.current_alone)]
    if choice.best == choice.current:
        return [*row, "the same", "", ""]
    alone = format_time(choice.alone[choice.best])
    return [*row, choice.best, alone, format_time(choice.gain)]


def _choices(tuning: Tuning) -> list[str]:
    """List the choices that matter, and not the many small calls of a start-up."""
    least = _NEGLIGIBLE * tuning.baseline_time
    rows = [
        _row(choice)
        for choice in tuning.choices
        if max(choice.gain, choice.current_alone * choice.calls.calls) >= least
    ]
    heads = "Collective", "ranks", "size", "calls", "now", "alone", "best", "alone"
    lines = table([[*heads, "saves"], *rows], "<>>><><>>") if rows else []
    if left_out := len(tuning.choices) - len(rows):
        kinds = counted(left_out, "kind")
        lines.append(
            f"--json also lists {kinds} of call under {_NEGLIGIBLE:.1%} of the run."
        )
    return lines


def tuning_text(tuning: Tuning, path: str | None, paint: Palette = PLAIN) -> str:
    before, after = f"{tuning.baseline_time:.7g} s", f"{tuning.tuned_time:.7g} s"
    if not tuning.choices:
        headline = f"Predicted time: {before}; the trace has no collective to tune"
    elif tuning.gain:
        is_small = tuning.gain < _NEGLIGIBLE
        gain = f"under {_NEGLIGIBLE:.1%}" if is_small else f"{tuning.gain:.1%}"
        headline = f"Predicted time: {after} in place of {before} ({gain} less)"
    else:
        headline = f"Predicted time: {before}, which no algorithm tried improves"
    lines = [paint(headline, "bold"), ""]
    if tuning.choices:
        lines += [*_choices(tuning), ""]
    tried = "every candidate" if tuning.is_exhaustive else "the best few; see --top"
    options = " ".join(f"{key}:{value}" for key, value in tuning.cfg.items())
    setting = [
        ["Platform", tuning.platform],
        ["Baseline", options or "the default algorithms"],
        ["Tried", f"{counted(tuning.replays, 'replay')} of the trace, with {tried}"],
    ]
    if tuning.target.library is not None:
        setting.append(["Library", tuning.target.library.path])
    lines += [*table(setting, "<<"), ""]
    if path is None:
        lines.append("Save the choices with -o FILE; --format says for which MPI.")
    else:
        lines.append(f"Wrote {printable(path)}. To use it:")
        lines += [f"  {printable(line)}" for line in usage(tuning, path)]
    return "\n".join(lines)


def tuning_json(tuning: Tuning, path: str | None) -> dict[str, object]:
    return {
        "baseline_time": tuning.baseline_time,
        "tuned_time": tuning.tuned_time,
        "gain": tuning.gain,
        "choices": [
            {
                "collective": choice.calls.operation,
                "ranks": choice.calls.ranks,
                "smallest": choice.calls.smallest,
                "largest": choice.calls.largest,
                "calls": choice.calls.calls,
                "current": choice.current,
                "best": choice.best,
                "gain_seconds": choice.gain,
                "seconds_alone": choice.alone,
            }
            for choice in tuning.choices
        ],
        "rules": str(tuning.rules),
        "format": tuning.target.name,
        "settings": settings_text(tuning),
        "environment": None if path is None else environment(tuning, path),
        "platform": tuning.platform,
        "replays": tuning.replays,
        "is_exhaustive": tuning.is_exhaustive,
        "warnings": tuning.warnings,
    }
