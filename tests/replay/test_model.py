"""The model's rules, each on a trace small enough to work out by hand."""

import random

import pytest
from platforms.random_platforms import document, element
from replay.replays import PLAIN, cluster, merged, random_lines, replay, write

import rankscope
from rankscope.trace import action
from rankscope.trace.collective import Collective
from rankscope.trace.model import Site, Trace
from rankscope.trace.program import Program


def transfer(size):
    return 1e-4 + (size + 16) / 125e6


def finishes(folder, trace, platform=None, cfg=(), **options):
    return replay(folder, trace, platform, cfg=PLAIN | dict(cfg), **options).rank_finish


def built(*programs, collectives=(), communicators=(), **fields):
    """A trace with what text cannot say. An action is a kind and its fields."""
    made = [Program() for _ in programs]
    for program, actions in zip(made, programs, strict=True):
        for site, (kind, values) in enumerate(actions, 1):
            program.add(kind, **{"site": site} | values)
    groups = [range(len(made)), *communicators]
    return Trace(
        made, [*collectives], groups, lambda _, site: Site("a.c", site), **fields
    )


def test_default_factors(tmp_path):
    result = replay(tmp_path, "0 send 1 0 1000; 1 recv 0 0 1000")
    assert result.rank_finish == pytest.approx([0, 2.18796985e-4], rel=1e-8)


@pytest.mark.parametrize(
    ("size", "sender", "receiver"),
    [
        (99, 0, 1),  # eager: it has arrived before the receiver looks
        (100, 0, 1 + transfer(100)),  # detached: it leaves when the receiver is there
        (1000, 1 + transfer(1000), 1 + transfer(1000)),  # rendezvous
    ],
)
def test_protocols(tmp_path, size, sender, receiver):
    cfg = {"smpi/async-small-thresh": 100, "smpi/send-is-detached-thresh": 1000}
    trace = f"0 send 1 0 {size}; 1 sleep 1; 1 recv 0 0 {size}"
    assert finishes(tmp_path, trace, cfg=cfg) == pytest.approx([sender, receiver])


def test_waitall_pays_receive_overheads_as_messages_arrive(tmp_path):
    trace = (
        "0 irecv 1 0 9; 0 irecv 2 0 9; 0 waitall; 1 sleep 5; 1 send 0 0 9; 2 send 0 0 9"
    )
    first, *_ = finishes(tmp_path, trace, cfg={"smpi/or": "0:2:0"})
    assert first == pytest.approx(5 + transfer(9) + 2)


def test_a_host_property_overrides_an_overhead(tmp_path):
    platform = cluster().replace("/>", '><prop id="smpi/os" value="0:3:0"/></cluster>')
    trace = "0 send 1 0 9; 1 recv 0 0 9"
    assert finishes(tmp_path, trace, platform, {"smpi/os": "0:1:0"})[0] == 3


def test_ranks_share_cores(tmp_path):
    hostfile = write(tmp_path, "n0:3", "hosts")
    trace = "0 compute 1e9; 1 compute 2e9; 2 compute 4e9"
    found = finishes(tmp_path, trace, cluster(core=2), hostfile=hostfile)
    assert found == pytest.approx([1.5, 2.5, 4.5])


def test_a_wildcard_takes_the_oldest_message(tmp_path):
    trace = (
        "0 sleep 3; 0 recv -555 -444 1e6; 0 sleep 1; 0 recv -555 -444 1e6;"
        "1 sleep 2; 1 send 0 7 1e5; 2 sleep 1; 2 send 0 8 1e5"
    )
    _, late, early = finishes(tmp_path, trace)
    assert (early, late) == pytest.approx((3 + transfer(1e5), 4 + 2 * transfer(1e5)))


def test_a_message_takes_the_oldest_receive_whether_wildcard_or_not(tmp_path):
    trace = (
        "0 irecv -555 1 10; 0 irecv 1 1 1e5; 1 sleep 1; 1 send 0 1 10; 1 send 0 1 1e5"
    )
    assert finishes(tmp_path, trace)[0] > 1 + transfer(1e5)


def test_a_receive_of_unknown_size_polls_with_growing_delays(tmp_path):
    trace = "0 sleep 0.00055; 0 send 1 0 100; 1 recv 0 0 -1"
    assert finishes(tmp_path, trace)[1] == pytest.approx(6e-4 + transfer(100))


