"""Say what a recording lacks, and what a replay of it leaves out."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from rankscope.ranks import RankSet
from rankscope.record.calls import UNMODELLED
from rankscope.record.decoder import Stream

_LEFT_OUT = "not modelled, and taking no time in a replay: "
# In the order of ``enum omission``.
_OMISSIONS = (
    _LEFT_OUT + "{heading}",
    "not modelled: concurrent calls from threads, which replay in the order they ended",
    _LEFT_OUT + "communication with processes of another job",
    _LEFT_OUT + "collectives on intercommunicators",
    _LEFT_OUT + "calls that returned an error",
)
_HEADINGS = {
    f"MPI_{name}": heading for heading, names in UNMODELLED.items() for name in names
}


def describe_cuts(
    size: int, streams: Mapping[int, Stream], strays: RankSet
) -> Iterator[str]:
    if missing := RankSet.world(size) - RankSet(streams):
        yield (
            f"the recording is incomplete: it has nothing from {missing.phrase()}"
            " (the disk was full, or their host does not share the folder or the cache)"
        )
    cut = defaultdict(list)
    for rank, stream in streams.items():
        if stream.elapsed is None:
            cut[stream.cut_reason or "killed, or ended without MPI_Finalize"].append(
                rank
            )
    for reason, ranks in cut.items():
        yield f"the recording is cut short for {RankSet(ranks).phrase()}: {reason}"
    if strays:
        yield f"only the first job is read, and not {strays.phrase()} of another"


def describe_omissions(streams: Iterable[Stream]) -> Iterator[str]:
    topics: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for stream in streams:
        for (omission, call), count in stream.omissions.items():
            heading = _HEADINGS.get(call, "other calls")
            topics[_OMISSIONS[omission].format(heading=heading)][call] += count
    for topic, calls in sorted(topics.items()):
        counts = ", ".join(f"{count:,} {call}" for call, count in calls.most_common())
        yield f"{topic} ({counts})"
