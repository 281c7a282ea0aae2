"""The elements and attributes of SimGrid's XML, and a safe walk over a file."""

import pyexpat
from collections.abc import Callable
from typing import NoReturn
lazy import re

from rankscope.errors import InputError, suggest

type Attributes = dict[str, str]

_OLD_NAMES = {"AS": "zone", "ASroute": "zoneRoute", "bypassASroute": "bypassZoneRoute"}
_ROUTES = "route zoneRoute bypassRoute bypassZoneRoute"

# Each element's possible parents, required attributes and optional attributes.
_GRAMMAR = {
    "platform": ("/", "", "version"),
    "config": ("platform", "", "id"),
    "prop": ("config zone cluster host link", "id value", ""),
    "zone": ("platform zone", "id routing", ""),
    "cluster": (
        "platform zone",
        "id radical speed bw lat",
        "prefix suffix core sharing_policy topology topo_parameters bb_bw bb_lat"
        " bb_sharing_policy limiter_link loopback_bw loopback_lat router_id",
    ),
    "cabinet": ("zone", "id radical speed bw lat", "prefix suffix"),
    "host": ("zone", "id speed", "core pstate coordinates"),
    "router": ("zone", "id", "coordinates"),
    "link": ("zone", "id bandwidth", "latency sharing_policy"),
    "backbone": ("zone", "id bandwidth", "latency"),
    "host_link": ("zone", "id up down", ""),
    "route": ("zone", "src dst", "symmetrical"),
    "zoneRoute": ("zone", "src dst gw_src gw_dst", "symmetrical"),
    "bypassRoute": ("zone", "src dst", ""),
    "bypassZoneRoute": ("zone", "src dst gw_src gw_dst", ""),
    "link_ctn": (_ROUTES, "id", "direction"),
}
_RULES = {
    tag: (set(parents.split()), set(needed.split()), {*needed.split(), *more.split()})
    for tag, (parents, needed, more) in _GRAMMAR.items()
}

# A replay does no input or output, and a profile acts only once it is connected.
_WITHOUT_EFFECT = {"disk", "storage", "storage_type", "mount", "trace"}

_VARYING = "resources that change or fail over time"
_NOT_MODELLED = {
    "peer": "peers, whose latencies come from coordinates",
    "trace_connect": _VARYING,
    "random": "random values",
    "include": "included files",
    "actor": "actors beside the ranks",
    "process": "actors beside the ranks",
}
_PROFILES = ("speed", "availability", "state", "bandwidth", "latency")


def not_modelled(thing: str, meaning: str) -> InputError:
    return InputError(
        f"{thing} would change the result, and is not modelled",
        f"rankscope has no {meaning}. Describe the platform without it.",
    )


def choice(attribute: str, value: str, choices: list[str]) -> str:
    """Return the one of ``choices`` that ``value`` spells, in any case."""
    if value in choices:
        return value
    for each in choices:
        if value.strip().lower() == each.lower():
            return each
    raise InputError(f"unknown {attribute} {value!r}", suggest(value, choices))


class XmlWalk:
    """Calls ``start`` and ``end`` for each element, once it has passed the grammar.

    Entities are refused, and the document type is never fetched. An ``InputError``
    from a callback gets the file and line.
    """

    def __init__(
        self,
        path: str,
        start: Callable[[str, Attributes], None],
        end: Callable[[str], None],
    ) -> None:
        self._path = path
        self._on_start, self._on_end = start, end
        self._open = ["/"]
        self._skipped_depth = 0
        self._parser = pyexpat.ParserCreate()
        self._parser.specified_attributes = True
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.EntityDeclHandler = self._refuse_entity
        self.line = 1  # where the latest element started

    @property
    def where(self) -> str:
        return f"{self._path}:{self.line}"

    def run(self, text: str) -> None:
        try:
            self._refuse_references(text)
            self._parser.Parse(_without_declaration(text), True)
        except InputError as error:
            raise error.at(self.where) from None
        except pyexpat.ExpatError as error:
            raise InputError(
                f"not well-formed XML: {pyexpat.ErrorString(error.code)}",
                "Check the quotes and the closing tags, here and just before.",
                f"{self._path}:{error.lineno}",
            ) from None

    def _start(self, tag: str, attributes: Attributes) -> None:
        if self._skipped_depth or tag in _WITHOUT_EFFECT:
            self._skipped_depth += 1
            return
        self.line = self._parser.CurrentLineNumber
        tag = _OLD_NAMES.get(tag, tag)
        if tag not in _RULES:
            if tag in _NOT_MODELLED:
                raise not_modelled(f"<{tag}>", _NOT_MODELLED[tag])
            if len(self._open) == 1:
                raise _misplaced(tag, "/")
            raise InputError(f"unknown element <{tag}>", suggest(tag, list(_RULES)))
        parents, needed, allowed = _RULES[tag]
        if self._open[-1] not in parents:
            raise _misplaced(tag, self._open[-1])
        if not needed <= attributes.keys() <= allowed:
            _review_attributes(tag, attributes)
        self._open.append(tag)
        self._on_start(tag, attributes)

    def _end(self, _: str) -> None:
        if self._skipped_depth:
            self._skipped_depth -= 1
        else:
            self._on_end(self._open.pop())

    def _refuse_entity(self, name: str, *_: object) -> NoReturn:
        self.line = max(self.line, self._parser.CurrentLineNumber)
        cause = f"the XML entity {name!r} is not expanded"
        raise InputError(cause, "Write its value in its place.")

    def _refuse_references(self, text: str) -> None:
        """Expat would drop these from attributes, as an unread DTD may define them."""
        if "&" not in text:
            return
        pattern = r"<!--.*?(?:-->|\Z)|&(?!(?:amp|lt|gt|quot|apos);)([\w.:-]+);"
        for match in re.finditer(pattern, text, re.DOTALL):
            if match[1]:
                self.line = text.count("\n", 0, match.start()) + 1
                self._refuse_entity(match[1])


def _without_declaration(text: str) -> str:
    """Drop ``<?xml ...?>``, which XML allows nothing before, not even a blank line."""
    before, opening, rest = text.partition("<?xml ")
    declaration, closing, after = rest.partition("?>")
    if not (opening and closing):
        return text
    return before + "\n" * declaration.count("\n") + after


def _misplaced(tag: str, parent: str) -> InputError:
    if parent == "/":
        cause = f"the file starts with <{tag}>, so it is not a SimGrid platform"
        return InputError(cause, 'Wrap it in <platform version="4.1">.')
    homes = " or ".join(f"<{home}>" for home in _GRAMMAR[tag][0].split())
    remedy = "Remove it." if tag == "platform" else f"Put it in {homes}."
    return InputError(f"<{tag}> cannot be inside <{parent}>", remedy)


def _review_attributes(tag: str, attributes: Attributes) -> None:
    """Refuse what is missing, unknown or not modelled, and rename what is old."""
    _, needed, allowed = _RULES[tag]
    if "power" in attributes and "speed" in needed - attributes.keys():
        attributes["speed"] = attributes.pop("power")  # as in version 3
    for name, value in attributes.items():
        if name.endswith("_file") and name.removesuffix("_file") in _PROFILES:
            if value:
                raise not_modelled(f"{name} in <{tag}>", _VARYING)
        elif name not in allowed:
            remedy = suggest(name, sorted(allowed))
            raise InputError(f"<{tag}> has no attribute {name!r}", remedy)
    if missing := sorted(needed - attributes.keys()):
        cause = f"<{tag}> lacks the attribute {missing[0]!r}"
        raise InputError(cause, f'Add {missing[0]}="...".')
