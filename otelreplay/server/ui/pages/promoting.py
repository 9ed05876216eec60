"""Saves a run as a baseline, after showing what would change."""

from threading import Lock

from starlette.responses import Response

from otelreplay.baselines.folders import all_baselines, baseline_named, baselines_folder
from otelreplay.content.values import digest
from otelreplay.reports.html import comparison_body
from otelreplay.runner.baselines import CassetteChange, plan_change
from otelreplay.runner.sources import open_source
from otelreplay.server.ui.folders import inside
from otelreplay.server.ui.site import PageError, Visit, go_to

_writing = Lock()


def _plan(visit: Visit) -> tuple[CassetteChange, str]:
    """Returns the planned change, and a key that changes if the run or the baseline does."""
    baseline = baseline_named(visit["name"])
    inside(baselines_folder(), baseline.name)
    files = [inside(baselines_folder(), f"{baseline.name}/{path.name}") for path in baseline.files()]
    with open_source(f"run:{visit.run(visit['run']).name}", visit.settings) as source:
        change = plan_change(baseline, source, visit.settings)
        spans = sorted(source.snapshot.finished_keys())  # flushing a journal does not change these
    return change, digest([spans, [[path.name, path.stat().st_mtime_ns] for path in files]]).hex()


def preview(visit: Visit) -> Response:
    visit.run(visit["run"])
    change, key = _plan(visit) if visit["name"] else (None, "")
    difference = change and change.difference
    body = comparison_body(difference) if difference and difference.verdict != "pass" else ""
    return visit.show("promote.html", change=change, key=key, body=body, baselines=all_baselines())


def save(visit: Visit) -> Response:
    with _writing:
        change, key = _plan(visit)
        if key != visit["key"]:
            raise PageError(409, "the run or the baseline changed since the preview; go back, and reload it")
        change.apply()
    return go_to("/", saved=change.baseline.name)
