"""The stored format: a sample that must always open, and damage that never crashes."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mpi_jobs import MPICH
from record.recordings import PROGRAMS, communication, record, story
from support import rankscope, rankscope_json

from rankscope.errors import InputError
from rankscope.record.decoder import Decoder
from rankscope.record.folder import is_recording
from rankscope.record.reader import read_recording
from rankscope.record.tables import Tables

# programs/features.c under MPICH, in format 1.
SAMPLE = Path(__file__).with_name("sample")
STREAM = (SAMPLE / "ranks" / "0.calls").read_bytes()


@pytest.fixture
def copy(tmp_path):
    return Path(shutil.copytree(SAMPLE, tmp_path / "copy"))


def decode(data):
    decoder = Decoder(data)
    tables = Tables(decoder.header.size)
    return decoder.decode(tables), tables


def test_the_stored_sample_opens_whole_without_its_binary():
    trace = read_recording(SAMPLE)
    assert (trace.size, len(trace.communicators), trace.is_cut) == (4, 13, False)
    assert [len(communication(trace, rank)) for rank in range(4)] == [93, 88, 79, 82]
    rows = communication(trace, 0, "send_modes")
    assert story(rows) == ["send 1 #1", "send 1 #2", "send 1 #3", "send -2 #4"]
    assert trace.locate(0, rows[0].site)[:4] == (
        "/run/example/features.c",
        21,
        "send_modes",
        "MPI_Send",
    )
    assert rankscope_json("replay", SAMPLE)["simulated_time"] > 0


def test_only_a_folder_with_a_manifest_is_a_recording(tmp_path):
    assert is_recording(SAMPLE)
    assert not any(map(is_recording, [tmp_path, SAMPLE / "ranks", __file__]))
    with pytest.raises(InputError, match="not a recording"):
        read_recording(tmp_path)


def test_every_prefix_of_a_stream_reads_as_fewer_calls():
    whole, counts = decode(STREAM)[0], []
    for length in range(len(STREAM)):
        try:
            stream, _ = decode(STREAM[:length])
        except EOFError:
            assert length < 20
            continue
        assert stream.elapsed is None and stream.calls <= whole.calls
        counts.append(stream.calls.total())
    assert counts == sorted(counts)
    assert counts[-1] == whole.calls.total() - 1


@settings(max_examples=1500)
@given(
    st.lists(
        st.tuples(
            st.integers(4, len(STREAM)), st.integers(0, 3), st.binary(max_size=4)
        ),
        min_size=1,
        max_size=4,
    )
)
def test_damage_gives_an_error_or_actions_within_the_tables(edits):
    data = bytearray(STREAM)
    for position, removed, inserted in edits:
        data[position : position + removed] = inserted
    try:
        stream, tables = decode(bytes(data))
    except InputError, EOFError:
        return
    for row in stream.program:
        assert 0 <= row.site < len(tables.sites) and row.amount >= 0
        assert 0 <= row.communicator < len(tables.communicators)
        assert -2 <= row.peer < max(tables.size, len(tables.collectives))


def test_a_changed_byte_that_still_decodes_fails_the_checksum(copy):
    (copy / "ranks" / "0.calls").write_bytes(STREAM.replace(b"MPI_Bsend", b"MPI_Rsend"))
    done = rankscope("replay", copy, status=1)
    assert "0.calls: the recording is damaged: its checksum is wrong" in done.stderr


def test_streams_that_were_mixed_up_are_refused(copy):
    (copy / "ranks" / "1.calls").write_bytes(STREAM)
    with pytest.raises(InputError, match=r"1\.calls: .* the stream of rank 0"):
        read_recording(copy)


def edit_manifest(folder, **entries):
    path = folder / "recording.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | entries))


def test_a_newer_format_is_refused(copy):
    (copy / "ranks" / "0.calls").write_bytes(STREAM[:4] + b"\x02" + STREAM[5:])
    with pytest.raises(InputError, match=r"0\.calls: .* format 2, .*\n  Upgrade"):
        read_recording(copy)
    edit_manifest(copy, version=3)
    with pytest.raises(InputError, match=r"json: .* format 3, .*\n  Upgrade"):
        read_recording(copy)


@pytest.mark.parametrize(
    "entries",
    [
        {"format": "other"},
        {"version": "one"},
        {"sites": 5},
        {"sites": [["a", "b", [], "f", 1, "g"]]},
        {"sites": [["a", "b", 1, "f", float("inf"), "g"]]},
        {"checksums": [[0]]},
        {"checksums": [[0, "long", 1]]},
    ],
    ids=str,
)
def test_a_damaged_manifest_is_named(copy, entries):
    edit_manifest(copy, **entries)
    with pytest.raises(InputError, match=r"recording\.json: the recording is damaged"):
        read_recording(copy)


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_rebuild_never_gives_wrong_lines(tmp_path, build_id):
    source, link = PROGRAMS / "timing.c", f"-Wl,--build-id={build_id}"
    program = shutil.copy(MPICH.compile(source, "-g", link), tmp_path)
    folder = tmp_path / "recording"
    record(folder, MPICH, 1, program, 1)
    shutil.copy(MPICH.compile(source, "-g", "-O1", link), program)

    def first_site():
        trace = read_recording(folder)
        return trace.locate(0, communication(trace, 0)[0].site)

    assert (first_site().file, first_site().function) == (str(source), "shift")
    never_closed = {"format": "rankscope recording", "version": 1}
    (folder / "recording.json").write_text(json.dumps(never_closed))
    assert (first_site().file, first_site().module) == (None, program)
