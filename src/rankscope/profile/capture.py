"""What sampling leaves: merged call paths, their counts, and what the code was.

Paths are a tree of code addresses, so their size follows the code and not the length
of the run. A capture needs neither the binaries nor the sources to be read.
"""

from collections import Counter
from collections.abc import Hashable, Iterable
from itertools import groupby
from typing import NamedTuple

PROCEDURE, LOOP, INLINE, STATEMENT = KINDS = "procedure", "loop", "inline", "statement"
PERF_EVENT, PTRACE = METHODS = "perf_event", "ptrace"
# A prime, so that samples do not keep step with a timer or with a program's own clock.
DEFAULT_RATE = 199.0
DEFAULT_SECONDS = 3.0  # for which a running job is sampled

# The parents of the outermost frames.
COMPLETE, PARTIAL = -1, -2
# A launcher's helper, or a program that no MPI launcher has started.
NO_RANK = -1


class Code(NamedTuple):
    """A link-time address. In a caller it lies within the call instruction."""

    module: str
    stamp: str
    """Tells builds apart: the build-id or, failing that, the size and the date."""
    address: int


class Scope(NamedTuple):
    """A procedure, a loop, an inlined function or a statement.

    A loop and a statement have the ``name`` of the function whose text they are in.
    An inlined function has its own ``file`` and ``line``, not those of its call.
    """

    kind: str
    name: str
    file: str | None
    line: int | None
    module: str
    offset: int | None = None
    """For a loop that has no line: how far into its procedure it begins."""


class Place(NamedTuple):
    """What an address belongs to."""

    scopes: tuple[Scope, ...]
    """From the procedure inward. Each inlined function follows its call's statement."""
    vector_bits: tuple[int, ...] = ()
    """For each loop among them: 0 if it is scalar, 1 if of unknown width."""


class Source(NamedTuple):
    """The lines of a file that lie near samples."""

    lines: dict[int, str]
    is_newer: bool
    """Whether it was saved after the binary was built, and so may not match it."""


class Host(NamedTuple):
    """How the samples of one host were taken."""

    name: str
    method: str
    seconds: float = 0.0
    sampler_seconds: float = 0.0
    """The CPU time of the sampler itself."""
    includes_kernel: bool = True
    lost: int = 0
    refusal: str = ""
    """Why perf_event was not used."""


class Threads(NamedTuple):
    """The main thread of a rank, or all its others."""

    rank: int
    is_main: bool


class Table[Key: Hashable]:
    """Numbers distinct values in the order in which they come."""

    def __init__(self) -> None:
        self.values: list[Key] = []
        self._numbers: dict[Key, int] = {}

    def number(self, value: Key) -> int:
        number = self._numbers.get(value)
        if number is None:
            number = self._numbers[value] = len(self.values)
            self.values.append(value)
        return number


class Capture:
    """The samples of any number of hosts, each worth ``1 / rate`` seconds of CPU."""

    def __init__(self, rate: float) -> None:
        self.rate = rate
        self.command = ""
        self.hosts: list[Host] = []
        self.warnings: list[str] = []
        self.code: Table[Code] = Table()
        self.nodes: Table[tuple[int, int]] = Table()
        """Each is its parent's number and its code's."""
        self.counts: dict[Threads, Counter[int]] = {}
        """By the node that was running. A rank with no samples is here, but empty."""
        self.places: dict[int, Place] = {}
        """By the number of the code."""
        self.calls: dict[int, str] = {}
        """The nodes at which paths enter MPI, with the name of the call if known."""
        self.sources: dict[str, Source] = {}

    def counter(self, rank: int, is_main: bool) -> Counter[int]:
        threads = Threads(rank, is_main)
        if threads not in self.counts:
            self.counts[threads] = Counter()
        return self.counts[threads]

    def add_path(self, root: int, path: Iterable[int]) -> int:
        """Return the node of a path of code, given from the outermost frame inward."""
        node = root
        for code in folded(path):
            node = self.nodes.number((node, code))
        return node

    def lineage(self, node: int) -> tuple[list[int], bool]:
        """Return the nodes down to a node, and whether its stack is complete."""
        nodes = []
        while node >= 0:
            nodes.append(node)
            node = self.nodes.values[node][0]
        return nodes[::-1], node == COMPLETE

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def merge(self, other: Capture) -> None:
        code = [self.code.number(each) for each in other.code.values]
        nodes: list[int] = []
        for parent, number in other.nodes.values:
            above = nodes[parent] if parent >= 0 else parent
            nodes.append(self.nodes.number((above, code[number])))
        for threads, counts in other.counts.items():
            self.counter(*threads).update({nodes[x]: n for x, n in counts.items()})
        self.places |= {code[number]: place for number, place in other.places.items()}
        self.calls |= {nodes[node]: name for node, name in other.calls.items()}
        for file, source in other.sources.items():
            self.sources.setdefault(file, source).lines.update(source.lines)
        self.hosts += other.hosts
        for warning in other.warnings:
            self.warn(warning)


def folded[Key: Hashable](path: Iterable[Key]) -> list[Key]:
    """Drop each round of a recursion that adds no call site to the path.

    All the sites remain, and each still follows one that really called it. Without
    this, a function that calls itself in two places would have a path for each sample.
    """
    sites = [site for site, _ in groupby(path)]
    if len(set(sites)) == len(sites):
        return sites
    kept: list[Key] = []
    seen: set[Key] = set()
    # The sites since the last new one. A cycle among these can be cut at no loss.
    recent: list[Key] = []
    for site in sites:
        if site not in seen:
            seen.add(site)
            kept += recent
            recent = [site]
        elif site in recent:
            del recent[recent.index(site) + 1 :]
        else:
            recent.append(site)
    return kept + recent


def unnamed_place(module: str) -> Place:
    """Return the one procedure that stands for all of a module's nameless code."""
    name = module if module.startswith("[") else f"[{module}]"
    return Place((Scope(PROCEDURE, name, None, None, module),))
