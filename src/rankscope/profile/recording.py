"""Sample a job while it is recorded, and find the samples of a recording.

While the job runs, each host's sampler has a file in the ``samples`` folder.
At the end they are merged into one, which also says what the addresses mean.
"""

import os
import shlex
import shutil
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from typing import NamedTuple

from rankscope.errors import RankscopeError, UnavailableError
from rankscope.files import StrPath
from rankscope.libc import open_pidfd
from rankscope.live.jobs import AGENT_VARIABLE
from rankscope.profile.attribution import attribute, current_code
from rankscope.profile.capture import DEFAULT_RATE, NO_RANK, Capture
from rankscope.profile.folder import PROFILE, SAMPLES, UNFINISHED, host_files, merged
from rankscope.profile.reception import Reception, listen
from rankscope.profile.sampler import check_settings, open_sampler
from rankscope.profile.storage import write_capture
from rankscope.ranks import RankSet
from rankscope.record.launch import RunningJob
from rankscope.record.recorder import NO_RANKS, Recorded, record

_SCRIPT = "agent"
_FORWARDED = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "RANKSCOPE_DEBUG_PATH", "HOME")
_LATE_HOSTS = 5.0  # seconds to wait for samplers that outlive the job


class Sampled(NamedTuple):
    recorded: Recorded
    capture: Capture | None
    """``None`` if sampling failed, which one of the recording's warnings explains."""


def record_and_sample(
    command: Sequence[str],
    path: StrPath,
    rate: float = DEFAULT_RATE,
    method: str | None = None,
) -> Sampled:
    """Run ``command``, and leave its MPI calls and its profile in the folder ``path``.

    ``rate`` is in samples for each second of a thread's CPU time. Once the job has
    started, no failure of sampling affects it or its exit status.
    """
    check_settings(rate, method)
    with ExitStack() as resources:
        try:
            session = _Session(resources, os.path.abspath(path), rate, method)
        except UnavailableError as error:
            if method:
                raise
            return _unsampled(record(command, path), f"no samples: {error.cause}")
        recorded = record(command, path, session.prepare, session.accompany)
        try:
            capture = session.finish(shlex.join(command), recorded)
        except (RankscopeError, OSError) as error:
            return _unsampled(recorded, f"the profile was not saved: {error}")
    is_plain = all(threads.rank == NO_RANK for threads in capture.counts)
    warnings = [x for x in recorded.warnings if x != NO_RANKS or not is_plain]
    return Sampled(recorded._replace(warnings=warnings), capture)


def _unsampled(recorded: Recorded, reason: str) -> Sampled:
    return Sampled(recorded._replace(warnings=[*recorded.warnings, reason]), None)


class _Session:
    def __init__(
        self, resources: ExitStack, path: str, rate: float, method: str | None
    ) -> None:
        self._path = path
        self._folder = os.path.join(path, SAMPLES)
        self._script = os.path.join(self._folder, _SCRIPT)
        self._socket_name = f"rankscope-{os.urandom(12).hex()}"
        self._method = method
        self._sampler = resources.enter_context(open_sampler(rate, method))
        reception = Reception(self._sampler, listen(self._socket_name), self._folder)
        self._reception = resources.enter_context(closing(reception))

    def prepare(self) -> None:
        os.mkdir(self._folder, 0o755)
        with open(os.open(self._script, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(os.fsencode(self._agent_script()))
        self._sampler.expect_child()

    def _agent_script(self) -> str:
        """Return what the preloaded library runs. Its first line names the socket."""
        variables = {x: os.environ[x] for x in _FORWARDED if x in os.environ}
        exports = [f"{x}={y}" for x, y in (variables | {AGENT_VARIABLE: "1"}).items()]
        python = [sys.executable, "-P", "-m", "rankscope.profile.agent", self._script]
        settings = [str(self._sampler.capture.rate), self._method or ""]
        return (
            f"#{self._socket_name}\n"
            f"export {shlex.join(exports)}\n"
            f"{shlex.join(python + settings)} </dev/null >/dev/null 2>&1 &\n"
        )

    def accompany(self, job: RunningJob) -> None:
        with ExitStack() as cleanup:
            cleanup.callback(self._reception.close)
            exits = []
            with suppress(OSError):  # Before Linux 5.3 we notice a moment later.
                exits.append(open_pidfd(job.pid))
                cleanup.callback(os.close, exits[0])
            try:
                self._reception.serve(lambda: job.wait(0) is not None, exits)
                self._sampler.stop()
            except (RankscopeError, OSError) as error:
                self._sampler.capture.warn(f"sampling ended early: {error}")

    def finish(self, command: str, recorded: Recorded) -> Capture:
        os.unlink(self._script)
        capture = self._sampler.summary()
        capture.command = command
        if others := self._other_hosts():
            capture.merge(merged(others))
        seen = RankSet([x.rank for x in capture.counts if x.rank != NO_RANK])
        if recorded.ranks > 1 and (absent := RankSet.world(recorded.ranks) - seen):
            capture.warn(
                f"there are no samples of {absent.phrase()}\n"
                "Each host needs this installation of rankscope, at the same path."
            )
        for site in recorded.sites:
            capture.code.number(current_code(*site))
        attribute(capture, self._sampler.open_files())
        write_capture(capture, os.path.join(self._path, PROFILE))
        shutil.rmtree(self._folder, ignore_errors=True)
        return capture

    def _other_hosts(self) -> list[str]:
        deadline = time.monotonic() + _LATE_HOSTS
        while True:
            files = [x for x in host_files(self._path) if x != self._reception.path]
            is_late = any(each.endswith(UNFINISHED) for each in files)
            if not is_late or time.monotonic() > deadline:
                return files
            time.sleep(0.02)
