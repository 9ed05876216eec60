"""Each config from end to end: an instrumented agent, the Collector, otelreplay, and the result in Jaeger."""

import json
import sys
from pathlib import Path

import pytest

from otelreplay.model.span import Resource
from otelreplay.store.opening import open_store
from otelreplay.store.spans.snapshot import Snapshot
from tests.collector.servers import TOKEN, Serve
from tests.support.browser import browser  # noqa: F401
from tests.support.commands import cli, column, run, sql
from tests.support.receivers import eventually, receiver
from tests.support.traffic import PROMPT, traffic

pytestmark = pytest.mark.slow

COPY = "otlp_http/otelreplay"
FINDING = "tool get_refund_policy changed its output (refund_percent: 100 -> 50)"
RUNS = ("main", "again", "pr")


def run_agent(to):
    """Runs the agent twice as it is, and once with a broken tool. `to` gives each run's endpoints."""
    jobs = [{"run": name, "broken": name == "pr", "to": to(name)} for name in RUNS]
    ran = run(sys.executable, Path(__file__).with_name("agent.py"), json.dumps(jobs))
    assert (ran.code, ran.err) == (0, "")


def either_protocol(endpoint):
    return lambda name: [("grpc", endpoint.grpc) if name == "again" else ("http", endpoint.http)]


@pytest.fixture
def exported(collector, jaeger):
    """Exports the last comparison through results.yaml, and returns its spans as Jaeger's API has them."""

    def export():
        with collector("results", TRACING_ENDPOINT=jaeger.otlp.grpc.removeprefix("http://")) as results:
            sent = cli("export", "last", "--endpoint", results.endpoint.http, "--format", "json").json
            results.stop()
        (document,) = map(json.loads, Path("evaluations.jsonl").read_text().splitlines())
        records = document["resourceLogs"][0]["scopeLogs"][0]["logRecords"]
        assert [it["eventName"] for it in records] == ["gen_ai.evaluation.result"] * sent["log_records"]
        eventually(lambda: len(jaeger.spans(records[0]["traceId"])) == sent["spans"])
        return jaeger.spans(records[0]["traceId"])

    return export


def assert_the_cause_is_found(exported):
    for name in RUNS:
        records = Snapshot.of(open_store(".otelreplay").run(name)).logs.unjoined([])
        calls = column(f"SELECT span_id FROM steps WHERE run = '{name}' AND kind = 'llm'")
        assert sorted(record.span_id for record in records) == sorted(calls)
    assert cli("compare", "main", "again").code == 0
    ran = cli("compare", "main", "pr", "--format", "json")
    causes = [(cause["kind"], cause["name"], cause["change"]) for cause in ran.json["causes"]]
    assert (ran.code, causes) == (1, [("tool", "get_refund_policy", "output")])
    whole, case, cause, *cascade, matching = exported()
    assert whole["tags"]["description"] == f"FAIL: {FINDING}"
    assert (cause["operationName"], cause["tags"]["description"]) == (
        "root_cause tool get_refund_policy",
        FINDING,
    )
    assert [span["tags"].get("error") for span in (whole, case, cause, matching)] == [True, True, True, None]
    assert {span["references"][0]["spanID"] for span in cascade} == {cause["spanID"]}
    assert "amount: 84 -> 42" in [span["tags"]["description"] for span in cascade]
    return cause


def test_local(collector, exported, model_url):
    with Serve(token=None) as serve, collector("local", [serve]) as local:
        run_agent(either_protocol(local.endpoint))
        local.drain(COPY)
    assert_the_cause_is_found(exported)


def test_tee_with_jaeger_as_the_backend(collector, exported, jaeger, model_url):
    variables = {"BACKEND_ENDPOINT": jaeger.otlp.http, "OTELREPLAY_TOKEN": TOKEN}
    with Serve() as serve, collector("tee", [serve], **variables) as tee:
        run_agent(either_protocol(tee.endpoint))
        tee.drain(COPY)
        tee.drain("otlp_http/backend")
    cause = assert_the_cause_is_found(exported)
    # The cause links to the tool's own span on each side, and the backend has all of both traces.
    for link, percent in (("otlp.link.0", "100"), ("otlp.link.1", "50")):
        trace_id, span_id, *_ = cause["tags"][link].split("|")
        stored = set(column(f"SELECT span_id FROM spans WHERE trace_id = '{trace_id}'"))
        eventually(lambda: {span["spanID"] for span in jaeger.spans(trace_id)} == stored)  # noqa: B023
        (tool,) = (span for span in jaeger.spans(trace_id) if span["spanID"] == span_id)
        assert percent in tool["tags"]["gen_ai.tool.call.result"]


def test_gateway(collector, exported, model_url):
    with Serve() as one, Serve() as other, collector("gateway", [one, other], OTELREPLAY_TOKEN=TOKEN) as both:
        run_agent(either_protocol(both.endpoint))
        both.drain("load_balancing")
    assert_the_cause_is_found(exported)


def test_ci_gives_the_same_runs_as_sending_directly(collector, exported, model_url, monkeypatch):
    with (
        receiver(store="direct") as direct,
        collector("ci", COLLECTOR_OUTPUT="traces/main") as main,
        collector("ci", COLLECTOR_OUTPUT="traces/again") as again,
        collector("ci", COLLECTOR_OUTPUT="traces/pr") as pr,
    ):
        writers = dict(zip(RUNS, (main, again, pr), strict=True))
        run_agent(lambda name: [*either_protocol(writers[name].endpoint)(name), ("http", direct.http)])
        for name, writer in writers.items():
            writer.stop()
            assert cli("ingest", f"traces/{name}", "--run", name).code == 0
    assert_the_cause_is_found(exported)
    queries = [f"FROM {view} ORDER BY run, span_id" for view in ("spans", "steps")]
    from_files = list(map(sql, queries))
    monkeypatch.setenv("OTELREPLAY_STORE", "direct")
    assert from_files == list(map(sql, queries))
    assert all(step["input"] and step["output"] for step in from_files[1] if step["kind"] == "llm")


def test_a_deploy_in_live_traffic_is_named_in_jaegers_ui(collector, exported, jaeger, browser):  # noqa: F811
    changes = {"errors": 0.5, "retries": True, "prompt": PROMPT.replace("thorough", "brief")}
    with receiver() as server, collector("local", [server]) as local:
        for name, traces in (("before", traffic(100)), ("after", traffic(100, 1, **changes))):
            spans = [span for trace in traces for span in trace]
            for span in spans:
                span.resource = Resource({"otelreplay.run": name})
            assert local.endpoint.send(spans).status == 200
        local.drain(COPY)
    assert cli("compare", "before", "after", "--unpaired").code == 1
    whole, *_ = exported()

    page = browser.new_page()
    page.route(lambda url: not url.startswith(jaeger.url), lambda route: route.abort())
    page.goto(f"{jaeger.url}/trace/{whole['traceID']}")
    for name, words in {
        "compare before after": "FAIL: llm bot changed its prompt (- Be thorough. + Be brief.); and 1 more",
        "cause tool lookup_order": "tool lookup_order fails more often (trials with an error: 4% -> 55%)",
    }.items():
        page.locator(".span-name", has_text=name).click()
        # One click shows it, since it comes first in the line of tags.
        tags = page.locator(".detail-info-wrapper", has_text=name).locator(".AccordianKeyValues--summaryItem")
        assert tags.first.text_content() == f"description={words}"
