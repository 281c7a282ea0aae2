"""Read what a rank publishes under ``rankscope run`` or ``record``, without ptrace.

The rank keeps its state in an anonymous file, laid out in ``preload/state.h``. Reading
neither stops nor slows it. Every peer, root and member here is a world rank.
"""

import os
import struct
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from rankscope.errors import UnavailableError
from rankscope.trace.model import Site

ANY = -1  # a wildcard source or tag
NOBODY = -2  # MPI_PROC_NULL, or the root of a collective that has none
OUTSIDER = -3  # a process of another job

type Phase = Literal["initializing", "running", "finalizing", "finalized", "unobserved"]
type Kind = Literal["send", "receive", "probe", "collective", "neighborhood"]
type Mode = Literal["standard", "synchronous", "buffered"]


class Collective(NamedTuple):
    """A collective call that a rank has started. Making a communicator is one too."""

    number: int  # from 0, on its communicator: members agree on it unless they err
    site: Site
    root: int


class Communicator(NamedTuple):
    identity: int  # the same on all its members, and on no other communicator
    name: str | None  # MPI_COMM_WORLD, MPI_COMM_SELF, or what the program calls it
    site: Site | None  # where it was made
    members: Sequence[int]
    remote_members: Sequence[int]  # the other side, of an intercommunicator
    collectives: int  # how many this rank has started
    recent: tuple[Collective, ...]  # the last few of them, oldest first


class Operation(NamedTuple):
    """An open request, or what a blocking call does. MPI may have completed it."""

    kind: Kind
    site: Site  # of the call that made it
    communicator: int  # an identity
    peer: int  # or a collective's root
    tag: int
    bytes: int  # sent, or that fit
    mode: Mode
    number: int  # from 0: on its channel, among the rank's receives, or as a collective
    is_matched: bool = False  # a message that MPI_Mprobe has taken


class Call(NamedTuple):
    """The call that a thread is in, or all that it has polled for in vain.

    A polling thread has had no other call return since. It may be spinning, or it may
    be computing between its polls: the rate of ``RankState.polls`` tells them apart.
    """

    thread: int  # its id
    site: Site
    is_polling: bool
    awaited: tuple[Operation, ...]  # empty if unknown, as in MPI_Win_fence
    awaits_unknown: bool  # it also awaits something that is not listed

    @property
    def needs_any(self) -> bool:
        """Whether one of the awaited operations would release it, and not only all."""
        return self.is_polling or self.site.call in ("MPI_Waitany", "MPI_Waitsome")


class Channel(NamedTuple):
    """The messages that a rank has started sending to a peer, and has had from it."""

    communicator: int
    peer: int
    tag: int  # ANY gathers the tags that came after the table was full
    sent: int
    received: int  # by calls that have returned, so not by open requests
    bytes: int  # of the last one sent
    site: Site | None  # likewise


class RankState(NamedTuple):
    """One instant of a rank.

    Its sites have a call, and either a module and an address or Python's file and line.
    """

    rank: int  # -1 until MPI_Init returns
    size: int
    phase: Phase
    progress: int  # grows whenever a call returns, fruitless polls aside
    polls: int  # counts those
    is_threaded: bool  # other threads may call MPI at the same time
    has_lost_count: bool  # an error or a freed receive has made the channels inexact
    is_settled: bool  # if not, it made calls too fast to be read, and the rest is empty
    calls: tuple[Call, ...] = ()  # none when it is outside MPI
    operations: tuple[Operation, ...] = ()
    communicators: tuple[Communicator, ...] = ()  # those not freed, the world first
    channels: tuple[Channel, ...] = ()


_VERSION = 1
_LINK = "/memfd:rankscope-state"
_ATTEMPTS = 50
_HISTORY = 8
_PHASES: tuple[Phase, ...]
_PHASES = ("initializing", "running", "finalizing", "finalized", "unobserved")
_KINDS: tuple[Kind, ...] = ("send", "receive", "probe", "collective", "neighborhood")
_MODES: tuple[Mode, ...] = ("standard", "synchronous", "buffered")

_HEADER = struct.Struct("=IIiiQQQII18I")
_CALLER = struct.Struct("=QiIIIIii")
_SITE = struct.Struct("=Q6I")
_COMMUNICATOR = struct.Struct(f"=QQ7I{'Ii' * _HISTORY}")
_OPERATION = struct.Struct("=QQqIIiiHHBB??")
_CHANNEL = struct.Struct("=QQqIIii")


def read_state(pid: int) -> RankState | None:
    """Return the state of a process on this host, or None if it publishes none."""
    descriptor = _open_state(pid)
    if descriptor is None:
        return None
    try:
        return _read(descriptor, pid)
    finally:
        os.close(descriptor)


def _open_state(pid: int) -> int | None:
    folder = f"/proc/{pid}/fd"
    with suppress(OSError):  # it has ended, or is another user's
        for name in os.listdir(folder):
            with suppress(OSError):
                if os.readlink(f"{folder}/{name}").startswith(_LINK):
                    return os.open(f"{folder}/{name}", os.O_RDONLY)
    return None


