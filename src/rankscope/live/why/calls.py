"""Look MPI calls up by the standard's names."""

from functools import cache

from rankscope.record.calls import Call, all_calls

_INDEPENDENT = ("unmodelled", "initialization", "abortion")


@cache
def known_calls() -> dict[str, Call]:
    return {f"MPI_{call.name}": call for call in all_calls()}


def waits_for_ranks(name: str) -> bool:
    """Whether only another rank of the job can end a call, unlike one for I/O."""
    call = known_calls().get(name)
    return name.startswith("MPI_Win_") or bool(call and call.family not in _INDEPENDENT)
