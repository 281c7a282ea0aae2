"""The arguments of collectives in a text trace, read and written from one table."""

from typing import Any

from rankscope.errors import InputError
from rankscope.trace.collective import Collective
from rankscope.trace.dialects import CODES_BY_SIZE, TYPE_SIZES, Dialect, datatype
from rankscope.trace.scanner import parse_integer, parse_number, shown

# The required and the optional arguments. A plural has one entry per rank.
_TYPES = "send_type recv_type"
SIGNATURES = {
    name: (required.split(), optional.split())
    for name, required, optional in [
        ("barrier", "", ""),
        ("bcast", "send_count", "root type"),
        ("reduce", "send_count work", "root type"),
        ("allreduce", "send_count work", "type"),
        ("scan", "send_count work", "type"),
        ("exscan", "send_count work", "type"),
        ("reducescatter", "recv_counts work", "type"),
        ("gather", "send_count recv_count", f"root {_TYPES}"),
        ("scatter", "send_count recv_count", f"root {_TYPES}"),
        ("allgather", "send_count recv_count", _TYPES),
        ("alltoall", "send_count recv_count", _TYPES),
        ("gatherv", "send_count recv_counts", f"root {_TYPES}"),
        ("scatterv", "send_counts recv_count", f"root {_TYPES}"),
        ("allgatherv", "send_count recv_counts", _TYPES),
        ("alltoallv", "send_total send_counts recv_total recv_counts", _TYPES),
    ]
}
MAX_COUNT = 1 << 50


class CollectiveReader:
    """Reads lines once the number of ranks, and so the length of vectors, is known."""

    def __init__(self, size: int, dialect: Dialect, dialect_is_chosen: bool) -> None:
        self.size = size
        self.dialect = dialect
        self.dialect_is_chosen = dialect_is_chosen

    def read(self, line: bytes, default_type: int) -> tuple[Collective, float]:
        """Return the call on a line that starts with its name, and the call's flops."""
        spelling, *fields = line.split()
        name = spelling.decode().lower()
        required, optional = SIGNATURES[name]
        if name == "allgatherv":
            fields = self._allgatherv_without_displacements(fields)
        elif name == "alltoallv":
            fields = self._alltoallv_without_displacements(fields)

        values: dict[str, Any] = {}
        values["send_type_size"] = values["recv_type_size"] = TYPE_SIZES[default_type]
        position, flops = 0, 0.0
        for argument in required:
            width = self.size if argument.endswith("s") else 1
            texts = fields[position : position + width]
            position += width
            if len(texts) < width:
                raise self._too_few(name)
            if argument == "work":
                flops = _amount(texts[0])
            elif argument.endswith("counts"):
                values[argument] = _counts(texts)
            elif argument.endswith("count"):
                (values[argument],) = _counts(texts)
        for argument, text in zip(optional, fields[position:], strict=False):
            if argument == "root":
                values["root"] = parse_integer(text, "root")
                continue
            code = datatype(parse_integer(text, "datatype"), default_type, self.dialect)
            for side in _TYPES.split() if argument == "type" else [argument]:
                values[f"{side}_size"] = TYPE_SIZES[code]
        operation = "reduce_scatter" if name == "reducescatter" else name
        return Collective(operation, **values), flops

    def _too_few(self, name: str) -> InputError:
        required, optional = SIGNATURES[name]
        usage = " ".join([name, *required, *(f"[{word}]" for word in optional)])
        remedy = f"Write: RANK {usage.replace('work', 'flops')}"
        if "counts" in usage:
            remedy += f"\nEach list of counts has one entry per rank, so {self.size}."
        return InputError(f"too few arguments for {name}", remedy)

    def _allgatherv_without_displacements(self, fields: list[bytes]) -> list[bytes]:
        size = self.size
        counts, extra = fields[: size + 1], fields[size + 1 :]
        if self.dialect.has_displacements:
            return counts + extra[size:]
        if size == len(extra) == 2 and extra[0] == b"0" and extra[1] == counts[1]:
            return counts + self._types_or_displacements(extra)
        if len(extra) <= 2:
            return fields
        if not self.dialect.has_tags:
            return counts + extra[size:]
        return counts + extra[:2] if len(extra) > size else counts

    def _types_or_displacements(self, pair: list[bytes]) -> list[bytes]:
        if parse_number(pair[1]) not in TYPE_SIZES:
            return []
        if self.dialect_is_chosen:
            return pair
        raise InputError(
            "with two ranks, the last two numbers could be datatypes or displacements",
            f"Give --dialect {self.dialect.name} for datatypes, "
            "or --dialect 2013 for displacements.",
        )

    def _alltoallv_without_displacements(self, fields: list[bytes]) -> list[bytes]:
        size = self.size
        has_room = len(fields) >= 4 * size + 2 and size > 1
        if self.dialect.has_displacements or (has_room and not self.dialect.has_tags):
            receiving = fields[2 * size + 1 : 3 * size + 2]
            return fields[: size + 1] + receiving + fields[4 * size + 2 :]
        return fields


def _amount(text: bytes) -> float:
    value = parse_number(text)
    if value < 0:
        raise InputError(f"the amount {shown(text)} is negative", "Write 0 or more.")
    return value


def _counts(texts: list[bytes]) -> tuple[int, ...]:
    is_plain = b"".join(texts).isdigit() and max(map(len, texts)) < 20
    counts = tuple(map(int, texts if is_plain else map(_amount, texts)))
    if max(counts) > MAX_COUNT:
        raise InputError("a count is past the limit of 2^50", "Check the line.")
    return counts


def write_collective(call: Collective, flops: str, size: int) -> str:
    """Return a call's line in the current dialect, after the rank."""
    if not {call.send_type_size, call.recv_type_size} <= CODES_BY_SIZE.keys():
        call = _in_bytes(call)
    name = call.operation.replace("_", "")
    required, optional = SIGNATURES[name]
    values: dict[str, Any] = call._asdict() | {"work": flops}
    for side in ("send", "recv"):
        counts = values[f"{side}_counts"] or (0,) * size
        values[f"{side}_counts"] = " ".join(map(str, counts))
        values[f"{side}_total"] = sum(counts)
        values[f"{side}_type"] = CODES_BY_SIZE[values[f"{side}_type_size"]][0]
    values["type"] = values["send_type"]
    if name == "allgatherv" and size <= 2:
        # With displacements too, nobody can take the types for them.
        values["recv_type"] = f"{values['recv_type']}{' 0' * size}"
    return " ".join([name, *(str(values[word]) for word in required + optional)])


def _in_bytes(call: Collective) -> Collective:
    sent, received = call.send_type_size, call.recv_type_size
    return Collective(
        call.operation,
        call.root,
        call.send_count * sent,
        call.recv_count * received,
        send_counts=tuple(count * sent for count in call.send_counts),
        recv_counts=tuple(count * received for count in call.recv_counts),
    )
