"""Fit timings whose truth is known, and use the platform that comes of them."""

import random
import re
import subprocess
from pathlib import Path

import pytest
from support import require_program

import rankscope
from rankscope.errors import InputError, UnavailableError
from rankscope.platform.load import ClusterOptions, load_platform
from rankscope.platform.placement import place_ranks
from rankscope.platform.xml_writer import platform_xml
from rankscope.predict.calibrate import fit_machine
from rankscope.predict.calibrate.measurements import (
    Measurements,
    PathTimings,
    read_measurements,
)

SAMPLES = Path(__file__).with_name("samples")
STORED = SAMPLES / "format_1.xml"
# Open MPI over tc tbf rate 400mbit burst 64kb: 1,448 bytes of data in 1,514.
SHAPED = (SAMPLES / "shaped_400mbit.txt").read_text().splitlines()
GOODPUT = 400e6 / 8 * 1448 / 1514
SIZES = sorted([0, *(size << n for n in range(18) for size in (16, 23)), 1 << 22])


def ideal_path(latency, bandwidth, rendezvous, duplex=2.0):
    """Timings of a network that does just what textbooks say."""
    sizes = sorted({*SIZES, rendezvous - 1, rendezvous})

    def timings(rate):
        return {s: latency * (3 if s >= rendezvous else 1) + s / rate for s in sizes}

    one_way, exchange = timings(bandwidth), timings(bandwidth * duplex / 2)
    overhead = {size: latency / 5 for size in sizes if size < rendezvous}
    return PathTimings(
        rendezvous=rendezvous,
        one_way=one_way,
        exchange=exchange,
        late_exchange={1 << 21: exchange[1 << 21]},
        sustained={size: exchange[size] for size in (16, 4096, 65536)},
        send=overhead,
        isend=overhead,
        receive=overhead,
    )


def machine(between, within=None):
    hosts = 2 if between else 1
    return fit_machine(
        Measurements("MPICH", hosts, 2, 8, 1e10, 0, between, within), "m"
    )


def one_message(folder, platform, size, **options):
    trace = folder / "trace"
    trace.write_text(
        f"0 init\n0 send 1 0 {size}\n0 finalize\n"
        f"1 init\n1 recv 0 0 {size}\n1 finalize\n"
    )
    return rankscope.replay(trace, platform=platform, **options).simulated_time


@pytest.mark.parametrize("seed", range(12))
def test_an_ideal_network_is_recovered(seed):
    rng = random.Random(seed)
    latency, bandwidth = 10 ** rng.uniform(-6.3, -4), 10 ** rng.uniform(7, 10.3)
    rendezvous = rng.randrange(1000, 200_000)
    path = machine(ideal_path(latency, bandwidth, rendezvous)).between
    assert path.model.bandwidth == pytest.approx(bandwidth, rel=1e-6)
    assert path.model.latency == latency
    assert (path.model.burst, path.model.is_stream) == (0, False)
    assert path.median_error < 0.02
    assert abs(path.worst.error) < 0.2


def test_each_path_keeps_its_own_terms():
    found = machine(ideal_path(2e-5, 1e8, 65536), ideal_path(3e-7, 1e10, 4096))
    assert abs(found.between.worst.error) < 0.05
    assert abs(found.within.worst.error) < 0.05
    assert found.warnings == []


def test_half_duplex_becomes_a_limiter():
    found = machine(ideal_path(1e-5, 1e8, 8192, duplex=1))
    assert found.platform.cluster.limiter.bandwidth == pytest.approx(1e8, rel=0.01)
    assert abs(found.between.checks[-1].error) < 0.01


def test_the_sizes_that_check_the_fit_take_no_part_in_it():
    honest = ideal_path(1e-5, 1e8, 8192)
    spoilt = honest._replace(one_way=honest.one_way | {23 << 10: 1.0})
    assert machine(spoilt).between.model == machine(honest).between.model
    assert machine(spoilt).between.worst.size == 23 << 10


@pytest.mark.parametrize("seed", range(12))
def test_wild_timings_still_give_a_valid_platform(seed):
    rng = random.Random(seed)
    rendezvous, *trials = ideal_path(1e-5, 1e8, rng.choice([1, 17, 8192, 1 << 22]))
    shaken = [
        {size: seconds * 30 ** rng.uniform(-1, 1) for size, seconds in trial.items()}
        for trial in trials
    ]
    found = machine(PathTimings(rendezvous, *shaken))
    assert all(check.predicted > 0 for check in found.between.checks)
    assert any("unsteady" in warning for warning in found.warnings)


def test_a_real_token_bucket_is_recognised():
    model = fit_machine(read_measurements(SHAPED), "m").between.model
    assert model.bandwidth == pytest.approx(GOODPUT, rel=0.01)
    assert model.burst == pytest.approx(65536 * 1448 / 1514, rel=0.08)
    assert (model.rendezvous, model.is_stream) == (65481, True)


def test_garbled_output_is_refused():
    with pytest.raises(UnavailableError, match="garbled"):
        read_measurements([line + "&#010;</stdout>" for line in SHAPED])


def test_the_stored_format_still_replays(tmp_path):
    expected = (1e7 - 60_000) / GOODPUT
    assert one_message(tmp_path, STORED, 10**7) == pytest.approx(expected, rel=0.01)
    assert one_message(tmp_path, STORED, 20_000) < 0.1 * 20_000 / GOODPUT
    assert platform_xml(load_platform(STORED)).count("<prop") == (
        STORED.read_text().count("<prop")
    )


def test_simgrid_reads_it_and_agrees_on_long_messages(tmp_path):
    path = tmp_path / "machine.xml"
    path.write_text(platform_xml(fit_machine(read_measurements(SHAPED), "m").platform))
    ours = one_message(tmp_path, path, 10**7)
    (tmp_path / "list").write_text("trace\n")
    smpirun = require_program("smpirun", "libsimgrid-dev")
    command = [smpirun, "-np", "2", "-platform", path, "-replay", "list"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    theirs = float(re.search(r"Simulation time (\S+)", done.stderr)[1])
    assert theirs == pytest.approx(ours, rel=0.01)


def test_ranks_are_placed_as_in_the_launch_unless_cores_are_given():
    def placed(**options):
        return place_ranks(load_platform(STORED, 4, ClusterOptions(**options)), 4)

    assert placed() == [0, 0, 1, 1]
    assert placed(nodes=4) == [0, 1, 2, 3]
    assert placed(nodes=4, cores=3) == [0, 0, 0, 1]


def test_other_links_change_only_what_they_should(tmp_path):
    def longer(size, **options):
        return one_message(tmp_path, STORED, size, **options) - one_message(
            tmp_path, STORED, size
        )

    added = 2 * (1e-3 - load_platform(STORED).cluster.latency)
    assert longer(8, latency="1ms") == pytest.approx(added, rel=0.01)
    assert longer(10**6, latency="1ms") == pytest.approx(3 * added, rel=0.01)
    fast = one_message(tmp_path, STORED, 10**9, bandwidth="10GBps")
    assert fast == pytest.approx(0.1, rel=0.01)


def test_a_newer_format_is_refused(tmp_path):
    path = tmp_path / "newer.xml"
    path.write_text(
        STORED.read_text().replace('format" value="1"', 'format" value="2"')
    )
    with pytest.raises(InputError, match="newer rankscope"):
        load_platform(path)
