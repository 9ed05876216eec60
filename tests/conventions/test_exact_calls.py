"""Under `record`, the comparison sees each call as it was sent and answered."""

import asyncio
import io
import json
from typing import Annotated

import numpy
import polars
import pyarrow
import pytest

import otelreplay
from tests.support import calls
from tests.support.commands import cli, column
from tests.support.replays import as_trace

USER = [{"role": "user", "content": "Hi"}]
REQUESTS = {
    calls.chat: {"model": "gpt-4o", "messages": USER},
    calls.chat_stream: {"model": "gpt-4o", "messages": USER},
    calls.langchain: {"messages": USER},
    calls.responses: {"model": "gpt-5", "input": "Hi"},
    calls.messages: {"model": "claude-haiku-4-5", "max_tokens": 9, "messages": USER},
    calls.gemini: {"model": "gemini-2.5-flash", "contents": "Hi"},
}


@pytest.fixture(params=["as in a plain install", "with an OpenAI instrumentation"])
def server(request, monkeypatch):
    if "plain" in request.param:
        monkeypatch.setenv("OTEL_PYTHON_DISABLED_INSTRUMENTATIONS", "openai")
    with calls.answering() as serving:
        yield serving


def record(name, agent):
    with otelreplay.record(name), otelreplay.case("task"):
        agent()


def verdicts(old, same, new, **settings):
    """Returns the verdicts of an unchanged rerun and of a changed run."""
    for name, agent in (("old", old), ("same", same), ("new", new)):
        record(name, agent)
    return [otelreplay.compare("old", name, **settings).verdict for name in ("same", "new")]


def answered(server, make, *answers):
    def agent(answer):
        server.answer = answer
        make(server.url)(**REQUESTS[make])

    return [lambda answer=answer: agent(answer) for answer in answers]


def chat(finish="stop", **message):
    said = {"role": "assistant", "content": "Done."} | message
    return calls.HEAD | {"choices": [{"index": 0, "finish_reason": finish, "message": said}]}


def stream(finish):
    choice = {"index": 0, "delta": {"role": "assistant", "content": "Done."}, "finish_reason": finish}
    return [calls.HEAD | {"object": "chat.completion.chunk", "choices": [choice]}]


def response(*items, **more):
    said = {"type": "message", "id": "msg_1", "role": "assistant", "content": [calls.TEXT]}
    return calls.RESPONSES_ANSWER | {"output": [*items, said]} | more


def message(*blocks, **more):
    content = [*blocks, {"type": "text", "text": "Done."}]
    return calls.MESSAGES_ANSWER | {"content": content, "stop_reason": "end_turn"} | more


def candidate(*parts, **more):
    content = {"role": "model", "parts": [*parts, {"text": "Done."}]}
    return {"candidates": [{"content": content, "finishReason": "STOP"} | more]}


MCP = {"type": "mcp_call", "name": "get", "arguments": "{}"}
HOSTED = {
    "MCP": lambda n, a: response({"type": "mcp_call", "id": f"x{n}", "name": a, "arguments": "{}"}),
    "search": lambda n, a: response({"type": "web_search_call", "id": f"x{n}", "action": {"query": a}}),
    "code": lambda n, a: response({"type": "code_interpreter_call", "container_id": f"x{n}", "code": a}),
    "shell": lambda n, a: response({"type": "shell_call", "call_id": f"x{n}", "action": {"commands": [a]}}),
    "custom": lambda n, a: response({"type": "custom_tool_call", "id": f"x{n}", "name": "sql", "input": a}),
    "a new kind": lambda n, a: response({"type": "teleport_call", "id": f"x{n}", "target": a}),
    "Anthropic": lambda n, a: message({"type": "mcp_tool_use", "id": f"x{n}", "name": a, "input": {}}),
    "Gemini code": lambda _, a: candidate({"executableCode": {"language": "PYTHON", "code": a}}),
    "Gemini search": lambda _, a: candidate(groundingMetadata={"webSearchQueries": [a]}),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", HOSTED)
def test_a_tool_that_the_provider_runs_is_an_action(server, kind):
    make = {"Anthropic": calls.messages, "Gemini": calls.gemini}.get(kind.split()[0], calls.responses)
    sides = answered(server, make, *(HOSTED[kind](n, a) for n, a in enumerate(["get", "get", "delete"])))
    assert verdicts(*sides) == ["pass", "fail"]
    for level in (["actions"], ["effects", "--effect", "*"]):
        assert [cli("compare", "old", run, "--level", *level).code for run in ("same", "new")] == [0, 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "good", "bad"),
    [
        (calls.chat, chat(), chat("length")),
        (calls.chat, chat(), chat("content_filter", content=None)),
        (calls.chat, chat(), chat(content=None, refusal="I cannot.")),
        (calls.chat, chat(), chat("a_reason_of_next_year")),
        (calls.chat, chat("length"), chat("content_filter")),
        (calls.langchain, chat(), chat("length")),
        (calls.chat_stream, stream("stop"), stream("length")),
        (calls.chat_stream, stream("stop"), stream(None)),
        (calls.responses, response(), response(status="incomplete")),
        (calls.responses, response(), response(status="failed", output=[], error={"message": "x"})),
        (calls.responses, response(MCP), response(MCP | {"error": "The server is down."})),
        (calls.messages, message(), message(stop_reason="max_tokens")),
        (calls.messages, message(), message(stop_reason="refusal")),
        (calls.gemini, candidate(), candidate(finishReason="RECITATION")),
        (calls.gemini, candidate(), {"promptFeedback": {"blockReason": "OTHER"}}),
    ],
)
def test_an_answer_that_ends_badly_is_a_new_error(server, make, good, bad):
    assert verdicts(*answered(server, make, good, good, bad), level="actions") == ["pass", "fail"]


