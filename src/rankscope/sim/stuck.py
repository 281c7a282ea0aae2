"""Describe a replay that cannot go on, in the terms of ``waitfor``."""

from collections import defaultdict
from collections.abc import Iterable

from rankscope.errors import DeadlockError
from rankscope.ranks import RankSet
from rankscope.sim.matching import Request
from rankscope.sim.process import CALL_NAMES, Instance, Process
from rankscope.trace import action
from rankscope.waitfor import WORLD, Communicator, Operation, Wait, analyse

_ROOTED = ("bcast", "reduce", "gather", "gatherv", "scatter", "scatterv")


def diagnose(
    instance: Instance, processes: list[Process], unmatched: Iterable[Request]
) -> DeadlockError:
    """Return a job's error, given its processes and what found no partner."""
    communicators = [
        Communicator(
            f"communicator {index}" if index else WORLD, members, state.entered
        )
        for index, (members, state) in enumerate(
            zip(instance.trace.communicators, instance.communicators, strict=True)
        )
    ]
    # One operation for each request of a rank's own, and for each collective.
    operations: dict[int, dict[object, Operation]] = defaultdict(dict)
    for request in unmatched:
        owner = request.owner
        if request.is_awaited and owner.is_awaited():
            communicator = communicators[request.context & 0xFFFFFFFF]
            if owner.sequence:
                operation = _collective(owner, request, communicator)
                operations[owner.rank.number][owner] = operation
            else:
                operation = _message(owner, request, communicator)
                operations[owner.rank.number][request] = operation

    waits = [
        _wait(process, tuple(operations[process.rank.number].values()))
        for process in processes
        if not process.has_ended()
    ]
    gone = RankSet(process.rank.number for process in processes if process.has_ended())
    verdict = analyse(waits, RankSet(), gone)
    stuck = RankSet(wait.rank for wait in waits)
    error = DeadlockError(
        f"the replay is stuck, with {stuck.phrase()} blocked",
        f"Look first at {(verdict.at_fault or stuck).phrase()}.",
    )
    error.verdict = verdict._replace(
        kind="deadlock", at_fault=verdict.at_fault or stuck, stuck=stuck
    )
    return error


def _collective(
    owner: Process, request: Request, communicator: Communicator
) -> Operation:
    call = owner.instance.calls[owner.current_call().peer]
    return Operation(
        "collective",
        CALL_NAMES[owner.call_index()],
        communicator,
        peer=communicator.members[request.peer] if request.peer >= 0 else None,
        root=call.root if call.operation in _ROOTED else None,
        sequence=owner.sequence,
    )


def _message(owner: Process, request: Request, communicator: Communicator) -> Operation:
    kind = owner.call_index()
    if kind not in (action.SEND, action.RECV, action.PROBE, action.POLL):
        kind = action.ISEND if request.is_send else action.IRECV
    site = owner.instance.trace.locate(owner.rank.number, request.site)
    details = site.call or CALL_NAMES[kind], communicator, request.peer, request.tag
    return Operation("send" if request.is_send else "receive", *details)


def _wait(process: Process, operations: tuple[Operation, ...]) -> Wait:
    rank = process.rank.number
    site = process.instance.trace.locate(rank, process.current_call().site)
    call = site.call or CALL_NAMES[process.call_index()]
    return Wait(rank, call, operations, site.file, site.line, function=site.function)
