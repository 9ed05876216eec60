"""Takes a side's trials from a part of its source: by a condition on spans, or by when they began."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

from xxhash import xxh3_64_intdigest

from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.model.step import Side
from otelreplay.model.unpaired import SideName
from otelreplay.runner.sources import Source
from otelreplay.store.spans.columns import SCHEMA
from otelreplay.store.sql.views import spans_of

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_BATCH_ROWS = 8192


@dataclass(frozen=True)
class Selection:
    """By default it selects every trial."""

    side: SideName = "baseline"
    where: str | None = None
    split_at: datetime | None = None  # The baseline began before this time, and the candidate at it or later.

    def name_of(self, source: str) -> str:
        if self.split_at:
            time = self.split_at.isoformat(" ", "auto").replace("+00:00", " UTC")
            source += f" {'before' if self.side == 'baseline' else 'from'} {time}"
        return source if self.where is None else f"{source} where {self.where}"

    def is_in_time(self, start_ns: Any) -> Any:
        """Takes a time, or an array of times. It must be called only if there is a split."""
        assert self.split_at
        split_ns = (self.split_at - _EPOCH) // timedelta(microseconds=1) * 1000
        return start_ns < split_ns if self.side == "baseline" else start_ns >= split_ns


Selections = tuple[Selection, Selection]
WHOLE: Selections = Selection("baseline"), Selection("candidate")


def selections(
    baseline_where: str | None, candidate_where: str | None, split_at: str | datetime | None
) -> Selections:
    time = None if split_at is None else _time_of(split_at)
    return Selection("baseline", baseline_where, time), Selection("candidate", candidate_where, time)


def _time_of(given: str | datetime) -> datetime:
    """A time without a zone is in UTC, as the times in the views are."""
    try:
        time = given if isinstance(given, datetime) else datetime.fromisoformat(given.strip())
    except ValueError as error:
        fix = "write it as 2026-05-26T14:00 (UTC) or 2026-05-26T14:00+02:00"
        raise OtelreplayError(f"'{given}' is not a time", place="--split-at", fix=fix) from error
    return time if time.tzinfo else time.replace(tzinfo=UTC)


@contextmanager
def connected() -> Iterator[Any]:
    import duckdb

    with duckdb.connect(
        config={"autoinstall_known_extensions": False, "enable_external_file_cache": False}
    ) as connection:
        connection.execute("SET TimeZone = 'UTC'")
        yield connection


def matching(spans: Any, run: str, condition: str) -> Any:
    """Makes the `spans` view of a DuckDB relation, and returns its rows that meet the condition."""
    import duckdb

    view = spans.select(duckdb.ConstantExpression(run).alias("run"), duckdb.StarExpression())
    return view.query("spans", "FROM spans").filter(duckdb.SQLExpression(condition))


def check_condition(run: str, selection: Selection) -> None:
    """Refuses a malformed condition without reading any span."""
    if selection.where is not None:
        with connected() as connection, _explaining(selection):
            matching(connection.from_arrow(SCHEMA.empty_table()), run, selection.where).fetchall()


@contextmanager
def _explaining(selection: Selection) -> Iterator[None]:
    import duckdb

    try:
        yield
    except (duckdb.Error, OSError) as error:  # Arrow's reader reports a failed query as an OSError.
        fix = "give one condition on the `spans` view, as in resource['service.version'] = '2.0'"
        raise OtelreplayError(first_line(error), place=f"--{selection.side}-where", fix=fix) from error


class MatchingSpans:
    """The spans for which a condition holds. It keeps one hash for each trial or trace that has any."""

    def __init__(self, source: Source, selection: Selection) -> None:
        import numpy as np

        self._source, self._selection = source, selection
        self._keys = np.concatenate([np.zeros(0, np.uint64), *(keys for keys, _, _ in self._batches())])
        self._keys.sort()

    def _batches(self) -> Iterator[tuple[Any, Any, Any]]:
        """Yields a batch's distinct hashes, each span's place among them, and each span's start."""
        with connected() as connection, _explaining(self._selection):
            spans = connection.sql(f"FROM {spans_of(connection, self._source.snapshot, 0)}")
            found = matching(spans, self._source.run.name, self._selection.where or "")
            for batch in found.select("coalesce(trial_id, trace_id), start_time").to_arrow_reader(
                _BATCH_ROWS
            ):
                coded = batch[0].dictionary_encode()
                times = batch[1].cast("timestamp[ns]").cast("int64").to_numpy()
                yield _hashes(coded.dictionary.to_pylist()), coded.indices.to_numpy(), times

    @cached_property
    def _timed(self) -> tuple[Any, Any]:
        """Each span's hash and start, sorted. Only a trace that holds several trials needs them."""
        import numpy as np

        batches = [(keys[places], times) for keys, places, times in self._batches()]
        keys = np.concatenate([np.zeros(0, np.uint64), *(own for own, _ in batches)])
        times = np.concatenate([np.zeros(0, np.int64), *(own for _, own in batches)])
        order = np.lexsort((times, keys))
        return keys[order], times[order]

    def has_any(self, trial_ids: Sequence[str]) -> Any:
        """For each id, whether the trial or the trace with that id has a matching span."""
        keys = _hashes(trial_ids)
        return self._keys.searchsorted(keys, "left") < self._keys.searchsorted(keys, "right")

    def has_during(self, trace_ids: Iterable[str], start_ns: int, end_ns: int) -> bool:
        """For a trial that is only a part of its traces, whether a matching span began while it ran."""
        trace_ids = list(trace_ids)
        for key in _hashes(trace_ids)[self.has_any(trace_ids)]:
            keys, times = self._timed
            times = times[keys.searchsorted(key, "left") : keys.searchsorted(key, "right")]
            # DuckDB gives microseconds.
            if times.searchsorted(start_ns - start_ns % 1000, "left") < times.searchsorted(end_ns, "right"):
                return True
        return False

    def has_trial(self, ids: list[str], trace_ids: set[str], start_ns: int, end_ns: int) -> bool:
        """`ids` are those of the trial and its turns."""
        return bool(self.has_any(ids).any()) or self.has_during(trace_ids - {*ids}, start_ns, end_ns)


def _hashes(keys: Sequence[str]) -> Any:
    import numpy as np

    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, keys)), np.uint64, len(keys))


def selected(side: Side, source: Source, selection: Selection) -> Side:
    """The side with only the selected trials."""
    if selection in WHOLE:
        return side
    digests = [it for it in side.digests if not selection.split_at or selection.is_in_time(it.info.start_ns)]
    if selection.where is not None:
        spans, kept = MatchingSpans(source, selection), []
        for digest in digests:
            info = digest.info
            ids = [info.id, *(turn.id for turn in info.turns)]
            traces = {info.trace_id, *(turn.trace_id for turn in info.turns)}
            if spans.has_trial(ids, traces, info.start_ns, info.end_ns):
                kept.append(digest)
        digests = kept
    if side.digests and not digests:
        raise nothing_selected(source.name, selection)
    return replace(side, name=selection.name_of(side.name), digests=digests)


def nothing_selected(source: str, selection: Selection) -> OtelreplayError:
    fix = "`otelreplay sql` shows the times and the values that its spans have"
    return OtelreplayError(f"no trial is in '{selection.name_of(source)}'", fix=fix)
