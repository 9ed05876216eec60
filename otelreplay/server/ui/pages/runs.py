"""The home page, which reads no span's content, and the stamp that pages poll to know when to refresh."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow.compute as pc
from starlette.responses import PlainTextResponse, Response

from otelreplay.baselines.folders import all_baselines
from otelreplay.branches.branch_records import read_branch
from otelreplay.model.errors import OtelreplayError
from otelreplay.server.ui.catalog import Catalog
from otelreplay.server.ui.pages.comparisons import summaries
from otelreplay.server.ui.site import Visit
from otelreplay.server.ui.trial_index import MOST_SPANS
from otelreplay.store.root import Run
from otelreplay.store.spans import parquet
from otelreplay.store.spans.snapshot import Snapshot
from otelreplay.store.sql.activity import last_file_begun_ns, newest_comparisons, stamp

_RUNS_PER_PAGE, _COMPARISONS = 25, 5


def changes(visit: Visit) -> Response:
    return PlainTextResponse(stamp(visit.store_root))


@lru_cache(maxsize=65536)
def _footer(path: Path) -> tuple[int, int]:
    """Returns the number of rows, and when the latest span began."""
    with parquet.opened(path) as file:
        column = next(at for at, it in enumerate(file.schema) if it.path == "start_time")
        groups = (file.metadata.row_group(at).column(column).statistics for at in range(file.num_row_groups))
        return int(file.metadata.num_rows), max((times.max_raw for times in groups if times), default=0)


def _listing(run: Run) -> dict[str, Any]:
    """Finds the time by which a run is listed. A file's own time would not do, because a flush changes it."""
    begun_ns = last_file_begun_ns(run)
    row = {"run": run, "begun_ns": begun_ns, "latest_ns": begun_ns, "snapshot": None, "faults": []}
    if run.store_root.is_remote:  # reading the spans' times would fetch every run
        return row
    try:
        snapshot = Snapshot.of(run)
        times = [_footer(path)[1] for path in snapshot.files]
        times += [pc.max(batch["start_time"]).value for batch in snapshot.journals]
    except (OtelreplayError, OSError) as error:  # one damaged run must not hide the others
        return row | {"faults": [str(error)]}
    return row | {"snapshot": snapshot, "latest_ns": max(times, default=begun_ns)}


def _spans(snapshot: Snapshot) -> int:
    """A flush drops resent spans, so the footers are enough for a large run that has no journal."""
    rows = sum(_footer(path)[0] for path in snapshot.files)
    if snapshot.journals or rows <= MOST_SPANS:
        return int(Catalog(snapshot.run, snapshot).counts()["spans"].sum())
    return rows


def _row(listing: dict[str, Any]) -> dict[str, Any]:
    run = listing["run"]
    faults = [*run.notes("loss"), *(f"the code {failure}" for failure in run.notes("failure"))]
    faults += listing["faults"]
    row = listing | {"name": run.name, "commits": run.notes("commit"), "spans": None, "branch": None}
    if listing["snapshot"]:
        try:
            row["branch"] = read_branch(run)
            row["spans"] = _spans(listing["snapshot"])
        except (OtelreplayError, OSError) as error:
            faults.append(str(error))
    return row | {"faults": faults}


def home(visit: Visit) -> Response:
    now = stamp(visit.store_root)
    runs = [_listing(run) for run in visit.store_root.runs()]
    runs.sort(key=lambda run: (run["latest_ns"], run["begun_ns"]), reverse=True)
    paging = visit.paging(len(runs), _RUNS_PER_PAGE)
    return visit.show(
        "home.html",
        stamp=now,
        paging=paging,
        runs=[_row(listing) for listing in runs[paging.part]],
        baselines=all_baselines(),
        comparisons=summaries(visit.store_root, newest_comparisons(visit.store_root)[:_COMPARISONS]),
    )
