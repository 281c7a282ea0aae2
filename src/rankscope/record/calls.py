"""The MPI calls that the preloaded library intercepts, and what their arguments mean.

``parameters`` names a call's leading arguments by their role (``enum role`` in
``preload/calls.h``), with ``_`` for one that does not matter. A family is a pair of
C functions that run before and after every call that belongs to it.
"""

from collections.abc import Iterator
from typing import NamedTuple


class Call(NamedTuple):
    name: str  # without MPI_
    family: str
    parameters: str = ""
    form: str = "blocking"  # or immediate, persistent, polling
    variant: str = "0"  # a send's mode or a collective's pattern, as C names it

    @property
    def is_large(self) -> bool:
        """Whether its counts are MPI_Count and not int."""
        return self.name.endswith("_c")


_SEND = "_ send_count send_type destination send_tag"
_RECEIVE = "_ receive_count receive_type source receive_tag"
_SEND_MODES = {
    "Send": "MODE_STANDARD",
    "Rsend": "MODE_STANDARD",
    "Ssend": "MODE_SYNCHRONOUS",
    "Bsend": "MODE_BUFFERED",
}
# A name such as send_count/receive_count gives one argument two roles.
_BOTH = "send_count/receive_count send_type/receive_type"
_EXCHANGES = {
    "Sendrecv": f"{_SEND} {_RECEIVE} comm",
    "Sendrecv_replace": f"_ {_BOTH} destination send_tag source receive_tag comm",
}

_OUT = "send_buffer send_count send_type"
_IN = "receive_buffer receive_count receive_type"
_OUT_V = "send_buffer send_counts _ send_type"
_IN_V = "receive_buffer receive_counts _ receive_type"
_EVERYONE = {
    "Allgather": ("ALLGATHER", f"{_OUT} {_IN} comm"),
    "Allgatherv": ("ALLGATHERV", f"{_OUT} {_IN_V} comm"),
    "Alltoall": ("ALLTOALL", f"{_OUT} {_IN} comm"),
    "Alltoallv": ("ALLTOALLV", f"{_OUT_V} {_IN_V} comm"),
    "Alltoallw": ("ALLTOALLV", f"{_OUT_V}s {_IN_V}s comm"),
}
_COLLECTIVES = _EVERYONE | {
    "Barrier": ("BARRIER", "comm"),
    "Bcast": ("BCAST", f"_ {_BOTH} root comm"),
    "Reduce": ("REDUCE", f"_ _ {_BOTH} _ root comm"),
    "Allreduce": ("ALLREDUCE", f"_ _ {_BOTH} _ comm"),
    "Scan": ("SCAN", f"_ _ {_BOTH} _ comm"),
    "Exscan": ("EXSCAN", f"_ _ {_BOTH} _ comm"),
    "Reduce_scatter": ("REDUCE_SCATTER", "_ _ receive_counts receive_type _ comm"),
    "Reduce_scatter_block": ("REDUCE_SCATTER", f"_ {_IN} _ comm"),
    "Gather": ("GATHER", f"{_OUT} {_IN} root comm"),
    "Gatherv": ("GATHERV", f"{_OUT} {_IN_V} root comm"),
    "Scatter": ("SCATTER", f"{_OUT} {_IN} root comm"),
    "Scatterv": ("SCATTERV", f"{_OUT_V} {_IN} root comm"),
}

# Calls that make a communicator, and the position of the argument that returns it.
_COLLECTIVE_OVER_PARENT = {
    "Comm_dup": 1,
    "Comm_dup_with_info": 2,
    "Comm_create": 2,
    "Comm_split": 3,
    "Comm_split_type": 4,
    "Cart_create": 5,
    "Cart_sub": 2,
    "Graph_create": 5,
    "Dist_graph_create": 8,
    "Dist_graph_create_adjacent": 9,
    "Intercomm_merge": 2,
}
_COLLECTIVE_OVER_RESULT = {
    "Comm_create_group": 3,
    "Comm_create_from_group": 4,
    "Intercomm_create": 5,
    "Intercomm_create_from_groups": 7,
}

_OTHERS = [
    Call("Init", "initialization"),
    Call("Init_thread", "initialization"),
    Call("Finalize", "finalization"),
    Call("Abort", "abortion"),
    Call("Buffer_detach", "waiting"),
    Call("Probe", "probing", "source receive_tag comm status"),
    Call("Iprobe", "probing", "source receive_tag comm flag status", "polling"),
    Call("Mprobe", "probing", "source receive_tag comm message status"),
    Call(
        "Improbe", "probing", "source receive_tag comm flag message status", "polling"
    ),
    Call("Wait", "completion", "request status"),
    Call("Waitall", "completion", "request_count request status"),
    Call("Waitany", "completion", "request_count request index status"),
    Call("Waitsome", "completion", "request_count request ended indices status"),
    Call("Test", "completion", "request flag status", "polling"),
    Call("Testall", "completion", "request_count request flag status", "polling"),
    Call("Testany", "completion", "request_count request index flag status", "polling"),
    Call(
        "Testsome",
        "completion",
        "request_count request ended indices status",
        "polling",
    ),
    Call("Request_get_status", "completion", "request_value flag status", "polling"),
    Call("Start", "starting", "request", "immediate"),
    Call("Startall", "starting", "request_count request", "immediate"),
    Call("Cancel", "cancellation", "request", "immediate"),
    Call("Request_free", "abandonment", "request", "immediate"),
    Call("Comm_idup", "derivation", "comm new_comm request", "immediate"),
    Call("Comm_idup_with_info", "derivation", "comm _ new_comm request", "immediate"),
    Call("Comm_free", "dissolution", "old_comm"),
    Call("Comm_disconnect", "dissolution", "old_comm"),
    Call("Comm_set_name", "naming", "comm", "immediate"),
]