@pytest.mark.parametrize("order", [(1, 2), (2, 1)])
def test_flows_that_start_together_do_not_overfill_a_link(tmp_path, order):
    sends = "".join(f"0 isend {peer} 0 1e7;" for peer in order)
    trace = (
        f"0 sleep 0.01; {sends} 0 waitall; 1 recv 0 0 1e7;"
        "2 irecv 3 0 1e8; 2 irecv 0 0 1e7; 2 waitall; 3 send 2 0 1e8"
    )
    assert replay(tmp_path, trace).simulated_time == pytest.approx(0.936644, abs=1e-6)


def test_a_fat_pipe_limits_each_flow_alone(tmp_path):
    def route(source, target, link):
        hops = element("link_ctn", id=link), element("link_ctn", id="pipe")
        return element("route", *hops, src=source, dst=target)

    zone = element(
        "zone",
        *(element("host", id=name, speed="1Gf") for name in "abcd"),
        element("link", id="pipe", bandwidth="100MBps", sharing_policy="FATPIPE"),
        element("link", id="near", bandwidth="1GBps", latency="10us"),
        element("link", id="far", bandwidth="1GBps", latency="1ms"),
        route("a", "b", "near"),
        route("c", "d", "far"),
        id="z",
        routing="Full",
    )
    trace = "0 send 1 0 1e8; 1 recv 0 0 1e8; 2 send 3 0 1e8; 3 recv 2 0 1e8"
    found = finishes(tmp_path, trace, document(zone))
    assert found == pytest.approx([1.00001, 1.00001, 1.001, 1.001])


def test_sizes_past_four_gigabytes(tmp_path):
    trace = "0 send 1 0 5000000000 0; 1 recv 0 0 5e9 0"
    assert finishes(tmp_path, trace) == pytest.approx([transfer(4e10)] * 2)


def test_a_completed_test_does_not_swallow_the_wait_for_a_newer_request(tmp_path):
    sender = "0 send 1 0 9; 0 sleep 5; 0 send 1 0 9;"
    receiver = (
        "1 irecv 0 0 9; 1 sleep 1; 1 test 0 1 0; 1 irecv 0 0 9; 1 wait 0 1 0; 1 sleep 1"
    )
    assert finishes(tmp_path, sender + receiver)[1] == pytest.approx(6 + transfer(9))
    # With a wait for each, the first is the tested request's.
    both = finishes(tmp_path, f"{sender}{receiver}; 1 wait 0 1 0")
    assert both[1] == pytest.approx(5 + transfer(9))


def test_all_requests_left_open_are_waited_for(tmp_path):
    trace = "0 isend 1 0 1e7; 0 isend 1 0 1e5; 1 irecv 0 0 1e7; 1 irecv 0 0 1e5"
    assert finishes(tmp_path, trace) == pytest.approx([transfer(1e7 + 1e5 + 16)] * 2)


def test_a_message_that_nobody_receives_is_named(tmp_path):
    result = replay(tmp_path, "0 sleep 1; 0 send 1 0 100; 1 init")
    assert result.warnings == [
        f"nobody receives 1 message; one is sent by rank 0 at {tmp_path}/trace.txt:2"
    ]


def test_a_rested_link_passes_a_burst_at_once(tmp_path):
    trace = "0 send 1 0 99984; 0 send 1 0 99984; 1 recv 0 0 1e5; 1 recv 0 0 1e5"
    _, found = finishes(tmp_path, trace, cfg={"network/burst": "100kB"})
    # The bucket refills during the second message's latency.
    assert found == pytest.approx(2e-4 + (1e5 - 1e-4 * 125e6) / 125e6)


def test_messages_within_a_host_can_have_their_own_protocol(tmp_path):
    hostfile = write(tmp_path, "n0; n0; n1", "hosts")
    cfg = {"smpi/os": "0:1:0", "within-host/smpi/os": "0:10:0"}
    trace = "0 send 1 0 9; 0 send 2 0 9; 1 recv 0 0 9; 2 recv 0 0 9"
    assert finishes(tmp_path, trace, cfg=cfg, hostfile=hostfile)[0] == 11


def test_communicators_keep_messages_and_collectives_apart(tmp_path):
    bcast = (action.COLLECTIVE, {"communicator": 1})
    trace = built(
        [(action.SLEEP, {"amount": 1})],
        [bcast, (action.RECV, {"peer": 2, "amount": 1e6, "communicator": 1})],
        [
            (action.SEND, {"peer": 1, "amount": 8}),
            bcast,
            (action.SEND, {"peer": 1, "amount": 1e6, "communicator": 1}),
        ],
        collectives=[Collective("bcast", send_count=100_000)],
        communicators=[[2, 1]],
    )
    end = transfer(1e5) + transfer(1e6)
    assert finishes(tmp_path, trace) == pytest.approx([1, end, end])


