"""The failures that a user can mend. Each says where, why and what to do."""

lazy import difflib

lazy from rankscope.waitfor import Verdict

DEADLOCK_STATUS = 3


class RankscopeError(Exception):
    """An expected failure, which the command line prints without a traceback."""

    exit_status = 1

    def __init__(self, cause: str, remedy: str = "", where: str = "") -> None:
        super().__init__(cause, remedy, where)
        self.cause = cause
        self.remedy = remedy
        self.where = where

    def __str__(self) -> str:
        headline = f"{self.where}: {self.cause}" if self.where else self.cause
        return "\n  ".join([headline, *self.remedy.splitlines()])

    def at(self, where: str) -> RankscopeError:
        """Give the error a place, such as ``file:line``, unless it has one."""
        self.where = self.where or where
        self.args = (self.cause, self.remedy, self.where)
        return self


class InputError(RankscopeError):
    """A file or a value is malformed, unsupported or past a stated limit."""


class UsageError(RankscopeError):
    """The arguments of a command do not fit together."""

    exit_status = 2


class UnavailableError(RankscopeError):
    """The machine lacks a library, a tool or a permission."""


class DeadlockError(RankscopeError):
    """A replay is stuck. ``verdict`` says who waits for whom."""

    exit_status = DEADLOCK_STATUS
    verdict: Verdict


def newer_format(what: str, version: object, known: int) -> InputError:
    """Return the refusal of a stored file that a later release wrote."""
    cause = f"the {what} has format {version}, and this rankscope reads up to {known}"
    return InputError(cause, "Upgrade rankscope.")


def suggest(word: str, choices: list[str]) -> str:
    """Return the remedy for a misspelt name: the nearest choice, or all of them."""
    nearest = difflib.get_close_matches(word, choices, n=1)
    if nearest:
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(choices)}."
