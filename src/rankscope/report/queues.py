"""Write a job's queues: as a table, as JSON, or as padb's -Q and --deadlock do."""

from collections import defaultdict
from collections.abc import Iterator

from rankscope.live.why.queues import Entry, Queues
from rankscope.ranks import RankSet
from rankscope.record.state import ANY, Communicator, RankState
from rankscope.report.terminal import printable, table
from rankscope.trace.model import Site

_HEADINGS = ("RANKS", "QUEUE", "PEER", "TAG", "BYTES", "STATE", "COMMUNICATOR", "CALL")
_PADB_QUEUES = {"send": "pending_send", "receive": "pending_receive"}
_PADB_QUEUES |= {"unexpected": "unexpected_message"}
_NOWHERE = Site(None, None)


def _grouped(queues: Queues) -> Iterator[tuple[RankSet, Entry]]:
    """Yield equal entries of different ranks as one. Those of one rank add up."""
    counts: dict[Entry, int] = defaultdict(int)
    for entry in queues.entries:
        counts[entry._replace(messages=0)] += entry.messages
    groups: dict[Entry, list[int]] = defaultdict(list)
    for entry, count in counts.items():
        groups[entry._replace(rank=0, messages=count)].append(entry.rank)
    return ((RankSet(ranks), entry) for entry, ranks in groups.items())


def _row(ranks: RankSet, entry: Entry, names: dict[int, str]) -> list[str]:
    site = entry.site or _NOWHERE
    is_message = entry.queue != "collective"
    return [
        ranks.brief(),
        entry.queue + (f" x{entry.messages}" if entry.messages > 1 else ""),
        *(
            {None: "-", ANY: "any"}.get(each, str(each))
            for each in (entry.peer, entry.tag)
        ),
        f"{entry.bytes:,}" if is_message else "-",
        "matched" if entry.is_matched else "pending",
        names[entry.communicator],
        f"{site.call or '?'} at {site.file}:{site.line}"
        if site.file
        else site.call or "?",
    ]


def queues_text(queues: Queues) -> str:
    rows = [_row(ranks, entry, queues.names) for ranks, entry in _grouped(queues)]
    if not rows:
        return "No operation is open, and every message has been received."
    return "\n".join(table([_HEADINGS, *rows], "<<>>><<<"))


def queues_json(queues: Queues) -> dict[str, object]:
    entries = [
        {
            "ranks": str(ranks),
            "queue": entry.queue,
            "peer": entry.peer,
            "tag": entry.tag,
            "bytes": entry.bytes,
            "messages": entry.messages,
            "matched": entry.is_matched,
            "communicator": queues.names[entry.communicator],
            **{x: getattr(entry.site or _NOWHERE, x) for x in ("call", "file", "line")},
        }
        for ranks, entry in _grouped(queues)
    ]
    problems = [problem.to_json() for problem in queues.problems]
    return {"size": queues.size, "entries": entries, "problems": problems}


def _padb_name(communicator: Communicator, queues: Queues) -> str:
    return printable(communicator.name or queues.names[communicator.identity])


def _padb_message(entry: Entry, communicator: Communicator) -> Iterator[str]:
    peers = communicator.remote_members or communicator.members
    peer = ANY if entry.peer is None else entry.peer
    kind = f"{list(_PADB_QUEUES).index(entry.queue)} ({_PADB_QUEUES[entry.queue]})"
    status = "1 (matched)" if entry.is_matched else "0 (pending)"
    yield f"Operation {kind} status {status}"
    yield f"Rank local {peers.index(peer) if peer in peers else ANY} global {peer}"
    yield f"Size desired {entry.bytes}"
    yield f"tag_wild {int(entry.tag == ANY)}"
    yield f"Tag desired {entry.tag}"
    if entry.messages > 1:
        yield f"{entry.messages} such messages"
    if entry.site and entry.site.file:
        yield printable(f"{entry.site.call} at {entry.site}")


def _padb_rank(state: RankState, entries: list[Entry], queues: Queues) -> Iterator[str]:
    number = 0
    for index, each in enumerate(state.communicators):
        yield f"comm{index}: name: '{_padb_name(each, queues)}'"
        yield f"comm{index}: rank: '{each.members.index(state.rank)}'"
        yield f"comm{index}: size: '{len(each.members)}'"
        yield f"comm{index}: id: '{each.identity:#x}'"
        for local, member in enumerate(each.members if index else ()):
            yield f"comm{index}: Rank: local {local} global {member}"
        for entry in entries:
            if entry.communicator == each.identity and entry.queue in _PADB_QUEUES:
                yield from (f"msg{number}: {x}" for x in _padb_message(entry, each))
                number += 1


def padb_queues(queues: Queues) -> dict[int, list[str]]:
    """Return the lines of each rank."""
    entries: dict[int, list[Entry]] = defaultdict(list)
    for entry in queues.entries:
        entries[entry.rank].append(entry)
    return {x.rank: list(_padb_rank(x, entries[x.rank], queues)) for x in queues.states}


def padb_deadlock(queues: Queues) -> Iterator[str]:
    """Say which members of each communicator are in which collective call."""
    groups: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    views: dict[int, Communicator] = {}
    absent = "not in a call to the collectives"
    for state in queues.states:
        for each in state.communicators:
            views[each.identity] = each
            calls = [
                f"in call {x.number + 1} to {str(x.site.call).removeprefix('MPI_')}"
                for x in state.operations
                if x.communicator == each.identity
                and x.kind in ("collective", "neighborhood")
            ]
            for call in calls or [absent]:
                groups[each.identity][call].append(each.members.index(state.rank))
    in_use = {
        identity: calls for identity, calls in groups.items() if set(calls) != {absent}
    }
    for identity, members in in_use.items():
        view = views[identity]
        yield f"Information for group '{identity:#x}' ({_padb_name(view, queues)})"
        for call in sorted(members):
            ranks = RankSet(members[call])
            noun, verb = ("member", "is") if len(ranks) == 1 else ("members", "are")
            yield f"Group {noun} [{ranks}] (size {len(view.members)}) {verb} {call}."
    verb = "is" if len(in_use) == 1 else "are"
    yield f"Total: {len(groups)} communicators of which {len(in_use)} {verb} in use."
