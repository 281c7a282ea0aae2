"""Show where a job's CPU time goes: by loop, inlined call, MPI call site and rank.

Give a folder from 'rankscope record', a file from --save, or a running job to sample
for a few seconds. Any process will do as a job. Lines and inlined calls need -g.

Examples:
  rankscope profile solver.rec
  rankscope profile solver.rec --view top-down -r 0-3
  rankscope profile 4242 --seconds 10 --save now.profile
  rankscope profile solver.rec --format speedscope -o solver.json
"""

import argparse
import os
import sys
from collections.abc import Iterator
lazy import json

from rankscope.cli._console import add_json_option, palette, warn
from rankscope.cli._job import add_job_arguments, chosen_job
from rankscope.cli._sampling_options import add_sampling_options, chosen_rate
from rankscope.cli._values import count, seconds
from rankscope.errors import UsageError
from rankscope.files import replacing
from rankscope.profile.capture import DEFAULT_SECONDS, KINDS
from rankscope.report import profile as text
from rankscope.report.terminal import PLAIN
from rankscope.report.tree import Visit
lazy from rankscope.profile.annotation import annotate
lazy from rankscope.profile.attach import sample_job
lazy from rankscope.profile.costs import Row
lazy from rankscope.profile.model import Profile, read_profile
lazy from rankscope.profile.storage import write_capture
lazy from rankscope.profile.trees import Node, bottom_up, top_down
lazy from rankscope.report import profile_data as data
lazy from rankscope.report.spreadsheet import to_csv

_VIEWS = ("summary", "top-down", "bottom-up", "flat", "source")
_EXPORTS = ("speedscope", "folded", "pprof")
_TEXT_ROWS = {"summary": text.TOP, "bottom-up": 10, "flat": 40, "source": 3}
_LEAST_PERCENT = 1.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] [DIR | FILE | JOB]"
    add_job_arguments(parser)
    add = parser.add_argument
    add("--view", choices=_VIEWS, help="what to show (default: the summary)")
    add("--kind", choices=KINDS, action="append", help="list only these, flat")
    add("--source", metavar="FILE", help="annotate this source file")
    add("--top", type=count, metavar="N", help="how many rows, roots or files")
    add(
        "--min-percent",
        type=float,
        metavar="P",
        help=f"prune trees below this share (default in text: {_LEAST_PERCENT:g})",
    )
    add(
        "--format",
        choices=("text", "json", "csv", *_EXPORTS),
        help="the last three are for flame-graph viewers",
    )
    add_json_option(parser)
    add("-o", "--output", metavar="FILE", help="write there, not to standard output")
    add("--save", metavar="FILE", help="keep the samples, for 'profile' and 'diff'")
    add(
        "--seconds",
        type=seconds,
        help=f"how long to sample a running job (default: {DEFAULT_SECONDS:g})",
    )
    add_sampling_options(parser)


def run(args: argparse.Namespace) -> int:
    _settle_options(args)
    profile = _sample(args) if _names_a_job(args.job) else _read(args)
    if args.save:
        write_capture(profile.capture, args.save)
    report = _report(profile, args)
    data = (
        report
        if isinstance(report, bytes)
        else report.encode(errors="backslashreplace")
    )
    if args.output:
        with replacing(args.output) as draft, open(draft, "wb") as file:
            file.write(data)
    else:
        sys.stdout.buffer.write(data)
        sys.stdout.flush()
    for warning in profile.warnings:
        warn(warning)
    return 0


def _settle_options(args: argparse.Namespace) -> None:
    """Fill in what options imply, and refuse those that would have no effect."""
    if args.json and args.format not in (None, "json"):
        raise UsageError(f"--json and --format {args.format} do not go together")
    args.format = "json" if args.json else args.format or "text"
    views = {args.view, args.kind and "flat", args.source and "source"} - {None, ""}
    if len(views) > 1:
        raise UsageError(
            "--kind is for the flat view, and --source for the source view"
        )
    if args.format in _EXPORTS and (views or args.top):
        raise UsageError(f"--format {args.format} holds every stack, and takes no view")
    args.view = views.pop() if views else "summary"
    if args.min_percent is not None and (
        args.view not in ("top-down", "bottom-up") or not 0 <= args.min_percent <= 100
    ):
        raise UsageError("--min-percent is from 0 to 100, for top-down and bottom-up")
    if args.format == "pprof" and not args.output and sys.stdout.isatty():
        raise UsageError("pprof's format is not text", "Name a file with -o.")
    if args.format == "text":
        args.top = args.top or _TEXT_ROWS.get(args.view)
        if args.min_percent is None:
            args.min_percent = _LEAST_PERCENT


def _names_a_job(target: str | None) -> bool:
    return target is None or (
        not os.path.exists(target) and target.strip("0123456789._") == ""
    )


def _read(args: argparse.Namespace) -> Profile:
    if args.seconds or args.sampler or args.hosts or args.rate is not None:
        raise UsageError(
            "--seconds, --rate, --sampler and --hosts are for a running job"
        )
    if args.output and os.path.realpath(args.output) == os.path.realpath(args.job):
        raise UsageError("-o would overwrite the profile", "Choose another name.")
    return read_profile(args.job, args.ranks)


def _sample(args: argparse.Namespace) -> Profile:
    job = chosen_job(args, any_program=True)
    duration = args.seconds or DEFAULT_SECONDS
    if sys.stderr.isatty():
        warn(f"sampling job {job} for {duration:g} s")
    settings = chosen_rate(args), args.sampler, args.ranks, args.timeout
    return Profile(sample_job(job, duration, *settings))


def _report(profile: Profile, args: argparse.Namespace) -> str | bytes:
    if args.format == "text":
        return _text(profile, args) + "\n"

    if args.format in _EXPORTS:
        exported: str | bytes = getattr(data, args.format)(profile)
        return exported
    if args.view == "source":
        key, records = (
            "source",
            data.source_records(annotate(profile, args.source)[: args.top]),
        )
    elif args.view in ("summary", "flat"):
        key, records = "flat", [row._asdict() for row in _rows(profile, args)]
    else:
        key, records = "tree", data.tree_records(_visits(profile, args))
    if args.format == "json":
        return json.dumps(data.profile_json(profile) | {key: records}) + "\n"
    titles = records[0].keys() if records else Row._fields
    return to_csv([titles, *(each.values() for each in records)])


def _text(profile: Profile, args: argparse.Namespace) -> str:
    paint = PLAIN if args.output else palette()
    if args.view == "summary":
        return text.summary_text(profile, paint, args.top)
    if args.view == "flat":
        return text.flat_text(profile, _rows(profile, args), paint)
    if args.view == "source":
        return text.source_text(
            profile, annotate(profile, args.source)[: args.top], paint
        )
    return text.tree_text(
        profile, _visits(profile, args), args.view == "top-down", paint
    )


def _rows(profile: Profile, args: argparse.Namespace) -> list[Row]:
    return profile.flat(*args.kind or ())[: args.top]


def _visits(profile: Profile, args: argparse.Namespace) -> Iterator[Visit[Node]]:
    roots = top_down(profile) if args.view == "top-down" else bottom_up(profile)
    return text.pruned(roots[: args.top], (args.min_percent or 0) / 100)
