"""A profile as text: the summary, the trees, the flat list and annotated source."""

from collections.abc import Iterable, Iterator, Sequence

from rankscope.profile.annotation import AnnotatedFile, Line
from rankscope.profile.capture import LOOP, PERF_EVENT, PROCEDURE, STATEMENT
from rankscope.profile.costs import Row
from rankscope.profile.model import Profile
from rankscope.profile.regions import Region, imbalances, regions
from rankscope.profile.trees import Node, hot_path, top_down
from rankscope.report import tree
from rankscope.report.scopes import Wording, labelled, percent, vectors
from rankscope.report.terminal import PLAIN, Palette, printable
from rankscope.units import counted, format_time

TOP = 5
_LONGEST_HOT_PATH = 10
_SLIGHT = 0.01  # of the samples
_CONTEXT = 2  # lines of source on either side of one with samples


def heading(profile: Profile, paint: Palette = PLAIN) -> list[str]:
    """Say what was sampled and how, and how far the samples can be trusted."""
    capture, hosts = profile.capture, profile.capture.hosts
    who = profile.ranks.phrase() if profile.ranks else "no process"
    if len(names := {host.name for host in hosts}) > 1:
        who += f" on {len(names)} hosts"
    methods = " and ".join(sorted({host.method for host in hosts}))
    how = f"by {methods} at {capture.rate:g} Hz"
    if not all(host.includes_kernel for host in hosts):
        how += " (user time only)"
    lines = [paint(capture.command, "bold")] if capture.command else []
    lines.append(
        f"{counted(profile.samples, 'sample')} {how}: "
        f"{format_time(profile.seconds)} of CPU time in {who}"
    )
    if profile.samples:
        lines.append(
            f"{profile.complete_stacks:.1%} complete stacks, {profile.lost:,} lost"
        )
    refusals = {host.refusal for host in hosts if host.refusal}
    return lines + [
        printable(f"{PERF_EVENT} was refused: {x}") for x in sorted(refusals)
    ]


def summary_text(profile: Profile, paint: Palette = PLAIN, top: int = TOP) -> str:
    words, found = Wording(profile.scopes), regions(profile)
    loops = [each for each in found if each.row.kind == LOOP]
    calls = [each for each in found if each.is_mpi_call]
    in_mpi = sum(each.row.exclusive for each in calls)
    openmp = [x for x in found if x.is_openmp_runtime and x.row.exclusive >= _SLIGHT]
    procedures = [x for x in profile.flat(PROCEDURE)[:top] if x.exclusive] * (not loops)
    sections = {
        "Hot path": _hot_path(profile, words),
        "Top loops, without their inner loops and MPI": labelled(
            [
                [percent(x.row.exclusive), _noted(words.alone(x.row), x.row)]
                for x in loops[:top]
            ],
            2,
        ),
        "Top procedures (no samples are in a loop of the program's own)": labelled(
            [[percent(row.exclusive), words.alone(row)] for row in procedures], 2
        ),
        f"Inside MPI: {in_mpi:.1%}": labelled(
            [[percent(x.row.exclusive), region_label(words, x)] for x in calls[:top]], 2
        ),
        "Inside OpenMP's runtime, where threads wait": labelled(
            [[percent(x.row.exclusive), words.alone(x.row)] for x in openmp[:top]], 2
        ),
        "Worst imbalance": _imbalance(profile, found, words),
    }
    lines = heading(profile, paint)
    for title, body in sections.items():
        lines += ["", paint(title, "bold"), *body] if body else []
    return "\n".join(lines)


def region_label(words: Wording, region: Region) -> str:
    if region.is_mpi_call:
        return words.call(region.row.name, region.site)
    return words.alone(region.row)


def _noted(label: str, row: Row) -> str:
    return f"{label}  [{vectors(row)}]" if row.kind == LOOP else label


def _hot_path(profile: Profile, words: Wording) -> list[str]:
    rows = [
        [percent(node.row.inclusive), _node_label(words, node)]
        for node in hot_path(top_down(profile))
    ]
    if (excess := len(rows) - _LONGEST_HOT_PATH) > 0:
        rows[1 : excess + 2] = [["", f"… {excess + 1} more"]]
    return labelled([[x, " " * depth + y] for depth, (x, y) in enumerate(rows)], 2)


