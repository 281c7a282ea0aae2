"""Turn a thread's machine frames into the frames that a person wants to see.

The C library's start-up frames go. So do MPI's inner frames, which change from one
poll to the next, but not a signal handler or a callback that runs beneath them.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from rankscope.binary.address_space import Module
from rankscope.binary.signatures import without_signature
from rankscope.binary.unwind import MachineFrame, Site
from rankscope.errors import InputError
from rankscope.live import libraries
from rankscope.live.model import SIGNAL_FRAME, Frame
from rankscope.live.mpi_calls import CallFinder, MpiCall
from rankscope.live.snapshot import ThreadSnapshot
lazy from rankscope.binary.ehframe import frame_entries

_START = ("_start", "__libc_start", "start_thread", "clone", "__clone", "thread_start")
_FORTRAN = (".f", ".f90", ".f95", ".f03", ".f08", ".for", ".ftn")


class Span(NamedTuple):
    """The frames of the source, outermost first, that one machine frame stands for."""

    frames: tuple[Frame, ...]
    source: object = None
    """The ``MachineFrame`` that has their variables, if one does, or Python's own."""
    module: Module | None = None


class Describer:
    """Describes any number of threads, looking each address up once."""

    def __init__(self, cut_start: bool = True, cut_mpi: bool = True) -> None:
        self.calls = CallFinder()
        self._cut_start = cut_start
        self._cut_mpi = cut_mpi
        self._known: dict[tuple[Module | None, int, bool], tuple[Frame, ...]] = {}
        self._extents: dict[Module, list[tuple[int, int]]] = {}

    def is_idle(self, thread: ThreadSnapshot) -> bool:
        """Whether a thread belongs to a runtime, and runs none of the user's code."""
        names = [x.site.module.name if x.site.module else "" for x in thread.frames]
        if not (thread.complete and libraries.is_helper_thread(names)):
            return False
        # The user's function may have left by a tail call into MPI.
        inside = any(map(libraries.is_mpi_proper, names))
        return not (inside and (call := self.calls.find(thread.frames)) and call.name)

    def spans(self, thread: ThreadSnapshot, idle: bool = False) -> list[Span]:
        """Return what to show of a thread, outermost first."""
        frames = thread.frames
        end = len(frames) - (self._start_frames(thread) if self._cut_start else 0)
        spans: list[Span] = []
        while end:
            call = self.calls.find(frames, end) if self._cut_mpi and not idle else None
            for frame in reversed(frames[call.frame + 1 if call else 0 : end]):
                site = frame.site
                found = self._frames_at(site.module, site.link_address, not idle)
                if site.is_signal_frame:
                    found = (Frame(SIGNAL_FRAME, module=found[0].module),)
                spans.append(Span(found, frame, site.module))
            if call is None:
                break
            while (
                spans and (last := spans[-1].module) and libraries.is_mpi4py(last.path)
            ):
                spans.pop()
            spans += self._call_spans(frames, call)
            end = _resumption(frames, call.frame)
        if self._cut_start and spans and _is_fortran_wrapper(spans):
            spans[0] = spans[0]._replace(frames=spans[0].frames[1:])
        return spans

    def _start_frames(self, thread: ThreadSnapshot) -> int:
        """Count the outer frames that only lead to ``main`` or a thread's function."""
        count = 1 if thread.complete and len(thread.frames) > 1 else 0
        while 0 < count < min(3, len(thread.frames) - 1):
            site = thread.frames[-1 - count].site
            frame = self._frames_at(site.module, site.link_address, False)[0]
            unnamed = not frame.function and libraries.is_system(frame.module or "")
            if not unnamed and not (frame.function or "").startswith(_START):
                break
            count += 1
        return count

    def _call_spans(
        self, frames: Sequence[MachineFrame], call: MpiCall
    ) -> Iterator[Span]:
        for jump in call.tail_calls:
            module = frames[call.frame + 1].site.module
            erased = self._frames_at(module, jump, True)
            if erased[0].line and not (module and libraries.is_mpi4py(module.path)):
                yield Span(erased, None, module)
        site = frames[call.frame].site
        if call.name:
            module = site.module
            yield Span((Frame(call.name, module=module.name if module else None),))
        else:
            inner = self._frames_at(site.module, site.link_address, False)[0]
            if not inner.function and site.module:
                start = self._entry(site.module, site.link_address)
                inner = inner._replace(entry=start).without_line()
            yield Span((inner,))

    def _frames_at(
        self, module: Module | None, address: int, lines: bool
    ) -> tuple[Frame, ...]:
        key = module, address, lines
        found = self._known.get(key)
        if found is None:
            found = self._known[key] = self._look_up(module, address, lines)
        return found

    def _look_up(
        self, module: Module | None, address: int, lines: bool
    ) -> tuple[Frame, ...]:
        if module is None:
            return (Frame(None),)  # Its address would differ from rank to rank.
        frames = [Frame(None, module=module.name)]
        with suppress(InputError):  # A damaged file names nothing.
            frames = _symbolised(module, address, lines) or frames
        if not frames[0].function:
            entry = self._entry(module, address) if lines else None
            frames[0] = frames[0]._replace(offset=address, entry=entry)
        return tuple(frames)

    def _entry(self, module: Module, address: int) -> int | None:
        if module not in self._extents:
            self._extents[module] = []
            with suppress(InputError):
                entries = frame_entries(module.elf) if module.elf else []
                self._extents[module] = sorted(entry[:2] for entry in entries)
        extents = self._extents[module]
        index = bisect_right(extents, (address + 1, 0)) - 1
        return extents[index][0] if index >= 0 and address < extents[index][1] else None


def _symbolised(module: Module, address: int, lines: bool) -> list[Frame]:
    """Without ``lines``, leave DWARF shut: the C library's takes 0.1 s to inflate."""
    if not (symboliser := module.symboliser):
        return []
    if not lines:
        symbol = symboliser.symbols.function_at(address)
        name = _short(symboliser.function(address), symbol.name if symbol else None)
        return [Frame(name, module=module.name)]
    return [
        Frame(_short(function, link_name), file, line, module.name, inlined)
        for function, link_name, file, line, inlined in symboliser.frames(address)
    ]


def _short(function: str | None, link_name: str | None) -> str | None:
    mangled = link_name and link_name.startswith("_Z")
    return without_signature(function) if function and mangled else function


def _is_fortran_wrapper(spans: list[Span]) -> bool:
    """Whether the first frame is the ``main`` that a compiler put around a program."""
    first, *others = (frame for span in spans[:2] for frame in span.frames)
    if first.function != "main" or not others:
        return False
    return others[0].function == "MAIN__" or (first.file or "").lower().endswith(
        _FORTRAN
    )


def _resumption(frames: Sequence[MachineFrame], call: int) -> int:
    """Return how many frames beneath a call into MPI are the user's again."""
    callers = {frame.site.module for frame in frames[call + 1 :]}
    callers.discard(frames[call].site.module)
    for index in reversed(range(call)):
        site = frames[index].site
        if site.is_signal_frame or (site.module in callers and _is_users(site)):
            return index + 1
    return 0


def _is_users(site: Site) -> bool:
    return site.module is not None and not libraries.is_runtime(site.module.name)
