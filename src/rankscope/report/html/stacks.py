"""The stack tree of a snapshot. Frames that the same ranks share are one box."""

from collections.abc import Iterator, Sequence

from rankscope.live.model import Frame, StackClass, Stacks
from rankscope.ranks import RankSet
from rankscope.report import tree
from rankscope.report.html.markup import Content, Markup, Section, nested, note, tag
from rankscope.report.html.places import Places
from rankscope.report.scopes import shortened
from rankscope.report.stacks import Cycle, Labels, remarks, stack_tree, variable_lines
from rankscope.report.terminal import PLAIN
from rankscope.report.verdict import subject
from rankscope.units import counted

_MOST_CLASSES = 600
_ROOM = 2_500_000  # characters, for each tree
_LARGEST, _SMALLEST = 3, 2  # groups among the findings


def stack_findings(stacks: Stacks, places: Places) -> Iterator[tuple[float, Content]]:
    """Name where most ranks are, and the fewest: those are often the cause."""
    labels = Labels(stacks.classes)
    groups: dict[str, list[int]] = {}
    for each in stacks.classes:
        groups.setdefault(_whereabouts(each.frames, labels), []).extend(each.ranks)
    ordered = sorted(groups, key=lambda place: -len(groups[place]))
    for place in dict.fromkeys(ordered[:_LARGEST] + ordered[-_SMALLEST:]):
        ranks = RankSet(groups[place])
        text = subject(ranks, "is", "are").capitalize()
        yield len(ranks) / max(stacks.size, 1), places.prose(f"{text} in {place}.")


def _whereabouts(frames: Sequence[Frame], labels: Labels) -> str:
    if not frames:
        return "an unknown place"
    inner = shortened(labels.function(frames[-1]))
    own = next((frame for frame in reversed(frames) if frame.file and frame.line), None)
    if own is None:
        return inner
    place = f"{shortened(labels.function(own))} at {own.file}:{own.line}"
    return place if own is frames[-1] else f"{inner}, from {place}"


def section(stacks: Stacks) -> Section:
    busy = [each for each in stacks.threads if not each.idle]
    idle = [each for each in stacks.threads if each.idle]
    body = [
        note("Callers come first. The tree branches where the ranks part ways."),
        _tree(stacks.classes, stacks.size),
    ]
    for title, classes in ("Other threads", busy), ("Idle helper threads", idle):
        if classes:
            parts = tag("summary", title), _tree(classes, stacks.size)
            body.append(tag("details.block", parts, open=classes is busy))
    return Section("stacks", "Stacks", body)


def _tree(classes: list[StackClass], size: int) -> Content:
    """Draw as many classes as fit: the largest, and the smallest."""
    most = _MOST_CLASSES
    while True:
        shown = classes
        if len(classes) > most:
            ordered = sorted(classes, key=lambda each: -len(each.ranks))
            shown = ordered[: most // 2] + ordered[-most // 2 :]
        boxes = nested(_boxes(shown, size))
        if len(boxes) <= _ROOM or most == 1:
            break
        most = max(1, len(shown) * _ROOM // len(boxes) * 3 // 4)
    left_out = counted(len(classes) - len(shown), "more distinct stack")
    advice = note(f"'rankscope stacks --load' shows {left_out}.")
    return [tag("div.tree.stacks", boxes), advice if shown is not classes else None]


def _frame(frame: Frame, labels: Labels) -> Content:
    name = labels.function(frame)
    place = labels.place(frame) if frame.file else frame.module or ""
    return [
        tag("b.mpi" if name.startswith("MPI_") else "b", name),
        tag("small", f" {place}", " (inlined)" * frame.inlined, title=frame.file),
    ]


def _boxes(classes: list[StackClass], size: int) -> Iterator[tuple[int, Content, bool]]:
    labels = Labels(classes)
    roots, ends = stack_tree(classes)
    boxes: list[tuple[int, RankSet, list[Markup]]] = []
    depths: dict[object, int] = {}
    for visit in tree.walk(roots, lambda node: node.value.ranks.lowest):
        node, parent = visit.node, visit.parent.node if visit.parent else None
        ranks, variables = node.value
        if parent is None or not visit.is_only or ranks != parent.value.ranks:
            boxes.append((depths[parent] + 1 if parent else 0, ranks, []))
        depths[node], _, lines = boxes[-1]
        frames, times = node.key if isinstance(node.key, Cycle) else ((node.key,), 1)
        notes = [remarks(ends.get(node, []), ranks, PLAIN).replace("<-", "").strip()]
        notes += [f"{counted(len(frames), 'frame')}, {times:,} times"] * (times > 1)
        badges = [tag("span.badge", text) for text in notes if text]
        lines += (tag("span.frame", _frame(each, labels)) for each in frames[:-1])
        lines.append(tag("span.frame", _frame(frames[-1], labels), badges))
        lines += (tag("span.variable", x[4:]) for x in variable_lines(variables))
    for depth, ranks, lines in boxes:
        part = f"--share:{len(ranks) / max(size, 1):.1%}"
        who = tag("b.share", counted(len(ranks), "rank"), style=part), ranks.brief()
        yield depth, tag("span.box", tag("span.ranks", who), lines), True
