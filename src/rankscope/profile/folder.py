"""Where a recording keeps its samples, and how they are read back."""

import os
from collections.abc import Sequence

from rankscope.errors import InputError
from rankscope.files import StrPath
from rankscope.profile.capture import Capture
from rankscope.profile.storage import read_capture
from rankscope.record.folder import read_manifest
lazy from rankscope.live.problems import fold_hosts
lazy from rankscope.profile.attribution import attribute

PROFILE = "profile.json.gz"
# While the job runs: one file for each host, which is renamed when it is whole.
SAMPLES = "samples"
UNFINISHED, FINISHED = ".unfinished", ".finished"


def has_profile(path: StrPath) -> bool:
    """Whether the recording in a folder was sampled."""
    return os.path.isfile(os.path.join(path, PROFILE)) or bool(host_files(path))


def host_files(path: StrPath) -> list[str]:
    folder = os.path.join(path, SAMPLES)
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    hosts = [name for name in names if name.endswith((UNFINISHED, FINISHED))]
    return [os.path.join(folder, name) for name in hosts]


def merged(files: Sequence[str]) -> Capture:
    """Return the samples of one or more hosts."""
    total, cut = None, []
    for file in files:
        capture = read_capture(file)
        if file.endswith(UNFINISHED):
            cut += [host.name for host in capture.hosts]
        if total:
            total.merge(capture)
        total = total or capture
    assert total
    if cut:
        total.warn(
            f"the sampler on {fold_hosts(cut)} did not finish, "
            "so the last seconds of the run are missing"
        )
    return total


def load_capture(path: StrPath) -> Capture:
    """Read a saved profile, or that of a recording, even one that was never closed."""
    if not os.path.isdir(path):
        return read_capture(path)
    if os.path.exists(closed := os.path.join(path, PROFILE)):
        return read_capture(closed)
    read_manifest(path)
    if not (files := host_files(path)):
        raise _unsampled(path)

    capture = merged(files)
    attribute(capture)
    return capture


def _unsampled(path: StrPath) -> InputError:
    if os.path.isdir(os.path.join(path, SAMPLES)):
        cause = "there are no samples: 'record' has not yet run for a second"
        remedy = "If it has been killed, record the job again."
    else:
        cause = "there are no samples: this job was recorded without sampling"
        remedy = "Record it again without --no-samples, on x86-64."
    return InputError(cause, remedy, os.fspath(path))
