"""What the two ways of sampling share: whose samples count, and where they go."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Protocol, Self

from rankscope.binary.address_space import Module, Modules
from rankscope.binary.elf import ElfFile
from rankscope.errors import UsageError
from rankscope.live import launchers, procfs
from rankscope.profile.capture import (
    COMPLETE,
    DEFAULT_RATE,
    METHODS,
    NO_RANK,
    PARTIAL,
    PERF_EVENT,
    PTRACE,
    Capture,
    Code,
    Host,
)
lazy from rankscope.binary.unwind import Site
lazy from rankscope.profile.perf_sampler import PerfSampler, refusal
lazy from rankscope.profile.ptrace_sampler import PtraceSampler

LOWEST_RATE, HIGHEST_RATE = 1, 10_000
_LOADERS_START = 64  # bytes of code
UNKNOWN_CODE = Code("[unknown]", "", 0)


def check_settings(rate: float, method: str | None) -> None:
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        remedy = f"Choose {LOWEST_RATE} to {HIGHEST_RATE:,} samples a second."
        raise UsageError(f"cannot sample at a rate of {rate:g}", remedy)
    if method not in (None, *METHODS):
        raise UsageError(f"unknown sampler {method!r}", f"Choose from {METHODS}.")


def stamp_of(elf: ElfFile) -> str:
    return elf.build_id or _size_and_date(elf)


def _size_and_date(elf: ElfFile) -> str:
    status = os.fstat(elf.descriptor)
    return f"{status.st_size}@{status.st_mtime_ns}"


def is_loaders_start(site: Site) -> bool:
    """Whether a process begins here. The loader has no unwind rule that says so."""
    module = site.module
    if module is None or module.elf is None or not module.name.startswith("ld-"):
        return False
    return bool(0 <= site.link_address - module.elf.entry < _LOADERS_START)


def rank_of(pid: int, inherited: int | None) -> int | None:
    """Return the rank that a process works for, or ``None`` if it is not to count.

    One that does not say, or has exited, keeps what it ``inherited``.
    """
    processes = procfs.Processes()
    process = processes[pid]
    identity = launchers.identify(process, processes)
    network = process.namespace("net")
    if not network or not process.arguments[0] or process.has_exited:
        return inherited
    # Hosts may be containers of one machine, and each then has its own sampler.
    if network != procfs.link("/proc/self/ns/net"):
        return None
    name = process.name
    if launchers.is_launcher(name) or launchers.is_daemon(name) or name == "srun":
        return None
    if identity:
        return identity.rank
    return NO_RANK if inherited is None else inherited


class Followed(Protocol):
    """A process. If ``rank`` is ``None``, it is followed only for its children."""

    rank: int | None


class Sampler(ABC):
    """Samples processes of this host. Use it as a context manager.

    Call ``collect`` whenever one of ``descriptors`` is readable, and at least every
    ``interval`` seconds. Files stay open to the end, so a rebuild cannot mislead.
    """

    interval: float
    processes: Mapping[int, Followed]
    descriptors: Sequence[int] = ()

    def __init__(self, rate: float, host: Host) -> None:
        self.capture = Capture(rate)
        self.host = host
        self.modules = Modules()
        self._stamps: dict[Module, str] = {}
        self._written: dict[Module, str] = {}
        self._began, self._cpu_before = time.monotonic(), time.process_time()

    @abstractmethod
    def expect_child(self) -> None:
        """Sample, from their start, the programs that this thread starts from now."""

    @abstractmethod
    def attach(self, pid: int, rank: int | None, is_starting: bool = False) -> None:
        """Sample a process, and those that it starts from now on.

        Raises ``OSError`` if that is refused.
        """

    @abstractmethod
    def collect(self) -> None:
        """Add the samples that are due to the capture."""

    @abstractmethod
    def stop(self) -> None:
        """Collect what is left, and let the processes go."""

    def covers(self, pid: int) -> bool:
        """Whether a process is being sampled, as of the last ``collect``."""
        return pid in self.processes

    def identify(self, pid: int) -> None:
        """Ask again for a process's rank, which it could not tell during its exec."""
        process = self.processes[pid]
        process.rank = rank_of(pid, process.rank)
        self.enrol(process.rank)

    def enrol(self, rank: int | None) -> None:
        """Have a rank in the capture, even if it never runs for long enough."""
        if rank is not None:
            self.capture.counter(rank, True)

    def summary(self) -> Capture:
        """Return the capture, with its host's figures brought up to date."""
        self.capture.hosts = [
            self.host._replace(
                seconds=round(time.monotonic() - self._began, 3),
                sampler_seconds=round(time.process_time() - self._cpu_before, 4),
            )
        ]
        return self.capture

    def open_files(self) -> dict[tuple[str, str], Module]:
        """Return the files that had samples, but for any overwritten in place since."""
        return {
            (module.path, self._stamps[module]): module
            for module, written in self._written.items()
            if module.elf and _size_and_date(module.elf) == written
        }

    def code_number(self, site: Site) -> int:
        module = site.module
        if module is None or not (module.elf or os.path.isabs(module.path)):
            return self.capture.code.number(UNKNOWN_CODE)
        stamp = self._stamps.get(module)
        if stamp is None:
            stamp = self._stamps[module] = stamp_of(module.elf) if module.elf else ""
            if module.elf:
                self._written[module] = _size_and_date(module.elf)
        return self.capture.code.number(Code(module.path, stamp, site.link_address))

    def callers_node(self, callers: Sequence[Site], complete: bool) -> int:
        """Return the node of some frames, which come innermost first."""
        numbers = {site: self.code_number(site) for site in set(callers)}
        path = map(numbers.__getitem__, reversed(callers))
        return self.capture.add_path(COMPLETE if complete else PARTIAL, path)

    def node_of(self, sites: Sequence[Site], complete: bool) -> int:
        callers = self.callers_node(sites[1:], complete)
        return self.capture.nodes.number((callers, self.code_number(sites[0])))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.stop()
        finally:
            self.modules.__exit__()


def open_sampler(rate: float = DEFAULT_RATE, method: str | None = None) -> Sampler:
    """Return a sampler that uses ``method``: by default perf_event, or else ptrace."""
    check_settings(rate, method)
    name, cause = os.uname().nodename, ""
    if method != PTRACE:
        try:
            return PerfSampler(rate, Host(name, PERF_EVENT))
        except OSError as error:
            if method == PERF_EVENT:
                raise refusal(error) from None
            cause = refusal(error).cause
    return PtraceSampler(rate, Host(name, PTRACE, refusal=cause))
