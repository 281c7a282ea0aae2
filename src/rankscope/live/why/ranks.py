"""Follow one rank through a series of samples, and say what it did."""

import time
from typing import NamedTuple

from rankscope.binary import abi_x86_64 as abi
from rankscope.binary.address_space import Modules
from rankscope.binary.arguments import Code
from rankscope.binary.effects_x86_64 import SYSTEM_CALL
from rankscope.binary.unwind import MachineFrame
from rankscope.live import libraries, motion, procfs
from rankscope.live.frames import Describer
from rankscope.live.mpi_calls import MpiCall
from rankscope.live.problems import Failure
from rankscope.live.process_space import ProcessSpace
from rankscope.live.snapshot import EXITED, ProcessSnapshot, ThreadSnapshot
from rankscope.live.why.calls import known_calls
from rankscope.live.why.engine import Engine
from rankscope.live.why.model import Activity
from rankscope.live.why.returns import Tripwire
from rankscope.live.why.threads import Siblings
from rankscope.record.state import RankState, read_state

_ENOUGH_TICKS = 2  # of 10 ms, for a rank to have read all that was sent to it
_COPYING = ("process_vm_", "memcpy", "memmove")
_STUDY_SECONDS = 0.03


class Caller(NamedTuple):
    """A thread that is in a call that may block or poll."""

    thread: ThreadSnapshot
    call: MpiCall

    @property
    def frame(self) -> MachineFrame:
        """The frame that the call will return to."""
        frames = self.thread.frames
        return frames[min(self.call.frame + 1, len(frames) - 1)]

    @property
    def is_polling(self) -> bool:
        signature = known_calls().get(self.call.name or "")
        return signature is not None and signature.form == "polling"


def _function(frame: MachineFrame) -> str:
    module = frame.site.module
    symboliser = module.symboliser if module else None
    symbol = symboliser and symboliser.symbols.function_at(frame.site.link_address)
    return symbol.name if symbol else ""


