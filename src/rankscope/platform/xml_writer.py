"""Write a platform that is one cluster as XML, for rankscope and for SimGrid."""

from collections.abc import Mapping, Sequence

from rankscope.errors import InputError
from rankscope.platform.calibrated import FORMAT_PROPERTY, FORMAT_VERSION
from rankscope.platform.cluster import Cluster
from rankscope.platform.model import Platform
from rankscope.platform.names import format_radical, resize_radical
from rankscope.platform.shapes import make_topology

_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"}
_TRANSLATION = str.maketrans(_ESCAPES | {chr(n): f"&#{n};" for n in (9, 10, 13)})


def platform_xml(platform: Platform, comment: Sequence[str] = ()) -> str:
    """Return the document. SimGrid needs a topology full, so hosts fill its gaps."""
    cluster, config = platform.cluster, platform.simgrid_config
    if cluster is None:
        cause = "only a preset, or a platform that is one cluster, can be written"
        raise InputError(cause, "Copy the file instead.", platform.name)
    version = {FORMAT_PROPERTY: str(FORMAT_VERSION)} if platform.is_generic else {}
    lines = [
        "<?xml version='1.0'?>",
        '<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">',
    ]
    if comment:
        text = "\n     ".join(comment).replace("--", "- -").replace("--", "- -")
        lines.append(f"<!-- {text} -->")
    lines.append('<platform version="4.1">')
    if config:
        lines += ["  <config>", *_properties(config), "  </config>"]
    rows = [" ".join(map(_attribute, row.items())) for row in _attributes(cluster)]
    lines.append("  <cluster " + "\n           ".join(rows) + ">")
    lines += _properties({**version, **cluster.properties})
    return "\n".join([*lines, "  </cluster>", "</platform>", ""])


def _attributes(cluster: Cluster) -> list[dict[str, str]]:
    topology = make_topology(cluster.topology, cluster.parameters, cluster.host_count)
    radical = format_radical(resize_radical(cluster.radical, topology.places))
    names = {"prefix": cluster.prefix, "radical": radical, "suffix": cluster.suffix}
    rows = [
        {"id": cluster.name, **names},
        {"speed": _figure(cluster.speed, "f"), "core": str(cluster.cores)},
        {
            "bw": _figure(cluster.bandwidth, "Bps"),
            "lat": _figure(cluster.latency, "s"),
            "sharing_policy": cluster.sharing,
        },
    ]
    if cluster.topology != "FLAT":
        shape = {"topology": cluster.topology, "topo_parameters": cluster.parameters}
        rows.append(shape)
    for stem, link in (("bb", cluster.backbone), ("loopback", cluster.loopback)):
        if link is not None:
            bandwidth = {f"{stem}_bw": _figure(link.bandwidth, "Bps")}
            rows.append({**bandwidth, f"{stem}_lat": _figure(link.latency, "s")})
    if cluster.backbone is not None and not cluster.backbone.is_shared:
        rows.append({"bb_sharing_policy": "FATPIPE"})
    if cluster.limiter is not None:
        rows.append({"limiter_link": _figure(cluster.limiter.bandwidth, "Bps")})
    return rows


def _figure(value: float, unit: str) -> str:
    if unit == "s":
        return f"{value * 1e6:.12g}us"
    return (
        f"{value / 1e9:.12g}G{unit}" if value >= 1e9 else f"{value / 1e6:.12g}M{unit}"
    )


def _attribute(pair: tuple[str, str]) -> str:
    return f'{pair[0]}="{pair[1].translate(_TRANSLATION)}"'


def _properties(properties: Mapping[str, str]) -> list[str]:
    return [
        f"    <prop {_attribute(('id', key))} {_attribute(('value', value))}/>"
        for key, value in properties.items()
    ]
