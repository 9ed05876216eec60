"""`otelreplay replay`, and the demo agent from a fresh clone."""

import os
import shutil
import sys
import threading
from pathlib import Path

import pytest
from langchain_core.messages import SystemMessage

import otelreplay
from otelreplay.demo import agent as demo
from otelreplay.demo.model import serving, support_script
from tests.support.commands import cli, column, program

AGENT = [sys.executable, "-m", "otelreplay.demo.agent"]


def run_demo(url, style=""):
    graph = demo.build_agent(url)
    return [demo.answer(graph, ticket, style) for ticket in demo.TICKETS]


def move_to_a_clone(monkeypatch):
    assert cli("baseline", "set", "support", "main").code == 0
    shutil.copytree("baselines", "clone/baselines")
    monkeypatch.chdir("clone")


def tool_bodies(action):
    """The action's value, and the demo's tools whose bodies ran meanwhile."""
    ran, tools = [], ("lookup_order", "get_refund_policy", "track_parcel", "issue_refund")

    def watch(frame, event, _):
        if frame.f_code.co_name in tools:
            ran.append(frame.f_code.co_name)

    threading.settrace(watch)
    sys.settrace(watch)
    try:
        return action(), ran
    finally:
        sys.settrace(None)
        threading.settrace(None)


@pytest.mark.parametrize("style", ["", "--async", "--stream"])
def test_the_demo_replays_offline_from_a_fresh_clone(monkeypatch, style):
    with serving() as url, otelreplay.record("main"):
        expected, ran = tool_bodies(lambda: run_demo(url, style))
    assert len(ran) == 5 and expected[0] == "We have refunded $84 for order A-1042."
    move_to_a_clone(monkeypatch)
    with otelreplay.replay("support", strict_order=True) as playback:
        assert tool_bodies(lambda: run_demo(url, style)) == (expected, [])
    assert (playback.hits, playback.live_calls, playback.unused, playback.hit_rate) == (14, 0, 0, 1)


def test_the_command_replays_the_demo_and_reports(monkeypatch):
    with serving() as url, otelreplay.record("main"):
        run_demo(url)
    move_to_a_clone(monkeypatch)
    ran = cli("replay", "support", "--run", "pr", "--format", "json", "--", *AGENT)
    stats = ran.json["replay"]
    assert (ran.code, ran.json["candidate"], stats["hits"], stats["live_calls"]) == (0, "pr", 14, 0)
    assert stats["cost_saved_usd"] == pytest.approx(column("SELECT sum(cost_usd) FROM steps")[0])


def test_locked_names_an_edited_prompt_and_selective_sends_only_that(monkeypatch):
    heard = []
    with serving(lambda request: heard.append(request) or support_script(request)) as url:
        with otelreplay.record("main"):
            run_demo(url)
        del heard[:]
        monkeypatch.setattr(demo, "SystemMessage", lambda t: SystemMessage(t.replace("Resolve", "Settle")))
        with pytest.raises(otelreplay.TrajectoryDivergenceError) as raised, otelreplay.replay("main"):
            run_demo(url)
        assert 'system prompt: expected "Resolve this billing' in str(raised.value) and not heard
        assert 'got "Settle this billing' in str(raised.value)
        with otelreplay.replay("main", "selective", check=False) as playback:
            run_demo(url)
    assert [request["messages"][0]["content"].split()[0] for request in heard] == ["Settle"] * 5
    assert (playback.hits, playback.live_calls, playback.verdict) == (9, 5, "fail")
    assert set(playback.result.causes.select("name", "change").rows()) == {("plan", "prompt")}


COUNTER = """
    import contextlib, os, sys, otelreplay

    @otelreplay.tool
    def draw(box):
        with open("ran.txt", "a") as file:
            file.write("x")
        return os.path.getsize("ran.txt")

    with otelreplay.case(sys.argv[1]), contextlib.suppress(Exception):
        print(draw(sys.argv[2]), flush=True)
    os._exit(0)
"""


def test_processes_share_one_recording_and_a_swallowed_miss_exits_1(capfd, monkeypatch):
    monkeypatch.setenv("OTELREPLAY_INSTRUMENTATION", "none")
    once = f"{sys.executable} {program(COUNTER)} lottery"
    twice = ["sh", "-c", f"{once} red; {once} red"]
    assert cli("record", "--run", "main", "--", *twice).code == 0
    assert cli("replay", "main", "--", *twice).code == 0
    assert capfd.readouterr().out.split() == ["1", "2", "1", "2"]

    ran = cli("replay", "main", "--", *once.split(), "blue")
    assert ran.code == 1 and 'box: expected "red", got "blue"' in ran.out
    assert 'box: expected "red", got "blue"' in capfd.readouterr().err
    assert os.path.getsize("ran.txt") == 2


def test_a_process_that_cannot_start_its_replay_does_not_run_live():
    with otelreplay.record("main"):
        otelreplay.tool(name="noop")(lambda: 1)()
    app = f"OTELREPLAY_LEVEL=wrong {sys.executable} -c \"open('ran.txt', 'w')\""
    assert cli("replay", "main", "--", "sh", "-c", app).code == 3
    assert not Path("ran.txt").exists()


def test_wrong_calls():
    cli("replay", "main").refused("COMMAND")
    cli("replay", "main", "--", "no-such-program").refused("no such command")
    cli("replay", "main", "--", "true").refused("no run 'main'")
    cli("replay", "main", "--live", "modle", "--", "true").refused("did you mean 'model'")
    cli("baseline").refused("ACTION")
