"""The home page, which reads only Parquet footers, and the stamp that pages poll to know when to refresh."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from starlette.responses import PlainTextResponse, Response

from otelreplay.baselines.folders import all_baselines
from otelreplay.branches.branch_records import read_branch
from otelreplay.model.errors import OtelreplayError
from otelreplay.server.ui.pages.comparisons import summaries
from otelreplay.server.ui.site import Visit
from otelreplay.store.root import Run
from otelreplay.store.spans import parquet
from otelreplay.store.spans.snapshot import Snapshot
from otelreplay.store.sql.activity import last_written_ns, newest_comparisons, stamp

_RUNS_PER_PAGE, _COMPARISONS = 25, 5


def changes(visit: Visit) -> Response:
    return PlainTextResponse(stamp(visit.store_root))


@lru_cache(maxsize=65536)
def _rows(path: Path) -> int:
    with parquet.opened(path) as file:
        return int(file.metadata.num_rows)


def _row(run: Run, changed_ns: int) -> dict[str, Any]:
    row: dict[str, Any] = {"name": run.name, "changed_ns": changed_ns, "spans": None, "branch": None}
    row |= {"commits": run.notes("commit"), "faults": run.notes("loss")}
    row["faults"] += [f"the code {failure}" for failure in run.notes("failure")]
    if run.store_root.is_remote:  # counting would fetch every run on the page
        return row
    try:
        row["branch"] = read_branch(run)
        snapshot = Snapshot.of(run)
        row["spans"] = sum(map(_rows, snapshot.files))
        row["spans"] += sum(batch.num_rows for batch in snapshot.journals)
    except (OtelreplayError, OSError) as error:  # one damaged run must not hide the others
        row["faults"].append(str(error))
    return row


def home(visit: Visit) -> Response:
    now = stamp(visit.store_root)
    runs = [(run, last_written_ns(run)) for run in visit.store_root.runs()]
    runs.sort(key=lambda pair: -pair[1])
    paging = visit.paging(len(runs), _RUNS_PER_PAGE)
    return visit.show(
        "home.html",
        stamp=now,
        paging=paging,
        runs=[_row(*pair) for pair in runs[paging.part]],
        baselines=all_baselines(),
        comparisons=summaries(visit.store_root, newest_comparisons(visit.store_root)[:_COMPARISONS]),
    )
