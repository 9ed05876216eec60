"""`baseline set`, `list` and `verify`."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rich.text import Text

from otelreplay.baselines.case_list import CASE_LIST, case_line
from otelreplay.baselines.folders import (
    Baseline,
    all_baselines,
    baseline_named,
    baselines_folder,
    existing_baseline,
)
from otelreplay.cli.output import emit, say
from otelreplay.model.errors import OtelreplayError
from otelreplay.reports.comparison import comparison_text
from otelreplay.reports.figures import counted
from otelreplay.reports.terminal import line, table
from otelreplay.runner.baselines import CassetteChange, plan_change
from otelreplay.runner.sources import open_source
from otelreplay.settings import load_settings
from otelreplay.store.opening import open_store
from otelreplay.store.sql.history import save_comparison

_NONE_YET = "`otelreplay baseline set NAME RUN` makes one"


def save(arguments: Namespace) -> int:
    settings, baseline = load_settings(store=arguments.store), baseline_named(arguments.name)
    # A baseline is seldom made from itself, so here a name that is both means the run.
    is_run = any(run.name == arguments.source == baseline.name for run in open_store(settings.store).runs())
    with open_source(f"run:{arguments.source}" if is_run else arguments.source, settings) as source:
        change = plan_change(baseline, source, settings, arguments.case, arguments.force)
    if change.difference:
        save_comparison(open_store(settings.store), change.difference)
    cases = {
        "new": [cassette.case for cassette in change.new],
        "changed": [cassette.case for cassette in change.changed],
        "removed": change.removed,
        "unchanged": change.unchanged,
    }
    data = {"baseline": baseline.name, "path": str(baseline.path), **cases, "difference": change.difference}
    emit(arguments.format, data, lambda width: _difference(change, cases, width))
    change.apply()
    counts = ", ".join(f"{len(names)} {state}" for state, names in cases.items() if names)
    say(f"Baseline '{baseline.name}' in {baseline.path}: {counts}.")
    return 0


def _difference(change: CassetteChange, cases: dict[str, list[str]], width: int) -> Iterator[Text]:
    if change.difference and change.difference.verdict != "pass":
        yield from comparison_text(change.difference, width)
        yield line()
    for state, style in (("new", "green"), ("changed", "yellow"), ("removed", "red")):
        yield from (line((state.ljust(9), style), case) for case in cases[state])


def show(arguments: Namespace) -> int:
    rows = [_row(baseline) for baseline in all_baselines()]
    if not rows and arguments.format != "json":
        say(f"No baselines in {baselines_folder()}; {_NONE_YET}.")
        return 0
    emit(arguments.format, rows, lambda width: table(list(rows[0]), (list(r.values()) for r in rows), width))
    return 0


def _row(baseline: Baseline) -> dict[str, Any]:
    cassettes = list(baseline.cassettes())
    return {
        "baseline": baseline.name,
        "cases": len(cassettes),
        "trials": sum(cassette.trials for cassette in cassettes),
        "calls": sum(len(cassette.calls) for cassette in cassettes),
        "bytes": sum(path.stat().st_size for path in baseline.files()),
    }


def verify(arguments: Namespace) -> int:
    baselines = [existing_baseline(arguments.name)] if arguments.name else all_baselines()
    if not baselines:
        raise OtelreplayError(f"no baselines in {baselines_folder()}; {_NONE_YET}")
    rows = [
        {"baseline": baseline.name, "path": str(path), "fault": fault}
        for baseline in baselines
        for path, fault in _checked(baseline)
    ]
    faults = [row["fault"] for row in rows if row["fault"]]
    failed, whole = counted(len(rows), "file"), counted(len(rows), "cassette")
    summary = f"{len(faults)} of {failed} failed the check." if faults else f"{whole} checked; all are whole."
    emit(arguments.format, rows, lambda _: [*(line((fault, "red")) for fault in faults), line(summary)])
    return int(bool(faults))


def _checked(baseline: Baseline) -> Iterator[tuple[Path, str | None]]:
    listed = None
    try:
        listed = baseline.listed()
        yield from baseline.gaps()
    except OtelreplayError as error:
        yield baseline.case_list, str(error)
    for path in baseline.files():
        try:
            case, fault = baseline.read(path).case, None
            if listed is not None and case not in listed:  # so its deletion would go unseen
                fault = f"{path}: not in {CASE_LIST}; add the line {case_line(case)}, or delete the cassette"
        except OtelreplayError as error:
            fault = str(error)
        yield path, fault
