"""Real agents in TypeScript and Go, against a scripted model."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import otelreplay
from tests.proxy.support import PROGRAMS, calls, causes, kept, record, replay
from tests.support.commands import ROOT, cli, column, run

pytestmark = pytest.mark.slow
RAN = Path("ran.txt")


@pytest.fixture
def steady(model):
    """The model gives the same words each time, so that only the agent can differ."""
    model.answers = ["It is mild."] * 200
    return model


def replays_offline(source, command, model, hits):
    RAN.unlink(missing_ok=True)
    asked = len(model.requests)
    ran = replay(source, command)
    stats = ran.json["replay"]
    assert (ran.code, stats["hits"], stats["live_calls"], stats["unused"]) == (0, hits, 0, 0), ran
    assert len(model.requests) == asked and not RAN.exists()


@pytest.mark.parametrize("agent", ["ai_sdk.mjs", "openai_sdk.mjs"])
def test_an_agent_is_recorded_compared_replayed_and_confirmed(node, steady, agent, monkeypatch):
    command = ["node", agent]
    record("main", command)
    assert sorted(calls("main")) == ["llm gpt-4o"] * 4 + ["tool weather"] * 2
    assert cli("baseline", "set", "sky", "main").code == 0
    record("same", command)
    assert causes("sky", "same") == ("pass", [])
    replays_offline("sky", command, steady, hits=6)
    for variable, value, cause in [
        ("PROMPT", "Be rude.", ("gpt-4o", "prompt")),
        ("DESCRIPTION", "The tides.", ("gpt-4o", "tools")),
        ("DEGREES", "64", ("weather", "output")),
    ]:
        with monkeypatch.context() as patch:
            patch.setenv(variable, value)
            record(variable, command)
        assert causes("sky", variable) == ("fail", [cause])
    RAN.unlink()
    asked = len(steady.requests)
    for variable, value in [("DEGREES", "64"), ("PROMPT", "Be rude.")]:
        with monkeypatch.context() as patch:
            patch.setenv(variable, value)
            ran = cli("confirm", "sky", variable, "--proxy", "--format", "json", "--", *command)
        assert [cause["proof"] for cause in ran.json["causes"]] == ["confirmed"], ran
    assert len(steady.requests) == asked and not RAN.exists()


@pytest.mark.parametrize("variable", ["STREAM", "SILENT"])
def test_the_ai_sdk_streams_retries_and_does_without_telemetry(node, steady, variable, monkeypatch):
    monkeypatch.setenv(variable, "1")
    steady.answers[0] = 503
    record("main", ["node", "ai_sdk.mjs"])
    assert column("SELECT count(DISTINCT trial) FROM steps") == [2]
    replays_offline("main", ["node", "ai_sdk.mjs"], steady, hits=7)


@pytest.mark.parametrize("agent", ["ai_sdk.mjs", "openai_sdk.mjs"])
def test_a_replay_stops_before_a_tool_that_is_not_wrapped(node, steady, agent, monkeypatch):
    monkeypatch.setenv("BARE", "1")
    assert "The tool weather cannot be replayed" in record("main", ["node", agent]).err
    assert calls("main").count("tool weather") == 2
    RAN.unlink()
    ran = replay("main", ["node", agent])
    assert ran.code == 1 and "--live tool:weather" in ran.json["replay"]["misses"][0] and not RAN.exists()
    assert replay("main", ["node", agent], "--live", "tool:weather").code == 0
    assert RAN.read_text() == "weather\n" * 2


def test_a_tool_that_lost_its_wrapper_does_not_run(node, steady, monkeypatch):
    record("main", ["node", "openai_sdk.mjs"])
    RAN.unlink()
    monkeypatch.setenv("BARE", "1")
    assert replay("main", ["node", "openai_sdk.mjs"]).code == 1 and not RAN.exists()


def test_every_api_is_replayed_and_misses_in_its_own_shape(node, model, monkeypatch):
    command = ["node", "every_api.mjs"]
    record("main", command)
    live = kept()
    assert len(model.requests) == len(calls("main")) == 9 and "failed" not in json.dumps(live)
    replays_offline("main", command, model, hits=9)
    assert kept() == live
    monkeypatch.setenv("SAY", "Goodbye")
    ran = replay("main", command)
    assert [(it["failed"], "otelreplay: no recorded" in it["message"]) for it in kept()] == [(400, True)] * 9
    assert ran.code == 1 and len(calls("main-replay")) == 9  # none was tried again


def test_a_baseline_from_python_answers_node(node, steady):
    import openai

    @otelreplay.tool
    def weather(city):
        return {"city": city, "degrees": 18}

    parameters = {"type": "object", "properties": {"city": {"type": "string"}}}
    function = {"name": "weather", "description": "The weather.", "parameters": parameters}

    def agent(question):
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": question}]
        request = {
            "model": "gpt-4o",
            "messages": messages,
            "tools": [{"type": "function", "function": function}],
        }
        message = sdk.chat.completions.create(**request).choices[0].message
        result = json.dumps(
            weather(**json.loads(message.tool_calls[0].function.arguments)), separators=(",", ":")
        )
        messages += [
            message.to_dict(),
            {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": result},
        ]
        sdk.chat.completions.create(**request)

    with otelreplay.record("main"), openai.OpenAI() as sdk:
        with otelreplay.case("wärme"):
            agent("How warm is it?")
        agent("Do I need a coat?")
    assert cli("baseline", "set", "sky", "main").code == 0
    replays_offline("sky", ["node", "openai_sdk.mjs"], steady, hits=6)


def test_the_module_gives_back_values_and_errors(node, model, monkeypatch):
    assert run("node", "values.mjs").code == 0  # with no proxy, each tool simply runs
    record("main", ["node", "values.mjs"])
    replays_offline("main", ["node", "values.mjs"], model, hits=5)
    monkeypatch.setenv("OPAQUE", "1")
    assert "fetches cannot be replayed" in record("opaque", ["node", "values.mjs"]).err
    assert causes("opaque", "opaque")[0] == "inconclusive"
    assert "not plain data" in replay("opaque", ["node", "values.mjs"]).json["replay"]["misses"][0]


def test_a_wrapped_tool_does_not_run_if_the_proxy_is_gone(node):
    assert run("node", "values.mjs", OTELREPLAY_PROXY="http://127.0.0.1:9").code == 1 and not RAN.exists()


def test_the_module_has_types(node):
    ran = run("node_modules/.bin/tsc", "--strict", "--noEmit", "--module", "nodenext", "typed.mts")
    assert ran.code == 0, ran


def test_the_example_does_what_its_readme_shows(node):
    example = ROOT / "examples" / "typescript"
    shutil.copytree(
        example, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("node_modules", "baselines", ".*")
    )
    wanted, installed = (
        json.loads(p.read_text())["dependencies"]
        for p in (example / "package.json", PROGRAMS.parent / "package.json")
    )
    assert wanted.items() <= installed.items()
    readme = Path("README.md").read_text()
    _, commands = re.findall(r"```sh\n(.*?)```", readme, re.DOTALL)
    ran = [run("sh", "-c", line) for line in commands.splitlines()]
    assert [it.code for it in ran] == [0, 0, 0, 0, 1], ran
    assert "really refunding" in ran[0].out and "really refunding" not in ran[2].out + ran[4].out
    for line in re.search(r"```text\n(.*?)```", readme, re.DOTALL)[1].splitlines():
        assert line in ran[4].out


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_an_mcp_server_is_recorded_and_does_not_start_in_a_replay(node, steady, transport, request):
    server = ["--", "node", "mcp_server.mjs"]
    if transport == "http":
        process = subprocess.Popen(["node", "mcp_server.mjs", "http"], stdout=subprocess.PIPE, text=True)
        request.addfinalizer(lambda: (process.kill(), process.communicate()))
        server = ["--url", process.stdout.readline().strip(), "--header", "Authorization: Bearer a-token"]
    command = ["node", "mcp_agent.mjs", sys.executable, "-m", "otelreplay.proxy.mcp", "sky", *server]
    Path("degrees.txt").write_text("18")
    assert run(*command).code == 0 and kept()[0]["text"] == "18 degrees in Paris"
    assert "cannot be replayed" not in record("main", command).err
    assert calls("main") == ["llm gpt-4o", "tool mcp__sky__weather", "llm gpt-4o"]
    assert cli("baseline", "set", "sky", "main").code == 0
    Path("degrees.txt").write_text("64")
    replays_offline("sky", command, steady, hits=5)
    assert kept()[0]["text"] == "18 degrees in Paris"
    assert replay("sky", command, "--live", "tool:weather").code == 1
    assert RAN.read_text() == "started\nweather\n" and kept()[0]["text"] == "64 degrees in Paris"
    if transport == "stdio":
        record("pr", command)
        RAN.unlink()
        ran = cli("confirm", "sky", "pr", "--proxy", "--format", "json", "--", *command)
        assert [(it["name"], it["proof"]) for it in ran.json["causes"]] == [
            ("mcp__sky__weather", "confirmed")
        ]
        assert not RAN.exists()


@pytest.mark.skipif(not shutil.which("go"), reason="Go is not installed")
def test_a_go_program_with_no_telemetry(steady, monkeypatch):
    built = run(
        "go",
        "build",
        "-o",
        "agent",
        PROGRAMS / "agent.go",
        GOPROXY="off",
        GOTOOLCHAIN="local",
        CGO_ENABLED="0",
    )
    assert built.code == 0, built
    record("bare", ["./agent"])
    assert calls("bare") == ["llm gpt-4o", "tool weather", "llm gpt-4o"]
    assert replay("bare", ["./agent"], "--live", "tool:weather").code == 0
    monkeypatch.setenv("WRAP", "1")
    record("main", ["./agent"])
    assert causes("bare", "main") == ("pass", [])
    replays_offline("main", ["./agent"], steady, hits=3)
    cli("replay", "main", "--", "./agent").refused("add --proxy")
    assert not RAN.exists()
