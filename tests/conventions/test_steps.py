"""Spans become steps: each call is counted once, and missing content is marked as unknown."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import permutations

import pytest
from opentelemetry.sdk.trace import TracerProvider

import otelreplay
from otelreplay.conventions.providers import wire
from otelreplay.conventions.providers.wire_answers import read_answer
from otelreplay.model.span import Event, Scope
from otelreplay.model.step import Step
from tests.support.commands import cli, column, sql
from tests.support.traces import Node, agent, case, compared, llm, save, spans, story, together, tool, trials


def steps(source):
    return [step for trial in trials(source) for step in trial.steps]


def sdk(node):
    node.scope = "provider-sdk"
    return node


def test_an_agents_total_is_not_added_to_its_calls():
    usage = {"gen_ai.usage.input_tokens": 300, "gen_ai.usage.output_tokens": 30}
    root = agent("bot", llm("a", "b", tokens=(100, 10)), llm("c", "d", tokens=(200, 20)), **usage)
    cli("ingest", save("t.jsonl", [root, agent("remote", **usage)]), "--run", "main")
    assert (
        sql("SELECT sum(input_tokens) i, sum(output_tokens) o FROM steps GROUP BY trial")
        == [{"i": 300, "o": 30}] * 2
    )


@pytest.mark.parametrize(
    "call",
    [
        llm("q", "a", children=[sdk(llm(None, None, tokens=(5, 2)))]),
        together(llm("q", "a", tokens=(5, 2)), sdk(llm(None, None, tokens=(5, 2)))),
        together(llm("q", "a"), sdk(llm("q", "a", tokens=(5, 2)))),
    ],
    ids=["nested", "side by side", "side by side with content"],
)
def test_a_call_that_two_producers_report_is_one_step(call):
    (step,) = (step for step in steps(case(call)) if step.kind == "llm")
    assert (step.input_tokens, step.output_tokens, step.gaps) == (5, 2, {})
    assert story(compared(case(llm("q", "a")), case(call))) == []


@pytest.mark.parametrize(
    ("calls", "errors"),
    [
        ([llm("q", None, error="429"), llm("q", "a")], ["429", None]),
        ([llm("q", "a", children=[sdk(llm(None, None, error="429")), sdk(llm(None, None))])], ["429", None]),
        ([together(llm("q", "a"), llm("q", "a"))], [None, None]),
        ([llm("q", "a"), sdk(llm("q", "a"))], [None, None]),
    ],
    ids=["retry", "retry inside a framework's span", "two at once", "two in a row"],
)
def test_two_real_calls_stay_two(calls, errors):
    assert [step.error for step in steps(case(*calls)) if step.kind == "llm"] == errors


def test_a_tool_call_seen_by_client_and_server_is_one_step():
    served = sdk(Node("tools/call get", {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "get"}))
    (step,) = steps(tool("get", {"id": 1}, "found", children=[Node("send", {}, [served])]))
    assert (step.input, step.output) == ({"id": 1}, "found")


def _lone(scope, start_ms, end_ms, **options):
    (span,) = spans(llm("q", "a", **options))
    span.scope = Scope(scope)
    span.start_ns, span.end_ns = span.start_ns + start_ms * 10**6, span.start_ns + end_ms * 10**6
    return [span]


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_call_reported_as_three_traces_is_the_same_one_step_in_any_order(order):
    reports = [
        _lone("framework", 100, 800, tokens=(1, 1)),
        _lone("gateway", 0, 900, tokens=(2, 2)),
        _lone("sdk", 200, 700, tokens=(3, 3)),
    ]
    for number, at in enumerate(order):
        reports[at][0].trace_id = f"{number + 1:032x}"
    cli("ingest", save("t.jsonl", [reports[at] for at in order]), "--run", "main")
    assert column("SELECT input_tokens FROM steps") == [1]


@pytest.mark.parametrize(
    ("reports", "calls"),
    [
        ([("a", 0, 500), ("b", 600, 900)], 2),
        ([("a", 0, 500), ("b", 300, 900)], 2),
        ([("a", 0, 900), ("a", 100, 800)], 2),
        ([("a", 0, 900), ("b", 100, 400), ("b", 500, 800)], 2),
    ],
    ids=["in a row", "overlapping", "one producer", "two inside one"],
)
def test_separate_calls_with_one_answer_are_not_duplicates(reports, calls):
    cli("ingest", save("t.jsonl", [_lone(*report) for report in reports]), "--run", "main")
    assert column("SELECT count(*) FROM steps") == [calls]


@pytest.mark.slow
def test_openinference_reports_a_call_again_as_its_own_trace(model_url):
    from langchain_openai import ChatOpenAI
    from openinference.instrumentation.langchain import LangChainInstrumentor
    from openinference.instrumentation.openai import OpenAIInstrumentor

    from otelreplay.demo.agent import TICKETS, build_agent

    provider = TracerProvider()
    provider.add_span_processor(otelreplay.ParquetSpanProcessor(run="main"))
    instrumentors = LangChainInstrumentor(), OpenAIInstrumentor()
    for instrumentor in instrumentors:
        instrumentor.instrument(tracer_provider=provider)
    try:
        build_agent().invoke({"messages": [("user", TICKETS[1])]})
        ChatOpenAI(model="gpt-4o-mini").invoke([("system", "Classify"), ("user", "alone")])
    finally:
        for instrumentor in instrumentors:
            instrumentor.uninstrument()
        provider.shutdown()
    assert column("SELECT count(*) FROM spans WHERE attributes['openinference.span.kind'] = 'LLM'") == [10]
    assert column("SELECT count(*) FROM steps WHERE kind = 'llm' GROUP BY trial ORDER BY 1") == [1, 4]


def test_the_anthropic_sdks_own_spans():
    import anthropic

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            usage = {"input_tokens": 1000, "output_tokens": 100}
            message = {
                "id": "msg_1",
                "type": "message",
                "role": "assistant",
                "model": "claude-haiku-4-5",
                "usage": usage,
            }
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(
                json.dumps(
                    message | {"content": [{"type": "text", "text": "Hello."}], "stop_reason": "end_turn"}
                ).encode()
            )

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, otelreplay.record("main"):
        threading.Thread(target=server.handle_request).start()
        client = anthropic.Anthropic(base_url=f"http://127.0.0.1:{server.server_port}")
        client.messages.create(
            model="claude-haiku-4-5",
            max_tokens=9,
            system="Greet.",
            messages=[{"role": "user", "content": "Hi"}],
        )
    (row,) = sql("FROM steps")
    assert [
        message["parts"][0]["content"] for message in json.loads(row["input"]) + json.loads(row["output"])
    ] == ["Greet.", "Hi", "Hello."]
    assert row["cost_usd"] == pytest.approx(1000 * 1e-6 + 100 * 5e-6)


def test_token_counts_as_strings_and_reasoning_as_a_part():
    (step,) = steps(llm("q", "a", tokens=("12", "1970"), **{"gen_ai.usage.reasoning.output_tokens": "956"}))
    assert (step.input_tokens, step.output_tokens) == (12, 1970)


def test_cost_counts_cached_tokens_and_is_null_when_unknown():
    cached = llm("q", "a", tokens=(1000, 100), **{"gen_ai.usage.cache_read.input_tokens": 800})
    found = steps(case(cached, llm("q", "a", model="our-own-model", tokens=(5, 5)), llm("q", "a")))
    assert [step.cost_usd for step in found[1:]] == [
        pytest.approx(200 * 0.15e-6 + 800 * 0.075e-6 + 100 * 0.6e-6),
        None,
        None,
    ]
    assert trials(case(cached, llm("q", "a")))[0].info.totals.cost_usd is None


def test_older_conventions_give_the_same_step():
    base = {"gen_ai.system": "openai", "gen_ai.request.model": "gpt-4o-mini", "gen_ai.usage.prompt_tokens": 5}
    flat = {
        "gen_ai.prompt.0.role": "system",
        "gen_ai.prompt.0.content": "Be brief.",
        "gen_ai.prompt.1.role": "user",
    }
    flat |= {
        "gen_ai.prompt.1.content": "q",
        "gen_ai.completion.0.role": "assistant",
        "gen_ai.completion.0.content": "a",
    }
    by_events = spans(Node("chat", base))
    by_events[0].events = [
        Event("gen_ai.system.message", 0, {"content": "Be brief."}),
        Event("gen_ai.user.message", 0, {"content": "q"}),
        Event("gen_ai.choice", 0, {"message": '{"content": "a"}'}),
    ]
    found = steps([llm("q", "a", system="Be brief.", tokens=(5, None)), Node("chat", base | flat), by_events])
    assert [(s.input, s.output, s.input_tokens) for s in found] == [(found[0].input, found[0].output, 5)] * 3


def test_70_flattened_messages_under_the_limit_of_128_never_pass():
    provider = TracerProvider()
    provider.add_span_processor(otelreplay.ParquetSpanProcessor(run="main"))
    attributes = {"openinference.span.kind": "LLM", "llm.output_messages.0.message.content": "a"}
    for n in range(70):
        attributes |= {
            f"llm.input_messages.{n}.message.role": "user",
            f"llm.input_messages.{n}.message.content": f"m{n}",
        }
    provider.get_tracer("app").start_span("chat", attributes=attributes).end()
    provider.shutdown()
    ran = cli("compare", "main", "main")
    assert (ran.code, "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT" in ran.out) == (3, True)


@pytest.mark.parametrize(
    ("call", "fix"),
    [
        (llm(None, None), "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"),
        (llm(None, None, **{"traceloop.entity.path": ""}), "TRACELOOP_TRACE_CONTENT=true"),
        (
            Node(
                "chat", {"openinference.span.kind": "LLM", "input.value": "__REDACTED__", "output.value": "a"}
            ),
            "OPENINFERENCE_HIDE_",
        ),
        (llm([{"role": "user", "parts": [{"type": "text"}]}], "a"), "was not recorded"),
        (tool("get", result=None), "was not recorded"),
        (llm(None, "a", **{"gen_ai.input.messages": '[{"role": "user", "parts": [{"type": "te'}), "was cut"),
        (tool("get", result='{"rows": [1, 2'), "was cut"),
    ],
)
def test_missing_or_cut_content_is_inconclusive_and_names_the_fix(call, fix):
    comparison = compared(case(call), case(call))
    assert comparison.verdict == "inconclusive"
    assert fix in comparison.cases[0].reason


def test_a_failure_outranks_what_is_unknown():
    assert (
        compared(case(llm(None, None), tool("a")), case(llm(None, None), tool("a", result="no"))).verdict
        == "fail"
    )


def test_containers_alone_are_not_evidence():
    assert compared(case(), case()).verdict == "inconclusive"


def test_a_case_is_named_by_its_attribute_its_test_or_its_input():
    names = [
        trial.info.case_name
        for trial in trials(
            [
                agent("bot", llm("q", "a"), case="given", **{"test.case.name": "test"}),
                Node("pytest", {"test.case.name": "test"}, [llm("q", "a")]),
                agent("bot", llm("inner", "a"), asked="Where is\nmy order?"),
                agent("bot", together(llm("x", "a"), llm("y", "a"))),
                agent("bot", together(llm("y", "a"), llm("x", "a"))),
                agent("bot", llm("long " * 50 + "one", "a")),
                agent("bot", llm("long " * 50 + "two", "a")),
            ]
        )
    ]
    assert names[:3] == ["given", "test", "Where is my order?"]
    assert names[3] == names[4]
    assert names[5] != names[6]
    assert len(names[5]) <= 80


def test_each_test_in_one_session_trace_is_a_trial():
    tests = [
        Node(name, {"test.case.name": name, "test.case.result.status": status}, [llm("q", "a")])
        for name, status in (("a", "pass"), ("b", "fail"))
    ]
    assert [(t.info.case_name, t.info.outcome) for t in trials(Node("session", {}, tests))] == [
        ("a", "pass"),
        ("b", "fail"),
    ]


def test_roots_under_one_outside_parent_are_trials_but_orphaned_calls_are_one():
    assert (
        len(trials(spans(Node("job", {}, [agent("a", llm("x", "1")), agent("a", llm("y", "2"))]))[1:])) == 2
    )
    assert len(trials(spans(agent("a", llm("x", "1"), tool("t")))[1:])) == 1


@pytest.mark.parametrize("streamed", [False, True])
def test_geminis_thinking_is_billed_as_output(streamed):
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 10, "thoughtsTokenCount": 40}
    body = {"candidates": [{"content": {"role": "model", "parts": [{"text": "Hi"}]}}], "usageMetadata": usage}
    step = Step(trace_id="t", span_id="s", kind="llm", name="gemini", start_ns=0, end_ns=1)
    read_answer(step, wire.GEMINI, *((None, [{"data": body}]) if streamed else (body, None)))
    assert (step.input_tokens, step.output_tokens) == (100, 50)
