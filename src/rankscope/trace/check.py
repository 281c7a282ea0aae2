# cython: infer_types=True
"""Check that every index and amount in a trace is one that the engine can use."""

import cython
from cython.cimports.rankscope.trace.action import (
    ANY,
    COLLECTIVE,
    ICOLLECTIVE,
    IRECV,
    ISEND,
    NOBODY,
    POLL,
    PROBE,
    RECV,
    SEND,
    Action,
)

from rankscope.errors import InputError
from rankscope.trace.collective import OPERATIONS, Collective
from rankscope.trace.model import Trace
from rankscope.trace.program import Program

MAX_AMOUNT = cython.declare(cython.double, 1e30)

_VECTORS = {
    "reduce_scatter": ("recv_counts",),
    "gatherv": ("recv_counts",),
    "allgatherv": ("recv_counts",),
    "scatterv": ("send_counts",),
    "alltoallv": ("send_counts", "recv_counts"),
}


def check_trace(trace: Trace) -> None:
    """Raise an error that names the first action at fault.

    Collectives' arguments are left to ``check_collective``, once per distinct call.
    """
    size: cython.int = trace.size
    communicator_count: cython.int = len(trace.communicators)
    call_count: cython.int = len(trace.collectives)
    for members in trace.communicators:
        if not members or min(members) < 0 or max(members) >= size:
            remedy = "The trace is damaged; record it again."
            raise InputError("a communicator's members are out of range", remedy)
    program: Program
    for rank, program in enumerate(trace.programs):
        action = program.actions
        try:
            for _ in range(program.length):
                _check_action(action, size, communicator_count, call_count)
                action += 1
        except InputError as error:
            raise error.at(str(trace.locate(rank, action.site))) from None


@cython.cfunc
def _check_action(
    action: cython.pointer[Action],
    size: cython.int,
    communicator_count: cython.int,
    call_count: cython.int,
) -> cython.void:
    is_send: cython.bint = action.kind in (SEND, ISEND)
    is_receive: cython.bint = action.kind in (RECV, IRECV, PROBE, POLL)
    if not action.amount >= 0:
        raise InputError("the amount is negative", "Write 0 or more.")
    if action.amount > MAX_AMOUNT and not is_receive:
        raise InputError("the amount is past the limit of 1e30", "Check the line.")
    if (is_send or is_receive) and not NOBODY <= action.peer < size:
        raise InputError(
            f"the peer {action.peer} is out of range: the ranks are 0 to {size - 1}",
            "Mend the peer, or add the missing ranks to the trace.",
        )
    if is_send and (action.peer == ANY or action.tag == ANY):
        remedy = "Name the destination and the tag."
        raise InputError("a send cannot use a wildcard", remedy)
    if (
        action.kind > ICOLLECTIVE
        or not 0 <= action.communicator < communicator_count
        or (action.kind >= COLLECTIVE and not 0 <= action.peer < call_count)
    ):
        raise InputError("the action is damaged", "Record the trace again.")


def check_collective(call: Collective, rank: int, size: int) -> None:
    """Check one rank's call on a communicator of ``size`` ranks."""
    if not 0 <= call.root < size:
        cause = f"the root {call.root} is out of range: the ranks are 0 to {size - 1}"
        raise InputError(cause, "Mend the root, or add the missing ranks to the trace.")
    if call.operation not in OPERATIONS:
        raise InputError(f"unknown collective {call.operation!r}", "Record it again.")
    if call.operation in ("gatherv", "scatterv") and rank != call.root:
        return
    for vector in _VECTORS.get(call.operation, ()):
        if len(getattr(call, vector)) != size:
            cause = f"{call.operation} needs one count for each of its {size} ranks"
            raise InputError(cause, "Record the trace again.")
