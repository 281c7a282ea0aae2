"""Which of the modelled algorithms Open MPI and MPICH have, and what they call them."""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from glob import escape, glob
from typing import Any, NamedTuple

from rankscope.collectives.algorithms import bcast, gather, reduce
from rankscope.collectives.layout import Layout
from rankscope.errors import InputError, UnavailableError, suggest
from rankscope.files import StrPath
from rankscope.predict import TUNING_TARGETS
from rankscope.predict.call_classes import CallClass

type Fits = Callable[[CallClass], bool]


def _always(calls: CallClass) -> bool:
    return True


def _power_of_two(calls: CallClass) -> bool:
    return calls.ranks.bit_count() == 1


def _element_per_rank(calls: CallClass) -> bool:
    return calls.smallest >= calls.ranks * calls.sample[0].send_type_size


def _two_levels(calls: CallClass) -> bool:
    return Layout(calls.hosts).has_two_levels


class OpenMpiAlgorithm(NamedTuple):
    """An algorithm of the ``tuned`` component. Elsewhere than it ``fits``, it is
    replaced by another. ``segment`` and ``fan`` take the ranks and the bytes."""

    number: int
    name: str
    fits: Fits = _always
    segment: Callable[[int, int], int] = lambda ranks, size: 0
    fan: Callable[[int], int] = lambda ranks: 0


_O = OpenMpiAlgorithm
OPEN_MPI = {
    "allgather": {
        "bruck": _O(2, "bruck"),
        "rdb": _O(3, "recursive_doubling", _power_of_two),
        "NTSLR": _O(4, "ring"),
        "ompi_neighborexchange": _O(5, "neighbor"),
    },
    "allgatherv": {
        "GB": _O(1, "default"),
        "ompi_bruck": _O(2, "bruck"),
        "mpich_ring": _O(3, "ring"),
        "ompi_neighborexchange": _O(4, "neighbor"),
    },
    "allreduce": {
        "redbcast": _O(2, "nonoverlapping"),
        "rdb": _O(3, "recursive_doubling"),
        "lr": _O(4, "ring"),
        "ompi_ring_segmented": _O(5, "segmented_ring", segment=lambda *_: 1 << 20),
        "rab_rdb": _O(6, "rabenseifner", _element_per_rank),
    },
    "alltoall": {
        "basic_linear": _O(1, "linear"),
        "ring": _O(2, "pairwise"),
        "bruck": _O(3, "modified_bruck"),
    },
    "alltoallv": {
        "ompi_basic_linear": _O(1, "basic_linear"),
        "ring": _O(2, "pairwise"),
    },
    "barrier": {
        "ompi_basic_linear": _O(1, "linear"),
        "ompi_doublering": _O(2, "double_ring"),
        "ompi_recursivedoubling": _O(3, "recursive_doubling"),
        "ompi_bruck": _O(4, "bruck"),
        "ompi_tree": _O(6, "tree"),
    },
    "bcast": {
        "flattree": _O(1, "basic_linear"),
        "ompi_pipeline": _O(3, "pipeline", segment=bcast.pipeline_segment_size),
        "ompi_split_bintree": _O(
            4, "split_binary_tree", segment=lambda _, z: bcast.split_segment_size(z)
        ),
        "binomial_tree": _O(6, "binomial"),
        "mvapich2_knomial_intra_node": _O(7, "knomial"),
        "scatter_rdb_allgather": _O(8, "scatter_allgather", _element_per_rank),
        "scatter_LR_allgather": _O(9, "scatter_allgather_ring", _element_per_rank),
    },
    "gather": {
        "ompi_basic_linear": _O(1, "basic_linear"),
        "ompi_binomial": _O(2, "binomial"),
        "ompi_linear_sync": _O(
            3, "linear_sync", segment=lambda _, z: gather.first_segment_size(z)
        ),
    },
    "reduce": {
        "ompi_basic_linear": _O(1, "linear"),
        "ompi_chain": _O(2, "chain", _always, lambda *_: 65536, reduce.chain_count),
        "ompi_pipeline": _O(3, "pipeline", segment=reduce.pipeline_segment_size),
        "ompi_binary": _O(4, "binary", segment=lambda *_: 32768),
        "ompi_binomial": _O(5, "binomial", segment=reduce.binomial_segment_size),
        "ompi_in_order_binary": _O(6, "in-order_binary"),
        "scatter_gather": _O(7, "rabenseifner", _element_per_rank),
    },
    "reduce_scatter": {
        "ompi_basic_recursivehalving": _O(2, "recursive_halving"),
        "ompi_ring": _O(3, "ring"),
        "ompi_butterfly": _O(4, "butterfly"),
    },
    "scatter": {
        "ompi_basic_linear": _O(1, "basic_linear"),
        "ompi_binomial": _O(2, "binomial"),
        "ompi_linear_nb": _O(3, "linear_nb"),
    },
}

# Conditions of MPICH's selection tree: the one that an algorithm needs, and the other.
_BUILT_IN = "is_op_built_in=yes", "is_op_built_in=no"
_LONG = "count=any", "count<pow2"
_COMMUTES = "is_commutative=yes", "is_commutative=no"
_NOT_IN_PLACE = "is_sendbuf_inplace=no", "is_sendbuf_inplace=yes"
_BY_HOST = "comm_hierarchy=parent", "comm_hierarchy=any"


