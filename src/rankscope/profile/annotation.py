"""Source lines with their costs, from the text that the profile has kept."""

from collections.abc import Iterator
from typing import NamedTuple

from rankscope.errors import InputError, suggest
from rankscope.profile import costs
from rankscope.profile.call_paths import CallPath
from rankscope.profile.capture import LOOP, STATEMENT, Source
from rankscope.profile.costs import Row
from rankscope.profile.model import Profile


class Line(NamedTuple):
    number: int
    text: str | None
    """``None`` if the file could not be read when the samples were taken."""
    inclusive: float
    """With the calls that the line makes, inlined or not."""
    exclusive: float
    loop: Row | None
    """The costliest loop that begins here."""


class AnnotatedFile(NamedTuple):
    file: str
    inclusive: float
    exclusive: float
    is_newer: bool
    """Whether it was saved after the binary was built, and so may not match it."""
    lines: list[Line]
    """In order, with gaps where no sample is near."""


def is_same_file(path: str | None, name: str) -> bool:
    """Whether ``name`` is a path, or its last parts."""
    return path is not None and f"/{path}".endswith(f"/{name.removeprefix('./')}")


def annotate(profile: Profile, file: str | None = None) -> list[AnnotatedFile]:
    """Return the files that have samples, the costliest first, or those of one name."""

    def statements(path: CallPath, first: int = 0) -> Iterator[tuple[str, int]]:
        for scope in map(profile.scopes.__getitem__, path.scopes[first:]):
            if scope.kind == STATEMENT and scope.file and scope.line:
                yield scope.file, scope.line

    inclusive = profile.tallies(statements)
    exclusive = profile.tallies(lambda path: statements(path, -1))
    whole = profile.tallies(lambda path: [name for name, _ in statements(path)])
    by_cost = sorted(profile.flat(LOOP), key=lambda row: row.inclusive)
    loops = {(row.file, row.line): row for row in by_cost}
    numbers: dict[str | None, set[int]] = {}
    for name, number in [*inclusive, *loops]:
        numbers.setdefault(name, set()).add(number or 0)
    fraction, files = profile.scale.fraction, []
    for name in whole:
        if file is None or is_same_file(name, file):
            source = profile.capture.sources.get(name, Source({}, False))
            lines = [
                Line(
                    number,
                    source.lines.get(number),
                    fraction(inclusive[name, number]),
                    fraction(exclusive[name, number]),
                    loops.get((name, number)),
                )
                for number in sorted((numbers[name] | source.lines.keys()) - {0})
            ]
            own = sum(costs.total(exclusive[name, each]) for each in numbers[name])
            shares = fraction(whole[name]), fraction(own)
            files.append(AnnotatedFile(name, *shares, source.is_newer, lines))
    if file is not None and not files:
        names = sorted({name.rpartition("/")[2] for name in whole})
        remedy = suggest(file, names) if names else "Compile the program with -g."
        raise InputError(f"no samples are in a file {file!r}", remedy)
    return sorted(files, key=lambda each: (-each.exclusive, -each.inclusive, each.file))
