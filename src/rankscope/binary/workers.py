"""Map a function over tasks in forked processes, which inherit all that is loaded.

Importing and starting ``ProcessPoolExecutor`` would add a third to a usual library's
time. Here the queue is a pipe of task numbers, and the caller is one of the workers.
"""

import marshal
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO, NoReturn

from rankscope.errors import RankscopeError
from rankscope.libc import memory_file

MOST_TASKS = 256  # so that a task's number is one byte


def map_forked[Task, Result](
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    jobs: int,
    progress: Callable[[float, float], None] | None = None,
) -> list[Result]:
    """Return the results in order. They must be of types that marshal can store."""
    queue, feed = os.pipe()
    os.write(feed, bytes(range(len(tasks))))
    os.close(feed)
    parent = os.getpid()
    results: dict[int, Result] = {}
    children: dict[int, BinaryIO] = {}
    try:
        for _ in range(min(jobs, len(tasks)) - 1):
            outbox = memory_file("results")
            if (pid := os.fork()) == 0:
                _serve(function, tasks, queue, outbox, parent)
            children[pid] = outbox
        for number in _numbers(queue):
            results[number] = function(tasks[number])
            if progress:
                progress(number + 1, len(tasks))
        for pid in list(children):
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            with children.pop(pid) as outbox:
                if status:
                    raise RankscopeError(
                        f"a worker process ended with status {status}",
                        "If memory ran out, use fewer jobs. -j 1 shows other causes.",
                    )
                results.update(_collect(outbox))
    finally:
        os.close(queue)
        for pid, outbox in children.items():
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            outbox.close()
    return [results[number] for number in range(len(tasks))]


def _numbers(queue: int) -> Iterator[int]:
    while number := os.read(queue, 1):
        yield number[0]


def _serve[Task](
    function: Callable[[Task], Any],
    tasks: Sequence[Task],
    queue: int,
    outbox: BinaryIO,
    parent: int,
) -> NoReturn:
    status = 1
    try:
        for number in _numbers(queue):
            if os.getppid() != parent:  # It was killed.
                break
            message = marshal.dumps((number, function(tasks[number])))
            outbox.write(len(message).to_bytes(8, "little"))
            outbox.write(message)
        outbox.flush()
        status = 0
    finally:
        os._exit(status)  # The parent's buffers and exit handlers are not ours to run.


def _collect[Result](outbox: BinaryIO) -> Iterator[tuple[int, Result]]:
    outbox.seek(0)
    while size := int.from_bytes(outbox.read(8), "little"):
        yield marshal.loads(outbox.read(size))