class MpichAlgorithm(NamedTuple):
    name: str
    guards: tuple[tuple[str, str], ...] = ()
    fits: Fits = _always
    is_recent: bool = False  # MPICH 4.0 lacks it

    def symbol(self, operation: str) -> str:
        return f"algorithm=MPIR_{operation.capitalize()}_intra_{self.name}"


_M = MpichAlgorithm
MPICH = {
    "allgather": {
        "bruck": _M("brucks"),
        "rdb": _M("recursive_doubling", fits=_power_of_two),
        "NTSLR": _M("ring"),
    },
    "allgatherv": {
        "ompi_bruck": _M("brucks"),
        "mpich_rdb": _M("recursive_doubling", fits=_power_of_two),
        "mpich_ring": _M("ring"),
    },
    "allreduce": {
        "rdb": _M("recursive_doubling"),
        "rab_rdb": _M(
            "reduce_scatter_allgather", (_BUILT_IN, _LONG), _element_per_rank
        ),
        "lr": _M("ring", (_COMMUTES,), is_recent=True),
        "smp_rdb": _M("smp", (_BY_HOST, _COMMUTES), _two_levels),
    },
    "alltoall": {
        "bruck": _M("brucks", (_NOT_IN_PLACE,)),
        "mvapich2_scatter_dest": _M("scattered", (_NOT_IN_PLACE,)),
        "pair": _M("pairwise", (_NOT_IN_PLACE,), _power_of_two),
        "ring": _M("pairwise", (_NOT_IN_PLACE,), lambda c: not _power_of_two(c)),
    },
    "bcast": {
        "binomial_tree": _M("binomial"),
        "scatter_rdb_allgather": _M(
            "scatter_recursive_doubling_allgather", fits=_power_of_two
        ),
        "scatter_LR_allgather": _M("scatter_ring_allgather"),
        "SMP_binomial": _M("smp", (_BY_HOST,), _two_levels),
    },
    "reduce": {
        "binomial": _M("binomial"),
        "scatter_gather": _M(
            "reduce_scatter_gather", (_BUILT_IN, _LONG), _element_per_rank
        ),
        "mvapich2_two_level": _M("smp", (_BY_HOST, _COMMUTES), _two_levels),
    },
    "reduce_scatter": {
        "mpich_pair": _M("pairwise", (_COMMUTES,)),
        "mpich_rdb": _M("recursive_doubling"),
        "ompi_basic_recursivehalving": _M("recursive_halving", (_COMMUTES,)),
    },
}


class MpichLibrary(NamedTuple):
    """What a build of MPICH can do. A tuning file replaces its whole selection tree,
    whose names change between releases, so ours starts from the library's own."""

    path: str
    tree: dict[str, Any]
    symbols: frozenset[str]


def read_mpich_library(path: StrPath | None = None) -> MpichLibrary:
    """Read ``libmpi.so`` or ``libmpich.so``: by default, the launcher's on PATH."""
    for candidate in _libraries() if path is None else [os.fspath(path)]:
        with open(candidate, "rb") as file:
            image = file.read()
        for text in re.findall(rb'\{\s*"collective=[^\0]*', image):
            if b"MPIR_Bcast_intra_binomial" in text:  # the others are the device's
                symbols = re.findall(rb"algorithm=MPIR_\w+", image)
                names = frozenset(map(bytes.decode, symbols))
                return MpichLibrary(candidate, json.loads(text), names)
    remedy = (
        "Name the libmpi.so of MPICH 3.4 or later with --mpich-library, or take"
        " --format mpich-env, which needs none."
    )
    if path is None:
        raise UnavailableError("cannot find MPICH's library", remedy)
    raise InputError("this is not MPICH's library", remedy, os.fspath(path))


def _libraries() -> Iterator[str]:
    for launcher in filter(None, map(shutil.which, ("mpiexec.hydra", "mpiexec"))):
        prefix = escape(os.path.dirname(os.path.dirname(os.path.realpath(launcher))))
        for folder in ("lib", "lib64", "lib/*-linux-gnu"):
            for name in ("libmpich.so.12", "libmpi.so.12"):
                yield from glob(f"{prefix}/{folder}/{name}")


class Target:
    """Whom the tuned choices are for, which limits the algorithms to choose from."""

    def __init__(self, name: str, mpich_library: StrPath | None = None) -> None:
        if name not in TUNING_TARGETS:
            raise InputError(
                f"unknown target {name!r}", suggest(name, list(TUNING_TARGETS))
            )
        if mpich_library is not None and name != "mpich":
            raise InputError(
                "only MPICH's tuning file needs its library", "Add --format mpich."
            )
        self.name = name
        self.selector = {"rankscope": None, "openmpi": "ompi"}.get(name, "mpich")
        self.has_size_rules = name != "mpich-env"
        self.library = read_mpich_library(mpich_library) if name == "mpich" else None

    def offers(self, calls: CallClass, algorithm: str) -> bool:
        operation = calls.operation
        if self.name == "rankscope":
            return True
        if self.name == "openmpi":
            ours = OPEN_MPI.get(operation, {}).get(algorithm)
            return ours is not None and ours.fits(calls)
        theirs = MPICH.get(operation, {}).get(algorithm)
        if theirs is None or not theirs.fits(calls):
            return False
        if self.library is None:
            return not theirs.is_recent
        return theirs.symbol(operation) in self.library.symbols
