"""Sample with perf_event: the kernel copies stacks, and we unwind them in batches.

The target runs none of our code, gets no signal and is never stopped. Its threads and
children inherit the clock. The kernel allows that only with a ring for each processor,
so the records of all rings are put in order of time before they are believed.
"""

import errno
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from operator import itemgetter
from typing import Any

from rankscope.binary import abi_x86_64 as abi
from rankscope.binary.address_space import Mapping, Modules
from rankscope.binary.unwind import Site, Unwinder
from rankscope.errors import UnavailableError
from rankscope.live import procfs
from rankscope.live.process_space import ProcessSpace
from rankscope.profile import perf_events
from rankscope.profile.capture import NO_RANK, Host
from rankscope.profile.deep_stacks import DeepStacks, Path
from rankscope.profile.perf_events import COMM, EXIT, FORK, LOST, MMAP2, SAMPLE, Ring
from rankscope.profile.sampled_space import SampledSpace
from rankscope.profile.sampler import Sampler, is_loaders_start, rank_of
from rankscope.ranks import RankSet

# Every user may lock 512 KiB for each processor, and more as far as 'ulimit -l' allows.
_RING_SIZES = [1 << power for power in range(24, 15, -1)]
_ALL_RINGS = 128 << 20
_LARGEST_COPY = 65528
_SAMPLES_IN_RING = 16  # at the least
# Waking with cold caches costs as much as fifty samples, so it is rare unless there are
# new processes to identify or deep stacks to read.
_SHORT_INTERVAL, _LONG_INTERVAL = 0.1, 1.0
_MOST_CACHED_FRAMES = 1 << 18


def refusal(error: OSError) -> UnavailableError:
    """Say why the kernel has refused an event."""
    level = procfs.read("/proc/sys/kernel/perf_event_paranoid").decode().strip()
    if error.errno in (errno.EACCES, errno.EPERM) and int(level or 0) > 2:
        return UnavailableError(
            f"kernel.perf_event_paranoid is {level}",
            "Root can allow perf_event with:  sysctl kernel.perf_event_paranoid=2",
        )
    remedy = "A container or a security policy may forbid it. Try --sampler ptrace."
    return UnavailableError(f"perf_event_open: {error.strerror}", remedy)


class _Process:
    """A process, from one exec to the next."""

    def __init__(
        self, pid: int, rank: int | None, modules: Modules, mapped: Iterable[Mapping]
    ) -> None:
        self.rank = rank
        self.threads = {pid}
        self.space = SampledSpace(pid, modules, mapped)
        self.unwinder = Unwinder(self.space, abi.PERF_LAYOUT)
        self.deep_stacks: dict[int, DeepStacks] = {}
        self.callers: dict[Path, int] = {}
        self.cached_frames = 0
        self.code: dict[Site, int] = {}

    def forget(self) -> None:
        self.unwinder.forget()
        self.callers.clear()
        self.code.clear()
        self.cached_frames = 0


