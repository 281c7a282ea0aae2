"""Find out what kind of input a report is of, and gather all that it can tell."""

import os
import shlex
import zlib
from codecs import BOM_UTF8
from contextlib import suppress
from typing import NamedTuple

from rankscope.errors import DeadlockError, UsageError
from rankscope.predict.explain import explain_scenario
from rankscope.predict.explanation import Explanation
from rankscope.predict.scenario import Options, load_scenario
from rankscope.predict.timeline import Budget, Timeline, build_timeline
from rankscope.ranks import RankSet
from rankscope.record import folder
from rankscope.sim.simulate import Progress
lazy from rankscope.live.model import Stacks
lazy from rankscope.live.saved import load
lazy from rankscope.live.why.model import Diagnosis
lazy from rankscope.live.why.saved import load_diagnosis
lazy from rankscope.profile.folder import has_profile
lazy from rankscope.profile.model import Profile, read_profile
lazy from rankscope.waitfor import Verdict

# Even if none of it compresses, this much keeps a page under 10 MB.
PAGE_BUDGET = Budget(spans=400_000, messages=50_000)


class Request(NamedTuple):
    options: Options
    is_for_page: bool = True
    detail: RankSet | None = None
    window: tuple[float, float] | None = None
    progress: Progress | None = None


class Contents(NamedTuple):
    """Whatever does not apply is ``None``."""

    path: str
    kind: str
    size: int
    warnings: list[str]
    command: str = ""
    explanation: Explanation | None = None
    timeline: Timeline | None = None
    profile: Profile | None = None
    stacks: Stacks | None = None
    verdict: Verdict | None = None
    diagnosis: Diagnosis | None = None


def read_contents(path: str, request: Request) -> Contents:
    if folder.is_recording(path):
        return _recording(path, request)
    kind = _kind_of_file(path)
    if kind == "trace":
        return _replayed(Contents(path, kind, 0, []), request)
    _refuse_replay_options(path, request)
    if kind == "profile":
        return _with_profile(Contents(path, kind, 0, []))
    return _snapshot(path)


def _kind_of_file(path: str) -> str:
    """A snapshot is JSON, and a profile gzipped JSON. A trace may be gzipped too."""
    # The reader of traces takes pipes and folders, and reports what is amiss.
    with suppress(OSError, zlib.error):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                opening, kind = file.read(4096), "snapshot"
            if opening.startswith(b"\x1f\x8b"):
                opening, kind = zlib.decompressobj(31).decompress(opening), "profile"
            if opening.removeprefix(BOM_UTF8).lstrip().startswith(b"{"):
                return kind
    return "trace"


def _refuse_replay_options(path: str, request: Request) -> None:
    if any([*request.options.values(), request.detail, request.window]):
        cause = "this has no MPI calls to replay, so a replay's options do not apply"
        raise UsageError(cause, "Leave out all but -o.", path)


def _recording(path: str, request: Request) -> Contents:
    words = folder.read_manifest(path).get("command")
    command = shlex.join(map(str, words)) if isinstance(words, list) else ""
    contents = Contents(path, "recording", 0, [], command)
    if folder.stream_paths(path) or not has_profile(path):
        contents = _replayed(contents, request)
    else:
        _refuse_replay_options(path, request)
    is_wanted = request.is_for_page and has_profile(path)
    return _with_profile(contents) if is_wanted else contents


def _replayed(contents: Contents, request: Request) -> Contents:
    scenario = load_scenario(contents.path, **request.options)
    contents = contents._replace(size=scenario.trace.size)
    recording = contents.path if contents.kind == "recording" else None
    explanation = None
    if request.is_for_page:
        try:
            explanation = explain_scenario(scenario, recording, request.progress, True)
        except DeadlockError as error:
            warnings = [*scenario.trace.warnings, error.cause]
            return contents._replace(verdict=error.verdict, warnings=warnings)
    timeline = build_timeline(
        scenario,
        explanation,
        ranks=request.detail,
        window=request.window,
        budget=PAGE_BUDGET if request.is_for_page else None,
        progress=request.progress,
    )
    warnings = timeline.result.warnings
    return contents._replace(
        explanation=explanation, timeline=timeline, warnings=warnings
    )


def _with_profile(contents: Contents) -> Contents:
    profile = read_profile(contents.path)
    return contents._replace(
        profile=profile,
        size=contents.size or len(profile.ranks),
        command=contents.command or profile.capture.command,
        warnings=contents.warnings + profile.warnings,
    )


def _snapshot(path: str) -> Contents:
    stacks, diagnosis = load(path), load_diagnosis(path)
    problems = [*stacks.problems, *(diagnosis.problems if diagnosis else ())]
    return Contents(
        path,
        "snapshot",
        stacks.size,
        warnings=list(dict.fromkeys(map(str, problems))),
        command=f"job {stacks.job}",
        stacks=stacks,
        verdict=diagnosis.verdict if diagnosis else None,
        diagnosis=diagnosis,
    )
