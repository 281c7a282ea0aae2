import pickle
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from platforms.documents import (
    FIRST_LINE,
    cluster,
    host,
    link,
    load,
    names_on_route,
    route,
    write,
    zone,
)
from platforms.random_platforms import CLUSTERS, document, element, random_platform

from rankscope.errors import InputError
from rankscope.platform.load import load_platform
from rankscope.platform.model import Host, Link, NoRouteError
from rankscope.platform.xml_writer import platform_xml

PAIR = (host("a"), host("b"), link("l"))


def everything(platform):
    hosts = range(platform.host_count)
    routes = [[*map(platform.link, platform.route(a, b))] for a in hosts for b in hosts]
    return [*map(platform.host, hosts)], routes, dict(platform.config)


def test_cluster_hosts_follow_the_radical(tmp_path):
    overhead = element("prop", id="smpi/os", value="0:1e-6:0")
    platform = load(tmp_path, cluster(overhead, radical="7, 1-2", suffix=".x", core=4))
    assert [*map(platform.host, range(platform.host_count))] == [
        Host(name, 1e9, 4, {"smpi/os": "0:1e-6:0"}) for name in ("n7.x", "n1.x", "n2.x")
    ]
    assert platform.host_index("n2.x") == 2
    for name in ("n0.x", "n3.x", "n01.x", "n1", "n.x", "n²2.x"):
        with pytest.raises(InputError, match="has no host named"):
            platform.host_index(name)


def test_the_largest_cluster_costs_nothing_for_each_host(tmp_path):
    shape = {"topology": "TORUS", "topo_parameters": "256,256,256"}
    platform = load(tmp_path, cluster(radical="0-16777215", **shape))
    assert len(pickle.dumps(platform)) < 4000
    assert len(platform.route(0, platform.host_index("n16777215"))) == 3


def test_old_names_and_power_states(tmp_path):
    path = tmp_path / "old.xml"
    path.write_text("""<platform version="3"><AS id="all" routing="full">
      <AS id="x" routing="Full"><host id="a" power="1Gf,2Gf" pstate="1"/></AS>
      <AS id="y" routing="None"><host id="b" power="5e8"/></AS>
      <link id="l" bandwidth="1Gbps" sharing_policy="FULLDUPLEX"/>
      <ASroute src="x" dst="y" gw_src="a" gw_dst="b">
        <link_ctn id="l" direction="UP"/></ASroute></AS></platform>""")
    platform = load_platform(path)
    assert [platform.host(index).speed for index in (0, 1)] == [2e9, 5e8]
    assert names_on_route(platform, "b", "a") == ["l_DOWN"]
    assert platform.warnings == [
        f"{path}:3: '5e8' has no unit; bare numbers mean s, Bps and f"
    ]


def test_config_sets_the_built_in_loopback(tmp_path):
    settings = {"network/loopback-bw": "2e9", "network/loopback-lat": "1e-6"}
    props = [element("prop", id=key, value=value) for key, value in settings.items()]
    platform = load(tmp_path, element("config", *props), zone("Full", host("a")))
    assert platform.config == settings
    assert platform.config_places["network/loopback-bw"].endswith(f":{FIRST_LINE}")
    assert platform.link(*platform.route(0, 0))[1:] == (2e9, 1e-6, False)


def test_a_route_may_cross_a_cluster_s_own_link(tmp_path):
    ends = {"tag": "zoneRoute", "gw_src": "n0", "gw_dst": "a"}
    inner = [cluster(bb_bw="1GBps"), zone("Full", host("a"), name="y")]
    joint = route("c", "y", "c_backbone", "c_link_3_DOWN", **ends)
    platform = load(tmp_path, zone("Full", *inner, joint))
    assert names_on_route(platform, "n0", "a") == ["c_backbone", "c_link_3_DOWN"]


