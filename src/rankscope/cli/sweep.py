"""Predict a trace's time over ranges of machines, and where upgrades stop paying.

An option that has several values is swept. Write them as a list (1us,5us,20us), as a
range that doubles (1Gbps..100Gbps), as a range of so many points (1Gbps..100Gbps:7),
or as factors on the platform's own values (0.5x..8x). With none, the bandwidth is
swept. After an interruption, the same command resumes.

Examples:
  rankscope sweep trace.txt --bandwidth 1Gbps..400Gbps --latency 1us,10us -o plot.svg
  rankscope sweep trace.txt --cores 16 --topology flat,torus --map block,cyclic
  mpiexec -n 65 rankscope sweep trace.txt --platform big.xml --latency 0.1x..4x --mpi
"""

import argparse
import os
lazy from concurrent.futures import Executor

from rankscope.cli._console import (
    ProgressBar,
    add_json_option,
    palette,
    print_json,
    warn,
)
from rankscope.cli._replay_options import TRACE_HELP, add_replay_options, replay_options
from rankscope.cli._values import count
from rankscope.errors import UsageError
from rankscope.units import counted
lazy from rankscope.files import write_text
lazy from rankscope.predict.scenario import Options
lazy from rankscope.predict.sweep import SweepResult, sweep
lazy from rankscope.predict.sweep_axes import Spec, parse_axis
lazy from rankscope.predict.workers import mpi_workers
lazy from rankscope.report.sweep import sweep_csv, sweep_json, sweep_text
lazy from rankscope.report.sweep_plot import sweep_svg

_AXES = {
    "platform": "SimGrid XML files or presets",
    "topology": "flat, torus, fat-tree or dragonfly, with a shape as in torus:4,4,2",
    "nodes": "numbers of hosts",
    "cores": "cores of each host",
    "hostfile": "files of the ranks' hosts",
    "map": "block (fill each host in turn) or cyclic (deal the ranks out)",
    "speed": "of each core, such as 10Gf..80Gf",
    "latency": "of each link, such as 0.5us..50us",
    "bandwidth": "of each link, such as 1Gbps..400Gbps",
}
_FORMATS = ("csv", "svg")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("trace", metavar="TRACE", help=TRACE_HELP)
    parser.add_argument(
        "-o",
        "--output",
        action="append",
        default=[],
        metavar="FILE",
        help="also write a table (FILE.csv) or a plot (FILE.svg); may be repeated",
    )
    parser.add_argument(
        "--format",
        choices=("text", *_FORMATS),
        default="text",
        help="of what is printed",
    )
    parser.add_argument(
        "--tolerance",
        type=float,
        default=5,
        metavar="PERCENT",
        help="the gain below which a better network does not pay (default: 5)",
    )
    parser.add_argument(
        "-j", "--jobs", type=count, metavar="N", help="replays at once (default: cores)"
    )
    parser.add_argument(
        "--mpi", action="store_true", help="replay on the other ranks of this MPI job"
    )
    add_json_option(parser)
    parser.conflict_handler = "resolve"  # the axes replace the options of one value
    add_replay_options(parser)
    group = parser.add_argument_group("the machine: one value, or several to sweep")
    for name, meaning in _AXES.items():
        group.add_argument(f"--{name}", action="append", metavar="VALUES", help=meaning)


def _take_axes(args: argparse.Namespace) -> dict[str, Spec]:
    """Move the options that vary out of ``args``, and leave it the single values."""
    axes: dict[str, Spec] = {}
    for option in _AXES:
        spec = getattr(args, option)
        if spec is None:
            continue
        axis = "mapping" if option == "map" else option
        first, *others = parse_axis(axis, spec)
        if others or first.is_factor:
            axes[axis] = spec
            setattr(args, option, None)
        else:
            is_count = isinstance(first.value, int)
            setattr(args, option, first.value if is_count else str(first.value))
    return axes


def run(args: argparse.Namespace) -> int:
    for path in args.output:
        folder = os.path.dirname(path) or "."
        if _suffix(path) not in _FORMATS or not os.path.isdir(folder):
            remedy = "Name a .csv or an .svg file in a folder that exists."
            raise UsageError("cannot write this output", remedy, path)
    axes = _take_axes(args)
    options = replay_options(args)  # on every rank, since it loads --algorithms
    if not args.mpi:
        return _run(args, axes, options, None)
    with mpi_workers() as executor:
        return 0 if executor is None else _run(args, axes, options, executor)


def _suffix(path: str) -> str:
    return os.path.splitext(path)[1][1:].lower()


def _written(result: SweepResult, format: str) -> str:
    return sweep_csv(result) if format == "csv" else sweep_svg(result)


def _run(
    args: argparse.Namespace,
    axes: dict[str, Spec],
    options: Options,
    executor: Executor | None,
) -> int:
    try:
        with ProgressBar("Sweeping") as progress:
            result = sweep(
                args.trace,
                axes,
                tolerance=args.tolerance / 100,
                jobs=args.jobs,
                executor=executor,
                progress=progress,
                **options,
            )
    except KeyboardInterrupt:
        warn("interrupted; the same command resumes from the finished points")
        raise
    if result.resumed:
        warn(f"resumed: {counted(result.resumed, 'replay')} had already finished")
    for warning in result.warnings:
        warn(warning)
    if args.json:
        print_json(sweep_json(result))
    elif args.format in _FORMATS:
        print(_written(result, args.format), end="")
    else:
        print(sweep_text(result, palette()))
    for path in args.output:
        write_text(path, _written(result, _suffix(path)))
    return 0
