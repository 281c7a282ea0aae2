"""The rules by which Open MPI, MPICH and the SMPI of 2010 choose an algorithm."""

from functools import cache

from rankscope.collectives.registry import algorithm
from rankscope.collectives.rules import Rules
from rankscope.collectives.schedule import Schedule
from rankscope.trace.collective import OPERATIONS

# Open MPI 4.1's fixed decisions, in the algorithms that SimGrid maps them to. The rows
# are as in rules.py. Some names are short for those in _LONG_NAMES.
_OPEN_MPI = {
    "barrier": """
        1: ompi_recursivedoubling; 4: ompi_basic_linear; 8: ompi_recursivedoubling;
        64: ompi_bruck; 256: ompi_tree; 512: ompi_bruck; 1024: ompi_tree;
        4096: ompi_bruck""",
    "bcast": """
        1: pipeline 32 NTSB 256 pipeline 512 knomial 1K NTSL 32K NTSB 128K pipeline
            256K NTSL 512K binomial_tree 1M NTSB;
        4: NTSB 64 binomial_tree 128 NTSB 2K binomial_tree 8K NTSL 1M pipeline;
        8: knomial 8 NTSB 64 knomial 4K NTSB 16K binomial_tree 32K NTSL;
        16: knomial 4K binomial_tree 1M scatter_rdb_allgather;
        32: binomial_tree 2K knomial;
        64: knomial;
        128: binomial_tree 2 NTSB 16K NTSL 32K NTSB 64K knomial;
        256: knomial 16K ompi_split_bintree 32K knomial;
        1024: knomial 512K scatter_rdb_allgather;
        2048: knomial 256K scatter_rdb_allgather;
        4096: knomial 8K NTSB 16K knomial 256K scatter_rdb_allgather""",
    "reduce": """
        1: linear 8 binary 16 pipeline 32 linear 256K pipeline 512K chain 1M pipeline;
        4: binary 4K chain 64K binomial 256K linear 512K binomial 1M linear;
        8: binary 8K binomial;
        16: binary 4K binomial;
        32: binomial;
        256: binomial 8K in_order 16K binomial;
        512: binomial;
        2048: binomial 512 in_order 1K binomial 8K in_order 16K binomial;
        4096: binomial 16 in_order 32 binomial 1K in_order 2K binomial 8K in_order
            16K binomial""",
    "allreduce": """
        1: lr 8 rdb 4K lr 8K rdb 16K lr 64K segmented 256K rab_rdb;
        4: lr 16 rdb 8K rab_rdb;
        8: rdb 8K rab_rdb;
        16: segmented 64 rdb 4K rab_rdb;
        32: segmented 128 rab_rdb;
        64: rdb 256K rab_rdb;
        128: redbcast 128K rdb 256K rab_rdb;
        256: redbcast 4K rab_rdb;
        512: redbcast 2K rdb 16K rab_rdb;
        2048: redbcast 2K segmented 4K rdb 16K rab_rdb;
        4096: redbcast 2K segmented 16K rdb 32K rab_rdb""",
    "reduce_scatter": """
        1: ompi_ring 64K butterfly 128K ompi_ring;
        4: default 8 halving 256K ompi_ring;
        8: halving 256K ompi_ring;
        32: default 64 halving 2K butterfly 512K ompi_ring;
        64: default 256 halving 512 butterfly 2K halving 4K butterfly;
        128: default 256 halving 512 butterfly;
        256: default 256 halving 1K butterfly;
        512: default 512 halving 2K butterfly 8K halving 16K butterfly;
        1024: default 512 halving 4K butterfly 16K halving 32K butterfly;
        2048: default 512 halving 4K butterfly;
        4096: default 1K halving 8K butterfly""",
    "gather": """
        1: sync 2 linear 4 binomial 32K linear 64K binomial 128K sync;
        4: binomial 1K linear 8K binomial 32K linear 256K sync;
        8: binomial;
        256: binomial 2K linear 8K binomial;
        512: binomial""",
    "scatter": """
        1: batch 2 linear 128K batch 256K linear;
        4: binomial 2K linear 4K binomial 8K linear 32K batch 1M linear;
        8: binomial 16K batch 1M linear;
        16: binomial 16K linear 32K batch;
        32: binomial 512 batch 8K binomial 16K batch;
        64: binomial 512 batch""",
    "allgather": """
        1: rdb; 2: pair; 3: rdb;
        32: rdb 1K neighbor 64K ring;
        64: rdb 512 neighbor 64K ring;
        128: rdb 512 neighbor 128K ring 512K neighbor 1M ring;
        256: rdb 32 bruck 128 rdb 1K neighbor 128K ring 512K neighbor 1M ring;
        512: rdb 64 bruck 256 rdb 2K neighbor;
        1024: rdb 4 bruck 8 rdb 16 bruck 32 rdb 256 bruck 512 rdb 4K neighbor;
        2048: bruck 32 rdb 128 bruck 512 rdb 4K neighbor;
        4096: rdb 2 bruck 8 rdb 16 bruck 512 rdb 4K neighbor""",
    "allgatherv": """
        1: mpich_ring 2K pair 4K mpich_ring 8K pair;
        3: GB 256 neighbor 4K mpich_ring 8K neighbor 16K ompi_bruck 256K neighbor;
        8: GB 1K ompi_bruck;
        16: GB 128 ompi_bruck 256K mpich_ring;
        32: GB 256 ompi_bruck 8K mpich_ring;
        64: GB 256 ompi_bruck 4K mpich_ring;
        128: ompi_bruck 1K neighbor 64K mpich_ring;
        256: ompi_bruck 1K mpich_ring;
        512: ompi_bruck 512 GB 1K ompi_bruck 4K neighbor 1M mpich_ring;
        1024: ompi_bruck 4K neighbor""",
    "alltoall": """
        1: basic_linear;
        2: pair 2 basic_linear 4 pair 16 basic_linear 64 pair 256 basic_linear
            4K pair 32K basic_linear 1M pair;
        3: basic_linear 512K pair 1M basic_linear;
        8: basic_linear;
        16: basic_linear 4 bruck 512 basic_linear;
        32: bruck 512 basic_linear;
        64: bruck 1K basic_linear 256K pair;
        256: bruck 1K basic_linear 32K pair;
        512: bruck 512 basic_linear 256K pair;
        1024: bruck 512 basic_linear;
        2048: bruck 1K basic_linear;
        4096: bruck 2K basic_linear""",
    "alltoallv": """
        1: pair; 4: linear; 64: pair; 128: linear; 256: pair; 1024: linear""",
}
_LONG_NAMES = {
    "batch": "ompi_linear_nb",
    "binary": "ompi_binary",
    "binomial": "ompi_binomial",
    "butterfly": "ompi_butterfly",
    "chain": "ompi_chain",
    "halving": "ompi_basic_recursivehalving",
    "in_order": "ompi_in_order_binary",
    "knomial": "mvapich2_knomial_intra_node",
    "linear": "ompi_basic_linear",
    "neighbor": "ompi_neighborexchange",
    "pipeline": "ompi_pipeline",
    "segmented": "ompi_ring_segmented",
    "sync": "ompi_linear_sync",
}


