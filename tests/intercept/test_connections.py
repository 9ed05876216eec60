"""Connections that a replay cannot answer: to a model they are refused, and to others noted or refused."""

import asyncio
import shutil
import socket
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from importlib import import_module

import aiohttp
import grpc
import httpx
import openai
import pytest
import requests
from websockets.sync.server import serve

import otelreplay
from otelreplay.conventions.providers.transport.requests import Request, call_of
from tests.apps import plain_loop
from tests.support.commands import ROOT, cli
from tests.support.model_hosts import host
from tests.support.replays import missed, provider, recorded, replayed

__all__ = ["host", "provider"]
GEMINI = "/google.ai.generativelanguage.v1beta.GenerativeService/GenerateContent"


@otelreplay.tool
def lookup():
    return "found"


def after_lookup(action):
    return lambda: (lookup(), action())


@pytest.fixture
def socket_model():
    heard = []

    def handle(link):
        for message in link:
            heard.append(message)
            link.send('{"type": "response.completed"}')

    with serve(handle, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.socket.getsockname()[1]}/v1", heard


def over_socket(url):
    with openai.OpenAI(base_url=url).responses.connect() as link:
        link.response.create(model="gpt-4o", input="Hello")
        link.recv()


async def over_async_socket(url):
    async with openai.AsyncOpenAI(base_url=url).responses.connect() as link:
        await link.response.create(model="gpt-4o", input="Hello")
        await link.recv()


async def over_aiohttp_socket(url):
    async with aiohttp.ClientSession() as session, session.ws_connect(f"{url}/realtime") as link:
        await link.send_str("Hello")
        await link.receive()


@pytest.mark.parametrize("talk", [over_socket, over_async_socket, over_aiohttp_socket])
def test_a_websocket_to_a_model_is_refused_or_counted(socket_model, caplog, talk):
    url, heard = socket_model
    agent = after_lookup(lambda: talk(url) if talk is over_socket else asyncio.run(talk(url)))
    recorded(agent)
    assert "a locked replay will refuse it" in caplog.text
    assert "a replay cannot answer a WebSocket" in missed(agent) and len(heard) == 1
    assert replayed(agent, live="model")[1].live_calls == 1 and len(heard) == 2


def test_a_websocket_that_was_opened_earlier_is_refused_too(socket_model):
    recorded(lookup)
    with openai.OpenAI(base_url=socket_model[0]).responses.connect() as link:
        assert "WebSocket" in missed(lambda: link.response.create(model="gpt-4o", input="Hello"))
    assert not socket_model[1]


def test_a_baseline_of_the_first_release_lets_a_websocket_through(socket_model, provider, monkeypatch):
    shutil.copytree(ROOT / "tests/fixtures/release-1-plain-loop", "baselines/v1")
    monkeypatch.setenv("OTELREPLAY_INSTRUMENTATION", "none")

    def agent():
        over_socket(socket_model[0])
        plain_loop.loop(lambda *_: plain_loop.forecast("Paris"))

    assert "record it again" in str(replayed(agent, "v1")[1].result) and len(socket_model[1]) == 1


@pytest.fixture
def rpc():
    heard = []

    class Echo(grpc.GenericRpcHandler):
        def service(self, details):
            heard.append(details.method)
            return grpc.unary_unary_rpc_method_handler(lambda request, _: request)

    server = grpc.server(ThreadPoolExecutor(1), [Echo()])
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    yield address, heard
    server.stop(0).wait()


def call_rpc(address, method):
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        return channel.unary_unary(method)(b"Hello")


def call_async_rpc(address, method):
    async def call():
        async with grpc.aio.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
            return await channel.unary_unary(method)(b"Hello")

    return asyncio.run(call())


@pytest.mark.parametrize("call", [call_rpc, call_async_rpc])
def test_grpc_is_refused_for_a_model_and_otherwise_only_offline(rpc, call):
    address, heard = rpc
    recorded(lookup)
    assert "cannot answer gRPC" in missed(after_lookup(lambda: call(address, GEMINI)))
    ordinary = after_lookup(lambda: call(address, "/shop.Orders/Get"))
    assert f"the connection to {address} was refused" in missed(ordinary, offline=True)
    assert replayed(ordinary)[1].verdict == "pass" and heard == ["/shop.Orders/Get"]