_FILE_ACCESS = """
    {0} {0}_all {0}_at {0}_at_all {0}_shared {0}_ordered i{0} i{0}_all i{0}_at
    i{0}_at_all i{0}_shared {0}_all_begin {0}_at_all_begin {0}_ordered_begin
"""
_FILE_OTHERS = """
    open close delete sync set_size preallocate set_view set_info set_atomicity
    get_size seek seek_shared get_position_shared read_all_end read_at_all_end
    read_ordered_end write_all_end write_at_all_end write_ordered_end
"""
_REMOTE_ACCESS = """
    Put Get Accumulate Get_accumulate Rput Rget Raccumulate Rget_accumulate
    Win_create Win_allocate Win_allocate_shared
"""
_WINDOW_OTHERS = """
    Fetch_and_op Compare_and_swap Win_create_dynamic Win_free Win_fence Win_start
    Win_complete Win_post Win_wait Win_lock Win_unlock Win_lock_all Win_unlock_all
    Win_flush Win_flush_all Win_flush_local Win_flush_local_all
"""


def _with_large_counts(names: str) -> list[str]:
    return [name + suffix for name in names.split() for suffix in ("", "_c")]


# What replay does not model. These calls are counted, under these headings.
UNMODELLED = {
    "one-sided communication": [
        *_with_large_counts(_REMOTE_ACCESS),
        *_WINDOW_OTHERS.split(),
    ],
    "MPI I/O": [
        f"File_{name}"
        for name in [
            *_with_large_counts(_FILE_ACCESS.format("read")),
            *_with_large_counts(_FILE_ACCESS.format("write")),
            *_FILE_OTHERS.split(),
        ]
    ],
    "dynamic processes": [
        "Comm_spawn",
        "Comm_spawn_multiple",
        "Comm_accept",
        "Comm_connect",
        "Comm_join",
    ],
    "partitioned communication": ["Psend_init", "Precv_init"],
    "generalised requests": ["Grequest_start"],
}


def _immediate(call: Call) -> Call:
    parameters = call.parameters.removesuffix(" status") + " request"
    name = f"I{call.name.lower()}"
    return call._replace(name=name, parameters=parameters, form="immediate")


def _three_forms(call: Call) -> list[Call]:
    """Return MPI_Send, MPI_Isend and MPI_Send_init, given the first."""
    info = "" if call.family == "transfer" else " _"
    parameters = call.parameters.removesuffix(" status") + f"{info} request"
    persistent = call._replace(
        name=f"{call.name}_init", parameters=parameters, form="persistent"
    )
    return [call, _immediate(call), persistent]


def _calls_with_counts() -> Iterator[Call]:
    for name, mode in _SEND_MODES.items():
        yield from _three_forms(Call(name, "transfer", f"{_SEND} comm", variant=mode))
    yield from _three_forms(Call("Recv", "transfer", f"{_RECEIVE} comm status"))
    for name, parameters in _EXCHANGES.items():
        exchange = Call(name, "transfer", f"{parameters} status")
        yield from (exchange, _immediate(exchange))
    delivery = Call("Mrecv", "delivery", "_ _ _ message status")
    yield from (delivery, _immediate(delivery))
    for name, (pattern, parameters) in _COLLECTIVES.items():
        call = Call(name, "collective", parameters, variant=f"PATTERN_{pattern}")
        yield from _three_forms(call)
    for name, (_, parameters) in _EVERYONE.items():
        call = Call(f"Neighbor_{name.lower()}", "neighborhood", parameters)
        yield from _three_forms(call)


def all_calls() -> Iterator[Call]:
    for call in _calls_with_counts():
        yield call
        if call.variant != "PATTERN_BARRIER":
            yield call._replace(name=f"{call.name}_c")
    for name, position in _COLLECTIVE_OVER_PARENT.items():
        yield Call(name, "derivation", f"comm {'_ ' * (position - 1)}new_comm")
    for name, position in _COLLECTIVE_OVER_RESULT.items():
        yield Call(name, "formation", f"{'_ ' * position}new_comm")
    yield from _OTHERS
    for names in UNMODELLED.values():
        yield from (Call(name, "unmodelled") for name in names)
