"""Model calls through the real SDKs: recorded against a loopback server, then answered without it."""

import asyncio
import json
import socket
import threading

import aiohttp
import anthropic
import httpx
import openai
import pytest
from langchain_core.language_models import FakeListLLM, GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from opentelemetry import trace

import otelreplay
from tests.support.commands import column, sql
from tests.support.replays import (
    as_trace,
    ask,
    cassette_text,
    missed,
    provider,
    recorded,
    replayed,
    round_trip,
)

__all__ = ["provider"]
HELLO = [{"role": "user", "content": "Hello"}]
CLAUDE = {"model": "claude-sonnet-4-5", "max_tokens": 2000, "messages": HELLO}


async def gathered(opening):
    return [chunk async for chunk in await opening]


def claude_stream():
    with anthropic.Anthropic().messages.stream(**CLAUDE) as stream:
        return stream.get_final_text()


def claude_text(events):
    return "".join(event.delta.text for event in events if event.type == "content_block_delta")


def responses_stream():
    with openai.OpenAI().responses.stream(model="gpt-4o-mini", input="Hello") as stream:
        return stream.get_final_response().output_text


def async_chat(**options):
    return openai.AsyncOpenAI().chat.completions.create(model="gpt-4o-mini", messages=HELLO, **options)


async def langchain_stream():
    return "".join([chunk.text async for chunk in ChatOpenAI(model="gpt-4o-mini").astream("Hello")])


TEXTS = {
    "chat": lambda: ask("Hello"),
    "chat stream": lambda: "".join(c.choices[0].delta.content or "" for c in ask("Hello", stream=True)),
    "chat async": lambda: asyncio.run(async_chat()).choices[0].message.content,
    "chat async stream": lambda: "".join(
        chunk.choices[0].delta.content or "" for chunk in asyncio.run(gathered(async_chat(stream=True)))
    ),
    "responses": lambda: openai.OpenAI().responses.create(model="gpt-4o-mini", input="Hello").output_text,
    "responses stream": responses_stream,
    "anthropic": lambda: anthropic.Anthropic().messages.create(**CLAUDE).content[0].text,
    "anthropic async": lambda: (
        asyncio.run(anthropic.AsyncAnthropic().messages.create(**CLAUDE)).content[0].text
    ),
    "anthropic stream": claude_stream,
    "anthropic plain stream": lambda: claude_text(
        anthropic.Anthropic().messages.create(**CLAUDE, stream=True)
    ),
    "anthropic async plain stream": lambda: claude_text(
        asyncio.run(gathered(anthropic.AsyncAnthropic().messages.create(**CLAUDE, stream=True)))
    ),
    "langchain": lambda: ChatOpenAI(model="gpt-4o-mini").invoke("Hello").text,
    "langchain async stream": lambda: asyncio.run(langchain_stream()),
}


@pytest.mark.parametrize("family", ["traceloop", "none"])
@pytest.mark.parametrize("client", TEXTS)
def test_a_call_is_one_step_and_replays_exactly_or_from_its_trace(provider, monkeypatch, client, family):
    monkeypatch.setenv("OTELREPLAY_INSTRUMENTATION", family)
    assert round_trip(TEXTS[client], provider, calls=1) == "Answer 1."
    steps = sql("SELECT origin, output, input_tokens FROM steps WHERE run = 'v1-replay' AND kind = 'llm'")
    for step in steps:
        assert step["origin"] == "replayed" and "Answer 1." in step["output"] and step["input_tokens"] == 100
    assert len(steps) == 1

    text, playback = replayed(TEXTS[client], as_trace())
    assert (text, playback.reconstructed, len(provider.requests)) == ("Answer 1.", True, 1)
    assert "reconstructed" in repr(playback.result)


def test_fields_that_spans_omit_are_replayed(provider):
    thinking = {"type": "enabled", "budget_tokens": 1024}
    answer = round_trip(
        lambda: anthropic.Anthropic().messages.create(**CLAUDE, thinking=thinking).to_dict(),
        provider,
        calls=1,
    )
    assert len(answer["content"][0]["signature"]) == 32


def test_embeddings(provider):
    def embed(text="tea"):
        return openai.OpenAI().embeddings.create(model="text-embedding-3-small", input=text).data[0].embedding

    assert round_trip(embed, provider, calls=1) == [0.25, 1]
    assert 'expected "tea", got "coffee"' in missed(lambda: embed("coffee"))


