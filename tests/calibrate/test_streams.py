"""The model of TCP that a calibrated platform may switch on."""

import random

import pytest
from replay.replays import PLAIN, merged, random_lines, replay

import rankscope

STREAMS = PLAIN | {"network/streams": "yes"}
SIZE = 125_000_000 - 16  # one second on the wire
SOON = 1e-3  # more than the few latencies of any trace here


def finishes(folder, trace, **cfg):
    return replay(folder, trace, cfg=STREAMS | cfg).rank_finish


def test_a_lone_message_takes_as_long_as_without_streams(tmp_path):
    for size in (100, SIZE):
        trace = f"0 send 1 0 {size}; 1 recv 0 0 {size}"
        plain = replay(tmp_path, trace, cfg=PLAIN).rank_finish
        assert finishes(tmp_path, trace) == pytest.approx(plain)


def test_messages_arrive_in_order(tmp_path):
    trace = "0 send 1 0 60000; 0 send 1 1 60000; 1 recv 0 0 6e4; 1 sleep 1"
    first = 1e-4 + 60016 / 125e6
    eager = {"smpi/async-small-thresh": 65536}
    found = finishes(tmp_path, f"{trace}; 1 recv 0 1 6e4", **eager)
    assert found[1] == pytest.approx(1 + first)


def test_a_transfer_does_not_start_behind_a_computation(tmp_path):
    trace = f"0 isend 1 0 {SIZE}; 0 compute 2e9; 0 waitall; 1 recv 0 0 {SIZE}"
    assert finishes(tmp_path, trace) == pytest.approx([3, 3], abs=SOON)


@pytest.mark.parametrize(
    ("delay", "end"),
    [
        ("1 compute 1e9", 2),  # its own request goes ahead of its clearance
        ("1 recv 2 0 1", 3),  # it has seen the request, and clears it first
    ],
)
def test_an_exchange_doubles_if_the_later_rank_saw_the_request(tmp_path, delay, end):
    late = f"2 compute 1e9; 2 send 1 0 1; {delay}"
    exchange = f"0 sendRecv {SIZE} 1 {SIZE} 1 6 6; 1 sendRecv {SIZE} 0 {SIZE} 0 6 6"
    assert max(finishes(tmp_path, f"{late}; {exchange}")) == pytest.approx(
        end, abs=SOON
    )


def test_a_send_that_fits_the_buffer_ends_when_it_is_cleared(tmp_path):
    trace = f"0 send 1 0 {SIZE}; 1 sleep 5; 1 recv 0 0 {SIZE}"
    for buffer, sender in ((SIZE, 5), (SIZE - 1, 6)):
        found = finishes(tmp_path, trace, **{"network/send-buffer": buffer})
        assert found == pytest.approx([sender, 6], abs=SOON)


def test_only_a_recording_on_several_hosts_connects(tmp_path):
    (tmp_path / "trace").write_text("0 init\n1 init\n")
    text = rankscope.read_trace(tmp_path / "trace")
    recording = text._replace(is_timed=True)
    cfg = {"network/connect": "1s"}
    assert rankscope.replay(recording, cfg=cfg).simulated_time == 1
    assert rankscope.replay(recording, cfg=cfg, nodes=1).simulated_time == 0
    assert rankscope.replay(text, cfg=cfg).simulated_time == 0


@pytest.mark.parametrize("seed", range(25))
def test_streams_never_leave_a_sound_program_stuck(tmp_path, seed):
    rng = random.Random(seed)
    trace = merged(random_lines(rng, rng.randint(2, 6), 60))
    cfg = {"network/send-buffer": "100kB", "network/burst": "30kB"}
    cfg |= {"smpi/async-small-thresh": rng.choice([0, 4096, 65536])}
    plain = replay(tmp_path, trace, cfg=PLAIN | cfg)
    streamed = replay(tmp_path, trace, cfg=STREAMS | cfg)
    assert streamed.message_bytes == plain.message_bytes
    assert 0.5 < streamed.simulated_time / plain.simulated_time < 3
