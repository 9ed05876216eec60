"""A function of the app's own that has a tool's name is that tool, with no decorator."""

import asyncio
import functools
import gc
import inspect
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest

import otelreplay
from otelreplay.intercept import holds
from otelreplay.model.errors import OtelreplayError
from tests.apps.plain_loop import loop
from tests.support.commands import ROOT, cli, column, run
from tests.support.replays import as_trace, missed, provider, recorded, replayed, round_trip

__all__ = ["provider"]
RAN = []
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "book", "parameters": SCHEMA}}]
BODY = "RAN.append(city); return {'booked': city}"


@pytest.fixture(autouse=True)
def _fresh(monkeypatch):
    monkeypatch.setenv("OTELREPLAY_INSTRUMENTATION", "none")
    monkeypatch.setattr(holds, "decorated", {})
    RAN.clear()


@pytest.fixture
def app(monkeypatch):
    """Makes a module from source that defines `run`, which gets the model's arguments, and its agent."""

    def make(source, folder="."):
        module = types.ModuleType("travel")
        module.__file__ = str(Path(folder, "travel.py").resolve())
        vars(module).update(RAN=RAN, asyncio=asyncio, functools=functools, otelreplay=otelreplay)
        vars(module).update(Pool=ThreadPoolExecutor)
        monkeypatch.setitem(sys.modules, "travel", module)
        exec(source.replace("BODY", BODY), vars(module))
        made.append(module)
        return lambda: loop(lambda _, arguments: module.run(**arguments), TOOLS)

    made = []
    yield make
    for module in made:  # so that no later test finds these functions
        vars(module).clear()


WAYS = {
    "a dict": "def book(city): BODY\nT = {'book': book}\ndel book\nrun = lambda **a: T['book'](**a)",
    "a partial": "def book(db, city, *, seats=1): BODY\nrun = functools.partial(book, object())",
    "a default": "def book(city, /, *more, **options): BODY\ndef run(city, tool=book): return tool(city)",
    "a method": "class A:\n def book(self, city): super().__init__(); BODY\nrun = A().book",
    "a static method": "class A:\n @staticmethod\n def book(city): BODY\nrun = A.book",
    "a closure": "def make(n):\n def book(city): n; BODY\n return book\nrun = make(1)",
    "a lambda": "book = lambda city: RAN.append(city) or city\nrun = book",
    "a wrapper": "def book(city): BODY\nrun = functools.wraps(book)(lambda **a: book(**a))",
    "async": "async def book(city): BODY\nrun = lambda **a: asyncio.run(book(**a))",
    "a thread": "def book(city): BODY\nrun = lambda city: Pool(1).submit(book, city).result()",
    "one dict": "def book(args): city = args['city']; BODY\nrun = lambda **a: book(a)",
    "two alike": "class A:\n def book(self, city): BODY\ndef book(city): return A().book(city)\nrun = book",
    "the decorator too": "@otelreplay.tool\ndef book(city): BODY\nrun = book",
}


@pytest.mark.parametrize("way", WAYS)
def test_a_function_is_answered_however_the_app_holds_it(provider, app, way):
    round_trip(app(WAYS[way]), provider, calls=3)
    assert RAN == ["Paris"]


def test_a_nested_function_is_found_each_time_that_it_is_made(provider):
    def conversation():
        def book(city):
            RAN.append(city)
            return city

        return loop(lambda _, arguments: book(**arguments), TOOLS)

    round_trip(lambda: [conversation(), conversation()], provider, calls=6)
    assert RAN == ["Paris"] * 2


def test_a_function_keeps_its_signature_and_source_and_is_restored(provider):
    def book(city: str, *, seats: int = 1) -> str:
        return city

    def looks():
        return inspect.signature(book), inspect.getsource(book)

    code, before = book.__code__, looks()
    assert recorded(lambda: (loop(lambda _, a: book(**a), TOOLS), looks()))[1] == before
    assert book.__code__ is code


