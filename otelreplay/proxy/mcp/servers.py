"""The real MCP server behind the wrapper, over stdio or Streamable HTTP."""

import base64
import json
import subprocess
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from http.client import HTTPException
from typing import Any, Protocol
from urllib.error import HTTPError
from urllib.request import Request, urlopen

Message = dict[str, Any]
Receive = Callable[[Message | None], None]  # `None` says that the server has ended
INTERNAL_ERROR = -32603
_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
_NAME_KEYS = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_CLOSING_SECONDS = 2


class Server(Protocol):
    def send(self, message: Message) -> None: ...

    def close(self) -> None: ...


def messages(lines: Iterable[bytes]) -> Iterator[Message]:
    """Skips what is not JSON-RPC, such as a line that a server logs to stdout."""
    for line in lines:
        try:
            value = json.loads(line)
        except ValueError:
            continue
        yield from (
            each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)
        )


def failure(request_id: Any, text: str) -> Message:
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": INTERNAL_ERROR, "message": text}}


class StdioServer:
    def __init__(self, command: list[str], receive: Receive) -> None:
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._reader = threading.Thread(target=self._read, args=(receive,), daemon=True)
        self._reader.start()

    def _read(self, receive: Receive) -> None:
        for message in messages(self._process.stdout or ()):
            receive(message)
        receive(None)

    def send(self, message: Message) -> None:
        assert self._process.stdin
        self._process.stdin.write(json.dumps(message).encode() + b"\n")
        self._process.stdin.flush()

    def close(self) -> None:
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()
        try:
            self._process.wait(_CLOSING_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.terminate()
        self._reader.join(_CLOSING_SECONDS)


class HttpServer:
    def __init__(self, url: str, headers: dict[str, str], receive: Receive) -> None:
        self._url, self._receive, self._given = url, receive, headers
        self._session: dict[str, str] = {}

    def send(self, message: Message) -> None:
        if "method" in message and "id" in message:  # requests may run side by side
            threading.Thread(target=self._post, args=(message,), daemon=True).start()
        else:
            self._post(message)

    def _post(self, message: Message) -> None:
        is_open, why = "method" in message and "id" in message, "it sent no answer"
        try:
            for reply in self._replies(message):
                if is_open and "method" not in reply and reply.get("id") == message["id"]:
                    is_open = False
                    if message["method"] == "initialize" and "result" in reply:
                        self._session["mcp-protocol-version"] = str(reply["result"].get("protocolVersion"))
                self._receive(reply)
        except (OSError, HTTPException, ValueError) as error:
            why = f"HTTP {error.code}" if isinstance(error, HTTPError) else type(error).__name__
        if is_open:
            self._receive(failure(message["id"], f"the MCP server failed: {why}"))

    def _replies(self, message: Message) -> Iterator[Message]:
        headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
        request = self._request("POST", json.dumps(message).encode(), headers | _routing_headers(message))
        try:
            response = urlopen(request)
        except HTTPError as error:
            with error:  # a refusal may hold the JSON-RPC error
                yield from (each for each in messages([error.read()]) if each.get("id") is not None)
            raise
        with response:
            if session := response.headers.get("mcp-session-id"):
                self._session["mcp-session-id"] = session
            is_stream = response.headers.get_content_type() == "text/event-stream"
            yield from messages(_event_data(response) if is_stream else [response.read()])

    def _request(self, method: str, body: bytes | None, headers: dict[str, str]) -> Request:
        request = Request(self._url, body, self._session | headers, method=method)
        for name, value in self._given.items():  # a key must not follow a redirect to another host
            request.add_unredirected_header(name, value)
        return request

    def close(self) -> None:
        if "mcp-session-id" in self._session:
            with suppress(OSError, HTTPException):
                urlopen(self._request("DELETE", None, {}), timeout=_CLOSING_SECONDS).close()


def _routing_headers(message: Message) -> dict[str, str]:
    """From version 2026-07-28 on, a request repeats its version, method and name in headers."""
    params = message.get("params") or {}
    if (version := (params.get("_meta") or {}).get(_VERSION_KEY)) is None:
        return {}
    headers = {"mcp-protocol-version": version, "mcp-method": message["method"]}
    if isinstance(name := params.get(_NAME_KEYS.get(message["method"])), str):
        is_plain = (
            name.isascii() and name.isprintable() and name == name.strip() and not name.startswith("=?")
        )
        headers["mcp-name"] = name if is_plain else f"=?base64?{base64.b64encode(name.encode()).decode()}?="
    return headers


def _event_data(lines: Iterable[bytes]) -> Iterator[bytes]:
    data: list[bytes] = []
    for line in lines:
        if line.startswith(b"data:"):
            data.append(line[5:])
        elif not line.strip():
            yield b"".join(data)
            data = []
