"""Each call counts once, with its cached tokens once."""

import json

import pytest
from msgspec.structs import replace

from otelreplay.conventions.assembly.duplicates import merge_duplicates
from otelreplay.conventions.assembly.trials import derive_trials
from otelreplay.conventions.providers.registry import format_of
from otelreplay.conventions.providers.wire_answers import read_answer
from otelreplay.conventions.tokens import FIELDS
from otelreplay.conventions.writing import attributes_for
from otelreplay.formats.otlp import json_codec
from otelreplay.model.call import Answer, Call
from otelreplay.model.span import KIND_CLIENT, Event, Span
from otelreplay.model.step import Step
from tests.support.commands import cli, sql
from tests.support.exports import START, TRACE, run_of, steps_of, written
from tests.support.traces import compared

J = json.dumps
MODEL = {"gen_ai.request.model": "claude-sonnet-4-5"}
COST = 700 * 3e-6 + 200 * 0.3e-6 + 100 * 3.75e-6 + 50 * 15e-6


def span(at, name, attributes, parent=None, start=None, end=None, **more):
    start = at if start is None else start
    times = START + start * 10**9, START + (end or start + 1) * 10**9
    return Span(TRACE, f"{at:016x}", parent and f"{parent:016x}", name, *times, attributes, **more)


def gen_ai(**usage):
    return MODEL | {f"gen_ai.usage.{key}_tokens": value for key, value in usage.items()}


def langfuse(**fields):
    own = {"type": "generation"} | fields
    return {f"langfuse.observation.{k}": v if isinstance(v, str) else J(v) for k, v in own.items()}


def details(**usage):
    return langfuse(model=MODEL["gen_ai.request.model"], usage_details=usage)


def answered(**usage):
    return langfuse(
        output={"role": "assistant", "content": "a", "model": "claude-sonnet-4-5", "usage": usage}
    )


ANTHROPIC = {"cache_read_input_tokens": 200, "cache_creation_input_tokens": 100}
ONE_CALL = {
    "included": gen_ai(input=1000, output=50, cache_read=200, cache_write=100),
    "apart, by its total": gen_ai(
        input=700, output=50, cache_read_input=200, cache_write_input=100, total=1050
    ),
    "langfuse": details(input=700, output=20, output_reasoning=30, **ANTHROPIC),
    "langfuse with a total": details(input=700, output=50, total=1050, **ANTHROPIC),
    "langfuse, included by its total": details(
        input=1000, output=50, output_reasoning=30, total=1050, **ANTHROPIC
    ),
    "anthropic": answered(input_tokens=700, output_tokens=50, **ANTHROPIC),
    "litellm": answered(prompt_tokens=1000, completion_tokens=50, **ANTHROPIC),
    "bedrock": answered(
        inputTokens=700, outputTokens=50, cacheReadInputTokens=200, cacheWriteInputTokens=100
    ),
    "vercel": {
        "ai.operationId": "ai.generateText.doGenerate",
        "ai.usage.inputTokenDetails.cacheReadTokens": 200,
        "ai.usage.inputTokenDetails.cacheWriteTokens": 100,
    }
    | gen_ai(input=1000, output=50),
    "openinference over gen_ai": {"openinference.span.kind": "LLM"}
    | gen_ai(input=1000, output=50, cache_read=200, cache_write=100),
}


@pytest.mark.parametrize("name", ONE_CALL)
def test_every_way_of_counting_gives_one_count_and_price(name):
    (step,) = steps_of([span(1, "chat", ONE_CALL[name])])
    assert (step.input_tokens, step.output_tokens, step.cost_usd) == (1000, 50, pytest.approx(COST))


