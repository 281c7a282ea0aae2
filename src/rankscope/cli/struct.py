"""Map the instructions of a binary to procedures, loops, inlined calls and lines.

It needs no source files. Lines and inlined calls need debug information (-g), which
may be in a separate file.

Examples:
  rankscope struct ./solver --function 'smooth*'
  rankscope struct libphysics.so -o libphysics.so.hpcstruct
"""

import argparse
import sys
from collections.abc import Iterable

from rankscope.binary.options import STEPS, Options, default_jobs
from rankscope.cli._console import ProgressBar, add_json_option, palette
from rankscope.cli._values import count
from rankscope.files import replacing
lazy from rankscope.binary.names import Canonicaliser, cilk
lazy from rankscope.binary.structure import Structure, recover
lazy from rankscope.cli import _structure as shared
lazy from rankscope.report.structure import json_text, tree

_STEP_NAMES = [step.replace("_", "-") for step in STEPS]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("binary", metavar="BINARY", help="an executable or shared library")
    add(
        "--function",
        action="append",
        metavar="GLOB",
        help="keep only procedures whose name or link name matches (repeatable)",
    )
    add("--ranges", action="store_true", help="show each statement's addresses")
    add_json_option(parser)
    add(
        "-o",
        "--output",
        metavar="FILE",
        help="write .hpcstruct XML, or the JSON, to FILE ('-' is standard output)",
    )
    add(
        "-j",
        "--jobs",
        type=count,
        default=default_jobs(),
        metavar="N",
        help="processes to use (default: %(default)s)",
    )
    add("--no-cache", action="store_true", help="neither read nor write the cache")

    add = parser.add_argument_group("analysis").add_argument
    add("--no-normalise", action="store_true", help="show machine loops as they are")
    add(
        "--skip",
        action="append",
        default=[],
        choices=_STEP_NAMES,
        metavar="STEP",
        help="skip one step of normalisation: %(choices)s (repeatable)",
    )
    add("--unsafe-merge", action="store_true", help="fuse any loops that share a line")
    add(
        "--no-irreducible",
        action="store_true",
        help="do not count a cycle with several entries as a loop",
    )
    add(
        "--no-forward-substitution",
        action="store_true",
        help="start each loop at the earliest line within it",
    )
    add(
        "--names",
        choices=["source", "cilk", "link"],
        default="source",
        help="as in the source (default), with Cilk's rules forced, or as linked",
    )


def run(args: argparse.Namespace) -> int:
    skipped = STEPS if args.no_normalise else [s.replace("-", "_") for s in args.skip]
    options = Options(
        irreducible_loops=not args.no_irreducible,
        forward_substitution=not args.no_forward_substitution,
        unsafe_merge=args.unsafe_merge,
    ).without(*skipped)
    names = {"cilk": Canonicaliser().then(cilk), "link": Canonicaliser(())}
    shared.prepare(args.binary, args.output)
    with ProgressBar("Recovering structure") as progress:
        structure = recover(
            args.binary,
            options,
            functions=args.function or (),
            names=names.get(args.names),
            jobs=args.jobs,
            cache=not args.no_cache,
            progress=progress,
        )
    shared.report_warnings(structure)
    _write(structure, args)
    return 0


def _write(structure: Structure, args: argparse.Namespace) -> None:
    if args.output and not args.json:
        shared.write_hpcstruct(structure, args.output)
        return
    text: Iterable[str]
    if args.json:
        text = json_text(structure)
    else:
        lines = tree(structure.procedures, palette(), args.ranges)
        text = (line + "\n" for line in lines)
    if args.output in (None, "-"):
        sys.stdout.writelines(text)
    else:
        with replacing(args.output) as draft, open(draft, "w") as file:
            file.writelines(text)
