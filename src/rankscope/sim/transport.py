# cython: cdivision=True, infer_types=True
"""The point-to-point protocol: when a message leaves, and when its requests are done.

An eager message leaves when it is sent, and any other when both sides are posted. A
detached send is done at once; a rendezvous send and every receive, on arrival. On its
way, a message first waits out the route's latency and then drains through its links.
"""

import cython
from cython.cimports.rankscope.trace.action import (
    ANY,
    BUFFERED,
    IRECV,
    ISEND,
    NOBODY,
    STANDARD,
    SYNCHRONOUS,
    UNTYPED,
    Action,
)

from rankscope.errors import InputError
from rankscope.sim.machine import Node, Protocol, Route
from rankscope.sim.matching import Request
from rankscope.sim.process import Process, Rank
from rankscope.sim.scheduler import Scheduler
from rankscope.sim.streams import Streams
from rankscope.trace.dialects import DERIVED, PACKED

ENVELOPE = cython.declare(cython.double, 16)  # bytes that travel with each payload


@cython.cfunc
def _peer(process: Process, action: cython.pointer[Action]) -> Rank:
    if not 0 <= action.peer < len(process.peers):
        cause = f"the collective's schedule names rank {action.peer}, which it lacks"
        raise InputError(cause, "Check the algorithm with 'rankscope collectives'.")
    peer: Rank = process.peers[action.peer]
    return peer


@cython.cfunc
@cython.inline
def _sender(process: Process, receive: cython.pointer[Action]) -> cython.int:
    """Return a world rank or ``ANY``, if possible without fetching the peer."""
    sender: cython.int = receive.peer
    if sender != ANY and process.peers is not process.instance.ranks:
        sender = _peer(process, receive).number
    return sender


@cython.cfunc
def _check_fit(send: Request, receive: Request) -> cython.void:
    if send.size > receive.size:
        cause = f"takes {receive.size:.0f} bytes, but its message has {send.size:.0f}"
    elif send.size and not {send.datatype, receive.datatype} & {
        UNTYPED,
        PACKED,
        DERIVED,
    }:
        cause = f"has datatype {receive.datatype}, but its message has {send.datatype}"
    else:
        return
    sender, receiver = (
        cython.cast(Process, send.owner),
        cython.cast(Process, receive.owner),
    )
    locate = sender.instance.trace.locate
    raise InputError(
        f"this receive {cause}",
        f"The send is at {locate(sender.rank.number, send.site)}. Make the two agree.",
        str(locate(receiver.rank.number, receive.site)),
    )


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _is_detached(send: cython.pointer[Action], protocol: Protocol) -> cython.bint:
    is_small: cython.bint = (
        send.mode == STANDARD and send.amount < protocol.detached_below
    )
    return is_small or send.mode == BUFFERED


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _latency(send: Request) -> cython.double:
    factor: cython.double = send.route.sending.latency_factor.at(send.size + ENVELOPE)
    return factor * send.route.latency


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _work(send: Request) -> cython.double:
    size = send.size + ENVELOPE
    work: cython.double = size / send.route.sending.bandwidth_factor.at(size)
    return work


