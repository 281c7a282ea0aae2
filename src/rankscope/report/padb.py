"""padb's output formats, other than its tree."""

from collections.abc import Callable, Iterator

from rankscope.errors import UsageError, suggest
from rankscope.ranks import RankSet
from rankscope.report.terminal import PLAIN, Palette, printable
lazy from rankscope.live.model import StackClass, Stacks
lazy from rankscope.live.processes import ProcessTable, RankProcess
lazy from rankscope.report.stacks import Labels, tree_lines, variable_lines

BY_LINE, COMPRESSED, BY_RANK = "by line", "compressed", "by rank"
PROC_FORMAT = (
    "rank,hostname,pid,vmsize,vmrss,stat.state=S,load1=uptime,pcpu=%cpu,"
    "stat.processor=lcore,name=command"
)
_RULE = "-" * 16
_COLUMNS: dict[str, Callable[[RankProcess], object]] = {
    "rank": lambda row: row.rank,
    "hostname": lambda row: row.host,
    "pid": lambda row: row.pid,
    "vmsize": lambda row: f"{row.virtual_memory >> 10} kB",
    "vmrss": lambda row: f"{row.memory >> 10} kB",
    "stat.state": lambda row: row.state,
    "load1": lambda row: f"{row.load:.2f}",
    "pcpu": lambda row: round(100 * row.cpu),
    "stat.processor": lambda row: row.core,
    "threads": lambda row: row.threads,
    "name": lambda row: row.name,
}
# By the start of a call's name. Of two that fit, the first counts.
_LETTERS = {
    "Barrier": "b",
    "Bcast": "B",
    "Allgather": "G",
    "Gather": "g",
    "Allreduce": "R",
    "Reduce": "r",
    "Alltoall": "a",
    "Sendrecv": "m",
    "Wait": "w",
    **dict.fromkeys(("Send", "Ssend", "Bsend", "Rsend"), "s"),
    **dict.fromkeys(("Recv", "Mrecv", "Probe", "Mprobe"), "r"),
}


def _by_thread(stacks: Stacks, only: int | None) -> dict[int, list[StackClass]]:
    """Group classes by thread number, which starts at 1 as in gdb."""
    threads: dict[int, list[StackClass]] = {}
    for each in stacks.classes + stacks.threads:
        threads.setdefault((each.thread or 0) + 1, []).append(each)
    return {x: threads[x] for x in sorted(threads) if only in (None, x)}


def trees(stacks: Stacks, thread: int | None, paint: Palette = PLAIN) -> Iterator[str]:
    for number, classes in _by_thread(stacks, thread).items():
        yield f"Stack trace(s) for thread: {number}"
        yield from tree_lines(classes, paint)


def traces(stacks: Stacks, thread: int | None) -> dict[int, list[str]]:
    """Return each rank's lines: its threads' frames, outermost first."""
    lines: dict[int, list[str]] = {}
    threads = _by_thread(stacks, thread)
    labels = Labels(stacks.classes + stacks.threads)
    for number, classes in threads.items():
        for each in classes:
            frames = [labels.line(frame) for frame in each.frames]
            for rank in each.ranks:
                own = lines.setdefault(rank, [])
                own += [f"ThreadId: {number}"] * (len(threads) > 1)
                own += _with_variables(frames, each, rank) if each.variables else frames
    return dict(sorted(lines.items()))


def _with_variables(frames: list[str], each: StackClass, rank: int) -> Iterator[str]:
    for index, frame in enumerate(frames):
        yield frame
        own = [
            variable._replace(values={value: RankSet()})
            for variable in each.variables
            for value, ranks in variable.values.items()
            if variable.frame == index and rank in ranks
        ]
        yield from (line.removesuffix(" []") for line in variable_lines(own))


def laid_out(lines: dict[int, list[str]], layout: str) -> Iterator[str]:
    """Prefix each line with its rank, or put ranks above blocks, as dshbak does."""
    if layout == BY_LINE:
        yield from (f"{rank}:{line}" for rank, own in lines.items() for line in own)
        return
    blocks: dict[tuple[int, tuple[str, ...]], list[int]] = {}
    for rank, own in lines.items():
        blocks.setdefault((rank if layout == BY_RANK else 0, tuple(own)), []).append(
            rank
        )
    for (_, block), ranks in blocks.items():
        title = str(ranks[0]) if layout == BY_RANK else f"[{RankSet(ranks)}]"
        yield from (_RULE, title, _RULE, *block)


def proc_columns(proc_format: str) -> list[tuple[str, str]]:
    """Return the key and the heading of each column in ``key=heading,key``."""
    columns = []
    for column in proc_format.split(","):
        key, _, heading = column.strip().partition("=")
        if key.lower() not in _COLUMNS:
            cause = f"the --proc-format field {key!r} is not supported"
            raise UsageError(cause, suggest(key, list(_COLUMNS)))
        columns.append((key.lower(), heading or key))
    return columns


def proc_summary(table: ProcessTable, columns: list[tuple[str, str]]) -> Iterator[str]:
    headings = [heading for _, heading in columns]
    rows = [
        [printable(str(_COLUMNS[key](row))) for key, _ in columns] for row in table.rows
    ]
    widths = [max(map(len, cells)) for cells in zip(headings, *rows, strict=True)]
    yield "  ".join(map(str.ljust, headings, widths, strict=True)).rstrip()
    yield from ("  ".join(map(str.rjust, row, widths, strict=True)) for row in rows)


def mpi_watch(table: ProcessTable, ranks: RankSet | None) -> str:
    """Return one character for each rank."""
    letters = {row.rank: _letter(row) for row in table.rows}
    return "".join(letters.get(rank, "*") for rank in ranks or range(table.size))


def _letter(row: RankProcess) -> str:
    if row.call:
        name = row.call.removeprefix("MPI_")
        return next((x for start, x in _LETTERS.items() if name.startswith(start)), ",")
    if row.call is None or row.state not in "RS":
        return "*"
    return "." if row.state == "R" else "-"
