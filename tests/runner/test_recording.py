"""Recording real agents with no change to their code."""

import os
import runpy
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import otelreplay
from otelreplay.demo.model import call, serving
from tests.support.commands import APPS, BIN, cli, column, program, run, sql
from tests.support.traces import case, save, tool

AGENT = [sys.executable, "-m", "otelreplay.demo.agent"]
CALLS = (
    "SELECT kind, count(*) n FROM steps WHERE kind IN ('llm', 'tool') AND run = 'main' GROUP BY 1 ORDER BY 1"
)
DEMO_CALLS = [{"kind": "llm", "n": 9}, {"kind": "tool", "n": 5}]
PLAIN = """
import sys
from opentelemetry import trace
def call(result):
    attributes = {"gen_ai.tool.name": "t", "gen_ai.tool.call.arguments": "{}"}
    attributes["gen_ai.tool.call.result"] = result
    trace.get_tracer("app").start_span("t", attributes=attributes).end()
"""


def record(*arguments, **variables):
    """With no instrumentation, which would only import LangChain for nothing."""
    return run("otelreplay", "record", *arguments, OTELREPLAY_INSTRUMENTATION="none", **variables)


@pytest.mark.parametrize("family", ["traceloop", "official", "openinference"])
def test_record_misses_nothing_and_finds_the_cause(model_url, family):
    spoilers = {
        "OTEL_TRACES_SAMPLER": "always_off",
        "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "20",
        "TRACELOOP_TRACE_CONTENT": "false",
        "OPENINFERENCE_HIDE_INPUTS": "true",
    }
    for name, flags in (("main", []), ("again", []), ("pr", ["--broken"])):
        ran = run(
            "otelreplay",
            "record",
            "--run",
            name,
            "--",
            *AGENT,
            *flags,
            OTELREPLAY_INSTRUMENTATION=family,
            **spoilers,
        )
        assert ran.code == 0, ran.err
    assert sql(CALLS) == DEMO_CALLS
    assert otelreplay.compare("main", "again").verdict == "pass"
    result = otelreplay.compare("main", "pr")
    assert result.causes.select("name", "change", "cases").rows() == [("get_refund_policy", "output", 1)]
    assert result.divergences.filter(name="issue_refund").select("role", "link").rows() == [
        ("cascade", "data")
    ]


def test_one_variable_is_enough_and_every_call_counts_once(model_url):
    """Three LangChain instrumentations and one for OpenAI are installed here, and all get loaded."""
    for name in ("main", "again"):
        ran = run("opentelemetry-instrument", *AGENT, OTELREPLAY_RUN=name)
        assert ran.code == 0, ran.err
    assert sql(CALLS) == DEMO_CALLS
    assert column("SELECT trials FROM runs") == [2, 2]
    assert cli("compare", "main", "again").code == 0


def test_being_installed_switches_nothing_on():
    quick = {"OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": "*"}
    ran = run(
        "opentelemetry-instrument",
        "python",
        program(PLAIN, "call('x'); print(trace.get_tracer('a').start_span('s').is_recording())"),
        **quick,
    )
    assert (ran.out, os.listdir()) == ("False\n", ["app.py"])


@pytest.mark.parametrize(
    ("given", "exporter"), [({}, "none"), ({"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:9"}, "None")]
)
def test_a_distro_is_told_to_send_nothing_unless_asked(given, exporter):
    source = "import os; print(os.environ.get('OTEL_TRACES_EXPORTER'))"
    ran = run(
        "opentelemetry-instrument",
        "python",
        "-c",
        source,
        OTELREPLAY_RUN="main",
        OTEL_PYTHON_DISABLED_INSTRUMENTATIONS="*",
        **given,
    )
    assert ran.out.strip() == exporter