def _imbalance(profile: Profile, found: list[Region], words: Wording) -> list[str]:
    if len(profile.ranks) < 2 or not profile.samples:
        return []
    if not (uneven := imbalances(profile, found)):
        return ["  none outside MPI that sampling can tell from chance"]
    region, ranks, mean, maximum = uneven[0]
    spend = "spends" if len(ranks) == 1 else "spend up to"
    return [
        f"  {printable(region_label(words, region))}",
        f"  {ranks.phrase()} {spend} {format_time(maximum)} there, "
        f"{maximum / mean:.2f} times the mean of {format_time(mean)}",
    ]


def _node_label(words: Wording, node: Node, is_inward: bool = True) -> str:
    label = words.in_context(node.scope) if is_inward else words.alone(node.scope)
    if node.call:
        return f"{label}  ({'from' if is_inward else 'at'} {words.place(node.call)})"
    return label


def _cost_titles(profile: Profile) -> list[str]:
    spread = ["min s", "mean s", "max s", "on rank"] * (len(profile.ranks) > 1)
    return ["inclusive", "exclusive", *(spread or ["seconds"])]


def _cost_cells(profile: Profile, row: Row) -> list[str]:
    shares = [percent(row.inclusive), percent(row.exclusive)]
    if len(profile.ranks) == 1:
        return [*shares, f"{row.mean:.3f}"]
    spread = (f"{each:.3f}" for each in (row.minimum, row.mean, row.maximum))
    return [*shares, *spread, str(row.maximum_rank)]


def _cost_table(
    profile: Profile, rows: Iterable[tuple[Row, str]], paint: Palette
) -> str:
    cells = [
        [*_cost_cells(profile, row), _noted(label, row) if row.vectorised else label]
        for row, label in rows
    ]
    titles, *body = labelled([[*_cost_titles(profile), ""], *cells])
    return "\n".join([*heading(profile, paint), "", paint(titles, "bold"), *body])


def pruned(roots: Iterable[Node], least: float) -> Iterator[tree.Visit[Node]]:
    """Walk the nodes that have at least the fraction ``least`` of all samples."""

    def large(nodes: Iterable[Node]) -> list[Node]:
        return [node for node in nodes if node.share >= least]

    return tree.walk(large(roots), children=lambda node: large(node.children))


def tree_text(
    profile: Profile,
    visits: Iterable[tree.Visit[Node]],
    is_top_down: bool,
    paint: Palette = PLAIN,
) -> str:
    words = Wording(profile.scopes)
    rows = (
        (x.node.row, tree.guides(x) + _node_label(words, x.node, is_top_down))
        for x in visits
    )
    return _cost_table(profile, rows, paint)


def flat_text(profile: Profile, rows: Sequence[Row], paint: Palette = PLAIN) -> str:
    words = Wording(profile.scopes)

    def label(row: Row) -> str:
        has_place = row.kind in (LOOP, STATEMENT)
        return words.alone(row) + ("" if has_place else f"  ({words.place(row)})")

    return _cost_table(profile, ((row, label(row)) for row in rows), paint)


def source_text(
    profile: Profile, files: Sequence[AnnotatedFile], paint: Palette = PLAIN
) -> str:
    lines = heading(profile, paint)
    for each in files:
        shares = f"{each.inclusive:.1%} inclusive, {each.exclusive:.1%} exclusive"
        lines += ["", paint(f"{each.file}: {shares}", "bold")]
        if each.is_newer:
            lines.append(
                "It was saved after the program was built, so it may not match."
            )
        if all(line.text is None for line in each.lines):
            lines.append("It could not be read when the samples were taken.")
        lines += labelled(
            [["inclusive", "exclusive", "line", ""], *_listing(each.lines)]
        )
    if profile.samples and not files:
        lines += ["", "No samples have a line. Compile the program with -g."]
    return "\n".join(lines)


def _listing(lines: list[Line]) -> Iterator[list[str]]:
    steps = range(-_CONTEXT, _CONTEXT + 1)
    near = {x.number + step for x in lines if x.inclusive or x.loop for step in steps}
    previous = None
    for number, text, inclusive, exclusive, loop in lines:
        if number in near:
            if previous not in (None, number - 1):
                yield ["", "", "…", ""]
            previous, text = number, (text or "").expandtabs()
            if loop:
                text += f"    [loop: {loop.inclusive:.1%}, {vectors(loop)}]"
            yield [percent(inclusive), percent(exclusive), str(number), text]
