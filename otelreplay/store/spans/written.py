"""Marks each Parquet file that was written to a run, so that a lost one is noticed.

The marker of spans/NAME.parquet is the empty file written/NAME.

A marker is created after its file is in place, and is read before the files are listed. So a kill or a
concurrent writer can only leave a file without a marker, which is not checked, as in older stores. A single
list file would not work, since writers share no lock. Until `update` has run, a merge's own record accounts
for its files.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from otelreplay.store.root import ADDRESS

FOLDER = "written"


def add(path: Path) -> None:
    """Marks a file that is now in a run's spans/. A spool's markers are kept in the bucket instead."""
    run = path.parent.parent
    if path.parent.name == "spans" and not (run.parent.parent / ADDRESS).exists():
        with suppress(OSError):  # the spans are safe even without the marker
            (run / FOLDER).mkdir(exist_ok=True)
            (run / key_of(path.name)).touch()


def update(run: Path, added: Iterable[str], removed: set[str]) -> None:
    """Updates the markers after merges were committed."""
    for name in set(added) - removed:
        add(run / "spans" / name)
    for name in removed:
        (run / key_of(name)).unlink(missing_ok=True)


def key_of(name: str) -> str:
    """The path of a file's marker within the run."""
    return f"{FOLDER}/{name.removesuffix('.parquet')}"
