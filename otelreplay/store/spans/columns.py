"""Spans as Arrow columns that DuckDB, Polars and Spark all read, and back again with nothing lost.

Attributes are a map of strings. A value that is not a string is written as JSON, and its key is listed
in `json_attributes`. In JSON, bytes are `{"$bytes": base64}` and NaN is `{"$float": "nan"}`.
"""

import base64
import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, chain, compress, count, groupby, islice, repeat
from operator import is_not, sub
from typing import Any

import msgspec
import pyarrow as pa

from otelreplay.conventions.names import TRIAL
from otelreplay.model.span import Attributes, Event, Link, Resource, Scope, Span
from otelreplay.store.version import FORMAT

FORMAT_KEY = b"otelreplay.format"
TIME = pa.timestamp("ns", "UTC")
_MAP = pa.map_(pa.string(), pa.string())
_KEYS = pa.list_(pa.string())
SCHEMA = pa.schema(
    [
        ("trace_id", pa.string()),
        ("span_id", pa.string()),
        ("parent_span_id", pa.string()),
        ("name", pa.string()),
        ("start_time", TIME),
        ("duration_ns", pa.int64()),
        ("span_kind", pa.int32()),
        ("status_code", pa.int32()),
        ("status_message", pa.string()),
        ("trace_state", pa.string()),
        ("flags", pa.int64()),
        ("attributes", _MAP),
        ("json_attributes", _KEYS),
        ("events", pa.string()),
        ("links", pa.string()),
        ("resource", _MAP),
        ("json_resource", _KEYS),
        ("scope_name", pa.string()),
        ("scope_version", pa.string()),
        ("dropped_attributes", pa.int64()),
        ("dropped_events", pa.int64()),
        ("dropped_links", pa.int64()),
        ("trial_id", pa.string()),
        ("extras", pa.string()),
    ],
    metadata={FORMAT_KEY: str(FORMAT)},
)
_SHORTEST_STRETCH = 50  # below this average length, converting each stretch once saves nothing
_TAGS = ("$bytes", "$float", "$map")
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode


def _tagged(value: Any) -> Any:
    if isinstance(value, bytes):
        return {"$bytes": base64.b64encode(value).decode()}
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, dict):
        items = {key: _tagged(item) for key, item in value.items()}
        return {"$map": items} if len(items) == 1 and next(iter(items)) in _TAGS else items
    return [_tagged(item) for item in value] if isinstance(value, list | tuple) else value


def _untagged(value: Any) -> Any:
    if isinstance(value, list):
        return [_untagged(item) for item in value]
    if not isinstance(value, dict):
        return value
    if len(value) == 1:
        if "$bytes" in value:
            return base64.b64decode(value["$bytes"])
        if "$float" in value:
            return float(value["$float"])
        value = value.get("$map", value)
    return {key: _untagged(item) for key, item in value.items()}


def _dump(value: Any) -> str:
    return str(value) if type(value) is int else _encode(_tagged(value)).decode()


def _load(text: str) -> Any:
    return _untagged(_decode(text)) if '"$' in text else _decode(text)


def _maps(tables: Sequence[Attributes]) -> tuple[pa.Array, pa.Array]:
    """Builds the map column and its list of JSON keys. For speed, only non-strings pass through a loop."""
    keys = list(chain.from_iterable(tables))
    values = list(chain.from_iterable(map(dict.values, tables)))
    offsets = [0, *accumulate(map(len, tables))]
    is_typed = list(map(is_not, map(type, values), repeat(str)))
    typed = list(compress(count(), is_typed))
    for at in typed:
        values[at] = _dump(values[at])
    typed_offsets = pa.array(list(map(bisect_left, repeat(typed), offsets)), pa.int32())
    typed_keys = pa.array(list(compress(keys, is_typed)), pa.string())
    arrays = pa.array(offsets, pa.int32()), pa.array(keys, pa.string()), pa.array(values, pa.string())
    return pa.MapArray.from_arrays(*arrays), pa.ListArray.from_arrays(typed_offsets, typed_keys)


