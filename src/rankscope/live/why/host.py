"""Watch the ranks of one host for a moment, and report what each one did.

What a blocked rank waits for is read while the watch goes on. So if the rank turns out
to have stayed in its call, all that was read belongs to that call.
"""

import time
from contextlib import ExitStack, closing
from functools import cached_property
from typing import Any

from rankscope.binary.address_space import Modules
from rankscope.binary.arguments import Code
from rankscope.live import libraries, procfs
from rankscope.live.frames import Describer
from rankscope.live.jobs import Rank, visible_processes
from rankscope.live.launchers import rank_and_size
from rankscope.live.snapshot import Snapshotter
from rankscope.live.why.calls import waits_for_ranks
from rankscope.live.why.model import (
    OUTSIDE,
    Activity,
    HostReport,
    Observation,
    Place,
    name_of,
)
from rankscope.live.why.objects import Memory
from rankscope.live.why.places import caller_of, place_of, spans_of
from rankscope.live.why.plain import to_plain
from rankscope.live.why.published import either
from rankscope.live.why.ranks import Caller, RankWatch
from rankscope.live.why.recovery import BlockedCall
from rankscope.live.why.states import with_sources
from rankscope.live.why.transit import Connections, SharedMemory
from rankscope.waitfor import Wait

FABRIC_SECONDS = 5.0  # An RDMA transfer cannot be seen, so it is given time to end.
PATIENCE = 5.0  # more, for ranks that wait for a core
_SAMPLES = 6
_SETTLING_SAMPLES = 2  # A call that has only just begun may poll before it works.
_SHORTEST_PAUSE = 0.02
_LOCAL_SIZES = ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")
_JOINING = ("omm_spawn", "omm_connect", "omm_accept", "omm_join", "omm_get_parent")
_UNNAMED = "an MPI call"


def watch_host(ranks: list[Rank], seconds: float) -> Any:
    """The task of each host: return a ``HostReport``."""
    with Modules() as modules, ExitStack() as cleanup:
        describer, code = Describer(), Code()
        watches = [
            cleanup.enter_context(closing(RankWatch(*x, describer, code)))
            for x in ranks
        ]
        return to_plain(_Host(modules, describer, code, watches).watch(seconds))


class _Host:
    def __init__(
        self,
        modules: Modules,
        describer: Describer,
        code: Code,
        watches: list[RankWatch],
    ) -> None:
        self._snapshotter = Snapshotter(modules)
        self._describer = describer
        self._code = code
        self._watches = watches
        self._in_long_calls: set[int] = set()
        self._matched: set[int] = set()  # Their peers have done their part.
        self._connections = Connections([each.pid for each in watches])

    def _still(self) -> list[RankWatch]:
        return [each for each in self._watches if not each.has_moved]

    def _look(self) -> None:
        for watch in self._watches:
            watch.glance()
        still = self._still()
        # A rank that publishes its state need not be attached to, if that is refused.
        still = [each for each in still if not (each.state and each.failure)]
        processes = self._snapshotter.take(each.pid for each in still)
        for watch, process in zip(still, processes, strict=True):
            watch.sample(process)
        self._connections.look()

    def watch(self, seconds: float) -> HostReport:
        interval = seconds / _SAMPLES
        if self._connections.has_fabric:
            seconds = max(seconds, FABRIC_SECONDS)
        self._look()
        time.sleep(_SHORTEST_PAUSE)
        self._look()
        is_all_still = len(self._still()) == len(self._watches)
        shared = SharedMemory([each.pid for each in self._watches] * is_all_still)
        end = time.monotonic() + seconds
        waits = {each.rank: self._recover(each) for each in self._still()}
        self._keep_looking(end, interval)
        has_traffic = not is_all_still or shared.has_changed
        seen = [self._observe(x, waits.get(x.rank), has_traffic) for x in self._watches]
        idle = "blocked", "finalised"
        if has_traffic and all(each.activity in idle for each in seen):
            # Nobody else can have caused it.
            seen = [
                x._replace(activity="working") if x.activity == "blocked" else x
                for x in seen
            ]
        environment = procfs.Process(self._watches[0].pid).environment
        started = max(environment.number(name) or 0 for name in _LOCAL_SIZES)
        return HostReport(seen, not (has_traffic or self._matched), started)

    def _keep_looking(self, end: float, interval: float) -> None:
        """Go on until ``end``, and beyond it for ranks that have not had a core."""
        looks_left = _SAMPLES
        while still := self._still():
            seconds_left = end - time.monotonic()
            is_fair = all(each.has_had_time or not each.is_inside for each in still)
            if looks_left <= 0 and seconds_left < (0 if is_fair else -PATIENCE):
                return
            pause = min(interval, seconds_left / max(looks_left, 1))
            time.sleep(max(pause, _SHORTEST_PAUSE))
            self._look()
            looks_left -= 1
            if looks_left == _SAMPLES - _SETTLING_SAMPLES:
                for watch in self._still():
                    watch.start_clock(self._snapshotter.modules)

    @cached_property
    def _polls(self) -> bool:
        """Whether this MPI is seen to use the engine that is watched."""
        return any(each.engine.is_polled for each in self._watches)

    def _activity(self, watch: RankWatch, has_traffic: bool) -> Activity:
        activity = watch.activity()
        if activity == "blocked" and (
            watch.pid in self._connections.busy
            or (has_traffic and watch.rank in self._matched)
            or (watch.engine.is_polled is False and watch.has_run and self._polls)
        ):
            return "working"
        if activity == "outside" and not watch.state and self._has_lost_mpi(watch):
            return "died"
        return activity

    def _observe(
        self, watch: RankWatch, wait: Wait | None, has_traffic: bool
    ) -> Observation:
        activity, process = self._activity(watch, has_traffic), watch.process
        place = Place()
        if activity in OUTSIDE and process and process.threads:
            thread = watch.siblings.free or process.threads[0]
            place = place_of(spans_of(self._describer, process, thread), self._code)
        modules = self._snapshotter.modules
        return Observation(
            watch.rank,
            activity,
            watch.mark or (),
            wait,
            watch.state and with_sources(watch.state, watch.pid, modules),
            place,
            watch.failure if activity in ("unreadable", "outside") else None,
            may_be_long=has_traffic and watch.rank in self._in_long_calls,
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

    def _recover(self, watch: RankWatch) -> Wait | None:
        return either([self._recover_call(watch, caller) for caller in watch.callers])

    def _recover_call(self, watch: RankWatch, caller: Caller) -> Wait:
        assert watch.process
        name = caller.call.name or _UNNAMED
        if watch.state:
            # Only the line is wanted, which a tail call hides from the rank itself.
            source = caller_of(name, self._describer.spans(caller.thread))
            return Wait(watch.rank, name, (), source.file, source.line)
        _, size = rank_and_size(procfs.Process(watch.pid).environment) or (0, 1)
        memory = Memory(watch.process.space, watch.rank, size)
        call = BlockedCall(self._code, memory, *caller, name)
        if (wait := call.wait(watch.rank)) is None:
            self._matched.add(watch.rank)
            wait = Wait(watch.rank, name)
        if not call.is_short():
            self._in_long_calls.add(watch.rank)
        is_placed = all(each.communicator for each in wait.operations)
        if not is_placed and watch.mentions(*_JOINING):
            wait = Wait(watch.rank, name)  # Its peer may be in another job.
        spans = spans_of(self._describer, watch.process, caller.thread)
        source = caller_of(name, spans)
        return wait._replace(
            file=source.file, line=source.line, function=name_of(source)
        )