def test_what_cannot_change_a_replay_is_passed_over(tmp_path):
    disk = element("disk", element("prop", id="size", value="1TB"), id="d", read_bw="1")
    machine = element("host", disk, id="a", speed="1Gf", state_file="")
    assert load(tmp_path, zone("Full", machine)).host(0) == Host("a", 1e9, 1, {})


def test_a_fatpipe_cluster_is_not_shared(tmp_path):
    platform = load(tmp_path, cluster(sharing_policy="FATPIPE"))
    assert [platform.link(each).is_shared for each in platform.route(0, 1)] == [
        False
    ] * 2


def test_a_backbone_may_have_only_a_latency(tmp_path):
    platform = load(tmp_path, cluster(bb_lat="7us"))
    backbone = platform.link(platform.route(0, 1)[1])
    assert backbone.latency == pytest.approx(7e-6)
    assert backbone.bandwidth > 1e18


def test_a_torus_without_loopbacks_gets_the_built_in_one(tmp_path):
    platform = load(tmp_path, cluster(topology="TORUS", topo_parameters="2,2"))
    assert platform.link(*platform.route(1, 1)) == Link("c_link_1_loopback", 1e10, 0, 0)


def test_surplus_hosts_of_a_topology_do_not_exist(tmp_path):
    platform = load(tmp_path, cluster(topology="TORUS", topo_parameters="3"))
    assert platform.host_count == 3
    assert "the radical names 4" in platform.warnings[0]


@pytest.mark.parametrize("routing", ["Full", "Floyd", "Dijkstra"])
def test_a_missing_route_names_its_zone(tmp_path, routing):
    one_way = route("a", "b", "l", symmetrical="NO")
    platform = load(tmp_path, zone(routing, *PAIR, host("lone"), one_way))
    assert names_on_route(platform, "a", "b") == ["l"]
    for ends in (("b", "a"), ("a", "lone"), ("lone", "b")):
        with pytest.raises(NoRouteError) as caught:
            names_on_route(platform, *ends)
        assert caught.value.where == f"{tmp_path / 'platform.xml'}:{FIRST_LINE}"
        assert (
            caught.value.cause
            == "no route from {!r} to {!r} in the zone 'z'".format(*ends)
        )


SPLIT = link("s", sharing_policy="SPLITDUPLEX")
VAST_CABINET = cluster(radical="0-999999").replace("cluster", "cabinet")
TWO_CLUSTERS = (cluster(), cluster(id="d", prefix="m"), link("l"))


def between_clusters(**ends):
    return route("c", "d", "l", tag="zoneRoute", **({"gw_dst": "m0"} | ends))


