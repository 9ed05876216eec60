"""A secret that was seen beside its name is redacted without it too, and an unchanged agent still passes."""

import json

import pytest

import otelreplay
from otelreplay.content.redaction.memory import MOST_VALUES, Memory
from otelreplay.content.redaction.redactor import REDACTED, Redactor
from otelreplay.model.span import Span
from tests.content.test_no_stored_secret import KEY, MARK, leaks
from tests.support.commands import cli
from tests.support.replays import ask, provider, recorded, replayed, round_trip
from tests.support.traces import case, llm, save, tool

__all__ = ["provider"]


@otelreplay.tool
def read_config():
    return {"file": f"[db]\npassword = {KEY}\n"}


@otelreplay.tool
def run(command):
    return "done"


def reads_and_passes_on():
    password = read_config()["file"].split()[-1]
    run(f"connect ann {password}")
    return ask(f"I got in with {password}.")


def passes(baseline, candidate):
    return otelreplay.compare(baseline, candidate).verdict == "pass"


@pytest.mark.slow
def test_a_secret_that_the_agent_read(provider):
    provider.answers = ["Fine."] * 3
    round_trip(reads_and_passes_on, provider, calls=3)
    recorded(reads_and_passes_on, "again")
    recorded(lambda: (read_config(), run(f"connect ann {KEY[::-1]}"), ask(f"I got in with {KEY}.")), "other")
    assert leaks() == []
    assert passes("v1", "again") and otelreplay.compare("v1", "other").verdict == "fail"
    with pytest.raises(otelreplay.TrajectoryDivergenceError):
        replayed(lambda: (read_config(), run(f"connect ann {KEY[::-1]}")), "v1")


@pytest.mark.slow
def test_a_secret_that_the_agent_wrote():
    round_trip(lambda: (run(f"login --password {KEY}"), run(f"connect ann {KEY}")), calls=2)
    assert leaks() == []


@pytest.mark.slow
def test_an_agent_with_its_own_copy_of_a_secret_that_an_answer_names_still_replays(provider):
    provider.answers = [f"password={KEY}", "Fine."]
    round_trip(
        lambda: (ask(f"Get in with {KEY}"), ask(f"Get in with {KEY}, please")) and 1, provider, calls=2
    )


@pytest.mark.slow
def test_a_case_passes_with_or_without_the_one_before_it():
    def first():
        with otelreplay.case("first"):
            run(f"login --password {KEY}")

    def second():
        with otelreplay.case("second"):
            run(f"connect ann {KEY}")

    for name, cases in (("main", (first, second)), ("reversed", (second, first))):
        with otelreplay.record(name):
            for each in cases:
                each()
    assert passes("main", "reversed")
    with otelreplay.replay("main") as playback:
        second()
        first()
    assert (playback.verdict, playback.hits) == ("pass", 2)


@pytest.mark.slow
def test_a_later_case_passes_on_what_an_earlier_one_read():
    def agent():
        with otelreplay.case("first"):
            password = read_config()["file"].split()[-1]
        with otelreplay.case("second"):
            run(f"connect ann {password}")

    with otelreplay.record("main"):
        agent()
    with otelreplay.replay("main") as playback:
        agent()
    assert (playback.verdict, playback.hits, leaks()) == ("pass", 2, [])


@pytest.mark.slow
def test_a_trace_file():
    save(
        "input.jsonl",
        case(tool("read", {}, f"password={KEY}"), tool("run", {"words": [KEY]}), llm(KEY, "ok")),
    )
    assert cli("ingest", "input.jsonl", "--run", "main").code == 0
    assert leaks("input.jsonl") == []


def through(redactor, *texts, trace="1"):
    spans = (Span(trace * 32, "1" * 16, None, "s", 1, 2, {"x": text}) for text in texts)
    return [redactor.span(span)[0].attributes["x"] for span in spans]


@pytest.mark.parametrize(
    ("named", "secret"),
    [
        (json.dumps(json.dumps({"password": f'{MARK}"é&1'})), f'{MARK}"é&1'),
        (f'{{"Authorization": "Bearer {KEY}"}}', KEY),
        (f"Cookie: theme=dark; sid={KEY}", KEY),
        ("user,password\nann,Harbor2024", "Harbor2024"),
    ],
)
def test_it_is_known_however_it_was_named_and_is_escaped(named, secret):
    later = through(Redactor(), named, f"use {secret}.", json.dumps([f"use {secret}."]), "theme=dark")[1:]
    assert later == [f"use {REDACTED}.", f'["use {REDACTED}."]', "theme=dark"]


def test_a_word_is_not_remembered_nor_a_secret_of_another_senders_trace():
    redactor = Redactor()
    assert through(redactor, f"password=postgres token={KEY}", "use postgres")[1] == "use postgres"
    assert through(redactor, KEY, trace="2") == [KEY]


def test_the_memory_is_bounded_and_keeps_the_latest():
    redactor = Redactor(memory=(memory := Memory()))
    for batch in range(3):
        through(redactor, " ".join(f"pwd={KEY}{batch}x{number:03}" for number in range(MOST_VALUES // 2)))
    assert len(memory.literals.starts) == MOST_VALUES
    assert through(redactor, f"{KEY}2x007", f"{KEY}0x007") == [REDACTED, f"{KEY}0x007"]
