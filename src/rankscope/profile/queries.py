"""What predictions ask of a profile: where a call is, and what a name stands for."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from itertools import takewhile

from rankscope.errors import InputError, suggest
from rankscope.profile.annotation import is_same_file
from rankscope.profile.call_paths import place_of
from rankscope.profile.capture import COMPLETE, INLINE, LOOP, PROCEDURE, Capture, Scope
from rankscope.profile.model import Profile

type _Nest = tuple[Scope, ...]


def loops_around(capture: Capture) -> dict[tuple[str, int], _Nest]:
    """Return the loops around each address, outermost first, by module and address.

    Every recorded MPI call site is there. Its callers' loops are included as far as
    all the samples that passed through the site agree on them or, if none did, all
    those that passed through its procedure.
    """
    places = [place_of(capture, x).scopes for x in range(len(capture.code.values))]
    own = [tuple(scope for scope in each if scope.kind == LOOP) for each in places]
    nests: dict[int, _Nest] = {COMPLETE: ()}
    callers: dict[int | Scope, set[_Nest]] = {}  # by code, and by procedure
    for node, (parent, code) in enumerate(capture.nodes.values):
        if parent in nests:  # Partial stacks say nothing of the callers.
            nests[node] = nests[parent] + own[code]
            for key in code, places[code][0]:
                callers.setdefault(key, set()).add(nests[parent])
    shared = {key: _common_end(each) for key, each in callers.items()}
    around = {}
    for number, (module, _, address) in enumerate(capture.code.values):
        key = number if number in shared else places[number][0]
        around[module, address] = shared.get(key, ()) + own[number]
    return around


def _common_end(nests: Iterable[_Nest]) -> _Nest:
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
    parts = _short_name(function).split("::")
    forms = function.name, *("::".join(parts[at:]) for at in range(len(parts)))
    return any(form == pattern or fnmatchcase(form, pattern) for form in forms)
