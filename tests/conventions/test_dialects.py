"""One run gives the same steps in every dialect."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support.bad_values import VALUES, places
from tests.support.exports import ANSWER, ASKED, CALL, STORY, run_of, steps_of, story_of

J = json.dumps
CITY, PRICE = {"city": "Köln"}, {"eur": 120}
QUESTION = ASKED[1]["content"]
USAGE = {
    "gen_ai.request.model": "gpt-4o",
    "gen_ai.usage.prompt_tokens": "12",
    "gen_ai.usage.completion_tokens": "5",
}


def under(prefix, **values):
    return {prefix + key.replace("__", "."): value for key, value in values.items()}


def lc(name, **fields):
    return {"lc": 1, "type": "constructor", "id": ["langchain_core", "messages", name], "kwargs": fields}


def generation(asked, answered, **more):
    return under("langfuse.observation.", type="generation", input=J(asked), output=J(answered), **more)


DIALECTS = {
    "adk": {
        "model": under(
            "gcp.vertex.agent.",
            llm_request=J(
                {
                    "model": "gpt-4o",
                    "config": {"system_instruction": "Be brief.", "labels": {"a": "b"}},
                    "contents": [{"role": "user", "parts": [{"text": QUESTION}]}],
                }
            ),
            llm_response=J(
                {
                    "content": {
                        "role": "model",
                        "parts": [{"function_call": {"id": "call_1", "name": "price", "args": CITY}}],
                    },
                    "usage_metadata": {"prompt_token_count": 12, "candidates_token_count": 5},
                }
            ),
        ),
        "tool": under("gcp.vertex.agent.", llm_request="{}", tool_call_args=J(CITY), tool_response=J(PRICE)),
    },
    "vercel": {
        "model": under(
            "ai.",
            operationId="ai.streamText.doStream",
            model__id="gpt-4o",
            prompt__messages=J([ASKED[0], {"role": "user", "content": [{"type": "text", "text": QUESTION}]}]),
            response__text="",
            response__toolCalls=J([{"toolCallId": "call_1", "toolName": "price", "input": J(CITY)}]),
            usage__inputTokens=12,
            usage__outputTokens=5,
        ),
        "tool": under(
            "ai.",
            operationId="ai.toolCall",
            toolCall__name="price",
            toolCall__args=J(CITY),
            toolCall__result=J(PRICE),
        ),
    },
    "monocle": {
        "model": {
            "span.type": "inference",
            "entity.count": 1,
            "entity.1.type": "model.llm.gpt-4o",
            "entity.1.name": "gpt-4o",
        },
        "model_events": [
            ("data.input", {"input": [J({"system": "Be brief."}), repr({"human": QUESTION})]}),
            (
                "data.output",
                {"response": J({"ai": {"type": "tool_call", "id": "call_1", "name": "price", "args": CITY}})},
            ),
            ("metadata", {"prompt_tokens": 12, "completion_tokens": 5}),
        ],
        "tool": {
            "span.type": "agentic.tool.invocation",
            "entity": [{"type": "tool.langgraph", "name": "price"}],
        },
        "tool_events": [("data.input", {"input": [repr(CITY)]}), ("data.output", {"response": J(PRICE)})],
    },
    "langsmith over otlp, with langchain.js": {
        "model": {
            "langsmith.span.kind": "llm",
            "langsmith.metadata.ls_model_name": "gpt-4o",
            "gen_ai.prompt": J(
                {
                    "messages": [
                        [lc("SystemMessage", content="Be brief."), lc("HumanMessage", content=QUESTION)]
                    ]
                }
            ),
            "gen_ai.completion": J(
                {
                    "generations": [
                        [
                            {
                                "text": "",
                                "message": lc(
                                    "AIMessageChunk", content="", additional_kwargs={"tool_calls": [CALL]}
                                ),
                                "generationInfo": {},
                            }
                        ]
                    ],
                    "llmOutput": {"tokenUsage": {"promptTokens": 12, "completionTokens": 5}},
                }
            ),
        },
        "tool": {
            "langsmith.span.kind": "tool",
            "gen_ai.prompt": J(CITY),
            "gen_ai.completion": J({"output": lc("ToolMessage", content=J(PRICE), tool_call_id="call_1")}),
        },
    },
    "langfuse, anthropic": {
        "model": generation(
            {"model": "gpt-4o", "system": "Be brief.", "messages": ASKED[1:]},
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "call_1", "name": "price", "input": CITY}],
                "usage": {"input_tokens": 2, "cache_read_input_tokens": 10, "output_tokens": 5},
            },
        )
    },
    "langfuse, responses api": {
        "model": generation(
            {"instructions": "Be brief.", "input": QUESTION},
            {
                "object": "response",
                "output": [{"type": "function_call", "call_id": "call_1"} | CALL["function"]],
            },
            model__name="gpt-4o",
            usage_details=J({"input": 12, "output": 5}),
        )
    },
    "strands' events": {
        "model": USAGE,
        "model_events": [
            ("gen_ai.system.message", {"content": "Be brief."}),
            ("gen_ai.user.message", {"content": J([{"text": QUESTION}])}),
            (
                "gen_ai.choice",
                {"message": J([{"toolUse": {"toolUseId": "call_1", "name": "price", "input": CITY}}])},
            ),
        ],
        "tool": {"gen_ai.tool.name": "price"},
        "tool_events": [
            ("gen_ai.tool.message", {"content": J(CITY)}),
            ("gen_ai.choice", {"message": J([{"text": J(PRICE)}])}),
        ],
    },
    "older pydantic-ai": {
        "model": USAGE
        | {
            "events": J(
                [{"event.name": f"gen_ai.{m['role']}.message"} | m for m in ASKED]
                + [{"event.name": "gen_ai.choice", "index": 0, "message": ANSWER}]
            )
        },
        "tool": {"gen_ai.tool.name": "price", "tool_arguments": J(CITY), "tool_response": J(PRICE)},
    },
    "openinference kind, gen_ai content": {
        "model": run_of()[1].attributes | {"openinference.span.kind": "LLM"},
        "tool": under(
            "ioa_observe.",
            span__kind="tool",
            entity__input=J({"args": [], "kwargs": CITY}),
            entity__output=J(PRICE),
        ),
    },
    "mcp": {
        "tool": under(
            "mcp.", method__name="tools/call", request__argument__city="Köln", tool__result__content=J(PRICE)
        )
    },
}


@pytest.mark.parametrize("name", DIALECTS)
def test_each_dialect_gives_the_same_steps(name):
    spans = run_of(**DIALECTS[name])
    assert story_of(spans) == STORY
    assert steps_of(spans)[1].parameters == {}


def test_an_mcp_client_and_server_and_the_frameworks_tool_are_one_step():
    *_, tool = spans = run_of(tool=run_of()[2].attributes | {"gen_ai.tool.name": "shop_price"})
    call = {"mcp.method.name": "tools/call"}
    client = replace(
        tool, span_id="1" * 16, parent_span_id=tool.span_id, name="MCP send tools/call price", attributes=call
    )
    server = replace(client, span_id="2" * 16, parent_span_id=client.span_id, name="tools/call price")
    listing = replace(client, span_id="3" * 16, attributes={"mcp.method.name": "tools/list"})
    assert story_of([*spans, client, server, listing])[1:] == [("tool", "shop_price", *STORY[1][2:])]
    assert [(s.name, set(s.gaps)) for s in steps_of([client, server])] == [("price", {"input", "output"})]


@pytest.mark.parametrize(
    ("attributes", "word"),
    [
        (under("gcp.vertex.agent.", llm_request="{}", llm_response="{}"), "ADK_CAPTURE"),
        (under("gcp.vertex.agent.", tool_call_args="{}", tool_response="{}"), "ADK_CAPTURE"),
        ({"ai.operationId": "ai.generateText.doGenerate"}, "recordInputs"),
        (under("langsmith.run.", run_type="tool", inputs="{}", outputs="{}"), "LANGSMITH_HIDE"),
        ({"span.type": "inference", "entity.count": 0}, "Monocle"),
        (generation(*["<truncated due to size exceeding limit>"] * 2), "cut"),
        (
            under("langfuse.observation.", type="generation", input=J(ASKED)[:30], output=J(ANSWER)[:30]),
            "cut",
        ),
    ],
)
def test_content_that_is_off_or_cut_is_unknown(attributes, word):
    gaps = steps_of(run_of(attributes))[1].gaps
    assert (word in gaps["input"], word in gaps["output"]) == (True, True)


@pytest.mark.parametrize(
    "shape",
    [
        lambda n: {"content": "Hi", "score": n},
        lambda n: {"text": "Hi", "id": n},
        lambda n: {"choices": ["a", "b"], "best": n},
        lambda n: {"message": {"to": "Al"}, "amount": n},
        lambda n: {"role": "assistant", "content": {"text": "Hi", "score": n}},
        lambda n: {"role": "assistant", "content": [{"type": "hologram", "depth": n}]},
        lambda n: {"messages": ASKED, "novel_option": n},
    ],
)
def test_a_change_in_content_of_unknown_shape_is_seen(shape):
    before, after = (steps_of(run_of(generation(shape(n), shape(n))))[1] for n in (1, 2))
    assert (before.input, before.parameters) != (after.input, after.parameters)
    assert before.output != after.output


def test_ids_usage_and_timing_are_not_content():
    def facts(n):
        response = {
            "id": f"r{n}",
            "created": n,
            "choices": [{"message": ANSWER}],
            "usage": {"prompt_tokens": n},
        }
        model = {
            "openinference.span.kind": "LLM",
            "input.value": J({"messages": ASKED}),
            "output.value": J(response),
        }
        model["llm.invocation_parameters"] = J({"id": f"r{n}", "created_at": n, "top_p": "0.5"})
        event = {
            "invocation_id": f"e-{n}",
            "author": "bot",
            "timestamp": n,
            "content": {"parts": [{"text": "Hi"}]},
        }
        steps = steps_of(run_of(model, {"openinference.span.kind": "AGENT", "output.value": J(event)}))
        return [(step.input, step.output, step.parameters) for step in steps]

    assert facts(1) == facts(2)
    assert facts(1)[1] == (*STORY[0][2:4], {"top_p": 0.5})


@pytest.mark.slow
@pytest.mark.parametrize("name", DIALECTS)
@given(st.data())
def test_no_value_in_any_attribute_stops_the_steps_being_derived(name, data):
    def opened(value):
        return json.loads(value) if isinstance(value, str) and value.startswith(('{"', "[{")) else value

    spans = run_of(**json.loads(J(DIALECTS[name])))
    holders = [part.attributes for span in spans[1:] for part in (span, *span.events)]
    for attributes in holders:
        attributes.update({key: opened(value) for key, value in attributes.items()})
    holder, key = data.draw(
        st.sampled_from([place for attributes in holders for place in places(attributes)])
    )
    holder[key] = data.draw(VALUES)
    assert steps_of(spans)[0].name == "bot"
