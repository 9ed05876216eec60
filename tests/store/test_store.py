"""The store: reading it, with or without otelreplay, and what a damaged one says."""

import json
import shutil
import sys
from pathlib import Path

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest

import otelreplay
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.store import journal
from otelreplay.store.cache import cache_files, loader
from otelreplay.store.opening import open_store
from otelreplay.store.spans import parquet
from tests.support.commands import ROOT, cli, column, run, sql
from tests.support.traces import save, spans, ticket

SPAN_COLUMNS = ["run", "trace_id", "span_id", "parent_span_id", "name", "start_time", "duration_ns"]
STEP_COLUMNS = [
    "case_name",
    "trial",
    "kind",
    "model",
    "tool_name",
    "input",
    "output",
    "error",
    "input_tokens",
    "output_tokens",
    "cost_usd",
    "user_id",
    "session_id",
    "origin",
]


def only_file(run="main"):
    (path,) = Path(f".otelreplay/runs/run={run}/spans").iterdir()
    return path


def write_journal(run, trace):
    file = journal.Journal(open_store(".otelreplay").run(run))
    for span in trace:
        file.append(journal.ENDED, Redactor().span(span)[1])
    file.close()
    return file.path


def test_plain_duckdb_and_polars_read_it(runs):
    cli("compare", "main", "pr/4 81")
    query = """SELECT run, attributes['gen_ai.tool.call.result'] FROM read_parquet('.otelreplay/**/*.parquet')
               WHERE name LIKE 'execute%' ORDER BY 1"""
    assert duckdb.sql(query).fetchall() == [("main", '{"eur": 120}'), ("pr/4 81", '{"eur": 250}')]
    frame = pl.scan_parquet(".otelreplay/runs/*/spans/*.parquet", hive_partitioning=True).collect()
    assert sorted(frame["run"]) == ["main"] * 3 + ["pr/4 81"] * 3
    assert pq.read_metadata(only_file()).row_group(0).column(0).compression == "ZSTD"


@pytest.mark.slow
def test_sql_and_lazy_frames_agree(runs):
    write_journal("main", spans(ticket(name="other")))
    store = otelreplay.Store()
    assert store.steps().collect_schema().names() == SPAN_COLUMNS + STEP_COLUMNS
    assert store.spans().collect_schema().names()[:7] == SPAN_COLUMNS
    for view, frame in (("spans", store.spans()), ("steps", store.steps())):
        columns = [name for name in frame.collect_schema().names() if name != "start_time"]
        assert (
            frame.collect()
            .sort("span_id")
            .select(columns)
            .equals(store.sql(f"FROM {view} ORDER BY span_id").select(columns))
        )
    assert store.steps("main").select(pl.col("input_tokens").sum()).collect().item() == 20


@pytest.mark.slow
def test_an_empty_store_has_every_view_and_is_not_created():
    for view in ("runs", "spans", "steps", "comparisons", "divergences"):
        assert sql(f"FROM {view}") == []
    assert otelreplay.Store().steps().collect().height == otelreplay.Store().spans().collect().height == 0
    assert cli("list", "--format", "json").json == cli("history", "--format", "json").json == []
    assert list(Path().iterdir()) == []


@pytest.mark.slow
def test_the_flag_beats_the_variable_and_the_variable_the_file(monkeypatch):
    save("t.jsonl", ticket())
    Path("pyproject.toml").write_text('[tool.otelreplay]\nstore = "by [file]"\n')
    cli("ingest", "t.jsonl", "--run", "a")
    assert column("SELECT count(*) FROM spans") == column("SELECT count(*) FROM steps") == [3]
    monkeypatch.setenv("OTELREPLAY_STORE", "by-variable")
    cli("ingest", "t.jsonl", "--run", "b")
    cli("ingest", "t.jsonl", "--run", "c", "--store", "by'flag")
    assert [
        otelreplay.Store(path).sql("FROM runs")["run"].item()
        for path in ("by [file]", "by-variable", "by'flag")
    ] == ["a", "b", "c"]


def test_a_file_ingested_twice_is_stored_once(runs):
    assert cli("ingest", "main.jsonl", "main.jsonl", "--run", "main", "--format", "json").json["stored"] == 0
    assert column("SELECT count(*) FROM spans WHERE run = 'main'") == [3]


def test_a_flush_that_was_killed_halfway_duplicates_nothing():
    path = write_journal("main", spans(ticket()))
    kept = path.read_bytes()
    parquet.flush_journal(path)
    path.write_bytes(kept)
    assert column("SELECT count(*) FROM spans") == [3]


def test_a_journal_cut_mid_write_gives_its_whole_spans_and_a_damaged_one_a_mark():
    path = write_journal("main", spans(ticket()))
    data = path.read_bytes()
    path.write_bytes(data[:-5])
    assert column("SELECT count(*) FROM spans") == [2]
    path.write_bytes(data[:60] + b"XX" + data[62:])
    ((count, (loss,)),) = otelreplay.Store().sql("SELECT spans, losses FROM runs").rows()
    assert (count, "damaged at byte 21" in loss, cli("compare", "main", "main").code) == (2, True, 3)


@pytest.mark.slow
def test_the_cache_is_never_stale(runs, monkeypatch):
    arguments = ("compare", "main", "pr/4 81")
    assert cli(*arguments).code == 1
    monkeypatch.setenv("OTELREPLAY_MASK_PATHS", "eur")
    assert cli(*arguments).code == 0
    monkeypatch.delenv("OTELREPLAY_MASK_PATHS")
    assert cli(*arguments).code == 1
    cli("ingest", "main.jsonl", "--run", "copy")
    assert cli("compare", "main", "copy").code == 0
    cli("ingest", "pr.jsonl", "--run", "copy")
    assert cli("compare", "main", "copy").code == 1
    before = set(Path(".otelreplay/runs/run=main/cache").iterdir())
    monkeypatch.setattr(cache_files, "code_key", lambda: "edited-convention")
    cli("show", "main")
    assert set(Path(".otelreplay/runs/run=main/cache").iterdir()) > before


