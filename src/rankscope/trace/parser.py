# cython: cdivision=True, infer_types=True
"""Turn the lines of a text trace into actions.

Computation and point-to-point lines, which are nearly all, are read here. Any other
line is kept once per distinct text. Two things are left for ``text.py`` to finish
when all files are in: collectives, whose vectors depend on the number of ranks, and
the slots of requests.
"""

from typing import Any, NamedTuple

import cython
from cython.cimports.libc.math import INFINITY, trunc
from cython.cimports.rankscope.trace.action import (
    ANY,
    BUFFERED,
    COLLECTIVE,
    COMPUTE,
    EXCHANGE_SLOT,
    IRECV,
    ISEND,
    KEEP,
    NOBODY,
    NOTHING,
    POLL,
    RECV,
    SEND,
    SLEEP,
    STANDARD,
    SYNCHRONOUS,
    TEST,
    WAIT,
    WAITALL,
    Action,
)

from rankscope.errors import InputError, suggest
from rankscope.trace import dialects
from rankscope.trace.arguments import SIGNATURES
from rankscope.trace.evidence import Evidence
from rankscope.trace.model import MAX_TRACE_RANKS
from rankscope.trace.program import Program
from rankscope.trace.scanner import Scanner, shown
from rankscope.trace.sources import TraceFile

EXCHANGE = cython.declare(cython.int, -1)  # sendRecv, which is no kind of action


@cython.final
@cython.no_gc
@cython.cclass
class Verb:
    name: str
    word: cython.ulonglong
    kind: cython.int
    mode: cython.int
    is_legacy: cython.bint

    def __init__(self, name: str, kind: int, mode: int = STANDARD) -> None:
        self.name, self.kind, self.mode = name, kind, mode
        self.word = int.from_bytes(name.encode())
        self.is_legacy = name.encode() in dialects.LEGACY_NAMES


VERBS = cython.declare(list[Verb])
VERBS = [
    Verb("compute", COMPUTE),
    Verb("isend", ISEND),
    Verb("irecv", IRECV),
    Verb("send", SEND),
    Verb("recv", RECV),
    Verb("wait", WAIT),
    Verb("waitall", WAITALL),
    Verb("test", TEST),
    Verb("sendRecv", EXCHANGE),
    Verb("sleep", SLEEP),
    Verb("Isend", ISEND),
    Verb("Irecv", IRECV),
    Verb("waitAll", WAITALL),
    Verb("Ssend", SEND, SYNCHRONOUS),
    Verb("ISsend", ISEND, SYNCHRONOUS),
    Verb("bsend", SEND, BUFFERED),
    Verb("ibsend", ISEND, BUFFERED),
]
TYPE_SIZES = cython.declare(  # by code plus one
    bytes, bytes(dialects.TYPE_SIZES[code] for code in sorted(dialects.TYPE_SIZES))
)
LAST_LEGACY_TYPE = cython.declare(cython.int, dialects.LAST_LEGACY_TYPE)
REMARKS = ("init", "finalize", "comm_size", "comm_split", "comm_dup", "location")
ACTION_NAMES = [*(verb.name for verb in VERBS), *SIGNATURES, *REMARKS]


class CollectiveLine(NamedTuple):
    text: bytes
    default_type: int
    where: str  # its first use


@cython.final
@cython.no_gc
@cython.cclass
class RankText:
    """What has been read of one rank."""

    program = cython.declare(Program, visibility="readonly")
    path = cython.declare(str, visibility="readonly")
    names_requests = cython.declare(cython.bint, visibility="readonly")
    default_type: cython.int

    def __init__(self, path: str) -> None:
        self.program = Program()
        self.path = path
        self.names_requests = False
        self.default_type = dialects.BYTE