HOUR = {"ephemeral_5m_input_tokens": 40, "ephemeral_1h_input_tokens": 60}
USAGE = {"input_tokens": 700, "output_tokens": 50, "cache_creation": HOUR} | ANTHROPIC
INCLUDED = ONE_CALL["included"]
HOUR_COST = COST + 60 * (6e-6 - 3.75e-6)
FOR_AN_HOUR = {
    "anthropic": answered(**USAGE),
    "its sdk's span": INCLUDED | {"anthropic.usage.cache_creation.ephemeral_1h_input_tokens": 60},
    "pydantic-ai": INCLUDED | {"gen_ai.usage.details.ephemeral_1h_input_tokens": 60},
    "logfire": INCLUDED | {"request_data": "{}", "async": False, "gen_ai.usage.raw": J(USAGE)},
    "langchain": answered(
        input_tokens=1000,
        output_tokens=50,
        input_token_details={"cache_read": 200, "cache_creation": 0} | HOUR,
    ),
    "litellm": answered(
        prompt_tokens=1000,
        completion_tokens=50,
        prompt_tokens_details={"cache_creation_token_details": HOUR},
        **ANTHROPIC,
    ),
    "bedrock": answered(
        inputTokens=700,
        outputTokens=50,
        cacheReadInputTokens=200,
        cacheWriteInputTokens=100,
        cacheDetails=[{"ttl": "1h", "inputTokens": 60}, {"ttl": "5m", "inputTokens": 40}],
    ),
    "langfuse": details(
        input=700, output=50, **ANTHROPIC, **{f"cache_creation_{k}": v for k, v in HOUR.items()}
    ),
    "braintrust": {
        "braintrust.span_attributes": J({"type": "llm"}),
        "braintrust.metadata": J({"model": "claude-sonnet-4-5"}),
        "braintrust.metrics": J(
            {"prompt_tokens": 1000, "completion_tokens": 50, "prompt_cached_tokens": 200}
            | {"prompt_cache_creation_5m_tokens": 40, "prompt_cache_creation_1h_tokens": 60}
        ),
    },
    "mlflow": {
        "mlflow.spanType": "LLM",
        "mlflow.llm.model": "claude-sonnet-4-5",
        "mlflow.chat.tokenUsage": J(
            {"input_tokens": 1000, "output_tokens": 50, "cache_creation_input_tokens_above_1hr": 60}
            | ANTHROPIC
        ),
    },
    "vercel 5": gen_ai(input=700, output=50)
    | {"ai.operationId": "ai.streamText.doStream"}
    | {"ai.response.providerMetadata": J({"anthropic": {"usage": USAGE | {"output_tokens": 1}}})},
    "vercel 7": INCLUDED
    | {"gen_ai.operation.name": "chat", "ai.response.providerMetadata": J({"anthropic": {"usage": USAGE}})},
}


@pytest.mark.parametrize("name", FOR_AN_HOUR)
def test_a_cache_write_for_an_hour_has_its_own_price(name):
    (step,) = steps_of([span(1, "chat", FOR_AN_HOUR[name])])
    assert (step.input_tokens, step.output_tokens, step.cost_usd) == (1000, 50, pytest.approx(HOUR_COST))
    (again,) = steps_of([span(1, "chat", attributes_for(step))])
    assert again.cost_usd == step.cost_usd


def test_a_write_for_an_hour_with_no_known_rate_has_no_cost():
    (step,) = steps_of([span(1, "chat", FOR_AN_HOUR["pydantic-ai"] | {"gen_ai.request.model": "gpt-4o"})])
    assert (step.input_tokens, step.cost_usd) == (1000, None)


@pytest.mark.parametrize("api", ["anthropic.messages", "bedrock.converse"])
def test_a_rebuilt_answer_has_the_counts_of_its_step(api):
    (step,) = steps_of([span(1, "chat", answered(**USAGE))])
    read_answer(again := report(""), api, format_of(api).rebuilder.body(step), None)
    assert [getattr(again, name) for name in FIELDS] == [1000, 50, 200, 100, 60]


@pytest.mark.parametrize(
    ("usage", "counts"),
    [
        ({"promptTokenCount": 9, "thoughtsTokenCount": 4}, [9, 4, None, None]),
        (
            {"promptTokenCount": 9, "toolUsePromptTokenCount": 2, "candidatesTokenCount": 1},
            [11, 1, None, None],
        ),
        (  # The total is input, output and cached tokens only by chance.
            {"promptTokenCount": 9, "candidatesTokenCount": 1, "totalTokenCount": 14}
            | {"thoughtsTokenCount": 4, "cachedContentTokenCount": 4},
            [9, 5, 4, None],
        ),
        *(
            (
                {"prompt_tokens": 9, "completion_tokens": 5, "total_tokens": total}
                | {"completion_tokens_details": {"reasoning_tokens": 4}},
                [9, total - 9, None, None],
            )
            for total in (14, 18)
        ),
        (
            {"input_tokens": 9, "output_tokens": 1, "input_tokens_details": {"cache_write_tokens": 4}},
            [9, 1, None, 4],
        ),
        ({"prompt_tokens": 0, "completion_tokens": 0}, [None] * 4),
    ],
)
def test_a_response_and_a_trace_of_it_count_alike(usage, counts):
    (traced,) = steps_of([span(1, "chat", answered(**usage))])
    read_answer(sent := report(""), "openai.chat", {"choices": [], "usage": usage}, None)
    assert [[getattr(step, name) for name in FIELDS[:4]] for step in (traced, sent)] == [counts, counts]


