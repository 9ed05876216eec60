"""`Store`: SQL and lazy Polars frames over a store."""

import os
from typing import TYPE_CHECKING

import pyarrow as pa

from otelreplay.settings import load_settings
from otelreplay.store.cache.derived import Derived
from otelreplay.store.cache.step_tables import STEPS
from otelreplay.store.opening import open_store
from otelreplay.store.spans.columns import SCHEMA
from otelreplay.store.sql.tables import KEY
from otelreplay.store.sql.views import Views, has_duplicates

if TYPE_CHECKING:
    import polars as pl


class Store:
    """A store, opened for reading. Each call sees what has been written until then.

    With no path it is `OTELREPLAY_STORE`, else the setting `store`, else `.otelreplay`.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self._views = Views(open_store(load_settings(store=path).store))

    def __repr__(self) -> str:
        return f"Store({str(self._views.store_root.path)!r})"

    def sql(self, query: str) -> "pl.DataFrame":
        """Run DuckDB SQL on the views `runs`, `spans`, `steps`, `comparisons` and `divergences`."""
        import polars as pl

        return pl.DataFrame(self._views.sql(query))

    def spans(self, run: str | None = None) -> "pl.LazyFrame":
        """The `spans` view, of one run or of all."""
        import polars as pl

        frames = [pl.LazyFrame(SCHEMA.empty_table()).select(pl.lit("").alias("run"), pl.all()).clear()]
        for snapshot in self._views.snapshots(run):
            parts = (
                [pl.scan_parquet(snapshot.files, hive_partitioning=False, glob=False)]
                if snapshot.files
                else []
            )
            parts += [pl.LazyFrame(pa.Table.from_batches(snapshot.journals, SCHEMA))]
            frame = pl.concat(parts)
            if has_duplicates(snapshot):
                frame = frame.sort("duration_ns", nulls_last=True).unique(KEY, keep="first")
            frames.append(frame.select(pl.lit(snapshot.run.name).alias("run"), pl.all()))
        return pl.concat(frames)

    def steps(self, run: str | None = None) -> "pl.LazyFrame":
        """The `steps` view, of one run or of all."""
        import polars as pl

        frames = [pl.LazyFrame(STEPS.empty_table()).select(pl.lit("").alias("run"), pl.all()).clear()]
        for snapshot in self._views.snapshots(run):
            if paths := Derived(snapshot).step_files(with_content=True):
                frame = pl.scan_parquet(paths, hive_partitioning=False, glob=False)
                frames.append(frame.select(pl.lit(snapshot.run.name).alias("run"), *STEPS.names))
        return pl.concat(frames)