class PerfSampler(Sampler):
    """Raises ``OSError`` where perf_event is refused."""

    interval = _SHORT_INTERVAL

    def __init__(self, rate: float, host: Host) -> None:
        if os.uname().machine != abi.MACHINE:
            raise OSError(errno.ENOSYS, f"not supported on {os.uname().machine}")
        super().__init__(
            rate, host._replace(includes_kernel=perf_events.may_sample_kernel())
        )
        self._rings, size = _open_rings()
        self._stack_bytes = min(size // _SAMPLES_IN_RING, _LARGEST_COPY)
        self.processes: dict[int, _Process] = {}
        self._round = 0
        self.descriptors = [ring.descriptor for ring in self._rings]

    def expect_child(self) -> None:
        self._add_clocks(0, self._rings)

    def attach(self, pid: int, rank: int | None, is_starting: bool = False) -> None:
        threads, cpus = procfs.numbered(f"/proc/{pid}/task"), set()
        for tid in threads:
            with suppress(ProcessLookupError):
                cpus |= os.sched_getaffinity(tid)
        # A descriptor for each thread and processor would be too many on a large host.
        rings = [each for each in self._rings if is_starting or each.cpu in cpus]
        for tid in threads:
            with suppress(ProcessLookupError):
                self._add_clocks(tid, rings)
        self._begin(pid, rank, self._mappings_now(pid)).threads.update(threads)

    def collect(self) -> None:
        self._round += 1
        self.interval = min(2 * self.interval, _LONG_INTERVAL)
        now = time.monotonic_ns()
        records: list[Any] = [x for ring in self._rings for x in ring.take(now)]
        records.sort(key=itemgetter(0))
        for _, kind, pid, tid, contents in records:
            if kind == SAMPLE and contents:
                self._add_sample(pid, tid, *contents)
            elif kind == MMAP2:
                process = self._process(pid)
                if process.space.update(contents):
                    process.forget()
            elif kind == FORK:
                self._fork(pid, tid, contents)
            elif kind == COMM and contents:
                self._execute(pid)
            elif kind == EXIT:
                self._exit(pid, tid)
            elif kind == LOST:
                self._lose(contents)

    def stop(self) -> None:
        try:
            self.collect()
            counted = sum(ring.losses() for ring in self._rings)
            self.host = self.host._replace(lost=max(self.host.lost, counted))
            for pid in list(self.processes):
                self._end(pid)
        finally:
            while self._rings:
                self._rings.pop().close()

    def _add_clocks(self, tid: int, rings: list[Ring]) -> None:
        period = round(1e9 / self.capture.rate)
        for ring in rings:
            ring.add_clock(tid, period, self._stack_bytes, self.host.includes_kernel)

    def _mappings_now(self, pid: int) -> list[Mapping]:
        return ProcessSpace(pid, self.modules).mappings()

    def _process(self, pid: int) -> _Process:
        return self.processes.get(pid) or self._begin(
            pid, rank_of(pid, None), self._mappings_now(pid)
        )

    def _begin(self, pid: int, rank: int | None, mapped: Iterable[Mapping]) -> _Process:
        self._end(pid)
        self.enrol(rank)
        self.interval = _SHORT_INTERVAL
        process = self.processes[pid] = _Process(pid, rank, self.modules, mapped)
        return process

    def _end(self, pid: int) -> None:
        if process := self.processes.pop(pid, None):
            for tid, stacks in process.deep_stacks.items():
                self._add_paths(process, tid == pid, stacks.give_up())

    def _fork(self, pid: int, tid: int, parent_pid: int) -> None:
        parent = self._process(parent_pid)
        if pid == parent_pid:
            parent.threads.add(tid)
        else:
            self._begin(pid, parent.rank, parent.space.mappings())

    def _execute(self, pid: int) -> None:
        inherited = self.processes[pid].rank if pid in self.processes else NO_RANK
        self._begin(pid, rank_of(pid, inherited), ())

    def _exit(self, pid: int, tid: int) -> None:
        if process := self.processes.get(pid):
            if stacks := process.deep_stacks.pop(tid, None):
                self._add_paths(process, tid == pid, stacks.give_up())
            process.threads.discard(tid)
            if not process.threads:
                self._end(pid)

    def _lose(self, records: int) -> None:
        """Mappings may be among the lost records, so read them all afresh."""
        self.host = self.host._replace(lost=self.host.lost + records)
        for pid, process in self.processes.items():
            known = set(process.space.mappings())
            for mapping in set(self._mappings_now(pid)) - known:
                process.space.add(mapping)
            process.forget()

    def _add_sample(self, pid: int, tid: int, registers: bytes, stack: bytes) -> None:
        process = self._process(pid)
        if process.rank is None:
            return
        sites, complete = process.unwinder.call_path(registers, stack)
        if complete or is_loaders_start(sites[-1]):
            counter = self.capture.counter(process.rank, tid == pid)
            counter[self._complete_node(process, sites)] += 1
        elif process.space.mappings():  # Otherwise it is half-way through an exec.
            self.interval = _SHORT_INTERVAL
            stacks = process.deep_stacks.setdefault(tid, DeepStacks(process.unwinder))
            paths = stacks.extend(registers, stack, self._round)
            self._add_paths(process, tid == pid, paths)

    def _complete_node(self, process: _Process, sites: list[Site]) -> int:
        """Do as ``node_of``, from caches: most samples differ only in their leaf."""
        leaf, callers = sites[0], tuple(sites[1:])
        parent = process.callers.get(callers)
        if parent is None:
            if process.cached_frames > _MOST_CACHED_FRAMES:
                process.forget()
            process.cached_frames += len(callers)
            parent = process.callers[callers] = self.callers_node(callers, True)
        code = process.code.get(leaf)
        if code is None:
            code = process.code[leaf] = self.code_number(leaf)
        return self.capture.nodes.number((parent, code))

    def _add_paths(
        self, process: _Process, is_main: bool, paths: Iterable[tuple[Path, bool]]
    ) -> None:
        for path, complete in paths:
            assert process.rank is not None
            counter = self.capture.counter(process.rank, is_main)
            counter[self.node_of(path, complete)] += 1


def _open_rings() -> tuple[list[Ring], int]:
    """Return a ring for each processor, as large as is allowed, and their size."""
    online = procfs.read("/sys/devices/system/cpu/online").decode()
    cpus = list(RankSet.parse(online) or range(os.cpu_count() or 1))
    sizes = [size for size in _RING_SIZES if size * len(cpus) <= _ALL_RINGS]
    for size in sizes:
        rings: list[Ring] = []
        try:
            rings.extend(Ring(cpu, size) for cpu in cpus)
        except OSError as error:
            for ring in rings:
                ring.close()
            if error.errno not in (errno.EPERM, errno.ENOMEM) or size == sizes[-1]:
                raise
        else:
            return rings, size
    raise OSError(errno.ENOMEM, "there are too many processors")