def test_an_exact_call_gives_the_counts_that_its_span_lacks():
    bare = span(1, "LM.forward", {"openinference.span.kind": "LLM", "llm.model_name": "claude-sonnet-4-5"})
    answer = Answer(status=200, body={"content": [], "usage": USAGE})
    call = Call(kind="llm", name="anthropic.messages", request={"messages": []}, answer=answer)
    (trial,) = derive_trials([[bare]], lambda key: call)
    assert (trial.info.totals.tokens, trial.info.totals.cost_usd) == (1050, pytest.approx(HOUR_COST))


def run_with(name, *usages):
    said = {key: J([{"role": "user", "content": "a"}]) for key in ("gen_ai.prompt", "gen_ai.completion")}
    spans = [span(at, "chat", gen_ai(**usage) | said) for at, usage in enumerate(usages, 1)]
    assert cli("ingest", written(json_codec.encode_spans(spans)), "--run", name).code == 0


@pytest.mark.slow
def test_tokens_that_were_not_recorded_are_unknown_in_every_total():
    counted = {"input": 9, "output": 1}
    for name, usages in {"all": (counted, counted), "some": (counted, {}), "none": ({}, {})}.items():
        run_with(name, *usages)
    assert sql("SELECT tokens FROM runs ORDER BY run") == [{"tokens": 20}, {"tokens": None}, {"tokens": None}]
    assert sorted(line.split()[-2] for line in cli("list").out.splitlines()[1:]) == ["20", "?", "?"]
    assert "≥ 10 tokens" in cli("show", "some").out
    assert "tokens 20 -> ≥ 10" in cli("compare", "all", "some").out
    pairs = ("all", "all"), ("some", "some"), ("all", "some")
    assert [cli("compare", *pair, "--budget", "tokens=10%").code for pair in pairs] == [0, 0, 3]


@pytest.mark.parametrize(
    ("attributes", "counts"),
    [
        (gen_ai(input=0, output=0), (None, None)),
        (gen_ai(output=50), (None, 50)),
        (gen_ai(input=0, output=50), (None, 50)),
        (gen_ai(input=9), (9, None)),
        (details(input=9), (9, None)),
        (details(input=0, output=0, total=0), (None, None)),
    ],
)
def test_a_count_that_was_not_recorded_is_unknown_and_so_is_the_cost(attributes, counts):
    (step,) = steps_of([span(1, "chat", attributes)])
    assert (step.input_tokens, step.output_tokens, step.cost_usd) == (*counts, None)


@pytest.mark.parametrize(
    ("name", "more", "kind", "calls"),
    [
        ("auth", {}, 1, 0),
        ("POST", {"http.method": "POST", "gen_ai.system": "anthropic"}, KIND_CLIENT, 0),
        ("get", {"db.system": "redis", "gen_ai.operation.name": "chat"}, KIND_CLIENT, 0),
        ("POST", {"http.method": "POST", "gen_ai.operation.name": "chat"}, KIND_CLIENT, 1),
        ("POST", {"http.method": "POST", "gen_ai.usage.input_tokens": 1}, KIND_CLIENT, 1),
        ("ask", {"gen_ai.system": "anthropic"}, 1, 1),
        ("ask", {}, KIND_CLIENT, 1),
        ("chat claude-sonnet-4-5", {}, 1, 1),
    ],
)
def test_a_models_name_alone_makes_no_call(name, more, kind, calls):
    assert len(steps_of([span(1, name, MODEL | more, kind=kind)])) == calls


def test_a_copy_of_a_span_is_one_call_and_anything_else_is_two():
    top, model, tool = run_of()
    copy = replace(tool, span_id="ab" * 8)
    assert len(steps_of([top, model, tool, copy, replace(model, span_id="cd" * 8)])) == 3
    for change in {"end_ns": tool.end_ns + 1}, {"attributes": tool.attributes | {"app.worker": 2}}:
        assert len(steps_of([top, model, tool, replace(copy, **change)])) == 4
    frozen = [replace(each, end_ns=each.start_ns) for each in (tool, copy)]
    assert len(steps_of([top, model, *frozen])) == 4


def report(producer, **fields):
    return Step(
        trace_id=TRACE,
        span_id=producer,
        kind="llm",
        name="n",
        start_ns=0,
        end_ns=9,
        producer=producer,
        **fields,
    )


