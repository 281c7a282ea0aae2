"""Check a platform and sum it up, show a route, or draw it.

With no platform and no option, list the presets.

Examples:
  rankscope platform cluster.xml --route node-0 node-17
  rankscope platform infiniband-hdr --nodes 16 --topology fat-tree --draw tree.svg
"""

import argparse

from rankscope.cli._console import add_json_option, palette, print_json, warn
from rankscope.cli._platform_options import add_cluster_options, cluster_options
from rankscope.errors import UsageError
from rankscope.ranks import MAX_RANKS
lazy from rankscope.files import write_text
lazy from rankscope.platform.load import load_platform
lazy from rankscope.platform.model import Platform
lazy from rankscope.platform.placement import place_ranks
lazy from rankscope.platform.survey import survey, trace_route
lazy from rankscope.platform.xml_writer import platform_xml
lazy from rankscope.report import platform as report
lazy from rankscope.report.platform_drawing import platform_dot, write_drawing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "platform",
        nargs="?",
        metavar="FILE|PRESET",
        help="SimGrid XML, or a preset's name",
    )
    parser.add_argument(
        "--route", nargs=2, metavar=("FROM", "TO"), help="show the links between hosts"
    )
    parser.add_argument(
        "--draw", metavar="FILE", help="write a drawing: .svg, .png, .pdf or .dot"
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="write a preset or a cluster as XML"
    )
    parser.add_argument("--hostfile", metavar="FILE", help="check this hostfile too")
    parser.add_argument(
        "-n",
        dest="ranks",
        type=int,
        default=16,
        metavar="N",
        help="the ranks that a preset is sized for (default: %(default)s)",
    )
    add_json_option(parser)
    add_cluster_options(parser)


def run(args: argparse.Namespace) -> int:
    options = cluster_options(args)
    asked = (args.platform, args.route, args.draw, args.output, args.hostfile)
    if not any(asked) and not options.given():
        _show(args, report.presets_json(), report.format_presets())
        return 0
    if not 0 < args.ranks <= MAX_RANKS:
        raise UsageError(f"-n must be from 1 to {MAX_RANKS:,}")

    platform = load_platform(args.platform, args.ranks, options, args.hostfile)
    if args.hostfile:
        place_ranks(platform, 1, args.hostfile)
    if args.output:
        write_text(args.output, platform_xml(platform))
    if args.draw:
        _draw(platform, args.draw, args.route)
    if args.route:
        route = trace_route(platform, *args.route)
        warnings = platform.warnings
        _show(args, report.route_json(route), report.format_route(route, palette()))
    else:
        found = survey(platform)
        warnings = found.warnings
        _show(args, report.survey_json(found), report.format_survey(found, palette()))
    for warning in warnings:
        warn(warning)
    return 0


def _show(args: argparse.Namespace, document: object, text: str) -> None:
    if args.json:
        print_json(document)
    else:
        print(text)


def _draw(platform: Platform, path: str, ends: list[str] | None) -> None:
    route = platform.route(*map(platform.host_index, ends)) if ends else []
    write_drawing(path, platform_dot(platform, route))
