"""What ``run --watchdog`` says and does. It writes only to standard error."""

from rankscope.cli._console import warn
from rankscope.errors import DEADLOCK_STATUS, RankscopeError
from rankscope.live.jobs import Job
from rankscope.live.why.model import Diagnosis
from rankscope.live.why.saved import save, stacks_if_readable
from rankscope.live.why.watchdog import end_job, stalls
from rankscope.record.launch import RunningJob
from rankscope.record.preloading import Launch
from rankscope.report import stacks as stacks_report
from rankscope.report.why import why_text


def run_watched(launch: Launch, seconds: float, path: str | None) -> int:
    with RunningJob(launch) as running:
        for count, (job, diagnosis) in enumerate(stalls(running, seconds), 1):
            if diagnosis.verdict.kind == "deadlock" and diagnosis.is_exact:
                try:
                    _report(
                        job, diagnosis, path or f"rankscope-deadlock-{job.name}.json"
                    )
                finally:
                    end_job(running, job)
                return DEADLOCK_STATUS
            if (
                count.bit_count() == 1
            ):  # A job with many long phases must not fill its log.
                notice = f"some ranks have finished no MPI call for {seconds:g} s"
                warn(f"{notice}; the job runs on.\n{why_text(diagnosis)}")
    return running.status


def _report(job: Job, diagnosis: Diagnosis, path: str) -> None:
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
