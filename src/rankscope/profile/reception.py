"""The sampler of one host at work, while a job is recorded.

Processes that the job starts on other hosts, or through Slurm, are no descendants of
ours. So every process that loads the preloaded library greets its host's sampler, and
starts one if there is none (``record/preload/sampler.c``). It waits for the answer, and
so is sampled from before ``main``. It also says goodbye, which gives the sampler time
to save its work before Slurm ends whatever a step has left running.

The socket is in the abstract namespace: it is no file and no port, and goes with us.
"""

import math
import os
import select
import socket
import struct
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from rankscope.errors import RankscopeError
from rankscope.live import procfs
from rankscope.profile.capture import NO_RANK
from rankscope.profile.folder import UNFINISHED
from rankscope.profile.sampler import Sampler, rank_of
from rankscope.profile.storage import write_capture

_HELLO, _GOODBYE = b"h", b"g"
_CREDENTIALS = struct.Struct("iII")
_PATIENCE = 1.0  # seconds for a process that has connected to speak
_AFTERMATH = 0.05  # seconds, in which one that has said goodbye is likely to be gone
_FIRST_SAVE, _LONGEST_UNSAVED = 1.0, 30.0
_SAVING_SHARE = 0.002  # of the time, at most


def listen(name: str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(f"\0{name}")
    listener.listen(socket.SOMAXCONN)
    return listener


class Reception:
    """Drives a sampler, and saves its capture in ``folder`` now and then."""

    def __init__(self, sampler: Sampler, listener: socket.socket, folder: str) -> None:
        self.sampler = sampler
        self.guests: set[int] = set()
        """The processes that have said hello, and not goodbye."""
        self.has_had_guests = False
        self.path = os.path.join(folder, f"{os.urandom(8).hex()}{UNFINISHED}")
        self._listener = listener
        self._listener.setblocking(False)
        self._unanswered: list[socket.socket] = []
        self._began = time.monotonic()
        self._next_save = self._began + _FIRST_SAVE

    def serve(self, is_over: Callable[[], bool], wakers: Sequence[int] = ()) -> None:
        """Work until ``is_over``. The last to speak get their answer at ``close``."""
        poller = select.poll()
        for descriptor in self._listener.fileno(), *self.sampler.descriptors, *wakers:
            poller.register(descriptor, select.POLLIN)
        messages: list[tuple[int, bytes]] = []
        while not is_over():
            self._answer()
            if time.monotonic() >= self._next_save:
                self.save()
            pause = min(self.sampler.interval, _AFTERMATH if messages else math.inf)
            ready = dict(poller.poll(pause * 1000))
            messages = self._receive() if self._listener.fileno() in ready else []
            self.sampler.collect()
            for pid, message in messages:
                if message == _HELLO:
                    self._welcome(pid)
                elif message == _GOODBYE:
                    self.guests.discard(pid)

    def save(self) -> None:
        before = time.process_time()
        with suppress(RankscopeError):  # The disk may have room again later.
            write_capture(self.sampler.summary(), self.path)
        cost, now = time.process_time() - before, time.monotonic()
        pause = min(max(now - self._began, _FIRST_SAVE), _LONGEST_UNSAVED)
        self._next_save = now + max(pause, cost / _SAVING_SHARE)

    def stop_listening(self) -> None:
        self._listener.close()

    def close(self) -> None:
        self.stop_listening()
        self._answer()

    def _receive(self) -> list[tuple[int, bytes]]:
        messages = []
        with suppress(OSError):  # until nobody is waiting
            while True:
                connection, _ = self._listener.accept()
                self._unanswered.append(connection)
                pid, user, _ = _CREDENTIALS.unpack(
                    connection.getsockopt(
                        socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size
                    )
                )
                if pid and user == os.getuid():
                    connection.settimeout(_PATIENCE)
                    messages.append((pid, connection.recv(1)))
        return messages

    def _answer(self) -> None:
        while self._unanswered:
            with self._unanswered.pop() as connection, suppress(OSError):
                connection.send(b".", socket.MSG_NOSIGNAL)

    def _welcome(self, pid: int) -> None:
        self.guests.add(pid)
        self.has_had_guests = True
        if self.sampler.covers(pid):
            self.sampler.identify(pid)
            return
        lineage = procfs.Processes().lineage(pid)
        if any(self.sampler.covers(each.pid) for each in lineage):
            return  # It has inherited the clock, though we have not heard of it yet.
        try:
            self.sampler.attach(pid, rank_of(pid, NO_RANK), is_starting=True)
        except OSError as error:
            host = self.sampler.host.name
            self.sampler.capture.warn(f"{host} refused sampling: {error.strerror}")
