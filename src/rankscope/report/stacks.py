"""Merged stacks as a tree in padb's classic layout, as Graphviz, and folded."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from rankscope.live.model import (
    SIGNAL_FRAME,
    STUCK,
    Frame,
    StackClass,
    Stacks,
    Variable,
    united_variables,
)
from rankscope.ranks import RankSet
from rankscope.report import tree
from rankscope.report.terminal import PLAIN, Palette, printable
from rankscope.units import counted
lazy from rankscope.report import graphviz

RULE = "-" * 17
MOST_SPANS = 100
_MOST_VALUES = 3
_DEEPEST_INDENT = 100
_LOST_CALLERS = Frame("<outer frames unknown>")
_FILLS = ("#cfe2f3", "#fce5cd", "#d9ead3", "#ead1dc", "#fff2cc", "#d0e0e3", "#d9d2e9")


class Cycle(NamedTuple):
    """Frames that recursion repeats."""

    frames: tuple[Frame, ...]
    times: int


class Share(NamedTuple):
    """What the classes that pass through a node of the tree have there."""

    ranks: RankSet
    variables: tuple[Variable, ...] = ()

    def united(self, other: Share) -> Share:
        variables = united_variables(self.variables + other.variables)
        return Share(self.ranks | other.ranks, variables)


def bracketed(ranks: RankSet) -> str:
    """Return ``[0-1,4]``, cut short if no person would read it. JSON has every rank."""
    spans = list(islice(ranks.spans(), MOST_SPANS + 1))
    if len(spans) <= MOST_SPANS:
        return f"[{ranks}]"
    return f"[{ranks & RankSet.world(spans[-1].start)},...]"


class Labels:
    """Words for frames. A file goes by its name alone, unless two files share it."""

    def __init__(self, classes: Sequence[StackClass], paint: Palette = PLAIN) -> None:
        self._paint = paint
        paths = {frame.file for each in classes for frame in each.frames if frame.file}
        names = Counter(map(os.path.basename, paths))
        self._files = {
            path: path if names[name := os.path.basename(path)] > 1 else name
            for path in paths
        }

    def function(self, frame: Frame) -> str:
        if frame.function:
            return frame.function
        return "??" if frame.offset is None else f"{frame.module}+{frame.offset:#x}"

    def place(self, frame: Frame) -> str:
        return f"{self._files.get(frame.file or '', '?')}:{frame.line or '?'}"

    def line(self, frame: Frame) -> str:
        paint, name = self._paint, self.function(frame)
        if frame == _LOST_CALLERS or name == SIGNAL_FRAME:
            return paint(name, "yellow")
        colour = "magenta" if name.startswith("MPI_") and not frame.file else "bold"
        place = paint(self.place(frame), "green" if frame.file else "dim")
        return f"{paint(name, colour)}() at {place}"


def _frames(each: StackClass) -> tuple[Frame, ...]:
    return each.frames if each.complete else (_LOST_CALLERS, *each.frames)


type _Node = tree.Node[Frame | Cycle, Share]


def stack_tree(
    classes: Sequence[StackClass],
) -> tuple[list[_Node], dict[_Node, list[StackClass]]]:
    """Return the roots, and the classes that end at each node."""
    paths = [_folded(_frames(each)) for each in classes]
    shares = (Share(each.ranks) for each in classes)
    keys = ([key for key, _ in path] for path in paths)
    roots = tree.merge(zip(keys, shares, strict=True), Share.united)
    ends: dict[_Node, list[StackClass]] = {}
    for each, path in zip(classes, paths, strict=True):
        by_frame: dict[int, list[Variable]] = {}
        for variable in each.variables:
            index = variable.frame + (not each.complete)
            by_frame.setdefault(index, []).append(variable._replace(frame=0))
        level = {root.key: root for root in roots}
        for key, index in path:
            node = level[key]
            level = node.children
            if index in by_frame and isinstance(key, Frame):
                node.value = node.value.united(
                    Share(each.ranks, tuple(by_frame[index]))
                )
        if path:
            ends.setdefault(node, []).append(each)
    return roots, ends


def _folded(frames: Sequence[Frame]) -> list[tuple[Frame | Cycle, int]]:
    """Return a path in which each recursion is one step, with each step's index."""
    return [
        (Cycle(tuple(frames[at : at + length]), times) if times > 1 else frames[at], at)
        for at, length, times in tree.runs(frames)
    ]


def _by_lowest_rank(node: _Node) -> int:
    return node.value.ranks.lowest


def tree_lines(classes: Sequence[StackClass], paint: Palette = PLAIN) -> Iterator[str]:
    labels = Labels(classes, paint)
    roots, ends = stack_tree(classes)
    levels: dict[_Node, int] = {}
    for visit in tree.walk(roots, _by_lowest_rank):
        node, parent = visit.node, visit.parent.node if visit.parent else None
        level = levels[parent] if parent else 0
        ranks, variables = node.value
        indent = "  " * min(level, _DEEPEST_INDENT)
        if (
            parent is None
            or not visit.is_only
            or ranks != parent.value.ranks
            or parent.value.variables
        ):
            header = f"{bracketed(ranks)} ({len(ranks)} processes)"
            rule = indent + paint(RULE, "dim")
            yield from (rule, indent + paint(header, "cyan"), rule)
        frames, times = node.key if isinstance(node.key, Cycle) else ((node.key,), 1)
        lines = [f"{indent}{'  ' * i}{labels.line(x)}" for i, x in enumerate(frames)]
        if times > 1:
            what = "this frame" if len(frames) == 1 else f"these {len(frames)} frames"
            lines[-1] += paint(f"  [{what} {times:,} times]", "yellow")
        lines[-1] += remarks(ends.get(node, []), ranks, paint)
        yield from lines
        yield from (f"{indent}{line}" for line in variable_lines(variables))
        levels[node] = level + len(frames)


