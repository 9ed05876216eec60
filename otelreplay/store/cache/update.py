"""Brings a run's segments up to date, by deriving only the traces that have changed.

1. The trace index says which traces have changed, and their turns are derived into new segments.
2. The trials that those turns may join or leave are grouped into conversations again, from their links.
3. A segment that lost a trial is copied without it, and small segments are merged.

Deriving from nothing is the same work on an empty cache.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from otelreplay.conventions.assembly.conversations import conversations
from otelreplay.conventions.assembly.trace_links import Links, links_of
from otelreplay.model.step import Trial
from otelreplay.runtime import workers
from otelreplay.runtime.gc import rare_collections
from otelreplay.runtime.progress import progress
from otelreplay.store.cache import cache_files, link_keys, manifest, segment_writer
from otelreplay.store.cache.link_keys import Rows, StoredLinks
from otelreplay.store.cache.manifest import Manifest, Stored
from otelreplay.store.cache.segment_writer import SegmentSeries
from otelreplay.store.cache.segments import Digester, Segment, TurnReader, trial_of
from otelreplay.store.cache.shards import Shard, ShardPlan
from otelreplay.store.cache.trace_index import TraceIndex
from otelreplay.store.cache.trial_codec import pack
from otelreplay.store.spans.snapshot import Snapshot

_MANY_SPANS = 10_000  # below this, starting workers costs more than it saves
_MOST_SPANS = 20_000  # the most spans in one shard
_MOST_REREADING = 3  # if shards read each row group more often than this, one pass is faster
_SMALL_STEPS = (64, 512, 4096)  # segments are merged with those under the same one of these sizes
_MERGED_AT_ONCE = 8


class _Turn(NamedTuple):
    segment: Segment
    row: int
    number: int  # its place among the turns of the trial that is stored there
    of: int  # how many turns that trial has
    trace_id: str
    links: Links


@rare_collections()
def update(
    snapshot: Snapshot, stored: Stored, index: TraceIndex, digester: Digester | None, folder: Path
) -> Stored:
    """`index` is that of `stored`. Raises `DamagedCache` if one of the stored segments cannot be read."""
    with cache_files.unswept(folder):
        listed = manifest.listed_in(folder)
        index, changed = index.updated(snapshot)
        fresh = _derived(ShardPlan(snapshot, True, index, changed), digester, folder)
        segments = _regrouped(stored.segments, fresh, changed, digester, folder)
        for segment in set(fresh) - set(segments):
            segment_writer.delete(segment)
        latest = manifest.listed_in(folder)
        records, retired = [segment.record for segment in segments], manifest.retired_by(latest, segments)
        made = Manifest(snapshot.key, index.counts, _count_cases(segments), records, retired)
        # Another process may have got further meanwhile, and its work must not be thrown away.
        if latest.key == listed.key or latest.counts[1] < made.counts[1]:
            manifest.write(folder, manifest.DERIVED, made, index)
    manifest.sweep(snapshot.run)
    return Stored(made, segments)


def _derived(plan: ShardPlan, digester: Digester | None, folder: Path) -> list[Segment]:
    """Derives the planned traces, and stores each turn as a trial of its own."""
    doing = f"reading the trials of '{plan.run_name}'"
    write = partial(_write_turns, digester, folder, plan.newest)
    if workers.cores() > 1 and plan.span_count >= _MANY_SPANS:
        cuts = plan.cut(min(_MOST_SPANS, plan.span_count // (2 * workers.cores()) + 1))
        if plan.rereading(cuts) <= _MOST_REREADING:
            with workers.pool() as pool:
                parts = pool.map(partial(_write_shard, write), map(plan.here, cuts))
                return [it for part in progress(parts, f"{doing}, in shards", len(cuts)) for it in part]
    return write(progress(plan.turns(), doing))


@rare_collections()
def _write_shard(write: Callable[[Iterable[Trial]], list[Segment]], shard: Shard) -> list[Segment]:
    return write(shard.turns())


def _write_turns(
    digester: Digester | None, folder: Path, newest: set[str], turns: Iterable[Trial]
) -> list[Segment]:
    """The newest traces are the likeliest to get more spans, so their segment is kept cheap to copy."""
    older, newer = SegmentSeries(folder), SegmentSeries(folder)
    for turn in turns:
        links, packed = links_of(turn), pack(turn)
        is_first = not any(reference.is_shared for reference in links.references)
        # A later turn is hashed once it is joined.
        digests = {digester.key: digester.digest(turn)} if digester and is_first else {}
        series = newer if turn.info.trace_id in newest else older
        series.writer.add(turn, [packed], [(turn.info.trace_id, links)], digests)
    return [*older.finish(), *newer.finish()]


def _regrouped(
    old: list[Segment], fresh: list[Segment], changed: set[str], digester: Digester | None, folder: Path
) -> list[Segment]:
    """Replaces the old turns of the changed traces with the fresh ones, and returns all the segments."""
    links = cache(lambda segment: segment.section("links", list[msgspec.Raw]))

    def turns_in(rows: Rows) -> Iterator[_Turn]:
        for segment, row in ((segment, row) for segment, own in rows.items() for row in sorted(own)):
            turns = msgspec.msgpack.decode(links(segment)[row], type=StoredLinks)
            yield from (_Turn(segment, row, at, len(turns), *turn) for at, turn in enumerate(turns))

    removed: Rows = defaultdict(set)
    for turn in turns_in(link_keys.maybe_holding(old, changed)):
        if turn.trace_id in changed:
            removed[turn.segment].add(turn.row)
    added = {segment: set(range(segment.record.summary.trials)) for segment in fresh}
    affected = link_keys.linked([*old, *fresh], removed | added)
    for segment, rows in removed.items():
        affected[segment] = affected.get(segment, set()) | rows
    turns = [turn for turn in turns_in(affected) if turn.segment in added or turn.trace_id not in changed]
    series, reader = SegmentSeries(folder), TurnReader()
    for numbers in conversations([turn.links for turn in turns]):
        if not _is_stored(group := [turns[at] for at in numbers]):
            packed = [reader.turns(turn.segment, turn.row)[turn.number] for turn in group]
            trial = trial_of(packed)
            digests = {digester.key: digester.digest(trial)} if digester else {}
            series.writer.add(trial, packed, [(turn.trace_id, turn.links) for turn in group], digests)
            for turn in group:
                removed[turn.segment].add(turn.row)
    kept = [segment for segment in (*old, *fresh) if segment not in removed]
    merged = _to_merge(kept)
    for segment in (segment for segment in (*old, *fresh) if segment in removed or segment in merged):
        series.writer.copy(segment, removed.get(segment, ()))
    return [*(segment for segment in kept if segment not in merged), *series.finish()]


def _is_stored(group: list[_Turn]) -> bool:
    """Whether these turns, and no others, are already stored as one trial."""
    first = group[0]
    return len(group) == first.of and all(turn[:2] == first[:2] for turn in group)


def _to_merge(segments: list[Segment]) -> set[Segment]:
    """Picks the small segments of which there are many of one size, so a trial is copied only a few times."""
    by_size: dict[int, list[Segment]] = defaultdict(list)
    for segment in segments:
        if limit := next((limit for limit in _SMALL_STEPS if segment.step_count < limit), None):
            by_size[limit].append(segment)
    return {segment for alike in by_size.values() if len(alike) >= _MERGED_AT_ONCE for segment in alike}


def _count_cases(segments: list[Segment]) -> int:
    hashes = np.sort(np.frombuffer(b"".join(it.section("cases", bytes) for it in segments), np.uint64))
    return len(hashes) - int(np.count_nonzero(hashes[1:] == hashes[:-1]))
