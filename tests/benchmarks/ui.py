"""The web UI's pages on a large store: `python -m tests.benchmarks.ui [SPANS]`.

The server is the real command. On a busy machine only its CPU time says much, so both are given. Linux
only, since it reads /proc.
"""

import json
import os
import random
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pyarrow as pa

from otelreplay.store.files import unique_name
from otelreplay.store.opening import open_store
from otelreplay.store.spans import parquet
from otelreplay.store.spans.columns import to_batch
from tests.support.receivers import served
from tests.support.traces import NOW, case, llm, spans, tool

TRACES_A_GROUP, GROUPS_A_FILE = 400, 5


def fill(store, count):
    """Traces of ten spans, in files as large as the receiver's. Returns the id of one in the middle."""
    chance = random.Random(0)
    words = ["".join(chance.choices("etaoinshrdlu", k=chance.randint(2, 9))) for _ in range(2000)]

    def trace(number):
        texts = [[" ".join(chance.choices(words, k=k)) for k in (160, 60, 40)] for _ in range(8)]
        calls = [llm(*each, tokens=(300, 80)) for each in texts]
        return spans(case(*calls, tool("refund"), **{"user.id": f"user-{number:03}"}), NOW + number)

    template = to_batch([span for number in range(TRACES_A_GROUP) for span in trace(number)])
    ids, starts = template["trace_id"].to_pylist(), template["start_time"].cast(pa.int64()).to_pylist()

    def group(number):
        times = pa.array([it + number * TRACES_A_GROUP * 10**9 for it in starts], template["start_time"].type)
        own = {"trace_id": pa.array([f"{number:08x}{it[8:]}" for it in ids]), "start_time": times}
        return pa.record_batch([own.get(it, template[it]) for it in template.column_names], template.schema)

    folder, groups = open_store(store).run("prod").folder("spans"), count // len(ids)
    for first in range(0, groups, GROUPS_A_FILE):
        numbers = range(first, min(groups, first + GROUPS_A_FILE))
        parquet.write_batches(folder / f"{unique_name()}.parquet", map(group, numbers))
    return f"{groups // 2:08x}{ids[0][8:]}"


def timed(server, address):
    def cpu():
        ticks = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

    before, start = cpu(), time.perf_counter()
    with build_opener(ProxyHandler({})).open(server.http + address) as answer:
        assert b'class="empty"' not in answer.read(), address
    return {"cpu": round(cpu() - before, 2), "wall": round(time.perf_counter() - start, 2)}


def main():
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    with tempfile.TemporaryDirectory() as store:
        trace_id = fill(store, count)
        addresses = ["/", "/traces", "/traces?page=2000", f"/trace?run=prod&id={trace_id}"]
        addresses += [f"/traces?text={trace_id}", "/traces?tool=refund", "/traces?user=user-007"]
        with served("--store", store) as server:
            figures = {it: {when: timed(server, it) for when in ("first", "again")} for it in addresses}
            status = Path(f"/proc/{server.process.pid}/status").read_text()
    peak = int(status.partition("VmHWM:")[2].split()[0]) >> 10
    print(json.dumps({"spans": count, "seconds": figures, "peak_mib": peak}, indent=2))


if __name__ == "__main__":
    main()
