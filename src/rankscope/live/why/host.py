"""Watch the ranks of one host for a moment, and report what each one did.

What a blocked rank waits for is read while the watch goes on. So if the rank turns out
to have stayed in its call, all that was read belongs to that call.
"""

import time
from contextlib import ExitStack, closing, suppress
from typing import Any

from rankscope.binary.address_space import Modules
from rankscope.binary.arguments import Code
from rankscope.errors import InputError
from rankscope.live import libraries, procfs, python_frames
from rankscope.live.frames import Describer, Span
from rankscope.live.jobs import Rank, visible_processes
from rankscope.live.launchers import rank_and_size
from rankscope.live.problems import Failure
from rankscope.live.snapshot import ProcessSnapshot, Snapshotter, ThreadSnapshot
from rankscope.live.why.model import HostReport, Loop, Observation, Place
from rankscope.live.why.objects import Memory
from rankscope.live.why.plain import to_plain
from rankscope.live.why.published import either
from rankscope.live.why.ranks import Caller, RankWatch
from rankscope.live.why.recovery import BlockedCall, waits_for_ranks
from rankscope.live.why.states import is_cxx_binding, with_sources
from rankscope.live.why.transit import Connections, SharedMemory
from rankscope.waitfor import Wait

FABRIC_SECONDS = 5.0  # An RDMA transfer cannot be seen, so it is given time to end.
PATIENCE = 5.0  # more, for ranks that wait for a core
_SAMPLES = 6
_LOCAL_SIZES = ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")
_JOINING = ("omm_spawn", "omm_connect", "omm_accept", "omm_join", "omm_get_parent")
_UNNAMED = "an MPI call"


def watch_host(ranks: list[Rank], seconds: float) -> Any:
    """The task of each host: return a ``HostReport``."""
    with Modules() as modules, ExitStack() as cleanup:
        describer = Describer()
        watches = [
            cleanup.enter_context(closing(RankWatch(*x, describer))) for x in ranks
        ]
        return to_plain(_Host(modules, describer, watches).watch(seconds))