@pytest.mark.parametrize(
    ("one", "other", "calls"),
    [
        ("gpt-4o", "gpt-4o-mini", 2),
        ("gpt-4o", "gpt-4o-mini-2024-07-18", 2),
        ("gpt-4", "gpt-4.1", 2),
        ("claude-sonnet-4", "claude-sonnet-4-5-20250929", 2),
        ("gpt-4o", "gpt-4o-2024-08-06", 1),
        ("claude-sonnet-4-5", "claude-sonnet-4-5-20250929-v1:0", 1),
        ("gemini-2.0-flash-001", "gemini-2.0-flash", 1),
    ],
)
def test_only_a_snapshot_is_the_same_model(one, other, calls):
    assert len(merge_duplicates([report("a", model=one), report("b", model=other)])) == calls


@pytest.mark.parametrize("parent", [None, "a"])
@pytest.mark.parametrize(("temperature", "calls"), [(0, 1), (1, 2)])
def test_different_exact_calls_are_never_merged(parent, temperature, calls):
    first, second = (report("", parameters={"temperature": value}) for value in (0, temperature))
    steps = [report("a", exact=first), report("b", exact=second, parent_span_id=parent)]
    assert len(merge_duplicates(steps)) == calls


def test_a_generation_around_a_turn_is_no_model_call():
    inner = langfuse(model="gpt-4o", input="q", output="a", usage_details={"input": 9, "output": 1})
    spans = [
        span(1, "handle", langfuse(input="q", output="a"), end=9),
        span(2, "turn", langfuse(type="span", input="q"), parent=1, end=8),
        span(3, "call", inner, parent=2),
    ]
    assert [step.kind for step in steps_of(spans)] == ["workflow", "workflow", "llm"]


@pytest.mark.parametrize("listed", [[], [{"role": "system", "content": "Be brief."}]])
def test_langfuse_keeps_a_system_prompt_once(listed):
    system = {"gen_ai.system_instructions": J([{"type": "text", "content": "Be brief."}])}
    (step,) = steps_of(
        [span(1, "chat", langfuse(input=[*listed, {"role": "user", "content": "q"}]) | system)]
    )
    assert [part["content"] for message in step.input for part in message["parts"]] == ["Be brief.", "q"]


def claude_code(tool=None, execution=None, events=()):
    usage = {"input_tokens": 700, "output_tokens": 50, "cache_read_tokens": 200, "cache_creation_tokens": 100}
    detailed = {
        "tool_input": '[TOOL INPUT: Read]\n{"file_path": "a"}',
        "new_context": "[TOOL RESULT: Read]\nhi",
    }
    tool = {"tool_name": "Read"} | (detailed if tool is None else tool)
    return [
        span(1, "claude_code.interaction", {"user_prompt": "Read a."}, end=9),
        span(2, "claude_code.llm_request", {"model": "claude-sonnet-4-5"} | usage, parent=1),
        span(4, "claude_code.tool", tool, parent=1, end=8, events=list(events)),
        span(5, "claude_code.tool.blocked_on_user", {"decision": "accept"}, parent=4),
        span(6, "claude_code.tool.execution", execution or {"success": True}, parent=4),
    ]


def test_claude_code_has_tools_and_tokens():
    _, model, tool = steps_of(claude_code())
    assert (model.input_tokens, model.cost_usd) == (1000, pytest.approx(COST))
    assert (tool.name, tool.input, tool.output, tool.gaps) == ("Read", {"file_path": "a"}, "hi", {})
    _, _, failed = steps_of(claude_code(execution={"success": False, "error": "Error:ENOENT"}))
    assert (failed.name, failed.error) == ("Read", "Error:ENOENT")
    shown = Event("tool.output", START, {"file_path": "a", "content": "hi"})
    assert steps_of(claude_code({"file_path": "a"}, events=[shown]))[2].output == shown.attributes


@pytest.mark.parametrize(
    ("before", "after", "level", "verdict"),
    [
        (None, None, "actions", "pass"),
        (None, None, "exact", "inconclusive"),
        (None, {"tool_input": '[TOOL INPUT: Read]\n{"file_path": "b"}'}, "actions", "fail"),
        ({"file_path": "a"}, {"file_path": "a"}, "actions", "inconclusive"),
        ({"file_path": "a"}, {"file_path": "b"}, "actions", "fail"),
    ],
)
def test_claude_code_passes_only_on_what_it_recorded(before, after, level, verdict):
    assert compared(claude_code(before), claude_code(after), level=level).verdict == verdict
