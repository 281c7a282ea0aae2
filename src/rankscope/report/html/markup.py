"""Build HTML in which text stays text: only a ``Markup`` is not escaped."""

import html
import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rankscope.report.terminal import printable

LONGEST_TEXT = 1000  # C++ names can be megabytes


class Markup(str):
    """Text that is already HTML."""

    __slots__ = ()


type Content = str | Iterable[Content] | None


class Section(NamedTuple):
    anchor: str
    title: str
    body: Content


def _escaped(text: str) -> str:
    if len(text) > LONGEST_TEXT:
        text = f"{text[: LONGEST_TEXT - 1]}…"
    return html.escape(printable(text))


def markup(content: Content) -> Markup:
    if isinstance(content, Markup):
        return content
    if isinstance(content, str):
        return Markup(_escaped(content))
    return Markup("".join(map(markup, content or ())))


def tag(name: str, /, *content: Content, **attributes: object) -> Markup:
    """Return an element. ``tag("p.note", "Hi", aria_live="polite")`` has a class."""
    name, *classes = name.split(".")
    settings = "".join(
        f' {key.replace("_", "-")}="{"" if value is True else _escaped(str(value))}"'
        for key, value in ({"class": " ".join(classes) or None} | attributes).items()
        if value is not None and value is not False
    )
    end = "" if name == "input" else f"{markup(content)}</{name}>"
    return Markup(f"<{name}{settings}>{end}")


def data_block(name: str, document: object) -> Markup:
    """Return JSON for the scripts. Without ``<`` nothing in it can end the element."""
    text = json.dumps(document, separators=(",", ":")).replace("<", "\\u003c")
    return tag("script", Markup(text), type="application/json", id=name)


def share(fraction: float) -> Markup:
    """Return a percentage on a bar."""
    text = f"{fraction:.1%}"
    return tag("span.share", text, style=f"--share:{text}")


def note(*content: Content) -> Markup:
    return tag("p.note", content)


def table(
    caption: str, titles: Sequence[str], rows: Sequence[Sequence[Content]]
) -> Markup | None:
    """Return a table, if it has rows. A title that starts with ``>`` is of numbers."""
    if not rows:
        return None
    styles = [".number" if title.startswith(">") else "" for title in titles]
    head = (
        tag(f"th{style}", title.removeprefix(">"), scope="col")
        for style, title in zip(styles, titles, strict=True)
    )
    body = (
        tag("tr", (tag(f"td{x}", cell) for x, cell in zip(styles, row, strict=True)))
        for row in rows
    )
    parts = tag("thead", tag("tr", head)), tag("tbody", body)
    scroller = tag("div.scroll", tag("table", parts, aria_label=caption))
    return tag("div.block", tag("h3", caption), scroller)


def nested(items: Iterable[tuple[int, Content, bool]], deepest: int = 60) -> Markup:
    """Return a tree that folds, from each node's depth, label and whether it is open.

    Nodes come before their children. Browsers limit nesting, so it ends at ``deepest``.
    """
    nodes = [(min(depth, deepest), label, is_open) for depth, label, is_open in items]
    pieces = []
    for at, (depth, label, is_open) in enumerate(nodes):
        following = nodes[at + 1][0] if at + 1 < len(nodes) else 0
        if following > depth:
            opening = f'<details style="--depth:{depth}"{" open" * is_open}>'
            pieces += [opening, tag("summary", label)]
        else:
            leaf = tag("div.leaf", label, style=f"--depth:{depth}")
            pieces += [leaf, "</details>" * (depth - following)]
    return Markup("".join(pieces))