@cache
def open_mpi_rules(operation: str) -> Rules:
    """Return Open MPI's table for one operation, parsed when it is first needed."""
    rules = Rules()
    for text in _OPEN_MPI.get(operation, "1: default").split(";"):
        row = rules.add_row(operation, text)
        row[:] = [(size, _LONG_NAMES.get(name, name)) for size, name in row]
    return rules


def _register_open_mpi(operation: str) -> None:
    @algorithm(operation, "ompi", selects=True)
    def open_mpi(comm: Schedule) -> str | None:
        """Open MPI's choice, by rank count and size."""
        return open_mpi_rules(operation).choose(operation, comm)


def _register_fixed(operation: str, selector: str, name: str) -> None:
    def fixed(comm: Schedule) -> str:
        return name

    fixed.__doc__ = f"Always {name}."
    algorithm(operation, selector, selects=True)(fixed)


_MPICH_FIXED = {
    "barrier": "ompi_bruck",
    "gather": "ompi_binomial",
    "scatter": "ompi_binomial",
    "alltoallv": "bruck",
}
_SMPI_2010_FIXED = {"barrier": "nary_tree", "bcast": "nary_tree"}

# Every selector answers for every operation. The functions below replace some answers.
for _operation in OPERATIONS:
    _register_open_mpi(_operation)
    _register_fixed(_operation, "mpich", _MPICH_FIXED.get(_operation, "default"))
    _register_fixed(_operation, "smpi2010", _SMPI_2010_FIXED.get(_operation, "default"))


