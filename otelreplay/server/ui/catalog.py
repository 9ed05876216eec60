"""Indexes traces by their id columns, so that only the traces on the current page are read in full."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from otelreplay.conventions.assembly.trials import derive_trials
from otelreplay.model.span import Span
from otelreplay.model.step import Trial
from otelreplay.server.ui.searching import holding
from otelreplay.server.ui.site import PageError
from otelreplay.store.calls import CallIndex
from otelreplay.store.root import Run
from otelreplay.store.spans import parquet
from otelreplay.store.spans.columns import SCHEMA, from_batch
from otelreplay.store.spans.snapshot import Snapshot

_IDS = ["trace_id", "trial_id", "start_time"]
_JOURNAL = -1  # the file number of spans that are still in a journal


def _places(rows: pa.Table | pa.RecordBatch, group: int) -> pl.DataFrame:
    start = pl.col("start_time").cast(pl.Int64).min().alias("start_ns")
    found = pl.DataFrame(rows).group_by("trace_id", "trial_id").agg(start, spans=pl.len())
    return found.with_columns(group=pl.lit(group, pl.Int32))


@lru_cache(maxsize=4096)  # A Parquet file never changes, and the cache costs about 60 bytes per trace.
def _file_places(path: Path) -> pl.DataFrame:
    with parquet.opened(path) as file:
        groups = [_places(file.read_row_group(at, columns=_IDS), at) for at in range(file.num_row_groups)]
    return pl.concat([_no_places(), *groups])


def _no_places() -> pl.DataFrame:
    return _places(SCHEMA.empty_table().select(_IDS), 0)


@dataclass
class Trace:
    """A trace, with any others that share a trial with it."""

    run: str
    id: str
    spans: list[Span]
    calls: CallIndex = field(default_factory=CallIndex)

    @cached_property
    def trials(self) -> list[Trial]:
        return sorted(derive_trials([self.spans], self.calls.get), key=lambda trial: trial.info.start_ns)


class Catalog:
    def __init__(self, run: Run) -> None:
        self.run, self.snapshot = run, Snapshot.of(run)
        parts = [(_JOURNAL, _no_places())]
        parts += [
            (_JOURNAL, _places(rows.select(_IDS), at)) for at, rows in enumerate(self.snapshot.journals)
        ]
        parts += [(at, _file_places(path)) for at, path in enumerate(self.snapshot.files)]
        self._places = pl.concat([part.with_columns(file=pl.lit(at, pl.Int32)) for at, part in parts])

    def traces(self, search: dict[str, str]) -> pl.DataFrame:
        """Returns `run`, `trace_id`, `start_ns` and `spans` for the traces that contain every search text."""
        found = self._places.group_by("trace_id").agg(pl.col("start_ns").min(), pl.col("spans").sum())
        for text in search.values():
            found = found.filter(pl.col("trace_id").is_in(holding(self.snapshot, text).implode()))
        return found.with_columns(run=pl.lit(self.run.name))

    def read(self, trace_ids: Collection[str]) -> dict[str, list[Span]]:
        """Reads the spans of the traces. Of two copies of a span, the finished one is kept."""
        places = self._places.filter(pl.col("trace_id").is_in(list(trace_ids)))
        wanted = pa.array(list(trace_ids), pa.string())
        found: dict[str, dict[str, Span]] = defaultdict(dict)
        for file, group in places.select("file", "group").unique().sort("file", "group").rows():
            for batch in self._batches(file, group):
                own = batch.filter(pc.is_in(batch["trace_id"], wanted))
                for span in self.snapshot.logs.joined(from_batch(own)):
                    earlier = found[span.trace_id].get(span.span_id)
                    if earlier is None or earlier.end_ns is None:
                        found[span.trace_id][span.span_id] = span
        return {trace_id: list(spans.values()) for trace_id, spans in found.items()}

    def _batches(self, file: int, group: int) -> Sequence[pa.RecordBatch]:
        if file == _JOURNAL:
            return [self.snapshot.journals[group]]
        with parquet.opened(self.snapshot.files[file]) as opened:
            return list(opened.read_row_group(group).to_batches())

    def trace(self, trace_id: str) -> Trace:
        is_own = pl.col("trace_id") == trace_id
        trials = self._places.filter(is_own)["trial_id"].drop_nulls().to_list()
        related = self._places.filter(
            is_own | pl.col("trial_id").is_in(pl.Series(trials, dtype=pl.String).implode())
        )
        if related.is_empty():
            raise PageError(
                404, f"no trace '{trace_id[:40]}' in run '{self.run.name}'; it may have been replaced"
            )
        spans = [span for own in self.read(set(related["trace_id"])).values() for span in own]
        return Trace(self.run.name, trace_id, spans, self.snapshot.calls)
