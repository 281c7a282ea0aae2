# cython: wraparound=False
# distutils: include_dirs = src/rankscope/record
# distutils: depends = src/rankscope/record/preload/format.h
"""Decode one rank's stream into a program. docs/recording.md gives the grammar.

A call is parsed once, into steps, which are then performed each time that the stream
refers to it. Every number is checked as it is read.
"""

import os
from collections import Counter
from typing import NamedTuple

import cython
from cython.cimports.rankscope.record import wire
from cython.cimports.rankscope.record.performer import CallSite, Performer
from cython.cimports.rankscope.trace.program import Program

from rankscope.errors import InputError, newer_format
from rankscope.ranks import MAX_RANKS
from rankscope.record.folder import damaged
from rankscope.record.tables import Blocks, Definition, RawSite, Run, Tables

NANOSECOND = cython.declare(cython.double, 1e-9)
ANY_NUMBER = cython.declare(cython.ulonglong, 1 << 63)
TAG_LIMIT = cython.declare(cython.ulonglong, (1 << 31) + 1)


class Header(NamedTuple):
    rank: int
    size: int
    pid: int
    host: str


class Stream(NamedTuple):
    """What one rank recorded."""

    program: Program
    calls: Counter[str]
    omissions: Counter[tuple[int, str]]  # by ``enum omission`` and call
    elapsed: float | None  # from MPI_Init to MPI_Finalize, if it got that far
    cut_reason: str  # why the rank stopped recording, if it chose to


