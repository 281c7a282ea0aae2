"""Sort the ranks of one host, alive or dumped, into a ``HostTree``."""

from typing import NamedTuple

from rankscope.binary.unwind import MachineFrame
from rankscope.live import python_frames
from rankscope.live.frames import Describer, Span
from rankscope.live.host_tree import HostTree, ThreadStack, VariableKey
from rankscope.live.model import MAIN_THREAD
from rankscope.live.problems import Failure
from rankscope.live.python_frames import PythonStacks
from rankscope.live.snapshot import ProcessSnapshot, ThreadSnapshot
lazy from rankscope.binary import variables
lazy from rankscope.binary.variables import VariableReader

# In a deeper stack, only so many frames at either end show their variables.
_FRAMES_WITH_VARIABLES = 50


class StackOptions(NamedTuple):
    """What to collect."""

    cut_start: bool = True
    """Leave out the frames above ``main``, and above a thread's function."""
    cut_mpi: bool = True
    """Leave out the frames inside an MPI call."""
    arguments: bool = False
    locals: bool = False
    samples: int = 1
    """With more than one, each class is marked as stuck or moving."""
    interval: float = 0.1
    """Seconds between samples."""
    number_threads: bool = False
    """Merge only threads that have the same place in order of creation."""

    @property
    def variables(self) -> bool:
        return self.arguments or self.locals


class Classifier:
    def __init__(self, options: StackOptions) -> None:
        self.tree = HostTree()
        self.describer = Describer(options.cut_start, options.cut_mpi)
        self._options = options
        self._described: dict[object, tuple[bool, list[Span]]] = {}
        self._reader: VariableReader | None = None
        if options.variables:
            self._reader = variables.VariableReader()

    def add(
        self,
        rank: int,
        process: ProcessSnapshot,
        python: PythonStacks | Failure | None = None,
        motions: dict[int, str] | None = None,
    ) -> None:
        """Add a rank, given by thread id its Python frames and whether it has moved."""
        if isinstance(python, Failure):
            self.tree.note(rank, python)
            python = None
        if process.failure:
            self.tree.note(rank, process.failure)
        for cause, remedy in process.lost_threads:
            self.tree.note(rank, Failure(f"a thread is not shown: {cause}", remedy))
        threads = []
        for place, thread in enumerate(process.threads):
            idle, spans = self._describe(thread, place)
            if python and (calls := python.get(thread.tid)):
                spans = python_frames.merged(spans, calls)
            stack = ThreadStack(
                tuple([frame for span in spans for frame in span.frames]),
                thread.complete,
                motions.get(thread.tid) if motions and not idle else None,
                place if not place or self._options.number_threads else None,
                idle,
            )
            wanted = self._reader and not idle
            threads.append((stack, self._variables(thread, spans) if wanted else {}))
        self.tree.add(rank, threads)

    def _describe(self, thread: ThreadSnapshot, place: int) -> tuple[bool, list[Span]]:
        """Return whether a thread is idle, and its spans. Most threads are alike."""
        sites = [frame.site for frame in thread.frames]
        key = not place, thread.complete, *[(x.module, x.link_address) for x in sites]
        # With variables, spans must lead to this very thread's frames.
        if key not in self._described or self._reader:
            idle = place != MAIN_THREAD and self.describer.is_idle(thread)
            self._described[key] = idle, self.describer.spans(thread, idle)
        return self._described[key]

    def _variables(
        self, thread: ThreadSnapshot, spans: list[Span]
    ) -> dict[VariableKey, str]:
        found: dict[VariableKey, str] = {}
        end = 0
        for place, span in enumerate(spans):
            end += len(span.frames)
            if _FRAMES_WITH_VARIABLES <= place < len(spans) - _FRAMES_WITH_VARIABLES:
                continue
            # Innermost first, as a span may have lost its outermost frame.
            levels = zip(
                range(len(span.frames)), self._levels(thread, span), strict=False
            )
            for depth, level in levels:
                for is_argument, type_name, name, value in level:
                    if self._options.arguments if is_argument else self._options.locals:
                        found[end - 1 - depth, is_argument, type_name, name] = value
        return found

    def _levels(
        self, thread: ThreadSnapshot, span: Span
    ) -> list[list[tuple[bool, str, str, str]]]:
        if span.source is None or self._reader is None:
            return []
        if not isinstance(span.source, MachineFrame):
            return [python_frames.variables(span.source)]
        index = thread.frames.index(span.source)
        levels = self._reader.variables(thread.frames, index, thread.read)
        return [list(level) for level in reversed(levels)]
