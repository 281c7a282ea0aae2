"""Write random traces of collectives, and have SimGrid replay them."""

import re
import subprocess

from support import require_program

PLATFORM = """<?xml version="1.0"?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
  <cluster id="c" prefix="n" suffix="" radical="0-1099" speed="1Gf" bw="125MBps"
           lat="50us" bb_bw="1GBps" bb_lat="5us"/>
</platform>
"""
OVERHEADS = {
    "smpi/os": "0:3e-6:1e-10",
    "smpi/ois": "0:2e-6:1e-10",
    "smpi/or": "0:4e-6:1e-10",
}
TYPES = {1: 6, 4: 1, 8: 0}  # SimGrid's code for each size


def call_lines(rng, operation, size, length):
    """Return each rank's line for one call with about ``length`` bytes in a block."""
    type_size = rng.choice(list(TYPES))
    code, root = TYPES[type_size], rng.randrange(size)
    count = max(length // type_size, 1)

    def vector():
        return [rng.randint((count + 1) // 2, count) for _ in range(size)]

    def joined(counts):
        return " ".join(map(str, counts))

    counts = vector() if rng.random() < 0.7 else [count] * size
    sent = [vector() for _ in range(size)] if operation == "alltoallv" else []

    def arguments(rank):
        own, all_counts = counts[rank], joined(counts)
        match operation:
            case "barrier":
                return ""
            case "bcast":
                return f"{count} {root} {code}"
            case "reduce":
                return f"{count} 0 {root} {code}"
            case "allreduce" | "scan" | "exscan":
                return f"{count} 0 {code}"
            case "reduce_scatter":
                return f"{all_counts} 0 {code}"
            case "gather" | "scatter":
                return f"{count} {count} {root} {code} {code}"
            case "allgather" | "alltoall":
                return f"{count} {count} {code} {code}"
            case "gatherv":
                return f"{own} {all_counts} {root} {code} {code}"
            case "scatterv":
                return f"{all_counts} {own} {root} {code} {code}"
            case "allgatherv":
                starts = joined(sum(counts[:block]) for block in range(size))
                return f"{own} {all_counts} {code} {code} {starts}"
        row, column = sent[rank], [other[rank] for other in sent]
        return f"{sum(row)} {joined(row)} {sum(column)} {joined(column)} {code} {code}"

    action = operation.replace("_", "")
    return [f"{rank} {action} {arguments(rank)}" for rank in range(size)]


def write_case(folder, rng, size, calls):
    """Write a trace of (operation, length) calls, which ranks enter at odd times."""
    lines = [f"{rank} init" for rank in range(size)]
    for operation, length in calls:
        lines += [f"{rank} compute {rng.randrange(200_000)}" for rank in range(size)]
        lines += call_lines(rng, operation, size, length)
    lines += [f"{rank} finalize" for rank in range(size)]
    (folder / "trace.txt").write_text("\n".join(lines) + "\n")
    (folder / "list").write_text("trace.txt\n")
    (folder / "platform.xml").write_text(PLATFORM)
    (folder / "hostfile").write_text("".join(f"n{rank}\n" for rank in range(size)))


def simgrid_finishes(folder, size, cfg):
    """Return the date at which each rank exits, or SimGrid's output if it fails."""
    options = {**cfg, "network/optim": "Full", "cpu/optim": "Full"}
    command = [
        *(require_program("smpirun", "libsimgrid-dev"), "-np", str(size)),
        *("-platform", "platform.xml", "-hostfile", "hostfile", "-replay", "list"),
        *(f"--cfg={key}:{value}" for key, value in options.items()),
        "--log=smpi_process.thres:debug",
        "--log=root.fmt:%.20r%e%a%e%m%n",
    ]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    exits = re.findall(r"^(\S+) (\d+) .*Process left the game", done.stderr, re.M)
    finishes = {int(rank): float(date) for date, rank in exits}
    if done.returncode != 0 or len(finishes) != size:
        return done.stderr[-2000:]
    return [finishes[rank] for rank in range(size)]