# The content, the line within it that is wrong, and words of the message.
BAD = [
    (cluster(bw="125KBps"), 0, "unknown unit 'KBps'"),
    (cluster(bw="0Bps"), 0, "cannot be '0Bps'"),
    (cluster(lat="-1us"), 0, "negative or not finite"),
    (cluster(speed="1e999f"), 0, "negative or not finite"),
    (cluster(core="2.5"), 0, "not a number of cores"),
    (cluster(radical="0-9999999999"), 0, "limit of 16,777,216"),
    (cluster(radical="0-" + "9" * 5000), 0, "not a number or a range"),
    (cluster(radical="3-1"), 0, "is empty"),
    (cluster(radical="0-3,2"), 0, "two hosts are named 'n2'"),
    (cluster(bandwidth="1Gbps"), 0, "has no attribute 'bandwidth'"),
    (cluster(topology="MESH"), 0, "unknown topology 'MESH'"),
    (cluster(topology="TORUS", topo_parameters="4,0"), 0, "does not describe a torus"),
    (cluster(topology="TORUS", topo_parameters="4,2"), 0, 'radical="0-7"'),
    (cluster(topology="TORUS", topo_parameters="1," * 30 + "4"), 0, "1 to 24"),
    (cluster(topology="FAT_TREE", topo_parameters="2;4;1;1"), 0, "2;4,4;1,2;1,2"),
    (cluster(topology="FAT_TREE", topo_parameters="1;4;99999999999;9"), 0, "limit of"),
    (cluster(topology="DRAGONFLY", topo_parameters="2,1;2"), 0, "a dragonfly"),
    (cluster(element("prop", id="rankscope/format", value="2")), 0, "newer rankscope"),
    (cluster(prefix="&secret;"), 0, "entity 'secret' is not expanded"),
    ('<cluster id="c"/>', 0, "lacks the attribute"),
    ("<clustr/>", 0, "Did you mean 'cluster'?"),
    (host("a"), 0, "<host> cannot be inside <platform>"),
    (zone("Full"), 0, "has no host"),
    (zone("Floid", host("a")), 0, "Did you mean 'Floyd'?"),
    (zone("Vivaldi", host("a")), 0, 'routing="Vivaldi" would change the result'),
    (zone("Full", '<peer id="p"/>'), 1, "<peer> would change the result"),
    (zone("Full", '<include file="x.xml"/>'), 1, "<include> would change"),
    (zone("Full", '<trace_connect trace="t"/>'), 1, "<trace_connect> would change"),
    (zone("Full", host("a", speed_file="x")), 1, "speed_file in <host> would change"),
    (zone("Full", link("w", sharing_policy="WIFI")), 1, '"WIFI" would change'),
    (zone("Full", host("a", pstate="1")), 1, "pstate '1'"),
    (zone("Full", '<host id="a" speed="1Gf">'), 2, "not well-formed XML"),
    (zone("Full", host("a"), host("a")), 2, "two hosts are named 'a'"),
    (zone("Full", host("a"), '<router id="a"/>'), 2, "the name 'a' is already"),
    (zone("Full", link("l"), link("l")), 2, "two links are named 'l'"),
    (zone("Full", *PAIR, route("a", "x", "l")), 4, "unknown host, router or zone 'x'"),
    (zone("Full", *PAIR, route("a", "b", "ll")), 4, "Did you mean 'l'?"),
    (zone("Full", *PAIR, route("a", "b")), 4, "is empty"),
    (zone("Full", *PAIR, SPLIT, route("a", "b", "s")), 5, "needs a direction"),
    (zone("Full", *PAIR, route("a", "b", "l"), route("b", "a", "l")), 5, "a second"),
    (zone("None", *PAIR, route("a", "b", "l")), 4, "takes no routes"),
    (zone("Cluster", *PAIR, route("a", "b", "l")), 4, "<host_link>"),
    (zone("Cluster", '<host_link id="a" up="l" down="x"/>', *PAIR), 1, "link 'x'"),
    (zone("Full", '<backbone id="b" bandwidth="1Bps"/>'), 1, 'routing="Cluster"'),
    (zone("Cluster", VAST_CABINET), 1, "limit of 262,144"),
    (zone("Full", cluster(), cluster(id="d")), 2, "two hosts are named 'n0'"),
    (zone("Full", *TWO_CLUSTERS, route("c", "d", "l")), 4, "'c' is a zone"),
    (zone("Full", *TWO_CLUSTERS, route("n0", "m0", "l")), 4, "is in the zone 'c'"),
    (zone("Full", *TWO_CLUSTERS, between_clusters(gw_src="m1")), 4, "not inside 'c'"),
    ("".join(f'<zone id="z{n}" routing="Full">' for n in range(99)), 0, "deeper"),
]  # fmt: skip


@pytest.mark.parametrize(("content", "line", "words"), BAD, ids=[row[2] for row in BAD])
def test_bad_platforms_say_where_why_and_what_to_do(tmp_path, content, line, words):
    with pytest.raises(InputError) as caught:
        load(tmp_path, content)
    assert caught.value.where == f"{tmp_path / 'platform.xml'}:{FIRST_LINE + line}"
    assert words in str(caught.value)
    assert caught.value.remedy


