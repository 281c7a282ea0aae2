"""Unmodified LAMMPS and hpcc, against the counts that Open MPI itself keeps."""

from collections import Counter

import pytest
from mpi_jobs import OPENMPI
from record import applications
from record.recordings import record
from support import rankscope_json

from rankscope.record.reader import read_streams
from rankscope.trace import action


def monitored_traffic(folder):
    """Return the messages and bytes of each pair of ranks, collectives aside."""
    messages, volume = Counter(), Counter()
    for profile in folder.glob("monitoring.*.prof"):
        for line in profile.read_text().splitlines():
            if line.startswith("E\t"):
                _, sender, receiver, size, _, count, *_ = line.split()
                messages[int(sender), int(receiver)] = int(count)
                volume[int(sender), int(receiver)] = int(size)
    return messages, volume


def recorded_traffic(trace):
    messages, volume = Counter(), Counter()
    for rank, program in enumerate(trace.programs):
        for row in program:
            if row.kind in (action.SEND, action.ISEND) and row.peer >= 0:
                messages[rank, row.peer] += 1
                volume[rank, row.peer] += row.amount
    return messages, volume


@pytest.mark.parametrize("name", ["lammps", "hpcc"])
def test_it_records_what_open_mpi_counts_and_replays_to_the_end(tmp_path, name):
    is_hpcc = name == "hpcc"
    command = applications.hpcc(tmp_path, 100, 4) if is_hpcc else applications.lammps()
    monitoring = {
        "OMPI_MCA_pml": "ob1,monitoring",
        "OMPI_MCA_pml_monitoring_enable": "2",
        "OMPI_MCA_pml_monitoring_enable_output": "3",
        "OMPI_MCA_pml_monitoring_filename": str(tmp_path / "monitoring"),
        # The linear all-to-all's own messages would be counted as the program's.
        "OMPI_MCA_coll_tuned_use_dynamic_rules": "1",
        "OMPI_MCA_coll_tuned_alltoall_algorithm": "pairwise",
        "OPENBLAS_NUM_THREADS": "1",
    }
    folder = tmp_path / "recording"
    _, trace = record(folder, OPENMPI, 4, *command, env=monitoring, cwd=tmp_path)
    assert trace.warnings == []
    messages, volume = recorded_traffic(trace)
    assert messages.total() > 1000
    assert (messages, volume) == monitored_traffic(tmp_path)
    assert len(trace.communicators) > 1 or not is_hpcc

    size = sum(stream.stat().st_size for stream in (folder / "ranks").iterdir())
    assert size < 16 * read_streams(folder).calls.total()
    assert rankscope_json("replay", folder)["actions"] == trace.action_count