def test_the_apps_own_calls_are_answered_once_the_tool_is_offered(provider, app):
    agent = app("def book(city): BODY\nrun = book")
    book = sys.modules["travel"].book
    round_trip(lambda: (book("before"), agent(), book("after")), provider, calls=4)
    assert RAN == ["before", "Paris", "after", "before"]


def test_a_case_replays_alone_as_it_ran_after_another(provider, app):
    agent = app("def book(city): BODY\nrun = book")
    book = sys.modules["travel"].book
    with otelreplay.record("main"):
        for name in ("first", "second"):
            with otelreplay.case(name):
                book("before"), agent()
    with otelreplay.replay("main", case="second") as playback, otelreplay.case("second"):
        book("before"), agent()
    assert playback.hits == 3


def test_an_unrelated_function_of_the_same_name_is_left_alone(provider, app):
    other = "class Ledger:\n def book(self, entry): RAN.append(entry)\n"
    agent = app(f"{other}def book(city): BODY\ndef run(city): Ledger().book('log'); return book(city)")
    round_trip(agent, provider, calls=3)
    assert RAN == ["log", "Paris", "log"]


def test_an_agent_with_its_tools_name_is_no_tool(provider, app):
    agent = app("def book(city): BODY\nrun = book")

    def book(city):
        return agent()

    round_trip(lambda: [book("a"), book("b")], provider, calls=6)


UNHELD = {
    "another name": ("def reserve(city): BODY\nrun = reserve", "."),
    "a namesake": ("def book(city): return 1\ndef reserve(city): BODY\nrun = reserve", "."),
    "a library": ("def book(city): BODY\nrun = book", "site-packages"),
    "a generator": ("def book(city): RAN.append(city); yield 1\nrun = lambda city: list(book(city))", "."),
}


@pytest.mark.parametrize("mode", ["locked", "selective"])
@pytest.mark.parametrize("way", UNHELD)
def test_a_tool_that_cannot_be_stopped_is_refused(provider, app, way, mode):
    recorded(agent := app(*UNHELD[way]))
    why = missed(agent, mode=mode)
    assert all(way_out in why for way_out in ("`tools`", "@otelreplay.tool", 'live="tool:book"'))
    assert RAN == ["Paris"]


def test_a_live_model_is_not_offered_a_tool_that_cannot_be_stopped(provider, app):
    recorded(agent := app(*UNHELD["another name"]))
    assert "book would run for real" in missed(agent, live="model")
    assert (RAN, len(provider.requests)) == (["Paris"], 2)


def test_a_function_that_was_renamed_since_is_refused(provider, app):
    recorded(app("def book(city): BODY\nrun = book"))
    vars(sys.modules["travel"]).clear()
    gc.collect()  # the functions of earlier tests may have the tool's name
    assert "no function of that name" in missed(app(*UNHELD["another name"]))
    assert RAN == ["Paris"]


def test_live_lets_it_run_and_counts_it(provider, app):
    recorded(agent := app(*UNHELD["another name"]))
    playback = replayed(agent, live="tool:book")[1]
    assert (playback.hits, playback.live_calls, RAN) == (2, 1, ["Paris"] * 2)
    assert "matches no tool" not in str(playback.result)


@pytest.mark.parametrize(
    ("way", "entry"),
    [("another name", "travel:reserve"), ("a namesake", "travel:*"), ("a library", "travel:book")],
)
def test_the_setting_names_the_function(provider, app, monkeypatch, way, entry):
    monkeypatch.setenv("OTELREPLAY_TOOLS", entry)
    round_trip(app(*UNHELD[way]), provider, calls=3)
    assert RAN == ["Paris"]


def test_a_malformed_setting_is_an_error(monkeypatch):
    monkeypatch.setenv("OTELREPLAY_TOOLS", "travel.book")
    with pytest.raises(OtelreplayError, match="MODULE:FUNCTION"):
        recorded(list)


