"""Reads and writes the records that mark a run as a branch or as the default branch.

runs/run=NAME/branch.json       is removed when its run is deleted or recorded again
runs/run=NAME/ranked.json       holds what the latest `rank` found for the run
runs/run=NAME/default.json      marks the run that was switched to; if several exist, the latest wins
"""

from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.model.rewrite import Rewrite
from otelreplay.model.versioned import check_json_version
from otelreplay.store.files import whole_file
from otelreplay.store.opening import open_store
from otelreplay.store.root import Run, StoreRoot

FORMAT = 1
_BRANCH, _DEFAULT = "branch.json", "default.json"
_T = TypeVar("_T")


class Point(Struct, kw_only=True):
    """Identifies one step in a run, a baseline or a trace file."""

    source: str  # the source's name, as reports show it
    is_run: bool  # false for a baseline or a path
    case_name: str
    trace_id: str
    span_id: str
    kind: str
    name: str
    trial: str | None = None  # the trial's id; the first release stored neither this nor `call`
    call: tuple[int, int] | None = None  # (2, 4) for the second of the trial's four steps of this name

    @property
    def label(self) -> str:
        """Tells the step apart from the others of its name."""
        place = f", call {self.call[0]} of {self.call[1]}" if self.call and self.call[1] > 1 else ""
        return f"{self.name}{place} ({self.span_id[:8]})"


class Branch(Struct, kw_only=True):
    format: int
    created: str
    at: Point  # the step of the parent at which the branch was forked
    change: str  # a description of what the fork changed
    rewrites: list[Rewrite] = []  # This includes the ancestors' rewrites, and child branches inherit it.
    comparison: str | None = None  # the id of the comparison with the parent
    stopped: str | None = None  # why the branch did not run to its end
    abandoned: str | None = None  # why the branch was abandoned


class _Default(Struct):
    format: int
    since: str


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def local_store(store: str, what: str) -> StoreRoot:
    store_root = open_store(store)
    if store_root.is_remote:
        raise OtelreplayError(
            f"{what} cannot be kept in a bucket", place=store_root.name, fix="give --store a folder"
        )
    return store_root


def read_record(path: Path, kind: type[_T], newest: int) -> _T | None:
    try:
        data = path.read_bytes()
        check_json_version(data, newest, path)
        return msgspec.json.decode(data, type=kind)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError) as error:
        problem = f"the file is unreadable ({first_line(error)})"
        raise OtelreplayError(problem, place=path, fix="fix or delete the file") from error


def write_record(path: Path, record: Struct) -> None:
    with whole_file(path) as scratch:
        scratch.write_bytes(msgspec.json.encode(record) + b"\n")


def read_branch(run: Run) -> Branch | None:
    return read_record(run.path / _BRANCH, Branch, FORMAT)


def write_branch(run: Run, branch: Branch) -> None:
    write_record(run.path / _BRANCH, branch)


def default_run(store_root: StoreRoot) -> Run | None:
    marks = [(read_record(run.path / _DEFAULT, _Default, FORMAT), run) for run in store_root.local_runs()]
    marked = {run: mark.since for mark, run in marks if mark}
    return max(marked, key=marked.__getitem__, default=None)


def set_default(store_root: StoreRoot, chosen: Run | None) -> None:
    if chosen is not None:
        write_record(chosen.path / _DEFAULT, _Default(FORMAT, now()))
    for run in store_root.local_runs():
        if run != chosen:
            (run.path / _DEFAULT).unlink(missing_ok=True)