@pytest.mark.parametrize(
    "launcher", [["opentelemetry-instrument"], ["otelreplay", "record", "--run", "main", "--"]]
)
def test_the_apps_own_providers_and_exporters_keep_working(launcher):
    source = """
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
        call("before any provider")
        provider, exporter = TracerProvider(), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        trace.set_tracer_provider(provider)
        call("global")
        TracerProvider().get_tracer("private").start_span("t", attributes={"gen_ai.tool.name": "p"}).end()
        print(len(exporter.get_finished_spans()))
    """
    ran = run(
        *launcher,
        "python",
        program(PLAIN, source),
        OTELREPLAY_RUN="main",
        OTEL_PYTHON_DISABLED_INSTRUMENTATIONS="*",
    )
    assert (ran.code, ran.out) == (0, "1\n")
    assert column("SELECT count(*) FROM spans") == [3]


def test_an_app_that_instruments_itself_keeps_its_provider(model_url):
    source = """
        from opentelemetry.instrumentation.langchain import LangchainInstrumentor
        from opentelemetry.sdk.trace import TracerProvider, sampling
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
        from otelreplay.demo.agent import main
        provider, exporter = TracerProvider(sampling.ALWAYS_OFF), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        LangchainInstrumentor().instrument(tracer_provider=provider)
        main([])
        print(sum(span.name == "ChatOpenAI.chat" for span in exporter.get_finished_spans()))
    """
    ran = run("otelreplay", "record", "--run", "main", "--", "python", program(source))
    assert ran.out.splitlines()[-1] == "9"
    assert column("SELECT count(*) FROM spans WHERE name = 'ChatOpenAI.chat'") == [9]
    assert sql(CALLS) == DEMO_CALLS


def ticket_script(style):
    topics = {
        "I was charged twice": "billing",
        "The app crashes": "technical",
        "When are you open?": "general",
    }

    def script(request):
        system, ticket = (message["content"] for message in request["messages"])
        return {
            "content": style(topics[ticket])
            if system == "Classify."
            else f"Thanks for writing about: {ticket}"
        }

    return script


@pytest.mark.parametrize("trials", ["one", "three"])
def test_a_recased_label_is_one_cause(monkeypatch, trials):
    monkeypatch.setattr(sys, "argv", ["tickets.py", trials])
    for name, style in (("main", str.lower), ("pr", str.upper)):
        with serving(ticket_script(style)) as url, otelreplay.record(name):
            monkeypatch.setenv("OPENAI_BASE_URL", url)
            runpy.run_path(str(APPS / "tickets.py"))
    result = cli("compare", "main", "pr", "--format", "json").json
    rows = [(d["name"], d["role"], d["link"]) for d in result["divergences"] if d["link"] != "parent"]
    root, repeat = ("classify", "root_cause", None), ("classify", "cascade", "repeat")
    assert rows == ([root, repeat, repeat] if trials == "one" else [root] * 3)
    assert [(c["name"], c["change"], c["cases"]) for c in result["causes"]] == [
        ("classify", "output", 1 if trials == "one" else 3)
    ]
    assert sum(case["matching_steps"] for case in result["cases"]) == 3


def test_pydantic_ai(monkeypatch):
    from pydantic_ai import Agent

    def script(request):
        last = request["messages"][-1]
        return (
            {"content": f"It is {last['content']}."}
            if last["role"] == "tool"
            else {"tool_calls": [call("price", city="Paris")]}
        )

    with serving(script) as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        for name, euros in (("main", 120), ("again", 120), ("pr", 250)):
            with otelreplay.record(name):
                agent = Agent("openai-chat:gpt-4o-mini", instructions="Be brief.", name="hotel")

                def price(city: str) -> dict:
                    return {"eur": euros}  # noqa: B023

                agent.tool_plain(price)
                agent.run_sync("How much is Paris?")
    assert sql(CALLS) == [{"kind": "llm", "n": 2}, {"kind": "tool", "n": 1}]
    assert column("SELECT DISTINCT case_name FROM steps") == ["How much is Paris?"]
    assert otelreplay.compare("main", "again").verdict == "pass"
    rows = otelreplay.compare("main", "pr").divergences.select("kind", "name", "link").rows()
    assert rows == [("agent", "hotel", "parent"), ("tool", "price", None), ("llm", "hotel", "data")]


