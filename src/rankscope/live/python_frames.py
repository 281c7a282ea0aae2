"""Put Python's frames where the interpreter's own are. pystack reads them.

It reads without stopping the process, as its way of stopping sends SIGSTOP.
"""

from collections.abc import Callable
from itertools import groupby
from typing import Any
lazy import logging

lazy from pystack import engine, errors

from rankscope.live import libraries
from rankscope.live.frames import Span
from rankscope.live.model import Frame
from rankscope.live.problems import Failure
from rankscope.live.snapshot import ProcessSnapshot

MODULE = "python"
NOT_INSTALLED = Failure(
    "Python frames are not shown", "For them:  pip install 'rankscope[python]'"
)
_EVALUATOR = "_PyEval_EvalFrame"
_CONSTRUCTOR_SHIM = "__init__"  # the file of a frame that checks what __init__ returns

# By thread id: for each call of the evaluator, the Python frames that it runs.
type PythonStacks = dict[int, list[list[Span]]]


def runs_python(process: ProcessSnapshot) -> bool:
    modules = {x.site.module for thread in process.threads for x in thread.frames}
    return any(module and libraries.is_python(module.name) for module in modules)


def of_process(pid: int, variables: bool) -> PythonStacks | Failure:
    return _read(
        lambda: engine.get_process_threads(pid, stop_process=False, locals=variables)
    )


def of_core(core: str, executable: str, variables: bool) -> PythonStacks | Failure:
    return _read(
        lambda: engine.get_process_threads_for_core(
            core,
            executable,
            native_mode=engine.NativeReportingMode.OFF,
            locals=variables,
        )
    )


def _read(ask: Callable[[], Any]) -> PythonStacks | Failure:
    logging.getLogger("pystack").setLevel(logging.CRITICAL)
    try:
        threads = ask()
    except ImportError:
        return NOT_INSTALLED
    except errors.PystackError, RuntimeError, OSError, ValueError:
        return Failure(
            "Python frames could not be read", "Try again, or update pystack."
        )
    stacks: PythonStacks = {}
    for thread in threads:
        calls = stacks.setdefault(thread.tid, [])
        for frame in thread.all_frames:
            if frame.is_entry or not calls:
                calls.append([])
            code = frame.code
            if not frame.is_shim and code.filename != _CONSTRUCTOR_SHIM:
                line = code.location.lineno or None
                calls[-1].append(
                    Span((Frame(code.scope, code.filename, line, MODULE),), frame)
                )
    return stacks


def _is_interpreter(span: Span) -> bool:
    return span.module is not None and libraries.is_python(span.module.name)


def _evaluates(span: Span) -> bool:
    return (span.frames[0].function or "").startswith(_EVALUATOR)


def merged(spans: list[Span], calls: list[list[Span]]) -> list[Span]:
    """Return a thread's spans with the interpreter's replaced by Python's."""
    if not spans:
        return [span for call in calls for span in call]
    runs = [(python, list(run)) for python, run in groupby(spans, _is_interpreter)]
    counts = [sum(map(_evaluates, run)) if python else 0 for python, run in runs]
    if not calls or not any(python for python, _ in runs):
        return spans
    if sum(counts) != len(calls):
        # A stripped interpreter hides some. The order is still sure from the last on.
        last = max(index for index, (python, _) in enumerate(runs) if python)
        last = max((i for i, count in enumerate(counts) if count), default=last)
        runs, counts = runs[last:], [len(calls)] + [0] * (len(runs) - last - 1)
    result: list[Span] = []
    pending = iter(calls)
    for (python, run), count in zip(runs, counts, strict=True):
        if not python:
            result += run
        for _ in range(count):
            result += next(pending)
    return result


def variables(frame: Any) -> list[tuple[bool, str, str, str]]:
    """Return the arguments and locals of pystack's frame, whose types go unnamed."""
    arguments = [(True, "", name, value) for name, value in frame.arguments.items()]
    return arguments + [
        (False, "", name, value) for name, value in frame.locals.items()
    ]
