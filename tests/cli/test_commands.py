"""Tests what the commands print, and how they report errors."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
from rich.cells import cell_len

import otelreplay
from tests.support.commands import BIN, cli, column, run, sql
from tests.support.traces import case, llm, save, ticket, tool

PR = "pr/4 81"
pytestmark = pytest.mark.usefixtures("runs")


def test_list_and_show():
    assert [line.split()[0] for line in cli("list").out.splitlines()] == ["run", "main", "pr/4"]
    tree = [line.split()[1:] for line in cli("show", "main").out.splitlines()[2:]]
    assert tree == [
        ["agent", "bot", "20ms"],
        ["llm", "bot", "(gpt-4o-mini)", "10+2", "$0.0000027", "10ms"],
        ["tool", "get_price", "10ms"],
    ]


def test_one_step_in_full_with_the_path_to_it():
    (span_id,) = column("SELECT span_id FROM steps WHERE run = 'main' AND kind = 'tool'")
    text = cli("show", "main", "--step", span_id[:6]).out
    assert "agent bot > tool get_price" in text
    assert '"eur": 120' in text
    data = cli("show", "main", "--step", span_id, "--format", "json").json
    assert (data["input"], [part["name"] for part in data["path"]]) == (
        {"city": "Paris"},
        ["bot", "get_price"],
    )
    cli("show", "main", "--step", "zz").refused("no step 'zz'")


@pytest.mark.slow
def test_show_filters_by_user_session_and_case():
    people = [
        ticket(name=name, **{"user.id": user, "session.id": session})
        for name, user, session in ("aux", "buy", "cvy")
    ]
    save("t.jsonl", people)
    for flags, names in (
        (["--user", "u"], "ab"),
        (["--session", "y"], "bc"),
        (["--user", "u", "--session", "y"], "b"),
        (["--case", "[ac]"], "ac"),
        (["--user", "w"], ""),
    ):
        assert (
            "".join(t["case_name"] for t in cli("show", "t.jsonl", *flags, "--format", "json").json) == names
        )


@pytest.mark.slow
def test_comparisons_are_stored():
    failed = cli("compare", "main", PR, "--format", "json").json
    cli("compare", "main", "main")
    assert [row["verdict"] for row in cli("history", "--format", "json").json] == ["pass", "fail"]
    assert [row["id"] for row in cli("history", "--failed", "--format", "json").json] == [failed["id"]]
    assert cli("diff", failed["id"][:4], "--format", "json").json == failed
    assert "eur: 120 -> 250" in cli("diff", failed["id"], "--case", "ca*").out
    assert sql(
        "SELECT c.verdict, d.name, d.role FROM divergences d JOIN comparisons c ON c.id = comparison_id"
    ) == [{"verdict": "fail", "name": "get_price", "role": "root_cause"}]
    assert cli("delete", failed["id"]).code == 0
    cli("diff", failed["id"]).refused("no comparison")


def test_compare_from_python():
    result = otelreplay.compare("main", Path("pr.jsonl"))
    assert (result.verdict, bool(result), result.causes["name"].to_list()) == ("fail", False, ["get_price"])
    assert json.loads(result.divergences["fields"][0]) == [
        {"path": "output.eur", "baseline": 120, "candidate": 250}
    ]
    assert "eur: 120 -> 250" in str(result)
    assert otelreplay.compare("main", PR, level="actions")


def test_sql_as_json_is_a_list_of_plain_rows():
    (row,) = sql("SELECT sum(input_tokens) n, min(start_time) t, 1.5 x, 1 n FROM steps")
    assert row == {"n": 20, "t": "2026-05-28T20:26:40Z", "x": 1.5, "n_": 1}
    assert (
        sql("SELECT attributes FROM spans WHERE name LIKE 'chat%'")[0]["attributes"][
            "gen_ai.usage.input_tokens"
        ]
        == "10"
    )
    cli("sql", "SELECT nothing FROM steps").refused("nothing", "DESCRIBE")
    cli("sql", "SELEKT").refused("SELEKT")


@pytest.mark.slow
def test_trace_content_is_only_ever_text_and_fits_80_columns():
    nasty = "\x1b[31m[bold]red[/bold]\r\n\u202e" + "\u5e45\u5e83\u3044 long words " * 40
    old, new = (
        save(
            f"{n}.jsonl",
            [case(tool(nasty, {nasty: n}, nasty + n), llm(nasty + n, n + nasty), name=nasty), ticket()],
        )
        for n in "ab"
    )
    for command in (("compare", old, new), ("diff", "last"), ("show", new), ("history",)):
        out = cli(*command).out
        assert not set(out) & {"\x1b", "\r", "\u202e"}
        assert max(map(cell_len, out.splitlines())) <= 80, out
    assert "[bold]red" in cli("show", new).out


@pytest.mark.slow
@pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal_unless_no_color(variables, coloured):
    ours, theirs = pty.openpty()
    code = subprocess.call(
        [BIN / "otelreplay", "compare", "main", PR],
        stdout=theirs,
        env=os.environ | {"TERM": "xterm"} | variables,
    )
    os.close(theirs)  # otherwise the read would wait for ever if nothing was printed
    output = os.read(ours, 10_000)
    assert (code, b"\x1b[" in output, b"get_price" in output) == (1, coloured, True)


@pytest.mark.slow
def test_a_closed_pipe_does_not_change_the_verdict():
    ours, theirs = os.pipe()
    os.close(ours)
    done = subprocess.run([BIN / "otelreplay", "compare", "main", PR], stdout=theirs, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, b"")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["compar"], ["did you mean 'compare'"]),
        (["compare", "main"], ["CANDIDATE", "--help"]),
        (["compare", "main", "main", "--level", "loose"], ["exact"]),
        (["compare", "main", "mian.jsonl"], ["no such file", "main.jsonl"]),
        (["record", "--run", "x"], ["needs a command"]),
        (["record", "--run", "x", "--trials", "0", "--", "true"], ["--trials"]),
        (["ingest", "main.jsonl", "--run", ""], ["cannot name a run"]),
        (["export", "main"], ["--endpoint"]),
    ],
)
def test_a_usage_error_is_one_line(command, words):
    cli(*command).refused(*words)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("levle = 'exact'", ["did you mean 'level'"]),
        ("level = 'loose'", ["actions"]),
        ("mask_patterns = ['(']", ["regular expression"]),
        ("mask_patterns = ['x*']", ["empty"]),
        ("level = ", ["line 2"]),
    ],
)
def test_a_wrong_setting_is_named(line, words):
    Path("pyproject.toml").write_text(f"[tool.otelreplay]\n{line}\n")
    cli("compare", "main", "main").refused("pyproject.toml", *words)


def test_import_and_help_load_nothing_heavy():
    source = "import sys, otelreplay.cli as cli\ntry: cli.main(['--help'])\nfinally: print(*sys.modules)"
    loaded = {name.partition(".")[0] for name in run(sys.executable, "-c", source).out.split()}
    assert "argparse" in loaded
    assert not loaded & {"pyarrow", "polars", "duckdb", "rich", "opentelemetry", "numpy", "msgspec"}
