"""A file beyond a reader's limits is refused at once, under caps on memory and time."""

import gzip
import json
import sys
from pathlib import Path

import pytest
import zstandard

from otelreplay.formats import limits
from tests.support import exports, sample_files
from tests.support.caps import run_capped
from tests.support.commands import cli
from tests.support.exports import read, written

SPAN = json.dumps(exports.flat(sample_files.SPANS)[0])


def repeated(start, piece, mebibytes):
    """A small gzip file that holds `start` and then the piece over and over."""
    return gzip.compress(start) + gzip.compress(piece * ((1 << 20) // len(piece))) * mebibytes


def nested_frames():
    data = sample_files.PROTO
    for _ in range(2000):
        data = sample_files.framed(zstandard.compress(data, -5))
    return data


HOSTILE = {
    "brackets.json": (lambda: b"[" * 200_000, "more than 64 deep"),
    "bracket-lines.json": (lambda: b"[\n" * 200_000 + b"x", "more than 64 deep"),
    "lists-of-records.json": (lambda: b'[{"data":[]},' * 200_000, "more than 64 deep"),
    "objects.json": (lambda: b'{"a":' * 200_000, "recursion"),
    "prefixes.json": (lambda: b'x {"a":1} ' * 5000 + SPAN.encode(), "on one line"),
    "long-line.gz": (lambda: repeated(b"x", b"x", 3000), "larger than 256 MiB"),
    "long-string.gz": (lambda: repeated(b'{"a":"', b"x", 3000), "larger than 256 MiB"),
    "long-row.gz": (
        lambda: repeated(b"trace_id,span_id,name,start_time\n", b"x", 3000),
        "larger than 256 MiB",
    ),
    "long-request.pb": (lambda: b"\n\xff\xff\xff\xff\x07\x12", "larger than 256 MiB"),
    "bomb.zst": (lambda: zstandard.compress(zstandard.compress(bytes(1 << 24)) * 100_000), "times its size"),
    "frames.pb": (nested_frames, "inside a frame"),
    "brackets.yaml": (lambda: b"otelreplay: 1\ntext: " + b"[" * 200_000, "too deeply"),
    "long.yaml": (lambda: b"otelreplay: 1\ninput:\n" + b"- a\n" * (3 << 20), "larger than 8 MiB"),
}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no resource limits")
def test_each_is_refused_with_its_name_and_its_limit():
    for name, (make, _) in HOSTILE.items():
        Path(name).write_bytes(make())
    source = f"""if True:
        import time
        from otelreplay.cli import main
        for name in {list(HOSTILE)}:
            start = time.process_time()
            code = main(["test", name] if name.endswith("yaml") else ["ingest", name, "--run", "r"])
            print(name, code, time.process_time() - start, flush=True)
    """
    ran = run_capped(source, cpu_seconds=45)
    print(ran.out)
    assert (ran.code, [line.split()[1] for line in ran.out.splitlines()]) == (0, ["2"] * len(HOSTILE)), (
        ran.err
    )
    for line, (name, (_, words)) in zip(ran.err.splitlines(), HOSTILE.items(), strict=True):
        assert name in line and words in line, line


@pytest.mark.slow
def test_what_is_within_the_limits_is_read(monkeypatch):
    assert len(read("[" * 64 + SPAN + "]" * 64)) == 1
    monkeypatch.setattr(limits, "RECORD_SIZE", 1 << 19)
    assert len(read(f"{SPAN}\n" * (1_000_000 // len(SPAN)))) == 1_000_000 // len(SPAN)
    assert len(read(sample_files.as_csv(sample_files.PHOENIX * 300))) == 900


def test_a_parquet_file_beyond_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "PARQUET_BYTES", 100)
    cli("ingest", written(sample_files.SAME_STEPS["phoenix parquet"]), "--run", "r").refused("larger than")


@pytest.mark.parametrize("zeros", [1, 2, 3, 4, 5, 8, 4096, 300_000])
@pytest.mark.parametrize("start", ["", "\n", "INFO started\n", "rest of a line\n", "["])
def test_a_log_that_was_rotated_by_truncation(zeros, start):
    text = start + SPAN + ("]" if start == "[" else "\n")
    assert read(bytes(zeros) + text.encode()) == read(SPAN)
    assert read(gzip.compress(bytes(zeros) + text.encode())) == read(SPAN)
