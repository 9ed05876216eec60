"""Summarises a run after a command has written to it, and converts query results to rows."""

from typing import Any

import pyarrow as pa

from otelreplay.reports.figures import counted
from otelreplay.runner.deriving import derive_run
from otelreplay.store.root import Run
from otelreplay.store.sql.tables import run_row


def run_summary(run: Run) -> dict[str, Any]:
    """Also derives and hashes the run's new trials, so that no later reader has to."""
    derived = derive_run(run)
    kinds = derived.summary.kinds
    row = run_row(derived)
    del row["start_time"]
    return row | {"model_calls": kinds.get("llm", 0), "tool_calls": kinds.get("tool", 0)}


def summary_text(summary: dict[str, Any]) -> str:
    counts = [
        counted(summary[key], key[:-1].replace("_", " "))
        for key in ("cases", "trials", "model_calls", "tool_calls")
    ]
    return f"run '{summary['run']}': {', '.join(counts)}."


def plain_rows(result: pa.Table) -> list[dict[str, Any]]:
    """Converts a query's result to plain rows. Times are cut to microseconds, and decimals become numbers."""
    columns: dict[str, list[Any]] = {}
    for name, column in zip(result.column_names, result.columns, strict=True):
        if pa.types.is_timestamp(column.type):
            column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
        values = column.to_pylist(maps_as_pydicts="lossy")
        if pa.types.is_decimal(column.type):
            values = [v if v is None else float(v) if column.type.scale else int(v) for v in values]
        while name in columns:
            name += "_"
        columns[name] = values
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