class RankWatch:
    """Use ``sample`` for each look at the rank, and ``close`` it in the end."""

    def __init__(self, rank: int, pid: int, describer: Describer, code: Code) -> None:
        self.rank, self.pid = rank, pid
        self.has_moved = False
        self.mark: tuple[int, ...] | None = None
        self.state: RankState | None = None
        self.process: ProcessSnapshot | None = None
        self.callers: list[Caller] = []
        self.siblings, self.engine = Siblings(code), Engine()
        self._describer = describer
        self._first_polls = 0
        self._first_ticks = 0
        self._states: list[str] = []
        self._tripwires: dict[int, Tripwire] = {}
        self._fingerprints: dict[int, int] = {}
        self._innermost: dict[int, set[tuple[int | None, int]]] = {}
        self._has_polled = self._has_worked = False

    def start_clock(self, modules: Modules) -> None:
        """From now on, count its time on a core, and see whether it polls."""
        if self.callers:
            tids = (each.thread.tid for each in self.callers)
            self.engine.watch(ProcessSpace(self.pid, modules), tids)
        self._first_ticks = procfs.Process(self.pid).cpu_ticks

    def close(self) -> None:
        self.siblings.close()
        self.engine.close()
        for tripwire in self._tripwires.values():
            tripwire.close()

    @property
    def failure(self) -> Failure | None:
        """Why its threads could not be read at the last sample."""
        return self.process.failure if self.process else None

    def glance(self) -> None:
        """Note what can be read without stopping the rank."""
        is_frozen = b"freezer" in procfs.read(f"/proc/{self.pid}/wchan")
        self._states.append("T" if is_frozen else procfs.Process(self.pid).state)
        state = read_state(self.pid)
        if state and state.phase not in ("initializing", "unobserved"):
            if self.state is None:
                self._first_polls = state.polls
            self.state = state
            inside = (call.thread for call in state.calls if not call.is_polling)
            self._note_mark((state.progress, *inside))
            self._has_polled = state.polls != self._first_polls
        elif self.state:  # It has ended since.
            self.has_moved = True

    def _note_mark(self, mark: tuple[int, ...]) -> None:
        self.has_moved |= self.mark not in (None, mark)
        self.mark = mark

    def sample(self, process: ProcessSnapshot) -> None:
        self.process = process
        busy = self._busy_threads()
        found = [(x, self._describer.calls.find(x.frames)) for x in busy]
        callers = [
            Caller(thread, call)
            for thread, call in found
            if call and (call.name is None or call.name in known_calls())
        ]
        self.callers = [each for each in callers if not each.is_polling]
        for caller in self.callers:
            self._look_inside(caller)
        if blocked := {each.thread.tid for each in self.callers}:
            others = [each for each in busy if each.tid not in blocked]
            if others and self._may_use_threads():
                self.siblings.sample(process, others)
        if self.state is None and not process.failure:
            self._has_polled |= len(callers) > len(self.callers)
            self._note_mark(
                tuple(x for each in self.callers for x in self._track(each))
            )

    def _busy_threads(self) -> list[ThreadSnapshot]:
        threads = self.process.threads if self.process else []
        return threads[:1] + [x for x in threads[1:] if not self._describer.is_idle(x)]

    def _track(self, caller: Caller) -> list[int]:
        """Note whether a call has returned, and return what marks this one."""
        tid, frame = caller.thread.tid, caller.frame
        if tid not in self._tripwires:
            self._tripwires[tid] = Tripwire(tid, frame.pc)
        if self._tripwires[tid].is_set:
            self.has_moved |= self._tripwires[tid].has_tripped
        else:
            now = motion.fingerprint(caller.thread, self._describer.calls)
            self.has_moved |= self._fingerprints.setdefault(tid, now) != now
        return [
            frame.pc,
            frame.cfa or 0,
            *(frame.register(x) or 0 for x in abi.PRESERVED),
        ]

    def _look_inside(self, caller: Caller) -> None:
        """Note signs that a call is at work: copying, or running the user's code."""
        frames = caller.thread.frames
        innermost, outer = frames[0], frames[min(1, len(frames) - 1)]
        self._innermost.setdefault(caller.thread.tid, set()).add(
            (innermost.cfa, outer.pc)
        )
        users = {
            x.site.module for x in frames[caller.call.frame + 1 :] if x.site.module
        }
        users = {x for x in users if not libraries.is_runtime(x.name)}
        users.discard(frames[caller.call.frame].site.module)
        self._has_worked |= any(
            x.site.module in users for x in frames[: caller.call.frame]
        )
        self._has_worked |= any(word in _function(innermost) for word in _COPYING)

    @property
    def has_run(self) -> bool:
        return procfs.Process(self.pid).cpu_ticks - self._first_ticks >= _ENOUGH_TICKS

    @property
    def has_had_time(self) -> bool:
        awake = sum(state in "RD" for state in self._states)
        return self.has_run or 2 * awake <= len(self._states)

    @property
    def is_inside(self) -> bool:
        if self.state:
            return any(not call.is_polling for call in self.state.calls)
        return bool(self.callers)

    def _is_computing(self, caller: Caller) -> bool:
        """Whether MPI is in one long loop, as to reduce. Polling would make calls."""
        places = self._innermost[caller.thread.tid]
        if len(places) > 1 or "S" in self._states:
            return False
        size = len(SYSTEM_CALL)
        if caller.thread.read(caller.thread.frames[0].pc - size, size) == SYSTEM_CALL:
            return False
        tripwire = Tripwire(caller.thread.tid, next(iter(places))[1])
        try:
            ticks = procfs.Process(self.pid).cpu_ticks + _ENOUGH_TICKS
            for _ in range(round(1 / _STUDY_SECONDS) if tripwire.is_set else 0):
                if tripwire.has_tripped or procfs.Process(self.pid).cpu_ticks >= ticks:
                    break
                time.sleep(_STUDY_SECONDS)
            return not tripwire.has_tripped
        finally:
            tripwire.close()

    def mentions(self, *names: str) -> bool:
        """Whether the user's code on the stacks has a symbol that holds such text."""
        modules = {x.site.module for each in self._busy_threads() for x in each.frames}
        return any(
            module.symboliser.symbols.mentions(name)
            for module in modules
            if module and module.symboliser and not libraries.is_runtime(module.name)
            for name in names
        )

    def _may_use_threads(self) -> bool:
        if self.state:
            return self.state.is_threaded
        is_plain = self.mentions("MPI_Init\0", "mpi_init_\0", "mpi_init_f08")
        return not is_plain or self.mentions("MPI_Init_thread", "mpi_init_thread")

    def activity(self) -> Activity:
        failure = self.failure
        if self._states[-1] in "ZX" or failure == EXITED:
            return "died"
        # Another tool's snapshot holds it in "t" for an instant, and a debugger longer.
        if "T" in self._states or self._states[-2:] == ["t", "t"]:
            return "stopped"
        is_blurred = self.state and not self.state.is_settled and not self._has_polled
        if self.has_moved or is_blurred:
            return "moving"
        if self._has_worked or (self.is_inside and not self.has_had_time):
            return "working"
        if self.state and self.state.phase in ("finalizing", "finalized"):
            return "finalised"
        if failure and not self.state:
            return "outside" if self._states[-1] == "D" else "unreadable"
        if not self.is_inside:
            return "polling" if self._has_polled else "outside"
        if [each.call.name for each in self.callers] == ["MPI_Finalize"]:
            return "finalised"
        if any(map(self._is_computing, self.callers)):
            return "working"
        if self.siblings.free or (not self.callers and self._may_use_threads()):
            return "threaded"
        return "blocked"
