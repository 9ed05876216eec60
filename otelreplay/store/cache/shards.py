"""Cuts a run into shards of whole trials, which other machines read from the store by themselves.

Only the columns that tie spans into trials are read to plan. A shard names its row groups, and carries
what the store cannot give another machine: spans that are still in a journal, log records and exact calls.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from otelreplay.conventions.assembly.trials import derive_turns, joined
from otelreplay.conventions.logs import join
from otelreplay.model.call import Call
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.span import LogRecord, Span
from otelreplay.model.step import Trial
from otelreplay.runtime.progress import progress
from otelreplay.store.root import SpanOpener
from otelreplay.store.spans import parquet
from otelreplay.store.spans.columns import from_batch
from otelreplay.store.spans.snapshot import Bundles, Snapshot, replaced_error

_GROUPING_COLUMNS = ["trace_id", "trial_id", "scope_name"]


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
    records: dict[str, list[LogRecord]]
    calls: dict[str, Call]
    groups: Sequence[Sequence[str]] = ()  # the turn ids of each trial that has several turns
    open_remote: SpanOpener | None = None  # if the file is not found with this, it is read by its path

    def turns(self) -> Iterator[Trial]:
        """Yields the turns unjoined, since only the whole run shows which are one conversation."""
        return (turn for bundle in self._bundles() for turn in derive_turns(bundle, self.calls.get))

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
                home, records = self.homes[span.trace_id], self.records.get(span.key)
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
            if isinstance(part, _Group):
                yield from _of_traces(self._read(part), self.homes).to_batches()
            else:
                yield part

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

    def __init__(self, snapshot: Snapshot, is_shared: bool) -> None:
        """If `is_shared` is false, other machines cannot read the run, so shards carry their spans."""
        self._snapshot, self._is_shared = snapshot, is_shared
        self._parts: list[_Group | pa.RecordBatch] = []
        self._places: dict[str, list[int]] = {}  # each trace's parts, in the order of the traces' last spans
        self._bundles = Bundles(self._rows())
        self._traces: dict[str, list[str]] = {}  # each bundle's traces, in the same order
        for trace_id in self._places:
            home = self._bundles.home(trace_id)
            self._traces[home] = traces = self._traces.pop(home, [])
            traces.append(trace_id)
        self._logged: dict[str, list[str]] = defaultdict(list)
        for span_key in snapshot.logs.span_keys():
            self._logged[span_key[:32]].append(span_key)
        self._called: dict[str, list[str]] = defaultdict(list)
        for span_key in snapshot.calls.span_keys():
            self._called[span_key[:32]].append(span_key)
        self._open_remote = snapshot.run.store_root.backend.span_opener(snapshot.run)

    @property
    def span_count(self) -> int:
        return sum(self._bundles.sizes.values())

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

    @property
    def may_have_duplicates(self) -> bool:
        return self._bundles.may_have_duplicates

    def here(self, trace_ids: Iterable[str]) -> Shard:
        """A shard of the bundles that hold these traces, to be read on this machine."""
        sizes = {home: self._bundles.sizes[home] for home in map(self._bundles.home, trace_ids)}
        homes = {trace_id: home for home in sizes for trace_id in self._traces[home]}
        parts = [self._parts[at] for at in sorted({at for trace in homes for at in self._places[trace]})]
        keys = [key for trace_id in homes for key in self._logged.get(trace_id, ())]
        called = (key for trace_id in homes for key in self._called.get(trace_id, ()))
        return Shard(
            [part if isinstance(part, _Group) else _of_traces(part, homes) for part in parts],
            homes,
            sizes,
            {key: list(self._snapshot.logs.of(key)) for key in keys},
            {key: call for key in called if (call := self._snapshot.calls.get(key))},
        )

    def elsewhere(self, trace_ids: Iterable[str]) -> Shard:
        """Like `here`, but for another machine."""
        shard = self.here(trace_ids)
        return replace(shard, open_remote=self._open_remote) if self._is_shared else shard.carried()

    def _rows(self) -> Iterator[tuple[str, ...]]:
        for at, (part, grouping) in enumerate(self._grouping_parts()):
            self._parts.append(part)
            columns = [grouping[name].to_pylist() for name in _GROUPING_COLUMNS]
            for trace_id in reversed(dict.fromkeys(reversed(columns[0]))):
                self._places[trace_id] = places = self._places.pop(trace_id, [])
                places.append(at)
            yield from zip(*columns, strict=True)

    def _grouping_parts(self) -> Iterator[tuple[_Group | pa.RecordBatch, pa.Table | pa.RecordBatch]]:
        name, files = self._snapshot.run.name, self._snapshot.files
        for path in progress(files, f"planning '{name}', in files", len(files)):
            try:
                with parquet.opened(path) as file:
                    for number in range(file.num_row_groups):
                        yield _Group(path, number), file.read_row_group(number, columns=_GROUPING_COLUMNS)
            except FileNotFoundError as error:
                raise replaced_error(self._snapshot.run) from error
        for batch in self._snapshot.journals:
            yield batch, batch


def _of_traces(rows: pa.Table | pa.RecordBatch, trace_ids: Iterable[str]) -> pa.Table | pa.RecordBatch:
    return rows.filter(pc.is_in(rows["trace_id"], pa.array(list(trace_ids), pa.string())))
