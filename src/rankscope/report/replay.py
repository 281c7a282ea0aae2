"""A prediction, for people and as JSON."""

from collections.abc import Sequence

from rankscope.ranks import RankSet
from rankscope.report.terminal import PLAIN, Palette, table
from rankscope.sim.simulate import ReplayResult
from rankscope.units import counted, format_size, format_time
lazy from rankscope.predict.together import JobOutcome

SLOWEST = 3


def _setting(result: ReplayResult) -> list[list[str]]:
    rows = [["Platform", result.platform]]
    options = [
        f"{key}:{value if len(value) < 40 else value[:36] + '...'}"
        for key, value in result.options.items()
    ]
    rows.append(["Options", " ".join(options) or "SimGrid's defaults"])
    if result.algorithms:
        used = (f"{name} {'/'.join(each)}" for name, each in result.algorithms.items())
        rows.append(["Collectives", ", ".join(used)])
    return rows


def _slowest(result: ReplayResult) -> list[str]:
    """The ranks that compute longest: the last to finish have often only waited."""
    groups: dict[tuple[str, ...], list[int]] = {}
    compute = result.rank_compute
    for rank in sorted(range(len(compute)), key=compute.__getitem__, reverse=True):
        times = compute[rank], result.rank_waiting[rank], result.rank_finish[rank]
        cells = tuple(map(format_time, times))
        if cells not in groups and len(groups) == SLOWEST:
            break
        groups.setdefault(cells, []).append(rank)
    rows = [["Slowest ranks", "computing", "waiting", "finish"]]
    rows += [[RankSet(ranks).brief(), *cells] for cells, ranks in groups.items()]
    return table(rows, "<>>>")


def replay_text(result: ReplayResult, paint: Palette = PLAIN) -> str:
    time = result.simulated_time
    headline = paint(f"Predicted time: {time:.7g} s", "bold")
    if result.measured_time:
        ratio = time / result.measured_time
        measured = format_time(result.measured_time)
        headline += f"  ({ratio:.2f} times the {measured} of the recorded run)"

    size = len(result.rank_finish)
    parts = {
        "Computing": sum(result.rank_compute),
        "Waiting in MPI": sum(result.rank_waiting),
        "Sleeping": sum(result.rank_sleep),
    }
    total = sum(parts.values()) or 1
    split = [
        [name, format_time(seconds / size), f"{seconds / total:.1%}"]
        for name, seconds in parts.items()
        if seconds or name != "Sleeping"
    ]
    work = (
        f"{counted(size, 'rank')} on {counted(result.hosts, 'host')}, "
        f"{counted(result.actions, 'action')}, {counted(result.messages, 'message')} "
        f"({format_size(result.message_bytes)})"
    )
    sections = [
        [headline],
        table([["Mean per rank", "time", "share"], *split], "<>>"),
        _slowest(result),
        table([["Trace", work], *_setting(result)], "<<"),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections)


def together_text(outcomes: Sequence[JobOutcome], paint: Palette = PLAIN) -> str:
    end = max(outcome.together.simulated_time for outcome in outcomes)
    rows = [["Job", "ranks", "start", "finish", "duration", "alone", "slowdown"]]
    for outcome in outcomes:
        result = outcome.together
        times = (
            result.start,
            result.simulated_time,
            outcome.duration,
            outcome.duration_alone,
        )
        size = f"{len(result.rank_finish):,}"
        rows.append(
            [outcome.name, size, *map(format_time, times), f"{outcome.slowdown:.3f}x"]
        )
    sections = [
        [paint(f"Predicted time: {end:.7g} s", "bold")],
        table(rows, "<>>>>>>"),
        table(_setting(outcomes[0].together), "<<"),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections)


def together_json(outcomes: Sequence[JobOutcome]) -> dict[str, object]:
    results = [outcome.together for outcome in outcomes]
    return {
        "simulated_time": max(result.simulated_time for result in results),
        "rank_finish": [finish for result in results for finish in result.rank_finish],
        "actions": sum(result.actions for result in results),
        "jobs": [
            {
                "name": outcome.name,
                "duration": outcome.duration,
                "duration_alone": outcome.duration_alone,
                "slowdown": outcome.slowdown,
                **outcome.together._asdict(),
            }
            for outcome in outcomes
        ],
    }
