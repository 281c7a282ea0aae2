"""Which loops and MPI calls account for the difference between two profiles.

Regions divide the time without overlap, so their changes add up to the whole change.
Between two rank counts, what is compared is what ideal scaling would keep constant:
the time of all ranks together (strong scaling), or that of one rank (weak scaling).
"""

import math
import os
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

from rankscope.profile import costs
from rankscope.profile.model import Profile
from rankscope.profile.regions import Region, regions

CHANGE, STRONG_SCALING, WEAK_SCALING = "change", "strong scaling", "weak scaling"
_DEVIATIONS = 2


class Change(NamedTuple):
    """One region, at its place in the second profile if it is in both."""

    kind: str
    """``loop``, ``procedure``, ``inline``, or ``mpi`` for a call at its site."""
    name: str
    file: str | None
    line: int | None
    module: str
    offset: int | None
    caller: str | None
    before: float
    after: float
    change: float
    """In seconds, as are ``before``, ``after`` and ``noise``."""
    noise: float
    """How large a change sampling alone could make: two standard deviations."""
    share: float
    """The change as a fraction of all the time after: its part of the scaling loss."""


class Comparison(NamedTuple):
    measure: str
    """``change`` and ``weak scaling`` compare one rank's mean, the other the sum."""
    ranks: tuple[int, int]
    before: float
    after: float
    changes: list[Change]
    """The largest first, whichever way it goes."""

    @property
    def loss(self) -> float:
        """The fraction of the time after that is in excess of the time before."""
        return (self.after - self.before) / (self.after or 1)


class _Entry(NamedTuple):
    change: Change
    """Only its description is filled in."""
    text: str | None
    samples: int


def compare_profiles(before: Profile, after: Profile, weak: bool = False) -> Comparison:
    """Compare two profiles. ``weak`` says that the problem grew with the ranks."""
    sizes = len(before.ranks), len(after.ranks)
    scaling = WEAK_SCALING if weak else STRONG_SCALING
    measure = CHANGE if sizes[0] == sizes[1] else scaling
    old_unit, new_unit = (
        1 / each.capture.rate / (1 if measure == STRONG_SCALING else size or 1)
        for each, size in zip((before, after), sizes, strict=True)
    )
    whole = after.samples * new_unit
    changes = []
    for old, new in _paired(_entries(before), _entries(after)):
        was, now = (each.samples if each else 0 for each in (old, new))
        change = now * new_unit - was * old_unit
        described = new or old
        assert described
        changes.append(
            described.change._replace(
                before=was * old_unit,
                after=now * new_unit,
                change=change,
                noise=_DEVIATIONS * math.sqrt(was * old_unit**2 + now * new_unit**2),
                share=change / (whole or 1),
            )
        )
    changes.sort(key=lambda each: (-abs(each.change), each.name))
    return Comparison(measure, sizes, before.samples * old_unit, whole, changes)


def _entries(profile: Profile) -> list[_Entry]:
    entries = [_entry(profile, region) for region in regions(profile)]
    return sorted(entries, key=lambda x: (x.change.line or 0, x.change.offset or 0))


def _entry(profile: Profile, region: Region) -> _Entry:
    row, site = region.row, region.site
    place = site or row
    change = Change(
        "mpi" if region.is_mpi_call else row.kind,
        *(row.name, place.file, place.line, place.module, place.offset),
        site.name if site else None,
        *(0.0,) * 5,
    )
    source = profile.capture.sources.get(place.file or "")
    text = source.lines.get(place.line or 0) if source else None
    return _Entry(change, text and "".join(text.split()), costs.total(region.tally))


def _family(entry: _Entry) -> Hashable:
    """Return what neither an edit nor a build in another folder is likely to change."""
    change = entry.change
    kind = "function" if change.kind in ("procedure", "inline") else change.kind
    return kind, change.name, change.caller


def _position(entry: _Entry) -> Hashable:
    change = entry.change
    return os.path.basename(change.file or ""), change.line, change.offset


# From the surest to the loosest. The last pairs what is left of a function, in order.
_LIKENESSES: tuple[Callable[[_Entry], Hashable], ...] = (
    lambda entry: (_position(entry), entry.text),
    lambda entry: entry.text or _position(entry),
    _position,
    lambda entry: None,
)


def _paired(
    before: list[_Entry], after: list[_Entry]
) -> Iterator[tuple[_Entry | None, _Entry | None]]:
    """Pair the regions that are alike, if both sides have equally many of them."""
    for likeness in _LIKENESSES:
        groups: dict[Hashable, tuple[list[_Entry], list[_Entry]]] = {}
        for side, entries in enumerate((before, after)):
            for entry in entries:
                key = _family(entry), likeness(entry)
                groups.setdefault(key, ([], []))[side].append(entry)
        paired: set[int] = set()
        for old, new in groups.values():
            if len(old) == len(new):
                yield from zip(old, new, strict=True)
                paired.update(map(id, old + new))
        before = [entry for entry in before if id(entry) not in paired]
        after = [entry for entry in after if id(entry) not in paired]
    yield from ((entry, None) for entry in before)
    yield from ((None, entry) for entry in after)
