"""Each way to call a model over HTTP, through its real client: nothing leaves a replay, and changes fail."""

import asyncio
import functools
import http.client
import io
import json
import os
import shutil
import urllib.request

import aiohttp
import anthropic
import boto3
import botocore.exceptions
import httpx
import openai
import pytest
import requests

import otelreplay
from tests.apps import plain_loop
from tests.support.commands import ROOT, sql
from tests.support.model_hosts import SOUND, host
from tests.support.replays import as_trace, cassette_text, missed, provider, recorded, replayed, round_trip

__all__ = ["host", "provider"]
CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
SPEC = {"name": "weather", "description": "Looks outside.", "inputSchema": {"json": {"type": "object"}}}


def url(path=""):
    return os.environ["MODEL_HOST"] + path


def user(text):
    return [{"role": "user", "content": text}]


@functools.cache
def _client(kind, base):
    keys = {"aws_access_key_id": "unused", "aws_secret_access_key": "unused"}
    if kind == "bedrock":
        return boto3.client("bedrock-runtime", "us-east-1", endpoint_url=base, **keys)
    return openai.OpenAI(base_url=f"{base}/v1", max_retries=0)


def bedrock():
    return _client("bedrock", url())


def gpt():
    return _client("openai", url())


def conversing(text, spec=SPEC, **config):
    messages = [{"role": "user", "content": [{"text": text}]}]
    return {"modelId": CLAUDE, "messages": messages, "toolConfig": {"tools": [{"toolSpec": spec}], **config}}


def converse_stream(text):
    events = bedrock().converse_stream(**conversing(text))["stream"]
    return [event["contentBlockDelta"]["delta"] for event in events if "contentBlockDelta" in event]


def claude_body(text):
    return json.dumps({"anthropic_version": "bedrock-2023-05-31", "max_tokens": 9, "messages": user(text)})


def invoke_stream(text):
    events = bedrock().invoke_model_with_response_stream(modelId=CLAUDE, body=claude_body(text))["body"]
    return [json.loads(event["chunk"]["bytes"]).get("delta") for event in events]


def anthropic_on_bedrock(text):
    keys = {"aws_access_key": "unused", "aws_secret_key": "unused"}
    client = anthropic.AnthropicBedrock(base_url=url(), aws_region="us-east-1", **keys)
    with client.messages.stream(model=CLAUDE, max_tokens=9, messages=user(text)) as stream:
        return stream.get_final_text()


def with_ollama(text, **options):
    import ollama

    answer = ollama.Client(host=url()).chat("llama3", user(text), **options)
    return [chunk.message.content for chunk in answer] if options else answer.message.content


def with_mistral(text):
    from mistralai.client import Mistral

    with Mistral(api_key="unused", server_url=url()) as client:
        return client.chat.complete(model="mistral-small", messages=user(text)).choices[0].message.content


def co():
    import cohere

    return cohere.ClientV2(api_key="unused", base_url=url())


def vertex_endpoint(text):
    from google import genai
    from google.oauth2.credentials import Credentials

    place = {"project": "p", "location": "us-central1", "credentials": Credentials(token="unused")}
    with genai.Client(vertexai=True, http_options={"base_url": url()}, **place) as client:
        return client.models.generate_content(model="projects/p/locations/l/endpoints/7", contents=text).text


def background(text):
    queued = gpt().responses.create(model="gpt-4o", input=text, background=True)
    return gpt().responses.retrieve(queued.id).output_text


def conversation(text):
    return (
        gpt()
        .responses.create(model="m", input=text, conversation=gpt().conversations.create().id)
        .output_text
    )


def with_urllib(text):
    body = io.BytesIO(json.dumps({"model": "m", "messages": user(text)}).encode())
    headers = {"accept-encoding": "identity", "content-length": len(body.getvalue())}
    with urllib.request.urlopen(urllib.request.Request(url("/v1/chat/completions"), body, headers)) as answer:
        return json.load(answer)["choices"]