def test_a_nonblocking_collective_overlaps_computation(tmp_path):
    program = [
        (action.ICOLLECTIVE, {"slot": 0}),
        (action.COMPUTE, {"amount": 1e6}),
        (action.WAIT, {"slot": 0}),
    ]
    trace = built(program, program, collectives=[Collective("bcast", send_count=10**6)])
    assert finishes(tmp_path, trace) == pytest.approx([transfer(1e6)] * 2)


def test_synchronous_sends_buffered_sends_and_probes(tmp_path):
    trace = built(
        [(action.SEND, {"peer": 2, "amount": 8, "mode": action.SYNCHRONOUS})],
        [
            (action.SLEEP, {"amount": 1}),
            (action.SEND, {"peer": 2, "amount": 1e6, "mode": action.BUFFERED}),
        ],
        [
            (action.PROBE, {"peer": 1}),
            (action.RECV, {"peer": 0, "amount": 8}),
            (action.RECV, {"peer": 1, "amount": 1e6}),
        ],
    )
    expected = [1 + transfer(8), 1, 1 + transfer(8) + transfer(1e6)]
    assert finishes(tmp_path, trace) == pytest.approx(expected)


def test_recorded_seconds_scale_with_the_recorded_speed(tmp_path):
    trace = built([(action.COMPUTE, {"amount": 2})], is_timed=True)
    assert finishes(tmp_path, trace) == [2]
    assert finishes(tmp_path, trace, cfg={"smpi/host-speed": "3Gf"}) == [6]


def test_a_cut_recording_ends_where_its_ranks_stop(tmp_path):
    trace = built(
        [(action.SLEEP, {"amount": 1}), (action.RECV, {"peer": 1})], [], is_cut=True
    )
    assert finishes(tmp_path, trace) == [1, 0]


@pytest.mark.parametrize(
    "fields", [{"peer": 2}, {"peer": -9}, {"communicator": 1}, {"amount": float("nan")}]
)
def test_a_damaged_action_never_reaches_the_engine(tmp_path, fields):
    with pytest.raises(rankscope.InputError, match=r"a\.c:1: "):
        finishes(tmp_path, built([(action.SEND, fields)], []))


@pytest.mark.parametrize("seed", range(20))
def test_the_result_does_not_depend_on_interleaving(tmp_path, seed):
    rng = random.Random(seed)
    programs = random_lines(rng, 6, 60)
    expected = replay(tmp_path, merged(programs))
    turns = [rank for rank, lines in enumerate(programs) for _ in lines]
    rng.shuffle(turns)
    remaining = [iter(lines) for lines in programs]
    assert (
        replay(tmp_path, ";".join(next(remaining[rank]) for rank in turns)) == expected
    )


@pytest.mark.parametrize("seed", range(10))
def test_no_traffic_beats_its_backbone(tmp_path, seed):
    trace = merged(random_lines(random.Random(seed), 8, 60))
    cfg = PLAIN | {"smpi/simulate-computation": "no"}
    result = replay(tmp_path, trace, cluster(bb_bw="1MBps"), cfg=cfg)
    least = (result.message_bytes + 16 * result.messages) / 1e6
    assert least <= result.simulated_time < 1.1 * least


def test_a_default_may_be_spelt_out_where_no_alternative_is_modelled(tmp_path):
    trace, cfg = "0 compute 2e9", {"cpu/model": "Cas01", "path": "."}
    assert finishes(tmp_path, trace, cfg=cfg) == [2]
    with pytest.raises(rankscope.InputError, match="network/solver:bmf is not supp"):
        finishes(tmp_path, trace, cfg={"network/solver": "bmf"})


def test_messages_on_one_route_end_in_order_of_size(tmp_path):
    sizes = random.Random(1).sample(range(100_000, 200_000), 300)
    sends = [f"0 isend 1 {tag} {size}" for tag, size in enumerate(sizes)]
    receives = [f"1 irecv 0 {tag} {size}" for tag, size in enumerate(sizes)]
    median = sorted(sizes)[150]
    wait = f"1 wait 0 1 {sizes.index(median)}; 1 compute 1e10"
    _, found = finishes(tmp_path, ";".join([*sends, *receives, wait]))
    drained = sum(min(size, median) + 16 for size in sizes)
    assert found == pytest.approx(1e-4 + drained / 125e6 + 10)
