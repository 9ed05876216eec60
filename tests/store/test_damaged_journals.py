"""A cut last write is told from damage. What can be read is kept, and the rest is marked."""

import shutil
from pathlib import Path

import msgspec
import pytest

from otelreplay.model.errors import OtelreplayError
from otelreplay.store import journal
from otelreplay.store.opening import open_store
from tests.support.commands import cli, sql
from tests.support.receivers import in_parquet, numbered

SPANS = numbered(0, 3, text="x" * 30)
HEADER = journal.header(journal.SPANS)
FRAMES = [journal.frame(journal.ENDED, msgspec.msgpack.encode(span)) for span in SPANS]
SOUND = HEADER + b"".join(FRAMES)
STARTS = [len(HEADER) + at * len(FRAMES[0]) for at in range(3)]


@pytest.fixture
def path():
    return open_store(".otelreplay").run("main").folder("journal") / "a.journal"


def read(path, data):
    notes = path.parent.with_name("notes")
    shutil.rmtree(notes, ignore_errors=True)
    path.write_bytes(data)
    return list(journal.read_journal(path)), notes.exists()


def flipped(data, at, bit=0):
    return data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :]


def test_a_cut_anywhere_is_no_damage(path):
    for size in range(len(SOUND) + 1):
        assert read(path, SOUND[:size]) == (SPANS[: max(0, size - len(HEADER)) // len(FRAMES[0])], False)


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize(
    "ending", [b"", journal.frame(journal.HANDED_ON, b""), FRAMES[0][:4], FRAMES[0][:40]]
)
def test_a_flipped_bit_in_a_type_or_a_length_loses_nothing(path, start, ending):
    for at in range(start, start + 5):
        for bit in range(8):
            assert read(path, flipped(SOUND, at, bit) + ending) == (SPANS, False), (at, bit)


@pytest.mark.parametrize("number", range(3))
def test_any_other_flipped_bit_costs_one_span_and_is_marked(path, number):
    for at in range(STARTS[number] + 5, STARTS[number] + len(FRAMES[0])):
        assert read(path, flipped(SOUND, at)) == (SPANS[:number] + SPANS[number + 1 :], True), at


@pytest.mark.parametrize("number", range(3))
@pytest.mark.parametrize("junk", [bytes(40), b"\x01" + b"\x7f" * 8, b"\x01" + b"\x7f" * 39, b"\xff" * 40])
def test_an_overwritten_head_is_marked(path, number, junk):
    data = SOUND[: STARTS[number]] + junk + SOUND[STARTS[number] + len(junk) :]
    assert read(path, data) == (SPANS[:number] + SPANS[number + 1 :], True)


def test_zeros_after_a_power_cut_are_a_loss_unless_the_writer_synced(path):
    assert read(path, SOUND + bytes(500)) == (SPANS, True)
    assert read(path.with_stem(f"b{journal.RECEIVED}"), SOUND + bytes(500)) == (SPANS, False)


def test_the_mark_outlasts_the_flush(path):
    path.write_bytes(flipped(SOUND, STARTS[1] + 20))
    assert cli("compact", "main").code == 0
    assert (path.exists(), len(in_parquet())) == (False, 2)
    assert sql("SELECT losses FROM runs") == [
        {"losses": [f"spans were lost (a journal is damaged at byte {STARTS[1]})"]}
    ]


def test_damage_that_cannot_be_marked_is_an_error(path):
    path.write_bytes(flipped(SOUND, STARTS[1] + 20))
    Path(path.parent.with_name("notes")).touch()  # a file is in the folder's place
    with pytest.raises(OtelreplayError, match="damaged at byte"):
        list(journal.read_journal(path))


def test_a_log_file_with_a_wrong_length_loses_nothing(path):
    blocks = [msgspec.msgpack.encode(([], bytes([n]) * 20)) for n in range(3)]
    data = journal.header(journal.LOGS) + b"".join(journal.frame(journal.ENDED, block) for block in blocks)
    path.write_bytes(data := flipped(data, len(journal.header(journal.LOGS)) + 3))
    with path.open("rb") as file:
        found = [
            data[file.tell() - len(it) : file.tell()] for _, it in journal.frames(file, path, None, "logs")
        ]
    assert found == blocks
