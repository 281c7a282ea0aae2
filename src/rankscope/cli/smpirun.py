"""Replay a trace with the flags of SimGrid's smpirun, and give its closing line.

  -replay FILE            a list of trace files, or anything that 'replay' takes
  -platform FILE          SimGrid XML, or a preset
  -hostfile, -machinefile FILE
  -np, -n N
  --cfg=KEY:VALUE         under the names of SimGrid 3.32 or 4
  -map                    show each rank's host
  -quiet, -foreground, -no-privatize, -keep-temps, -tmpdir DIR
                          accepted; they change nothing in a replay

Example:
  rankscope smpirun -np 32 -platform cluster.xml -hostfile hosts -replay list.txt
"""

import sys

from rankscope import __version__
from rankscope.cli._console import ProgressBar, warn
from rankscope.cli._replay_options import parse_cfg
from rankscope.errors import UsageError
from rankscope.predict.scenario import load_scenario
from rankscope.report.terminal import printable

_SYNONYMS = {"-n": "-np", "-machinefile": "-hostfile", "-h": "-help", "-v": "-version"}
_SYNONYMS |= {"--help": "-help", "--version": "-version"}
_WITH_VALUE = ("-np", "-platform", "-hostfile", "-replay", "-tmpdir")
_SWITCHES = ("-map", "-quiet", "-foreground", "-no-privatize", "-keep-temps")
_HELP = "See 'rankscope smpirun --help'."


def _parse(argv: list[str]) -> tuple[dict[str, str], list[str]]:
    flags, cfg = {}, []
    words = iter(argv)
    for word in words:
        flag = _SYNONYMS.get(word, word)
        if flag.startswith("--cfg="):
            cfg.append(flag.removeprefix("--cfg="))
        elif flag in _WITH_VALUE:
            flags[flag] = next(words, "")
            if not flags[flag]:
                raise UsageError(f"{word} needs a value", _HELP)
        elif flag in (*_SWITCHES, "-help", "-version"):
            flags[flag] = ""
        elif flag.startswith("-"):
            raise UsageError(
                f"smpirun's {flag.partition('=')[0]} is not supported", _HELP
            )
        elif not flag.endswith("smpireplaymain"):  # which older scripts name
            raise UsageError(
                f"cannot run the program {word!r}: only -replay is supported",
                "Record it under a real MPI with 'rankscope record', and replay that.",
            )
    return flags, cfg


def main(argv: list[str]) -> int:
    flags, cfg = _parse(argv)
    if "-help" in flags or "-version" in flags:
        print(__doc__.rstrip() if "-help" in flags else f"rankscope {__version__}")
        return 0
    if "-replay" not in flags:
        raise UsageError("-replay is missing", _HELP)
    if not flags.get("-np", "0").isdecimal():
        raise UsageError("-np needs a number of ranks", _HELP)
    scenario = load_scenario(
        flags["-replay"],
        platform=flags.get("-platform"),
        hostfile=flags.get("-hostfile"),
        ranks=int(flags.get("-np", "0")) or None,
        cfg=parse_cfg(cfg),
    )

    def host_of(rank: int) -> str:
        return printable(scenario.platform.host(scenario.hosts[rank]).name)

    if "-map" in flags:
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
