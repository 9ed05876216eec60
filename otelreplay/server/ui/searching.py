"""Searches traces. It scans the stored text first, so that steps are derived only for traces that match."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path

import msgspec
import polars as pl
import pyarrow as pa

from otelreplay.model.step import Trial, TrialInfo
from otelreplay.store.spans import parquet
from otelreplay.store.spans.snapshot import Snapshot

_EXACT = ("tool", "user", "session")
FIELDS = ("text", *_EXACT)
_TEXTS = ["trace_id", "span_id", "name", "status_message", "events"]
_MAPS = ["attributes", "resource"]
_LONGEST = 200  # characters of the search text; a much longer pattern is too large to compile
_RECORDS_AT_ONCE = 10_000


def _pattern(text: str) -> str:
    """Builds a pattern that matches the text in any letter case and spacing, and at any depth of JSON
    escaping.
    """
    words = ("".join(map(_spellings, word)) for word in text[:_LONGEST].split())
    return "(?i)" + r"(?:\s|\\+[nrt])*".join(words)


def _spellings(letter: str) -> str:
    if letter.isascii() and letter.isalnum():
        return letter
    escapes = {json.dumps(it)[1:-1] for it in (letter, letter.lower(), letter.upper()) if not it.isascii()}
    coded = [it.replace("\\", r"\\+") for it in sorted(escapes or {f"\\u{ord(letter):04x}"})]
    return "(?:{})".format("|".join([rf"\\*\x{{{ord(letter):x}}}", *coded]))


def _in_rows(rows: pa.RecordBatch, pattern: str) -> pl.Series:
    values = {name: pa.ListArray.from_arrays(rows[name].offsets, rows[name].items) for name in _MAPS}
    frame = pl.DataFrame(pa.table({name: rows[name] for name in _TEXTS} | values))
    in_maps = pl.col(_MAPS).list.eval(pl.element().str.contains(pattern)).list.any()
    found = frame.select(pl.any_horizontal(pl.col(_TEXTS).str.contains(pattern), in_maps))
    return frame["trace_id"].filter(found.to_series()).unique()


def _joined(parts: list[pl.Series]) -> pl.Series:
    return pl.concat([pl.Series(dtype=pl.String), *parts])


# A file never changes, so the next page of a search, or a run that has grown, costs little.
@lru_cache(maxsize=4096)
def _in_file(path: Path, pattern: str) -> pl.Series:
    return _joined([_in_rows(rows, pattern) for rows in parquet.read_batches(path, _TEXTS + _MAPS)])


def _in_logs(snapshot: Snapshot, pattern: str) -> Iterator[pl.Series]:
    records = snapshot.logs.unjoined(())
    while some := list(islice(records, _RECORDS_AT_ONCE)):
        texts = pl.Series([msgspec.json.encode([it.body, it.attributes]).decode() for it in some])
        yield pl.Series([it.trace_id for it in some], dtype=pl.String).filter(texts.str.contains(pattern))


def holding(snapshot: Snapshot, text: str) -> pl.Series:
    """Returns the ids of the traces that have this text in a span or a log record."""
    pattern = _pattern(text)
    parts = [_in_file(path, pattern) for path in snapshot.files]
    parts += [_in_rows(rows, pattern) for rows in snapshot.journals]
    return _joined([*parts, *_in_logs(snapshot, pattern)])


def named(snapshot: Snapshot, infos: list[TrialInfo], text: str) -> pl.Series:
    """Returns the ids of the traces whose case's name has this text.

    A name that was made from a long input ends in a hash, which no span holds. If the run's trials are not
    known, the rest of such a name is searched for.
    """
    if not infos and (shortened := re.fullmatch(r"(?s)(.+) #[0-9a-f]{8}", text)):
        return holding(snapshot, shortened[1])
    names = pl.Series([info.case_name.encode(errors="replace").decode() for info in infos], dtype=pl.String)
    ids = pl.Series([info.trace_id for info in infos], dtype=pl.String)
    return ids.filter(names.str.contains(_pattern(text)))


def needs_steps(search: dict[str, str]) -> bool:
    return any(name in search for name in _EXACT)


def fits(trials: list[Trial], search: dict[str, str]) -> bool:
    """Matches the tool, user and session on steps, because producers name these attributes differently."""
    steps = [step for trial in trials for step in trial.steps]
    found: dict[str, set[str | None]] = {
        "tool": {step.name.casefold() for step in steps if step.kind == "tool"},
        "user": {step.user_id for step in steps},
        "session": {step.session_id for step in steps},
    }
    wanted = {name: text.casefold() if name == "tool" else text for name, text in search.items()}
    return all(wanted[name] in found[name] for name in _EXACT if name in wanted)
