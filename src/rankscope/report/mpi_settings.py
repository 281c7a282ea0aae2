"""Tuned choices as the files that rankscope, Open MPI and MPICH read.

Only the communicator sizes and the message sizes at which the trace gains are decided.
Everything else is left to the MPI's own rules.
"""

import json
import os
import shlex
from itertools import pairwise
from typing import Any

from rankscope.collectives.planner import RULES_KEY, SELECTOR_KEY
from rankscope.collectives.rules import NO_RULE
from rankscope.predict.mpi_algorithms import MPICH, OPEN_MPI, MpichLibrary
from rankscope.predict.tune import Choice, Tuning, make_rules

# Open MPI numbers the collectives in this order.
_OPEN_MPI_COLLECTIVES = """
    allgather allgatherv allreduce alltoall alltoallv alltoallw barrier bcast exscan
    gather gatherv reduce reduce_scatter reduce_scatter_block scan scatter
""".split()
# Its rules measure these by all their blocks together, and ours by one.
_OPEN_MPI_TOTALS = ("allgather", "alltoall", "gather", "scatter")
_MPICH_TOTALS = ("allgather", "allgatherv")
_LARGEST_MPICH_BOUND = 2**31 - 1


def _exportable(tuning: Tuning) -> list[Choice]:
    """Return the choices to write: those that the MPI has and would not make anyway."""
    is_own_selector = tuning.cfg.get(SELECTOR_KEY) == tuning.target.selector

    def is_own(choice: Choice) -> bool:
        is_forced = f"smpi/{choice.calls.operation}" in tuning.cfg
        return is_own_selector and not is_forced and choice.best == choice.current

    return [c for c in tuning.choices if c.best in c.alone and not is_own(c)]


def settings_text(tuning: Tuning) -> str:
    """Return the contents of the file for the tuning's target."""
    if tuning.target.name == "openmpi":
        return _open_mpi_rules(_exportable(tuning))
    if tuning.target.library is not None:
        return _mpich_tree(_exportable(tuning), tuning.target.library)
    if tuning.target.name == "mpich-env":
        variables = environment(tuning, "")
        return "".join(f"export {name}={value}\n" for name, value in variables.items())
    return str(tuning.rules)


def environment(tuning: Tuning, path: str) -> dict[str, str]:
    """Return the variables that make the MPI take the settings saved at ``path``."""
    path = os.path.abspath(path)
    if tuning.target.name == "rankscope":
        return {}
    if tuning.target.name == "openmpi":
        return {
            "OMPI_MCA_coll_tuned_priority": "100",  # above han, hcoll and ucc
            "OMPI_MCA_coll_tuned_use_dynamic_rules": "1",
            "OMPI_MCA_coll_tuned_dynamic_rules_filename": path,
        }
    variables = {}
    if tuning.target.has_size_rules:
        variables["MPIR_CVAR_COLL_SELECTION_TUNING_JSON_FILE"] = path
    for choice in _exportable(tuning):
        operation = choice.calls.operation
        name = MPICH[operation][choice.best].name
        if not tuning.target.has_size_rules:
            others = (c for c in tuning.choices if c.calls.operation == operation)
            if any(other.best != choice.best for other in others):
                continue  # MPICH's own rule, which depends on the size, did best
            variables[f"MPIR_CVAR_{operation.upper()}_INTRA_ALGORITHM"] = name
        variables[f"MPIR_CVAR_{operation.upper()}_DEVICE_COLLECTIVE"] = "0"
        if name == "scattered":
            variables["MPIR_CVAR_ALLTOALL_THROTTLE"] = "4"  # as it is modelled
    return variables


def usage(tuning: Tuning, path: str) -> list[str]:
    """Return what to type so that the settings at ``path`` take effect."""
    if tuning.target.name == "rankscope":
        return [f"rankscope replay ... --cfg {shlex.quote(f'{RULES_KEY}:{path}')}"]
    if tuning.target.name == "mpich-env":
        return [f". {shlex.quote(os.path.abspath(path))}"]
    variables = environment(tuning, path).items()
    return [f"export {name}={shlex.quote(value)}" for name, value in variables]


def _open_mpi_rules(choices: list[Choice]) -> str:
    # A row has each size at which the rule changes: the algorithm, fan and segment.
    tables: dict[str, dict[int, dict[int, str]]] = {}
    own = "0 0 0  # Open MPI's own choice"
    for choice in choices:
        calls = choice.calls
        ranks, entry = calls.ranks, OPEN_MPI[calls.operation][choice.best]
        table = tables.setdefault(calls.operation, {1: {0: own}})
        row = table.setdefault(ranks, {0: own})
        table[ranks + 1] = {0: own}
        scale = ranks if calls.operation in _OPEN_MPI_TOTALS else 1
        options = entry.number, entry.fan(ranks), entry.segment(ranks, calls.largest)
        row[calls.covers.start * scale] = "{} {} {}  # ".format(*options) + entry.name
        row[calls.covers.stop * scale] = own

    lines = [
        "# Rules for Open MPI's tuned component, by rankscope tune.",
        "# They assume that reduction operators commute, as the predefined ones do.",
        f"{len(tables)}  # collectives",
    ]
    for operation, table in tables.items():
        lines.append(f"{_OPEN_MPI_COLLECTIVES.index(operation)}  # {operation}")
        lines.append(f"{len(table)}  # communicator sizes")
        for ranks, row in table.items():
            lines.append(f"  {ranks} {len(row)}  # from this many ranks on; rules")
            lines += [f"    {size} {rule}" for size, rule in row.items()]
    return "\n".join(lines) + "\n"


def _mpich_tree(choices: list[Choice], library: MpichLibrary) -> str:
    rules = make_rules([(choice.calls, choice.best) for choice in choices])
    tree = dict(library.tree)
    for operation, table in rules.tables.items():
        branches = tree[f"collective={operation}"]
        own = branches["comm_type=intra"]
        by_ranks = {}
        for ranks, row in table.items():
            if row != [(0, NO_RULE)]:
                by_ranks[f"comm_size<{ranks}"] = own
                by_ranks[f"comm_size<={ranks}"] = _by_size(operation, ranks, row, own)
        by_ranks["comm_size=any"] = own
        tree[f"collective={operation}"] = branches | {"comm_type=intra": by_ranks}
    return json.dumps(tree, indent=1) + "\n"


def _by_size(
    operation: str, ranks: int, row: list[tuple[int, str]], own: dict[str, Any]
) -> dict[str, Any]:
    is_total = operation in (*_MPICH_TOTALS, "reduce_scatter")
    measure = "total_msg_size" if is_total else "avg_msg_size"
    scale = ranks if operation in _MPICH_TOTALS else 1
    branches: dict[str, Any] = {}
    for (_, name), (stop, _) in pairwise(row):
        bound = min(stop * scale, _LARGEST_MPICH_BOUND)
        branch = own if name == NO_RULE else _guarded(operation, name, own)
        branches.setdefault(f"{measure}<{bound}", branch)
    return branches | {f"{measure}=any": own}


def _guarded(operation: str, name: str, own: dict[str, Any]) -> dict[str, Any]:
    """Run an algorithm only for the calls that it can serve."""
    entry = MPICH[operation][name]
    branch: dict[str, Any] = {entry.symbol(operation): {}}
    for needed, other in reversed(entry.guards):
        # The first condition that holds is taken, so a catch-all must be last.
        sides = [(needed, branch), (other, own)]
        branch = dict(sorted(sides, key=lambda side: side[0].endswith("=any")))
    return branch
