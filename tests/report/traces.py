"""Small text traces whose timelines are known."""

import random

# At 1 Gf, rank 0 computes for 1 s and sends; rank 1 waits for that, and computes 3 s.
LATE_SENDER = """\
0 compute 1e9
0 send 1 0 1000
0 barrier
1 recv 0 0 1000
1 compute 3e9
1 barrier
"""


def written(folder, text, name="trace.txt"):
    path = folder / name
    path.write_text(text)
    return path


def ring(ranks, steps, seed=0):
    """Uneven computation, a shift to the next rank, and now and then a reduction."""
    rng = random.Random(seed)
    lines = []
    for rank in range(ranks):
        for step in range(steps):
            actions = [
                f"compute {rng.randrange(100_000, 2_000_000)}",
                f"irecv {(rank - 1) % ranks} 0 100",
                f"send {(rank + 1) % ranks} 0 100",
                "waitall",
                *["allreduce 1 1000 0"] * (step % 20 == 1),
            ]
            lines += (f"{rank} {action}\n" for action in actions)
    return "".join(lines)
