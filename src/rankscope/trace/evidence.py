"""Decide a text trace's dialect from what its lines give away."""

from rankscope.errors import InputError
from rankscope.trace.dialects import Dialect


class WrongDialect(Exception):
    """The trace was being read as current, and turns out to be legacy."""


class Evidence:
    """The first line of each telling kind, while a trace is read as current.

    A send with three arguments fits both dialects: ``send 1 100000 0`` is 100000
    doubles, or an empty message with tag 100000.
    """

    def __init__(self, dialect: Dialect | None) -> None:
        self.is_settled = dialect is not None
        self.legacy_at = ""
        self.current_at = ""
        self.ambiguous_at = ""
        self.leans_current = False

    def legacy(self, where: str) -> None:
        """Note a line that only the legacy dialect has."""
        if self.is_settled or self.legacy_at:
            return
        self.legacy_at = where
        self._refuse_a_mixture()
        raise WrongDialect

    def current(self, where: str) -> None:
        """Note a line that has a tag for certain."""
        if not self.is_settled and not self.current_at:
            self.current_at = where
            self._refuse_a_mixture()

    def _refuse_a_mixture(self) -> None:
        if self.legacy_at and self.current_at:
            raise InputError(
                f"the trace mixes dialects: {self.legacy_at} is legacy (no tags), "
                f"and {self.current_at} is current (with tags)",
                "Mend one of the lines, or give --dialect current or --dialect legacy.",
            )

    def refuse_ambiguity(self) -> None:
        """Call this after the last line."""
        is_decided = self.is_settled or self.legacy_at or self.current_at
        if self.ambiguous_at and not (is_decided or self.leans_current):
            raise InputError(
                "the dialect is ambiguous: this message's arguments could be "
                "'peer tag count' or 'peer count datatype'",
                "Give --dialect current for the first, or --dialect legacy.",
                self.ambiguous_at,
            )
