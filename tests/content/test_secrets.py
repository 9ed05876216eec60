"""Keys and tokens reach no file and no report; ordinary data is left alone."""

import json
from pathlib import Path

import msgspec
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry import trace

import otelreplay
from otelreplay.content.redaction.redactor import REDACTED, Redactor
from otelreplay.model.span import Span
from tests.support.commands import cli, column
from tests.support.traces import case, llm, save, tool

VALUE = "Zq7" + "x9Lm" * 8  # made up, and built here so that no scanner takes it for real
SECRETS = [
    f"sk-{VALUE}",
    f"key:\nsk-ant-api03-{VALUE}",
    f"ghp_{VALUE}",
    f"AIza{VALUE}",
    f"xoxb-{VALUE}",
    f"eyJ{VALUE}.eyJ{VALUE}.{VALUE}",
    f"Authorization: Bearer {VALUE}",
    f"x-api-key: {VALUE}",
    f"https://example.com/v1?q=1&key={VALUE}&page=2",
    f"https://example.com/v1?access_token={VALUE}",
    f"postgres://app:{VALUE}@db/shop",
    f"OPENAI_API_KEY={VALUE}",
    f"Client(api_key='{VALUE}')",
    str({"password": VALUE}),
    json.dumps({"clientSecret": VALUE, "n": 1}),
    json.dumps({"password": f'a "quoted" {VALUE}', "n": 1}),
    json.dumps({"token": VALUE}),
    json.dumps({"headers": {"Cookie": f"sid={VALUE}; x=1"}}),
    f"-----BEGIN RSA PRIVATE KEY-----\n{VALUE}\n{VALUE}\n-----END RSA PRIVATE KEY-----",
]
ORDINARY = [
    json.dumps({"max_tokens": 100, "next_page_token": VALUE, "input_tokens": "12", "pageToken": VALUE}),
    json.dumps({"token": "ETH", "password": "", "name": "x", "api_key": None}),
    json.dumps({"password": {"type": "string"}}),
    "Forgot your password: use the reset link. Ticket token: 54342.",
    "task-1234567890abcdefghij and risk-assessment-for-the-third-quarter",
    "the bearer of basic information",
    "https://example.com/search?key=price&sort=asc",
]


def stored(text):
    """Redacts the text as capture does, including the prefilter."""
    return Redactor().span(Span("0" * 32, "0" * 16, None, "s", 1, 2, {"x": text}))[0].attributes["x"]


def everything_on_disk():
    files = [path for path in Path().rglob("*") if path.is_file() and path.name != "input.jsonl"]
    return "".join(
        str(pq.ParquetFile(p).read().drop_columns("start_time").to_pylist())
        if p.read_bytes()[:4] == b"PAR1"
        else str(p.read_bytes())
        for p in files
    )


@pytest.mark.parametrize("depth", range(3))
@pytest.mark.parametrize("text", SECRETS)
def test_a_secret_is_redacted_and_json_stays_json(text, depth):
    for _ in range(depth):
        text = json.dumps({"content": text, "after": "kept"})
    cleaned = stored(text)
    assert VALUE not in cleaned
    assert stored(cleaned) == cleaned
    for _ in range(depth):
        assert json.loads(cleaned)["after"] == "kept"
        cleaned = json.loads(cleaned)["content"]
    assert not text.startswith('{"') or depth or isinstance(json.loads(cleaned), dict)


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_data_stays(text):
    assert stored(text) == text
    assert stored(json.dumps([text])) == json.dumps([text])


@pytest.mark.slow
@given(
    st.recursive(
        st.sampled_from(SECRETS + ORDINARY) | st.text() | st.integers(),
        lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["password", "a", "token"]), inner),
        max_leaves=6,
    )
)
def test_redacted_json_always_parses(value):
    assert type(json.loads(stored(json.dumps([value])))) is list


def test_a_key_in_a_header_a_url_an_argument_an_answer_and_an_exception_is_in_no_file(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", VALUE)  # no known shape: only the environment gives it away
    for name, answer in (("main", f"use {VALUE}"), ("pr", f"try {VALUE}")):
        attributes = {
            "http.request.header.authorization": ["hunter-two"],
            "url.full": f"https://example.com/{VALUE}",
            "gen_ai.tool.name": "call",
            "gen_ai.tool.call.arguments": json.dumps({"password": "hunter-two", "note": VALUE}),
            "gen_ai.tool.call.result": answer,
            "nested": {"api_key": "hunter-two"},
        }
        with otelreplay.record(name):
            with (
                pytest.raises(ValueError, match=VALUE),
                trace.get_tracer("app").start_as_current_span(f"GET {VALUE}", attributes=attributes),
            ):
                raise ValueError(f"bad key {VALUE}")
            assert VALUE not in everything_on_disk()  # the journal too
    report = cli("compare", "main", "pr").out + cli("diff", "last", "--format", "json").out
    cli("export", "pr", "--output", "out.jsonl")
    assert "redacted" in report
    for secret in (VALUE, "hunter-two"):
        assert secret not in everything_on_disk() + report


def test_files_are_redacted_too_and_users_add_patterns():
    Path("pyproject.toml").write_text(
        "[tool.otelreplay]\nredact = ['\\d{3}-\\d\\d-\\d{4}', 'Zo\xeb\\S*']\n", encoding="utf-8"
    )
    save(
        "input.jsonl",
        case(tool("t", {"ssn": "123-45-6789", "who": "Zo\xeb", "n": 1}), llm("q", f"sk-{VALUE}")),
    )
    assert VALUE not in cli("show", "input.jsonl", "--format", "json").out
    cli("ingest", "input.jsonl", "--run", "main")
    assert json.loads(*column("SELECT input FROM steps WHERE kind = 'tool'")) == {
        "ssn": REDACTED,
        "who": REDACTED,
        "n": 1,
    }
    assert VALUE not in everything_on_disk()


def test_the_prefilter_skips_an_ordinary_span():
    (span,) = msgspec.convert(
        [["0" * 32, "0" * 16, None, "s", 1, 2, llm("q", "a", tokens=(1, 2)).attributes]], list[Span]
    )
    assert not Redactor().may_change(msgspec.msgpack.encode(span))


def test_a_very_long_key_in_the_environment_is_redacted(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := VALUE * 3000)
    assert Redactor().text(f"it is {key}.") == "it is [REDACTED]."
