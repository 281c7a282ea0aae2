"""Write a trace as SimGrid text, in the current dialect."""

import os
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import islice
lazy import gzip
lazy import tempfile

from rankscope.errors import InputError
from rankscope.files import StrPath, replacing
from rankscope.trace import action
from rankscope.trace.arguments import write_collective
from rankscope.trace.check import check_trace
from rankscope.trace.dialects import BYTE, TYPE_SIZES
from rankscope.trace.model import Trace
from rankscope.trace.program import Row

LIST_NAME = "trace.txt"
_MESSAGES = {
    action.SEND: "send",
    action.ISEND: "isend",
    action.RECV: "recv",
    action.IRECV: "irecv",
}
_PEERS = {action.ANY: -555, action.NOBODY: -666}
_FIRST_SPARE_TAG = 1 << 30


def _number(value: float) -> str:
    return repr(value).removesuffix(".0")


class Exporter:
    """Turns actions into lines. ``speed`` turns a recording's seconds into flops.

    ``warnings`` says where the text is only close to the trace.
    """

    def __init__(self, trace: Trace, speed: float = 1e9) -> None:
        check_trace(trace)
        self.trace = trace
        self.flops_per_unit = speed if trace.is_timed else 1.0
        self.warnings = dict.fromkeys(trace.warnings)
        self._spare_tags: dict[tuple[int, int], int] = {}
        self._collectives: dict[tuple[int, float], str] = {}

    def lines(self, rank: int) -> Iterator[str]:
        """Yield one rank's lines, each with its newline."""
        program = self.trace.programs[rank]
        texts = self._texts(rank, map(program.__getitem__, range(len(program))))
        for index, text in enumerate(texts):
            if index == 0 and not text.startswith("init"):
                yield f"{rank} init\n"
            yield f"{rank} {text}\n"
        if self.trace.is_timed:
            yield f"{rank} finalize\n"

    def _texts(self, rank: int, rows: Iterator[Row]) -> Iterator[str]:
        keys: dict[int, deque[str]] = defaultdict(deque)  # of the requests in each slot
        slots: dict[str, deque[int]] = defaultdict(
            deque
        )  # of the requests with each key
        for row in rows:
            if row.kind == action.ISEND and row.slot == action.EXCHANGE_SLOT:
                receive, _ = next(rows), next(rows)
                yield self._exchange(row, receive)
            elif row.kind in _MESSAGES:
                peer, tag = _PEERS.get(row.peer, row.peer), self._tag(row)
                count, code = self._count(row)
                yield f"{_MESSAGES[row.kind]} {peer} {tag} {count} {code}"
                if row.slot != action.NO_SLOT:
                    ends = (rank, peer) if row.kind == action.ISEND else (peer, rank)
                    keys[row.slot].append(f"{ends[0]} {ends[1]} {tag}")
                    slots[keys[row.slot][-1]].append(row.slot)
            elif row.kind == action.TEST and keys[row.slot]:
                yield f"test {keys[row.slot][0]}"
            elif row.kind == action.WAIT and keys[row.slot]:
                key = keys[row.slot].popleft()
                if slots[key][0] != row.slot:
                    self._warn(
                        "waits for requests with equal peer and tag go oldest first"
                    )
                slots[key].remove(row.slot)
                yield f"wait {key}"
            elif row.kind == action.WAITALL:
                keys.clear()
                slots.clear()
                yield "waitall"
            elif text := self._other(rank, row):
                yield text

    def _other(self, rank: int, row: Row) -> str | None:
        match row.kind:
            case action.NOTHING:
                return self.trace.remarks[row.peer]
            case action.COMPUTE:
                return f"compute {_number(row.amount * self.flops_per_unit)}"
            case action.SLEEP:
                return f"sleep {_number(row.amount)}"
            case action.PROBE:
                self._warn("probes are left out")
            case action.COLLECTIVE | action.ICOLLECTIVE:
                return self._collective(rank, row)
        return None

    def _warn(self, text: str) -> None:
        self.warnings[f"in SimGrid's format, {text}"] = None

    def _tag(self, row: Row) -> int:
        """The format has one communicator, so the others get tags of their own."""
        if not row.communicator:
            return -444 if row.tag == action.ANY else row.tag
        spare = _FIRST_SPARE_TAG + len(self._spare_tags)
        return self._spare_tags.setdefault((row.communicator, row.tag), spare)

    def _count(self, row: Row) -> tuple[int, int]:
        if row.mode != action.STANDARD:
            self._warn("synchronous and buffered sends are standard sends")
        if row.amount == float("inf"):
            return -1, row.datatype
        size = TYPE_SIZES[row.datatype]
        return (int(row.amount) // size, row.datatype) if size else (0, BYTE)

    def _exchange(self, send: Row, receive: Row) -> str:
        (sent, send_type), (received, receive_type) = map(self._count, (send, receive))
        target, source = (_PEERS.get(row.peer, row.peer) for row in (send, receive))
        return (
            f"sendRecv {sent} {target} {received} {source} {send_type} {receive_type}"
        )

    def _collective(self, rank: int, row: Row) -> str | None:
        trace, call = self.trace, self.trace.collectives[row.peer]
        members = trace.communicators[row.communicator]
        if len(members) == 1 < trace.size:
            return None
        is_world = not row.communicator or list(members) == list(range(trace.size))
        if row.kind == action.ICOLLECTIVE or not is_world:
            lack = "non-blocking collectives" if is_world else "sub-communicators"
            raise InputError(
                f"SimGrid's format has no {lack}, which this {call.operation} needs",
                "Replay the recording itself: 'rankscope replay' models them.",
                str(trace.locate(rank, row.site)),
            )
        key = row.peer, row.amount
        if key not in self._collectives:
            self._collectives[key] = write_collective(
                call, _number(row.amount), trace.size
            )
        return self._collectives[key]

    def merged(self) -> Iterator[str]:
        """Yield the text of all ranks, in pieces of many lines."""
        for rank in range(self.trace.size):
            lines = self.lines(rank)
            while piece := "".join(islice(lines, 4096)):
                yield piece


def write_merged(exporter: Exporter, path: StrPath) -> None:
    """Write one file for all ranks, gzipped if its name ends in ``.gz``."""
    opener = gzip.open if os.fspath(path).endswith(".gz") else open
    with replacing(path) as draft, opener(draft, "wt", encoding="utf-8") as file:
        file.writelines(exporter.merged())


def write_folder(exporter: Exporter, path: StrPath) -> None:
    """Write a new folder with a file per rank, and the list that ``smpirun`` takes."""
    if os.path.exists(path) and (not os.path.isdir(path) or os.listdir(path)):
        raise InputError("this already exists", "Name a new folder.", os.fspath(path))
    parent = os.path.dirname(os.path.abspath(path))
    with tempfile.TemporaryDirectory(dir=parent) as scratch:
        draft = os.path.join(scratch, "draft")
        os.mkdir(draft)
        names = [f"{rank}.txt" for rank in range(exporter.trace.size)]
        for rank, name in enumerate(names):
            with open(os.path.join(draft, name), "w", encoding="utf-8") as file:
                file.writelines(exporter.lines(rank))
        with open(os.path.join(draft, LIST_NAME), "w", encoding="utf-8") as file:
            file.writelines(f"{name}\n" for name in names)
        os.rename(draft, path)
