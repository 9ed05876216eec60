"""The SQL views over a store."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.store.cache.derived import Derived
from otelreplay.store.cache.manifest import span_counts
from otelreplay.store.cache.step_tables import CONTENT, STEPS
from otelreplay.store.root import StoreRoot
from otelreplay.store.spans import merges
from otelreplay.store.spans.columns import SCHEMA
from otelreplay.store.spans.snapshot import Snapshot
from otelreplay.store.sql import history, tables

if TYPE_CHECKING:
    import duckdb

_VIEWS = ("runs", "spans", "steps", "comparisons", "divergences")
_NEEDS_CONTENT = "otelreplay: this query reads content"


class Views:
    def __init__(self, store_root: StoreRoot) -> None:
        self.store_root = store_root

    def snapshots(self, run: str | None = None) -> list[Snapshot]:
        """Snapshots whose files a lazy frame can still open after a compaction."""
        return [
            replace(snapshot, files=[merges.lasting(snapshot.run, path) for path in snapshot.files])
            for snapshot in self._snapshots(run)
        ]

    def _snapshots(self, run: str | None = None) -> list[Snapshot]:
        return [
            Snapshot.of(r)
            for r in (self.store_root.runs() if run is None else [self.store_root.existing_run(run)])
        ]

    def sql(self, query: str) -> pa.Table:
        # Only the views that a query names are built, so `spans` never waits for steps.
        named = [view for view in _VIEWS if re.search(rf"(?i)\b{view}\b", query)]
        snapshots = self._snapshots() if {"runs", "spans", "steps"} & set(named) or not named else []
        while True:
            try:
                return self._query(query, named, snapshots)
            except OtelreplayError:
                # DuckDB opens files by name, and a compaction may have moved some.
                moved = [replace(s, files=[merges.locate(path) for path in s.files]) for s in snapshots]
                if [s.files for s in moved] == [s.files for s in snapshots]:
                    raise
                snapshots = [replace(s, files=[merges.lasting(s.run, p) for p in s.files]) for s in moved]

    def _query(self, query: str, named: list[str], snapshots: list[Snapshot]) -> pa.Table:
        import duckdb

        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            connection.execute("SET TimeZone = 'UTC'")
            try:
                # The content columns are built only if the query turns out to read them. That means running
                # it twice, which is safe only for a single SELECT.
                kinds = [statement.type for statement in connection.extract_statements(query)]
                without_content = kinds == [duckdb.StatementType.SELECT]
                for view in named or _VIEWS:
                    self._create(connection, view, snapshots, without_content)
                try:
                    return _answer(connection, query)
                except duckdb.InvalidInputException:  # raised by the placeholders in `_steps_of`
                    if not without_content or "steps" not in (named or _VIEWS):
                        raise
                self._create(connection, "steps", snapshots, without_content=False)
                return _answer(connection, query)
            except duckdb.Error as error:
                for snapshot in snapshots if not isinstance(error, duckdb.ProgrammingError) else ():
                    for _ in snapshot.batches():  # if a file is damaged, this raises an error that names it
                        pass
                fix = f"the views are {', '.join(_VIEWS)}, and `DESCRIBE steps` lists columns"
                raise OtelreplayError(first_line(error), place="SQL", fix=fix) from error

    def _create(
        self,
        connection: "duckdb.DuckDBPyConnection",
        view: str,
        snapshots: list[Snapshot],
        without_content: bool,
    ) -> None:
        if view == "runs":
            rows = [tables.run_row(Derived(snapshot)) for snapshot in snapshots]
            connection.register(view, pa.Table.from_pylist(rows, tables.RUNS))
        elif view == "comparisons":
            rows = [tables.comparison_row(c) for c in history.all_comparisons(self.store_root)]
            connection.register(view, pa.Table.from_pylist(rows, tables.COMPARISONS))
        elif view == "divergences":
            connection.register(view, tables.divergences_table(history.all_comparisons(self.store_root)))
        else:
            schema, selects = SCHEMA if view == "spans" else STEPS, []
            for at, snapshot in enumerate(snapshots):
                source = (
                    spans_of(connection, snapshot, at)
                    if view == "spans"
                    else _steps_of(connection, Derived(snapshot), without_content)
                )
                selects.append(
                    f"SELECT {_quoted(snapshot.run.name)} AS run, {', '.join(schema.names)} FROM {source}"
                )
            if not selects:
                connection.register(f"_no_{view}", schema.empty_table())
                selects = [f"SELECT '' AS run, * FROM _no_{view}"]
            connection.execute(f"CREATE OR REPLACE VIEW {view} AS {' UNION ALL '.join(selects)}")


def _answer(connection: "duckdb.DuckDBPyConnection", query: str) -> pa.Table:
    result = connection.sql(query)
    return pa.table({}) if result is None else result.to_arrow_table()


def _steps_of(connection: "duckdb.DuckDBPyConnection", derived: Derived, without_content: bool) -> str:
    if not (paths := derived.step_files(with_content=not without_content)):
        connection.register("_no_steps", STEPS.empty_table())
        return "_no_steps"
    if not without_content:
        return _scan(paths)
    placeholders = ", ".join(f"error('{_NEEDS_CONTENT}')::VARCHAR AS {name}" for name in CONTENT)
    return f"(SELECT *, {placeholders} FROM {_scan(paths)})"


def spans_of(connection: "duckdb.DuckDBPyConnection", snapshot: Snapshot, at: int) -> str:
    source = _scan(snapshot.files)
    if snapshot.journals or not snapshot.files:
        connection.register(f"_journals_{at}", pa.Table.from_batches(snapshot.journals, SCHEMA))
        source = f"(FROM _journals_{at}{f' UNION ALL BY NAME FROM {source}' if snapshot.files else ''})"
    if has_duplicates(snapshot):
        window = "PARTITION BY trace_id, span_id ORDER BY duration_ns NULLS LAST"
        source = f"(FROM {source} QUALIFY row_number() OVER ({window}) = 1)"
    return source


def has_duplicates(snapshot: Snapshot) -> bool:
    """Whether any span has several rows. That is rare, and removing duplicates is costly."""
    spans, rows = span_counts(snapshot)
    return spans < rows


def _scan(paths: list[Path]) -> str:
    literals = (_quoted(re.sub(r"([*?\[])", r"[\1]", str(path))) for path in paths)
    return f"read_parquet([{', '.join(literals)}], hive_partitioning = false)"


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