def remarks(ending: list[StackClass], ranks: RankSet, paint: Palette) -> str:
    """Say whether the threads that end at a frame move, and how many they are."""
    remarks = ""
    for each in ending:
        words = [f"{each.repeats} threads each"] if each.repeats > 1 else []
        words += [each.motion] if each.motion else []
        if words:
            who = "" if each.ranks == ranks else f" {bracketed(each.ranks)}"
            colour = "red" if each.motion == STUCK else "blue"
            remarks += paint(f"  <- {', '.join(words)}{who}", colour)
    return remarks


def variable_lines(variables: Sequence[Variable]) -> Iterator[str]:
    for title, wanted in ("params", True), ("locals", False):
        chosen = [each for each in variables if each.is_argument == wanted]
        if chosen:
            yield f"      {title}"
        for each in chosen:
            name = printable(f"{each.type} {each.name}".strip())
            values = sorted(each.values.items(), key=lambda pair: pair[1].lowest)
            shown = [
                f"'{printable(x)}' {bracketed(on)}" for x, on in values[:_MOST_VALUES]
            ]
            if len(values) == 1:
                yield f"        {name} = {shown[0]}"
                continue
            yield f"        {name}:"
            yield from (f"            {line}" for line in shown)
            if len(values) > _MOST_VALUES:
                more = counted(len(values) - _MOST_VALUES, "more value")
                yield f"            <{more}>"


def _shown_threads(stacks: Stacks, all_threads: bool) -> list[StackClass]:
    return [each for each in stacks.threads if all_threads or not each.idle]


def _idle_summary(idle: list[StackClass]) -> str:
    count = sum(len(each.ranks) * each.repeats for each in idle)
    ranks = RankSet()
    for each in idle:
        ranks |= each.ranks
    threads = counted(count, "idle helper thread")
    return f"{threads} of {bracketed(ranks)} folded (--all-threads shows them)"


def text(stacks: Stacks, paint: Palette = PLAIN, all_threads: bool = False) -> str:
    """Return the tree of the main threads, and then that of the others."""
    lines = list(tree_lines(stacks.classes, paint))
    if others := _shown_threads(stacks, all_threads):
        lines += ["", paint("Other threads:", "bold"), *tree_lines(others, paint)]
    if not all_threads and (idle := [each for each in stacks.threads if each.idle]):
        lines += ["", paint(_idle_summary(idle), "dim")]
    return "\n".join(lines) + "\n"


def dot(stacks: Stacks, all_threads: bool = False) -> str:
    """Return a graph whose edges carry ranks, with a colour for each set of them."""
    classes = stacks.classes + _shown_threads(stacks, all_threads)
    labels = Labels(classes)
    roots, ends = stack_tree(classes)
    lines = [
        "digraph stacks {",
        "  node [shape=box, style=filled, fontname=Helvetica];",
    ]
    lines.append(
        f"  n0 [label={graphviz.quoted(f'job {stacks.job}')}, fillcolor=white];"
    )
    numbers: dict[_Node | None, int] = {None: 0}
    fills: dict[RankSet, str] = {}
    for visit in tree.walk(roots, _by_lowest_rank):
        node, ranks = visit.node, visit.node.value.ranks
        number = numbers[node] = len(numbers)
        frames, times = node.key if isinstance(node.key, Cycle) else ((node.key,), 1)
        words = [
            labels.function(x) + (f" {labels.place(x)}" if x.file else "")
            for x in frames
        ]
        words += [f"{times:,} times"] * (times > 1)
        words += filter(None, [remarks(ends.get(node, []), ranks, PLAIN).strip()])
        fill = fills.setdefault(ranks, _FILLS[len(fills) % len(_FILLS)])
        parent = numbers[visit.parent.node if visit.parent else None]
        edge = graphviz.quoted(f" {len(ranks)}: {bracketed(ranks)}")
        lines.append(
            f'  n{number} [label={graphviz.quoted(*words)}, fillcolor="{fill}"];'
        )
        lines.append(f"  n{parent} -> n{number} [label={edge}];")
    return "\n".join([*lines, "}", ""])


def folded(stacks: Stacks, all_threads: bool = False) -> str:
    """Return a line for each stack with its number of threads, for flame graphs."""
    classes = stacks.classes + _shown_threads(stacks, all_threads)
    labels = Labels(classes)
    counts: Counter[str] = Counter()
    for each in classes:
        names = (printable(labels.function(x)).replace(";", ":") for x in _frames(each))
        counts[";".join(names)] += len(each.ranks) * each.repeats
    return "".join(f"{path} {count}\n" for path, count in counts.items())