@cython.final
@cython.cclass
class Parser:
    ranks = cython.declare(dict, visibility="readonly")
    collective_lines = cython.declare(list, visibility="readonly")
    remarks = cython.declare(list, visibility="readonly")
    line_count = cython.declare(cython.long, visibility="readonly")
    foreign_count = cython.declare(cython.long, visibility="readonly")
    dialect: dialects.Dialect
    evidence: Evidence
    has_tags: cython.bint
    has_seen_tag: cython.bint
    leans_current: cython.bint
    known_lines: dict[object, Any]
    path: str
    line: Scanner
    text: RankText

    def __init__(self, dialect: dialects.Dialect, evidence: Evidence) -> None:
        self.ranks = {}
        self.collective_lines = []
        self.remarks = []
        self.known_lines = {}
        self.dialect, self.evidence = dialect, evidence
        self.has_tags = dialect.has_tags

    def read(self, file: TraceFile) -> None:
        """Add one file's lines. Those of other ranks than its own are only counted."""
        self.path = file.path
        self.line = line = Scanner(file.blocks())
        only: cython.int = -1 if file.rank is None else file.rank
        current: cython.long = -1
        try:
            while line.advance():
                rank = line.fields[0].digits
                if rank < 0 or line.count < 2:
                    cause = f"expected a rank and an action, not {shown(line.rest(0))}"
                    raise InputError(cause, "Write lines like: 0 compute 1e6")
                if only >= 0 and rank != only:
                    self.foreign_count += 1
                    continue
                if rank != current:
                    current = rank
                    self.text = self.text_of(rank)
                self.line_count += 1
                self.read_action()
        except InputError as error:
            raise error.at(self.where()) from None

    @cython.cfunc
    def where(self) -> str:
        return f"{self.path}:{self.line.line}"

    @cython.cfunc
    def text_of(self, rank: int) -> RankText:
        text: RankText | None = self.ranks.get(rank)
        if text is None:
            if rank >= MAX_TRACE_RANKS:
                cause = f"rank {rank} is past the limit of {MAX_TRACE_RANKS:,} ranks"
                raise InputError(cause, "Start each line with its rank.")
            text = self.ranks[rank] = RankText(self.path)
        elif text.path is not self.path:
            cause = f"rank {rank} also has actions in {text.path}"
            raise InputError(cause, "Keep one file per rank in the folder.")
        return text

    @cython.cfunc
    def push(self, kind: cython.int) -> cython.pointer[Action]:
        program: Program = self.text.program
        return program.push(kind, self.line.line)

    @cython.cfunc
    def require(self, count: cython.int, verb: Verb, usage: str) -> cython.void:
        if self.line.count < 2 + count:
            cause = f"too few arguments for {verb.name}"
            raise InputError(cause, f"Write: RANK {verb.name} {usage}")

    @cython.cfunc
    def read_action(self) -> cython.void:
        word = self.line.word(1)
        for verb in VERBS:
            if verb.word == word:
                break
        else:
            self.read_other(self.line.rest(1))
            return
        if verb.is_legacy and self.has_tags:
            self.evidence.legacy(self.where())
        if verb.kind == COMPUTE or verb.kind == SLEEP:
            self.require(1, verb, "flops" if verb.kind == COMPUTE else "seconds")
            self.push(verb.kind).amount = self.line.number(2)
        elif verb.kind == WAIT or verb.kind == TEST:
            self.read_wait(verb)
        elif verb.kind == WAITALL:
            self.push(WAITALL)
        elif verb.kind == EXCHANGE:
            self.read_exchange(verb)
        else:
            self.read_message(verb)

    @cython.cfunc
    def read_message(self, verb: Verb) -> cython.void:
        self.require(2, verb, "peer tag count [datatype]")
        self.weigh_message(verb)
        tag, count_field = 0, 3
        if self.has_tags:
            self.require(3, verb, "peer tag count [datatype]")
            tag, count_field = self.tag(3), 4
        action = self.add_message(verb.kind, 2, count_field, count_field + 1)
        action.tag, action.mode = tag, verb.mode
        if action.amount < 0 and (verb.kind == RECV or verb.kind == IRECV):
            # The size is unknown, so the receiver polls for the message first.
            action.amount = INFINITY
            receive: Action = action[0]
            action.kind = POLL
            self.push(verb.kind)[0] = receive

    @cython.cfunc
    def weigh_message(self, verb: Verb) -> cython.void:
        """Tell the evidence what a send or a receive says of the dialect."""
        line = self.line
        if line.count > 5:
            self.note_tag()
        elif not self.has_tags:
            return
        elif line.count == 4 or (line.fields[3].digits < 0 and line.number(3) > 0):
            self.evidence.legacy(self.where())
        elif not self.leans_current:
            # As legacy, this would be a known datatype, and mostly some of it.
            fits_legacy = 0 <= line.fields[4].digits <= LAST_LEGACY_TYPE
            if not fits_legacy or verb.kind == ISEND or verb.kind == IRECV:
                self.leans_current = self.evidence.leans_current = True
            elif line.fields[3].digits and not self.evidence.ambiguous_at:
                self.evidence.ambiguous_at = self.where()

    @cython.cfunc
    def note_tag(self) -> cython.void:
        if not self.has_seen_tag:
            self.has_seen_tag = self.leans_current = True
            self.evidence.current(self.where())

    @cython.cfunc
    def add_message(
        self,
        kind: cython.int,
        peer_field: cython.int,
        count_field: cython.int,
        type_field: cython.int,
    ) -> cython.pointer[Action]:
        code: cython.int = self.text.default_type
        if type_field < self.line.count:
            if 0 <= self.line.fields[type_field].digits <= LAST_LEGACY_TYPE:
                code = self.line.fields[type_field].digits
            else:
                given = self.line.integer(type_field, "datatype")
                code = dialects.datatype(given, code, self.dialect)
        count = self.line.number(count_field)
        action = self.push(kind)
        action.peer, action.datatype = self.peer(peer_field), code
        type_size: cython.uchar = TYPE_SIZES[code + 1]
        action.amount = trunc(count) * type_size if count >= 0 else count
        return action

    @cython.cfunc
    def peer(self, field: cython.int) -> cython.int:
        peer = self.line.integer(field, "rank")
        if peer >= 0:
            return peer
        if peer not in (-666, -555, -556, -333):
            remedy = "Give a rank, -555 for any source, or -666 for no process."
            raise InputError(f"the peer {peer} is out of range", remedy)
        special: cython.int = NOBODY if peer == -666 else ANY
        return special

    @cython.cfunc
    def tag(self, field: cython.int) -> cython.int:
        tag: cython.int = self.line.integer(field, "tag")
        if tag == -444:
            tag = ANY
        elif tag < 0:
            remedy = "Give a tag from 0 up, or -444 to receive any."
            raise InputError(f"the tag {tag} is negative", remedy)
        return tag

    @cython.cfunc
    def read_exchange(self, verb: Verb) -> cython.void:
        usage = "send_count destination recv_count source [send_type recv_type]"
        self.require(4, verb, usage)
        self.evidence.leans_current = True
        rank = self.line.fields[0].digits
        if self.peer(3) == rank and self.peer(5) == rank:
            return
        self.add_message(ISEND, 3, 2, 6).slot = EXCHANGE_SLOT
        self.add_message(IRECV, 5, 4, 7).slot = EXCHANGE_SLOT
        wait = self.push(WAITALL)
        wait.slot = EXCHANGE_SLOT

    @cython.cfunc
    def read_wait(self, verb: Verb) -> cython.void:
        """Keep the request's key in the action, as ``slots.py`` expects."""
        self.text.names_requests = True
        is_bare = self.line.count == 2
        if is_bare and verb.kind == WAIT:
            self.evidence.legacy(self.where())
        action = self.push(verb.kind)
        if is_bare:
            action.mode = KEEP
        else:
            self.require(3, verb, "source destination tag")
            self.note_tag()
            action.peer, action.amount = self.peer(2), self.peer(3)
            action.tag = self.tag(4)

    @cython.cfunc
    def read_other(self, text: bytes) -> cython.void:
        key = (text, self.text.default_type)
        known = self.known_lines.get(key)
        if known is None:
            known = self.known_lines[key] = self.learn(text)
        actions, self.text.default_type = known
        for kind, index in actions:
            self.push(kind).peer = index

    @cython.cfunc
    def learn(self, text: bytes) -> tuple[list[tuple[int, int]], int]:
        """Return a new line's actions, and the default datatype after it."""
        spelling = self.line.field(1)
        if spelling in dialects.LEGACY_NAMES:
            self.evidence.legacy(self.where())
        name = spelling.decode(errors="replace")
        default_type = self.text.default_type
        if name in REMARKS:
            if name == "init":
                default_type = dialects.DOUBLE if self.line.count > 2 else dialects.BYTE
            self.remarks.append(" ".join(text.decode(errors="replace").split()))
            return [(NOTHING, len(self.remarks) - 1)], default_type
        if name not in SIGNATURES and spelling not in dialects.LEGACY_NAMES:
            raise InputError(
                f"unknown action {shown(spelling)}",
                suggest(name[:60], ACTION_NAMES)
                + "\nFor calls that this format lacks, use 'rankscope record'.",
            )
        texts = [text]
        if name.lower() == "allreduce" and self.dialect.splits_allreduce:
            arguments = text.split()[1:3]
            texts = [
                b" ".join([b"reduce", *arguments]),
                b" ".join([b"bcast", *arguments[:1]]),
            ]
        first = len(self.collective_lines)
        for part in texts:
            self.collective_lines.append(
                CollectiveLine(part, default_type, self.where())
            )
        indexes = range(first, len(self.collective_lines))
        return [(COLLECTIVE, index) for index in indexes], default_type


def resolve_collectives(program: Program, calls: list[tuple[int, float]]) -> None:
    """Replace each line's index by that of its call, and fill in its flops."""
    program.reserve(program.length)
    for index in range(program.length):
        action = program.actions + index
        if action.kind == COLLECTIVE:
            if not 0 <= action.peer < len(calls):
                raise IndexError(action.peer)
            action.peer, action.amount = calls[action.peer]
