"""`otelreplay baseline` saves, lists and verifies baselines."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from otelreplay.cli.arguments import SOURCE, Parser, add_case_flag
from otelreplay.cli.output import emit, say
from otelreplay.model.errors import OtelreplayError

if TYPE_CHECKING:
    from pathlib import Path

    from rich.text import Text

    from otelreplay.baselines.folders import Baseline
    from otelreplay.runner.baselines import CassetteChange

_NONE_YET = "`otelreplay baseline set NAME RUN` makes one"


def add(root: Parser) -> None:
    root.group("baseline", "keep runs as text for git: set, list, verify", _add_actions)


def _add_actions(group: Parser) -> None:
    save = group.command("set", _set, "save a source as a baseline, showing what changes")
    save.add_argument("name", metavar="NAME", help="the name of the baseline's folder in baselines/")
    save.add_argument("source", metavar="SOURCE", help=SOURCE)
    add_case_flag(save, "accept only the cases whose names match GLOB")
    save.add_argument("--force", action="store_true", help="accept a failed or incomplete recording")
    group.command("list", _list, "list the baselines")
    verify = group.command("verify", _verify, "check each cassette's hash chain")
    verify.add_argument("name", nargs="?", metavar="NAME", help="the baseline to check; default: all")


def _set(arguments: Namespace) -> int:
    from otelreplay.baselines.folders import baseline_named
    from otelreplay.runner.baselines import plan_change
    from otelreplay.runner.sources import open_source
    from otelreplay.settings import load_settings
    from otelreplay.store.opening import open_store
    from otelreplay.store.sql.history import save_comparison

    settings, baseline = load_settings(store=arguments.store), baseline_named(arguments.name)
    # If a run has the same name as the baseline being set, SOURCE means that run.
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
    emit(arguments.format, data, lambda width: _difference_text(change, cases, width))
    change.apply(lambda warning: say(f"Warning: {warning}"))
    counts = ", ".join(f"{len(names)} {state}" for state, names in cases.items() if names)
    say(f"Baseline '{baseline.name}' in {baseline.path}: {counts}.")
    return 0


def _difference_text(change: CassetteChange, cases: dict[str, list[str]], width: int) -> Iterator[Text]:
    from otelreplay.reports.comparison import comparison_text
    from otelreplay.reports.terminal import line

    if change.difference and change.difference.verdict != "pass":
        yield from comparison_text(change.difference, width)
        yield line()
    for state, style in (("new", "green"), ("changed", "yellow"), ("removed", "red")):
        for case in cases[state]:
            yield line((state.ljust(9), style), case)
            yield from (line(" " * 11, reason) for reason in change.reasons.get(case, ()))


def _list(arguments: Namespace) -> int:
    from otelreplay.baselines.folders import all_baselines, baselines_folder
    from otelreplay.reports.terminal import table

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


def _verify(arguments: Namespace) -> int:
    from otelreplay.baselines.folders import all_baselines, baselines_folder, existing_baseline
    from otelreplay.reports.figures import counted
    from otelreplay.reports.terminal import line

    baselines = [existing_baseline(arguments.name)] if arguments.name else all_baselines()
    if not baselines:
        raise OtelreplayError(f"no baselines in {baselines_folder()}", fix=_NONE_YET)
    rows = [
        {"baseline": baseline.name, "path": str(path), "fault": fault}
        for baseline in baselines
        for path, fault in _verify_files(baseline)
    ]
    faults = [row["fault"] for row in rows if row["fault"]]
    files, cassettes = counted(len(rows), "file"), counted(len(rows), "cassette")
    summary = (
        f"{len(faults)} of {files} failed the check." if faults else f"{cassettes} checked; all are intact."
    )
    emit(arguments.format, rows, lambda _: [*(line((fault, "red")) for fault in faults), line(summary)])
    return int(bool(faults))


def _verify_files(baseline: Baseline) -> Iterator[tuple[Path, str | None]]:
    from otelreplay.baselines.case_list import CASE_LIST, case_line

    listed = None
    try:
        listed = baseline.listed()
        yield from baseline.gaps()
    except OtelreplayError as error:
        yield baseline.case_list, str(error)
    for path in baseline.files():
        try:
            case, fault = baseline.read(path).case, None
            if listed is not None and case not in listed:  # nobody would notice if it were deleted
                fault = f"{path}: not in {CASE_LIST}; add the line {case_line(case)}, or delete the cassette"
        except OtelreplayError as error:
            fault = str(error)
        yield path, fault
