"""Say why a replay takes as long as it does."""

import os
import sys
from collections.abc import Callable, Mapping
from heapq import nlargest
from operator import itemgetter
from typing import Unpack

from rankscope.files import StrPath
from rankscope.platform.model import Platform
from rankscope.predict import what_if
from rankscope.predict.accountant import Accountant
from rankscope.predict.buffering import Rehearsal
from rankscope.predict.explanation import (
    Cost,
    Efficiency,
    Explanation,
    LinkUse,
    Loop,
    UnsafeSend,
    WhatIf,
)
from rankscope.predict.findings import find_causes
from rankscope.predict.scenario import Options, Scenario, load_scenario
from rankscope.predict.tally import CAUSES, Tally
from rankscope.predict.traffic import Traffic
from rankscope.ranks import RankSet
from rankscope.sim.process import CALL_NAMES
from rankscope.sim.simulate import Job, Progress, ReplayResult, simulate
from rankscope.trace.model import Site, Trace
lazy from rankscope.binary.signatures import without_signature
lazy from rankscope.profile.folder import has_profile, load_capture
lazy from rankscope.profile.queries import loops_around

BUSIEST_LINKS = 20
MOST_UNSAFE_LINES = 500  # of a text trace, in which a loop repeats its sends
type _LoopFinder = Callable[[Site], tuple[Loop, ...]]


def explain(
    trace: Trace | StrPath,
    *,
    balance: bool = False,
    faster: Mapping[str, float] | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Explanation:
    """Replay a trace, and find its critical path and the causes of its waiting.

    ``balance`` adds the what-if of perfect balance. ``faster`` adds one for each loop
    (``FILE:LINE``) or function of a recording, with its speed-up. Each costs a replay.
    """
    scenario = load_scenario(trace, **options)
    recording = None
    if scenario.trace.is_timed and not isinstance(trace, Trace):
        recording = os.fspath(trace)
    speed_ups = [
        what_if.faster(scenario, recording, *each) for each in (faster or {}).items()
    ]
    explanation = explain_scenario(scenario, recording, progress)
    if balance:
        explanation.what_ifs.append(
            what_if.perfect_balance(scenario, explanation.result)
        )
    explanation.what_ifs.extend(speed_ups)
    return explanation


def explain_scenario(
    scenario: Scenario,
    recording: str | None = None,
    progress: Progress | None = None,
    keeps_steps: bool = False,
) -> Explanation:
    """Explain a loaded scenario. ``recording`` is the folder that it came from."""
    trace, platform = scenario.trace, scenario.platform
    accountant = Accountant(trace, platform, keeps_steps)
    jobs = [Job(trace, scenario.hosts)]
    (result,) = simulate(jobs, platform, scenario.cfg, progress, accountant)
    path, busy_on_path = accountant.critical_path()
    steps = accountant.critical_steps() if keeps_steps else []
    waiting, traffic = accountant.waiting, accountant.traffic
    del accountant  # with its chain of steps, before the other replays need memory

    waits_by_call = waiting.totals()
    ideal = what_if.ideal_network(scenario, result, waits_by_call)
    loops = _loop_finder(recording)
    explanation = Explanation(
        result=result,
        critical_path=_costs(path, trace, loops),
        critical_by_call=path.totals(),
        critical_ranks=busy_on_path,
        critical_steps=steps,
        waits=_costs(waiting, trace, loops),
        waits_by_call=waits_by_call,
        links=_busiest_links(traffic, platform, result.simulated_time or 1.0),
        ranks_per_cell=traffic.ranks_per_cell,
        matrix=traffic.cells(),
        efficiency=_efficiency(result, ideal),
        unsafe_sends=_unsafe_sends(trace) if traffic.buffered_sends else [],
        what_ifs=[ideal] if ideal else [],
        findings=[],
    )
    return explanation._replace(findings=find_causes(explanation))


def _busiest_links(
    traffic: Traffic, platform: Platform, duration: float
) -> list[LinkUse]:
    loads = traffic.link_loads()
    uses = (
        (load.work / link.bandwidth, link.name, load)
        for link, load in zip(map(platform.link, loads), loads.values(), strict=True)
        if link.is_shared
    )
    return [
        LinkUse(name, busy / duration, round(load.size), load.routes)
        for busy, name, load in nlargest(BUSIEST_LINKS, uses, key=itemgetter(0))
    ]


def _loop_finder(recording: str | None) -> _LoopFinder:
    if recording is None:
        return lambda site: ()
    nests = loops_around(load_capture(recording)) if has_profile(recording) else {}
    return lambda site: tuple(
        Loop(without_signature(scope.name), scope.file, scope.line)
        for scope in nests.get((site.module or "", site.address or 0), ())
    )


def _costs(tally: Tally, trace: Trace, loops: _LoopFinder) -> list[Cost]:
    """Return the tally's places, and then what it has left out of each call."""
    costs, left_out = [], tally.totals()
    noise = 1e-12 * sum(left_out.values())
    for charge in tally.places():
        rank, peer = charge.ranks()
        site = trace.locate(rank, charge.site)
        kind, call = CAUSES[charge.cause], CALL_NAMES[charge.call]
        left_out[kind, call] -= charge.seconds
        call = site.call or call
        costs.append(Cost(kind, charge.seconds, call, site, rank, peer, loops(site)))
    rest = [Cost(kind, left, call) for (kind, call), left in left_out.items()]
    return costs + [cost for cost in rest if cost.seconds > noise]


def _unsafe_sends(trace: Trace) -> list[UnsafeSend]:
    if trace.is_cut:
        return []  # the receives may be what is missing
    most = sys.maxsize if trace.is_timed else MOST_UNSAFE_LINES
    ranks: dict[tuple[str, Site], list[int]] = {}
    for rank, number, kind in sorted(Rehearsal(trace).unsafe_sends(most))[:most]:
        site = trace.locate(rank, number)
        ranks.setdefault((site.call or CALL_NAMES[kind], site), []).append(rank)
    return [UnsafeSend(RankSet(each), *place) for place, each in ranks.items()]


def _efficiency(result: ReplayResult, ideal: WhatIf | None) -> Efficiency:
    def ratio(part: float, whole: float) -> float:
        return part / whole if whole else 1.0

    useful = list(map(sum, zip(result.rank_compute, result.rank_sleep, strict=True)))
    mean, most, total = sum(useful) / len(useful), max(useful), result.simulated_time
    return Efficiency(
        parallel=ratio(mean, total),
        load_balance=ratio(mean, most),
        communication=ratio(most, total),
        serialisation=ratio(most, ideal.simulated_time) if ideal else None,
        transfer=ratio(ideal.simulated_time, total) if ideal else None,
    )
