"""Replaces some of a run's Parquet files with others, atomically for every reader.

    merges/ID/NAME.new      a merged file, before it moves to spans/
    merges/ID/merge.json    the names of the removed and the added files; writing it is the commit
    retired/NAME.old        a removed file, kept for a while because readers may still need it

A file only moves forward, from `.new` through spans/ to `.old`, so a reader that looks in that order
finds it. Any process that sees a committed merge finishes its moves, so a kill needs no rollback.
"""

import os
import shutil
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from otelreplay.store.files import listing, move, sync_folder, whole_file
from otelreplay.store.merge_record import Merge, decode_merge
from otelreplay.store.root import Run
from otelreplay.store.spans import written

GRACE_SECONDS = 3600.0  # how long removed files are kept for reads that are in progress
RECORD = "merge.json"


def applied(names: Iterable[str], merges: Sequence[Merge]) -> tuple[list[str], set[str]]:
    """Returns the current names after the merges, and the removed ones. List `names` before the merges."""
    removed = {name for merge in merges for name in merge.removed}
    return sorted({*names, *(name for merge in merges for name in merge.added)} - removed), removed


def current(run: Run) -> tuple[list[Path], set[str]]:
    """The run's Parquet files, and the names of those that were merged away."""
    folder = run.path / "spans"
    listed = {name for name in listing(folder) if name.endswith(".parquet")}
    merges = committed(run)
    names, removed = applied(listed, merges)
    if listed != set(names):
        with suppress(OSError):  # a store may be read-only
            _move(run, merges, listed)
        lost = {name for name in set(names) - listed if is_lost(run, name)}
        # If the merges are gone, the run was replaced and nothing is lost.
        if lost and all((run.path / "merges" / merge.id).exists() for merge in merges):
            names = [name for name in names if name not in lost]  # `Run.notes` reports them
    return [folder / name if name in listed else locate(folder / name) for name in names], removed


def locate(path: Path) -> Path:
    """Where a file of spans is now."""
    if path.exists():
        return path
    run = path.parents[2 if path.suffix == ".new" else 1]
    return next((place for place in _places(run, path) if place.exists()), path)


def is_lost(run: Run, name: str) -> bool:
    return not any(place.exists() for place in _places(run.path, Path(name)))


def _places(run: Path, path: Path) -> list[Path]:
    staged = [run / "merges" / merge / f"{path.stem}.new" for merge in listing(run / "merges")]
    return [*staged, run / "spans" / f"{path.stem}.parquet", _retired(run, path)]


def lasting(run: Run, path: Path) -> Path:
    """A path that stays valid after a compaction, for readers that open the file later by themselves.

    It is a symbolic link at the file's path in retired/, so retiring the file overwrites the link.
    """
    link = _retired(run.path, path)
    if path.suffix == ".parquet":
        with suppress(OSError):
            link.parent.mkdir(exist_ok=True)
            link.symlink_to(Path("..", "spans", path.name))
    return link if link.exists() else locate(path)


def commit(run: Run, merge: Merge) -> None:
    folder = run.path / "merges" / merge.id
    sync_folder(folder)
    with whole_file(folder / RECORD) as scratch:
        scratch.write_bytes(msgspec.json.encode(merge))
    for changed in (folder, folder.parent, run.path):
        sync_folder(changed)
    _move(run, [merge], set(listing(run.path / "spans")))
    written.update(run.path, merge.added, set(merge.removed))


def retire(run: Run, names: Iterable[str]) -> None:
    for name in names:
        path = run.path / "spans" / name
        with suppress(FileNotFoundError):
            (run.path / "retired").mkdir(exist_ok=True)
            if sys.platform == "win32":  # its ctime is the time of creation, so `_is_old` reads this one
                os.utime(path)
            move(path, _retired(run.path, path))


def sweep(run: Run) -> None:
    """Finishes the committed merges, and deletes expired files. No merge may be in progress."""
    merges = committed(run)
    _move(run, merges, set(listing(run.path / "spans")))
    written.update(run.path, *applied((), merges))
    for name in listing(run.path / "merges"):
        record = run.path / "merges" / name / RECORD
        if not record.exists() or _is_old(record):
            shutil.rmtree(record.parent, ignore_errors=True)
    sweep_retired(run)


def sweep_retired(run: Run) -> None:
    needed = {Path(name).stem for merge in committed(run) for name in merge.removed}
    for path in [run.path / "retired" / name for name in listing(run.path / "retired")]:
        with suppress(OSError):
            is_expired = not path.exists() if path.is_symlink() else _is_old(path)
            if is_expired and path.stem not in needed:
                path.unlink()


def _is_old(path: Path) -> bool:
    changed = path.stat().st_mtime if sys.platform == "win32" else path.stat().st_ctime  # a rename counts too
    return changed <= time.time() - GRACE_SECONDS


def _retired(run: Path, path: Path) -> Path:
    return run / "retired" / f"{path.stem}.old"


def committed(run: Run) -> list[Merge]:
    merges = []
    for name in listing(run.path / "merges"):
        path = run.path / "merges" / name / RECORD
        with suppress(FileNotFoundError, NotADirectoryError):
            merges.append(decode_merge(path.read_bytes(), path))
    return merges


def _move(run: Run, merges: Sequence[Merge], listed: set[str]) -> None:
    for merge in merges:
        for name in set(merge.added) - listed:
            with suppress(FileNotFoundError):
                (run.path / merge.staged(name)).replace(run.path / "spans" / name)
    retire(run, [name for merge in merges for name in merge.removed if name in listed])
