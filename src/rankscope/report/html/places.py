"""Places in source files: short to read, and linked if the page has their lines."""

import os
import re
from collections.abc import Iterator

from rankscope.report.html.markup import Content, Markup, tag
from rankscope.report.scopes import shortened
from rankscope.trace.model import Site

# FILE:LINE, or without debug information MODULE+ADDRESS
_PLACE = re.compile(r"(?<= at )((?:(?! at ).)+?)(:(\d+)|\+0x[\da-f]+)(?=[\s.,;)]|$)")


def described(site: Site) -> str:
    """Return a site with its function, which one that has no line names anyway."""
    if site.file and site.function:
        return f"{site} in {shortened(site.function)}"
    return str(site)


class Places:
    def __init__(self) -> None:
        self._anchors: dict[tuple[str | None, int | None], str] = {}

    def anchor(self, file: str, line: int) -> str:
        """Return the id of a line that the page shows."""
        return self._anchors.setdefault((file, line), f"line{len(self._anchors)}")

    def link(self, label: str, file: str | None, line: int | None) -> Markup:
        anchor = self._anchors.get((file, line))
        title = f"{file}:{line}" if file and line else file
        if anchor:
            return tag("a.code", label, href=f"#{anchor}", title=title)
        return tag("span.code", label, title=title)

    def prose(self, text: str) -> Iterator[Content]:
        """Yield a sentence in which each ``at FILE:LINE`` has become a short link."""
        done = 0
        for match in _PLACE.finditer(text):
            file, line = match[1], int(match[3] or 0)
            yield text[done : match.start()]
            yield self.link(os.path.basename(file) + match[2], file, line)
            done = match.end()
        yield text[done:]
