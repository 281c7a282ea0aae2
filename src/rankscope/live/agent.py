"""What runs on each of a job's hosts: find the ranks, run one task, print its result.

srun may cut and interleave long lines, and logins print banners. So a reply travels as
short lines, each marked with its sender.
"""

import binascii
import importlib
import json
import math
import os
import signal
import sys
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from rankscope.errors import RankscopeError
from rankscope.live import jobs, launchers, procfs, ssh
from rankscope.ranks import RankSet
from rankscope.version import __version__

_MARK = b"rankscope-reply "
_PIECE = 900
_LAST = b"."


def pack(message: Any) -> bytes:
    text = json.dumps(message, separators=(",", ":"))
    return binascii.b2a_base64(zlib.compress(text.encode()), newline=False)


def unpack(packed: bytes) -> Any:
    return json.loads(zlib.decompress(binascii.a2b_base64(packed)))


def reply_lines(reply: Any) -> Iterator[bytes]:
    packed, sender = pack(reply), os.urandom(8).hex().encode()
    pieces = [packed[at : at + _PIECE] for at in range(0, len(packed), _PIECE)]
    for piece in [*pieces, _LAST]:
        yield b"%b%b %b" % (_MARK, sender, piece)


def replies(lines: Iterable[bytes]) -> Iterator[Any]:
    """Yield the replies that have arrived whole."""
    pieces: dict[bytes, list[bytes]] = {}
    for line in lines:
        sender, _, piece = line.partition(_MARK)[2].strip().partition(b" ")
        if piece == _LAST:
            try:
                yield unpack(b"".join(pieces.pop(sender, ())))
            except ValueError, zlib.error:
                continue
        elif piece:
            pieces.setdefault(sender, []).append(piece)


def place() -> str:
    """Return what two agents share only if they see the same processes."""
    boot = procfs.read("/proc/sys/kernel/random/boot_id").decode().strip()
    return f"{boot} {procfs.link('/proc/self/ns/pid')} {os.uname().nodename}"


def _serve(request: dict[str, Any]) -> dict[str, Any]:
    if request["version"] != __version__:
        raise RankscopeError(
            f"it has rankscope {__version__}, not {request['version']}"
        )
    if request["skip"] == place():
        return {}
    processes = jobs.visible_processes()
    launcher, key = request["job"]
    found = [
        job
        for job in jobs.local_jobs(processes)
        if (job.launcher == launcher and launchers.fits(job.key, key))
        or (launcher == jobs.ALLOCATION and job.slurm_job == key and job.ranks)
    ]
    if len(found) > 1:
        cause = f"it runs several jobs: {', '.join(map(str, found))}"
        raise RankscopeError(cause, "Run this there, and name one.")
    if not found:
        return {}
    job = found[0]
    chosen = RankSet.parse(request["ranks"])
    ranks = [each for each in job.ranks if not chosen or each.rank in chosen]
    module, name = request["task"]
    task = getattr(importlib.import_module(f"rankscope.{module}"), name)
    return {
        "key": job.key,
        "size": job.size,
        "further": ssh.hosts_below(job.root or 0, processes),
        "ranks": [each.rank for each in ranks],
        "result": task(ranks, request["options"]) if ranks else None,
    }


def main(packed: str) -> None:
    request = unpack(packed.encode())
    # Nobody waits for a later answer, and dying releases any rank that is being read.
    signal.alarm(math.ceil(request["timeout"]) + 1)
    try:
        reply = _serve(request)
    except RankscopeError as error:
        reply = {"failure": [error.cause, error.remedy]}
    reply["host"] = os.environ.get("SLURMD_NODENAME") or os.uname().nodename
    for line in reply_lines(reply):
        os.write(sys.stdout.fileno(), line + b"\n")


if __name__ == "__main__":
    main(sys.argv[1])
