"""Mistakes in YAML cases, and how cases are found."""

from pathlib import Path

import pytest

from otelreplay.cases.loading import find_cases
from tests.support.checks import lines, write
from tests.support.commands import cli

HEAD = "otelreplay: 1\ntext: Hello.\n"
GOOD = HEAD + "checks: [{contains: Hello}]\n"
AGENT = "otelreplay: 1\nagent: json:loads\ninput: '1'\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", [":1: otelreplay:", "begins with the line"]),
        ("otelreplay: '1'\n", [":1: otelreplay:", "no quotes"]),
        (HEAD + "name:\n", [":3: name:", "give it a value"]),
        ("otelreplay: 2\n", [":1: otelreplay:", "upgrade"]),
        (HEAD + "checks: [\n", [":3:", "not valid YAML"]),
        (HEAD + "---\n" + GOOD, [":3:", "not valid YAML"]),
        (HEAD + "checks:\n\t- no_loop\n", [":4:", "not tabs"]),
        ("```yaml\n" + GOOD + "```\n", [":1:", "Markdown fence"]),
        ("otelreplay:\xa01\ntext: Hello.\n", [":1:", "no-break space"]),
        (HEAD + "check: []\n", [":3: check:", "did you mean 'checks'"]),
        (GOOD + "checks: []\n", [":4: checks:", "twice"]),
        (HEAD + "checks:\n  - no_loop\n  - contians: x\n", [":5: checks[1].contians:", "'contains'"]),
        (HEAD + "checks:\n  - contains: 84\n", [":4: checks[0].contains", "put it in quotes"]),
        (HEAD + "checks:\n  - contains:\n", [":4: checks[0].contains:", "lacks the argument 'text'"]),
        (HEAD + "checks:\n  - contains: ''\n", [":4: checks[0].contains", "length"]),
        (HEAD + "checks:\n  - contains: x\n    ignore_case: true\n", [":4: checks[0]:", "indented"]),
        (HEAD + "checks:\n  - arg_lte:\n      tool: a\n      valeu: 1\n", [":6: checks[0].arg_lte.valeu:"]),
        (HEAD + "checks: [no_regression]\n", [":3:", "has no baseline"]),
        (HEAD + "checks: [{custom: 'json:loads'}]\n", [":3: checks[0].custom.use:", "no subclass"]),
        (HEAD + "input: !!python/object/apply:print []\n", [":3: input:", "not supported"]),
        (HEAD + "cases: []\n", [":3: cases:", "empty"]),
        (HEAD + "cases:\n  - name: a\n  - name: a\n", [":5: cases[1].name:", "of its own"]),
        (HEAD + "agent: a:b\n", [":2: text:", "either an agent"]),
        ("otelreplay: 1\nagent: app.py\n", [":2: agent:", "module:name"]),
        ("otelreplay: 1\nagent: nowhere:run\n", [":2: agent:", "cannot be imported"]),
        ("otelreplay: 1\nagent: json:lods\n", [":2: agent:", "did you mean 'loads'"]),
        ("otelreplay: 1\nagent: json:loads\n", [":2: agent:", "one argument"]),
        (AGENT + "tools:\n  - tool: a\n", [":5: tools[0]:", "returns or raises"]),
        (AGENT + "mode: full\n", [":4: mode:", "add a baseline"]),
        (
            AGENT + "baseline: v1\n",
            [":4: baseline:", "there is no baseline 'v1'", "otelreplay test --record c.yaml"],
        ),
        (AGENT + "baseline: traces/lost.json\n", [":4: baseline:", "no such trace file"]),
        pytest.param(HEAD + "input: &a [*a]\n", [":3: input:", "too deep"], id="alias of itself"),
    ],
)
def test_a_mistake_is_named_by_file_line_and_key(text, words):
    cli("test", write("c.yaml", text)).refused("c.yaml:", *words)


def test_finding_no_case_is_an_error():
    write("config.yaml", "otelreplay:\n  image: x\n")
    cli("test").refused("holds no case file", "otelreplay init")
    write("cases/a.yaml", GOOD)
    cli("test", "case").refused("did you mean 'cases'")
    cli("test", "--case", "zzz").refused("no case matches 'zzz'")
    write("more/a.yml", GOOD)
    cli("test").refused("more/a.yml:1", "cases/a.yaml:1 has this name too")


@pytest.mark.parametrize(
    ("path", "data"),
    [
        ("cases/billing/b.yaml", GOOD.partition("\n")[2].encode()),
        ("cases/billing/b.yaml", GOOD.replace("Hello.", "Café").encode("cp1252")),
        ("other/b.yaml", GOOD.replace("Hello.", "Café").encode("cp1252")),
        ("cases/b.yaml", b"chekcs: []"),
        ("other/b.YML", GOOD.replace("1", '"1"').encode()),
    ],
)
def test_a_broken_case_is_never_skipped(path, data):
    write("cases/a.yaml", GOOD)
    Path(write(path)).write_bytes(data)
    cli("test").refused(path)


def test_a_file_from_windows_and_one_with_no_checks():
    Path("a.yaml").write_bytes(b"\xef\xbb\xbf" + GOOD.replace("\n", "\r\n").encode())
    assert lines() == (0, ["pass contains"])
    assert lines(write("b.yaml", HEAD)) == (3, ["inconclusive checks"])


def test_the_top_of_a_file_is_shared_by_its_cases():
    cases = "cases:\n  - name: one\n  - {name: two, text: '2026-01-05', checks: [contains: 2026-01-05]}\n"
    write("a.yaml", GOOD, cases)
    assert lines() == (1, ["pass contains", "fail contains", "pass contains"])
    assert lines("--case", "o*") == (0, ["pass contains"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_a_case_is_found_and_read_in_any_unicode_encoding(encoding, newline):
    text = "# A comment.\n" + GOOD.replace("Hello.", "|\n  Grüße\n  Hello")
    Path("a.yaml").write_text(text, encoding, newline=newline)
    assert [case.text for case in find_cases(["."])] == ["Grüße\nHello\n"]


def test_another_encoding_is_refused_with_the_fix():
    Path("a.yaml").write_text(GOOD.replace("Hello.", "Café"), "cp1252")
    cli("test").refused("a.yaml", "save it as UTF-8")
