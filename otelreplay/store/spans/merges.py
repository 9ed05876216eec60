"""Swaps some of a run's Parquet files for others, in one step for every reader.

    merges/ID/NAME.new      a merged file, before it moves to spans/
    merges/ID/merge.json    the names that go and those that come; writing it is the commit
    retired/NAME.old        a file that went, kept a while for those who are reading it

A file only moves forward, from `.new` through spans/ to `.old`, so a reader that looks in that order
finds it. Whoever sees a committed merge finishes its moves, so a kill leaves nothing to undo.
"""

import os
import shutil
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.store.files import listing, sync_folder, whole_file
from otelreplay.store.root import FORMAT, Run, check_format
from otelreplay.store.spans import written

GRACE_SECONDS = 3600.0  # how long a read may take beside a compaction
RECORD = "merge.json"


class Merge(msgspec.Struct):
    id: str
    removed: list[str]
    added: list[str]
    format: int = FORMAT

    def staged(self, name: str) -> str:
        """Where in the run an added file waits."""
        return f"merges/{self.id}/{Path(name).stem}.new"


def decode(data: bytes, place: Path | str) -> Merge:
    try:
        merge = msgspec.json.decode(data, type=Merge)
    except ValueError as error:
        raise OtelreplayError(f"{place}: damaged ({first_line(error)}); restore the file") from error
    check_format(merge.format, place)
    return merge


def applied(names: Iterable[str], merges: Sequence[Merge]) -> tuple[list[str], set[str]]:
    """The names that count, and those that went. List `names` first, and the merges after."""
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
        if lost and all((run.path / "merges" / merge.id).exists() for merge in merges):  # not replaced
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
    """A name that outlasts a compaction, for readers that open the file later and by themselves.

    It is a link where the file will be retired to, so the file takes its place.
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
            path.replace(_retired(run.path, path))


def sweep(run: Run) -> None:
    """Finish what was committed, and delete what nobody reads any more. Only while no merge is under way."""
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
            is_spent = not path.exists() if path.is_symlink() else _is_old(path)
            if is_spent and path.stem not in needed:
                path.unlink()


def _is_old(path: Path) -> bool:
    return os.stat(path).st_ctime <= time.time() - GRACE_SECONDS  # a move sets it too


def _retired(run: Path, path: Path) -> Path:
    return run / "retired" / f"{path.stem}.old"


def committed(run: Run) -> list[Merge]:
    merges = []
    for name in listing(run.path / "merges"):
        path = run.path / "merges" / name / RECORD
        with suppress(FileNotFoundError, NotADirectoryError):
            merges.append(decode(path.read_bytes(), path))
    return merges


def _move(run: Run, merges: Sequence[Merge], listed: set[str]) -> None:
    for merge in merges:
        for name in set(merge.added) - listed:
            with suppress(FileNotFoundError):
                (run.path / merge.staged(name)).replace(run.path / "spans" / name)
    retire(run, [name for merge in merges for name in merge.removed if name in listed])