async def with_aiohttp(url):
    async with aiohttp.ClientSession() as session, session.get(url) as response:
        return await response.read()


def with_socket(server):
    with closing(socket.create_connection(server.server_address)) as link:
        link.sendall(b"GET /orders HTTP/1.1\r\n\r\n")
        link.recv(1)


async def with_asyncio(server):
    reader, writer = await asyncio.open_connection(*server.server_address)
    writer.write(b"GET /orders HTTP/1.1\r\n\r\n")
    await reader.read(1)
    writer.close()


ORDINARY = {
    "httpx": lambda server: httpx.post(f"{server.url}/api/chat", json={"messages": ["Hello"]}, verify=False),
    "requests": lambda server: requests.post(f"{server.url}/cars", json={"model": "Beetle"}),
    "otlp": lambda server: requests.post(f"{server.url}/v1/traces", b"\xff\x00"),
    "urllib": lambda server: urllib.request.urlopen(f"{server.url}/orders").read(),
    "aiohttp": lambda server: asyncio.run(with_aiohttp(f"{server.url}/orders")),
    "socket": with_socket,
    "asyncio": lambda server: asyncio.run(with_asyncio(server)),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_other_traffic_is_listed_and_is_refused_offline_unless_allowed(host, monkeypatch, name):
    def agent():
        lookup()
        with suppress(Exception):
            ORDINARY[name](host)

    recorded(agent)
    _, playback = replayed(agent)
    assert (playback.live_calls, len(host.seen)) == (0, 2) and host.address in str(playback.result)
    assert cli("diff", "last", "--format", "json").json["replay"]["hosts"] == [host.address]
    monkeypatch.setenv("OTELREPLAY_ALLOW_HOSTS", "127.0.0.1:1")
    assert f'add "{host.address}" to the setting allow_hosts' in " ".join(missed(agent, offline=True).split())
    assert len(host.seen) == 2
    monkeypatch.setenv("OTELREPLAY_ALLOW_HOSTS", f"localhost:{host.server_port}")
    assert replayed(agent, offline=True)[1].verdict == "pass" and len(host.seen) == 3


def test_offline_covers_a_kept_connection_and_spares_a_live_model(host, monkeypatch):
    def ask():
        body = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}
        session.post(f"{host.url}/v1/chat/completions", json=body)

    monkeypatch.setenv("OTELREPLAY_OFFLINE", "true")
    with requests.Session() as session:
        recorded(ask)
        assert "offline" in missed(lambda: session.get(f"{host.url}/orders"))
        assert replayed(ask, live="model")[1].live_calls == 1 and len(host.seen) == 2


@pytest.mark.parametrize(
    ("url", "is_call"),
    [
        ("https://api.openai.com/v1/files", True),
        ("https://shop.openai.azure.com/openai/batches", True),
        ("https://bedrock-agent-runtime.eu-west-1.amazonaws.com/retrieveAndGenerate", True),
        ("https://europe-west4-aiplatform.googleapis.com/v1/projects/p/cachedContents", True),
        ("https://api.openai.com/v1/traces/ingest", False),
        ("https://s3.amazonaws.com/bucket/responses", False),
        ("https://api.openai.com.shop.example/v1/conversations", False),
    ],
)
def test_a_models_host_is_known_by_its_name(url, is_call):
    """No request is sent: only its reading is tested."""
    assert (call_of(Request.to("POST", url, {}), b"{}") is not None) == is_call


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_a_database_driver_in_c_is_listed_and_is_refused_offline(driver):
    library = import_module(driver)
    with socket.socket() as closed:  # it holds the port, and does not listen
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"

        def agent():
            lookup()
            with pytest.raises(library.OperationalError):
                library.connect(f"postgresql://shop@{address}/orders")

        recorded(agent)
        assert address in str(replayed(agent)[1].result)
        assert f"the connection to {address} was refused" in missed(agent, offline=True)
