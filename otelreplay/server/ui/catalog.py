"""Indexes traces by their id columns, so that only the traces on the current page are read in full."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from otelreplay.conventions.assembly.trials import derive_trials
from otelreplay.model.span import STATUS_ERROR, Span
from otelreplay.model.step import Trial, TrialInfo
from otelreplay.server.ui.searching import holding, named
from otelreplay.server.ui.site import PageError
from otelreplay.server.ui.trial_index import MOST_SPANS, trial_infos
from otelreplay.store.calls import CallIndex
from otelreplay.store.root import Run
from otelreplay.store.spans import parquet
from otelreplay.store.spans.columns import SCHEMA, from_batch
from otelreplay.store.spans.snapshot import Bundles, Snapshot

_IDS = ["trace_id", "span_id", "trial_id", "start_time"]
_JOURNAL = -1  # the file number of spans that are still in a journal
_FIRST_SPANS = 100  # This many of a large trace's earliest spans are enough to name its case.


def _places(rows: pa.Table | pa.RecordBatch, group: int) -> pl.DataFrame:
    start = pl.col("start_time").cast(pl.Int64).min().alias("start_ns")
    hashed = pl.DataFrame(rows).with_columns(pl.col("span_id").hash())
    found = hashed.group_by("trace_id", "trial_id").agg(start, pl.col("span_id").unique())
    return found.with_columns(group=pl.lit(group, pl.Int32))


# A Parquet file never changes, and the cache costs about 60 bytes per trace and 8 per span.
@lru_cache(maxsize=4096)
def _file_places(path: Path) -> pl.DataFrame:
    with parquet.opened(path) as file:
        groups = [_places(file.read_row_group(at, columns=_IDS), at) for at in range(file.num_row_groups)]
    return pl.concat([_no_places(), *groups], rechunk=True)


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


@dataclass
class Glance:
    """What can be told of a large trace without converting all of its spans."""

    first_spans: list[Span]
    end_ns: int
    errors: int


class Catalog:
    """One run's traces. Those that share a trial form a group, which one of their ids stands for."""

    def __init__(self, run: Run, snapshot: Snapshot | None = None) -> None:
        self.run, self.snapshot = run, snapshot or Snapshot.of(run)
        parts = [(_JOURNAL, _no_places())]
        parts += [
            (_JOURNAL, _places(rows.select(_IDS), at)) for at, rows in enumerate(self.snapshot.journals)
        ]
        parts += [(at, _file_places(path)) for at, path in enumerate(self.snapshot.files)]
        self._places = pl.concat([part.with_columns(file=pl.lit(at, pl.Int32)) for at, part in parts])
        self.rows = int(self._places["span_id"].list.len().sum())  # A span that was resent counts twice.
        self.may_derive = self.rows <= MOST_SPANS

    @cached_property
    def infos(self) -> list[TrialInfo]:
        """The run's trials, or none if the run is too large to derive for one page and has no cache."""
        return trial_infos(self.snapshot, self.may_derive)

    @cached_property
    def _homes(self) -> dict[str, str]:
        """Maps each trace in a group of several to the trace that stands for the group."""
        given = self._places.select("trace_id", "trial_id").drop_nulls().unique(maintain_order=True)
        pairs = given.filter(pl.col("trial_id").is_duplicated()).rows()
        pairs += [(turn.trace_id, info.id) for info in self.infos for turn in info.turns]
        bundles = Bundles((trace_id, trial_id, 0) for trace_id, trial_id in pairs)
        return {trace_id: bundles.home(trace_id) for trace_id, _ in pairs}

    @cached_property
    def _members(self) -> dict[str, list[str]]:
        members = defaultdict(list)
        for trace_id, home in self._homes.items():
            members[home].append(trace_id)
        return members

    def group_of(self, trace_id: str) -> list[str]:
        return self._members[self._homes[trace_id]] if trace_id in self._homes else [trace_id]

    def holds(self, trace_ids: Collection[str]) -> bool:
        return bool(
            pl.Series(list(trace_ids), dtype=pl.String).is_in(self._places["trace_id"].implode()).all()
        )

    def trace_with(self, span_id: str) -> str | None:
        is_held = pl.col("span_id").list.contains(pl.lit(span_id, pl.String).hash())
        return next(iter(self._places.filter(is_held)["trace_id"]), None)

    def counts(self) -> pl.DataFrame:
        """Returns each trace's `trace_id`, `start_ns` and `spans`. A span that was resent counts once."""
        is_split = self._places["trace_id"].is_duplicated()
        whole = self._places.filter(~is_split).select(
            "trace_id", "start_ns", spans=pl.col("span_id").list.len()
        )
        split = self._places.filter(is_split).select("trace_id", "start_ns", "span_id").explode("span_id")
        spans = pl.col("span_id").n_unique()
        return pl.concat([whole, split.group_by("trace_id").agg(pl.col("start_ns").min(), spans=spans)])

    def traces(self, search: dict[str, str]) -> pl.DataFrame:
        """Returns the groups that contain every search text, each under the id of its earliest trace.

        The columns are `run`, `trace_id`, `start_ns`, `spans` and `traces`.
        """
        found = self.counts().with_columns(home=pl.col("trace_id").replace(self._homes))
        for name, text in search.items():
            matches = holding(self.snapshot, text)
            if name == "text":
                matches = pl.concat([matches, named(self.snapshot, self.infos, text)])
            homes = found.filter(pl.col("trace_id").is_in(matches.implode()))["home"]
            found = found.filter(pl.col("home").is_in(homes.implode()))
        if self._homes:
            groups = found.sort("start_ns", "trace_id").group_by("home")
            found = groups.agg(pl.col("trace_id", "start_ns").first(), pl.col("spans").sum(), traces=pl.len())
        else:
            found = found.with_columns(traces=pl.lit(1, pl.UInt32))
        return found.drop("home").with_columns(run=pl.lit(self.run.name))

    def read(self, trace_ids: Collection[str]) -> dict[str, list[Span]]:
        """Reads the spans of each trace's group. Of two copies of a span, the finished one is kept."""
        asked = {member: trace_id for trace_id in trace_ids for member in self.group_of(trace_id)}
        found: dict[str, dict[str, Span]] = defaultdict(dict)
        for rows in self._rows(list(asked)):
            for span in self.snapshot.logs.joined(from_batch(rows)):
                earlier = found[asked[span.trace_id]].get(span.key)
                if earlier is None or earlier.end_ns is None:
                    found[asked[span.trace_id]][span.key] = span
        return {trace_id: list(spans.values()) for trace_id, spans in found.items()}

    def glance(self, trace_id: str) -> Glance:
        first: list[Span] = []
        failed: set[str] = set()
        end_ns = 0
        for rows in self._rows(self.group_of(trace_id)):
            times = pl.DataFrame(rows.select(["span_id", "start_time", "duration_ns", "status_code"]))
            ends = pl.col("start_time").cast(pl.Int64) + pl.col("duration_ns").fill_null(0)
            end_ns = max(end_ns, times.select(ends.max()).item())
            failed.update(times.filter(pl.col("status_code") == STATUS_ERROR)["span_id"])
            earliest = times["start_time"].arg_sort()[:_FIRST_SPANS].to_arrow()
            first += self.snapshot.logs.joined(from_batch(rows.take(earliest)))
        return Glance(sorted(first, key=lambda span: span.start_ns)[:_FIRST_SPANS], end_ns, len(failed))

    def _rows(self, trace_ids: list[str]) -> Iterator[pa.RecordBatch]:
        places = self._places.filter(pl.col("trace_id").is_in(trace_ids))
        wanted = pa.array(trace_ids, pa.string())
        for file, group in places.select("file", "group").unique().sort("file", "group").rows():
            for batch in self._batches(file, group):
                if (own := batch.filter(pc.is_in(batch["trace_id"], wanted))).num_rows:
                    yield own

    def _batches(self, file: int, group: int) -> Sequence[pa.RecordBatch]:
        if file == _JOURNAL:
            return [self.snapshot.journals[group]]
        with parquet.opened(self.snapshot.files[file]) as opened:
            return list(opened.read_row_group(group).to_batches())

    def trace(self, trace_id: str) -> Trace:
        if not (spans := self.read([trace_id]).get(trace_id)):
            raise PageError(
                404, f"no trace '{trace_id[:40]}' in run '{self.run.name}'; it may have been replaced"
            )
        return Trace(self.run.name, trace_id, spans, self.snapshot.calls)
