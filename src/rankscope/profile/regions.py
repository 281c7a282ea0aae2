"""Divide all the time among loops and MPI calls, with none counted twice.

A sample in MPI belongs to its call site, and one in OpenMP's runtime to the runtime.
Any other belongs to the innermost loop on its path, even if a callee of that loop is
running, and failing a loop to its procedure.
"""

import math
from typing import NamedTuple

from rankscope.live import libraries
from rankscope.profile import costs
from rankscope.profile.call_paths import MPI, CallPath
from rankscope.profile.capture import INLINE, LOOP, PROCEDURE, Scope
from rankscope.profile.costs import Row
from rankscope.profile.model import Profile
from rankscope.ranks import RankSet

_LEAST_IMBALANCE = 0.01  # of a rank's time
_OPENMP = "libgomp.", "libgomp-", "libomp.", "libiomp5."


class Region(NamedTuple):
    """A loop, a procedure or an MPI call. Its row's ``exclusive`` is its share."""

    row: Row
    site: Scope | None
    """For an MPI call, the statement or else the procedure that makes it."""
    tally: int

    @property
    def is_mpi_call(self) -> bool:
        return self.row.module == MPI

    @property
    def is_openmp_runtime(self) -> bool:
        return self.row.module.startswith(_OPENMP)


class Imbalance(NamedTuple):
    region: Region
    ranks: RankSet
    """Those that are nearer to the maximum than to the mean."""
    mean: float
    maximum: float
    """In seconds, as is the mean."""


def regions(profile: Profile) -> list[Region]:
    """Return the regions, the costliest first. Their shares add up to 1."""
    inclusive = profile.tallies(lambda path: path.scopes)
    found = []
    for (scope, site), tally in profile.tallies(lambda x: [_key(profile, x)]).items():
        row = profile.row(scope, inclusive[scope] if site is None else tally, tally)
        found.append(Region(row, None if site is None else profile.scopes[site], tally))
    return sorted(found, key=lambda each: (-each.row.exclusive, each.row.name))


def _key(profile: Profile, path: CallPath) -> tuple[int, int | None]:
    scopes = profile.scopes
    if path.mpi_at is not None:
        # MPI's C++ bindings are inline functions, and not the user's code.
        callers = (
            number
            for number in reversed(path.scopes[: path.mpi_at])
            if scopes[number].kind != LOOP
            and not scopes[number].name.startswith("MPI::")
        )
        return path.scopes[path.mpi_at], next(callers, None)
    inward = [x for x in path.scopes if not libraries.is_system(scopes[x].module)]
    if inward and scopes[inward[-1]].module.startswith(_OPENMP):
        return inward[-1], None
    procedures = []
    for number in reversed(path.scopes):
        if scopes[number].kind == LOOP:
            return number, None
        if scopes[number].kind in (PROCEDURE, INLINE):
            procedures.append(number)
    users = (x for x in procedures if not libraries.is_runtime(scopes[x].module))
    return next(users, procedures[0]), None


def imbalances(profile: Profile, found: list[Region]) -> list[Imbalance]:
    """Return the regions outside MPI in which some ranks spend longer, the worst first.

    Waiting in MPI is left out, as it is the effect. So is what chance could explain.
    """
    scale, size = profile.scale, len(profile.ranks)
    uneven = []
    for region in found:
        lanes = scale.lanes(region.tally)
        mean, most = costs.total(region.tally) / size, max(lanes)
        # The largest of n counts is expected sqrt(2 ln n) deviations above their mean.
        chance = (math.sqrt(2 * math.log(size)) + 1) * math.sqrt(mean)
        least = max(chance, _LEAST_IMBALANCE * profile.samples / size, 4)
        if not region.is_mpi_call and most - mean > least:
            counts = zip(scale.ranks, lanes, strict=True)
            ranks = RankSet([rank for rank, n in counts if 2 * n > most + mean])
            uneven.append(
                Imbalance(region, ranks, mean / scale.rate, most / scale.rate)
            )
    return sorted(uneven, key=lambda each: each.mean - each.maximum)
