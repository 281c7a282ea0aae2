"""Why an MPI job is stuck, where its time goes, and how it would run elsewhere.

The names below are imported when first used, so that each command loads only its part.
"""

__version__ = "0.1.0"

TYPE_CHECKING = False  # importing typing would double the time of --help
if TYPE_CHECKING:
    from rankscope.binary.structure import Structure as Structure
    from rankscope.binary.structure import recover as recover
    from rankscope.errors import DeadlockError as DeadlockError
    from rankscope.errors import InputError as InputError
    from rankscope.errors import RankscopeError as RankscopeError
    from rankscope.live.cores import core_stacks as core_stacks
    from rankscope.live.jobs import find_job as find_job
    from rankscope.live.jobs import list_jobs as list_jobs
    from rankscope.live.processes import job_processes as job_processes
    from rankscope.live.stacks import StackOptions as StackOptions
    from rankscope.live.stacks import job_stacks as job_stacks
    from rankscope.live.why.diagnosis import diagnose as diagnose
    from rankscope.live.why.model import Diagnosis as Diagnosis
    from rankscope.live.why.queues import job_queues as job_queues
    from rankscope.predict.calibrate import calibrate as calibrate
    from rankscope.predict.explain import explain as explain
    from rankscope.predict.explanation import Explanation as Explanation
    from rankscope.predict.scenario import load_scenario as load_scenario
    from rankscope.predict.scenario import read_trace as read_trace
    from rankscope.predict.scenario import replay as replay
    from rankscope.predict.sweep import SweepResult as SweepResult
    from rankscope.predict.sweep import sweep as sweep
    from rankscope.predict.together import JobSpec as JobSpec
    from rankscope.predict.together import replay_together as replay_together
    from rankscope.predict.tune import Tuning as Tuning
    from rankscope.predict.tune import tune as tune
    from rankscope.profile.comparison import compare_profiles as compare_profiles
    from rankscope.profile.model import Profile as Profile
    from rankscope.profile.model import profile_job as profile_job
    from rankscope.profile.model import read_profile as read_profile
    from rankscope.profile.recording import record_and_sample as record_and_sample
    from rankscope.ranks import RankSet as RankSet
    from rankscope.report.writing import write_report as write_report
    from rankscope.sim.simulate import ReplayResult as ReplayResult

_MODULES = {
    "binary.structure": "Structure recover",
    "errors": "DeadlockError InputError RankscopeError",
    "live.cores": "core_stacks",
    "live.jobs": "find_job list_jobs",
    "live.processes": "job_processes",
    "live.stacks": "StackOptions job_stacks",
    "live.why.diagnosis": "diagnose",
    "live.why.model": "Diagnosis",
    "live.why.queues": "job_queues",
    "predict.calibrate": "calibrate",
    "predict.explain": "explain",
    "predict.explanation": "Explanation",
    "predict.scenario": "load_scenario read_trace replay",
    "predict.sweep": "SweepResult sweep",
    "predict.together": "JobSpec replay_together",
    "predict.tune": "Tuning tune",
    "profile.comparison": "compare_profiles",
    "profile.model": "Profile profile_job read_profile",
    "profile.recording": "record_and_sample",
    "ranks": "RankSet",
    "report.writing": "write_report",
    "sim.simulate": "ReplayResult",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
