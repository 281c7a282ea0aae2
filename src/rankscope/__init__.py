"""Why an MPI job is stuck, where its time goes, and how it would run elsewhere.

The names below are imported when first used, so that each command loads only its part.
"""

__version__ = "0.1.0"

TYPE_CHECKING = False  # importing typing would double the time of --help
if TYPE_CHECKING:
    from rankscope.errors import DeadlockError, InputError, RankscopeError
    from rankscope.predict.scenario import load_scenario, read_trace, replay
    from rankscope.predict.together import JobSpec, replay_together
    from rankscope.ranks import RankSet
    from rankscope.sim.simulate import ReplayResult

__all__ = [
    "DeadlockError",
    "InputError",
    "JobSpec",
    "RankSet",
    "RankscopeError",
    "ReplayResult",
    "load_scenario",
    "read_trace",
    "replay",
    "replay_together",
]

_HOMES = {
    "errors": "DeadlockError InputError RankscopeError",
    "predict.scenario": "load_scenario read_trace replay",
    "predict.together": "JobSpec replay_together",
    "ranks": "RankSet",
    "sim.simulate": "ReplayResult",
}


def __getattr__(name: str) -> object:
    from importlib import import_module

    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
