"""A diagnosis in a saved snapshot, under its key ``why`` (see docs/why.md)."""

import json
import os

from rankscope.errors import InputError, RankscopeError
from rankscope.files import StrPath, write_text
from rankscope.live import TIMEOUT, saved
from rankscope.live.jobs import Job
from rankscope.live.model import Stacks
from rankscope.live.stacks import job_stacks
from rankscope.live.why.model import Diagnosis
from rankscope.live.why.plain import from_plain, to_plain
from rankscope.ranks import MAX_RANKS
from rankscope.waitfor import Communicator, Wait


def _without_members(wait: Wait) -> Wait:
    """Each rank's copy of the members would make the file quadratic in size."""
    operations = (
        each._replace(
            communicator=each.communicator and Communicator(each.communicator.name, ())
        )
        for each in wait.operations
    )
    return wait._replace(operations=tuple(operations))


def stacks_if_readable(job: Job, timeout: float = TIMEOUT) -> Stacks | None:
    """Under ``rankscope run`` there is a verdict even where attaching is forbidden."""
    try:
        return job_stacks(job, timeout=timeout)
    except RankscopeError:
        return None


def save(diagnosis: Diagnosis, stacks: Stacks | None, path: StrPath) -> None:
    """Write a snapshot that holds a diagnosis, and the stacks if they could be had."""
    stacks = stacks or Stacks(diagnosis.job, diagnosis.size, [], [], [])
    verdict = diagnosis.verdict
    verdict = verdict._replace(waits=list(map(_without_members, verdict.waits)))
    document = saved.to_json(stacks) | {
        "why": to_plain(diagnosis._replace(verdict=verdict))
    }
    write_text(path, json.dumps(document) + "\n")


def _diagnosis(data: object) -> Diagnosis:
    diagnosis = from_plain(Diagnosis, data)
    ranks = range(min(diagnosis.size, MAX_RANKS))
    if not all(wait.rank in ranks for wait in diagnosis.verdict.waits):
        raise ValueError("a rank that waits is not one of the job's")
    return diagnosis


def load_diagnosis(path: StrPath) -> Diagnosis | None:
    """Return the diagnosis in a snapshot, or ``None`` if it holds only stacks."""
    try:
        document = saved.read_document(path)
    except InputError as error:
        raise error.at(os.fspath(path)) from None
    try:
        return _diagnosis(document["why"]) if "why" in document else None
    except (TypeError, ValueError, InputError) as error:
        cause = f"the snapshot's verdict is damaged: {error}"
        raise InputError(cause, "Save it again.", os.fspath(path)) from None
