"""The words for a rank of a program that has been stripped."""

from rankscope.live.model import Frame
from rankscope.live.why.model import Absence, Diagnosis, Loop, Place
from rankscope.ranks import RankSet
from rankscope.report.why import why_text
from rankscope.waitfor import Verdict


def test_a_stopped_rank_without_names_or_lines():
    frames = Frame(None, module="md", offset=0x791B), Frame("step", module="libmd.so")
    place = Place(frames, (Loop("step", None, None),) * 2)
    stopped = Absence(RankSet([2]), "stopped", place)
    verdict = Verdict("waiting", "outside", stopped.ranks, RankSet(), [])
    text = why_text(Diagnosis("4711", 4, verdict, False, [stopped], [], []))
    assert text.splitlines()[2:] == [
        "    md+0x791b",
        "    step in libmd.so",
        "    within the loops of step",
        "Unless a debugger holds it, this resumes a rank:  rankscope signal CONT 4711",
    ]
