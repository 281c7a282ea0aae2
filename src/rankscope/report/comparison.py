"""The difference between two profiles, as text and as JSON."""

from typing import Any

from rankscope.profile.comparison import CHANGE, STRONG_SCALING, Change, Comparison
from rankscope.report.scopes import Wording, labelled
from rankscope.report.terminal import PLAIN, Palette
from rankscope.units import counted, format_time

TOP = 15


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    changes = [each._asdict() for each in comparison.changes]
    return comparison._asdict() | {"loss": comparison.loss, "changes": changes}


def comparison_text(
    comparison: Comparison, paint: Palette = PLAIN, top: int = TOP
) -> str:
    words = Wording(comparison.changes)
    clear = [x for x in comparison.changes if abs(x.change) > x.noise][:top]
    rows = [
        _cells(x.before, x.after, x.share, f"±{x.noise:.3f}", _label(words, x))
        for x in clear
    ]
    lines = _headline(comparison, paint)
    if not clear:
        return "\n".join([*lines, "", "No change is larger than chance would make it."])
    if others := len(comparison.changes) - len(clear):
        before = comparison.before - sum(each.before for each in clear)
        after = comparison.after - sum(each.after for each in clear)
        share = comparison.loss - sum(each.share for each in clear)
        rows.append(
            _cells(abs(before), abs(after), share, "", counted(others, "other"))
        )
    share_title = "of B" if comparison.measure == CHANGE else "loss"
    titles, *body = labelled([["A s", "B s", "change s", "", share_title, ""], *rows])
    return "\n".join([*lines, "", paint(titles, "bold"), *body])


def _headline(comparison: Comparison, paint: Palette) -> list[str]:
    measure, (few, many), before, after, _ = comparison
    whose = "of all ranks" if measure == STRONG_SCALING else "of the mean rank"
    times = f"CPU time {whose}: {format_time(before)} in A, {format_time(after)} in B"
    if measure == CHANGE:
        return [paint(f"{times} ({after / before - 1:+.1%})", "bold")]
    title = f"{measure.capitalize()} from {few:,} to {counted(many, 'rank')}"
    outcome = f"{abs(comparison.loss):.1%} {'lost' if after >= before else 'gained'}"
    return [paint(f"{title}: {outcome}", "bold"), times]


def _cells(
    before: float, after: float, share: float, noise: str, label: str
) -> list[str]:
    change = f"{after - before:+.3f}"
    return [f"{before:.3f}", f"{after:.3f}", change, noise, f"{share:+.1%}", label]


def _label(words: Wording, change: Change) -> str:
    if change.kind != "mpi":
        return words.alone(change)
    line = f" at {words.place(change)}" if change.line else ""
    caller = f" in {words.function(change.caller)}" if change.caller else ""
    return f"{change.name}{line}{caller}"
