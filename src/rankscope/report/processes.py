"""Tables of jobs, and of the processes of a job's ranks."""

from typing import Any

from rankscope.live.jobs import Job
from rankscope.ranks import RankSet
from rankscope.report.terminal import PLAIN, Palette, table
from rankscope.units import format_size
lazy from rankscope.live.processes import ProcessTable, RankProcess

_LONGEST_COMMAND = 60
_MARK = "*"


def _here(job: Job) -> RankSet:
    return RankSet(each.rank for each in job.ranks)


def jobs_json(jobs: list[Job]) -> dict[str, Any]:
    return {
        "jobs": [
            {
                "job": job.name,
                "launcher": job.launcher,
                "tested": job.tested,
                "size": job.size or None,
                "ranks_here": str(_here(job)),
                "pid": job.root,
                "slurm_job": job.slurm_job or None,
                "command": job.command,
            }
            for job in jobs
        ]
    }


def jobs_text(jobs: list[Job]) -> str:
    rows = [["JOB", "LAUNCHER", "RANKS", "HERE", "COMMAND"]]
    for job in jobs:
        launcher = job.launcher + ("" if job.tested else " (untested)")
        cut = "..." if len(job.command) > _LONGEST_COMMAND else ""
        command = job.command[:_LONGEST_COMMAND] + cut
        rows.append(
            [job.name, launcher, str(job.size or "?"), str(len(job.ranks)), command]
        )
    return "\n".join(table(rows, "<<>><")) + "\n"


def processes_json(processes: ProcessTable) -> dict[str, Any]:
    def row_json(row: RankProcess) -> dict[str, Any]:
        inside = None if row.call is None else bool(row.call)
        return row._asdict() | {"call": row.call or None, "in_mpi": inside}

    return {
        "job": processes.job,
        "size": processes.size,
        "ranks": [row_json(row) for row in processes.rows],
        "problems": [problem.to_json() for problem in processes.problems],
    }


def processes_text(processes: ProcessTable, paint: Palette = PLAIN) -> str:
    rows = [["RANK", "HOST", "PID", "STATE", "CPU ", "MEMORY ", "CORE", "MPI CALL"]]
    for row in processes.rows:
        cells = {
            "state": row.state,
            "cpu": f"{row.cpu:.0%}",
            "memory": format_size(row.memory),
            "call": "?" if row.call is None else row.call or "-",
        }
        state, cpu, memory, call = (
            text + (_MARK if name in row.outliers else " ")
            for name, text in cells.items()
        )
        rows.append(
            [
                str(row.rank),
                row.host,
                str(row.pid),
                state,
                cpu,
                memory,
                str(row.core),
                call,
            ]
        )
    header, *lines = table(rows, "><><>>><")
    lines = [
        paint(line, "yellow") if row.outliers else line
        for row, line in zip(processes.rows, lines, strict=True)
    ]
    if any(row.outliers for row in processes.rows):
        lines += ["", f"{_MARK} differs from most ranks"]
    return "\n".join([paint(header, "bold"), *lines]) + "\n"
