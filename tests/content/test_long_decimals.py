"""A JSON number keeps the digits that a float would lose."""

import json
from decimal import Decimal

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

import otelreplay
from otelreplay.content.values import parse, to_json, to_text
from otelreplay.intercept.http import answer_of
from otelreplay.model.call import Call
from otelreplay.store.calls import add_calls, read_calls
from otelreplay.store.opening import open_store
from tests.support.commands import cli
from tests.support.exports import langsmith_runs, written
from tests.support.replays import provider, round_trip  # noqa: F401
from tests.support.traces import case, compared, save, tool

LONG = "7.000000000000000001"


def verdict(old, new, shape='{"wei": %s}', **settings):
    for run, number in (("old", old), ("new", new)):
        cli("ingest", save("t.jsonl", case(tool("balance", {}, shape % number))), "--run", run)
    return otelreplay.compare("old", "new", **settings).verdict


@pytest.mark.parametrize(
    "shape", ['{"wei": %s}', 'It holds {"wei": %s} now.', '["{\\"a\\": %s}"]', "[NaN, %s]"]
)
def test_the_last_digit_counts_wherever_json_is_read(shape):
    assert verdict(LONG, "7.000000000000000002", shape) == "fail"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (LONG, "7", "fail"),
        (LONG, f'"{LONG}"', "fail"),
        ("9007199254740993.0", "9007199254740992.0", "fail"),
        ("1e-400", "2e-400", "fail"),
        (LONG, LONG + "00", "pass"),
        (LONG, "70.00000000000000001e-1", "pass"),
        ("1.0", "1.00", "pass"),
        ("0.1", "0.10000000000000000000", "pass"),
        ("0.1", "0.10000000000000001", "pass"),
    ],
)
def test_numbers_are_compared_by_value(old, new, expected):
    assert verdict(old, new) == expected


def test_a_tolerance_applies():
    old, new = (case(tool("balance", {}, f'{{"wei": {number}}}')) for number in (LONG, 7.01))
    assert compared(old, new, tolerances={"wei": 0.1}).verdict == "pass"


def test_a_number_in_an_exports_own_json_counts():
    runs = langsmith_runs()
    next(run for run in runs if run["run_type"] == "tool")["outputs"] = {"wei": "AMOUNT"}
    numbers = LONG, LONG, "7.000000000000000002"
    old, *others = (
        written(json.dumps(runs).replace('"AMOUNT"', n), f"{at}.json") for at, n in enumerate(numbers)
    )
    assert [otelreplay.compare(old, new).verdict for new in others] == ["pass", "fail"]


@given(st.decimals(allow_nan=False, allow_infinity=False) | st.floats(allow_nan=False, allow_infinity=False))
def test_a_number_is_written_as_it_was_read(number):
    for write in (to_json, to_text):
        (back,) = json.loads(write(parse(f"[{number}]")), parse_float=Decimal)
        assert back == Decimal(str(number)) or f"{float(back):.17g}" == f"{number:.17g}"


def test_a_stored_answer_is_given_back_with_its_digits():
    body, run = f'{{"score":{LONG},"label":"{LONG}"}}', open_store("store").run("main")
    answer = answer_of(200, "application/json", body.encode())
    add_calls(run, [Call(kind="llm", name="chat", request={}, answer=answer)])
    assert to_json(read_calls(run)[0].answer.body) == body


def test_an_unchanged_agent_replays(provider):  # noqa: F811
    def agent():
        messages = [{"role": "user", "content": f'{{"wei": {LONG}}}'}]
        return (
            openai.OpenAI()
            .chat.completions.create(model="gpt-4o", messages=messages)
            .choices[0]
            .message.content
        )

    provider.answers = [f'{{"wei": {LONG}}}']
    assert LONG in round_trip(agent, provider, calls=1)
