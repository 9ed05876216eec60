"""Cuts a run into shards of whole trials, which other machines read from the store by themselves.

The trace index says where each trace is. A shard names its row groups, and carries
what the store cannot give another machine: spans that are still in a journal, log records and exact calls.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from otelreplay.conventions.assembly.trials import CallOf, derive_turns, joined
from otelreplay.conventions.logs import join
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.span import LogRecord, Span
from otelreplay.model.step import Trial
from otelreplay.store.cache.trace_index import TraceIndex, of_traces
from otelreplay.store.calls import CallIndex
from otelreplay.store.root import SpanOpener
from otelreplay.store.spans import parquet
from otelreplay.store.spans.columns import from_batch
from otelreplay.store.spans.logs import Logs
from otelreplay.store.spans.snapshot import Bundles, Snapshot, replaced_error


class Missing(OtelreplayError):
    """A file that a shard refers to does not exist."""


class _Group(NamedTuple):
    path: Path
    number: int


@dataclass
class Shard:
    parts: list[_Group | pa.RecordBatch]  # in the run's order
    homes: dict[str, str]  # the bundle of each trace
    sizes: dict[str, int]  # the number of spans in each bundle
    records_of: Callable[[str], list[LogRecord] | None]  # by a span's key
    call_of: CallOf
    groups: Sequence[Sequence[str]] = ()  # the turn ids of each trial that has several turns
    open_remote: SpanOpener | None = None  # if the file is not found with this, it is read by its path

    def turns(self) -> Iterator[Trial]:
        """Yields the turns unjoined, since only the whole run shows which are one conversation."""
        return (turn for bundle in self._bundles() for turn in derive_turns(bundle, self.call_of))

    def trials(self) -> Iterator[Trial]:
        """The turns, with those of each group joined."""
        held: dict[str, Trial | None] = {turn_id: None for group in self.groups for turn_id in group}
        for turn in self.turns():
            if turn.info.id in held:
                held[turn.info.id] = turn
            else:
                yield turn
        for group in self.groups:
            yield joined([found for turn_id in group if (found := held[turn_id])])

    def load(self, trial_ids: Sequence[str]) -> Iterator[Trial]:
        wanted = set(trial_ids)
        return (trial for trial in self.trials() if trial.info.id in wanted)

    def carried(self) -> "Shard":
        """A copy that contains its spans, so that it needs no access to the store."""
        return replace(self, parts=list(self._batches()))

    def _bundles(self) -> Iterator[list[Span]]:
        waiting: dict[str, list[Span]] = defaultdict(list)
        given = 0
        for batch in self._batches():
            for span in from_batch(batch):
                home, records = self.homes[span.trace_id], self.records_of(span.key)
                waiting[home].append(join(span, records)[0] if records else span)
                if len(waiting[home]) == self.sizes[home]:
                    given += 1
                    yield waiting.pop(home)
        if waiting or given != len(self.sizes):  # a trial that nobody read must not pass
            raise OtelreplayError(
                "the run's files differ between machines", fix="mount the same store on each"
            )

    def _batches(self) -> Iterator[pa.RecordBatch]:
        for part in self.parts:
            rows = self._read(part) if isinstance(part, _Group) else pa.table(part)
            held = rows["trace_id"].unique().to_pylist()
            own = [trace_id for trace_id in held if trace_id in self.homes]
            yield from (rows if len(own) == len(held) else of_traces(rows, own)).to_batches()

    def _read(self, group: _Group) -> pa.Table:
        if self.open_remote:
            with suppress(FileNotFoundError), self.open_remote(f"{group.path.stem}.parquet") as stream:
                file = pq.ParquetFile(stream, pre_buffer=True, page_checksum_verification=True)
                return file.read_row_group(group.number, use_threads=False)
        try:
            with parquet.opened(group.path) as file:
                return file.read_row_group(group.number, use_threads=False)
        except FileNotFoundError as error:
            fix = "mount the store at the same path on every node, and do not replace a run that is compared"
            raise Missing("no such file", place=group.path, fix=fix) from error


class ShardPlan:
    """Knows which row groups hold each trace of a run."""

    def __init__(
        self,
        snapshot: Snapshot,
        is_shared: bool,
        index: TraceIndex | None = None,
        trace_ids: Collection[str] | None = None,
    ) -> None:
        """If `is_shared` is false, other machines cannot read the run, so shards carry their spans.

        With `trace_ids`, which must be whole bundles, the plan leaves out every other trace.
        """
        self._run, self._is_shared = snapshot.run, is_shared
        self.run_name = snapshot.run.name
        holdings = (index or TraceIndex.of(snapshot)).holdings(snapshot, trace_ids)
        of_spans = [holding for holding in holdings if holding.rows]
        self._bundles = Bundles((it.trace_id, it.trial_id, it.rows) for it in of_spans)
        numbers: dict[tuple[str, int], int] = {}
        self._places: dict[str, list[int]] = {}  # each trace's parts, in the order of the traces' last spans
        for holding in of_spans:
            self._places[holding.trace_id] = places = self._places.pop(holding.trace_id, [])
            places.append(numbers.setdefault((holding.file, holding.part), len(numbers)))
        self._parts: list[_Group | pa.RecordBatch] = [
            _Group(snapshot.paths[name], at) if name in snapshot.paths else snapshot.journal_batches[name][at]
            for name, at in numbers
        ]
        self._traces: dict[str, list[str]] = {}  # each bundle's traces, in the same order
        for trace_id in self._places:
            home = self._bundles.home(trace_id)
            self._traces[home] = traces = self._traces.pop(home, [])
            traces.append(trace_id)
        names = {holding.file for holding in holdings}
        self._logs = Logs([own for own in snapshot.logs.files if own[0].name in names])
        self._calls = CallIndex([own for own in snapshot.calls.files if own[0].name in names])
        self._logged, self._called = _by_trace(self._logs.span_keys()), _by_trace(self._calls.span_keys())

    @property
    def span_count(self) -> int:
        return sum(self._bundles.sizes.values())

    @property
    def newest(self) -> set[str]:
        """The traces in the last row group, unless that is the only one."""
        last = len(self._parts) - 1
        return {trace_id for trace_id, places in self._places.items() if 0 < last == places[-1]}

    def cut(self, most_spans: int) -> list[list[str]]:
        """Splits the run into shards, and lists one trace id for each bundle in each.

        The order is the one in which a single process yields the trials.
        """
        cuts: list[list[str]] = []
        size = most_spans
        for home in self._traces:
            if size >= most_spans:
                cuts.append([])
                size = 0
            cuts[-1].append(home)
            size += self._bundles.sizes[home]
        return cuts

    def rereading(self, cuts: list[list[str]]) -> float:
        """How often these shards read a row group, on average."""
        traces = ([trace_id for home in cut for trace_id in self._traces[home]] for cut in cuts)
        reads = sum(len({at for trace_id in own for at in self._places[trace_id]}) for own in traces)
        return (reads - len(cuts)) / len(self._parts)  # adjacent shards always share one row group

    def turns(self) -> Iterator[Trial]:
        """Yields all the turns in one pass. It holds only partly read traces."""
        homes = {trace_id: home for home, traces in self._traces.items() for trace_id in traces}

        def records_of(span_key: str) -> list[LogRecord] | None:
            return list(self._logs.of(span_key)) if self._logged else None

        try:
            yield from Shard(self._parts, homes, self._bundles.sizes, records_of, self._calls.get).turns()
        except Missing as error:
            raise replaced_error(self._run) from error

    def here(self, trace_ids: Iterable[str]) -> Shard:
        """A shard of the bundles that hold these traces, to be read on this machine."""
        sizes = {home: self._bundles.sizes[home] for home in map(self._bundles.home, trace_ids)}
        homes = {trace_id: home for home in sizes for trace_id in self._traces[home]}
        parts = [self._parts[at] for at in sorted({at for trace in homes for at in self._places[trace]})]
        keys = [key for trace_id in homes for key in self._logged.get(trace_id, ())]
        called = (key for trace_id in homes for key in self._called.get(trace_id, ()))
        return Shard(
            [part if isinstance(part, _Group) else of_traces(part, homes) for part in parts],
            homes,
            sizes,
            {key: list(self._logs.of(key)) for key in keys}.get,
            {key: self._calls.get(key) for key in called}.get,
        )

    def elsewhere(self, trace_ids: Iterable[str]) -> Shard:
        """Like `here`, but for another machine."""
        shard = self.here(trace_ids)
        return replace(shard, open_remote=self._open_remote) if self._is_shared else shard.carried()

    @cached_property
    def _open_remote(self) -> SpanOpener | None:
        return self._run.store_root.backend.span_opener(self._run)


def _by_trace(span_keys: Iterable[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = defaultdict(list)
    for span_key in span_keys:
        found[span_key[:32]].append(span_key)
    return found
