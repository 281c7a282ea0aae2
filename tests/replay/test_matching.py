"""Long queues of unmatched messages, beside MPI's rule applied by brute force."""

import random

import pytest
from replay.replays import replay

from rankscope import InputError

ANY_SOURCE, ANY_TAG = -555, -444


def oldest_fit(waiting, source, tag):
    fits = (
        x for x in waiting if source in (x[0], ANY_SOURCE) and tag in (x[1], ANY_TAG)
    )
    return next(fits)


def scrambled(rng, count):
    """Return sends as (source, tag, size), and receives that just hold them."""
    sends = [(rng.choice([1, 2]), rng.randrange(150), 1 + n) for n in range(count)]
    sends.sort(key=lambda send: send[0])
    waiting, receives = list(sends), []
    while waiting:
        source, tag, _ = rng.choice(waiting)
        source = ANY_SOURCE if rng.random() < 0.2 else source
        tag = ANY_TAG if rng.random() < 0.1 else tag
        taken = oldest_fit(waiting, source, tag)
        waiting.remove(taken)
        receives.append((source, tag, taken[2]))
    return sends, receives


def trace_of(sends, receives, receives_first):
    """Any other pairing gives some receive a message that is too large for it."""
    lines = [f"0 sleep {0 if receives_first else 3}", "1 sleep 1", "2 sleep 2"]
    lines += [f"{source} isend 0 {tag} {size}" for source, tag, size in sends]
    lines += [f"0 irecv {source} {tag} {size}" for source, tag, size in receives]
    return ";".join(lines)


@pytest.mark.parametrize("receives_first", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_each_receive_takes_the_oldest_send_that_fits(tmp_path, seed, receives_first):
    sends, receives = scrambled(random.Random(seed), 600)
    result = replay(tmp_path, trace_of(sends, receives, receives_first))
    assert (result.messages, result.warnings) == (600, [])

    source, tag, size = receives[-1]
    receives[-1] = source, tag, size - 1
    with pytest.raises(InputError, match=f"its message has {size}"):
        replay(tmp_path, trace_of(sends, receives, receives_first))


def test_what_is_left_in_a_long_queue_is_reported(tmp_path):
    sends = [(1, tag, 8) for tag in range(300)]
    result = replay(tmp_path, trace_of(sends, [(1, 299, 8)], receives_first=False))
    assert "nobody receives 299 messages" in result.warnings[0]