def test_gemini_sync_async_and_streamed(provider):
    from google import genai

    def agent():
        client = genai.Client(api_key="unused", vertexai=False, http_options={"base_url": provider.url})
        asked = {"model": "gemini-2.5-flash", "contents": "Hello"}

        async def later():
            whole = await client.aio.models.generate_content(**asked)
            pieces = await gathered(client.aio.models.generate_content_stream(**asked))
            await client.aio.aclose()
            return [whole.text, [piece.text for piece in pieces]]

        now = [client.models.generate_content(**asked).text]
        return [
            *now,
            [piece.text for piece in client.models.generate_content_stream(**asked)],
            *asyncio.run(later()),
        ]

    assert round_trip(agent, provider, calls=4) == [
        "Answer 1.",
        ["Ans", "wer 2."],
        "Answer 3.",
        ["Ans", "wer 4."],
    ]


def test_litellm_over_httpx_and_aiohttp(provider):
    import litellm

    litellm.telemetry = False
    claude = {"model": "anthropic/claude-sonnet-4-5", "messages": HELLO, "api_base": provider.url}

    async def later():
        whole = await litellm.acompletion(**claude)
        pieces = await gathered(litellm.acompletion(**claude, stream=True))
        return [whole.choices[0].message.content, "".join(p.choices[0].delta.content or "" for p in pieces)]

    def agent():
        gpt = litellm.completion(model="openai/gpt-4o-mini", messages=HELLO, api_base=f"{provider.url}/v1")
        now = [answer.choices[0].message.content for answer in (gpt, litellm.completion(**claude))]
        return now + asyncio.run(later())

    assert round_trip(agent, provider, calls=4) == [f"Answer {n}." for n in (1, 2, 3, 4)]


def test_aiohttp_itself(provider):
    async def agent():
        url, body = f"{provider.url}/v1/chat/completions", {"model": "gpt-4o-mini", "messages": HELLO}
        async with aiohttp.ClientSession() as session:
            async with session.post(url, json=body) as response:
                whole = response.status, await response.json()
            async with session.post(url, data=json.dumps(body | {"stream": True})) as response:
                return whole, [json.loads(line[6:]) async for line in response.content if b"{" in line]

    provider.encoding = "gzip"
    (status, whole), chunks = round_trip(lambda: asyncio.run(agent()), provider, calls=2)
    assert (status, whole["choices"][0]["message"]["content"], len(chunks)) == (200, "Answer 1.", 3)


@pytest.mark.parametrize("encoding", ["gzip", "br"])
@pytest.mark.parametrize("client", ["chat", "chat stream"])
def test_a_compressed_answer_is_stored_readable(provider, encoding, client):
    provider.encoding, provider.answers = encoding, ["Tea."]
    assert round_trip(TEXTS[client], provider, calls=1) == "Tea."
    assert '{"role":"assistant","content":"Tea."}' in cassette_text()


@pytest.mark.parametrize("closes", [True, False])
def test_a_stream_left_after_one_chunk_does_not_hang(provider, monkeypatch, closes):
    if not closes:  # OpenInference never ends the span of a stream that stays open
        monkeypatch.setenv("OTELREPLAY_INSTRUMENTATION", "none")
    provider.stall, provider.answers, streams = threading.Event(), ["A long answer, in many pieces."], []

    def first_chunk():
        streams.append(stream := ask("Hello", stream=True))
        text = next(stream).choices[0].delta.content
        if closes:
            stream.close()
        return text

    assert round_trip(first_chunk, provider, calls=1) == "A lon"
    assert "reads more of the stream" in missed(lambda: list(ask("Hello", stream=True)))


def test_a_span_that_stays_open_reports_no_later_call(provider):
    def agent():
        stream = ask("Hello", stream=True)
        next(stream)
        later = httpx.post(f"{provider.url}/v1/chat/completions", json={"model": "gpt-4o", "messages": HELLO})
        stream.close()
        return later.status_code

    round_trip(agent, provider, calls=2)
    assert column("SELECT model FROM steps WHERE run = 'main' ORDER BY model") == ["gpt-4o", "gpt-4o-mini"]


def test_our_own_span_of_an_open_stream_reports_no_later_call(provider):
    def agent():
        url, body = f"{provider.url}/v1/chat/completions", {"model": "gpt-4o", "messages": HELLO}
        with httpx.stream("POST", url, json=body | {"model": "gpt-4o-mini", "stream": True}) as stream:
            later = httpx.post(url, json=body)
            stream.read()
        return later.status_code

    round_trip(agent, provider, calls=2)
    assert column("SELECT model FROM steps WHERE run = 'main' ORDER BY model") == ["gpt-4o", "gpt-4o-mini"]


