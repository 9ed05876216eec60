"""`list`, `show`, `sql` and `delete`."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec
import pyarrow as pa
from rich.text import Text

from otelreplay.cli.options import named_or_default, store_of
from otelreplay.cli.output import emit, say
from otelreplay.content.values import to_json
from otelreplay.model.errors import OtelreplayError, did_you_mean
from otelreplay.model.globs import matches
from otelreplay.model.step import Step, Trial
from otelreplay.reports.figures import counted, dollars
from otelreplay.reports.terminal import line, table
from otelreplay.reports.trial import in_tree_order, path_to, step_text, tree_text
from otelreplay.runner.sources import open_source
from otelreplay.settings import load_settings
from otelreplay.store.cache.derived import Derived
from otelreplay.store.cache.step_tables import STEPS
from otelreplay.store.sql import history
from otelreplay.store.sql.views import Views

_TRIALS_SHOWN = 20


def list_runs(arguments: Namespace) -> int:
    rows = _rows(Views(store_of(arguments)).sql("FROM runs ORDER BY start_time DESC NULLS LAST, run"))
    if not rows and arguments.format != "json":
        say("No runs yet; `otelreplay record --run main -- python app.py` makes one.")
        return 0
    cells = [
        (
            row["run"] + " (incomplete)" * bool(row["losses"]),
            f"{row['start_time'].astimezone():%Y-%m-%d %H:%M}" if row["start_time"] else "",
            *(f"{row[name]:,}" for name in ("cases", "trials", "calls", "tokens")),
            dollars(row["cost_usd"]),
        )
        for row in rows
    ]
    headers = ("run", "started", "cases", "trials", "calls", "tokens", "cost")
    emit(arguments.format, rows, lambda width: table(headers, cells, width))
    return 0


def sql(arguments: Namespace) -> int:
    result = Views(store_of(arguments)).sql(arguments.query)
    rows = _rows(result)
    cells = [[to_json(v) if isinstance(v, dict | list) else v for v in row.values()] for row in rows]
    headers = list(rows[0]) if rows else result.column_names
    emit(arguments.format, rows, lambda width: table(headers, cells, width if sys.stdout.isatty() else None))
    return 0


def _rows(result: pa.Table) -> list[dict[str, Any]]:
    """Python's times stop at microseconds, and DuckDB sums integers into decimals."""
    columns: dict[str, list[Any]] = {}
    for name, column in zip(result.column_names, result.columns, strict=True):
        if pa.types.is_timestamp(column.type):
            column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
        values = column.to_pylist(maps_as_pydicts="lossy")
        if pa.types.is_decimal(column.type):
            values = [v if v is None else float(v) if column.type.scale else int(v) for v in values]
        while name in columns:
            name += "_"
        columns[name] = values
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def show_source(arguments: Namespace) -> int:
    with open_source(named_or_default(arguments, "source"), load_settings(store=arguments.store)) as source:
        derived = Derived(source.snapshot)
        if arguments.step:
            step, trial = _find_step(derived, arguments.step.lower(), source.name)
            data = _step_data(step, trial) | {
                "path": [_step_data(part, trial, brief=True) for part in path_to(step, trial)]
            }
            emit(arguments.format, data, lambda _: step_text(step, trial))
            return 0
        ids = _chosen(derived, arguments)
        limit = arguments.limit or (None if arguments.format == "json" else _TRIALS_SHOWN)
        trials = sorted(derived.load(ids[:limit]), key=lambda trial: (trial.info.start_ns, trial.info.id))
    emit(arguments.format, [_trial_data(trial) for trial in trials], lambda width: _trees(trials, width))
    if len(ids) > len(trials):
        say(f"{counted(len(ids) - len(trials), 'more trial')}; narrow with --case, or raise --limit.")
    elif not trials:
        say(
            f"No trial in '{source.name}' matches."
            if derived.infos
            else f"'{source.name}' has no GenAI steps."
        )
    return 0


def _chosen(derived: Derived, arguments: Namespace) -> list[str]:
    infos = sorted(derived.infos, key=lambda info: (info.start_ns, info.id))
    if glob := arguments.case:
        infos = [info for info in infos if matches(info.case_name, glob)]
    for column, wanted in (("user_id", arguments.user), ("session_id", arguments.session)):
        if wanted is not None:
            having = {
                trial
                for trial, value in zip(derived.column("trial"), derived.column(column), strict=True)
                if value == wanted
            }
            infos = [info for info in infos if info.id in having]
    return [info.id for info in infos]


def _find_step(derived: Derived, start: str, source: str) -> tuple[Step, Trial]:
    ids = derived.column("span_id")
    found = [
        (span_id, trial)
        for span_id, trial in zip(ids, derived.column("trial"), strict=True)
        if span_id.startswith(start)
    ]
    if not found:
        hint = did_you_mean(start, [span_id[: len(start)] for span_id in ids[:5000]])
        raise OtelreplayError(
            f"no step '{start}' in '{source}'{hint or f'; `otelreplay show {source}` gives the ids'}"
        )
    if len(found) > 1:
        raise OtelreplayError(f"'{start}' begins {len(found)} steps in '{source}'; give more of the id")
    trial = next(derived.load([found[0][1]]))
    return next(step for step in trial.steps if step.span_id == found[0][0]), trial


def _trees(trials: list[Trial], width: int) -> Iterator[Text]:
    for at, trial in enumerate(trials):
        yield from [Text()] * bool(at) + tree_text(trial, width)


def _trial_data(trial: Trial) -> dict[str, Any]:
    info = trial.info
    steps = [_step_data(step, trial) | {"depth": depth} for step, depth in in_tree_order(trial.steps)]
    return {
        "trial": info.id,
        "case_name": info.case_name,
        "outcome": info.outcome,
        "totals": info.totals,
        "steps": steps,
    }


def _step_data(step: Step, trial: Trial, brief: bool = False) -> dict[str, Any]:
    """The columns of the `steps` view, with content as JSON rather than as text."""
    known = msgspec.structs.asdict(step) | {
        "start_time": datetime.fromtimestamp(step.start_ns / 1e9, UTC),
        "duration_ns": None if step.end_ns is None else step.end_ns - step.start_ns,
        "case_name": trial.info.case_name,
        "trial": trial.info.id,
        "tool_name": step.name if step.kind == "tool" else None,
    }
    return {name: known[name] for name in (("span_id", "kind", "name") if brief else STEPS.names)}


def delete(arguments: Namespace) -> int:
    store_root = store_of(arguments)
    # All are found first, so that one wrong name deletes nothing.
    is_comparison = {name: history.names_comparison(store_root, name) for name in arguments.names}
    runs = [
        store_root.existing_run(name.removeprefix("run:")) for name, yes in is_comparison.items() if not yes
    ]
    comparisons = sorted({history.resolve_id(store_root, name) for name, yes in is_comparison.items() if yes})
    for run in runs:
        run.delete()
    for comparison_id in comparisons:
        history.delete_comparison(store_root, comparison_id)
    deleted = [f"run '{run.name}'" for run in runs] + [f"comparison {name}" for name in comparisons]
    data = {"runs": [run.name for run in runs], "comparisons": comparisons}
    emit(arguments.format, data, lambda _: [line(f"Deleted {what}.") for what in deleted])
    return 0
