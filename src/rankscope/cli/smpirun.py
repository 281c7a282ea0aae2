"""Replay a trace with the flags of SimGrid's smpirun, and give its closing line.

Example:
  rankscope smpirun -np 32 -platform cluster.xml -hostfile hosts -replay list.txt
"""

import argparse
import sys

from rankscope.cli._console import ProgressBar, warn
from rankscope.cli._parser import make_parser
from rankscope.cli._replay_options import TRACE_HELP, parse_cfg
from rankscope.errors import UsageError
from rankscope.version import __version__
lazy from rankscope.predict.scenario import load_scenario
lazy from rankscope.report.terminal import printable

_WITHOUT_EFFECT = ("-quiet", "-foreground", "-no-privatize", "-keep-temps")
_HELP = "See 'rankscope smpirun --help'."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-replay", metavar="TRACE", help=TRACE_HELP)
    parser.add_argument("-platform", metavar="FILE", help="SimGrid XML, or a preset")
    parser.add_argument(
        "-hostfile", "-machinefile", metavar="FILE", help="the ranks' hosts"
    )
    parser.add_argument("-np", "-n", type=int, metavar="N", help="the number of ranks")
    parser.add_argument(
        "--cfg",
        action="append",
        default=[],
        metavar="KEY:VALUE",
        help="under its name in SimGrid 3.32 or 4",
    )
    parser.add_argument("-map", action="store_true", help="show each rank's host")
    parser.add_argument(
        *_WITHOUT_EFFECT, action="store_true", help="no effect on a replay"
    )
    parser.add_argument("-tmpdir", metavar="DIR", help="likewise")
    parser.add_argument("-help", action="help", help=argparse.SUPPRESS)
    parser.add_argument(
        "-version", action="version", version=f"rankscope {__version__}"
    )


def main(argv: list[str]) -> int:
    parser = make_parser("smpirun")
    # argparse would take -trace for a misspelt -tmpdir, and -hostfiles for -h.
    for flag in (word.partition("=")[0] for word in argv if word.startswith("-")):
        if flag not in parser._option_string_actions:
            raise UsageError(f"smpirun's {flag} is not supported", _HELP)
    args, programs = parser.parse_known_args(argv)
    for program in programs:
        if not program.endswith("smpireplaymain"):  # which older scripts name
            raise UsageError(
                f"cannot run the program {program!r}: only -replay is supported",
                "Record it under a real MPI with 'rankscope record', and replay that.",
            )
    if args.replay is None:
        raise UsageError("-replay is missing", _HELP)
    scenario = load_scenario(
        args.replay,
        platform=args.platform,
        hostfile=args.hostfile,
        ranks=args.np or None,
        cfg=parse_cfg(args.cfg),
    )

    def host_of(rank: int) -> str:
        return printable(scenario.platform.host(scenario.hosts[rank]).name)

    if args.map:
        for rank in range(scenario.trace.size):
            print(
                f"[0.000000] [smpi/INFO] [rank {rank}] -> {host_of(rank)}",
                file=sys.stderr,
            )
    with ProgressBar("Replaying") as progress:
        result = scenario.replay(progress)
    for warning in result.warnings:
        warn(warning)
    end, last = max(zip(result.rank_finish, range(scenario.trace.size), strict=True))
    actor = f"[{host_of(last)}:{last}:({last + 1}) {end:.6f}]"
    print(f"{actor} [smpi_replay/INFO] Simulation time {end:.6f}", file=sys.stderr)
    return 0
