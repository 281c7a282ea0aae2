"""Find a thread that may yet call MPI, while another of its rank is blocked in it.

A thread cannot if it only waits for its siblings: in ``pthread_join``, or in one call
to OpenMP for as long as it is watched.
"""

from collections.abc import Iterable

from rankscope.binary.arguments import CallChain, Code
from rankscope.binary.unwind import MachineFrame
from rankscope.live import libraries
from rankscope.live.snapshot import ProcessSnapshot, ThreadSnapshot
from rankscope.live.why.returns import Tripwire

_OPENMP = ("libgomp", "libomp", "libiomp")


def _module(frame: MachineFrame) -> str:
    return frame.site.module.name if frame.site.module else ""


class Siblings:
    """The threads of a rank that run the user's code, and are in no MPI call."""

    def __init__(self, code: Code) -> None:
        self.free: ThreadSnapshot | None = None
        """The last one that was seen to do anything but wait for the others."""
        self._code = code
        self._waits: dict[int, tuple[int, Tripwire]] = {}

    def close(self) -> None:
        for _, tripwire in self._waits.values():
            tripwire.close()

    def sample(
        self, process: ProcessSnapshot, threads: Iterable[ThreadSnapshot]
    ) -> None:
        free = (each for each in threads if not self._only_waits(process, each))
        self.free = next(free, self.free)

    def _only_waits(self, process: ProcessSnapshot, thread: ThreadSnapshot) -> bool:
        modules = list(map(_module, thread.frames))
        inner = next(
            (i for i, x in enumerate(modules) if not libraries.is_system(x)), 0
        )
        if not modules[inner].startswith(_OPENMP):
            chain = CallChain(self._code, process.space, thread.frames, thread.read)
            if not chain.arguments(inner, "pthread_join".__eq__):
                return False
        users = (x for x in thread.frames if not libraries.is_runtime(_module(x)))
        address = next(users, thread.frames[-1]).pc
        if thread.tid not in self._waits:
            self._waits[thread.tid] = address, Tripwire(thread.tid, address)
        first, tripwire = self._waits[thread.tid]
        return address == first and not tripwire.has_tripped
