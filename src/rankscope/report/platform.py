"""A platform in words: its summary, one of its routes, and the presets."""

from rankscope.platform.cluster import Cluster
from rankscope.platform.presets import DEFAULT_PRESET, PRESETS
from rankscope.platform.survey import Route, Survey, ZoneSummary
from rankscope.report.terminal import PLAIN, Palette, table
from rankscope.units import counted, format_bandwidth, format_speed, format_time


def format_survey(found: Survey, paint: Palette = PLAIN) -> str:
    totals = f"{counted(found.hosts, 'host')}, {counted(found.cores, 'core')}"
    lines = [paint(found.description, "bold")]
    lines += [f"In all: {totals}, {format_speed(found.speed)}", ""]
    rows = []
    for zone in found.zones:
        rows.append(["  " * zone.depth + zone.name, _zone_in_words(zone)])
        rows += [["", line] for line in _extra_links(zone.cluster)]
    lines += table(rows, "<<", 2)
    if found.config:
        lines += ["", "Settings:", *table([*found.config.items()], "<<", 2)]
    return "\n".join(lines)


def _zone_in_words(zone: ZoneSummary) -> str:
    if zone.cluster is not None:
        return f"{zone.cluster.describe()}, {zone.cluster.sharing}"
    routes = f", {counted(zone.routes, 'route')}" if zone.routes else ""
    return f"{counted(zone.hosts, 'host')}, {zone.routing} routing{routes}"


def _extra_links(cluster: Cluster | None) -> list[str]:
    if cluster is None:
        return []
    kinds = ("backbone", "limiter", "loopback")
    links = (cluster.backbone, cluster.limiter, cluster.loopback)
    return [
        f"{kind} of {format_bandwidth(link.bandwidth)} and {format_time(link.latency)}"
        for kind, link in zip(kinds, links, strict=True)
        if link is not None
    ]


def survey_json(found: Survey) -> dict[str, object]:
    return found._asdict() | {"zones": [_zone_json(zone) for zone in found.zones]}


def _zone_json(zone: ZoneSummary) -> dict[str, object]:
    document = zone._asdict()
    if cluster := document.pop("cluster"):
        keys = ("topology", "parameters", "cores", "speed", "bandwidth", "latency")
        document |= {key: getattr(cluster, key) for key in keys}
    return document


def format_route(route: Route, paint: Palette = PLAIN) -> str:
    headline = (
        f"{route.source} to {route.destination}: {counted(len(route.links), 'link')},"
        f" {format_time(route.latency)} in all, {format_bandwidth(route.bandwidth)}"
        " at the narrowest"
    )
    rows = [
        [
            link.name,
            format_bandwidth(link.bandwidth),
            format_time(link.latency),
            "" if link.is_shared else "not shared",
        ]
        for link in route.links
    ]
    return "\n".join([paint(headline, "bold"), *table(rows, "<>><", 2)])


def route_json(route: Route) -> dict[str, object]:
    links = [link._asdict() for link in route.links]
    totals = {"latency": route.latency, "bandwidth": route.bandwidth}
    return route._asdict() | {"links": links, **totals}


def format_presets() -> str:
    rows = [["Preset", "Network", "Bandwidth", "Link latency", ""]]
    for name, preset in PRESETS.items():
        figures = format_bandwidth(preset.bandwidth), format_time(preset.latency)
        remark = "the default" if name == DEFAULT_PRESET else ""
        rows.append([name, preset.about, *figures, remark])
    return "\n".join(table(rows, "<<>><"))


def presets_json() -> dict[str, object]:
    presets = [{"name": name, **preset._asdict()} for name, preset in PRESETS.items()]
    return {"default": DEFAULT_PRESET, "presets": presets}
