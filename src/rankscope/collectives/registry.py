"""The algorithms that are known by name, ours and the user's alike."""

from importlib import import_module
lazy from collections.abc import Callable

from rankscope.errors import InputError, suggest
from rankscope.trace.collective import OPERATIONS
lazy from rankscope.collectives.schedule import Schedule

# An algorithm returns nothing, and a selector the name of the algorithm to run.
type Function = Callable[[Schedule], str | None]

_FAMILIES = {
    "exscan": "scan",
    "gatherv": "gather",
    "scatterv": "scatter",
    "allgatherv": "allgather",
    "alltoallv": "alltoall",
}
_SHARED_MODULES = ("selectors", "algorithms.two_level", "algorithms.mesh")
_known: dict[str, dict[str, Algorithm]] = {operation: {} for operation in OPERATIONS}

# SimGrid's other names. It crashes on them in a replay, so there is nothing to match.
_NOT_MODELLED = """
    mvapich2 impi automatic pair_rma rab loosely_lr SMP_NTS smp_simple mvapich2_smp
    smp_binomial_pipeline arrival_pattern_aware arrival_pattern_aware_wait
    arrival_scatter mvapich2_inter_node mvapich2_intra_node mvapich2_two_level
    mvapich2_two_level_binomial mvapich2_two_level_direct
"""


class Need:
    """A condition without which an algorithm cannot run, such as an even size."""

    def __init__(self, words: str, is_met: Callable[[Schedule], bool]) -> None:
        self.words = words
        self.is_met = is_met


POWER_OF_TWO = Need("a power-of-two rank count", lambda c: c.size.bit_count() == 1)


class Algorithm:
    """A named way to run one operation. If it ``needs`` more, ``otherwise`` runs."""

    def __init__(
        self,
        operation: str,
        names: tuple[str, ...],
        function: Function,
        needs: Need | None = None,
        otherwise: str = "default",
        is_selector: bool = False,
    ) -> None:
        self.operation = operation
        self.name, *self.aliases = names
        self.function = function
        self.needs = needs
        self.otherwise = otherwise
        self.is_selector = is_selector
        self.is_builtin = (function.__module__ or "").startswith(f"{__package__}.")

    @property
    def summary(self) -> str:
        return (self.function.__doc__ or "").strip().partition("\n")[0]

    @property
    def file(self) -> str:
        """The source file of the function, if it has one."""
        code = getattr(self.function, "__code__", None)
        return code.co_filename if code else ""

    def __repr__(self) -> str:
        return f"<{self.operation} algorithm {self.name!r}>"


def algorithm[F: Function](
    operation: str,
    *names: str,
    needs: Need | None = None,
    otherwise: str = "default",
    selects: bool = False,
) -> Callable[[F], F]:
    """Register a function as an algorithm, under ``names`` or else its own name.

    With ``selects``, the function writes no steps: it returns an algorithm's name.
    """
    check_operation(operation)

    def register(function: F) -> F:
        all_names = names or (function.__name__,)
        entry = Algorithm(operation, all_names, function, needs, otherwise, selects)
        for name in all_names:
            if not entry.is_builtin:
                _check_new_name(operation, name)
            _known[operation][name] = entry
        return function

    return register


def _check_new_name(operation: str, name: str) -> None:
    if not name.isidentifier():
        cause = f"{name!r} cannot name an algorithm"
        raise InputError(cause, "Use letters, digits and underscores.")
    taken = algorithms_of(operation).get(name)
    if taken is not None and taken.is_builtin:
        cause = f"{operation} already has an algorithm named {name!r}"
        raise InputError(cause, "Give yours another name.")


def check_operation(operation: str) -> None:
    if not isinstance(operation, str):
        raise InputError(
            "an algorithm must name its collective", 'Write @algorithm("bcast").'
        )
    if operation not in _known:
        cause = f"unknown collective {operation!r}"
        raise InputError(cause, suggest(operation, list(OPERATIONS)))


def _search(operation: str, name: str | None) -> Algorithm | None:
    """Import built-in algorithms until ``name`` is among them."""
    check_operation(operation)
    family = f"algorithms.{_FAMILIES.get(operation, operation)}"
    for module in (family, *_SHARED_MODULES):
        import_module(f"{__package__}.{module}")
        if name in _known[operation]:
            return _known[operation][name]
    return None


def algorithms_of(operation: str) -> dict[str, Algorithm]:
    """Return every algorithm and selector of one operation, by each of its names."""
    _search(operation, None)
    return dict(_known[operation])


def algorithms(operation: str | None = None) -> list[Algorithm]:
    """Return each algorithm and selector once, for one operation or for all."""
    return [
        entry
        for each in ([operation] if operation else OPERATIONS)
        for entry in sorted(
            set(algorithms_of(each).values()),
            key=lambda entry: (entry.is_selector, entry.name.lower()),
        )
    ]


def own_algorithms() -> list[Algorithm]:
    """Return those that the user has registered, under each of their names."""
    known = (entry for entries in _known.values() for entry in entries.values())
    return [entry for entry in known if not entry.is_builtin]


def find(operation: str, name: str) -> Algorithm:
    """Return one algorithm, importing no more than it takes."""
    entry = _search(operation, name)
    if entry is not None:
        return entry
    names = sorted(_known[operation], key=str.lower)
    if name in _NOT_MODELLED.split():
        cause = f"SimGrid's {operation} algorithm {name!r} is not modelled"
        raise InputError(cause, f"Choose from: {', '.join(names)}.")
    raise InputError(f"unknown {operation} algorithm {name!r}", suggest(name, names))