class Transport:
    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler, self.agenda = scheduler, scheduler.agenda
        self.request_count = self.channel_count = 0
        self.streams = Streams(scheduler)
        self.probes: dict[Rank, Request] = {}  # of the ranks that are blocked in one

    def send_overhead(
        self, process: Process, send: cython.pointer[Action]
    ) -> cython.double:
        """Return what a send costs its rank before it is posted."""
        if send.peer == NOBODY:
            return 0
        node = process.rank.node
        protocol = node.local if _peer(process, send).node is node else node.remote
        if send.kind == ISEND:
            return protocol.isend_overhead.at(send.amount)
        if send.mode == SYNCHRONOUS or _is_detached(send, protocol):
            return protocol.send_overhead.at(send.amount)
        return 0

    def request(self, process: Process, action: cython.pointer[Action]) -> Request:
        # Zeroed, and twice as fast as a call of the class.
        request: Request = Request.__new__(Request)
        self.request_count += 1
        request.owner, request.order = process, self.request_count
        request.context = process.context or action.communicator
        request.size, request.datatype = action.amount, action.datatype
        request.peer, request.tag = action.peer, action.tag
        request.site = process.call.site
        request.is_done = action.peer == NOBODY
        return request

    def send(self, process: Process, action: cython.pointer[Action]) -> Request:
        send = self.request(process, action)
        send.is_send = True
        if send.is_done:
            return send
        target = _peer(process, action)
        process.instance.message_count += 1
        process.instance.byte_count += send.size
        channel = target.mailbox.channel(process.rank.number)
        if channel.route is None:
            channel.route = self.scheduler.machine.route(process.rank.node, target.node)
            self.channel_count += 1
        route = send.route = channel.route
        send.is_done = send.is_detached = _is_detached(action, route.sending)
        send.is_eager = send.is_detached and send.size < route.sending.eager_below
        if send.is_eager:
            self.launch(send, process)
        if route.is_stream:
            is_exchange = action + 1 < process.end and action[1].kind == IRECV
            is_exchange &= action.kind == ISEND
            self.streams.begin(send, target, _latency(send), is_exchange)
        receive = target.mailbox.post_send(send, channel)
        if receive is not None:
            self.pair(send, receive, process)
        elif self.probes:
            self.answer_probe(target, process)
        return send

    def receive(self, process: Process, action: cython.pointer[Action]) -> Request:
        receive = self.request(process, action)
        if not receive.is_done:
            send = process.rank.mailbox.post_receive(receive, _sender(process, action))
            if send is not None:
                self.pair(send, receive, process)
        return receive

    def has_message(
        self, process: Process, action: cython.pointer[Action]
    ) -> cython.bint:
        """Tell whether the send that a probe looks for has been posted."""
        if action.peer == NOBODY:
            return True
        send = process.rank.mailbox.probe(self.request(process, action), action.peer)
        return send is not None

    def probe(self, process: Process, action: cython.pointer[Action]) -> Request:
        """Return a request that is done once a fitting send has been posted."""
        probe = self.request(process, action)
        probe.is_done = self.has_message(process, action)
        if not probe.is_done:
            self.probes[process.rank] = probe
        return probe

    def answer_probe(self, rank: Rank, sender: Process) -> cython.void:
        probe: Request | None = self.probes.get(rank)
        if probe is not None:
            process = cython.cast(Process, probe.owner)
            if self.has_message(process, process.call):
                del self.probes[rank]
                probe.cause = sender.cause
                self.scheduler.complete(probe, probe)

    def pair(self, send: Request, receive: Request, last: Process) -> cython.void:
        """Join the two sides of a message, of which ``last`` has just posted one."""
        may_clash: cython.bint = (
            send.size > receive.size or send.datatype != receive.datatype
        )
        if may_clash and last.completion is None:
            _check_fit(send, receive)
        send.partner = receive
        if send.is_detached:
            receive.overhead = send.route.receiving.receive_overhead.at(send.size)
        if not send.is_eager:
            self.launch(send, last)
        elif send.has_arrived:  # on an ideal network, even as it is posted
            self.scheduler.complete(receive, send)

    def launch(self, send: Request, last: Process) -> cython.void:
        send.started_at, send.cause = self.agenda.now, last.cause
        send.latency = _latency(send)
        if send.route.is_stream:
            self.streams.note_match(send)
        elif send.latency > 0 and send.route.shaper is None:
            send.is_draining, send.work = True, _work(send)
            self.agenda.after_both(send.latency, send.route, send.work, send)
        elif send.latency > 0:
            self.agenda.after(send.latency, send)
        else:
            send.is_draining = self.scheduler.machine.is_ideal  # and so it arrives
            self.advance(send)

    def advance(self, send: Request) -> cython.void:
        """Take a message on from its latency to its links, or from there to its end."""
        if not send.is_draining:
            send.is_draining, send.work = True, _work(send)
            if send.route.shaper is not None:
                send.work = self.after_burst(send.route.shaper, send.route, send.work)
            self.agenda.after_work(send.route, send.work, send)
            return
        send.has_arrived = True
        if send.route.is_stream:
            self.streams.note_arrival(send)
        if self.scheduler.journal is not None:
            self.scheduler.journal.note_arrival(send, self.agenda.now)
        if not send.is_detached:
            self.scheduler.complete(send, send)
        if send.partner is not None:
            self.scheduler.complete(send.partner, send)

    def after_burst(
        self, node: Node, route: Route, work: cython.double
    ) -> cython.double:
        """Return what is left of a message once a host's saved-up tokens are spent."""
        rate, now = route.lone_rate(), self.agenda.now
        debt = max(0.0, node.rested_at - now)
        saved = max(0.0, self.scheduler.machine.burst - debt * rate)
        node.rested_at = now + debt + work / rate
        return max(0.0, work - saved)
