"""What unwinding and stopping a thread need to know of x86-64.

Registers go by their DWARF numbers (System V psABI, figure 3.36). A *layout* says
where each of them lies in an array of 64-bit words that the kernel filled.
"""

import re
import struct
from collections.abc import Iterator

MACHINE = "x86_64"
# rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15 rip
FRAME_POINTER, STACK_POINTER, PROGRAM_COUNTER = 6, 7, 16
PRESERVED = (3, 6, 12, 13, 14, 15)
RED_ZONE = 128

# struct user_regs_struct, which ptrace and core files use.
PTRACE_LAYOUT = (10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16)
PTRACE_WORDS = 27
SYSCALL_RESULT_WORD, SYSCALL_NUMBER_WORD, THREAD_POINTER_WORD = 10, 15, 21

# perf_event_attr.sample_regs_user, and the order of the registers that it gives.
PERF_MASK = 0xFF01FF
PERF_LAYOUT = (0, 3, 2, 1, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16, 8)

# The calls that signal(7) lists as failing with EINTR after a mere stop: reads, writes
# and accepts on sockets with a timeout, semop, sigtimedwait, io_getevents and epoll.
UNRESTARTED_SYSCALLS = frozenset(
    (0, 1, 19, 20, 43, 44, 45, 46, 47, 288, 299, 307, 65, 220, 128, 208, 232, 281, 441)
)

LONGEST_CALL = 7
LONGEST_STUB = 11
_ENDBR64, _BND = b"\xf3\x0f\x1e\xfa", b"\xf2"
# E8 and a displacement, or FF /2 with each length of operand.
_CALL = (
    rb"(?:\xe8.{4}|\xff(?:[\x10-\x13\x16\x17\xd0-\xd7]|[\x14\x50-\x53\x55-\x57]."
    rb"|\x54..|[\x15\x90-\x93\x95-\x97].{4}|[\x14\x94].{5}))\Z"
)


def _relative(code: bytes, at: int, address: int) -> int:
    """Follow the displacement at ``code[at]``, which ends its instruction."""
    return address + at + 4 + int(struct.unpack_from("<i", code, at)[0])


def call_target(code: bytes, return_address: int) -> tuple[int, bool] | None:
    """Return where the call that ends ``code`` goes, and whether that is a GOT slot."""
    direct = code[-5:-4] == b"\xe8"
    if not direct and code[-6:-4] != b"\xff\x15":
        return None
    return _relative(code[-4:], 0, return_address - 4), not direct


def ends_with_call(code: bytes) -> bool:
    return bool(re.search(_CALL, code, re.DOTALL))


def stub_slot(code: bytes, address: int) -> int | None:
    """Return the GOT slot that the code jumps through at once, as a PLT stub does."""
    jump = code.removeprefix(_ENDBR64).removeprefix(_BND)
    if len(jump) < 6 or jump[:2] != b"\xff\x25":
        return None
    return _relative(code, len(code) - len(jump) + 2, address)


def possible_jumps(code: bytes, address: int) -> Iterator[tuple[int, int, bool]]:
    """Yield the address and target of all that reads as a far jump, as ``call_target``.

    Bytes are not decoded in order, so believe only a target that is exactly a stub.
    """
    for at in range(len(code) - 4):
        if code[at] == 0xE9:
            yield address + at, _relative(code, at + 1, address), False
        elif code[at : at + 2] == b"\xff\x25" and at + 6 <= len(code):
            yield address + at, _relative(code, at + 2, address), True
