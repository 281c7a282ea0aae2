# cython: infer_types=True
"""The points at which a replay can be observed. Subclasses are compiled too."""

import cython

from rankscope.sim.matching import Request
from rankscope.sim.process import Process


class Journal:
    def note_delay(self, process: Process, now: cython.double) -> cython.void:
        """A process has computed or slept since ``process.since``."""

    def note_release(
        self, process: Process, request: Request, cause: Request, now: cython.double
    ) -> cython.void:
        """A blocked process goes on, because ``cause`` has completed its request."""

    def note_arrival(self, send: Request, now: cython.double) -> cython.void:
        """A message has arrived."""
