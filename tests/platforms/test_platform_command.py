import random
import subprocess
from xml.etree import ElementTree

import pytest
from platforms.documents import cluster, host, link, load, route, write, zone
from platforms.random_platforms import KINDS, random_platform
from support import rankscope, rankscope_json, require_program

from rankscope.platform.load import load_platform
from rankscope.platform.model import NoRouteError
from rankscope.platform.survey import survey
from rankscope.report.platform_drawing import platform_dot

THREE = (host("a"), host("b"), host("c"), link("l"))


def texts_in(svg):
    return [node.text for node in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_presets_are_listed():
    assert "ethernet-10g" in rankscope("platform").stdout


def test_summary(tmp_path):
    path = write(tmp_path, cluster(core=2, bb_bw="1GBps"))
    assert "backbone of 8 Gbps" in rankscope("platform", path).stdout
    found = rankscope_json("platform", path, "--nodes", 10)
    assert (found["hosts"], found["cores"], found["speed"]) == (10, 20, 2e10)


def test_route():
    options = ["--nodes", 16, "--topology", "torus:4,4", "--latency", "2us"]
    found = rankscope_json("platform", "roce-100g", *options, "--route", "n0", "n7")
    assert [link["name"] for link in found["links"]] == [
        "cluster_link_from_3_to_0_DOWN",
        "cluster_link_from_3_to_7_UP",
    ]
    assert (found["latency"], found["bandwidth"]) == (4e-6, 12.5e9)


def test_bad_input_exits_1(tmp_path):
    path = write(tmp_path, zone("Floyd", *THREE, route("a", "b", "l")))
    assert f"{path}:4: no route from 'a' to 'c'" in (
        rankscope("platform", path, status=1).stderr
    )
    done = rankscope("platform", "--bandwidth", "1GB/s", status=1)
    assert "--bandwidth: " in done.stderr


def test_simgrid_reads_a_written_preset(tmp_path):
    path = tmp_path / "preset.xml"
    rankscope(
        "platform", "infiniband-edr", "-n", 7, "--topology", "fat-tree", "-o", path
    )
    (tmp_path / "trace").write_text(
        "0 init\n0 send 1 0 1e9\n0 finalize\n1 init\n1 recv 0 0 1e9\n1 finalize\n"
    )
    (tmp_path / "list").write_text("trace\n")
    smpirun = require_program("smpirun", "libsimgrid-dev")
    command = [smpirun, "-np", "2", "-platform", path, "-replay", "list"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert f"Simulation time {1e9 / 12.5e9 / 0.97 + 1e-6:.6f}" in done.stderr


@pytest.mark.parametrize("routing", ["Full", "Dijkstra"])
def test_missing_routes_warn_if_the_zone_holds_together(tmp_path, routing):
    routes = route("a", "b", "l"), route("b", "c", "l", symmetrical="NO")
    (warning,) = survey(load(tmp_path, zone(routing, *THREE, *routes))).warnings
    assert "no route from" in warning
    assert "'c'" in warning


def test_a_gateway_must_be_reached(tmp_path):
    inner = zone("Full", host("a"), '<router id="r"/>', name="y")
    joint = route("y", "c", "l", tag="zoneRoute", gw_src="r", gw_dst="n0")
    platform = load(tmp_path, zone("Full", inner, cluster(), link("l"), joint))
    with pytest.raises(NoRouteError, match="from 'a' to 'r' in the zone 'y'"):
        survey(platform)
    with pytest.raises(NoRouteError, match="which a message from 'a' to 'n0' needs"):
        platform.route(0, 1)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_sound_and_drawn(tmp_path, kind):
    made = random_platform(random.Random(3), kind)
    path = tmp_path / "platform.xml"
    path.write_text(made.xml)
    platform = load_platform(path)
    found = survey(platform)
    assert (found.warnings, found.zones[0].hosts) == ([], len(made.hosts))
    dot = platform_dot(platform, platform.route(0, 1))
    draw = [require_program("dot", "graphviz"), "-Tsvg"]
    svg = subprocess.run(draw, input=dot, capture_output=True, text=True, check=True)
    assert set(made.hosts) <= set(texts_in(svg.stdout))
    assert "#d62728" in svg.stdout


def test_names_stay_text_in_drawings_and_terminals(tmp_path):
    require_program("dot", "graphviz")
    name = "&quot;]; \\N &lt;b&gt;"
    path = write(tmp_path, zone("Full", host(name), name="&#155;31m"))
    done = rankscope("platform", path, "--draw", tmp_path / "out.svg")
    assert '"]; \\N <b>' in texts_in((tmp_path / "out.svg").read_text())
    assert "\\x9b31m" in done.stdout


def test_a_large_cluster_is_drawn_as_one_box():
    dot = platform_dot(load_platform(None, 1 << 20))
    assert "n0 ... n1048575" in dot
    assert len(dot) < 1000
