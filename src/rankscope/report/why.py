"""Write a running job's diagnosis, as a few lines or as JSON."""

from collections.abc import Iterator

from rankscope.live.model import Frame
from rankscope.live.why.model import Absence, Diagnosis, Loop, name_of
from rankscope.report.terminal import PLAIN, Palette, printable
from rankscope.report.verdict import (
    SHOWN,
    has_unknowns,
    headline,
    subject,
    verdict_json,
    wait_lines,
)

_PREDICATES = {
    "outside": ("is outside MPI", "are outside MPI"),
    "polling": ("is polling", "are polling"),
    "threaded": ("has a thread outside MPI", "have threads outside MPI"),
    "stopped": ("is stopped", "are stopped"),
    "finalised": ("has called MPI_Finalize", "have called MPI_Finalize"),
    "died": ("has died", "have died"),
}
_MOST_FRAMES = 12
_ADVICE = "For exact values, start the job with:  rankscope run -- mpirun ..."


def _at(place: Frame | Loop) -> str:
    return f" at {place.file}:{place.line}" if place.file and place.line else ""


def _frame(frame: Frame) -> str:
    module = f" in {frame.module}" if frame.function and frame.module else ""
    return f"{name_of(frame) or '??'}{_at(frame) or module}"


def _statement(absence: Absence) -> str:
    return subject(
        absence.ranks, *_PREDICATES.get(absence.activity, ("goes on", "go on"))
    )


def _headline(diagnosis: Diagnosis) -> str:
    verdict = diagnosis.verdict
    if verdict.kind == "progressing" and diagnosis.absences:
        return "Progressing: no rank is blocked in MPI."
    if verdict.cause not in ("gone", "outside"):
        return headline(verdict)
    merged: dict[str, Absence] = {}
    for each in diagnosis.absences:
        known = merged.get(each.activity, each)
        merged[each.activity] = each._replace(ranks=known.ranks | each.ranks)
    statements = " and ".join(map(_statement, merged.values()))
    if verdict.cause == "gone":
        return f"Deadlock: {statements}, while others still wait."
    return f"Waiting: {statements}, while others wait."


def _absence_lines(absence: Absence) -> Iterator[str]:
    frames, loops = absence.place
    if not frames:
        return
    yield f"  {_statement(absence)}, in"
    if len(frames) > _MOST_FRAMES:
        yield f"    ({len(frames) - _MOST_FRAMES} outer frames)"
    for frame in frames[-_MOST_FRAMES:]:
        yield f"    {_frame(frame)}"
    if loops:
        # Without lines, nested loops of one function would read alike.
        places = dict.fromkeys(f"{loop.function or '??'}{_at(loop)}" for loop in loops)
        yield f"    within the loop{'s' * (len(loops) > 1)} of {', '.join(places)}"


def why_text(diagnosis: Diagnosis, paint: Palette = PLAIN) -> str:
    verdict = diagnosis.verdict
    lines = [
        line for each in diagnosis.absences[:SHOWN] for line in _absence_lines(each)
    ]
    lines += wait_lines(verdict)
    lines += [f"Hint: {hint}." for hint in diagnosis.hints]
    if any(each.activity == "stopped" for each in diagnosis.absences):
        resume = f"rankscope signal CONT {diagnosis.job}"
        lines.append(f"Unless a debugger holds it, this resumes a rank:  {resume}")
    if (
        not diagnosis.is_exact
        and verdict.kind != "progressing"
        and has_unknowns(verdict.waits)
    ):
        lines.append(_ADVICE)
    style = "red" if verdict.kind == "deadlock" else "bold"
    return "\n".join([paint(_headline(diagnosis), style), *map(printable, lines)])


def why_json(diagnosis: Diagnosis) -> dict[str, object]:
    absences = [
        {
            "ranks": str(ranks),
            "activity": activity,
            "frames": [frame._asdict() for frame in place.frames],
            "loops": [loop._asdict() for loop in place.loops],
        }
        for ranks, activity, place in diagnosis.absences
    ]
    return verdict_json(diagnosis.verdict) | {
        "job": diagnosis.job,
        "size": diagnosis.size,
        "exact": diagnosis.is_exact,
        "stuck": str(diagnosis.verdict.stuck),
        "absences": absences,
        "hints": diagnosis.hints,
        "problems": [problem.to_json() for problem in diagnosis.problems],
    }
