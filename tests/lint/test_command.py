"""`otelreplay lint`: what it reads, its gate, and its reports."""

import gzip
import io
import json
import os
import re
import shlex
import sys
from pathlib import Path

import pytest
from junitparser import JUnitXml
from markdown_it import MarkdownIt

from tests.support.commands import APPS, ROOT, cli
from tests.support.hostile import HOSTILE
from tests.support.tools import definition, field, record, written
from tests.support.traces import case, llm, save

GOOD = definition()
BAD = definition("delete_user", "Deletes", record(id={"type": "string"}))
FOUND = {"delete_user": ["TS001", "TS002", "TS010"], "get_forecast": []}


def spelled(key, **more):
    return [
        {"name": t["name"], "description": t["description"], key: t["inputSchema"]} | more
        for t in (GOOD, BAD)
    ]


def linted(*arguments):
    return cli("lint", "--format", "json", *arguments)


def rules(ran):
    (listed,) = ran.json["lists"]
    return {tool["name"]: [finding["rule"] for finding in tool["findings"]] for tool in listed["tools"]}


CHAT = [{"type": "function", "function": tool} for tool in spelled("parameters")]
SHAPES = {
    "mcp": {"tools": [GOOD, BAD]},
    "json-rpc": {"jsonrpc": "2.0", "id": 1, "result": {"tools": [GOOD, BAD]}},
    "bare": [GOOD, BAD],
    "chat": CHAT,
    "request": {"model": "m", "messages": [], "tools": CHAT},
    "responses": [*spelled("parameters", type="function"), {"type": "web_search"}],
    "functions": {"functions": spelled("parameters")},
    "anthropic": [*spelled("input_schema"), {"type": "bash_20250124", "name": "bash"}],
    "gemini": [{"functionDeclarations": spelled("parameters")}, {"googleSearch": {}}],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_format_gives_the_same_findings(shape):
    ran = linted(written(SHAPES[shape]))
    assert (ran.code, ran.json["score"], rules(ran)) == (0, 65, FOUND)


def test_pages_encodings_and_stdin(monkeypatch):
    answers = [{"serverInfo": {}}, {"tools": [GOOD], "nextCursor": "1"}, {"tools": [BAD]}]
    text = "\r\n".join(json.dumps({"jsonrpc": "2.0", "result": answer}) for answer in answers)
    for data in (text.encode("utf-16"), text.encode("utf-8-sig"), gzip.compress(text.encode())):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        assert rules(linted("-")) == FOUND


def test_tools_about_traces_are_not_taken_for_traces():
    tool = definition(schema=record(trace_id=field(), span_id=field(), start_time=field()))
    assert rules(linted(written({"tools": [tool]}))) == {"get_forecast": []}


def test_each_list_in_a_folder_has_its_own_score_and_the_worst_gates(workspace):
    (workspace / "lists").mkdir()
    written([GOOD], "lists/a.json")
    written([GOOD, BAD], "lists/b.json")
    written({"name": "app", "description": "An app."}, "lists/package.json")
    ran = linted("lists", "--fail-under", 66)
    assert [(one["score"], one["verdict"]) for one in ran.json["lists"]] == [(100, "pass"), (65, "fail")]
    assert (ran.code, ran.json["score"]) == (1, 65) and "package.json" in ran.err
    assert linted("lists", "--fail-under", 65).code == 0
    Path("lists/cut.json").write_text('{"tools": [')
    linted("lists").refused("cut.json:1")


def test_rules_are_switched_off_by_flag_or_setting():
    written([GOOD, BAD])
    assert rules(linted("tools.json", "--ignore", "ts001,TS002", "--ignore", "TS010:get_*")) == FOUND | {
        "delete_user": ["TS010"]
    }
    Path("pyproject.toml").write_text('[tool.otelreplay]\nlint_ignore = ["TS001", "TS002", "TS010:delete_*"]')
    ran = cli("lint", "tools.json", "--fail-under", 100)
    assert ran.code == 0 and "Ignored: TS001, TS002, TS010:delete_*" in ran.out


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "no tool list"),
        (b"name,description\na,b\n", "no tool list"),
        (b"\x89PNG\r\n\x1a\n\x00\x00\xff", "no tool list"),
        (b'{"name": "app"}', "no tool list"),
        (b'["a", "b"]', "no tool list"),
        (b'{"tools": [\n{"name": "a"},\n]}', "x.json:"),
        (b'{"tools": [{"name": "a"}, {"description": "b"}]}', "tool 2 has no name"),
        (b'{"tools": [{"name": "a"}, null]}', "tool 2 has no name"),
        (b'{"tools": [{"name": ""}]}', "tool 1 has no name"),
        (b'{"tools": [{"name": "a"}]} [1]', "something else follows"),
        (b'{"tools": [{"name": "a"}], "nextCursor": "2"}', "more pages"),
        (b'{"tools": [{"name": "caf\xe9"}]}', "UTF-8"),
        pytest.param(b"[" * 100_000, "too deep", id="deep"),
    ],
)
def test_a_file_that_is_no_tool_list_is_refused(content, words):
    Path("x.json").write_bytes(content)
    cli("lint", "x.json").refused("x.json", words)


def test_a_wrong_call_is_refused():
    cli("lint").refused("nothing to lint")
    cli("lint", "tool.json").refused("no such file")
    cli("lint", written([GOOD]), "--ignore", "TS11").refused("TS11", "TS010")
    for score in ("101", "nan", "high"):
        cli("lint", "tools.json", "--fail-under", score).refused("0 to 100")


