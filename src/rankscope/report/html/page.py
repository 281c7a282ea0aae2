"""Put the sections that apply, the styles and the scripts into one page."""

import base64
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from string import Template

import rankscope
from rankscope.report.contents import Contents
from rankscope.report.html import findings, prediction, timeline
from rankscope.report.html.markup import Markup, Section, markup, tag
from rankscope.report.html.places import Places
from rankscope.units import counted
lazy from rankscope.report.html import stacks, wait_graph
lazy from rankscope.report.html.profile import profile_sections

_ASSETS = Path(__file__).with_name("assets")
_STYLES = ("theme", "page", "trees", "figures")
_SCRIPTS = {
    "findings": ("units", "page"),
    "timeline": ("lanes", "viewport", "painter", "timeline"),
    "matrix": ("matrix",),
}


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


def _sections(contents: Contents) -> Iterator[Section]:
    places, profile_part = Places(), []
    if contents.profile and contents.profile.samples:
        # First of all, since the others link to its lines of source.
        profile_part = profile_sections(contents.profile, places)
    yield findings.section(contents, places)
    if contents.timeline and contents.timeline.end > 0:
        yield timeline.section(contents.timeline)
    if contents.explanation:
        yield from prediction.sections(contents.explanation, places)
    yield from profile_part
    if contents.stacks and (contents.stacks.classes or contents.stacks.threads):
        yield stacks.section(contents.stacks)
    if contents.verdict and contents.verdict.waits:
        yield wait_graph.section(contents.verdict, contents.size, contents.diagnosis)


def _digest(script: str) -> str:
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return f"'sha256-{digest}'"


def page(contents: Contents) -> str:
    sections = list(_sections(contents))
    scripts = [
        _asset(f"{name}.js")
        for section in sections
        for name in _SCRIPTS.get(section.anchor, ())
    ]
    who = counted(contents.size, "rank")
    about = contents.kind.capitalize() + f" of {who}" * (contents.size > 1)
    return Template(_asset("page.html")).substitute(
        title=markup(os.path.basename(os.path.abspath(contents.path))),
        about=markup(
            [about, tag("code", contents.command) if contents.command else ""]
        ),
        version=rankscope.__version__,
        digests=" ".join(map(_digest, scripts)),
        styles="".join(_asset(f"{name}.css") for name in _STYLES),
        links=markup(tag("a", x.title, href=f"#{x.anchor}") for x in sections),
        sections="\n".join(
            tag("section", tag("h2", title), body, id=anchor, aria_label=title)
            for anchor, title, body in sections
        ),
        scripts="\n".join(tag("script", Markup(script)) for script in scripts),
    )
