"""Small traces and platforms, written inside the tests that need them."""

from platforms.random_platforms import document, element

import rankscope

# With these, a lone message of z bytes takes 2 * latency + (z + 16) / bandwidth.
PLAIN = {"smpi/lat-factor": "1", "smpi/bw-factor": "1", "network/crosstraffic": "0"}


def cluster(**changes):
    usual = {"id": "c", "prefix": "n", "suffix": "", "radical": "0-9", "speed": "1Gf"}
    return document(
        element("cluster", **usual | {"bw": "125MBps", "lat": "50us"} | changes)
    )


def write(folder, text, name="trace.txt"):
    """Write a file, in which semicolons stand for the ends of lines."""
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line.strip()}\n" for line in text.split(";")))
    return path


def replay(folder, trace, platform=None, **options):
    path = folder / "platform.xml"
    path.write_text(platform or cluster())
    if isinstance(trace, str):
        trace = write(folder, trace)
    return rankscope.replay(trace, platform=path, **options)


def random_lines(rng, size, steps):
    """Return each rank's lines of a random program that cannot get stuck.

    It keeps clear of what SimGrid 3.32 gets wrong, so that the two can be compared.
    """
    from collectives.smpirun_oracle import call_lines

    programs = [["init"] for _ in range(size)]
    waits = [[] for _ in range(size)]
    for tag in range(1, steps + 1):
        one, other = rng.sample(range(size), 2)
        count = rng.choice([0, 5, 300, 2000, 9000, 60_000, 70_000, 400_000])
        count += rng.randrange(count // 10 + 1)
        for rank in rng.sample(range(size), 2):
            programs[rank].append(f"compute {rng.randrange(10**6)}")
        roll = rng.random()
        if roll < 0.7:
            for rank, verb, peer in (one, "send", other), (other, "recv", one):
                is_blocking = rng.random() < 0.4
                programs[rank].append(
                    f"{'' if is_blocking else 'i'}{verb} {peer} {tag} {count} 6"
                )
                waits[rank] += [] if is_blocking else [f"{one} {other} {tag}"]
        elif roll < 0.8 and waits[one]:
            key = waits[one].pop(rng.randrange(len(waits[one])))
            programs[one] += [f"test {key}"] * (rng.random() < 0.3) + [f"wait {key}"]
        elif roll < 0.85:
            programs[one] += ["waitall", f"sleep {rng.random() / 1000}"]
            waits[one].clear()
        elif roll < 0.9:
            for rank, program in enumerate(programs):
                ahead, behind = (rank + 1) % size, (rank - 1) % size
                program.append(f"sendRecv {count} {ahead} {count} {behind} 6 6")
        else:
            operation = rng.choice(
                "barrier bcast allreduce gather allgatherv scan".split()
            )
            for program, line in zip(
                programs, call_lines(rng, operation, size, count), strict=True
            ):
                program.append(line.partition(" ")[2])
    return [
        [f"{rank} {line}" for line in [*program, "waitall", "barrier", "finalize"]]
        for rank, program in enumerate(programs)
    ]


def merged(programs):
    return ";".join(line for lines in programs for line in lines)