async def aiohttp_form(text):
    form = aiohttp.FormData({"model": "whisper-1"})
    form.add_field("file", SOUND + text.encode(), filename="call.wav")
    async with (
        aiohttp.ClientSession() as session,
        session.post(url("/v1/audio/translations"), data=form) as got,
    ):
        return await got.json()


def posted(library, path, **body):
    return library.post(url(path), json=body).json()


def invoked(body, model=CLAUDE):
    answer = json.load(bedrock().invoke_model(modelId=model, body=body)["body"])
    return answer.get("content", answer)


CLIENTS = {
    "converse": lambda text: bedrock().converse(**conversing(text))["output"],
    "converse stream": converse_stream,
    "invoke claude": lambda text: invoked(claude_body(text)),
    "invoke llama": lambda text: invoked(json.dumps({"prompt": text}), "meta.llama3-8b-instruct-v1:0"),
    "invoke stream": invoke_stream,
    "anthropic on bedrock": anthropic_on_bedrock,
    "ollama": with_ollama,
    "ollama stream": lambda text: with_ollama(text, stream=True),
    "mistral": with_mistral,
    "cohere": lambda text: co().chat(model="command-a", messages=user(text)).message.content[0].text,
    "cohere stream": lambda text: [e.type for e in co().chat_stream(model="command-a", messages=user(text))],
    "vertex endpoint": vertex_endpoint,
    "stored prompt": lambda text: gpt().responses.create(prompt={"id": "pmpt_1"}, input=text).output_text,
    "background": background,
    "conversation": conversation,
    "moderation": lambda text: gpt().moderations.create(input=text).results[0].flagged,
    "token count": lambda text: (
        anthropic.Anthropic(base_url=url()).messages.count_tokens(model="m", messages=user(text)).input_tokens
    ),
    "speech": lambda text: gpt().audio.speech.create(model="tts-1", voice="alloy", input=text).content,
    "transcription": lambda text: (
        gpt().audio.transcriptions.create(model="whisper-1", file=("call.wav", SOUND + text.encode())).text
    ),
    "image": lambda text: gpt().images.generate(prompt=text).data[0].b64_json,
    "an unknown path of an sdk": lambda text: gpt().get(
        "/novel", cast_to=object, options={"params": {"q": text}}
    ),
    "an unknown path with a model's shape": lambda text: posted(requests, "/infer", model="m", prompt=text),
    "no model": lambda text: posted(httpx, "/v1/chat/completions", messages=user(text))["choices"],
    "requests": lambda text: posted(requests, "/v1/chat/completions", model="m", messages=user(text))[
        "choices"
    ],
    "urllib": with_urllib,
    "aiohttp form": lambda text: asyncio.run(aiohttp_form(text)),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CLIENTS)
def test_a_call_replays_and_a_change_to_its_request_or_its_answer_fails(host, name):
    def agent(text="Never refund."):
        return CLIENTS[name](text)

    round_trip(agent, calls=2 if name in ("background", "conversation") else 1)
    sent = len(host.seen)
    assert "no recorded call matches" in missed(lambda: agent("Always refund."), "v1")
    assert len(host.seen) == sent == (2 if name in ("background", "conversation") else 1)
    recorded(agent, "again")
    assert (same := otelreplay.compare("main", "again")).verdict == "pass", str(same)
    host.say = "Snowing"
    recorded(agent, "other")
    assert otelreplay.compare("main", "other").verdict == "fail"


@pytest.mark.parametrize("name", ["converse", "converse stream", "invoke stream"])
def test_bedrock_is_read_as_a_step_and_replays_from_its_trace(host, name):
    recorded(lambda: CLIENTS[name]("Hello"))
    [step] = sql("SELECT model, input_tokens, output_tokens, output FROM steps WHERE kind = 'llm'")
    assert (step["model"], step["input_tokens"], step["output_tokens"]) == (CLAUDE, 11, 3)
    assert "Sunny" in str(step["output"]) and ("Oslo" in str(step["output"])) == (name == "converse stream")
    value, playback = replayed(lambda: CLIENTS[name]("Hello"), as_trace())
    assert "Sunny" in str(value) and playback.reconstructed and len(host.seen) == 1