def _read(descriptor: int, pid: int) -> RankState | None:
    """Copy the tables, and again if the sequence number shows that they changed."""
    for _ in range(_ATTEMPTS):
        header = _read_header(descriptor)
        version, phase, rank, size, sequence, progress, polls, *rest = header
        if version == 0:
            return None  # MPI_Init is only just making it
        if version != _VERSION:
            cause = "the job was started by another version of rankscope"
            raise UnavailableError(cause, "Use that version.", f"process {pid}")
        is_threaded, has_lost_count = map(bool, rest[:2])
        moving = RankState(
            rank,
            size,
            _PHASES[phase],
            progress,
            polls,
            is_threaded,
            has_lost_count,
            is_settled=False,
        )
        if moving.phase in ("finalized", "unobserved"):
            return moving._replace(is_settled=True)
        if sequence % 2 == 0 and _read_header(descriptor)[:6] == header[:6]:
            copy = _Copy(descriptor, rest[2:])
            if _read_header(descriptor)[:6] == header[:6]:
                return copy.complete(moving)
        os.sched_yield()  # it may have lost its core in the middle of an update
    return moving


def _read_header(descriptor: int) -> tuple[int, ...]:
    return _HEADER.unpack(
        os.pread(descriptor, _HEADER.size, 0).ljust(_HEADER.size, b"\0")
    )


class _Copy:
    """The tables of a rank, as bytes, and their translation."""

    def __init__(self, descriptor: int, directory: Sequence[int]) -> None:
        offsets, self._strides, counts = (
            directory[::3],
            directory[1::3],
            directory[2::3],
        )
        *self._tables, self._heap = (
            os.pread(descriptor, stride * count, offset)
            for offset, stride, count in zip(
                offsets, self._strides, counts, strict=True
            )
        )

    def _entries(self, table: int, layout: struct.Struct) -> Iterator[tuple[Any, ...]]:
        data = self._tables[table]
        for offset in range(0, len(data), self._strides[table]):
            yield layout.unpack_from(data, offset)

    def _text(self, offset: int) -> str | None:
        return os.fsdecode(self._heap[offset : self._heap.index(0, offset)]) or None

    def _group(self, offset: int, size: int) -> Sequence[int]:
        members = array("i", self._heap[offset : offset + 4 * size])
        return range(size) if members == array("i", range(size)) else tuple(members)

    def _site(self, fields: tuple[int, ...]) -> Site:
        address, *texts, line = fields
        call, module, _, file, function = map(self._text, texts)
        return Site(file, line or None, function, call, module, address or None)

    def _communicator(self, fields: tuple[int, ...]) -> Communicator:
        identity, started, _, name, site = fields[:5]
        sites, roots = fields[9::2], fields[10::2]
        recent = (
            Collective(n, self._sites[sites[n % _HISTORY]], roots[n % _HISTORY])
            for n in range(max(started - _HISTORY, 0), started)
        )
        return Communicator(
            identity,
            self._text(name),
            self._sites[site] if site else None,
            self._group(*fields[5:7]),
            self._group(*fields[7:9]),
            started,
            tuple(recent),
        )

    def _operations(
        self, progress: int, awaited: dict[tuple[int, bool], list[Operation]]
    ) -> Iterator[Operation]:
        """Also file them in ``awaited``, by thread and by whether that only polls."""
        for fields in self._entries(3, _OPERATION):
            number, polled_at, size, site, communicator, peer, tag, *rest = fields
            waiter, poller, kind, mode, is_active, is_matched = rest
            if not is_active:
                continue
            operation = Operation(
                _KINDS[kind - 1],
                self._sites[site],
                self._identities[communicator],
                peer,
                tag,
                size,
                _MODES[mode],
                number,
                is_matched,
            )
            awaited.setdefault((waiter, False), []).append(operation)
            if polled_at == progress:
                awaited.setdefault((poller, True), []).append(operation)
            yield operation

    def _calls(
        self, progress: int, awaited: dict[tuple[int, bool], list[Operation]]
    ) -> Iterator[Call]:
        for index, fields in enumerate(self._entries(0, _CALLER)):
            polled_at, thread, site, is_inside, awaits_unknown, *probe = fields
            is_polling = not is_inside and polled_at == progress
            if not thread or not (is_inside or is_polling):
                continue
            operations = awaited.get((index, is_polling), [])
            if is_polling and probe[0]:
                envelope = self._identities[probe[0]], probe[1], probe[2]
                where = self._sites[site]
                operations.append(
                    Operation("probe", where, *envelope, 0, "standard", 0)
                )
            yield Call(
                thread,
                self._sites[site],
                is_polling,
                tuple(operations),
                bool(awaits_unknown),
            )

    def _channels(self) -> Iterator[Channel]:
        for fields in self._entries(4, _CHANNEL):
            sent, received, size, site, communicator, peer, tag = fields
            if communicator:
                identity = self._identities[communicator]
                where = self._sites[site] if site else None
                yield Channel(identity, peer, tag, sent, received, size, where)

    def complete(self, state: RankState) -> RankState:
        self._sites = list(map(self._site, self._entries(1, _SITE)))
        communicators = list(self._entries(2, _COMMUNICATOR))
        self._identities = [fields[0] for fields in communicators]
        awaited: dict[tuple[int, bool], list[Operation]] = {}
        operations = tuple(self._operations(state.progress, awaited))
        return state._replace(
            is_settled=True,
            calls=tuple(self._calls(state.progress, awaited)),
            operations=operations,
            communicators=tuple(
                self._communicator(fields) for fields in communicators if fields[2]
            ),
            channels=tuple(self._channels()),
        )
