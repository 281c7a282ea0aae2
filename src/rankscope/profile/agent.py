"""The sampler of a host on which ``rankscope record`` itself does not run.

The job's first process there starts it, and hands it a socket that already listens. It
ends with the last process that has greeted it, or when the recording is closed.
"""

import os
import signal
import socket
import sys
import time
from contextlib import closing, suppress

from rankscope.errors import RankscopeError
from rankscope.live import procfs
from rankscope.profile.folder import FINISHED, UNFINISHED
from rankscope.profile.reception import Reception
from rankscope.profile.sampler import open_sampler
lazy from rankscope.profile.attribution import attribute

_LISTENER = 3
_FIRST_GREETING = 10.0  # seconds to wait for it
_CHECK_INTERVAL = 2.0  # seconds between looks at the shared folder


class _Shift:
    """Knows when the agent's work is over."""

    def __init__(self, reception: Reception, script: str) -> None:
        self._reception = reception
        self._script = script
        self._began = self._checked = time.monotonic()
        self._is_told_to_end = False
        for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
            signal.signal(number, self._end)

    def _end(self, *_: object) -> None:
        self._is_told_to_end = True

    def is_over(self) -> bool:
        now = time.monotonic()
        if now > self._checked + _CHECK_INTERVAL:
            self._checked = now
            self._is_told_to_end |= not os.path.exists(self._script)
        if not self._reception.has_had_guests:
            return now > self._began + _FIRST_GREETING
        guests = map(procfs.Process, self._reception.guests)
        return self._is_told_to_end or all(each.has_exited for each in guests)


def _leave_the_job() -> None:
    """Let go of the files, process group and core of the process that started us."""
    for descriptor in procfs.numbered("/proc/self/fd"):
        if descriptor > _LISTENER:
            with suppress(OSError):
                os.close(descriptor)
    with suppress(OSError):
        os.setsid()
    with suppress(OSError):
        os.sched_setaffinity(0, range(os.sysconf("SC_NPROCESSORS_CONF")))


def main(script: str, rate: str, method: str) -> None:
    _leave_the_job()
    listener = socket.socket(fileno=_LISTENER)
    with (
        open_sampler(float(rate), method or None) as sampler,
        closing(Reception(sampler, listener, os.path.dirname(script))) as reception,
    ):
        reception.save()  # so that the recording waits for this host
        reception.serve(_Shift(reception, script).is_over)
        reception.stop_listening()
        sampler.stop()
        reception.save()  # in case we are killed in the next step

        attribute(sampler.capture, sampler.open_files())
        reception.save()
        os.rename(reception.path, reception.path.removesuffix(UNFINISHED) + FINISHED)


if __name__ == "__main__":
    with suppress(RankscopeError, OSError):  # The recording names the ranks it lacks.
        main(*sys.argv[1:])
