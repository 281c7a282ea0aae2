"""Run a user's file of algorithms, and say where the user's code went wrong."""

import os
import runpy
import traceback

from rankscope.collectives.registry import Algorithm, algorithms
from rankscope.errors import InputError, RankscopeError
from rankscope.files import StrPath


def load_algorithms(path: StrPath) -> list[Algorithm]:
    """Run a Python file, and return the algorithms that it registered."""
    where = os.fspath(path)
    if not os.path.isfile(where):
        raise InputError("no such file of algorithms", "Check the path.", where)
    before = set(algorithms())
    try:
        runpy.run_path(where)
    except RankscopeError as error:
        raise error.at(_last_line_in(where, error)) from None
    except SyntaxError as error:
        place = f"{error.filename or where}:{error.lineno or 1}"
        cause = f"invalid Python: {error.msg}"
        raise InputError(cause, "Correct that line.", place) from None
    except Exception as error:  # the user's code may raise anything
        raise blame(error, "the file of algorithms", where) from error
    added = [entry for entry in algorithms() if entry not in before]
    if not added:
        raise InputError(
            "the file defines no algorithm",
            'Put @rankscope.collectives.algorithm("bcast") or the like above each.',
            where,
        )
    return added


def blame(error: Exception, doing: str, file: str) -> InputError:
    """Turn an exception in the user's code into a message that names their line."""
    cause = f"{type(error).__name__} in {doing}: {error}"
    return InputError(cause, "Correct that line.", _last_line_in(file, error))


def _last_line_in(file: str, error: Exception) -> str:
    places = [
        f"{file}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_filename == file
    ]
    return places[-1] if places else file