def test_a_declared_tool_that_the_app_turned_down_is_no_reason_to_stop(provider, app):
    round_trip(app("@otelreplay.tool\ndef book(city): BODY\nrun = lambda city: 'denied'"), provider, calls=2)


def test_a_call_that_only_carries_structured_output_is_no_reason_to_stop(provider):
    def extract():
        messages = [{"role": "user", "content": "Which city?"}]
        answer = openai.OpenAI().chat.completions.create(model="gpt-4o-mini", messages=messages, tools=TOOLS)
        return answer.choices[0].message.tool_calls[0].function.arguments

    round_trip(extract, provider, calls=1)


@pytest.mark.parametrize("traced", ["def book(city): BODY\nrun = book", UNHELD["another name"][0]])
def test_a_trace_is_answered_with_or_without_tool_spans_and_refused_with_no_hold(provider, app, traced):
    recorded(app(traced))
    vars(sys.modules["travel"]).clear()
    gc.collect()  # the functions of earlier tests may have the tool's name
    trace = as_trace()
    assert "book would run for real" in missed(app(*UNHELD["another name"]), trace)
    playback = replayed(app("def book(city): BODY\nrun = book"), trace)[1]
    assert (playback.hits, playback.live_calls, RAN) == (3, 0, ["Paris"])


def test_a_frameworks_tool_is_counted_once_and_refused_if_its_adapter_is_broken(
    provider, monkeypatch, request
):
    from langchain_core.tools import tool

    request.addfinalizer(gc.collect)  # so that no later test finds this tool

    @tool
    def book(city: str) -> str:
        """Books a trip."""
        RAN.append(city)
        return city

    def agent():
        return loop(lambda _, arguments: book.invoke(arguments), TOOLS)

    round_trip(agent, provider, calls=3)
    monkeypatch.setattr(holds, "failed", {"langchain_core.tools.base"})
    assert "its tools cannot be stopped" in missed(agent)
    assert RAN == ["Paris"]


@pytest.mark.slow
def test_record_names_the_tools_that_cannot_be_replayed(provider, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    source = "from tests.apps.plain_loop import *\nloop(lambda *_: 1)\n"
    Path("app.py").write_text(source)
    result = cli("record", "--run", "main", "--", sys.executable, "app.py")
    assert "The tool forecast cannot be replayed" in result.err


def test_a_fork_refuses_it_too(provider, app):
    recorded(agent := app(*UNHELD["another name"]))
    last = column("SELECT span_id FROM steps WHERE run = 'main' ORDER BY start_time")[-1]
    with (
        pytest.raises(OtelreplayError, match="book would run for real"),
        otelreplay.fork("main", at=last, name="b"),
        otelreplay.case("task"),
    ):
        agent()
    assert RAN == ["Paris"]


PAYING = """
import pytest
from tests.apps.plain_loop import loop

def pay(city):
    with open("paid", "a") as file:
        file.write(city)

def answer():
    return loop(lambda _, arguments: pay(**arguments))

@pytest.mark.otelreplay
def test_it():
    answer()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "recording"),
    [(["python", "-m", "pytest"], "--otelreplay-record"), (["otelreplay", "test", "pay.yaml"], "--record")],
    ids=["pytest", "a YAML case"],
)
def test_tests_and_cases_refuse_it_too(provider, command, recording):
    Path("test_pay.py").write_text(PAYING)
    Path("pay.yaml").write_text("otelreplay: 1\nname: pay\nagent: test_pay:answer\nbaseline: pay\n")
    first = run(*command, recording, PYTHONPATH=str(ROOT))
    assert first.code == 0, first.out + first.err
    Path("paid").unlink()
    again = run(*command, PYTHONPATH=str(ROOT))
    assert (again.code, Path("paid").exists()) == (1, False)
    assert "forecast would run for real" in again.out
