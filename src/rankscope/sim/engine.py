# cython: cdivision=True, infer_types=True
"""Run programs on a machine: each process until it must wait, then the next event.

A collective is not special. It starts a second process on its rank, which runs the
algorithm's schedule and then completes a request, as a message would.
"""

from collections.abc import Callable, Sequence

import cython
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.rankscope.sim.flows import prefetch
from cython.cimports.rankscope.sim.process import (
    COMPUTING,
    ENDED,
    PAYING,
    POLLING,
    READY,
    SLEEPING,
    STARTING,
)
from cython.cimports.rankscope.trace.action import (
    COLLECTIVE,
    COMPUTE,
    ICOLLECTIVE,
    IRECV,
    ISEND,
    KEEP,
    NO_SLOT,
    POLL,
    PROBE,
    RECV,
    SEND,
    SLEEP,
    TEST,
    WAIT,
    WAITALL,
    Action,
)

from rankscope.collectives.planner import Planner
from rankscope.errors import InputError
from rankscope.platform.model import Platform
from rankscope.sim.agenda import Agenda
from rankscope.sim.journal import Journal
from rankscope.sim.machine import Machine
from rankscope.sim.matching import Request
from rankscope.sim.process import Instance, Process
from rankscope.sim.scheduler import Scheduler
from rankscope.sim.settings import Settings
from rankscope.sim.slots import Slot
from rankscope.sim.streams import Stream, Streams
from rankscope.sim.transport import Transport
from rankscope.trace.check import check_trace
from rankscope.trace.model import Trace

# Beyond this many channels, plus some per rank, the idle ones are forgotten.
KEPT_CHANNELS = cython.declare(cython.long, 1 << 19)


