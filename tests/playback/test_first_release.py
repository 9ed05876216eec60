"""A baseline of the first release has no answers for the kinds of call that it did not intercept."""

import gc
import shutil

import pytest

import otelreplay
from otelreplay.intercept import holds
from otelreplay.intercept.exchange import Exchange, through
from otelreplay.intercept.tools import tool_exchange
from otelreplay.model.call import Answer, Call
from tests.apps import catalog, plain_loop
from tests.support.commands import ROOT
from tests.support.replays import as_trace, missed, provider, recorded, replayed

__all__ = ["provider"]


@pytest.fixture
def old_baseline(provider, monkeypatch):
    """tests/apps/plain_loop.py in the case 'task', as the first release wrote it."""
    shutil.copytree(ROOT / "tests/fixtures/release-1-plain-loop", "baselines/v1")
    monkeypatch.setenv("OTELREPLAY_INSTRUMENTATION", "none")
    monkeypatch.setattr(plain_loop, "RAN", [])
    provider.answers = ["", "It is warm."] * 2


def as_adapter(name, arguments, run):
    return through(tool_exchange(name, arguments, object(), is_new_kind=True), run)


def with_adapter():
    return plain_loop.loop(lambda name, given: as_adapter(name, given, lambda: plain_loop.forecast(**given)))


def with_new_model_call():
    request = {"model": "other", "messages": [{"role": "user", "content": "Hello"}]}
    exchange = Exchange(Call(kind="llm", name="openai.chat", request=request, is_new_kind=True))
    if exchange.ask() is None:
        exchange.finish(Answer(status=200, body={"choices": [{"message": {"content": "Hi"}}]}))
    return with_adapter()


@pytest.mark.slow
@pytest.mark.parametrize(("agent", "live"), [(with_adapter, 1), (with_new_model_call, 2)])
def test_a_new_kind_of_call_runs_and_is_counted(old_baseline, provider, agent, live):
    _, playback = replayed(agent, "v1")
    assert (playback.verdict, playback.hits, playback.live_calls) == ("pass", 2, live)
    assert (plain_loop.RAN, provider.requests) == (["Paris"], [])
    assert "the tool forecast really ran (1 live call)" in str(playback.result)
    assert "record it again" in str(playback.result)


@pytest.mark.slow
def test_a_decorated_tool_inside_a_new_adapter_is_still_answered(provider, monkeypatch):
    shutil.copytree(ROOT / "tests/fixtures/release-1-redacted", "baselines/v1")
    monkeypatch.setenv("OTELREPLAY_INSTRUMENTATION", "none")
    stock = catalog.stock
    monkeypatch.setattr(catalog, "stock", lambda sku: as_adapter("stock", {"item": sku}, lambda: stock(sku)))
    with otelreplay.replay("v1") as playback:
        catalog.main()
    assert (playback.verdict, playback.hits, playback.live_calls) == ("pass", 5, 0)


@pytest.mark.slow
@pytest.mark.parametrize("source", [lambda: "main", as_trace], ids=["a new recording", "a trace"])
def test_nothing_else_lets_a_new_kind_of_call_through(old_baseline, source):
    recorded(with_adapter)
    assert "no recorded call matches the call to other" in missed(with_new_model_call, source())


@pytest.mark.slow
def test_a_plain_function_runs_as_it_did(old_baseline, monkeypatch):
    monkeypatch.setattr(holds, "decorated", {})
    gc.collect()  # earlier tests may have left a tool of this name
    playback = replayed(plain_loop.main, "v1")[1]
    assert (playback.hits, playback.live_calls, plain_loop.RAN) == (2, 1, ["Paris"])
    assert "record it again" in str(playback.result)


@pytest.mark.slow
def test_a_tool_that_is_still_not_intercepted_runs_as_it_did(old_baseline):
    playback = replayed(
        lambda: plain_loop.loop(lambda *_: {"city": "Paris", "degrees": 21, "unit": "C"}), "v1"
    )[1]
    assert (playback.hits, playback.live_calls) == (2, 1)
    assert "the tool forecast really ran" in str(playback.result)


@pytest.mark.slow
@pytest.mark.parametrize("agent", [plain_loop.main, with_adapter, with_new_model_call])
@pytest.mark.parametrize(("degrees", "verdict"), [(21, "pass"), (30, "fail")])
def test_a_recording_with_the_new_steps_compares_with_it(old_baseline, monkeypatch, agent, degrees, verdict):
    monkeypatch.setattr(plain_loop, "DEGREES", degrees)
    recorded(agent)
    result = otelreplay.compare("v1", "main")
    assert result.verdict == verdict
    assert ("tool forecast changed its output" in str(result)) == (verdict == "fail")
