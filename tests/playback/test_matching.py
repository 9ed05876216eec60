"""Which recording answers which call, in each mode."""

import asyncio
import contextlib
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import openai
import pytest
from langchain_openai import ChatOpenAI

import otelreplay
from otelreplay.intercept import hooks
from otelreplay.intercept.exchange import Hook
from otelreplay.model.call import Answer
from otelreplay.playback.errors import Stuck
from tests.support.commands import cli, column
from tests.support.replays import ask, missed, provider, recorded, replayed, round_trip

__all__ = ["provider"]
KEY = "sk-madeUp0123456789abcdefXYZ"


def counting(name="metrics", answer=None):
    """A tool that takes any keywords. Unless told otherwise, it says how often it has run."""

    @otelreplay.tool(name=name)
    def function(**arguments):
        function.ran.append(arguments)
        return answer(**arguments) if answer else len(function.ran)

    function.ran = []
    return function


@pytest.mark.slow
def test_calls_match_in_any_order_and_thread(provider):
    answers = recorded(lambda: [ask("A"), ask("B")])

    def backwards():
        with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
            return [one.submit(ask, "B").result(), other.submit(ask, "A").result()]

    swapped, playback = replayed(backwards, check=False)
    assert (swapped, playback.misses, len(provider.requests)) == (answers[::-1], [], 2)
    assert "came out of order" in missed(backwards, strict_order=True)
    assert replayed(lambda: [ask("A"), ask("B")], strict_order=True)[0] == answers


@pytest.mark.slow
def test_one_request_twice_gets_both_answers_and_is_then_used_up(provider):
    provider.answers = ["bad", "good"]
    assert round_trip(lambda: [ask("A"), ask("A")], provider, calls=2) == ["bad", "good"]
    message = missed(lambda: [ask("A") for _ in range(3)])
    assert "is used up: it has been answered 2 times" in message and "no recorded call" not in message


@pytest.mark.slow
def test_another_trial_does_not_answer_a_second_refund():
    refund = counting("refund")
    with otelreplay.record("main"):
        for _ in range(2):
            with otelreplay.case("task"):
                refund(amount=42)
    assert replayed(lambda: refund(amount=42))[1].unused == 0
    assert "used up" in missed(lambda: [refund(amount=42), refund(amount=42)])


@pytest.mark.slow
def test_each_case_gets_its_own_answer_to_a_shared_request():
    stock = counting("stock")
    with otelreplay.record("main"):
        for case in "ab":
            with otelreplay.case(case):
                stock(item="tea")
    with otelreplay.replay("main"):
        for case, expected in (("b", 2), ("a", 1)):
            with otelreplay.case(case):
                assert stock(item="tea") == expected
    with otelreplay.replay("main", case="b") as playback, otelreplay.case("b"):
        stock(item="tea")
    assert (playback.hits, playback.unused) == (1, 0)


@pytest.mark.slow
def test_a_swallowed_miss_fails_and_names_the_nearest_call_key_by_key():
    metrics = counting()
    recorded(lambda: [metrics(service="db", window="1h"), metrics(service="api", window="15m")])

    def agent():
        metrics(service="db", window="1h")
        with contextlib.suppress(Exception):
            metrics(service="api", window="30m")

    assert (
        'Missed   no recorded call matches metrics(service="api", window="30m")\n'
        "         nearest: call 2 of case 'task'\n"
        '         window: expected "15m", got "30m"\n'
        '         if the change is intended, record this case again, or use live="tool:metrics"\n'
    ) in missed(agent, check=False)
    assert len(metrics.ran) == 2
    assert cli("diff", "last", "--format", "json").json["verdict"] == "fail"


@pytest.mark.slow
def test_an_agent_that_retries_a_miss_without_end_is_stopped():
    metrics = counting()
    recorded(lambda: metrics(window="15m"))

    def agent():
        while True:
            with contextlib.suppress(Exception):
                return metrics(window="30m")

    with pytest.raises(otelreplay.TrajectoryDivergenceError) as raised:
        replayed(agent)
    assert isinstance(raised.value.__cause__, Stuck)


@pytest.mark.slow
def test_a_call_that_is_no_longer_made_fails_the_block():
    metrics = counting()
    recorded(lambda: [metrics(window="15m"), metrics(window="1h")])
    assert "did not pass" in missed(lambda: metrics(window="15m"))
    playback = replayed(lambda: metrics(window="15m"), check=False)[1]
    assert (playback.verdict, playback.unused, playback.hit_rate) == ("fail", 1, 1.0)


