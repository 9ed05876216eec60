"""Detects the losses that no writer could note: missing files, and missing pages of an export."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from otelreplay.model.errors import OtelreplayError
from otelreplay.store import journal
from otelreplay.store.files import listing
from otelreplay.store.root import Run
from otelreplay.store.spans import merges, pages, written


def detect(run: Run, lost_files: Callable[[Run], list[str]]) -> list[str]:
    """Describes the run's losses. `lost_files` names the Parquet files that its backend has lost."""
    lost = []
    with suppress(OtelreplayError):  # reading the run's spans hits the same damage, and reports it
        lost = lost_files(run)
    return [*pages.losses(run), *([_described(lost)] if lost else [])]


def lost_local_files(run: Run) -> list[str]:
    recorded = {f"{stem}.parquet" for stem in listing(run.path / written.FOLDER)}
    unflushed = {f"{Path(name).stem}.parquet" for name in listing(run.path / journal.SPANS)}
    listed = set(listing(run.path / "spans"))
    committed = merges.committed(run)
    merged = {name for merge in committed for name in merge.added}
    expected, _ = merges.applied(recorded, committed)
    absent = [name for name in expected if name not in listed and name not in unflushed]
    # If a file's marker has disappeared too, the run was replaced or compacted meanwhile.
    return [
        name
        for name in absent
        if merges.is_lost(run, name) and (name in merged or (run.path / written.key_of(name)).exists())
    ]


def _described(lost: list[str]) -> str:
    files = f"spans/{lost[0]}" + (f" and {len(lost) - 1} more are" if lost[1:] else " is")
    return f"{files} missing; restore what is missing, or delete the run and record or ingest it again"
