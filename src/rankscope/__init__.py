"""Why an MPI job is stuck, where its time goes, and how it would run elsewhere."""

lazy from rankscope.binary.structure import Structure, recover
lazy from rankscope.errors import DeadlockError, InputError, RankscopeError
lazy from rankscope.live.cores import core_stacks
lazy from rankscope.live.jobs import find_job, list_jobs
lazy from rankscope.live.processes import job_processes
lazy from rankscope.live.stacks import StackOptions, job_stacks
lazy from rankscope.live.why.diagnosis import diagnose
lazy from rankscope.live.why.model import Diagnosis
lazy from rankscope.live.why.queues import job_queues
lazy from rankscope.predict.calibrate import calibrate
lazy from rankscope.predict.explain import explain
lazy from rankscope.predict.explanation import Explanation
lazy from rankscope.predict.scenario import load_scenario, read_trace, replay
lazy from rankscope.predict.sweep import SweepResult, sweep
lazy from rankscope.predict.together import JobSpec, replay_together
lazy from rankscope.predict.tune import Tuning, tune
lazy from rankscope.profile.comparison import compare_profiles
lazy from rankscope.profile.model import Profile, profile_job, read_profile
lazy from rankscope.profile.recording import record_and_sample
lazy from rankscope.ranks import RankSet
lazy from rankscope.report.writing import write_report
lazy from rankscope.sim.simulate import ReplayResult
lazy from rankscope.version import __version__ as __version__

__all__ = [
    "DeadlockError",
    "Diagnosis",
    "Explanation",
    "InputError",
    "JobSpec",
    "Profile",
    "RankSet",
    "RankscopeError",
    "ReplayResult",
    "StackOptions",
    "Structure",
    "SweepResult",
    "Tuning",
    "calibrate",
    "compare_profiles",
    "core_stacks",
    "diagnose",
    "explain",
    "find_job",
    "job_processes",
    "job_queues",
    "job_stacks",
    "list_jobs",
    "load_scenario",
    "profile_job",
    "read_profile",
    "read_trace",
    "record_and_sample",
    "recover",
    "replay",
    "replay_together",
    "sweep",
    "tune",
    "write_report",
]
