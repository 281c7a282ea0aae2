"""Write the C source of the library's entry points from the table of MPI calls.

Each call is intercepted as ``MPI_X`` and as ``PMPI_X``, because Fortran bindings call
either. They have converted their handles by then, so the C core serves every language.
A Fortran entry point only notes where it was called from.
"""

from rankscope.record.calls import Call, all_calls

# Each of these gets a copy of the core's path, which is up to a third faster.
_FREQUENT = "Send Recv Isend Irecv Wait Waitall Test Iprobe Allreduce Barrier".split()


def _fortran_names(call: Call) -> list[str]:
    """Return the link names under mpif.h and ``use mpi``, then ``use mpi_f08``."""
    stem = f"mpi_{call.name.removesuffix('_c').lower()}"
    if call.is_large:
        return [f"{stem}_f08_large_", f"{stem}_f08ts_large_"]
    return [f"{stem}_", f"{stem}_f08_", f"{stem}_f08ts_"]


def _entry_points(call: Call) -> str:
    positions = ", ".join(
        f"[{role.upper()}] = {position}"
        for position, roles in enumerate(call.parameters.split(), start=1)
        for role in roles.split("/")
        if role != "_"
    )
    fields = [
        f'.name = "MPI_{call.name.removesuffix("_c")}"',
        f".family = &{call.family}_family",
        f".form = {call.form.upper()}",
        f".variant = {call.variant}",
        f".is_large = {int(call.is_large)}",
        f".position = {{{positions or 0}}}",
    ]
    is_frequent = call.name in _FREQUENT
    handler = f"intercept_{call.name}" if is_frequent else "intercept"
    return "\n".join(
        [
            f"static const struct signature {call.name} = {{{', '.join(fields)}}};",
            f"SPECIALISED({call.name}, {call.family})" if is_frequent else "",
            f"ENTRY(MPI_{call.name}, &{call.name}, {handler})",
            f"ENTRY(PMPI_{call.name}, &{call.name}, {handler})",
            *(f"FORTRAN_ENTRY({name})" for name in _fortran_names(call)),
        ]
    )


def frequent_entry_points() -> str:
    """Return the source that must be compiled together with the core."""
    return "\n\n".join(_entry_points(x) for x in all_calls() if x.name in _FREQUENT)


def entry_point_source() -> str:
    """Return the source of all the others, which is a unit by itself."""
    calls = list(all_calls())
    families = sorted({call.family for call in calls})
    declarations = "\n".join(
        f"extern const struct family {family}_family;" for family in families
    )
    symbols = "".join(f'"MPI_{call.name}", "PMPI_{call.name}",\n' for call in calls)
    sections = [
        '#include "calls.h"',
        declarations,
        *(_entry_points(call) for call in calls if call.name not in _FREQUENT),
        f"const char *const c_entry_symbols[] = {{\n{symbols}0}};\n",
    ]
    return "\n\n".join(sections)