@pytest.mark.slow
def test_a_cut_answer_in_a_trace_replays_as_it_was(server):
    (agent,) = answered(server, calls.chat, chat("length"))
    record("main", agent)
    assert column("SELECT error FROM steps") == ["the answer was cut off (length)"]
    with otelreplay.replay(as_trace()) as playback, otelreplay.case("task"):
        agent()
    assert (playback.verdict, playback.hits) == ("pass", 1)


def messages_stream(query, reason="end_turn"):
    search = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
    given = {"type": "input_json_delta", "partial_json": json.dumps({"query": query})}
    return [
        {"type": "message_start", "message": message(content=[], stop_reason=None)},
        {"type": "content_block_start", "index": 0, "content_block": search},
        {"type": "content_block_delta", "index": 0, "delta": given},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 2}},
        {"type": "message_stop"},
    ]


def responses_stream(status):
    return [{"type": f"response.{status}", "sequence_number": 0, "response": response(status=status)}]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "good", "bad"),
    [
        (calls.messages, messages_stream("a"), messages_stream("b")),
        (calls.messages, messages_stream("a"), messages_stream("a", "max_tokens")),
        (calls.messages, messages_stream("a"), messages_stream("a")[:-2]),
        (calls.responses, responses_stream("completed"), responses_stream("incomplete")),
    ],
)
def test_a_stream_shows_its_hosted_calls_and_its_ending(server, make, good, bad):
    def agent(events):
        server.answer = events
        list(make(server.url)(**REQUESTS[make], stream=True))

    sides = (lambda events=events: agent(events) for events in (good, good, bad))
    assert verdicts(*sides, level="actions") == ["pass", "fail"]


def test_a_stream_that_the_agent_leaves_was_not_cut_off(server):
    server.answer = stream(None)
    record("main", lambda: calls.chat(server.url)(**REQUESTS[calls.chat], stream=True).close())
    assert not any(column("SELECT error FROM steps"))


def test_an_answer_that_is_still_being_made_is_unknown(server):
    record("main", *answered(server, calls.responses, response(status="queued", output=[])))
    assert "background" in str(result := otelreplay.compare("main", "main"))
    assert result.verdict == "inconclusive"


@pytest.mark.slow
def test_a_deployment_that_only_the_url_names_counts(server):
    import openai

    def agent(name):
        server.answer = chat()
        client = openai.AzureOpenAI(
            azure_endpoint=server.url, azure_deployment=name, api_version="1", api_key="x"
        )
        return lambda: client.chat.completions.create(**REQUESTS[calls.chat])

    assert verdicts(agent("large"), agent("large"), agent("small")) == ["pass", "fail"]
    with otelreplay.replay("old", check=False) as playback, otelreplay.case("task"):
        agent("small")()
    assert playback.verdict == "fail"


@pytest.mark.slow
@pytest.mark.parametrize("other", [None, 0])
def test_the_answer_that_a_request_continues_is_compared(server, other):
    def agent(run, at):
        def calling():
            server.queue = [response(id=f"r{run}{n}") for n in range(3)]
            create = calls.responses(server.url)
            ids = [create(model="gpt-5", input=said).id for said in ("One", "Two")]
            create(model="gpt-5", input="More", **{} if at is None else {"previous_response_id": ids[at]})

        return calling

    assert verdicts(agent("a", 1), agent("b", 1), agent("c", other)) == ["pass", "fail"]


@pytest.mark.slow
@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
@pytest.mark.parametrize("in_case", [True, False])
def test_an_sdks_retry_is_ignored_but_a_final_failure_is_not(server, sdk, in_case):
    import anthropic
    import openai

    for name, statuses in (("calm", []), ("busy", [429, 503]), ("down", [429] * 3)):
        server.answer, server.queue = chat() if sdk == "openai" else message(), statuses
        with otelreplay.record(name), otelreplay.case("task") if in_case else io.StringIO():
            try:
                if sdk == "openai":
                    openai.OpenAI(base_url=server.url).chat.completions.create(**REQUESTS[calls.chat])
                else:
                    anthropic.Anthropic(base_url=server.url).messages.create(**REQUESTS[calls.messages])
            except (openai.RateLimitError, anthropic.RateLimitError):
                assert name == "down"
    for level in ("exact", "actions"):
        found = [otelreplay.compare("calm", name, level=level).verdict for name in ("busy", "down")]
        assert found == ["pass", "fail"]


