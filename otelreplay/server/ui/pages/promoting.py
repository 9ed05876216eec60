"""Saves a run as a baseline, after showing what would change."""

from pathlib import Path
from threading import Lock

from starlette.responses import Response

from otelreplay.baselines.folders import Baseline, all_baselines, baseline_named, baselines_folder
from otelreplay.content.values import digest
from otelreplay.model.errors import OtelreplayError
from otelreplay.reports.html import comparison_body
from otelreplay.runner.baselines import CassetteChange, FlawedRecording, plan_change
from otelreplay.runner.sources import open_source
from otelreplay.server.ui.evidence import TraceLinks
from otelreplay.server.ui.folders import explained, inside
from otelreplay.server.ui.site import PageError, Visit, go_to

_writing = Lock()
# The key of each baseline's last save, and its files afterwards. A double click sends that key again.
_last_saved: dict[Path, tuple[str, dict[str, int]]] = {}


def _baseline(visit: Visit) -> Baseline:
    baseline = baseline_named(visit["name"].strip())
    inside(baselines_folder(), baseline.name)
    return baseline


def _file_times(baseline: Baseline) -> dict[str, int]:
    files = [inside(baselines_folder(), f"{baseline.name}/{path.name}") for path in baseline.files()]
    return {path.name: path.stat().st_mtime_ns for path in files}


def _plan(visit: Visit) -> tuple[CassetteChange, str]:
    """Returns the planned change, and a key that changes if the name, the run or the baseline does."""
    baseline = _baseline(visit)
    times = _file_times(baseline)
    with open_source(f"run:{visit.run(visit['run']).name}", visit.settings) as source:
        try:
            change = plan_change(baseline, source, visit.settings)
        except FlawedRecording as error:  # its fix names --force, which the page does not have
            raise PageError(400, f"{error.fault}; record the run again, or promote another") from error
        spans = sorted(source.snapshot.finished_keys())  # flushing a journal does not change these
    written = [[cassette.case, len(cassette.calls)] for cassette in (*change.new, *change.changed)]
    return change, digest([baseline.name, source.name, spans, times, written, change.removed]).hex()


def _page(
    visit: Visit, status: int = 200, refusal: str = "", change: CassetteChange | None = None, key: str = ""
) -> Response:
    difference = change.difference if change else None
    links = TraceLinks({"baseline": f"baseline:{visit['name']}", "candidate": f"run:{visit['run']}"})
    body = comparison_body(difference, trace_url=links) if difference and difference.verdict != "pass" else ""
    return visit.show(
        "promote.html",
        status,
        refusal=refusal,
        change=change,
        key=key,
        replaces=bool(change and change.baseline.exists()),
        body=body,
        baselines=all_baselines(),
    )


def preview(visit: Visit) -> Response:
    visit.run(visit["run"])
    if not visit["name"]:
        return _page(visit)
    try:
        change, key = _plan(visit)
    except (OtelreplayError, OSError) as error:
        return _page(visit, *explained(error))
    return _page(visit, change=change, key=key)


def save(visit: Visit) -> Response:
    try:
        with _writing:
            baseline = _baseline(visit)
            if _last_saved.get(baseline.path) != (visit["key"], _file_times(baseline)):
                change, key = _plan(visit)
                if key != visit["key"]:
                    refusal = "Not saved: the name, the run or the baseline changed. This is a new preview."
                    return _page(visit, 409, refusal, change, key)
                change.apply()
                _last_saved[baseline.path] = key, _file_times(baseline)
    except (OtelreplayError, OSError) as error:
        return _page(visit, *explained(error))
    return go_to("/", saved=baseline.name)
