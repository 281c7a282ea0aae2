"""A topology's kind and parameters: read from text, or chosen to hold some hosts."""

from rankscope.errors import InputError, suggest
from rankscope.platform.names import check_host_count, is_number
from rankscope.platform.topologies import Dragonfly, FatTree, Flat, Topology, Torus

# Each kind under SimGrid's name, with the form of its parameters.
KINDS = {
    "FLAT": "nothing",
    "TORUS": "the length of each dimension, such as 4,4,2",
    "FAT_TREE": "levels;children;parents;parallel cables, such as 2;4,4;1,2;1,2",
    "DRAGONFLY": "groups,cables;chassis,cables;routers,cables;hosts,"
    " such as 3,4;4,3;5,1;2",
}


def kind_label(kind: str) -> str:
    return kind.lower().replace("_", "-")


def parse_kind(text: str) -> str:
    """Accept ``FAT_TREE`` as well as ``fat-tree``."""
    kind = text.strip().upper().replace("-", "_")
    if kind not in KINDS:
        remedy = suggest(text.lower(), [kind_label(kind) for kind in KINDS])
        raise InputError(f"unknown topology {text!r}", remedy)
    return kind


def make_topology(kind: str, parameters: str, hosts: int) -> Topology:
    """Return the topology. Only a flat one takes its size from ``hosts``."""
    if kind == "FLAT":
        return Flat(hosts)
    fields = [
        [int(item) if is_number(item.strip()) else 0 for item in field.split(",")]
        for field in parameters.split(";")
    ]
    lengths = [len(field) for field in fields]
    topology: Topology | None = None
    if all(map(all, fields)):
        if kind == "TORUS" and len(fields) == 1:
            topology = Torus(fields[0])
        elif kind == "FAT_TREE" and lengths == [1, *fields[0] * 3]:
            topology = FatTree(*fields[1:])
        elif kind == "DRAGONFLY" and lengths == [2, 2, 2, 1]:
            counts = [field[0] for field in fields]
            topology = Dragonfly(counts, [field[1] for field in fields[:3]])
    if topology is None:
        raise InputError(
            f"{parameters!r} does not describe a {kind_label(kind)}",
            f"Write positive whole numbers: {KINDS[kind]}.",
        )
    check_host_count(topology.places)
    return topology


def parameters_for(kind: str, hosts: int) -> str:
    """Return the parameters of a balanced topology with room for ``hosts``."""
    if kind == "TORUS":
        x = _root(hosts, 3)
        y = _root(_ceil(hosts, x), 2)
        z = _ceil(hosts, x * y)
        return ",".join(str(side) for side in (x, y, z) if side > 1) or "1"
    if kind == "FAT_TREE":  # with full bisection, and at most 32 hosts on a switch
        levels = max(2, _ceil((hosts - 1).bit_length(), 5))
        radix = _root(hosts, levels)
        below = [radix] * (levels - 1)
        fields = [levels], [*below, _ceil(hosts, radix ** len(below))], [1, *below]
        return ";".join(",".join(map(str, field)) for field in (*fields, [1] * levels))
    if kind == "DRAGONFLY":
        per_router = _root(_ceil(hosts, 4), 3)
        routers = 2 * per_router
        groups = _ceil(hosts, routers * per_router)
        width = _ceil(routers * per_router, groups)
        return f"{groups},{width};1,1;{routers},{per_router};{per_router}"
    return ""


def _ceil(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def _root(number: int, degree: int) -> int:
    """Return the least integer whose power reaches ``number``."""
    root = max(1, int(number ** (1 / degree)))
    return root if root**degree >= number else root + 1