def test_streamed_calls_with_one_index_stay_two(server):
    def piece(call_id, name):
        call = {"index": 0, "id": call_id, "type": "function", "function": {"name": name, "arguments": "{}"}}
        return calls.HEAD | {"choices": [{"index": 0, "delta": {"tool_calls": [call]}}]}

    record("main", *answered(server, calls.chat_stream, [piece("a", "get"), piece("b", "delete")]))
    assert cli("compare", "main", "main", "--level", "effects", "--effect", "delete").code == 0


def test_streaming_is_ignored_and_a_run_equals_its_export(server):
    record("main", *answered(server, calls.chat, chat()))
    record("streamed", *answered(server, calls.chat_stream, stream("stop")))
    assert otelreplay.compare("main", "streamed").verdict == "pass"
    assert otelreplay.compare("main", as_trace()).verdict == "pass"


@pytest.mark.slow
def test_a_mask_reaches_what_only_the_exact_call_holds(server, monkeypatch):
    sides = answered(server, calls.chat, *(chat() | {"x_gateway": {"node": n}} for n in (1, 1, 2)))
    assert verdicts(*sides) == ["pass", "fail"]
    monkeypatch.setenv("OTELREPLAY_MASK_PATHS", json.dumps(["x_gateway"]))
    assert otelreplay.compare("old", "new").verdict == "pass"


@pytest.mark.slow
def test_an_mcp_tools_structured_content_counts():
    from mcp import Client, types
    from mcp.server import MCPServer

    def agent(amount):
        shop = MCPServer("shop")

        @shop.tool()
        def quote() -> types.CallToolResult:
            said = [types.TextContent(type="text", text="Ready.")]
            return types.CallToolResult(content=said, structuredContent={"id": amount})

        async def main():
            async with Client(shop) as client:
                await client.call_tool("quote", {})

        return lambda: asyncio.run(main())

    assert verdicts(agent(84), agent(84), agent(42)) == ["pass", "fail"]


class Order:
    def __init__(self, total):
        self.lines = [Line(total)]


class Line:
    __slots__ = ("total",)

    def __init__(self, total):
        self.total = total


def rows(middle):
    return [*range(1000), middle, *range(1000)]


HIDING = {
    "Polars": lambda n: polars.DataFrame({"price": rows(n)}),
    "Arrow": lambda n: {"table": pyarrow.table({"price": rows(n)})},
    "NumPy": lambda n: numpy.array(rows(n)),
    "an object": Order,
    "a buffer": lambda n: io.BytesIO(bytes([n])),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", HIDING)
@pytest.mark.parametrize("place", ["result", "argument"])
def test_the_data_behind_a_repr_is_compared(kind, place):
    def agent(n):
        if place == "result":
            return otelreplay.tool(lambda: HIDING[kind](n), name="load")
        return lambda: otelreplay.tool(lambda data: "ok", name="load")(HIDING[kind](n))

    assert verdicts(agent(1), agent(1), agent(2)) == ["pass", "fail"]
    if place == "argument":
        assert cli("compare", "old", "new", "--level", "effects", "--effect", "load").code == 1


def test_a_langchain_tools_table_is_compared():
    from langchain_core.tools import tool

    def agent(n):
        return lambda: tool("load", description="Loads.")(lambda: HIDING["Polars"](n)).invoke({})

    assert verdicts(agent(1), agent(1), agent(2)) == ["pass", "fail"]


def test_a_generator_is_unknown_and_is_left_for_the_app():
    with otelreplay.record("main"):
        assert list(otelreplay.tool(lambda: (n for n in (1, 2)), name="load")()) == [1, 2]
    assert "such as a list" in " ".join(str(result := otelreplay.compare("main", "main")).split())
    assert result.verdict == "inconclusive"


def test_a_text_that_a_tool_really_returns_is_not_a_stand_in():
    record("main", otelreplay.tool(lambda: "x" * 988 + " [truncated]", name="read"))
    assert otelreplay.compare("main", "main").verdict == "pass"


def test_a_handle_that_tools_change_does_not_fail_a_replay():
    add = otelreplay.tool(lambda order, line: order.lines.append(line), name="add")

    def agent():
        add(order := Order(1), Line(2)), add(order, Line(3))

    record("main", agent)
    with otelreplay.replay("main") as playback, otelreplay.case("task"):
        agent()
    assert playback.verdict == "pass"


def test_a_graphs_state_that_is_handed_to_a_tool_is_not_its_arguments():
    from langchain_core.messages import AIMessage
    from langchain_core.tools import tool
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import InjectedState, ToolNode

    @tool
    def pay(amount: int, state: Annotated[dict, InjectedState]) -> str:
        """Pays."""
        return "paid"

    def agent(words, amount):
        asked = AIMessage(words, tool_calls=[{"name": "pay", "args": {"amount": amount}, "id": "c"}])
        graph = StateGraph(MessagesState).add_node("tools", ToolNode([pay])).add_edge(START, "tools")
        return lambda: graph.compile().invoke({"messages": [asked]})

    assert verdicts(agent("Paying.", 5), agent("I pay.", 5), agent("Paying.", 50), level="actions") == [
        "pass",
        "fail",
    ]
