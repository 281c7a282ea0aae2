"""Start a prepared command so that it behaves as if the shell had started it."""

import os
import signal
import subprocess
import threading
from contextlib import suppress
from typing import NoReturn

from rankscope.record.preloading import Launch

_FORWARDED = (
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
)


def become(launch: Launch) -> NoReturn:
    """Replace this process with the command, when there is nothing to do beside it."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvpe(launch.command[0], launch.command, launch.environment)


class RunningJob:
    """The command as a child, which gets this process's signals and shares its files.

    Use it as a context manager, and do in the block whatever goes on beside the job.
    Leaving the block waits for the job, even after an exception: our failure is no
    reason to end it.

    >>> with RunningJob(prepare(command)) as job:  # doctest: +SKIP
    ...     while job.wait(timeout=10) is None:
    ...         look_at(job.pid)
    """

    def __init__(self, launch: Launch) -> None:
        early: list[int] = []  # The job may be running before Popen has returned.
        is_main = threading.current_thread() is threading.main_thread()
        self._handlers = {
            number: signal.signal(number, lambda number, _: early.append(number))
            for number in _FORWARDED
            if is_main and signal.getsignal(number) != signal.SIG_IGN
        }
        try:
            self._process = subprocess.Popen(
                launch.command, env=launch.environment, close_fds=False
            )
        except BaseException:
            self._restore_handlers()
            raise
        self.pid = self._process.pid
        for number in self._handlers:
            signal.signal(number, self._forward)
        for each in early:
            self.send_signal(each)

    def _restore_handlers(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _forward(self, number: int, _frame: object) -> None:
        # The terminal has sent these to the job too, and to a launcher a second
        # Ctrl-C means "die at once, without cleaning up".
        if number not in (signal.SIGINT, signal.SIGQUIT) or not _has_the_terminal():
            self.send_signal(number)

    def send_signal(self, number: int) -> None:
        self._process.send_signal(number)

    def wait(self, timeout: float | None = None) -> int | None:
        """Return the exit status, or None if the job still runs after ``timeout``."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout)
            return self.status
        return None

    @property
    def status(self) -> int:
        """The exit status of a job that has ended, as a shell would give it."""
        code = self._process.returncode
        return 128 - code if code < 0 else code

    def __enter__(self) -> RunningJob:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.wait()
        finally:
            self._restore_handlers()


def _has_the_terminal() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
