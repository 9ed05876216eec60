"""Remembers which Parquet files a run was given, so that one that is lost is noticed.

    written/NAME    an empty file for spans/NAME.parquet

A record is made after its file is in place, and is read before the files are listed. So a kill or a
writer at work can only leave a file without a record, of which nothing is known, as in older stores.
A list in one file was rejected, since writers share no lock. A merge's own record accounts for its
files until `update` has run.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from otelreplay.store.root import ADDRESS

FOLDER = "written"


def add(path: Path) -> None:
    """Record a file that is now in a run's spans/. For a spool, the records are kept in the bucket."""
    run = path.parent.parent
    if path.parent.name == "spans" and not (run.parent.parent / ADDRESS).exists():
        with suppress(OSError):  # the spans are safe all the same
            (run / FOLDER).mkdir(exist_ok=True)
            (run / key_of(path.name)).touch()


def update(run: Path, added: Iterable[str], removed: set[str]) -> None:
    """After committed merges."""
    for name in set(added) - removed:
        add(run / "spans" / name)
    for name in removed:
        (run / key_of(name)).unlink(missing_ok=True)


def key_of(name: str) -> str:
    """Where in the run a file's record is."""
    return f"{FOLDER}/{name.removesuffix('.parquet')}"
