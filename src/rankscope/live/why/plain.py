"""Turn named tuples into JSON's values, and back by their annotations."""

from collections.abc import Sequence
from functools import cache
from typing import (
    Any,
    Literal,
    TypeAliasType,
    Union,
    cast,
    get_args,
    get_origin,
    get_type_hints,
)

from rankscope.ranks import RankSet

_fields = cache(get_type_hints)


def to_plain(value: Any) -> Any:
    if isinstance(value, RankSet):
        return str(value)
    if isinstance(value, range):
        return {"start": value.start, "stop": value.stop, "step": value.step}
    if hasattr(value, "_asdict"):
        return {name: to_plain(field) for name, field in value._asdict().items()}
    return list(map(to_plain, value)) if isinstance(value, list | tuple) else value


def from_plain[Record](kind: type[Record], data: object) -> Record:
    """Raises ``TypeError`` or ``ValueError`` if the data is not of that kind."""
    return cast(Record, _rebuilt(kind, data))


def _rebuilt(kind: Any, data: Any) -> Any:
    if isinstance(kind, TypeAliasType):
        kind = kind.__value__
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Union:  # always of one type and None
        return None if data is None else _rebuilt(parts[0], data)
    if origin is Sequence and isinstance(data, dict):
        return range(*(_rebuilt(int, data.get(x)) for x in ("start", "stop", "step")))
    if origin in (list, tuple, Sequence) and isinstance(data, list):
        items = [_rebuilt(parts[0], each) for each in data]
        return tuple(items) if origin is tuple else items
    if kind is RankSet and isinstance(data, str):
        return RankSet.parse(data)
    if hasattr(kind, "_fields") and isinstance(data, dict):
        fields = _fields(kind)
        return kind(**{x: _rebuilt(fields[x], data[x]) for x in fields if x in data})
    if data in parts if origin is Literal else type(data) is kind:
        return data
    raise TypeError(f"{str(data)[:40]!r} is out of place")
