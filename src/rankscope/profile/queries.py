"""What predictions ask of a profile: where a call is, and what a loop is worth."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from itertools import takewhile

from rankscope.errors import InputError, suggest
from rankscope.profile.annotation import is_same_file
from rankscope.profile.call_paths import place_of
from rankscope.profile.capture import COMPLETE, INLINE, LOOP, PROCEDURE, Capture, Scope
from rankscope.profile.model import Profile


def loops_around(capture: Capture) -> dict[tuple[str, int], tuple[Scope, ...]]:
    """Return the loops around each address, outermost first, by module and address.

    Every recorded MPI call site is there. Its callers' loops are included as far as
    all the samples that passed through the site agree on them.
    """
    own = [
        tuple(scope for scope in place_of(capture, code).scopes if scope.kind == LOOP)
        for code in range(len(capture.code.values))
    ]
    nests: dict[int, tuple[Scope, ...]] = {COMPLETE: ()}
    contexts: dict[int, set[tuple[Scope, ...]]] = {}
    for node, (parent, code) in enumerate(capture.nodes.values):
        if parent in nests:  # Partial stacks say nothing of the callers.
            nests[node] = nests[parent] + own[code]
            contexts.setdefault(code, set()).add(nests[node])
    return {
        (code.module, code.address): _common_end(contexts.get(number, [own[number]]))
        for number, code in enumerate(capture.code.values)
    }


def _common_end(nests: Iterable[tuple[Scope, ...]]) -> tuple[Scope, ...]:
    levels = zip(*map(reversed, nests), strict=False)
    shared = takewhile(lambda loops: len(set(loops)) == 1, levels)
    return tuple(loops[0] for loops in shared)[::-1]


def find_scopes(profile: Profile, target: str) -> list[Scope]:
    """Return the loops or functions that ``FILE:LINE``, a name or a glob stands for.

    A line names the loops that begin there or, if none does, the functions. A name
    covers the function's inlined copies and its OpenMP regions.
    """
    used = {number for path in profile.paths for number in path.scopes}
    scopes = [profile.scopes[number] for number in sorted(used)]
    functions = [scope for scope in scopes if scope.kind in (PROCEDURE, INLINE)]
    file, _, line = target.rpartition(":")
    if file and line.isdecimal():
        loops = [scope for scope in scopes if scope.kind == LOOP]
        for candidates in loops, functions:
            there = [x for x in candidates if is_same_file(x.file, file)]
            if found := [x for x in there if str(x.line) == line]:
                return found
        lines = sorted({(x.file or "", x.line or 0) for x in loops if x.line})
        choices = [f"{name.rpartition('/')[2]}:{number}" for name, number in lines]
    elif found := [each for each in functions if _is_named(each, target)]:
        return found
    else:
        choices = sorted({_short_name(each) for each in functions})
    remedy = suggest(target, choices) if choices else "Compile the program with -g."
    raise InputError(f"no loop or function {target!r} has samples", remedy)


def _short_name(function: Scope) -> str:
    return function.name.partition(" [")[0].partition("(")[0]


def _is_named(function: Scope, pattern: str) -> bool:
    short = _short_name(function)
    forms = function.name, short, short.rpartition("::")[2]
    return any(form == pattern or fnmatchcase(form, pattern) for form in forms)


def share_outside_mpi(profile: Profile, target: str) -> dict[int, float]:
    """Return, by rank, the fraction of its time outside MPI that ``target`` takes.

    The target is as for ``find_scopes``, and includes what it calls. Only main threads
    count, as theirs is the time that passes between two MPI calls.
    """
    scopes = set(find_scopes(profile, target))
    numbers = {number for number, x in enumerate(profile.scopes) if x in scopes}
    paths = [x for x in profile.paths if x.is_main_thread and x.mpi_at is None]
    whole = profile.scale.seconds(sum(path.tally for path in paths))
    within = sum(path.tally for path in paths if not numbers.isdisjoint(path.scopes))
    return {
        rank: seconds / (whole[rank] or 1)
        for rank, seconds in profile.scale.seconds(within).items()
    }
