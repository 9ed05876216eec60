"""The guard from settings alone, and what a stop leaves on the trace."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import otelreplay
from otelreplay import GuardError, guard
from tests.support.commands import ROOT, cli, column, program, run
from tests.support.replays import as_trace, ask, provider, round_trip
from tests.support.runaways import calling, drive, graph_for

__all__ = ["provider"]
LOOP = """
    import otelreplay

    @otelreplay.tool
    def search():
        print("searched")

    for _ in range(8):
        search()
"""


@otelreplay.tool
def echo(text):
    return text


def settings(text):
    Path("pyproject.toml").write_text(f"[tool.otelreplay.guard]\n{text}\n")


def steps_until_stopped(most=6):
    for number in range(most):
        try:
            echo(number)
        except GuardError:
            return number
    return most


@pytest.mark.slow
def test_settings_alone_guard_a_process_and_being_installed_does_not():
    command = ["opentelemetry-instrument", "python", program(LOOP)]
    plain = {"OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": "*"}
    assert run(*command, **plain).out.count("searched") == 8
    settings("max-repeats = 2")
    ran = run(*command, **plain)
    assert (ran.code, ran.out.count("searched")) == (1, 2)
    assert "GuardError: search was called 2 times in a row" in ran.err
    assert not Path(".otelreplay").exists()
    run(*command, **plain, OTELREPLAY_GUARD='{"max_step": 2}').refused("did you mean 'max_steps'")


@pytest.mark.slow
def test_a_guard_adds_no_content_to_a_run_that_is_only_captured():
    variables = {"OTELREPLAY_RUN": "main", "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": "*"}
    ran = run("opentelemetry-instrument", "python", program(LOOP), **variables, OTELREPLAY_GUARD="true")
    assert ran.out.count("searched") == 5
    assert column("SELECT name FROM spans") == ["otelreplay.guard"]


@pytest.mark.slow
def test_a_recorded_command_is_guarded():
    variables = {"OTELREPLAY_GUARD": "true", "OTELREPLAY_INSTRUMENTATION": "none"}
    ran = run("otelreplay", "record", "--run", "main", "--", "python", program(LOOP), **variables)
    assert (ran.code, (ran.out + ran.err).count("searched")) == (1, 5)
    assert column(
        "SELECT count(*) FROM spans WHERE attributes['otelreplay.guard.rule'] LIKE '%repeats%'"
    ) == [1]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[tool.otelreplay.guard]\nmax_token = 5", "did you mean 'max_tokens'"),
        (
            '[tool.otelreplay.guard]\nmax_cost_usd = "$5"',
            "max_cost_usd cannot be '$5'; give a number of dollars",
        ),
        ("[tool.otelreplay]\nguard = 50", "give true, false or a table"),
    ],
)
def test_wrong_settings_are_named(text, said):
    Path("pyproject.toml").write_text(text)
    cli("list").refused("pyproject.toml", said)


def test_each_case_trace_and_thread_has_its_own_counts(caplog):
    settings("max_steps = 3")
    tracer = TracerProvider().get_tracer("app")
    with otelreplay.record("main"):
        for block in (otelreplay.case, otelreplay.case, *[tracer.start_as_current_span] * 2):
            with block("task"):
                assert steps_until_stopped() == 3
        assert "otelreplay.case()" not in caplog.text
        with ThreadPoolExecutor(1) as pool:
            assert (steps_until_stopped(), pool.submit(steps_until_stopped).result()) == (3, 3)
        assert "put each task in otelreplay.case()" in caplog.text
    assert steps_until_stopped() == 6


@pytest.mark.slow
def test_each_run_of_an_agent_has_its_own_counts():
    settings("max_steps = 5")

    async def both(graph):
        return await asyncio.gather(*(graph.ainvoke({"messages": ["Go."]}) for _ in range(2)))

    with otelreplay.record("main"):
        with calling("status", times=2) as url:
            assert [state["messages"][-1].text for state in asyncio.run(both(graph_for(url, [])))] == [
                "Done."
            ] * 2
        with calling("status") as url, pytest.raises(GuardError, match="max_steps"):
            drive(graph_for(url, []))


def test_a_block_starts_from_the_settings_and_a_variable_wins_over_the_file(monkeypatch):
    settings("max_steps = 2")
    with otelreplay.record("main"):
        with guard(max_steps=10):
            assert steps_until_stopped() == 6
        with pytest.raises(GuardError, match="2 steps"), guard(max_repeats=9):
            steps_until_stopped()
    monkeypatch.setenv("OTELREPLAY_GUARD", "false")
    with otelreplay.record("main"):
        assert steps_until_stopped() == 6


def test_a_guarded_agent_replays_and_is_counted_as_it_was_live(provider):
    settings("max_steps = 9")

    def agent():
        with guard() as used:
            ask("Hello"), echo("there")
        return used.steps, used.tokens, used.cost_usd

    assert round_trip(agent, provider, calls=2)[:2] == (2, 110)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["traceloop", "official", "openinference", "none"])
def test_a_stopped_trial_passes_no_gate_even_against_a_stopped_baseline(monkeypatch, family):
    monkeypatch.setenv("OTELREPLAY_INSTRUMENTATION", family)
    with calling("search") as url:
        for name in ("main", "again"):
            with otelreplay.record(name), suppress(GuardError), guard(max_repeats=2):
                drive(graph_for(url, []))
    for candidate in ("again", as_trace("again")):
        ran = cli("compare", "main", candidate, "--level", "effects", "--effect", "*", "--format", "json")
        assert ran.code == 3
        assert any("the guard stopped it: search" in (case["reason"] or "") for case in ran.json["cases"])
    cli("baseline", "set", "v1", "main").refused("the guard stopped it")


def test_a_stop_fails_against_a_baseline_that_finished():
    for name, limit in (("main", 9), ("pr", 2)):
        with otelreplay.record(name), otelreplay.case("task"), suppress(GuardError), guard(max_steps=limit):
            steps_until_stopped()
    assert otelreplay.compare("main", "pr").verdict == "fail"


def test_the_apps_own_exporter_gets_the_stop_and_no_content():
    exporter, own = InMemorySpanExporter(), TracerProvider()
    own.add_span_processor(SimpleSpanProcessor(exporter))
    with own.get_tracer("app").start_as_current_span("request"), suppress(GuardError), guard():
        for _ in range(9):
            echo("private")
    (span,) = exporter.get_finished_spans()
    assert span.attributes["otelreplay.guard.rule"] == "repeats"
    assert span.attributes["otelreplay.guard.reason"].startswith("echo was called 5 times")
    assert "private" not in span.to_json()


@pytest.mark.slow
def test_the_manuals_samples_run(capsys):
    page = (ROOT / "docs" / "guard.md").read_text()
    Path("pyproject.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.S)[1])
    with calling("search", "fetch") as url:
        names = {"agent": graph_for(url, []), "question": {"messages": ["Find it."]}}
        guarded, subscribed = re.findall(r"```python\n(.*?)```", page, re.S)
        exec(guarded, names)
    assert capsys.readouterr().out.strip() in page
    with calling("search", times=1) as url:
        exec(subscribed, names | {"agent": graph_for(url, [])})
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == [
        "llm",
        "tool",
        "llm",
        "agent",
    ]