@pytest.mark.parametrize("definition", ['"text"', 'SYSTEM "secret.txt"'])
def test_entities_are_never_expanded(tmp_path, definition):
    (tmp_path / "secret.txt").write_text("hidden")
    path = tmp_path / "platform.xml"
    head = f"<!DOCTYPE platform [<!ENTITY e {definition}>]>"
    for body in (cluster(), cluster("&e;")):
        path.write_text(f'{head}\n<platform version="4.1">{body}</platform>')
        with pytest.raises(InputError, match="entity 'e' is not expanded"):
            load_platform(path)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: "\n<!-- R&D; café -->\n" + text.rstrip(),
        lambda text: text.replace("  ", "\t").replace("\n", "\n\n"),
        lambda text: text.replace('"', "'"),
    ],
)
def test_files_as_people_save_them(tmp_path, save):
    made = random_platform(random.Random(1), "zones")
    clean, saved = tmp_path / "clean.xml", tmp_path / "ma plate-forme é.xml"
    clean.write_text(made.xml)
    saved.write_bytes(save(made.xml).encode())
    assert everything(load_platform(saved)) == everything(load_platform(clean))


@settings(max_examples=150)
@given(st.randoms(use_true_random=True))
def test_damaged_files_fail_cleanly_or_route(tmp_path_factory, rng):
    pieces = random_platform(rng).xml.split('"')
    values = [*pieces[1::2], "", "0", "-1", "1,1", "9" * 30]
    for _ in range(rng.randint(1, 3)):
        pieces[rng.randrange(5, len(pieces), 2)] = rng.choice(values)
    path = tmp_path_factory.getbasetemp() / "damaged.xml"
    path.write_text('"'.join(pieces))
    try:
        platform = load_platform(path)
        for _ in range(20):
            ends = rng.choices(range(platform.host_count), k=2)
            assert all(
                platform.link(each).bandwidth > 0 for each in platform.route(*ends)
            )
    except InputError as error:
        assert error.where.startswith(f"{path}:")


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", CLUSTERS)
def test_a_written_cluster_reads_back(tmp_path, kind, seed):
    path = tmp_path / "platform.xml"
    path.write_text(random_platform(random.Random(seed), kind).xml)
    first = load_platform(path)
    path.write_text(platform_xml(first, ["a --- b"]))
    second = load_platform(path)
    assert second.description == first.description
    assert second.cluster.radical == first.cluster.radical
    for ours, theirs in zip(everything(first)[1], everything(second)[1], strict=True):
        assert ours == [pytest.approx(each) for each in theirs]


def test_written_names_stay_text(tmp_path):
    prop = element("prop", id="note", value="&lt;/cluster&gt; &amp; &quot;&#10;")
    path = write(tmp_path, cluster(prop))
    path.write_text(platform_xml(load_platform(path)))
    assert load_platform(path).host(0).properties == {"note": '</cluster> & "\n'}


@pytest.mark.parametrize("kind", ["flat", "dragonfly", "Floyd", "nested"])
def test_scaled_and_pickled(tmp_path, kind):
    path = tmp_path / "platform.xml"
    path.write_text(random_platform(random.Random(2), kind).xml)
    platform = load_platform(path)
    hosts, routes, _ = everything(platform)
    scaled = pickle.loads(pickle.dumps(platform.scaled(4, 0.5, 2)))
    assert everything(scaled)[:2] == (
        [each._replace(speed=each.speed * 2) for each in hosts],
        [[each.scaled(4, 0.5) for each in links] for links in routes],
    )
    assert everything(platform)[:2] == (hosts, routes)


def test_other_files_are_not_platforms(tmp_path):
    path = tmp_path / "other"
    for text, words in [
        ("0 init\n", "not XML"),
        ("<html/>", "not a SimGrid platform"),
        (document().replace("4.1", "5"), "version '5'"),
    ]:
        path.write_text(text)
        with pytest.raises(InputError, match=words):
            load_platform(path)
