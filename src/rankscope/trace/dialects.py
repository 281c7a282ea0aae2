"""The dialects that SimGrid's tracer has written over the years, and its datatypes."""

from typing import NamedTuple

from rankscope.errors import InputError


class Dialect(NamedTuple):
    name: str
    has_tags: bool = True
    waits_name_pids: bool = False  # which are ranks plus one
    has_displacements: bool = False  # between the counts and the types
    waits_only_for_receives: bool = False
    splits_allreduce: bool = False  # into reduce, computation and bcast


CURRENT = Dialect("current")
PIDS = Dialect("3.28", waits_name_pids=True)
LEGACY = Dialect("legacy", has_tags=False)
DIALECTS = {
    dialect.name: dialect
    for dialect in (
        CURRENT,
        PIDS,
        LEGACY,
        Dialect("2013", has_tags=False, has_displacements=True),
        Dialect("3.9", False, waits_only_for_receives=True, splits_allreduce=True),
    )
}

# Spellings that only the dialects without tags had.
LEGACY_NAMES = frozenset(
    b"Isend Irecv waitAll allReduce allToAll allToAllV allGather allGatherV "
    b"gatherV scatterV reduceScatter".split()
)

BYTE, DOUBLE, PACKED, DERIVED = 6, 0, 57, -1
LAST_LEGACY_TYPE = 6
CODES_BY_SIZE = {
    0: (DERIVED, 55, 56),
    1: (BYTE, 2, 8, 9, 16, 17, 21, 51, PACKED),
    2: (3, 10, 18, 22, 46),
    4: (1, 5, 11, 15, 19, 23, 38, 39, 45, 47),
    8: (
        DOUBLE,
        4,
        7,
        12,
        13,
        20,
        24,
        25,
        28,
        29,
        30,
        33,
        34,
        35,
        40,
        42,
        48,
        52,
        58,
        59,
    ),
    16: (14, 26, 31, 32, 36, 37, 41, 43, 44, 49, 53),
    32: (27, 50, 54),
}
TYPE_SIZES = {code: size for size, codes in CODES_BY_SIZE.items() for code in codes}


def datatype(code: int, default: int, dialect: Dialect) -> int:
    """Return the current code of the datatype that a line names."""
    if not dialect.has_tags:
        return code if 0 <= code <= LAST_LEGACY_TYPE else default
    if code not in TYPE_SIZES:
        remedy = "Use one of SimGrid's codes, such as 0 (double), 1 (int) or 6 (byte)."
        raise InputError(f"unknown datatype code {code}", remedy)
    return code