@cython.final
@cython.cclass
class Engine:
    processes = cython.declare(list[Process], visibility="readonly")
    settings: Settings
    planner: Planner
    machine: Machine
    agenda: Agenda
    scheduler: Scheduler
    transport: Transport
    streams: Streams | None
    pollers: set[Process]
    events: cython.long
    failed_tests: cython.long
    failed_polls: cython.long

    def __init__(
        self,
        platform: Platform,
        settings: Settings,
        planner: Planner,
        journal: Journal | None = None,
    ) -> None:
        self.settings, self.planner = settings, planner
        self.machine = Machine(platform, settings)
        self.agenda = Agenda(self.machine.sharing, settings.precision)
        self.scheduler = Scheduler(self.machine, self.agenda, journal)
        self.transport = Transport(self.scheduler)
        self.streams = self.transport.streams if self.machine.has_streams else None
        self.processes = []
        self.pollers = set()

    def add(
        self, trace: Trace, hosts: Sequence[int], start_time: float, start_flops: float
    ) -> Instance:
        """Put a trace on hosts. Its ranks sleep, or compute, until their start."""
        if len(hosts) != trace.size:
            raise ValueError("expected one host for each rank")
        check_trace(trace)
        nodes = [self.machine.node(host) for host in hosts]
        flops_per_unit = float(self.settings.simulates_computation)
        if trace.is_timed:
            flops_per_unit *= (
                self.settings.recorded_speed or self.machine.node(hosts[0]).speed
            )
        first_delay = self.settings.init_delay
        if trace.is_timed and min(hosts) != max(hosts) and not self.machine.is_ideal:
            first_delay += self.settings.connect_delay
        instance = Instance(trace, nodes, self.planner, flops_per_unit)
        for rank, program in zip(instance.ranks, trace.programs, strict=True):
            process = Process(instance, rank, program)
            process.owed = first_delay
            self.processes.append(process)
            if start_time:
                self.scheduler.sleep(process, start_time, STARTING)
            elif start_flops:
                cores = self.machine.processor(process.rank.node)
                process.state = STARTING
                self.agenda.after_work(cores, start_flops, process)
            else:
                self.scheduler.make_ready(process)
        return instance

    def run(self, progress: Callable[[int, int], object] | None = None) -> None:
        """Run until every rank has ended, or none can go on."""
        next_report: cython.long = 0
        while True:
            while (process := self.scheduler.pop_ready()) is not None:
                self.resume(process)
                self.count_event()
            if not self.agenda.advance():
                return
            while (task := self.agenda.pop_due()) is not None:
                if isinstance(task, Process):
                    self.scheduler.wake(cython.cast(Process, task))
                elif self.streams is not None and isinstance(task, Stream):
                    self.streams.advance(cython.cast(Stream, task))
                else:
                    self.transport.advance(cython.cast(Request, task))
                self.count_event()
            if self.events >= next_report:
                next_report = self.events + 8192 + 4 * len(self.processes)
                self.bound_memory()
                if progress is not None:
                    progress(*self.count_actions())

    @cython.cfunc
    @cython.inline
    def count_event(self) -> cython.void:
        self.events += 1
        if self.events % 64 == 0:
            PyErr_CheckSignals()  # one instant can hold millions of events

    @cython.cfunc
    def count_actions(self) -> tuple[cython.long, cython.long]:
        done, total = 0, 0
        for process in self.processes:
            done += process.cursor - process.program.actions
            total += process.program.length
        return done, total

    @cython.cfunc
    def bound_memory(self) -> cython.void:
        """An all-to-all in rounds would otherwise keep a route for every pair."""
        if self.transport.channel_count > KEPT_CHANNELS + 16 * len(self.processes):
            self.transport.channel_count = 0
            self.machine.routes.clear()
            for process in self.processes:
                process.rank.mailbox.forget_idle_channels()

    def take_unmatched(self) -> list[Request]:
        """Return the requests that found no partner, and let go of all others."""
        self.agenda.clear()
        requests = [*self.transport.probes.values()]
        for process in self.processes:
            requests += process.rank.mailbox.take_unmatched()
        return requests

    @cython.cfunc
    def resume(self, process: Process) -> cython.void:
        try:
            while process.state == READY:
                if process.owed > 0:
                    self.scheduler.sleep(process, process.owed, PAYING)
                    process.owed = 0
                elif process.pending:
                    self.scheduler.block(process)
                elif process.cursor == process.end:
                    self.wind_up(process)
                else:
                    if process.completion is None:
                        process.call = process.cursor
                        prefetch(process.cursor + 4)
                    is_done = self.perform(process, process.cursor)
                    if self.streams is not None:
                        self.streams.note_action(process, process.cursor)
                    if is_done:
                        process.cursor += 1
                        process.has_paid = False
                    else:
                        process.has_paid = True
        except InputError as error:
            site = process.instance.trace.locate(process.rank.number, process.call.site)
            raise error.at(str(site)) from None

    @cython.cfunc
    def perform(self, process: Process, action: cython.pointer[Action]) -> cython.bint:
        """Carry out an action; or return false, to come back to it after a delay."""
        kind = action.kind
        if kind in (SEND, ISEND):
            if self.machine.has_send_overheads and not process.has_paid:
                process.owed = self.transport.send_overhead(process, action)
                if process.owed > 0:
                    return False
            self.hand_over(process, self.transport.send(process, action), action)
        elif kind in (RECV, IRECV):
            self.hand_over(process, self.transport.receive(process, action), action)
        elif kind == COMPUTE:
            flops = action.amount * process.instance.flops_per_unit
            if flops > 0:
                self.scheduler.compute(process, flops, COMPUTING)
        elif kind == WAIT:
            process.await_oldest(action)
        elif kind == WAITALL:
            process.await_all(action.slot)
        elif process.completion is not None:
            raise ValueError("a schedule holds only messages and waits")
        elif kind in (COLLECTIVE, ICOLLECTIVE):
            self.hand_over(process, self.start_collective(process, action), action)
        elif kind == SLEEP and action.amount > 0:
            self.scheduler.sleep(process, action.amount, SLEEPING)
        elif kind == TEST:
            return self.test(process, action)
        elif kind == POLL and self.settings.probe_delay:
            return self.poll(process, action)
        elif kind in (PROBE, POLL):
            process.await_request(self.transport.probe(process, action))
        return True

    @cython.cfunc
    def hand_over(
        self, process: Process, request: Request, action: cython.pointer[Action]
    ) -> cython.void:
        if action.kind in (SEND, RECV, COLLECTIVE):
            process.await_request(request)
        else:
            process.keep(request, action.slot)

    @cython.cfunc
    def start_collective(
        self, caller: Process, call: cython.pointer[Action]
    ) -> Request:
        instance = caller.instance
        communicator = instance.communicators[call.communicator]
        place = communicator.place_of(caller.rank)
        process = Process(
            instance, caller.rank, instance.plan(caller.rank, call, place)
        )
        process.peers, process.call, process.cause = (
            communicator.ranks,
            call,
            caller.cause,
        )
        process.sequence = communicator.entered[place] = communicator.entered[place] + 1
        # Blocking collectives keep their order by themselves; others may overlap.
        serial: cython.longlong = process.sequence if call.kind == ICOLLECTIVE else 0
        code: cython.longlong = instance.operation_codes[call.peer]
        process.context = (serial & 0x3FFFFFF) << 37 | code << 32 | call.communicator
        completion = process.completion = Request(caller)
        self.resume(process)
        return completion

    @cython.cfunc
    def wind_up(self, process: Process) -> cython.void:
        """Take the next of the steps that follow a program's last action."""
        process.stage += 1
        if process.stage == 1:
            process.await_all(NO_SLOT)
            if self.streams is not None:
                self.streams.make_progress(process.rank)
        elif process.completion is not None:
            if process.stage == 2 and process.call.amount > 0:
                self.scheduler.compute(process, process.call.amount, COMPUTING)
            else:
                process.state = ENDED
                process.completion.cause = process.cause
                self.scheduler.complete(process.completion, process.completion)
        elif process.stage == 2 and self.settings.ends_with_barrier:
            barrier = cython.address(process.epilogue)
            barrier.kind, barrier.peer = COLLECTIVE, len(process.instance.calls) - 1
            barrier.site, process.call = process.call.site, barrier
            process.await_request(self.start_collective(process, barrier))
        else:
            process.state = ENDED
            process.rank.finish = self.agenda.now

    @cython.cfunc
    def test(self, process: Process, action: cython.pointer[Action]) -> cython.bint:
        slot: Slot | None = process.slots.get(action.slot) if process.slots else None
        if slot is None or slot.first is None:
            return True
        request: Request = slot.first
        if request.is_spent:
            if action.mode != KEEP:
                process.await_oldest(action)
            return True
        if not process.has_paid and self.settings.test_delay:
            process.owed = (self.failed_tests + 1) * self.settings.test_delay
            return False
        slot.append(slot.pop_first())
        if request.is_done:
            process.await_request(request)
            request.is_spent = True
        self.failed_tests = (
            0 if request.is_done else self.failed_tests + self.settings.delays_grow
        )
        return True

    @cython.cfunc
    def poll(self, process: Process, action: cython.pointer[Action]) -> cython.bint:
        if process.has_paid:
            self.pollers.remove(process)
            if self.transport.has_message(process, action):
                self.failed_polls = 0
                return True
            self.failed_polls += self.settings.delays_grow
            if self.only_hopeless_polls_remain():
                process.await_request(self.transport.probe(process, action))
                return True
        self.pollers.add(process)
        delay = (self.failed_polls + 1) * self.settings.probe_delay
        self.scheduler.compute(process, delay * process.rank.node.speed, POLLING)
        return False

    @cython.cfunc
    def only_hopeless_polls_remain(self) -> cython.bint:
        """Tell a deadlock, which would otherwise keep the clock running for ever."""
        poller: Process
        if self.scheduler.first_ready is not None or self.agenda.size > len(
            self.pollers
        ):
            return False
        for poller in self.pollers:
            if self.transport.has_message(poller, poller.call):
                return False
        return True
