"""Runs, comparisons and divergences as Arrow tables."""

from collections.abc import Sequence
from datetime import datetime
from fractions import Fraction
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from otelreplay.content.values import to_json
from otelreplay.model.comparison import Comparison
from otelreplay.store.cache.derived import Derived
from otelreplay.store.spans.columns import FORMAT_KEY, TIME
from otelreplay.store.version import FORMAT

KEY = ["trace_id", "span_id"]
_TEXT, _COUNT, _NUMBER, _TEXTS = pa.string(), pa.int64(), pa.float64(), pa.list_(pa.string())
RUNS = pa.schema(
    {"run": _TEXT, "start_time": TIME}
    | dict.fromkeys(("cases", "trials", "spans", "calls", "tokens"), _COUNT)
    | {"cost_usd": _NUMBER, "losses": _TEXTS, "commits": _TEXTS}
)
COMPARISONS = pa.schema(
    {"id": _TEXT, "created": TIME}
    | dict.fromkeys(("baseline", "candidate", "level", "verdict"), _TEXT)
    | dict.fromkeys(("cases", "failed_cases", "causes"), _COUNT)
)
CAUSES = pa.schema(
    dict.fromkeys(("kind", "name", "change"), _TEXT)
    | {"cases": _COUNT, "fails": pa.bool_(), "example_case": _TEXT, "nature": _TEXT}
)
DIVERGENCES = pa.schema(
    dict.fromkeys(("comparison_id", "case_name", "baseline_trace_id", "candidate_trace_id"), _TEXT)
    | dict.fromkeys(
        ("baseline_span_id", "candidate_span_id", "kind", "name", "change", "role", "link"), _TEXT
    )
    | {"caused_by": _TEXTS, "fails": pa.bool_(), "similarity": _NUMBER, "fields": _TEXT, "proof": _TEXT}
    | {"nature": _TEXT}
)


def run_row(derived: Derived) -> dict[str, Any]:
    run, summary = derived.snapshot.run, derived.summary
    return {
        "run": run.name,
        "start_time": summary.start_ns,
        "cases": derived.manifest.cases,
        "trials": summary.trials,
        "spans": derived.manifest.counts[0],
        "calls": summary.calls,
        "tokens": None if summary.tokens is None else int(summary.tokens),
        "cost_usd": float(Fraction(summary.cost_usd)) if summary.trials and summary.cost_usd else None,
        "losses": sorted({*run.notes("loss"), *summary.losses}),
        "commits": sorted({*run.notes("commit"), *summary.commits}),
    }


def comparison_row(comparison: Comparison) -> dict[str, Any]:
    return {
        name: getattr(comparison, name) for name in ("id", "baseline", "candidate", "level", "verdict")
    } | {
        "created": datetime.fromisoformat(comparison.created),
        "cases": len(comparison.cases),
        "failed_cases": sum(case.verdict == "fail" for case in comparison.cases),
        "causes": len(comparison.causes),
    }


def causes_table(comparison: Comparison) -> pa.Table:
    return pa.Table.from_pylist(msgspec.to_builtins(comparison.causes), CAUSES)


def divergences_table(comparisons: Sequence[Comparison]) -> pa.Table:
    rows = [
        msgspec.structs.asdict(divergence)
        | {"comparison_id": comparison.id, "fields": to_json(divergence.fields)}
        for comparison in comparisons
        for divergence in comparison.divergences
    ]
    return pa.Table.from_pylist(rows, DIVERGENCES)


def divergences_parquet(comparison: Comparison) -> bytes:
    table = divergences_table([comparison]).replace_schema_metadata({FORMAT_KEY: str(FORMAT)})
    pq.write_table(table, sink := pa.BufferOutputStream(), compression="zstd")
    return bytes(sink.getvalue())
