"""Input past a limit of docs/limits.md is refused at once, in little memory."""

import gzip
import resource
import shutil
import zlib
from pathlib import Path

import pytest
from support import ROOT, rankscope

MEMORY = 400 << 20  # of address space, as ulimit -v sets it on a login node
CPU_SECONDS = 5  # unlike the time that passes, this does not depend on the load
TRACE = ROOT / "examples" / "halo.txt"
SNAPSHOT = ROOT / "tests" / "live" / "data" / "snapshot-1.json"
RECORDING = ROOT / "tests" / "record" / "sample"
PROFILE = ROOT / "tests" / "profiles" / "version-1.profile"
FIGURES = 'speed="1Gf" bw="1GBps" lat="1us"'


def set_caps():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


def capped(*args, status=1):
    return rankscope(*args, status=status, preexec_fn=set_caps).stderr


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(text):
    Path("input").write_text(text)
    return "./input"


@pytest.mark.parametrize(
    "args",
    [
        ["replay", TRACE],
        ["replay", RECORDING],
        ["platform", "--nodes", 1 << 24],
        ["stacks", "--load", SNAPSHOT],
        ["profile", PROFILE],
    ],
    ids=lambda args: args[0],
)
def test_the_caps_leave_room_for_ordinary_input(args):
    capped(*args, status=0)


@pytest.mark.parametrize(
    ("args", "mebibytes"),
    [
        (["platform", "./input"], 256),
        (["replay", TRACE, "--hostfile", "input"], 256),
        (["replay", TRACE, "--cfg", "smpi/coll-rules:input"], 256),
        (["stacks", "--load", "input"], 1024),
        (["why", "--load", "input"], 1024),
    ],
)
def test_large_files(args, mebibytes):
    with open("input", "wb") as sparse:
        sparse.truncate((mebibytes << 20) + 1)
    assert f"larger than the limit of {mebibytes:,} MiB" in capped(*args)


def test_a_file_without_end():
    assert "limit of 256 MiB" in capped("platform", "/dev/zero")


def test_a_large_manifest():
    with open(
        shutil.copytree(RECORDING, Path("copy")) / "recording.json", "ab"
    ) as file:
        file.truncate((256 << 20) + 1)
    assert "limit of 256 MiB" in capped("replay", "copy")


def test_a_profile_that_inflates_past_the_limit():
    packer = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    block = packer.compress(b" " * (1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH)
    header, checksum = gzip.compress(b"")[:10], bytes(4)
    size = (2049 << 20).to_bytes(4, "little")
    Path("input").write_bytes(header + block * 2049 + packer.flush() + checksum + size)
    assert "limit of 2 GiB" in capped("profile", "./input")


def test_a_recording_of_too_many_ranks():
    shutil.copytree(RECORDING, "copy")
    shutil.rmtree("copy/ranks")
    Path("copy/ranks").mkdir()
    version, rank, size, pid, host = b"\1", b"\0", b"\x80\x80\x80\x08", b"\1", b"\0"
    header = b"RSCP" + version + rank + size + pid + host
    Path("copy/ranks/0.calls").write_bytes(header)
    assert "limit of 1,048,576 ranks" in capped("replay", "copy")


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("1048576 init", "1,048,576 ranks"),
        ("0 init\n0 compute 2e30", "1e30"),
        (f"0 init\n0 bcast {2**50 + 1}", "2^50"),
    ],
)
def test_traces(text, limit):
    assert f"limit of {limit}" in capped("replay", written(text))


def test_a_compressed_trace_of_one_long_line():
    member = gzip.compress(b"1" * (1 << 20))
    Path("input").write_bytes(gzip.compress(b"0 init\n") + member * 4096)
    assert "limit of 16 MiB" in capped("replay", "input")


def test_a_pipeline_of_too_many_segments():
    text = "".join(f"{rank} bcast {1 << 45}\n" for rank in range(4))
    complaint = capped("replay", written(text), "--cfg", "smpi/bcast:NTSL")
    assert "limit of 16,777,216" in complaint


def cluster(last, attributes=""):
    names = f'id="c" prefix="n" suffix="" radical="0-{last}"'
    return f"<cluster {names} {FIGURES} {attributes}/>"


def cabinet(last):
    return cluster(last).replace("<cluster", "<cabinet")


def zone(inside, name="z", routing="Full"):
    return f'<zone id="{name}" routing="{routing}">{inside}</zone>'


def nested_zones(depth):
    return zone(nested_zones(depth - 1), f"z{depth}") if depth else ""


def torus(sides):
    return f'topology="TORUS" topo_parameters="{",".join(map(str, sides))}"'


@pytest.mark.parametrize(
    ("inside", "limit"),
    [
        (cluster(1 << 24), "limit of 16,777,216"),
        (cluster(3, f'core="{(1 << 24) + 1}"'), "to 16,777,216"),
        (cluster(0, torus([1] * 25)), "1 to 24 levels"),
        (
            cluster(3, f'topology="FAT_TREE" topo_parameters="1;4;1;{1 << 30}"'),
            "limit of 2,147,483,647 links",
        ),
        (zone(cabinet(1 << 18), routing="Cluster"), "limit of 262,144 hosts"),
        (nested_zones(65), "limit of 64"),
    ],
    ids=["hosts", "cores", "dimensions", "links", "cabinets", "zones"],
)
def test_platforms(inside, limit):
    text = f'<platform version="4.1">{inside}</platform>'
    assert limit in capped("platform", written(text))


@pytest.mark.parametrize(
    ("text", "limit"),
    [(f"a:{1 << 24}\nb:1", "16,777,216"), ("a" * 4097, "4,096 characters")],
    ids=["slots", "line"],
)
def test_hostfiles(text, limit):
    assert f"limit of {limit}" in capped("replay", TRACE, "--hostfile", written(text))


@pytest.mark.parametrize(
    ("words", "status", "limit"),
    [
        ("stacks -r 0-16777216", 2, "limit of 16,777,216 ranks"),
        ("stacks --samples 10001", 2, "to 10,000"),
        ("platform --nodes 16777217", 1, "limit of 16,777,216"),
        ("collectives draw bcast -n 257", 1, "to 256"),
        ("collectives draw bcast NTSL -n 100 --size 1GB", 1, "500,000 steps"),
    ],
)
def test_options(words, status, limit):
    assert limit in capped(*words.split(), status=status)


def test_a_sweep_of_too_many_points():
    axes = ["--bandwidth", "1x..2x:101", "--latency", "1x..2x:100"]
    assert "limit of 10,000" in capped("sweep", TRACE, *axes)
