"""Tell a thread that is stuck from one that keeps coming back to the same place.

Equal stacks prove little: a healthy rank may be in the same ``MPI_Allreduce`` at every
sample. But then its loop counter differs, and that is in a register or on the stack.
"""

from rankscope.binary import abi_x86_64 as abi
from rankscope.binary.unwind import MachineFrame
from rankscope.live import libraries
from rankscope.live.mpi_calls import CallFinder
from rankscope.live.snapshot import ThreadSnapshot

_MOST_BYTES = 1 << 16


def _users_frames(thread: ThreadSnapshot, calls: CallFinder) -> list[MachineFrame]:
    """Return the frames from the one that called MPI or the system outward."""
    call = calls.find(thread.frames)
    frames = thread.frames[call.frame + 1 if call else 0 :]
    for index, frame in enumerate(frames):
        if not (frame.site.module and libraries.is_runtime(frame.site.module.name)):
            return frames[index:]
    return []


def outline(thread: ThreadSnapshot, calls: CallFinder) -> list[int]:
    """Return where the user's part of a thread is."""
    return [frame.pc for frame in _users_frames(thread, calls)]


def fingerprint(thread: ThreadSnapshot, calls: CallFinder) -> int:
    """Hash the user's part of a thread: its frames, registers and stack memory."""
    if not (frames := _users_frames(thread, calls)):
        return 0
    registers = tuple(map(frames[0].register, range(abi.PROGRAM_COUNTER)))
    start = frames[0].register(abi.STACK_POINTER) or 0
    size = (frames[-1].register(abi.STACK_POINTER) or 0) - start
    memory = thread.read(start, min(size, _MOST_BYTES)) if size > 0 else b""
    return hash((tuple(frame.pc for frame in frames), registers, memory))
