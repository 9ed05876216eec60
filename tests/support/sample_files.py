"""One run as each kind of trace file, by the name of its format."""

import csv
import io
import json
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import zstandard

from otelreplay.formats.otlp import json_codec
from otelreplay.formats.otlp.proto_codec import to_request
from tests.support import exports
from tests.support.exports import lines, run_of

SPANS = run_of()
OTLP = json_codec.encode_spans(SPANS)
PROTO = to_request(OTLP).SerializeToString()
RUNS = exports.langsmith_runs()
POSTS, PATCHES = exports.posts_and_patches(RUNS)
OBSERVATIONS = exports.langfuse_observations()
ROWS = exports.clickhouse(SPANS)
PHOENIX = exports.phoenix_rows()


def framed(*messages):
    return b"".join(len(message).to_bytes(4) + message for message in messages)


def one_by_one(encode):
    return [encode(json_codec.encode_spans([span])) for span in SPANS]


def as_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_parquet(rows):
    times = ("start_time", "end_time")
    data = io.BytesIO()
    pq.write_table(
        pa.Table.from_pylist([r | {k: datetime.fromisoformat(r[k]) for k in times} for r in rows]), data
    )
    return data.getvalue()


def phoenix_rest(row):
    attributes = {key[11:]: value for key, value in row.items() if key.startswith("attributes.") and value}
    own = {key: row[key] for key in ("name", "span_kind", "parent_id", "start_time", "end_time")}
    context = {"trace_id": row["context.trace_id"], "span_id": row["context.span_id"]}
    return own | {"id": "U3Bhbjox", "context": context, "attributes": attributes}


SAME_SPANS = {
    "otlp": OTLP,
    "otlp lines": lines(one_by_one(dict)),
    "otlp in snake case": json.dumps(OTLP)
    .replace("Spans", "_spans")
    .replace("Id", "_id")
    .replace("Value", "_value"),
    "jaeger api v3": {"result": OTLP},
    "tempo": exports.tempo(SPANS),
    "tempo v2": {"trace": OTLP, "metrics": {}},
    "jaeger": exports.jaeger(SPANS),
    "protobuf": PROTO,
    "joined protobuf": b"".join(one_by_one(lambda d: to_request(d).SerializeToString())),
    "collector protobuf": framed(*one_by_one(lambda d: to_request(d).SerializeToString())),
    "collector protobuf, zstd": framed(zstandard.compress(PROTO)),
    "collector json, zstd": framed(*one_by_one(lambda d: zstandard.compress(json.dumps(d).encode()))),
    "flat": exports.flat(SPANS),
    "flat in a wrapper": {"session": "s", "spans": exports.flat(SPANS)},
    "flat, nested": exports.flat(SPANS)[0] | {"child_spans": exports.flat(SPANS)[1:]},
    "upper-case ids": exports.flat(SPANS, str.upper),
    "0x ids": exports.flat(SPANS, "0x{}".format),
    "base64 ids": exports.flat(SPANS, exports.b64),
    "uuid ids": exports.flat(SPANS, exports.as_uuid),
    "integer ids": exports.flat(SPANS, lambda text: int(text, 16)),
    "signed ids": exports.flat(SPANS, lambda text: int.from_bytes(bytes.fromhex(text), signed=True)),
    "integer ids as text": exports.flat(SPANS, lambda text: str(int(text, 16))),
    "times as text": exports.flat(SPANS, write_time=str),
    "microseconds": exports.flat(SPANS, write_time=lambda ns: ns // 1000),
    "seconds": exports.flat(SPANS, write_time=lambda ns: ns / 10**9),
    "iso times": exports.flat(SPANS, write_time=exports.iso),
    "another zone": exports.flat(SPANS, write_time=lambda ns: exports.iso(ns + 7200 * 10**9)[:-1] + "+02:00"),
    "node times": exports.flat(SPANS, write_time=lambda ns: divmod(ns, 10**9)),
}
SAME_STEPS = {
    "clickhouse": lines(ROWS),
    "clickhouse json": {"meta": [{"name": key} for key in ROWS[0]], "data": ROWS, "rows": 3},
    "clickhouse compact": {"meta": [{"name": key} for key in ROWS[0]], "data": [[*r.values()] for r in ROWS]},
    "phoenix lines": lines(PHOENIX),
    "phoenix columns": {key: {row["context.span_id"]: row[key] for row in PHOENIX} for key in PHOENIX[0]},
    "phoenix csv": as_csv(PHOENIX),
    "phoenix csv, from a spreadsheet": "sep=,\n"
    + as_csv([{key.upper(): value for key, value in row.items()} for row in PHOENIX]).replace(
        "\r\n", "\n \n"
    ),
    "phoenix parquet": as_parquet(PHOENIX),
    "phoenix rest": {"data": [phoenix_rest(row) for row in PHOENIX], "next_cursor": None},
    "langsmith": RUNS,
    "langsmith, children first": lines(RUNS[::-1]),
    "langsmith tree": RUNS[0] | {"child_runs": [run | {"parent_run_id": None} for run in RUNS[1:]]},
    "langsmith batch": {"post": POSTS, "patch": PATCHES},
    "langsmith, patches first": lines(PATCHES + POSTS),
    "langfuse api": {"id": "ticket-7", "observations": OBSERVATIONS},
    "langfuse ui": {"trace": {"id": "ticket-7", "observations": []}, "observations": OBSERVATIONS},
    "langfuse page": {"data": OBSERVATIONS, "meta": {"page": 1}},
    "langfuse lines": lines(OBSERVATIONS),
}
