"""Sample with timed snapshots, where perf_event is refused.

A snapshot costs far more than a perf_event sample, so fewer are taken, and each counts
for the CPU time that its thread has used since the last. Threads that sleep are left
alone. Both samplers therefore measure the same thing.
"""

import os
import random
import threading
import time

from rankscope.live import procfs
from rankscope.live.snapshot import EXITED, Snapshotter
from rankscope.profile.capture import NO_RANK, Host
from rankscope.profile.sampler import Sampler, is_loaders_start, rank_of

_SHORTEST_INTERVAL = 0.01
_LARGEST_SHARE = 0.1  # of one core, for the sampler itself


class _Process:
    def __init__(self, pid: int, rank: int | None) -> None:
        self.rank = rank
        self.program = procfs.link(f"/proc/{pid}/exe")
        self.counted: dict[int, float] = {}
        """By thread: the CPU time that samples account for, or that came before us."""


class PtraceSampler(Sampler):
    def __init__(self, rate: float, host: Host) -> None:
        super().__init__(rate, host)
        self._snapshotter = Snapshotter(self.modules)
        self.processes: dict[int, _Process] = {}
        self._parent_thread = ""
        self._earlier_children: set[int] = set()
        self._due = self._cost = 0.0
        self._jitter = random.Random()
        self.interval = 0.0

    def expect_child(self) -> None:
        self._parent_thread = f"/proc/self/task/{threading.get_native_id()}"
        self._earlier_children = _children(self._parent_thread)

    def attach(self, pid: int, rank: int | None, is_starting: bool = False) -> None:
        process = self._begin(pid, rank)
        for tid in procfs.numbered(f"/proc/{pid}/task"):
            process.counted[tid] = _cpu_seconds(pid, tid)

    def collect(self) -> None:
        if time.monotonic() >= self._due:
            before = time.process_time()
            self._sample(self._running_threads())
            self._cost += (time.process_time() - before - self._cost) / 16
            pause = max(
                1 / self.capture.rate, _SHORTEST_INTERVAL, self._cost / _LARGEST_SHARE
            )
            self._due = time.monotonic() + pause * self._jitter.uniform(0.8, 1.2)
        self.interval = max(self._due - time.monotonic(), 0)

    def stop(self) -> None:
        self.processes.clear()

    def _begin(self, pid: int, rank: int | None) -> _Process:
        self.enrol(rank)
        process = self.processes[pid] = _Process(pid, rank)
        return process

    def _running_threads(self) -> dict[int, list[int]]:
        """Follow forks, execs and exits, and return the threads that run, by pid."""
        if self._parent_thread:
            for pid in _children(self._parent_thread) - self._earlier_children:
                self._earlier_children.add(pid)
                if pid not in self.processes:
                    self._begin(pid, rank_of(pid, NO_RANK))
        running = {}
        pids = list(self.processes)
        for pid in pids:
            process = self.processes[pid]
            threads = procfs.numbered(f"/proc/{pid}/task")
            if not threads:
                del self.processes[pid]
                continue
            if procfs.link(f"/proc/{pid}/exe") not in (process.program, ""):
                self._begin(pid, rank_of(pid, process.rank)).counted = process.counted
                process = self.processes[pid]
            for tid in threads:
                for child in _children(f"/proc/{pid}/task/{tid}") - set(pids):
                    self._begin(child, rank_of(child, process.rank))
                    pids.append(child)
            if process.rank is not None:
                running[pid] = [tid for tid in threads if _is_running(tid)]
        return {pid: threads for pid, threads in running.items() if threads}

    def _sample(self, running: dict[int, list[int]]) -> None:
        for snapshot in self._snapshotter.take_threads(running) if running else ():
            pid, process = snapshot.pid, self.processes[snapshot.pid]
            assert process.rank is not None
            if snapshot.failure not in (None, EXITED):
                assert snapshot.failure
                cause, remedy = snapshot.failure
                self.capture.warn(f"samples are missing: {cause}\n{remedy}".strip())
            for thread in snapshot.threads:
                counted = process.counted.get(thread.tid, 0.0)
                due = _cpu_seconds(pid, thread.tid) - counted
                if (weight := int(due * self.capture.rate)) > 0:
                    process.counted[thread.tid] = counted + weight / self.capture.rate
                    sites = [frame.site for frame in thread.frames]
                    counter = self.capture.counter(process.rank, thread.tid == pid)
                    complete = thread.complete or is_loaders_start(sites[-1])
                    counter[self.node_of(sites, complete)] += weight


def _children(thread_folder: str) -> set[int]:
    return set(map(int, procfs.read(f"{thread_folder}/children").split()))


def _is_running(tid: int) -> bool:
    return procfs.Process(tid).state == "R"


def _cpu_seconds(pid: int, tid: int) -> float:
    thread = f"/proc/{pid}/task/{tid}"
    if nanoseconds := int(procfs.read(f"{thread}/schedstat").partition(b" ")[0] or 0):
        return nanoseconds / 1e9
    # Kernels without the scheduler's statistics count in ticks: utime and stime.
    ticks = procfs.read(f"{thread}/stat").rpartition(b")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
