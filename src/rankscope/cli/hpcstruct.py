"""Write a binary's .hpcstruct file, taking the flags of hpcstruct from 2009 to 2022.

Unlike hpcstruct of 2009, this does the unsafe merge only with --unsafe-merge. Flags
for GPU code and for measurement folders are refused.

Example:
  rankscope hpcstruct -j 4 ./solver
"""

import argparse
import os
import sys
import time
lazy import resource

from rankscope.binary.options import STEPS, Options, default_jobs
from rankscope.cli._console import ProgressBar, warn
from rankscope.cli._values import count
from rankscope.errors import UsageError
from rankscope.version import __version__
lazy from rankscope.binary.names import Canonicaliser, cilk
lazy from rankscope.binary.structure import recover
lazy from rankscope.cli import _structure as shared

_REFUSED = {
    "--show-gaps": "There are no gaps to show: every instruction is in a statement.",
    "--psize": "It applies to measurement folders. Give one binary at a time.",
    "--debug": "Use -v, or inspect the result with 'rankscope struct --ranges'.",
    "--debug-proc": "Use: rankscope struct --ranges --function GLOB BINARY",
}


class _Refuse(argparse.Action):
    def __call__(self, *arguments: object, **_: object) -> None:
        flag = self.option_strings[0]
        raise UsageError(f"{flag} is not supported", _REFUSED[flag])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("binary", metavar="BINARY", help="an executable or shared library")
    add("-V", "--version", action="version", version=f"rankscope {__version__}")
    add("-o", "--output", metavar="FILE", help="default: BINARY.hpcstruct; '-': stdout")
    add("--pretty-print", action="store_true", help="indent the XML")
    add("--compact", action="store_false", dest="pretty_print", help="do not indent")
    add(
        *("-j", "--jobs", "--jobs-symtab", "--jobs-parse", "--jobs-struct"),
        type=count,
        action="append",
        metavar="N",
        help="processes to use; the largest of these counts",
    )
    add("-c", "--cache", metavar="DIR", help="the folder for cached results")
    add("--nocache", action="store_true", help="neither read nor write the cache")
    add(
        *("-i", "--irreducible-interval-as-loop-off"),
        action="store_false",
        dest="irreducible_loops",
        help="do not count a cycle with several entries as a loop",
    )
    add(
        *("-f", "--forward-substitution-off"),
        action="store_false",
        dest="forward_substitution",
        help="start each loop at the earliest line within it",
    )
    add("-n", "--normalize-off", action="store_true", help="skip all normalisation")
    add("--unsafe-merge", action="store_true", help="fuse any loops that share a line")
    add(
        *("-u", "--unsafe-normalize-off"),
        action="store_false",
        dest="unsafe_merge",
        help="skip that merge, which is the default",
    )
    add("--agent-cilk", action="store_true", help="apply Cilk's naming rules")
    add("-v", "--verbose", action="count", help="say what was written")
    add("--time", action="store_true", help="print the time and memory of each phase")
    add(
        "-I",
        "--include",
        action="append",
        metavar="PATH",
        help="not needed: no source is read",
    )
    add("-s", "--stack", metavar="SIZE", help="not needed: there are no threads")
    add("--cpu", choices=["yes"], help="only CPU code is analysed")
    add("--gpu", "--gpucfg", choices=["no"], help="GPU code is not")
    for flag in _REFUSED:
        add(flag, action=_Refuse, nargs="?", help=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> int:
    if os.path.isdir(args.binary):
        remedy = "Give each binary in turn, and pass the results to hpcprof with -S."
        raise UsageError("measurement folders are not supported", remedy, args.binary)
    output = args.output or os.path.basename(args.binary) + ".hpcstruct"
    shared.prepare(args.binary, output)
    options = Options(args.irreducible_loops, args.forward_substitution)
    if args.normalize_off:
        options = options.without(*STEPS)
    else:
        options = options._replace(unsafe_merge=args.unsafe_merge)
    folder = args.cache or os.environ.get("HPCTOOLKIT_HPCSTRUCT_CACHE")
    started = time.monotonic()
    with ProgressBar("Recovering structure") as progress:
        structure = recover(
            args.binary,
            options,
            names=Canonicaliser().then(cilk) if args.agent_cilk else None,
            jobs=max(args.jobs or [default_jobs()]),
            cache=not args.nocache and (folder or True),
            progress=progress,
        )
    recovered = time.monotonic()
    shared.report_warnings(structure)
    shared.write_hpcstruct(structure, output, args.pretty_print)
    if args.verbose:
        warn(f"wrote {len(structure.procedures)} procedures to {output}")
    if args.time:
        _print_costs(recovered - started, time.monotonic() - recovered)
    return 0


def _print_costs(analysis: float, output: float) -> None:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    costs = f"analysis {analysis:.2f} s, output {output:.2f} s, peak memory {peak} MiB"
    print(costs, file=sys.stderr)
