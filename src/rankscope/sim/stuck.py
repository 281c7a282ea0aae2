"""Describe a replay that cannot go on, in the terms of ``waitfor``."""

from collections import defaultdict
from collections.abc import Iterable

from rankscope.errors import DeadlockError
from rankscope.ranks import RankSet
from rankscope.sim.matching import Request
from rankscope.sim.process import Instance, Process
from rankscope.trace import action
from rankscope.waitfor import WORLD, Communicator, Operation, Wait, analyse

_CALLS = {
    action.SEND: "MPI_Send",
    action.RECV: "MPI_Recv",
    action.PROBE: "MPI_Probe",
    action.POLL: "MPI_Probe",
    action.WAIT: "MPI_Wait",
    action.WAITALL: "MPI_Waitall",
}
_ROOTED = ("bcast", "reduce", "gather", "gatherv", "scatter", "scatterv")


def call_name(instance: Instance, kind: int, peer: int, slot: int) -> str:
    """Return the MPI call that an action stands for."""
    if kind in (action.COLLECTIVE, action.ICOLLECTIVE):
        prefix = "i" if kind == action.ICOLLECTIVE else ""
        return f"MPI_{(prefix + instance.calls[peer].operation).capitalize()}"
    if slot == action.EXCHANGE_SLOT:
        return "MPI_Sendrecv"
    return _CALLS.get(kind, "MPI_Finalize")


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
    row = owner.current_call()
    call = owner.instance.calls[row.peer]
    return Operation(
        "collective",
        call_name(owner.instance, row.kind, row.peer, row.slot),
        communicator,
        peer=communicator.members[request.peer] if request.peer >= 0 else None,
        root=call.root if call.operation in _ROOTED else None,
        sequence=owner.sequence,
    )


def _message(owner: Process, request: Request, communicator: Communicator) -> Operation:
    row = owner.current_call()
    call = "MPI_Isend" if request.is_send else "MPI_Irecv"
    if (
        row.kind in (action.SEND, action.RECV, action.PROBE, action.POLL)
        and not owner.stage
    ):
        call = _CALLS[row.kind]
    call = owner.instance.trace.locate(owner.rank.number, request.site).call or call
    details = call, communicator, request.peer, request.tag
    return Operation("send" if request.is_send else "receive", *details)


def _wait(process: Process, operations: tuple[Operation, ...]) -> Wait:
    row, instance = process.current_call(), process.instance
    site = instance.trace.locate(process.rank.number, row.site)
    call = site.call or call_name(instance, row.kind, row.peer, row.slot)
    if process.stage:  # past its last action, it waits for the requests left open
        call = "MPI_Finalize"
    return Wait(process.rank.number, call, operations, site.file, site.line)