@pytest.mark.slow
def test_the_error_of_a_block_holds_the_root_cause_and_the_fix():
    stock = {"left": 3}
    count, order = counting("count", lambda: dict(stock)), counting("order")

    def agent():
        order(amount=10 - count()["left"])

    with otelreplay.record("main"):
        for case in ("task", "other"):
            with otelreplay.case(case):
                agent()
    cli("baseline", "set", "v1", "main")
    assert "name them with case=" in missed(agent, "v1")

    stock["left"] = 5
    with pytest.raises(otelreplay.TrajectoryDivergenceError) as raised:
        replayed(agent, "v1", live="tool:count")
    assert str(raised.value).startswith("no recorded call matches order(amount=5)\n")
    for expected in ("Root cause: tool count changed its output", "left: 3 -> 5", "baseline set v1 RUN"):
        assert expected in str(raised.value)
    assert "agent" in [entry.name for entry in raised.traceback]

    with pytest.raises(ZeroDivisionError, match="Root cause: tool order was removed"):
        replayed(lambda: count() and 1 / 0, "v1")


@pytest.mark.slow
def test_fresh_ids_and_the_time_are_masked_and_an_answer_quotes_the_new_id(provider):
    note = counting("note", lambda session, at: {"saved": session})

    def agent(other=None):
        ask("Start")
        session = str(uuid.uuid4())
        assert note(session=session, at=datetime.now(UTC).isoformat()) == {"saved": session}
        return ask(f"Session {other or session}, at {datetime.now(UTC).timestamp()}.")

    round_trip(agent, provider, calls=3)
    assert "messages[0].content: expected" in missed(lambda: agent(other=uuid.uuid4()))


def test_a_time_that_is_not_now_is_not_masked():
    book, day = counting("book"), (datetime.now(UTC) + timedelta(days=31)).date()
    recorded(lambda: book(at=f"{day}T10:00:00Z"))
    assert f'at: expected "{day}T10:00:00Z", got "{day}T15:00:00Z"' in missed(
        lambda: book(at=f"{day}T15:00:00Z")
    )


@pytest.mark.slow
@pytest.mark.parametrize("live", [(), "tool:accounts"])
def test_the_other_of_two_listed_ids_does_not_match(live):
    accounts = counting("accounts", lambda: [{"id": str(uuid.uuid4()), "name": n} for n in ("Ann", "Bo")])
    close = counting("close")
    recorded(lambda: close(account=accounts()[0]["id"]))
    assert replayed(lambda: close(account=accounts()[0]["id"]), live=live)[1].verdict == "pass"
    assert "account: expected" in missed(lambda: close(account=accounts()[1]["id"]), live=live)
    assert "account: expected" in missed(lambda: accounts() and close(account=str(uuid.uuid4())), live=live)
    assert len(close.ran) == 1


@pytest.mark.slow
def test_an_id_in_the_input_is_data(provider):
    recorded(lambda: ask(f"Cancel {uuid.uuid4()}"))
    assert "messages[0].content: expected" in missed(lambda: ask(f"Cancel {uuid.uuid4()}"))


@pytest.mark.slow
def test_the_users_masks_apply(monkeypatch):
    metrics = counting()
    recorded(lambda: metrics(window="15m", nonce="a"))
    monkeypatch.setenv("OTELREPLAY_MASK_PATHS", "metrics:input.nonce")
    assert replayed(lambda: metrics(window="15m", nonce="b"))[0] == 1
    assert "window" in missed(lambda: metrics(window="30m", nonce="b"))


@pytest.mark.slow
def test_what_no_span_shows_still_has_to_match(provider):
    def agent(**options):
        return ChatOpenAI(model="gpt-4o-mini").invoke([{"role": "user", "content": "Hi"} | options]).text

    recorded(lambda: agent(name="ann"))
    assert 'expected "ann", got "bo"' in missed(lambda: agent(name="bo"))


