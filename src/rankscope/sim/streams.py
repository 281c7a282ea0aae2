# cython: cdivision=True, infer_types=True
"""Messages between two ranks as one ordered stream each way, as over TCP.

A rendezvous is then three packets: a request to send, a clearance that comes back, and
the data. Each waits its turn in its stream, and a rank answers one only while it is
inside MPI. So a transfer does not start behind a computation, and when two ranks
exchange long messages, the clearance for one can be stuck behind the other's data,
which doubles the time. That happens when the later rank has already seen the request.
"""

from collections import deque

import cython
from cython.cimports.rankscope.sim.streams import CLEARANCE, DATA, REQUEST
from cython.cimports.rankscope.trace.action import (
    COLLECTIVE,
    COMPUTE,
    ICOLLECTIVE,
    IRECV,
    ISEND,
    NOTHING,
    SEND,
    SLEEP,
    Action,
)

from rankscope.sim.matching import Request
from rankscope.sim.process import Process, Rank
from rankscope.sim.scheduler import Scheduler
from rankscope.sim.sharing import Task


class Packet:
    """One message, at the stage that it has reached."""

    def __init__(self, send: Request, target: Rank, latency: cython.double) -> None:
        self.kind: int = DATA if send.is_eager else REQUEST
        self.send, self.latency = send, latency
        self.sender: Rank = cython.cast(Process, send.owner).rank
        self.target = target  # of the message, which a clearance comes back from
        self.ready_at = 0.0  # when its latency is over


class Stream(Task):
    """Packets from one rank to another. Only the first is under way."""

    def __init__(self, source: Rank, destination: Rank) -> None:
        self.source, self.destination = source, destination
        self.packets: deque[Packet] = deque()


class Streams:
    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler, self.agenda = scheduler, scheduler.agenda
        self.send_buffer = scheduler.machine.settings.send_buffer
        self.busy: dict[tuple[Rank, Rank], Stream] = {}
        self.draining: dict[Request, Stream] = {}
        self.unanswered: dict[Request, Packet] = {}  # seen, with no receive posted
        self.unread: dict[Rank, list[Packet]] = {}  # of the ranks outside MPI
        self.held: Packet | None = None

    def begin(
        self,
        send: Request,
        target: Rank,
        latency: cython.double,
        is_exchange: cython.bint,
    ) -> cython.void:
        """Send the data or the request. Libraries post an exchange's receive first."""
        packet = Packet(send, target, latency)
        if is_exchange and not send.is_eager:
            self.held = packet
        else:
            self.push(packet)

    def note_match(self, send: Request) -> cython.void:
        request: Packet | None = self.unanswered.pop(send, None)
        if request is not None:
            self.answer(request)

    def note_action(
        self, process: Process, action: cython.pointer[Action]
    ) -> cython.void:
        """Follow a rank in and out of the calls that make progress."""
        kind = action.kind
        if kind in (COMPUTE, SLEEP):
            if action.amount > 0 and process.rank not in self.unread:
                self.unread[process.rank] = []
            return
        if kind == IRECV and self.held is not None:
            self.push(self.held)
            self.held = None
        only_posts = kind in (ISEND, IRECV, COLLECTIVE, ICOLLECTIVE, NOTHING)
        if not only_posts and (kind != SEND or process.pending):
            self.make_progress(process.rank)

    def make_progress(self, rank: Rank) -> cython.void:
        for packet in self.unread.pop(rank, ()):
            self.answer(packet)

    def note_arrival(self, send: Request) -> cython.void:
        self.advance(self.draining.pop(send))

    def advance(self, stream: Stream) -> cython.void:
        """The first packet of a stream has arrived."""
        packet: Packet = stream.packets.popleft()
        if stream.packets:
            self.serve(stream)
        else:
            del self.busy[stream.source, stream.destination]
        if packet.kind == DATA:
            return
        if stream.destination in self.unread:
            self.unread[stream.destination].append(packet)
        else:
            self.answer(packet)

    def answer(self, packet: Packet) -> cython.void:
        send = packet.send
        if packet.kind == REQUEST and send.partner is None:
            self.unanswered[send] = packet
            return
        packet.kind = CLEARANCE if packet.kind == REQUEST else DATA
        self.push(packet)
        if packet.kind == DATA and send.size <= self.send_buffer and not send.is_done:
            send.is_detached = True  # the kernel has all of it
            self.scheduler.complete(send, send)

    def push(self, packet: Packet) -> cython.void:
        send = packet.send
        latency = packet.latency
        if not send.is_eager:  # its three packets share the latency
            short = min(latency / 3, send.route.latency)
            latency = latency - 2 * short if packet.kind == DATA else short
        packet.ready_at = self.agenda.now + latency
        ends = packet.sender, packet.target
        ends = ends[::-1] if packet.kind == CLEARANCE else ends
        stream: Stream | None = self.busy.get(ends)
        if stream is None:
            stream = self.busy[ends] = Stream(ends[0], ends[1])
        stream.packets.append(packet)
        if len(stream.packets) == 1:
            self.serve(stream)

    def serve(self, stream: Stream) -> cython.void:
        packet: Packet = stream.packets[0]
        delay = max(0.0, packet.ready_at - self.agenda.now)
        if packet.kind != DATA:
            self.agenda.after(delay, stream)
            return
        send = packet.send
        send.latency = self.agenda.now + delay - send.started_at
        self.draining[send] = stream
        self.agenda.after(delay, send)
