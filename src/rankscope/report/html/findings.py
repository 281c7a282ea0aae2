"""The opening section: the main figures, and what they mean in words."""

from collections.abc import Iterator

from rankscope.predict.explanation import Explanation
from rankscope.report.contents import Contents
from rankscope.report.html.markup import Content, Markup, Section, note, tag
from rankscope.report.html.places import Places
from rankscope.units import counted, format_size, format_time
lazy from rankscope.report.html.profile import profile_findings
lazy from rankscope.report.html.stacks import stack_findings
lazy from rankscope.report.verdict import verdict_text
lazy from rankscope.report.why import why_text
lazy from rankscope.waitfor import Verdict

_MOST_WARNINGS, _MOST_SENDS = 30, 5


def section(contents: Contents, places: Places) -> Section:
    body: list[Content] = []
    if contents.verdict:
        body += _verdict(contents, contents.verdict, places)
    if contents.explanation:
        body += _prediction(contents.explanation, places)
    if contents.profile and contents.profile.samples:
        found = profile_findings(contents.profile, places)
        body.append(_listed("Measured, as parts of the CPU time", found))
    if contents.stacks and contents.stacks.classes:
        found = stack_findings(contents.stacks, places)
        body.append(_listed("Where the ranks are", found))
    body += (
        tag("div.warning", (tag("p", line) for line in _sentence(each).split("\n")))
        for each in contents.warnings[:_MOST_WARNINGS]
    )
    if (more := len(contents.warnings) - _MOST_WARNINGS) > 0:
        body.append(note(f"And {counted(more, 'more warning')}."))
    return Section("findings", "Findings", body or note("There is nothing to show."))


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:] if text.partition(" ")[0].isalpha() else text


def _listed(title: str, found: Iterator[tuple[float, Content]]) -> Content:
    items = [
        tag("li", tag("b", f"{part:.0%}", style=f"--share:{part:.0%}"), tag("p", text))
        for part, text in found
    ]
    return [tag("h3", title), tag("ol.findings", items)] if items else None


def _figure(value: str, title: str, remark: str) -> Markup:
    return tag("div", tag("dt", title), tag("dd", tag("b", value), remark))


def _figures(explanation: Explanation) -> Iterator[Markup]:
    result, factors = explanation.result, explanation.efficiency
    total, hosts = result.simulated_time, counted(result.hosts, "host")
    yield _figure(format_time(total), "Predicted time", f"on {hosts}")
    if result.measured_time:
        yield _figure(format_time(result.measured_time), "Measured time", "as recorded")
    parts = f"balance {factors.load_balance:.0%}, communication "
    yield _figure(
        f"{factors.parallel:.0%}", "Efficiency", f"{parts}{factors.communication:.0%}"
    )
    for change, seconds in explanation.what_ifs:
        gain = f"{seconds / total - 1:+.1%}" if total else ""
        yield _figure(format_time(seconds), f"With {change}", gain)
    messages = counted(result.messages, "message")
    yield _figure(format_size(result.message_bytes), "Traffic", f"in {messages}")


def _prediction(explanation: Explanation, places: Places) -> Iterator[Content]:
    def titled(text: str) -> Content:
        title, colon, rest = text.partition(":")
        return [tag("strong", title, colon), places.prose(rest)]

    total = explanation.result.simulated_time
    yield tag("dl.figures", _figures(explanation))
    yield note(f"The platform of this prediction: {explanation.result.platform}.")
    found = ((x.seconds / total, titled(x.text)) for x in explanation.findings)
    yield _listed("Predicted, as parts of the critical path", found)
    if sends := explanation.unsafe_sends:
        risk = (
            "These sends would deadlock without buffering, which MPI does not promise:"
        )
        lines = list(map(str, sends[:_MOST_SENDS]))
        lines += [f"and {len(sends) - _MOST_SENDS} more"] * (len(sends) > _MOST_SENDS)
        yield tag("div.warning", (tag("p", places.prose(x)) for x in [risk, *lines]))


def _verdict(contents: Contents, verdict: Verdict, places: Places) -> Iterator[Content]:
    text = why_text(contents.diagnosis) if contents.diagnosis else verdict_text(verdict)
    headline, *lines = text.split("\n")
    details = (
        tag("p.frame" if line.startswith("   ") else "p", places.prose(line.strip()))
        for line in lines
    )
    yield tag(f"div.verdict.{verdict.kind}", tag("h3", headline), details)