@pytest.mark.slow
def test_each_mode_and_live_part(provider):
    refund = counting("refund", lambda amount: "done")

    def agent(prompt="Decide", amount=42):
        return ask("Classify"), ask(prompt), refund(amount=amount)

    def live_calls(prompt="Decide", **options):
        before = len(provider.requests), len(refund.ran)
        playback = replayed(lambda: agent(prompt), check=False, **options)[1]
        made = len(provider.requests) - before[0], len(refund.ran) - before[1]
        assert playback.live_calls == sum(made) == 3 - playback.hits
        return made

    recorded(agent)
    assert live_calls(mode="selective") == (0, 0)
    assert live_calls(mode="selective", prompt="Decide now") == (1, 0)
    assert live_calls(mode="full") == (2, 1)
    assert live_calls(live="model") == (2, 0)
    assert live_calls(live="tools") == live_calls(live="tool:ref*") == (0, 1)
    ran = len(refund.ran)
    assert "amount: expected 42, got 84" in missed(lambda: agent(amount=84), mode="selective")
    assert len(refund.ran) == ran
    assert "did you mean 'refund'" in repr(replayed(agent, live="tool:refnud")[1].result)
    assert replayed(agent)[1].cost_saved_usd == pytest.approx(2 * (100 * 0.15 + 10 * 0.6) / 1e6)


@pytest.mark.slow
def test_replays_side_by_side_do_not_see_each_other():
    stock = counting("stock")
    for run in ("a", "b"):
        recorded(lambda: stock(item="tea"), run)
    both_inside = threading.Barrier(2, timeout=30)

    def in_thread(source):
        def agent():
            both_inside.wait()
            with ThreadPoolExecutor(1) as pool:
                value = pool.submit(stock, item="tea").result()
            both_inside.wait()
            return value

        return replayed(agent, source)[0]

    async def in_task(source):
        with otelreplay.replay(source), otelreplay.case("task"):
            await asyncio.sleep(0)
            value = stock(item="tea")
            await asyncio.sleep(0)
        return value

    async def tasks():
        return await asyncio.gather(in_task("a"), in_task("b"))

    with ThreadPoolExecutor(2) as pool:
        assert [*pool.map(in_thread, "ab"), *pool.map(in_thread, "aa")] == [1, 2, 1, 1]
    assert asyncio.run(tasks()) == [1, 2]
    assert len(stock.ran) == 2


@pytest.mark.slow
def test_a_secret_is_in_no_file_and_replay_still_matches(provider):
    login = counting("login", lambda api_key: {"token_for": api_key})

    @otelreplay.tool
    def fail():
        raise PermissionError(f"bad key {KEY}")

    def agent():
        client = openai.OpenAI(
            api_key=KEY, default_query={"key": KEY}, default_headers={"X-Team": "header-of-the-request"}
        )
        login(api_key=KEY)
        with pytest.raises(PermissionError):
            fail()
        ask(f"Use {KEY}", client)
        list(ask("Stream it", client, stream=True))

    provider.answers = [f"It is {KEY}", f"Say {KEY} again"]
    round_trip(agent, provider, calls=4)
    report = missed(lambda: login(api_key=KEY, other=KEY))
    written = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file()).decode("latin-1")
    written += report + cli("diff", "last").out + str(column("SELECT attributes::VARCHAR FROM spans"))
    for secret in (KEY, KEY[6:11], KEY[11:16], "header-of-the"):
        assert secret not in written, secret


@pytest.mark.slow
def test_a_placeholder_is_never_sent_live(provider):
    login = counting("login", lambda: {"api_key": KEY})
    recorded(lambda: ask(f"Use {login()}"))
    message = missed(lambda: ask(f"Use {login()}"), live="model")
    assert "[REDACTED] in place of a secret" in message and "--live tool:login" in message
    assert len(provider.requests) == 1


@pytest.mark.slow
def test_a_hook_can_see_answer_and_refuse_calls(provider):
    seen, stock = [], counting("stock")

    class Watch(Hook):
        def before(self, exchange):
            if exchange.call.request == {"item": "gold"}:
                raise PermissionError("over budget")
            return Answer(value=99) if exchange.call.request == {"item": "tea"} else None

        def after(self, exchange):
            seen.append((exchange.call.name, exchange.is_live))

    with otelreplay.record("main"), hooks.attached(Watch()):
        assert (stock(item="tea"), ask("Hi")) == (99, "Answer 1.")
        with pytest.raises(PermissionError):
            stock(item="gold")
    assert (seen, stock.ran) == ([("stock", False), ("openai.chat", True), ("stock", False)], [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"mode": "loose"}, "use one of locked"),
        ({"live": "tool"}, "did you mean 'tools'"),
        ({"run": "main"}, "overwrite its own source"),
        ({"source": "mian"}, "did you mean 'main'"),
    ],
)
def test_a_wrong_call_runs_nothing(options, words):
    metrics = counting()
    recorded(metrics)
    with pytest.raises(otelreplay.OtelreplayError, match=words):
        replayed(metrics, **options)
    assert (len(metrics.ran), column("SELECT run FROM runs")) == (1, ["main"])
