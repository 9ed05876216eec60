"""The `steps` view as Parquet."""

from collections.abc import Iterable
from operator import attrgetter
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from otelreplay.content.values import to_json
from otelreplay.model.step import Step, Trial
from otelreplay.store.spans.columns import TIME

_TEXTS = ("trace_id", "span_id", "parent_span_id", "name")
STEPS = pa.schema(
    [
        *((name, pa.string()) for name in _TEXTS),
        ("start_time", TIME),
        ("duration_ns", pa.int64()),
        *((name, pa.string()) for name in ("case_name", "trial", "kind", "model", "tool_name")),
        *((name, pa.string()) for name in ("input", "output", "error")),
        ("input_tokens", pa.int64()),
        ("output_tokens", pa.int64()),
        ("cost_usd", pa.float64()),
        *((name, pa.string()) for name in ("user_id", "session_id", "origin")),
    ]
)
CONTENT = ("input", "output")  # these hold nearly all of the bytes, and few queries read them
_OWN = [name for name in STEPS.names if name in Step.__struct_fields__ and name not in CONTENT]
_ORDER = [*_OWN, "start_time", "duration_ns", "case_name", "trial", "tool_name", *CONTENT]
_NUMBERS = ("start_time", "duration_ns", "input_tokens", "output_tokens")
_own = attrgetter(*_OWN)
_GROUP_BYTES = 8 << 20  # bounds the writer's memory
_ROW_BYTES = 200
_BRIEF = pa.schema([field for field in STEPS if field.name not in CONTENT])


def step_rows(trial: Trial) -> list[tuple[Any, ...]]:
    """The rows of a trial's steps, without their content."""
    case_name, trial_id = trial.info.case_name, trial.info.id
    return [
        (
            *_own(step),
            step.start_ns,
            None if step.end_ns is None else step.end_ns - step.start_ns,
            case_name,
            trial_id,
            step.name if step.kind == "tool" else None,
        )
        for step in trial.steps
    ]


def brief_table(rows: list[tuple[Any, ...]]) -> pa.Table:
    return _table(rows, _BRIEF)


def write_brief(path: Path, table: pa.Table) -> None:
    with _writer(path, _BRIEF) as writer:
        writer.write_table(table)


def write_steps(path: Path, trials: Iterable[Trial]) -> None:
    rows: list[tuple[Any, ...]] = []
    size = 0
    with _writer(path, STEPS) as writer:
        for trial in trials:
            for step, row in zip(trial.steps, step_rows(trial), strict=True):
                content = [None if value is None else to_json(value) for value in (step.input, step.output)]
                rows.append((*row, *content))
                size += _ROW_BYTES + len(content[0] or "") + len(content[1] or "")
            if size >= _GROUP_BYTES:
                writer.write_table(_table(rows, STEPS))
                rows, size = [], 0
        if rows:
            writer.write_table(_table(rows, STEPS))


def _table(rows: list[tuple[Any, ...]], schema: pa.Schema) -> pa.Table:
    columns = dict(zip(_ORDER, zip(*rows, strict=True), strict=False))
    return pa.table([columns[name] for name in schema.names], schema=schema)


def _writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(
        path,
        schema,
        compression="zstd",
        compression_level=3,
        data_page_size=_GROUP_BYTES,
        use_dictionary=["name", "kind", "model", "tool_name", "origin"],
        column_encoding=dict.fromkeys(_NUMBERS, "DELTA_BINARY_PACKED"),
        write_statistics=["trace_id"],
        write_page_checksum=True,
    )
