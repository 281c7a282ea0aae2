"""Keep the finished points of a sweep, so that it resumes after an interruption.

A point is filed under a digest of all that its result depends on. After any change to
the trace, the platform or the options, it is therefore replayed and not recalled.
"""

import hashlib
import json
import os
import pickle
from contextlib import suppress
from pathlib import Path

from rankscope.cache import cache_folder
from rankscope.collectives.planner import RULES_KEY
from rankscope.collectives.registry import own_algorithms
from rankscope.collectives.rules import load_rules
from rankscope.predict.scenario import Scenario
from rankscope.predict.workers import Timing, pack_trace
from rankscope.sim.simulate import combine_options
from rankscope.trace.model import Trace
from rankscope.version import __version__


def _digest(*parts: object) -> str:
    return hashlib.sha256(pickle.dumps(parts)).hexdigest()[:32]


def _sources_of_own_algorithms() -> list[bytes]:
    sources = []
    for entry in own_algorithms():
        try:
            sources.append(Path(entry.file).read_bytes())
        except OSError:
            sources.append(os.urandom(16))  # it may have changed, for all we know
    return sources


def point_key(scenario: Scenario) -> str:
    options = combine_options(scenario.platform, scenario.cfg)
    if options.get(RULES_KEY):
        options[RULES_KEY] = str(load_rules(options[RULES_KEY]))
    return _digest(scenario.platform, scenario.hosts, repr(options))


class Checkpoint:
    """A file in the user's cache with a line for each point. It goes when all are."""

    def __init__(self, trace: Trace, sweep_name: str) -> None:
        self.timings: dict[str, Timing] = {}
        self.problem: str | None = None
        sources = _sources_of_own_algorithms()
        name = _digest(__version__, pack_trace(trace), sources, sweep_name)
        self._path: Path | None = None
        try:
            self._path = cache_folder("sweeps") / f"{name}.jsonl"
            self._path.touch()
            lines = self._path.read_bytes().splitlines()
        except OSError as error:
            self._give_up(error)
            return
        for line in lines:
            with suppress(ValueError, TypeError):  # a line that was cut short
                key, *fields = json.loads(line)
                self.timings[key] = Timing(*fields)

    def keep(self, key: str, timing: Timing) -> None:
        self.timings[key] = timing
        if self._path is not None:
            try:
                with self._path.open("a") as file:
                    file.write("\n" + json.dumps([key, *timing]))
            except OSError as error:
                self._give_up(error)

    def discard(self) -> None:
        if self._path is not None:
            self._path.unlink(missing_ok=True)

    def _give_up(self, error: OSError) -> None:
        self._path = None
        self.problem = f"finished points were not kept for resuming: {error}"
