import pytest
from platforms.documents import cluster, host, load, write, zone

from rankscope.errors import InputError
from rankscope.platform.load import ClusterOptions, load_platform
from rankscope.platform.placement import place_ranks, read_hostfile
from rankscope.platform.presets import PRESETS


def preset(ranks, **options):
    return load_platform(None, ranks, ClusterOptions(**options))


@pytest.fixture
def hostfile(tmp_path):
    def save(text):
        path = tmp_path / "mes hôtes"
        path.write_bytes(text.encode())
        return path

    return save


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_has_a_host_for_each_rank_and_loopbacks(name):
    platform = load_platform(name, 5)
    assert place_ranks(platform, 5) == [0, 1, 2, 3, 4]
    assert platform.link(*platform.route(3, 3)).name == "cluster_link_3_loopback"
    assert platform.link(platform.route(0, 1)[0])[1:3] == PRESETS[name][1:3]


def test_the_default_is_stated():
    assert load_platform(None, 2).description == (
        "ethernet-10g: 2 hosts of 1 core at 10 Gf, flat, links of 10 Gbps and 10 us"
    )


@pytest.mark.parametrize(
    ("options", "hosts", "cores", "placed"),
    [
        ({"cores": 4}, 2, 4, [0, 0, 0, 0, 1, 1]),
        ({"nodes": 3}, 3, 2, [0, 0, 1, 1, 2, 2]),
        ({"nodes": 9}, 9, 1, [0, 1, 2, 3, 4, 5]),
        ({"nodes": 2, "cores": 1}, 2, 1, [0, 0, 0, 1, 1, 1]),
        ({"topology": "torus:2,1"}, 2, 3, [0, 0, 0, 1, 1, 1]),
        ({"topology": "fat-tree", "nodes": 7}, 7, 1, [0, 1, 2, 3, 4, 5]),
    ],
)
def test_a_preset_sizes_itself(options, hosts, cores, placed):
    platform = preset(6, **options)
    assert (platform.host_count, platform.host(0).cores) == (hosts, cores)
    assert place_ranks(platform, 6) == placed


def test_options_change_a_file_s_one_cluster(tmp_path):
    torus = cluster(radical="5-7,1", topology="TORUS", topo_parameters="2,2")
    platform = load(tmp_path, zone("Full", torus), nodes=6, bandwidth=5e9, latency=0)
    names = [platform.host(index).name for index in range(platform.host_count)]
    assert names == ["n5", "n6", "n7", "n1", "n8", "n9"]
    assert platform.cluster.parameters == "2,2,2"
    assert platform.link(platform.route(0, 5)[0])[1:3] == (5e9, 0)


def test_options_are_refused_where_they_cannot_apply(tmp_path):
    with pytest.raises(InputError, match="--nodes, --speed can change only"):
        load(tmp_path, zone("Full", host("a")), nodes=2, speed=1e9)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"nodes": 0}, "--nodes: 0 is not a positive"),
        ({"nodes": 10**10}, "limit of 16,777,216"),
        ({"bandwidth": 0.0}, "--bandwidth"),
        ({"topology": "taurus"}, "Did you mean 'torus'?"),
        ({"topology": "flat:4"}, "no parameters"),
        ({"topology": "torus:2,2", "nodes": 5}, "holds 4 hosts, not 5"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(InputError) as caught:
        preset(4, **options)
    assert words in str(caught.value)


def test_a_misspelt_preset_and_a_missing_file():
    with pytest.raises(InputError, match="Did you mean 'infiniband-hdr'"):
        load_platform("infiniband-hd")
    with pytest.raises(InputError, match=r"gone\.xml: cannot read the platform"):
        load_platform("gone.xml")


@pytest.mark.parametrize(
    "text",
    [
        "n1\nn1\nn0\n",
        "n1:2\nn0:1",
        "\ufeff# hosts\r\n\r\n  n1\tslots=2 max_slots=8  # two\r\nn0\r\n",
        "n1 slots = 2\nn3 slots=0\nn0 count=1\n",
        "n1 max-slots=2\nn0 user=me port=22\n",
        "n1 : 2 ifhn=n1-ib binding=user:0,1\nn0\n",
    ],
)
def test_hostfiles_of_every_launcher(hostfile, text):
    assert read_hostfile(hostfile(text)) == ["n1", "n1", "n0"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("n1:two", "'two' is not a number of slots"),
        ("n1 slots=-1", "'-1' is not a number of slots"),
        ("n1:2 slots=3", "given twice"),
        ("n1 slotz=2", "unknown setting 'slotz'"),
        ("slots=2", "does not start with a host"),
        ("n1:9999999999", "limit of 16,777,216"),
        ("n" * 5000, "longer than the limit"),
        ("n9", "has no host named 'n9'"),
    ],
    ids=range(8),
)
def test_bad_hostfiles(tmp_path, hostfile, line, words):
    path = hostfile(f"n0\n{line}\n")
    with pytest.raises(InputError) as caught:
        place_ranks(load(tmp_path, cluster()), 1, path)
    assert caught.value.where == f"{path}:2"
    assert words in caught.value.cause


def test_an_empty_hostfile(hostfile):
    with pytest.raises(InputError, match="names no host"):
        read_hostfile(hostfile("# nothing\n"))


def test_mappings_over_a_hostfile(tmp_path, hostfile):
    platform, path = load(tmp_path, cluster()), hostfile("n2:3\nme@n0\nn1:2\n")
    assert place_ranks(platform, 8, path) == [2, 2, 2, 0, 1, 1, 2, 2]
    assert place_ranks(platform, 8, path, "cyclic") == [2, 0, 1, 2, 1, 2, 2, 0]


def test_mappings_without_one(tmp_path):
    platform = load(tmp_path, cluster(radical="9-11", core=2))
    assert place_ranks(platform, 5) == [1, 2, 0, 1, 2]  # n10, n11, n9
    assert place_ranks(platform, 5, mapping="block") == [0, 0, 1, 1, 2]
    assert place_ranks(platform, 5, mapping="cyclic") == [0, 1, 2, 0, 1]


def test_a_small_job_on_a_huge_cluster_looks_at_few_hosts(tmp_path):
    platform = load_platform(write(tmp_path, cluster(radical="0-16777215")))
    assert place_ranks(platform, 5) == [0, 1, 10, 100, 1000]


def test_a_preset_takes_its_hosts_from_a_real_hostfile(hostfile):
    path = hostfile("gpu-7 slots=2\ngpu-3 slots=2\n")
    platform = load_platform(None, 4, hostfile=path)
    assert (platform.host_count, platform.host(0).cores) == (2, 2)
    assert place_ranks(platform, 4, path) == [0, 0, 1, 1]
    with pytest.raises(InputError, match="--nodes 2"):
        place_ranks(preset(4, nodes=1), 4, path)