@pytest.mark.parametrize("tools", [[], [{"type": "web_search"}]])
def test_nothing_to_judge_is_never_a_pass(tools):
    ran = linted(written({"tools": tools}), "--fail-under", 0)
    assert (ran.code, ran.json["score"]) == (3, None)


def offering(*offers):
    return case(*(llm("Hi", "Hello", **{"gen_ai.tool.definitions": json.dumps(offer)}) for offer in offers))


@pytest.mark.slow
def test_a_run_a_baseline_and_a_trace_file_give_each_definition_once():
    cli("ingest", save("t.jsonl", offering(CHAT, CHAT[:1])), "--run", "main")
    cli("baseline", "set", "v1", "main")
    assert [rules(linted(source)) for source in ("main", "v1", "t.jsonl")] == [FOUND] * 3


def test_tools_never_offered_together_are_not_duplicates():
    double = GOOD | {"name": "fetch_forecast"}
    assert linted(save("apart.jsonl", offering([GOOD], [double]))).json["score"] == 100
    assert linted(save("together.jsonl", offering([GOOD, double]))).json["score"] == 80


def test_definitions_that_a_run_did_not_record_are_unknown():
    for source, words in (
        (offering([GOOD, {"name": "a"}]), "by name alone"),
        (offering([]), "no model call"),
    ):
        ran = linted(save("t.jsonl", source), "--fail-under", 50)
        assert ran.code == 3 and words in ran.json["lists"][0]["reason"]


@pytest.mark.slow
def test_a_real_mcp_server_is_listed_and_no_tool_is_called():
    ran = linted("--timeout", 170, "--", sys.executable, APPS / "weather_server.py", "calls.txt")
    assert ran.json["lists"][0]["source"] == "weather"
    assert rules(ran) == {"forecast": ["TS001", "TS002"]}
    assert not Path("calls.txt").exists()


def served(habit, *flags):
    return linted(*flags, "--", sys.executable, "-I", APPS / "listing_server.py", habit, "--format", "--")


@pytest.mark.parametrize("habit", ["chatty", "modern"])
def test_a_server_is_read_to_its_last_page(habit):
    assert list(rules(served(habit))) == ["page_0", "page_1", "page_2"]


@pytest.mark.slow
def test_a_server_that_fails_says_how():
    died = served("dies")
    died.refused("ended before", "no such database")
    assert "a1B2" not in died.err
    served("toolless").refused("'by-hand' answered tools/list", "Method not found")
    served("endless", "--timeout", 170).refused("pages that never end")
    cli("lint", "--", "./no-such-server").refused("cannot start")


@pytest.mark.slow
def test_a_silent_server_is_ended():
    served("deaf", "--timeout", 1).refused("did not answer initialize in 1 s", "--timeout")
    if Path("server.pid").exists() and (pid := Path("server.pid").read_text()):  # else it had not yet started
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)


@pytest.mark.parametrize(("least", "failed"), [(65, []), (66, ["the list as a whole", "delete_user"])])
def test_junit_is_red_only_when_the_gate_is(least, failed):
    ran = cli("lint", written([GOOD, BAD]), "--fail-under", least, "--format", "junit")
    (suite,) = JUnitXml.fromstring(ran.out.encode())
    assert [test.name for test in suite if test.result] == failed
    assert ran.code == bool(failed) and "TS010" in ran.out


@pytest.mark.slow
def test_hostile_definitions_stay_text_in_every_format():
    text = HOSTILE + "\ud83d"
    written([definition(text, "<b>", record(**{text: {"$ref": text}}))] * 2)
    out = {}
    for form in ("table", "json", "markdown", "junit", "html"):
        ran = cli("lint", "tools.json", "--format", form)
        assert ran.code == 0 and "TS002" in ran.out and not re.search("[\x00\x07\x1b]", ran.out)
        out[form] = ran.out
    assert JUnitXml.fromstring(out["junit"].encode()).tests == 3
    assert not re.search("<(img|b>|a )|<script>doc", out["html"])
    assert not re.search("<(img|b>|a |script|h1)", MarkdownIt().enable("table").render(out["markdown"]))


@pytest.mark.slow
def test_a_long_list_fits_a_comment():
    out = cli(
        "lint", written([BAD | {"name": f"delete_{n}x"} for n in range(300)]), "--format", "markdown"
    ).out
    assert 50_000 < len(out.encode()) < 65_000 and "left out" in out


@pytest.mark.slow
def test_public_servers(shared):
    lists = {Path(one["source"]).name: one for one in linted(shared / "mcp").json["lists"]}
    assert sum(len(one["tools"]) for one in lists.values()) == 166
    assert all(70 < one["score"] < 100 for one in lists.values())
    found = {(t["name"], f["rule"]) for t in lists["tools.json"]["tools"] for f in t["findings"]}
    assert {("delete_file", "TS010"), ("sub_issue_write", "TS006"), ("projects_write", "TS009")} <= found
    assert not {("delete_repository", "TS010"), ("create_branch", "TS006"), ("get_teams", "TS008")} & found


def test_the_manual_shows_real_output():
    page = (ROOT / "docs/lint.md").read_text()
    Path("tools.json").write_text(re.search(r"```json\n(.*?)```", page, re.S)[1])
    command, shown = re.search(r"```console\n\$ otelreplay (.*?)\n(.*?)```", page, re.S).groups()
    assert cli(*shlex.split(command)).out == shown


def test_a_list_in_another_encoding_is_never_skipped():
    Path("lists").mkdir()
    for name, encoding in (("a.json", "utf-8"), ("b.json", "cp1252")):
        Path("lists", name).write_text('{"tools": [{"name": "café"}]}', encoding)
    cli("lint", "lists").refused("b.json", "save it as UTF-8")
