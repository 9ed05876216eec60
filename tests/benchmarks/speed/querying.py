"""Measures queries of a store against plain DuckDB on one flat Parquet file of the same rows."""

from tests.benchmarks.speed.bench import Row, timed
from tests.benchmarks.speed.capture import large_store

COST = "SELECT model, round(sum(cost_usd), 4) AS cost FROM steps GROUP BY model ORDER BY model"
_TRACE = "SELECT * FROM spans WHERE trace_id = '{}' ORDER BY span_id"
_ROUNDS = 7


def ask(store, query):
    from otelreplay import Store

    with timed() as figures:
        Store(store).sql(query)
    return figures


def beside_duckdb(store, view, query):
    """Each round opens a new `Store` and a new connection. The best round counts."""
    import duckdb
    import polars as pl

    from otelreplay import Store

    flat = f"{store}-{view}.parquet"
    # DuckDB gets its best layout: small row groups to find a trace, and large ones without content to sum.
    if view == "spans":
        Store(store).spans().sink_parquet(flat, row_group_size=8192)
    else:
        Store(store).sql("SELECT * EXCLUDE (input, output) FROM steps").write_parquet(flat)
    query = query.format(pl.scan_parquet(flat).select("trace_id").slice(2345, 1).collect().item())
    rounds = []
    for _ in range(_ROUNDS):
        with timed() as ours:
            found = Store(store).sql(query)
        with timed() as plain, duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            table = connection.sql(query.replace(f"FROM {view}", f"FROM '{flat}'")).to_arrow_table()
            expected = pl.DataFrame(table)
        columns = [name for name in found.columns if name != "start_time"]
        assert found.height and found.select(columns).equals(expected.select(columns))
        rounds.append((ours["wall"], plain["wall"]))
    return dict(zip(("ours", "plain"), map(min, zip(*rounds, strict=True)), strict=True))


def rows(bench):
    store, _ = large_store(bench)
    first = bench.run(ask, store, COST)
    how = f"it derives the steps, in {first['megabytes']:.0f} MB"
    yield Row(f"query: seconds for the first query of steps, {bench.spans:,} spans", first["wall"], how)
    for work, view, query in (("cost by model", "steps", COST), ("one trace", "spans", _TRACE)):
        found = bench.run(beside_duckdb, store, view, query)
        how = f"{found['ours'] * 1000:.0f} and {found['plain'] * 1000:.0f} ms"
        yield Row(f"query: time, {work} / plain DuckDB's", found["ours"] / found["plain"], how, at_most=2)