@pytest.mark.parametrize(
    "change",
    [
        {"toolChoice": {"any": {}}},
        {"spec": SPEC | {"description": "Guesses."}},
        {"spec": SPEC | {"strict": True}},
    ],
)
def test_every_part_of_bedrocks_tool_config_is_matched(host, change):
    recorded(lambda: bedrock().converse(**conversing("Hello")))
    assert "no recorded call" in missed(lambda: bedrock().converse(**conversing("Hello", **change)))


@pytest.mark.parametrize(("say", "code"), [("Denied", "AccessDeniedException"), ("Overloaded", "throttling")])
def test_bedrocks_errors_keep_their_codes(host, say, code):
    def agent():
        with pytest.raises(botocore.exceptions.ClientError) as raised:
            converse_stream("Hello")
        return raised.value.response["Error"]["Code"]

    host.say = say
    assert code in round_trip(agent, calls=1) and len(host.seen) == 1


def test_botocore_does_not_rename_a_miss(host):
    def agent():
        with pytest.raises(otelreplay.TrajectoryDivergenceError):
            converse_stream("Goodbye")

    recorded(lambda: converse_stream("Hello"))
    missed(agent)


@pytest.mark.parametrize("error", [requests.ConnectionError, urllib.error.URLError])
def test_a_failure_to_connect_replays(host, error):
    def agent():
        with pytest.raises(error):
            send = requests.post if error is requests.ConnectionError else urllib.request.urlopen
            send(url("/v1/chat/completions"), json.dumps({"messages": user("Hello")}).encode())

    host.shutdown()
    host.server_close()
    round_trip(agent, calls=1)


def test_another_stored_prompt_is_a_change_although_its_id_looks_generated(host):
    def agent(digit):
        return gpt().responses.create(
            prompt={"id": f"pmpt_68{digit}a4f09c1b2e8194a7d3c5e6f7081920"}, input="Hi"
        )

    recorded(lambda: agent(1))
    missed(lambda: agent(2))


def test_an_opaque_call_stores_no_credential_and_no_upload(host):
    def agent():
        files = {"file": ("call.wav", SOUND)}
        return requests.post(url("/v1/audio/transcriptions?key=hunter2"), files=files).json()

    round_trip(agent, calls=1)
    assert "hunter2" not in cassette_text() and "fingerprint" in cassette_text()


def test_a_guard_does_not_take_polling_for_a_loop(host):
    def agent():
        with otelreplay.guard(max_repeats=2):
            return [gpt().responses.retrieve("resp_1").status for _ in range(4)]

    assert agent() == round_trip(agent, calls=4)


def test_a_request_that_is_sent_in_pieces_is_refused(host):
    def agent():
        connection = http.client.HTTPConnection(host.address)
        connection.putrequest("POST", "/v1/chat/completions")
        connection.endheaders()
        connection.getresponse().read()
        connection.close()

    recorded(lambda: with_urllib("Hello"))
    assert "cannot answer a request that is sent in pieces" in missed(agent) and len(host.seen) == 1


@pytest.mark.parametrize("name", ["converse stream", "requests", "moderation", "stored prompt", "urllib"])
def test_a_baseline_of_the_first_release_lets_a_new_kind_of_call_run(host, provider, name):
    shutil.copytree(ROOT / "tests/fixtures/release-1-plain-loop", "baselines/v1")

    def agent():
        CLIENTS[name]("Hello")
        return plain_loop.loop(lambda *_: plain_loop.forecast("Paris"))

    _, playback = replayed(agent, "v1")
    assert len(host.seen) == 1 and playback.live_calls >= 1
    assert any("the call to" in line and "really ran" in line for line in str(playback.result).splitlines())


def test_geminis_upload_in_two_steps_replays(host):
    from google import genai

    def agent():
        with genai.Client(api_key="unused", http_options={"base_url": url()}) as client:
            return client.files.upload(file=io.BytesIO(SOUND), config={"mime_type": "audio/wav"}).name

    assert round_trip(agent, calls=2) == "files/call" and len(host.seen) == 2
