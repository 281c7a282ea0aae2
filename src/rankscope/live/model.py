"""The stacks of a job, merged into classes of ranks that are at the same place."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from rankscope.live.problems import Problem
from rankscope.ranks import RankSet

MAIN_THREAD = 0
STUCK, MOVING = "stuck", "moving"
SIGNAL_FRAME = "<signal handler called>"


class Frame(NamedTuple):
    """A place in a function. Whatever is unknown is ``None``."""

    function: str | None
    file: str | None = None
    line: int | None = None
    module: str | None = None
    inlined: bool = False
    offset: int | None = None
    """If the function has no name, the address within the module, as for addr2line."""
    entry: int | None = None
    """If the function has no name, where in the module it starts."""

    def without_line(self) -> Frame:
        offset = self.offset if self.entry is None else self.entry
        return self._replace(line=None, offset=offset)


class Variable(NamedTuple):
    frame: int
    """An index into the frames of its class."""
    is_argument: bool
    type: str
    name: str
    values: dict[str, RankSet]


class StackClass(NamedTuple):
    """Threads that have the same stack, and the ranks that have such a thread."""

    ranks: RankSet
    frames: tuple[Frame, ...]
    """Outermost first."""
    complete: bool = True
    """False if the outer frames could not be unwound."""
    motion: str | None = None
    """``STUCK`` or ``MOVING``, if several samples were taken."""
    thread: int | None = MAIN_THREAD
    """Its place in order of creation, or ``None`` if several places were merged."""
    idle: bool = False
    """Whether this is a runtime's helper thread, with none of the user's code."""
    repeats: int = 1
    """How many such threads each of the ranks has."""
    variables: tuple[Variable, ...] = ()


class Stacks(NamedTuple):
    job: str
    size: int
    classes: list[StackClass]
    """Those of main threads, by lowest rank."""
    threads: list[StackClass]
    """Those of all other threads."""
    problems: list[Problem]
    """Who is missing and why, and what else a reader should know."""
    samples: int = 1

    @property
    def missing(self) -> RankSet:
        """The ranks that were asked for, but are in no class."""
        missing = RankSet()
        for problem in self.problems:
            missing |= problem.ranks
        for each in self.classes:
            missing -= each.ranks
        return missing

    def of_ranks(self, ranks: RankSet) -> Stacks:
        def narrowed(each: StackClass) -> StackClass:
            variables = (
                variable._replace(
                    values={
                        x: on & ranks for x, on in variable.values.items() if on & ranks
                    }
                )
                for variable in each.variables
            )
            kept = tuple(variable for variable in variables if variable.values)
            return each._replace(ranks=each.ranks & ranks, variables=kept)

        problems = [
            problem._replace(ranks=problem.ranks & ranks)
            for problem in self.problems
            if not problem.ranks or problem.ranks & ranks
        ]
        return self._changed(narrowed)._replace(problems=problems)

    def by_function(self) -> Stacks:
        """Merge the classes that differ only in their lines."""
        return self._changed(
            lambda each: each._replace(
                frames=tuple(map(Frame.without_line, each.frames))
            )
        )

    def _changed(self, change: Callable[[StackClass], StackClass]) -> Stacks:
        return self._replace(
            classes=united(map(change, self.classes)),
            threads=united(map(change, self.threads)),
        )


def united(classes: Iterable[StackClass]) -> list[StackClass]:
    """Merge equal classes, and put them in order of their lowest rank."""
    merged: dict[StackClass, StackClass] = {}
    for each in classes:
        key = each._replace(ranks=RankSet(), variables=())
        if known := merged.get(key):
            variables = united_variables(known.variables + each.variables)
            each = each._replace(ranks=known.ranks | each.ranks, variables=variables)
        if each.ranks:
            merged[key] = each
    return sorted(merged.values(), key=lambda each: each.ranks.lowest)


def united_variables(variables: Iterable[Variable]) -> tuple[Variable, ...]:
    merged: dict[tuple[int, bool, str, str], dict[str, RankSet]] = {}
    for variable in variables:
        values = merged.setdefault(variable[:4], {})
        for value, ranks in variable.values.items():
            values[value] = values.get(value, ranks) | ranks
    return tuple(Variable(*key, values) for key, values in merged.items())
