# cython: cdivision=True, infer_types=True
"""Add up seconds by cause: for each MPI call, and for the places that cost most."""

from array import array
from typing import TYPE_CHECKING

import cython
from cython.cimports.rankscope.predict.tally import SUSPECTS, Place, Suspect

from rankscope.sim.process import CALL_NAMES

CAUSES = (
    "compute",
    "sleep",
    "overhead",
    "latency",
    "bandwidth",
    "contention",
    "late sender",
    "late receiver",
    "imbalance",
)
CAUSE_COUNT = cython.declare(cython.int, len(CAUSES))
# Each line of a text trace is a place of its own, so only the largest are kept.
KEPT_PLACES = cython.declare(cython.int, 500)


class Charge:
    """One cause at one place, and the rank that accounts for most of it.

    That rank is found by the Space-Saving algorithm, which keeps a few counters and is
    sure to keep any rank that has more than an eighth of the time.
    """

    if TYPE_CHECKING:
        suspects: list[Suspect]

    def __init__(self, cause: cython.int, site: cython.int, call: cython.int) -> None:
        self.cause, self.site, self.call = cause, site, call
        self.seconds = 0.0

    def add(
        self, rank: cython.int, peer: cython.int, seconds: cython.double
    ) -> cython.void:
        self.seconds += seconds
        culprit = rank if peer < 0 else peer
        suspect = cython.address(self.suspects[0])
        for index in range(SUSPECTS):
            other = cython.address(self.suspects[index])
            if other.rank == culprit:
                suspect = other
                break
            if other.seconds < suspect.seconds:
                suspect = other
        suspect.seconds += seconds
        if suspect.rank != culprit or seconds > suspect.longest:
            suspect.rank, suspect.longest = culprit, seconds
            suspect.waiter = -1 if peer < 0 else rank

    def ranks(self) -> tuple[int, int | None]:
        """Return a rank that spends the time, and whom it waits for."""
        main = self.suspects[0]
        for index in range(SUSPECTS):
            if self.suspects[index].seconds > main.seconds:
                main = self.suspects[index]
        return (main.rank, None) if main.waiter < 0 else (main.waiter, main.rank)


def _seconds(item: tuple[int, Charge]) -> float:
    return item[1].seconds


class Tally:
    def __init__(self, ranks_share_sites: bool) -> None:
        self.ranks_share_sites = ranks_share_sites
        self.charges: dict[int, Charge] = {}
        self.floor = 0.0
        self.storage = array("d", bytes(8 * 256 * CAUSE_COUNT))
        address: cython.size_t = self.storage.buffer_info()[0]
        self.by_call = cython.cast(cython.pointer[cython.double], address)

    def add(
        self, cause: cython.int, place: Place, peer: cython.int, seconds: cython.double
    ) -> cython.int:
        self.by_call[place.call * CAUSE_COUNT + cause] += seconds
        return self.charge(cause, place, peer, seconds) if seconds > self.floor else 0

    def charge(
        self, cause: cython.int, place: Place, peer: cython.int, seconds: cython.double
    ) -> cython.int:
        owner: cython.longlong = 0 if self.ranks_share_sites else place.rank
        key = ((owner << 31 | place.site) << 7 | place.call) * CAUSE_COUNT + cause
        charge: Charge | None = self.charges.get(key)
        if charge is None:
            charge = self.charges[key] = Charge(cause, place.site, place.call)
        charge.add(place.rank, peer, seconds)
        if not self.ranks_share_sites and len(self.charges) > 2 * KEPT_PLACES:
            self.prune()
        return 0

    def prune(self) -> cython.void:
        kept = sorted(self.charges.items(), key=_seconds, reverse=True)[:KEPT_PLACES]
        self.charges = dict(kept)
        self.floor = _seconds(kept[-1])

    def places(self) -> list[Charge]:
        """Return the charges, largest first."""
        ranked = sorted(self.charges.items(), key=_seconds, reverse=True)
        return [
            charge
            for _, charge in ranked[: None if self.ranks_share_sites else KEPT_PLACES]
        ]

    def totals(self) -> dict[tuple[str, str], float]:
        """Return the seconds of each cause in each call, with nothing left out."""
        totals: dict[tuple[str, str], float] = {}
        for index, seconds in enumerate(self.storage):
            if seconds > 0:
                key = CAUSES[index % CAUSE_COUNT], CALL_NAMES[index // CAUSE_COUNT]
                totals[key] = totals.get(key, 0.0) + seconds
        return totals