@algorithm("allreduce", "ompi", selects=True)
def open_mpi_allreduce(comm: Schedule) -> str | None:
    """Open MPI's choice, by rank count and size."""
    name = open_mpi_rules("allreduce").choose("allreduce", comm)
    # The table counts on what its rings do with a short vector, so that is no fallback.
    is_short = comm.count < comm.size and name in ("lr", "ompi_ring_segmented")
    return "redbcast" if is_short else name


@algorithm("alltoall", "smpi2010", selects=True)
def alltoall_2010(comm: Schedule) -> str:
    """bruck for small blocks on over 12 ranks, basic_linear below 3 kB, else ring."""
    block = comm.block(0)
    if block < 200 and comm.size > 12:
        return "bruck"
    return "basic_linear" if block < 3000 else "ring"


@algorithm("bcast", "mpich", selects=True)
def mpich_bcast(comm: Schedule) -> str:
    """MPICH's choice: by host if ranks share hosts, else by size."""
    if comm.layout.has_two_levels:
        return "SMP_binomial"
    if comm.vector < 12288 or comm.size <= 8:
        return "binomial_tree"
    if comm.vector < 524288 and comm.size % 2 == 0:
        return "scatter_rdb_allgather"
    return "scatter_LR_allgather"


def _can_be_halved(comm: Schedule) -> bool:
    return comm.count.bit_length() >= comm.size.bit_length()


@algorithm("reduce", "mpich", selects=True)
def mpich_reduce(comm: Schedule) -> str:
    """MPICH's choice: by host if ranks share hosts, else by size."""
    if comm.layout.has_two_levels:
        return "mvapich2_two_level"
    is_long = comm.vector >= 2048 and _can_be_halved(comm)
    return "scatter_gather" if is_long else "binomial"


@algorithm("allreduce", "mpich", selects=True)
def mpich_allreduce(comm: Schedule) -> str:
    """MPICH's choice: by host if ranks share hosts, else by size."""
    if comm.layout.has_two_levels:
        return "mvapich2_two_level"
    return "rab_rdb" if comm.vector > 2048 and _can_be_halved(comm) else "rdb"


@algorithm("reduce_scatter", "mpich", selects=True)
def mpich_reduce_scatter(comm: Schedule) -> str:
    """MPICH's choice, by the number of elements."""
    return "mpich_pair" if comm.count > 524288 else "mpich_rdb"


def _by_total(comm: Schedule, total: int, doubling: str, bruck: str, ring: str) -> str:
    if comm.size.bit_count() == 1 and total < 524288:
        return doubling
    return bruck if total <= 81920 else ring


@algorithm("allgather", "mpich", selects=True)
def mpich_allgather(comm: Schedule) -> str:
    """MPICH's choice, by rank count and total size."""
    return _by_total(comm, comm.vector, "rdb", "bruck", "ring")


@algorithm("allgatherv", "mpich", selects=True)
def mpich_allgatherv(comm: Schedule) -> str:
    """MPICH's choice, by rank count and the number of elements."""
    if comm.count == 0:
        return "mpich_ring"  # which, like MPICH, sends nothing then
    return _by_total(comm, comm.count, "mpich_rdb", "ompi_bruck", "mpich_ring")


@algorithm("alltoall", "mpich", selects=True)
def mpich_alltoall(comm: Schedule) -> str:
    """MPICH's choice, by rank count and block size."""
    block = comm.block(0)
    if block < 256 and comm.size >= 8:
        return "bruck"
    if block < 32768:
        return "mvapich2_scatter_dest"
    return "pair" if comm.size % 2 else "ring"