def test_a_retry_and_a_refusal_replay(provider):
    def agent():
        with pytest.raises(openai.BadRequestError, match="try later"):
            ask("Hi")
        return ChatOpenAI(model="gpt-4o-mini").invoke("Hello").text

    provider.answers = [400, 429, "Now."]
    assert round_trip(agent, provider, calls=3) == "Now."


def test_a_refusal_in_a_trace_is_rebuilt(provider):
    def agent():
        with pytest.raises(openai.RateLimitError, match="try later"):
            ChatOpenAI(model="gpt-4o-mini", max_retries=0).invoke("Hello")

    provider.answers = [429]
    recorded(agent)
    assert replayed(agent, as_trace())[1].hits == len(provider.requests) == 1


def test_a_failure_to_connect_replays(provider):
    def agent():
        with pytest.raises(openai.APIConnectionError):
            ask("Hello", openai.OpenAI(base_url=url, max_retries=0))

    with socket.socket() as deaf:  # bound and not listening, so it refuses
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        recorded(agent)
    url = f"{provider.url}/v1"
    assert replayed(agent)[1].hits == 1 and not provider.requests


def test_an_anthropic_client_from_before_the_recording_gives_the_same_steps(provider):
    def agent(client):
        return client.messages.create(**CLAUDE, system="Be brief.").content[0].text

    early, provider.answers = anthropic.Anthropic(), ["Hi."] * 2
    round_trip(lambda: agent(early), provider, calls=1)
    recorded(lambda: agent(anthropic.Anthropic()), run="late")
    assert otelreplay.compare("main", "late").verdict == "pass"


def test_an_anthropic_stream_that_is_left_keeps_what_was_read(provider):
    def agent():
        with anthropic.Anthropic().messages.create(**CLAUDE, stream=True) as stream:
            return next(event.delta.text for event in stream if event.type == "content_block_delta")

    said = round_trip(agent, provider, calls=1)
    assert said in sql("SELECT output FROM steps WHERE run = 'main'")[0]["output"]


def test_anthropic_does_not_retry_a_miss_or_rename_it(provider):
    recorded(TEXTS["anthropic"])
    caught = []

    def agent():
        try:
            anthropic.Anthropic().messages.create(**CLAUDE | {"max_tokens": 5})
        except Exception as error:
            caught.append(type(error).__name__)

    assert "parameters.max_tokens: expected 2000, got 5" in missed(agent)
    assert caught == ["TrajectoryDivergenceError"]


def test_langchain_models_with_no_http():
    def agent(first, second, text):
        chat = GenericFakeChatModel(messages=iter([AIMessage(first), AIMessage(second), AIMessage(first)]))
        said = [chat.invoke("Hi").text, [c.text for c in chat.stream("Again") if c.text]]
        return [*said, asyncio.run(chat.ainvoke("Later")).text, FakeListLLM(responses=[text]).invoke("Go")]

    expected = recorded(lambda: agent("one", "two words", "plain"))
    assert expected == ["one", ["two", " ", "words"], "one", "plain"]
    again, playback = replayed(lambda: agent("other", "other", "other"))
    assert (again, playback.hits, playback.live_calls) == (expected, 4, 0)


def test_a_batch_is_answered_call_by_call(provider):
    def agent():
        model = ChatOpenAI(model="gpt-4o-mini")
        model.generate([[AIMessage("a")], [AIMessage("b")]])
        return [answer.text for answer in asyncio.run(model.abatch(["c", "d"]))]

    round_trip(agent, provider, calls=4)
    assert column("SELECT origin FROM steps WHERE run = 'v1-replay' AND kind = 'llm'") == ["replayed"] * 4


def test_other_traffic_is_left_alone(provider):
    def agent():
        for path in ("/v1/traces", "/v1/messages"):  # the second is a chat app's, with no model
            httpx.post(provider.url + path, json={"model": "x"} if "traces" in path else {"messages": []})
        return ask("Hello")

    provider.answers = [404, 404, "Tea.", 404, 404]
    recorded(agent)
    assert replayed(agent)[0] == "Tea."
    assert len(provider.requests) == 5


def test_a_model_call_that_is_not_intercepted_fails_the_replay():
    def agent():
        attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "own-client"}
        attributes |= {
            "gen_ai.input.messages": json.dumps(HELLO),
            "gen_ai.output.messages": json.dumps(HELLO),
        }
        trace.get_tracer("app").start_span("chat", attributes=attributes).end()

    recorded(agent)
    assert "a call to own-client got past the replay" in missed(agent)
    assert replayed(agent, live="model")[1].live_calls == 1