@cython.final
@cython.cclass
class Decoder:
    """Reads the header when it is made, and raises EOFError if there is none yet."""

    header = cython.declare(object, visibility="readonly")
    data: bytes
    cursor: cython.pointer[cython.uchar]
    end: cython.pointer[cython.uchar]
    size: cython.int

    tables: Tables
    texts: dict[int, str]
    sites: list[CallSite]
    definitions: list[Definition]
    contexts: dict[int, int]
    steps: Program
    call_starts: list[int]  # where each call's steps start, and the last ones end
    call_sites: list[CallSite]

    performer: Performer
    slept: cython.double  # since the last call

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.cursor = cython.cast(cython.pointer[cython.uchar], data)
        self.end = self.cursor + len(data)
        magic: bytes = wire.STREAM_MAGIC
        if len(data) < len(magic) or not data[0]:
            raise EOFError
        if not data.startswith(magic):
            raise damaged("this is not a stream of calls")
        self.cursor += len(magic)
        version = self.read_number()
        if version > wire.STREAM_VERSION:
            raise newer_format("recording", version, wire.STREAM_VERSION)
        rank = self.read_number()
        self.size = self.read_below(MAX_RANKS + 1)
        self.header = Header(rank, self.size, self.read_number(), self.read_text())
        if rank >= self.header.size:
            raise damaged("its rank is not one of its job's")

    def decode(self, tables: Tables, keeps_actions: bool = True) -> Stream:
        """Read to the end, or to the last whole record. Call this once."""
        self.tables = tables
        self.texts, self.contexts = {0: ""}, {0: 0}
        self.sites, self.definitions = [], []
        self.call_starts, self.call_sites = [0], []
        self.steps = Program()
        performer: Performer = Performer(self.steps, keeps_actions)
        self.performer = performer
        try:
            cut_reason = self.read_records()
        except EOFError:
            cut_reason = ""
        except InputError as error:
            offset = len(self.data) - (self.end - self.cursor)
            raise InputError(
                f"{error.cause}, near byte {offset}", error.remedy
            ) from None
        calls: Counter[str] = Counter()
        for site in self.sites:
            calls[site.name] += site.calls
        return Stream(
            performer.finish(),
            +calls,
            performer.omissions,
            performer.elapsed,
            cut_reason,
        )

    # Numbers and texts

    @cython.cfunc
    @cython.inline
    def read_number(self) -> cython.ulonglong:
        value: cython.ulonglong = 0
        shift: cython.int
        for shift in range(0, 64, 7):
            if self.cursor == self.end:
                raise EOFError
            byte: cython.ulonglong = self.cursor[0]
            self.cursor += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise damaged("a number is too long")

    @cython.cfunc
    def read_below(self, limit: cython.ulonglong) -> cython.longlong:
        value = self.read_number()
        if value >= limit:
            raise damaged("a number is out of range")
        return value

    @cython.cfunc
    def read_length(self) -> cython.Py_ssize_t:
        """Read how many items follow, each of which takes a byte or more."""
        length = self.read_below(ANY_NUMBER)
        if length > self.end - self.cursor:
            raise EOFError
        return length

    @cython.cfunc
    def read_text(self) -> str:
        length = self.read_length()
        text: bytes = self.cursor[:length]
        self.cursor += length
        return os.fsdecode(text)

    @cython.cfunc
    def read_defined_text(self) -> str:
        text = self.texts.get(self.read_number())
        if text is None:
            raise damaged("a text is missing")
        return text

    # Records

    @cython.cfunc
    def read_records(self) -> str:
        while self.performer.elapsed is None:
            code = self.read_number()
            if code >= wire.RECORD_FIRST_CALL:
                self.read_call(code - wire.RECORD_FIRST_CALL)
            elif code == wire.RECORD_SLEEP:
                self.slept += self.read_number() * NANOSECOND
            elif code == wire.RECORD_TEXT:
                key = self.read_number()
                self.texts[key] = self.read_text()
            elif code == wire.RECORD_SITE:
                self.read_site()
            elif code == wire.RECORD_COMMUNICATOR:
                identity, local = self.read_number(), self.read_group()
                self.definitions.append(Definition(identity, local, self.read_group()))
            elif code == wire.RECORD_CUT:
                return self.read_text()
            elif code == wire.RECORD_END:
                break
            else:
                raise damaged("a record is of no known kind")
        return ""

    @cython.cfunc
    def read_site(self) -> cython.void:
        raw = RawSite(
            self.read_defined_text(),
            self.read_defined_text(),
            self.read_defined_text(),
            self.read_number(),
            self.read_defined_text(),
            self.read_defined_text(),
            self.read_number(),
        )
        self.sites.append(CallSite(self.tables.add_site(raw), raw.call))

    @cython.cfunc
    def read_group(self) -> list[Run]:
        runs = []
        missing = self.read_below(MAX_RANKS)
        while missing > 0:
            count = self.read_below(missing + 1)
            first = self.read_below(MAX_RANKS) + wire.OUTSIDER
            step = self.read_below(2 * MAX_RANKS)
            runs.append((count, first, -(step + 1) // 2 if step % 2 else step // 2))
            missing -= count
        return runs

    @cython.cfunc
    def read_call(self, code: cython.ulonglong) -> cython.void:
        """An even code has a site, and steps follow. An odd one repeats a call."""
        computed = self.read_number() * NANOSECOND
        index = cython.cast(cython.Py_ssize_t, code >> 1)
        call: cython.Py_ssize_t = len(self.call_sites)
        if code & 1:
            if index >= call:
                raise damaged("a call repeats one that is missing")
            call -= index + 1
        else:
            if not 0 < index <= len(self.sites):
                raise damaged("a call site is missing")
            while self.read_step():
                pass
            self.call_sites.append(self.sites[index - 1])
            self.call_starts.append(self.steps.length)
        site = self.call_sites[call]
        site.calls += 1
        self.performer.pass_time(computed, self.slept, site)
        self.slept = 0
        self.performer.perform(self.call_starts[call], self.call_starts[call + 1], site)

    # Parsing steps

    @cython.cfunc
    def read_step(self) -> cython.bint:
        """Return whether the call has more."""
        code = self.read_below(2 * wire.STEP_MORE)
        kind: cython.int = code & ~wire.STEP_MORE
        step = self.steps.push(kind, 0)
        if kind == wire.STEP_FINALIZE:
            step.amount = self.read_number() * NANOSECOND
        elif kind == wire.STEP_OMIT:
            step.peer = self.read_below(wire.OMIT_FAILED + 1)
        elif kind == wire.STEP_MIRROR:
            if self.steps.length < 2 or (step - 1).kind != wire.STEP_SEND:
                raise damaged("a receive mirrors no send")
            step[0] = (step - 1)[0]
            step.kind, step.peer = wire.STEP_RECEIVE, self.read_peer()
        elif kind < wire.STEP_OMIT:
            step.slot = self.read_below(wire.SLOT_LIMIT) - 1  # so 0 is NO_SLOT
        else:
            raise damaged("a step is of no known kind")

        if kind <= wire.STEP_COLLECTIVE:
            step.communicator = self.read_context()
        if kind <= wire.STEP_PROBE or kind == wire.STEP_RESOLVE:
            step.peer = self.read_peer()
            step.tag = self.read_below(TAG_LIMIT) - 1
        if kind == wire.STEP_SEND:
            bytes_and_mode = self.read_number()
            step.amount, step.mode = bytes_and_mode >> 2, bytes_and_mode & 3
            if step.mode > wire.MODE_BUFFERED:
                raise damaged("a send is of no known mode")
        elif kind == wire.STEP_RECEIVE:
            step.amount = self.read_number()
        elif kind == wire.STEP_COLLECTIVE:
            step.peer = self.read_collective(step.communicator)
        return code != kind

    @cython.cfunc
    def read_peer(self) -> cython.int:
        lowest: cython.int = wire.NULL_PEER
        return lowest + self.read_below(self.size - lowest)

    @cython.cfunc
    def read_context(self) -> cython.int:
        context = self.read_below(2 * len(self.definitions))
        if context not in self.contexts:
            definition, is_private = self.definitions[context >> 1], bool(context & 1)
            self.contexts[context] = self.tables.add_context(definition, is_private)
        return self.contexts[context]

    @cython.cfunc
    def read_collective(self, communicator: cython.int) -> cython.int:
        pattern = self.read_below(wire.PATTERN_ALLTOALLV + 1)
        root, sent, received = 0, Blocks(), Blocks()
        if pattern != wire.PATTERN_BARRIER:
            root = self.read_below(MAX_RANKS)
            sent, received = self.read_blocks(), self.read_blocks()
        return self.tables.add_collective(communicator, pattern, root, sent, received)

    @cython.cfunc
    def read_blocks(self) -> Blocks:
        type_size, length = self.read_below(ANY_NUMBER), self.read_length()
        if not length:
            return Blocks(type_size, self.read_below(ANY_NUMBER))
        counts = [self.read_below(ANY_NUMBER) for _ in range(length)]
        return Blocks(type_size, 0, tuple(counts))