def _shared_maps(tables: Sequence[Attributes]) -> list[pa.Array]:
    """Like `_maps`, but faster when many consecutive rows share one attributes object."""
    stretches = [list(same) for _, same in groupby(tables, id)]
    if len(stretches) * _SHORTEST_STRETCH >= len(tables):
        return list(_maps(tables))
    return [
        pa.concat_arrays([pa.repeat(one, len(same)) for one, same in zip(array, stretches, strict=True)])
        for array in _maps([same[0] for same in stretches])
    ]


def _tables(maps: pa.Array, json_keys: pa.Array) -> list[Attributes]:
    offsets = maps.offsets.to_pylist()
    start, size = offsets[0], offsets[-1] - offsets[0]
    pairs = zip(
        maps.keys.slice(start, size).to_pylist(), maps.items.slice(start, size).to_pylist(), strict=True
    )
    tables = [dict(islice(pairs, length)) for length in map(sub, offsets[1:], offsets)]
    for table, typed in zip(tables, json_keys.to_pylist(), strict=True):
        for key in typed:
            table[key] = _load(table[key])
    return tables


def _extras(span: Span) -> str | None:
    """Packs the fields that few spans have into one JSON column."""
    resource, scope = span.resource, span.scope
    if not (
        resource.schema_url
        or resource.dropped_attributes
        or scope.attributes
        or scope.schema_url
        or scope.dropped_attributes
    ):
        return None
    rare = {
        "resource_schema_url": resource.schema_url,
        "resource_dropped_attributes": resource.dropped_attributes,
        "scope_attributes": scope.attributes,
        "scope_schema_url": scope.schema_url,
        "scope_dropped_attributes": scope.dropped_attributes,
    }
    return _dump({key: value for key, value in rare.items() if value})


def to_batch(spans: Sequence[Span]) -> pa.RecordBatch:
    columns = [
        [span.trace_id for span in spans],
        [span.span_id for span in spans],
        [span.parent_span_id for span in spans],
        [span.name for span in spans],
        [span.start_ns for span in spans],
        [None if span.end_ns is None else span.end_ns - span.start_ns for span in spans],
        [span.kind for span in spans],
        [span.status_code for span in spans],
        [span.status_message for span in spans],
        [span.trace_state for span in spans],
        [span.flags for span in spans],
        *_maps([span.attributes for span in spans]),
        [_dump(span.events) if span.events else "[]" for span in spans],
        [_dump(span.links) if span.links else "[]" for span in spans],
        *_shared_maps([span.resource.attributes for span in spans]),
        [span.scope.name for span in spans],
        [span.scope.version for span in spans],
        [span.dropped_attributes for span in spans],
        [span.dropped_events for span in spans],
        [span.dropped_links for span in spans],
        [None if (trial := span.attributes.get(TRIAL)) is None else str(trial) for span in spans],
        [_extras(span) for span in spans],
    ]
    return pa.record_batch(columns, schema=SCHEMA)


def from_batch(batch: pa.RecordBatch) -> list[Span]:
    def column(name: str) -> list[Any]:
        return list(batch[name].to_pylist())

    starts = batch["start_time"].view(pa.int64()).to_pylist()
    rare: list[Attributes] = [_load(text) if text else {} for text in column("extras")]
    resources = _tables(batch["resource"], batch["json_resource"])
    scopes = zip(column("scope_name"), column("scope_version"), rare, strict=True)
    fields = [
        *map(column, ("trace_id", "span_id", "parent_span_id", "name")),
        starts,
        [None if ns is None else start + ns for start, ns in zip(starts, column("duration_ns"), strict=True)],
        _tables(batch["attributes"], batch["json_attributes"]),
        *map(column, ("span_kind", "status_code", "status_message", "trace_state", "flags")),
        [[] if text == "[]" else [Event(**event) for event in _load(text)] for text in column("events")],
        [[] if text == "[]" else [Link(**link) for link in _load(text)] for text in column("links")],
        [
            Resource(table, own.get("resource_schema_url", ""), own.get("resource_dropped_attributes", 0))
            for table, own in zip(resources, rare, strict=True)
        ],
        [
            Scope(
                name,
                version,
                own.get("scope_attributes", {}),
                own.get("scope_schema_url", ""),
                own.get("scope_dropped_attributes", 0),
            )
            for name, version, own in scopes
        ],
        *map(column, ("dropped_attributes", "dropped_events", "dropped_links")),
    ]
    return list(map(Span, *fields))
