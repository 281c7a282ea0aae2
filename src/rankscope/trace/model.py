"""A trace in memory, whichever file it came from."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rankscope.trace.collective import Collective
from rankscope.trace.program import Program

MAX_TRACE_RANKS = 1 << 20


class Site(NamedTuple):
    """Where an action comes from: a line of a text trace, or a call in a program."""

    file: str | None
    line: int | None
    function: str | None = None
    call: str | None = None  # as the standard names it, where the kind does not say
    module: str | None = None
    address: int | None = None  # of the call instruction, as the module was linked

    def __str__(self) -> str:
        if self.file is not None:
            return f"{self.file}:{self.line}"
        if self.module is not None and self.address is not None:
            place = f"{self.module.rpartition('/')[2]}+{self.address:#x}"
            return f"{place} in {self.function}" if self.function else place
        return "an unknown place"


class Trace(NamedTuple):
    """The programs of all ranks, and the tables that their actions index."""

    programs: list[Program]
    collectives: list[Collective]
    communicators: list[Sequence[int]]
    """The world ranks of each communicator's members, in order. The world is first."""
    locate: Callable[[int, int], Site]
    """Finds the site of an action, given its rank and its ``site`` field."""
    remarks: Sequence[str] = ()
    """The text of the lines that have no effect, such as ``init``."""
    warnings: Sequence[str] = ()
    """What the trace lacks or leaves out. Every result repeats these."""
    is_timed: bool = False
    """Whether computation is in seconds on the recorded machine, and not in flops."""
    measured_time: float | None = None
    """How long the recorded run took, from the end of MPI_Init to MPI_Finalize."""
    is_cut: bool = False
    """Whether some programs stop early. Its replay ends where the ranks get stuck."""
    line_count: int | None = None
    """In a text trace, where one line can make several actions."""

    @property
    def size(self) -> int:
        return len(self.programs)

    @property
    def action_count(self) -> int:
        return self.line_count or sum(map(len, self.programs))