def test_record_replaces_and_append_adds():
    name = program(PLAIN, "call(sys.argv[1])")
    results = "SELECT output FROM steps ORDER BY start_time"
    assert record("--run", "main", "--", "python", name, "first").code == 0
    assert record("--run", "main", "--trials", "2", "--", "python", name, "second").code == 0
    assert column(results) == ['"second"'] * 2
    assert (
        record("--run", "main", "--append", "--format", "json", "--", "python", name, "third").json["trials"]
        == 3
    )
    assert column("SELECT run FROM runs") == ["main"]


def test_a_command_that_fails_is_kept_and_cannot_pass():
    name = program(PLAIN, "call('x'); sys.exit(int(sys.argv[1]))")
    record("--run", "main", "--", "python", name, "0")
    ran = record("--run", "pr", "--", "python", name, "7")
    assert (ran.code, "status 7" in ran.err) == (1, True)
    gate = cli("compare", "main", "pr")
    assert (gate.code, "status 7" in gate.out) == (3, True)


def test_an_empty_recording_replaces_the_old_one_so_that_it_cannot_pass():
    cli("ingest", save("t.jsonl", case(tool("a"))), "--run", "pr")
    cli("record", "--run", "pr", "--", "no-such-program").refused("no-such-program")
    assert cli("compare", "t.jsonl", "pr").code == 0
    ran = record("--run", "pr", "--", "python", "-c", "pass")
    assert (ran.code, "doctor" in ran.err) == (3, True)
    assert cli("compare", "t.jsonl", "pr").code == 3


def test_sigterm_reaches_the_command_and_the_run_is_kept():
    name = program(PLAIN, "import time; call('x'); open('ready', 'w'); time.sleep(60)")
    environment = os.environ | {"OTELREPLAY_INSTRUMENTATION": "none"}
    process = subprocess.Popen(
        [BIN / "otelreplay", "record", "--run", "main", "--", sys.executable, name], env=environment
    )
    while not Path("ready").exists() and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 1
    assert sql("SELECT run, spans FROM runs") == [{"run": "main", "spans": 1}]


def test_the_projects_own_sitecustomize_still_runs():
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("print('mine')")
    ran = record("--run", "main", "--", "python", program(PLAIN, "call('x')"), PYTHONPATH="site")
    assert ran.out.count("mine") == 2  # once in `record` itself, once in the command


def test_a_run_that_mixes_commits_gets_a_warning():
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com"]
    run(*git, "init")
    for _ in range(2):
        run(*git, "commit", "--allow-empty", "-m", "change")
        record("--run", "main", "--append", "--", "python", program(PLAIN, "call('x')"))
    assert "mixes 2 commits" in cli("compare", "main", "main").out


def test_a_block_leaves_the_environment_as_it_was(monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_off")
    before = dict(os.environ)
    with pytest.raises(KeyError), otelreplay.record("main"):
        raise KeyError
    assert dict(os.environ) == before
    assert column("SELECT run FROM runs") == ["main"]


def test_doctor_names_each_harmful_setting_and_its_fix(monkeypatch):
    assert cli("doctor").code == 0
    spoilers = {
        "OTEL_SDK_DISABLED": "true",
        "OTEL_TRACES_SAMPLER": "always_off",
        "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "100",
        "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT": "8",
        "TRACELOOP_TRACE_CONTENT": "false",
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true",
        "OPENINFERENCE_HIDE_INPUTS": "true",
    }
    for name, value in spoilers.items():
        monkeypatch.setenv(name, value)
    Path("file").touch()
    ran = cli("doctor", "--store", "file/store", "--format", "json")
    problems = [finding for finding in ran.json if finding["status"] == "problem"]
    assert ran.code == 1
    assert all(finding["mend"] for finding in problems)
    assert {finding["detail"].split()[0] for finding in problems} == {
        *spoilers,
        str(Path("file/store").resolve()),
    }