class _Host:
    def __init__(
        self, modules: Modules, describer: Describer, watches: list[RankWatch]
    ) -> None:
        self._snapshotter = Snapshotter(modules)
        self._describer = describer
        self._code = Code()
        self._watches = watches
        self._in_long_calls: set[int] = set()
        self._connections = Connections([each.pid for each in watches])

    def _still(self) -> list[RankWatch]:
        return [each for each in self._watches if not each.has_moved]

    def _look(self) -> None:
        for watch in self._watches:
            watch.glance()
        still = self._still()
        processes = self._snapshotter.take(each.pid for each in still)
        for watch, process in zip(still, processes, strict=True):
            watch.sample(process)
        self._connections.look()

    def watch(self, seconds: float) -> HostReport:
        interval = seconds / _SAMPLES
        if self._connections.has_fabric:
            seconds = max(seconds, FABRIC_SECONDS)
        self._look()
        time.sleep(min(interval, 0.02))
        self._look()
        is_all_still = len(self._still()) == len(self._watches)
        shared = SharedMemory([each.pid for each in self._watches] * is_all_still)
        end = time.monotonic() + seconds
        waits = {each.rank: self._recover(each) for each in self._still()}
        looks = 0
        while still := self._still():
            now, looks = time.monotonic(), looks + 1
            is_fair = all(each.has_had_time or not each.is_inside for each in still)
            if now > end + PATIENCE or (now > end and looks > _SAMPLES and is_fair):
                break
            time.sleep(
                max(min(interval, (end - now) / max(_SAMPLES + 1 - looks, 1)), 0.02)
            )
            self._look()
        has_traffic = not is_all_still or shared.has_changed
        observations = [
            self._observe(x, waits.get(x.rank), has_traffic) for x in self._watches
        ]
        if has_traffic and {x.activity for x in observations} <= {
            "blocked",
            "finalised",
        }:
            # Nobody else can have caused it.
            observations = [
                each._replace(activity="working")
                if each.activity == "blocked"
                else each
                for each in observations
            ]
        started = (
            procfs.Process(watch.pid).environment.number(name) or 0
            for watch in self._watches
            for name in _LOCAL_SIZES
        )
        return HostReport(observations, not has_traffic, max(started, default=0))

    def _observe(
        self, watch: RankWatch, wait: Wait | None, has_traffic: bool
    ) -> Observation:
        activity, process = watch.activity(), watch.process
        is_under_way = not (wait or watch.state) or watch.pid in self._connections.busy
        if activity == "blocked" and is_under_way:
            activity = "working"
        if activity == "outside" and not watch.state and self._has_lost_mpi(watch):
            activity = "died"
        place = Place()
        if (
            process
            and process.threads
            and activity in ("outside", "polling", "threaded", "stopped")
        ):
            place = self._place(process, watch.free_thread() or process.threads[0])
        failure = (
            process.failure
            if process and activity in ("unreadable", "outside")
            else None
        )
        mark = watch.mark or ()
        state = watch.state and with_sources(
            watch.state, watch.pid, self._snapshotter.modules
        )
        may_be_long = has_traffic and watch.rank in self._in_long_calls
        return Observation(
            watch.rank, activity, mark, wait, state, place, failure, may_be_long
        )

    def _has_lost_mpi(self, watch: RankWatch) -> bool:
        """Whether only the rank's wrapper script is left, while its peers have MPI."""

        def has_mpi(pid: int) -> bool:
            return libraries.maps_mpi(procfs.read(f"/proc/{pid}/maps"))

        def is_past_start(other: RankWatch) -> bool:
            names = [each.call.name for each in other.callers]
            return any(name and waits_for_ranks(name) for name in names)

        return (
            not has_mpi(watch.pid)
            and not watch.mentions("MPI_", "mpi_init")  # linked statically
            and any(is_past_start(x) and has_mpi(x.pid) for x in self._watches)
            and not any(
                has_mpi(x.pid) for x in visible_processes().descendants(watch.pid)
            )
        )

    def _spans(self, process: ProcessSnapshot, thread: ThreadSnapshot) -> list[Span]:
        spans = self._describer.spans(thread)
        if python_frames.runs_python(process):
            python = python_frames.of_process(process.pid, variables=False)
            if not isinstance(python, Failure):
                return python_frames.merged(spans, python.get(thread.tid, []))
        return spans

    def _place(self, process: ProcessSnapshot, thread: ThreadSnapshot) -> Place:
        spans = self._spans(process, thread)
        users = [
            x for x in spans if x.module and not libraries.is_runtime(x.module.name)
        ]
        loops = []
        for frame in reversed(thread.frames):
            span = next((each for each in users if each.source is frame), None)
            analyser = span and span.module and self._code.analyser(span.module)
            if span and analyser:
                functions = iter(each.function for each in span.frames)
                function = next(functions)
                with suppress(InputError):
                    for scope in analyser.scopes_at(frame.site.link_address):
                        if scope.kind == "inline":
                            function = next(functions, function)
                        elif scope.kind == "loop":
                            loops.append(Loop(function, scope.file, scope.line))
        frames = [frame for span in spans for frame in span.frames]
        while len(frames) > 1 and libraries.is_system(frames[-2].module or ""):
            frames.pop()  # "sleep" says more than what it calls.
        return Place(tuple(frames), tuple(loops))

    def _recover(self, watch: RankWatch) -> Wait | None:
        return either([self._recover_call(watch, caller) for caller in watch.callers])

    def _recover_call(self, watch: RankWatch, caller: Caller) -> Wait | None:
        assert watch.process
        name = caller.call.name or _UNNAMED
        if (
            watch.state
        ):  # Only the line is wanted, which a tail call hides from the rank.
            wait: Wait | None = Wait(watch.rank, name)
            spans = self._describer.spans(caller.thread)
        else:
            _, size = rank_and_size(procfs.Process(watch.pid).environment) or (0, 1)
            memory = Memory(watch.process.space, watch.rank, size)
            call = BlockedCall(self._code, memory, *caller, name)
            wait = call.wait(watch.rank)
            if not call.is_short():
                self._in_long_calls.add(watch.rank)
            is_unplaced = wait and not all(x.communicator for x in wait.operations)
            if is_unplaced and watch.mentions(*_JOINING):
                wait = Wait(watch.rank, name)  # Its peer may be in another job.
            spans = self._spans(watch.process, caller.thread)
        frames = [frame for span in spans for frame in span.frames]
        names = [frame.function or "" for frame in frames]
        first = next(
            (i for i, x in enumerate(names) if x == name or is_cxx_binding(x)), 0
        )
        source = frames[first - 1] if first else None
        if wait is None or source is None or not source.line:
            return wait
        return wait._replace(file=source.file, line=source.line)
