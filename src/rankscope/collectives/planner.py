"""Choose the algorithm of each collective call, and have it write its schedule."""

lazy from collections.abc import Mapping, Sequence

from rankscope.collectives.registry import Algorithm, find
from rankscope.collectives.schedule import Schedule, build
from rankscope.errors import InputError, RankscopeError, suggest
from rankscope.trace.collective import OPERATIONS
from rankscope.units import counted
lazy from rankscope.collectives.layout import Layout
lazy from rankscope.collectives.loading import blame
lazy from rankscope.collectives.rules import Rules, load_rules
lazy from rankscope.trace.collective import Collective
lazy from rankscope.trace.program import Program

SELECTOR_KEY = "smpi/coll-selector"
RULES_KEY = "smpi/coll-rules"
ARITY_KEY = "smpi/nary-tree-arity"
OPTION_KEYS = (
    SELECTOR_KEY,
    RULES_KEY,
    ARITY_KEY,
    *(f"smpi/{operation}" for operation in OPERATIONS),
)
SELECTORS = ("default", "ompi", "mpich", "smpi2010")


class Planner:
    """Plans collectives as the options in ``OPTION_KEYS`` ask.

    A rule decides if one covers the call, else ``smpi/<collective>``, else the
    selector.
    """

    def __init__(self, options: Mapping[str, str]) -> None:
        self.fallbacks: list[str] = []
        self.used: dict[str, set[str]] = {}
        self.arity = _parse_arity(options.get(ARITY_KEY, "4"))
        self._selector = _check_selector(options.get(SELECTOR_KEY) or "default")
        self._rules: Rules | None = None
        if options.get(RULES_KEY):
            self._rules = load_rules(options[RULES_KEY])
        self._latest = ""
        self._layouts: dict[int, tuple[Sequence[int], Layout]] = {}
        # Under the name None is the configured algorithm.
        self._found: dict[tuple[str, str | None], Algorithm] = {
            (operation, None): find(operation, name)
            for operation in OPERATIONS
            if (name := options.get(f"smpi/{operation}"))
        }

    def plan(self, call: Collective, rank: int, hosts: Sequence[int]) -> Program:
        """Return one rank's steps. ``hosts`` has the host of each rank of the call."""
        return build(self, call, rank, hosts)

    def choice(self, call: Collective, rank: int, hosts: Sequence[int]) -> str:
        """Return the name of the algorithm that runs a call, after any fallback."""
        self.plan(call, rank, hosts)
        return self._latest  # those that it calls finish before it

    def run(self, comm: Schedule, operation: str, name: str | None) -> None:
        """Have an algorithm add its steps to ``comm``: by default, the chosen one."""
        if name is None and self._rules is not None:
            name = self._rules.choose(operation, comm)
        entry = self._found.get((operation, name))
        if entry is None:
            entry = find(operation, name or self._selector)
            self._found[operation, name] = entry
        if entry.needs is not None and not entry.needs.is_met(comm):
            self._state_fallback(entry, entry.needs.words, comm.size)
            choice: str | None = entry.otherwise
        elif entry.is_builtin:
            choice = entry.function(comm)
        else:
            choice = _run_users(entry, comm)
        if choice is not None:
            self.run(comm, operation, choice)
            return
        self._latest = entry.name
        if operation in self.used:
            self.used[operation].add(entry.name)
        else:
            self.used[operation] = {entry.name}

    def layout(self, hosts: Sequence[int], is_shared: bool) -> Layout:
        """Group ranks by host, only once if all ranks share the ``hosts`` object."""
        if id(hosts) in self._layouts:
            return self._layouts[id(hosts)][1]
        layout = Layout(hosts)
        if is_shared:
            self._layouts[id(hosts)] = hosts, layout
        return layout

    def _state_fallback(self, entry: Algorithm, need: str, size: int) -> None:
        sentence = (
            f"{entry.operation} {entry.name} needs {need}, "
            f"so {entry.otherwise} ran instead on {counted(size, 'rank')}"
        )
        if sentence not in self.fallbacks:
            self.fallbacks.append(sentence)


def _run_users(entry: Algorithm, comm: Schedule) -> str | None:
    try:
        choice = entry.function(comm)
    except RankscopeError:
        raise
    except Exception as error:  # the user's code may raise anything
        doing = f"{entry.operation} {entry.name}, on rank {comm.rank} of {comm.size}"
        raise blame(error, doing, entry.file) from error
    if entry.is_selector != (choice is not None) or choice == entry.name:
        raise InputError(
            f"{entry.operation} {entry.name} returned {choice!r}",
            "An algorithm returns nothing, and does not yield. A selector has"
            " selects=True, and returns the name of another algorithm.",
        )
    return choice


def _parse_arity(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text) > 0):
        cause = f"{ARITY_KEY} is {text!r}, not a number of children"
        raise InputError(cause, "Give a whole number from 1 up, such as 4.")
    return int(text)


def _check_selector(name: str) -> str:
    if name in ("mvapich2", "impi", "automatic"):
        raise InputError(
            f"SimGrid's selector {name!r} is not modelled",
            f"Choose from: {', '.join(SELECTORS)}. 'rankscope tune' finds the best"
            " algorithms for a trace.",
        )
    if name not in SELECTORS:
        raise InputError(f"unknown selector {name!r}", suggest(name, list(SELECTORS)))
    return name
