"""What a run holds, said after a command has written to it."""

from collections import Counter
from typing import Any

from otelreplay.reports.figures import counted
from otelreplay.store.cache.derived import Derived
from otelreplay.store.root import Run
from otelreplay.store.spans.snapshot import Snapshot
from otelreplay.store.sql.tables import run_row


def run_summary(run: Run) -> dict[str, Any]:
    derived = Derived(Snapshot.of(run))
    kinds = Counter(derived.column("kind"))
    row = run_row(derived)
    del row["start_time"]
    return row | {"model_calls": kinds["llm"], "tool_calls": kinds["tool"]}


def in_words(summary: dict[str, Any]) -> str:
    counts = [
        counted(summary[key], key[:-1].replace("_", " "))
        for key in ("cases", "trials", "model_calls", "tool_calls")
    ]
    return f"run '{summary['run']}': {', '.join(counts)}."
