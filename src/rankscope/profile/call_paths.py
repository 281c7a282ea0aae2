"""Spell a capture's paths of addresses out as paths of scopes, as a user reads them."""

import os
from collections import Counter
from itertools import groupby
from typing import NamedTuple

from rankscope.live import libraries
from rankscope.profile import costs
from rankscope.profile.capture import (
    LOOP,
    NO_RANK,
    PROCEDURE,
    STATEMENT,
    Capture,
    Place,
    Scope,
    Table,
    Threads,
    unnamed_place,
)

MPI = "MPI"
PARTIAL_ROOT = Scope(PROCEDURE, "[partial stacks]", None, None, "")
_UNKNOWN_CALL = "[MPI]"
_RECORDER = "librankscope.so"


class CallPath(NamedTuple):
    """Scopes from the outermost inward, by their numbers, and their samples."""

    scopes: tuple[int, ...]
    """Each procedure and inlined function follows its call's statement, if known."""
    own: tuple[int, ...]
    """The positions of the scopes to whose exclusive cost the samples count."""
    mpi_at: int | None
    """The position of the call into MPI."""
    is_main_thread: bool
    tally: int


def threads_by_rank(capture: Capture) -> dict[Threads, int]:
    """Say which threads count for which rank. A plain program is rank 0."""
    ranked = {each: each.rank for each in capture.counts if each.rank != NO_RANK}
    return ranked or dict.fromkeys(capture.counts, 0)


def place_of(capture: Capture, code: int) -> Place:
    module = capture.code.values[code].module
    return capture.places.get(code) or unnamed_place(os.path.basename(module))


class Speller:
    """Makes the paths of some ranks, and numbers their scopes."""

    def __init__(self, capture: Capture) -> None:
        self.scopes: Table[Scope] = Table()
        self.complete_samples = 0
        self._capture = capture
        self._places = [place_of(capture, x) for x in range(len(capture.code.values))]
        numbered = {x: tuple(map(self.scopes.number, x.scopes)) for x in self._places}
        self._numbers = [numbered[place] for place in self._places]
        self._code_samples: Counter[int] = Counter()

    def paths(self, ranks: list[int]) -> list[CallPath]:
        lane_of = {rank: lane for lane, rank in enumerate(ranks)}
        chosen = [
            (threads.is_main, lane_of[rank], self._capture.counts[threads])
            for threads, rank in threads_by_rank(self._capture).items()
            if rank in lane_of
        ]
        samples: Counter[int] = Counter()
        for _, _, counts in chosen:
            samples.update(counts)
        spellings: Table[tuple[tuple[int, ...], int | None]] = Table()
        spelt = {x: spellings.number(self._spell(x, n)) for x, n in samples.items()}
        paths = []
        for is_main in True, False:
            lanes = {}
            for _, lane, counts in (each for each in chosen if each[0] == is_main):
                for node, count in counts.items():
                    if (number := spelt[node]) not in lanes:
                        lanes[number] = costs.empty_lanes(len(ranks))
                    lanes[number][lane] += count
            while lanes:
                number, by_rank = lanes.popitem()
                scopes, mpi_at = spellings.values[number]
                tally = costs.tally_of(by_rank)
                paths.append(
                    CallPath(scopes, self._own(scopes), mpi_at, is_main, tally)
                )
        return paths

    def vector_bits(self) -> dict[int, int]:
        """By loop: the width of the copy in which most of its samples are."""
        votes: dict[int, Counter[int]] = {}
        for code, samples in self._code_samples.items():
            loops = [x for x in self._numbers[code] if self._kind(x) == LOOP]
            for loop, bits in zip(loops, self._places[code].vector_bits, strict=True):
                votes.setdefault(loop, Counter())[bits] += samples
        return {loop: each.most_common(1)[0][0] for loop, each in votes.items()}

    def _kind(self, scope: int) -> str:
        return self.scopes.values[scope].kind

    def _procedure(self, code: int) -> Scope:
        return self._places[code].scopes[0]

    def _spell(self, node: int, samples: int) -> tuple[tuple[int, ...], int | None]:
        nodes, complete = self._capture.lineage(node)
        path = [self._capture.nodes.values[each][1] for each in nodes]
        self._code_samples.update(dict.fromkeys(path, samples))
        self.complete_samples += samples * complete
        calls = self._capture.calls
        entry = next((at for at, x in enumerate(nodes) if x in calls), len(nodes))
        scopes = [] if complete else [self.scopes.number(PARTIAL_ROOT)]
        start = self._start_up_frames(path) if complete else 0
        scopes += self._joined(path[start:entry])
        if entry == len(nodes):
            return tuple(scopes), None
        mpi_at, name = len(scopes), calls[nodes[entry]]
        call = Scope(PROCEDURE, name or _UNKNOWN_CALL, None, None, MPI)
        scopes.append(self.scopes.number(call))
        scopes += self._joined(self._beneath_call(path[entry:], name))
        return tuple(scopes), mpi_at

    def _joined(self, path: list[int]) -> list[int]:
        """Frames that cannot be told apart, as in a stripped library, become one."""
        frames = groupby(self._numbers[code] for code in path)
        return [scope for scopes, _ in frames for scope in scopes]

    def _start_up_frames(self, path: list[int]) -> int:
        """Count the C library's frames before ``main`` or a thread's start."""
        procedures = [self._procedure(code) for code in path[:6]]
        for at, procedure in enumerate(procedures[1:], 1):
            if not libraries.is_system(procedure.module):
                return at if libraries.is_system(procedures[at - 1].module) else 0
        return 0

    def _beneath_call(self, path: list[int], name: str) -> list[int]:
        """Leave out the recorder's frames, and the library's name for the call."""
        modules = [self._procedure(code).module for code in path]
        first = next((at for at, x in enumerate(modules) if x != _RECORDER), len(path))
        if first == len(path) or libraries.is_system(modules[first]):
            first = 0  # The recorder itself is running.
        same = (name, f"P{name}")
        return [code for code in path[first:] if self._procedure(code).name not in same]

    def _own(self, scopes: tuple[int, ...]) -> tuple[int, ...]:
        """Return where the innermost scope of each kind is, in the running frame."""
        found: dict[str, int] = {}
        for at in reversed(range(len(scopes))):
            kind = self._kind(scopes[at])
            if kind != STATEMENT or at == len(scopes) - 1:
                found.setdefault(kind, at)
            if kind == PROCEDURE:
                break
        return tuple(found.values())
