"""Say where a thread is: the line of its MPI call, or its stack and its loops."""

from collections.abc import Iterator
from contextlib import suppress

from rankscope.binary.arguments import Code
from rankscope.binary.unwind import MachineFrame
from rankscope.errors import InputError
from rankscope.live import libraries, python_frames
from rankscope.live.frames import Describer, Span
from rankscope.live.model import Frame
from rankscope.live.problems import Failure
from rankscope.live.snapshot import ProcessSnapshot, ThreadSnapshot
from rankscope.live.why.model import Loop, Place
from rankscope.record.sites import is_cxx_binding


def spans_of(
    describer: Describer, process: ProcessSnapshot, thread: ThreadSnapshot
) -> list[Span]:
    """Return a thread's frames, with Python's if they can be read."""
    spans = describer.spans(thread)
    if python_frames.runs_python(process):
        python = python_frames.of_process(process.pid, variables=False)
        if not isinstance(python, Failure):
            return python_frames.merged(spans, python.get(thread.tid, []))
    return spans


def caller_of(name: str, spans: list[Span]) -> Frame:
    """Return the user's frame that makes an MPI call."""
    caller = Frame(None)
    for frames, _, module in spans:
        is_interpreter = module and libraries.is_python(module.name)
        for frame in frames:
            if frame.function == name or is_cxx_binding(frame.function):
                return caller
            caller = Frame(None) if is_interpreter else frame
    return Frame(None)


def place_of(spans: list[Span], code: Code) -> Place:
    frames = [frame for span in spans for frame in span.frames]
    while len(frames) > 1 and libraries.is_system(frames[-2].module or ""):
        frames.pop()  # "sleep" says more than what it calls.
    return Place(tuple(frames), tuple(x for span in spans for x in _loops(span, code)))


def _loops(span: Span, code: Code) -> Iterator[Loop]:
    frames, source, module = span
    if not module or libraries.is_runtime(module.name):
        return
    if not isinstance(source, MachineFrame) or not (analyser := code.analyser(module)):
        return
    functions = (frame.function for frame in frames)
    function = next(functions)
    with suppress(InputError):
        for scope in analyser.scopes_at(source.site.link_address):
            if scope.kind == "inline":
                function = next(functions, function)
            elif scope.kind == "loop":
                yield Loop(function, scope.file, scope.line)
