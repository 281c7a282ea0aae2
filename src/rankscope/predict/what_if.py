"""Replay a scenario with one thing changed."""

from collections.abc import Callable, Iterable

from rankscope.errors import DeadlockError, InputError
from rankscope.predict.explanation import WhatIf
from rankscope.predict.programs import Stretch, with_computation_scaled
from rankscope.predict.scenario import Scenario
from rankscope.sim.simulate import ReplayResult
lazy from rankscope.predict.stretches import shares_of_stretches
lazy from rankscope.profile.model import read_profile

PERFECT_BALANCE = "perfect balance"
_IDEAL_NETWORK = "an ideal network"
_IDEAL = {"network/model": "ideal"}
type _Factor = Callable[[Stretch], float]  # on one rank's computation


def ideal_network(
    scenario: Scenario, real: ReplayResult, waits: Iterable[tuple[str, str]]
) -> WhatIf | None:
    """Let messages take no time. Wildcards may then match otherwise, and get stuck.

    ``waits`` has the cause and the call of the real replay's waiting.
    """
    has_delays = any(kind == "overhead" or call == "MPI_Probe" for kind, call in waits)
    if not (has_delays or any(real.rank_compute) or any(real.rank_sleep)):
        return WhatIf(_IDEAL_NETWORK, 0.0)  # the trace is nothing but messages
    try:
        result = scenario._replace(cfg={**scenario.cfg, **_IDEAL}).replay()
    except DeadlockError, InputError:
        return None
    return WhatIf(_IDEAL_NETWORK, result.simulated_time)


def _scaled(scenario: Scenario, change: str, factors: Iterable[_Factor]) -> WhatIf:
    programs = list(
        map(with_computation_scaled, scenario.trace.programs, factors, strict=True)
    )
    changed = scenario._replace(trace=scenario.trace._replace(programs=programs))
    return WhatIf(change, changed.replay().simulated_time)


def perfect_balance(scenario: Scenario, result: ReplayResult) -> WhatIf:
    """Let each rank compute for the mean time, spread over its run as it is now."""
    busy = [seconds for seconds in result.rank_compute if seconds]
    mean = sum(busy) / max(len(busy), 1)

    def factor_for(seconds: float) -> _Factor:
        return lambda _: mean / seconds if seconds else 1.0

    return _scaled(scenario, PERFECT_BALANCE, map(factor_for, result.rank_compute))


def faster(
    scenario: Scenario, recording: str | None, target: str, factor: float
) -> WhatIf:
    """Speed up a loop or a function, in the stretches where its samples fell."""
    if not 0 < factor < float("inf"):
        raise InputError(
            f"{factor} is no speed-up", "Give a factor above 0, such as 2."
        )
    if recording is None:
        cause = f"only a recording's samples can tell how long {target} takes"
        raise InputError(
            cause, "Make one with 'rankscope record', and name its folder."
        )

    saved = 1 - 1 / factor

    def factor_for(shares: dict[Stretch, float]) -> _Factor:
        return lambda stretch: 1 - saved * shares[stretch]

    by_rank = shares_of_stretches(read_profile(recording), scenario.trace, target)
    change = f"{target} {factor:g} times as fast"
    return _scaled(scenario, change, map(factor_for, by_rank))