@pytest.mark.slow
def test_editing_a_module_at_any_depth_changes_the_code_key():
    copy = shutil.copytree(ROOT / "otelreplay", Path("otelreplay"), ignore=shutil.ignore_patterns("*.pyc"))

    def key():
        ran = run(
            sys.executable, "-c", "from otelreplay.store.cache.cache_files import code_key; print(code_key())"
        )
        assert ran.code == 0, ran.err
        return ran.out

    keys = [key()]
    assert key() == keys[0]
    deepest = max(copy.rglob("*.py"), key=lambda path: len(path.parts))
    for module in (next(copy.glob("conventions/**/genai.py")), deepest):
        module.write_text(module.read_text() + "# edited\n")
        keys.append(key())
    assert len(set(keys)) == 3


def test_equal_cases_are_compared_without_reading_content(runs, monkeypatch):
    cli("ingest", save("again.jsonl", ticket()), "--run", "again")
    assert cli("compare", "main", "again").code == 0
    monkeypatch.setattr(loader.Loader, "__call__", lambda *_: pytest.fail("content was read"))
    monkeypatch.setattr(parquet, "opened", lambda *_: pytest.fail("spans were read"))
    assert cli("compare", "main", "again").code == 0


def test_a_damaged_cache_is_made_again(runs):
    cli("compare", "main", "pr/4 81")
    for path in Path(".otelreplay/runs/run=main/cache").iterdir():
        path.write_bytes(path.read_bytes()[:-9])
        assert cli("compare", "main", "pr/4 81").code == 1


def overwrite_span_ids(data):
    end = pq.read_metadata(only_file()).row_group(0).column(2).data_page_offset
    return data[: end - 12] + b"0" * 4 + data[end - 8 :]


READERS = [
    ("list",),
    ("show", "main"),
    ("compare", "main", "main"),
    ("sql", "FROM spans"),
    ("export", "main", "--output", "o.jsonl"),
]


@pytest.mark.slow
@pytest.mark.parametrize("command", READERS, ids=lambda command: command[0])
@pytest.mark.parametrize(
    "damage",
    [lambda d: d[: len(d) // 2], lambda d: b"", overwrite_span_ids],
    ids=["cut", "empty", "overwritten"],
)
def test_a_damaged_parquet_file_is_named(runs, command, damage):
    only_file().write_bytes(damage(only_file().read_bytes()))
    cli(*command).refused(only_file().name, "restore")
    assert not Path("o.jsonl").exists()
    assert cli("delete", "main").code == 0


@pytest.mark.parametrize("command", READERS, ids=lambda command: command[0])
def test_a_store_or_a_file_from_a_newer_version_is_refused(runs, command):
    table = pq.ParquetFile(only_file()).read()
    pq.write_table(table.replace_schema_metadata({"otelreplay.format": "99"}), only_file())
    cli(*command).refused(only_file().name, "upgrade")
    Path(".otelreplay/store.json").write_text('{"format": 99}')
    cli(*command).refused("store.json", "upgrade")


def test_a_mistyped_run_gets_the_nearest_name(runs):
    for command in (
        ("show", "mian"),
        ("compare", "mian", "main"),
        ("delete", "main", "mian"),
        ("export", "mian", "--output", "o"),
    ):
        cli(*command).refused("no run 'mian'", "did you mean 'main'")
    assert len(sql("FROM runs")) == 2


@pytest.mark.parametrize("name", ["..", "../up", "a=b", "100%", "123", "\u65e5\u672c"])
def test_any_run_name_stays_inside_the_store(name):
    cli("ingest", save("t.jsonl", ticket()), "--run", name)
    assert column("SELECT DISTINCT run FROM spans") == [name]
    assert cli("delete", f"run:{name}").code == 0
    assert sorted(path.name for path in Path().rglob("*") if path.is_file()) == [
        ".gitignore",
        "store.json",
        "t.jsonl",
    ]


def test_a_name_that_is_a_run_and_a_file_is_refused(runs):
    shutil.copy("pr.jsonl", "main")
    cli("show", "main").refused("run:main", "./main")
    assert cli("compare", "run:main", "./main").code == 1


@pytest.mark.slow
def test_a_store_of_format_1_opens_whole():
    """The fixture is never regenerated: it stands for what users have on their disks."""
    shutil.copytree(ROOT / "tests/fixtures/store-1", ".otelreplay")
    assert sql(
        "SELECT run, trials, spans, calls, tokens, len(losses) losses FROM runs ORDER BY 1"
    ) == json.loads((ROOT / "tests/fixtures/store-1.json").read_text())
    stored = cli("diff", "last", "--format", "json").json
    fresh = cli("compare", "demo-good", "demo-broken", "--format", "json").json
    assert (
        [(c["name"], c["change"]) for c in stored["causes"]]
        == [(c["name"], c["change"]) for c in fresh["causes"]]
        == [("get_refund_policy", "output")]
    )
    cli("export", "killed", "--output", "out.jsonl")
    exported = Path("out.jsonl").read_text()
    for kept in (
        '"bytesValue":"/wA="',
        '"doubleValue":"NaN"',
        '"traceState":"vendor=x"',
        '"name":"note"',
        '"intValue":"7"',
        "otelreplay.loss",
    ):
        assert kept in exported
