"""Measures the peak memory of reading each kind of export, at one size and at ten times that.

python -m tests.benchmarks.reader_memory [SPANS]
"""

import csv
import json
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support import responses

START = 1_760_000_000 * 10**9
# `ru_maxrss` would include the memory of the parent process, and this figure does not.
READ = """
import pathlib, sys
from otelreplay.formats.files import read_spans
count = sum(1 for _ in read_spans(pathlib.Path(sys.argv[1])))
print(count, pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows({k: json.dumps(v) if isinstance(v, dict) else v for k, v in r.items()} for r in rows)


def write_zip(path, spans):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("logfire.json", json.dumps(responses.RESPONSES["logfire"](spans)))


def write_node(path, spans):
    path.write_text(
        "".join(
            f"{{\n  traceId: '{trace}',\n  id: '{own}',\n  name: 'n',\n  timestamp: {start // 1000},\n"
            f"  duration: 5,\n  attributes: {{ text: '{text}' }}\n}}\n"
            for trace, own, start, text in spans
        )
    )


def write_json(response):
    return lambda path, spans: path.write_text(json.dumps(response(spans)))


WRITERS = {name: write_json(response) for name, response in responses.RESPONSES.items()} | {
    "logfire csv": lambda path, spans: write_csv(path, responses.logfire_rows(spans)),
    "logfire parquet": lambda path, spans: pq.write_table(
        pa.Table.from_pylist(responses.logfire_rows(spans)), path, row_group_size=1000
    ),
    "braintrust csv": lambda path, spans: write_csv(path, responses.braintrust_rows(spans)),
    "node console": write_node,
    "zip": write_zip,
}


def main(count):
    print(f"{'export':18}{'MB':>8}{'peak MB':>9}{'MB':>8}{'peak MB':>9}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "export")
        for name, write in WRITERS.items():
            figures = ""
            for size in (count, 10 * count):
                write(
                    path,
                    [(f"{n:032x}", f"{n:016x}", START + n, f"{n:19} " * 400) for n in range(1, size + 1)],
                )
                printed = subprocess.check_output([sys.executable, "-c", READ, path])
                found, peak = map(int, printed.split())
                assert found == size, name
                figures += f"{path.stat().st_size / 1e6:8.1f}{peak / 1024:9.0f}"
            print(f"{name:18}{figures}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
