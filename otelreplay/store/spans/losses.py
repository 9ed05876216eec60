"""The losses that no writer could note, since they show only in what a run holds now."""

from contextlib import suppress
from pathlib import Path

from otelreplay.model.errors import OtelreplayError
from otelreplay.store import journal
from otelreplay.store.files import listing
from otelreplay.store.root import Run
from otelreplay.store.s3 import spool
from otelreplay.store.spans import merges, pages, written


def found_in(run: Run) -> list[str]:
    """In an s3:// store, as of the last time that the run was read."""
    lost = []
    with suppress(OtelreplayError):  # reading the run's spans meets the same damage, and names it
        lost = spool.SyncState.of(run).lost if run.store_root.remote else _lost_files(run)
    return [*pages.losses(run), *([_described(lost)] if lost else [])]


def _lost_files(run: Run) -> list[str]:
    recorded = {f"{stem}.parquet" for stem in listing(run.path / written.FOLDER)}
    unfolded = {f"{Path(name).stem}.parquet" for name in listing(run.path / journal.SPANS)}
    listed = set(listing(run.path / "spans"))
    committed = merges.committed(run)
    merged = {name for merge in committed for name in merge.added}
    expected, _ = merges.applied(recorded, committed)
    absent = [name for name in expected if name not in listed and name not in unfolded]
    # A record that has gone meanwhile was of a run that has been replaced or compacted.
    return [
        name
        for name in absent
        if merges.is_lost(run, name) and (name in merged or (run.path / written.key_of(name)).exists())
    ]


def _described(lost: list[str]) -> str:
    files = f"spans/{lost[0]}" + (f" and {len(lost) - 1} more are" if lost[1:] else " is")
    return f"{files} missing; restore what is missing, or delete the run and record or ingest it again"
