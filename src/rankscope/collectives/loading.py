"""Run a user's file of algorithms, and say where the user's code went wrong."""

import os
import runpy
import traceback

from rankscope.collectives.registry import Algorithm, algorithms
from rankscope.errors import InputError, RankscopeError
from rankscope.files import StrPath

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def load_algorithms(path: StrPath) -> list[Algorithm]:
    """Run a Python file, and return the algorithms that it registered."""
    where = os.fspath(path)
    if not os.path.isfile(where):
        raise InputError("no such file of algorithms", "Check the path.", where)
    before = set(algorithms())
    try:
        runpy.run_path(where)
    except RankscopeError as error:
        raise error.at(_users_line(error)) from None
    except SyntaxError as error:
        place = f"{error.filename or where}:{error.lineno or 1}"
        cause = f"invalid Python: {error.msg}"
        raise InputError(cause, "Correct that line.", place) from None
    except Exception as error:  # the user's code may raise anything
        raise blame(error, "the file of algorithms").at(where) from error
    added = [entry for entry in algorithms() if entry not in before]
    if not added:
        raise InputError(
            "the file defines no algorithm",
            'Put @rankscope.collectives.algorithm("bcast") or the like above each.',
            where,
        )
    return added


def blame(error: Exception, doing: str) -> InputError:
    """Turn an exception in the user's code into a message that names their line."""
    cause = f"{type(error).__name__} in {doing}: {error}"
    return InputError(cause, "Correct that line.", _users_line(error))


def _users_line(error: Exception) -> str:
    places = [
        f"{frame.filename}:{frame.lineno}"
        for frame in traceback.extract_tb(error.__traceback__)
        # A compiled module's frames bear the relative path of its source.
        if not frame.filename.startswith((_PACKAGE, "src/rankscope/", "<frozen"))
    ]
    return places[-1] if places else ""
