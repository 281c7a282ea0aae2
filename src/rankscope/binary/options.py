"""The choices in recovering structure."""

import os
from typing import NamedTuple


class Options(NamedTuple):
    """How machine loops become source loops. The defaults are safe."""

    irreducible_loops: bool = True
    """Count a cycle with several entries as a loop."""
    forward_substitution: bool = True
    """Assume that code of earlier lines was moved into loops, and place loops by
    their tests. Otherwise a loop starts at the earliest line within it."""
    false_inlines: bool = True
    """Dissolve a part of a function that was split off and then inlined back."""
    runtime_loops: bool = True
    """Dissolve the loops that OpenMP adds to fetch work and to update atomically."""
    copies: bool = True
    """Merge the peeled, unrolled and versioned copies of one source loop."""
    nests: bool = True
    """Merge nested machine loops that stem from one source loop."""
    statements: bool = True
    """Coalesce the code of one line into one statement, in its deepest loop."""
    empty_scopes: bool = True
    """Drop scopes that own no address."""
    unsafe_merge: bool = False
    """Fuse any loops that share a line, even different ones."""

    def without(self, *steps: str) -> Options:
        """Return these options with normalisation steps, from ``STEPS``, turned off."""
        return self._replace(**dict.fromkeys(steps, False))


STEPS = (
    "false_inlines",
    "runtime_loops",
    "copies",
    "nests",
    "statements",
    "empty_scopes",
)


def default_jobs() -> int:
    """Return the processors at hand, up to what is polite on a login node."""
    return min(os.process_cpu_count() or 1, 8)
