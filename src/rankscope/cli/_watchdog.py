"""What ``run --watchdog`` says and does. It writes only to standard error."""

from rankscope.cli._console import warn
from rankscope.errors import DEADLOCK_STATUS, RankscopeError
from rankscope.live.jobs import Job
from rankscope.live.why.model import Diagnosis
from rankscope.live.why.saved import save, stacks_if_readable
from rankscope.live.why.watchdog import end_job, stalls, thinned
from rankscope.record.launch import RunningJob
from rankscope.record.preloading import Launch
from rankscope.report import stacks as stacks_report
from rankscope.report.why import why_text


def run_watched(launch: Launch, seconds: float, path: str | None) -> int:
    with RunningJob(launch) as running:
        for stall in thinned(stalls(running, seconds)):
            job, diagnosis, _ = stall
            if stall.is_fatal:
                try:
                    _report(job, diagnosis, path)
                finally:
                    end_job(running, job)
                return DEADLOCK_STATUS
            notice = f"some ranks have finished no MPI call for {seconds:g} s"
            warn(f"{notice}; the job runs on.\n{why_text(diagnosis)}")
    return running.status


def _report(job: Job, diagnosis: Diagnosis, path: str | None) -> None:
    path = path or f"rankscope-deadlock-{job.name}.json"
    stacks = stacks_if_readable(job)
    tree = f"\n\n{stacks_report.text(stacks)}" if stacks else ""
    warn(f"the watchdog is ending the job.\n{why_text(diagnosis)}{tree}")
    try:
        save(diagnosis, stacks, path)
    except (RankscopeError, OSError) as error:
        warn(f"this could not be saved: {error}")
    else:
        warn(
            f"saved in {path}, for 'rankscope why --load' and 'rankscope stacks --load'"
        )
