"""Asks the proxy about each request of an MCP client, and starts the real server only if one is to run."""

import json
import sys
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from http.client import HTTPConnection
from typing import Any

from otelreplay.proxy.address import PROTOCOL
from otelreplay.proxy.mcp.servers import Message, Receive, Server, failure, messages

_SET_UP = ("initialize", "server/discover", "logging/setLevel")
_NOT_RECORDED = ("ping", "subscriptions/listen")
_MCP_ERROR = "McpError"  # the message of such an error is the JSON-RPC error object
_OWN_ID = "otelreplay-handshake"
_HANDSHAKE_SECONDS = 120


class Wrapper:
    """With no `proxy`, it only passes messages on."""

    def __init__(self, name: str, proxy: str | None, start: Callable[[Receive], Server]) -> None:
        self._name, self._proxy, self._start = name, proxy, start
        self._server: Server | None = None
        self._handshake: list[Message] = []  # what a server that starts late has missed
        self._is_greeted = threading.Event()
        self._running: dict[Any, tuple[str | None, Message]] = {}  # by request id: the call's id, the request
        self._writing = threading.Lock()

    def serve(self) -> None:
        try:
            for message in messages(sys.stdin.buffer):
                if "method" in message and "id" in message:
                    self._request(message)
                else:
                    self._other(message)
        finally:
            if self._server:
                self._server.close()
            self._receive(None)

    def _request(self, request: Message) -> None:
        method, call_id = request["method"], None
        if self._proxy and method not in _NOT_RECORDED:
            decision = self._post("calls", self._call_of(request))
            if decision["action"] != "run":
                if method == "initialize":
                    self._handshake = [request | {"id": _OWN_ID}]
                return self._reply(request, _response(request["id"], decision))
            call_id = decision["id"]
        elif self._proxy and self._server is None:
            if method == "ping":
                self._write({"jsonrpc": "2.0", "id": request["id"], "result": {}})
            return
        self._running[request["id"]] = call_id, request
        try:
            self._started().send(request)
        except OSError as error:
            self._receive(failure(request["id"], f"the MCP server cannot be reached: {error.strerror}"))

    def _other(self, message: Message) -> None:
        """Takes a notification, or the client's answer to a request of the server."""
        if message.get("method") == "notifications/cancelled":
            self._end((message.get("params") or {}).get("requestId"), failure(None, "it was cancelled"))
        if self._server:
            with suppress(OSError):
                self._server.send(message)
        elif message.get("method") == "notifications/initialized":
            self._handshake.append(message)

    def _call_of(self, request: Message) -> dict[str, Any]:
        method = request["method"]
        params = {key: value for key, value in (request.get("params") or {}).items() if key != "_meta"}
        if method in _SET_UP or method.endswith("/list"):
            page = {"server": self._name, "cursor": params.get("cursor")}
            return {"name": method, "arguments": page, "mcp": True, "set_up": True}
        if method != "tools/call":
            return {"name": method, "arguments": params, "mcp": True}
        name, arguments = params.pop("name", ""), params.pop("arguments", None) or {}
        return {
            "name": name,
            "arguments": arguments | {"_params": params} if params else arguments,
            "mcp": True,
        }

    def _started(self) -> Server:
        if self._server is None:
            self._server = self._start(self._receive)
            for message in self._handshake:
                self._server.send(message)
                if "id" in message:
                    self._is_greeted.wait(_HANDSHAKE_SECONDS)
        return self._server

    def _receive(self, message: Message | None) -> None:
        if message is None:
            self._is_greeted.set()
            for request_id in list(self._running):
                self._receive(failure(request_id, "the MCP server has ended"))
        elif "method" in message:
            self._write(message)
        elif message.get("id") == _OWN_ID:
            self._is_greeted.set()
        elif request := self._end(message.get("id"), message):
            self._reply(request, message)

    def _end(self, request_id: Any, response: Message) -> Message | None:
        """Gives the proxy the outcome of a running request, and returns that request."""
        call_id, request = self._running.pop(request_id, (None, None))
        if call_id:
            end = {"value": response.get("result")}
            if "error" in response:
                end = {"error": {"name": _MCP_ERROR, "message": json.dumps(response["error"])}}
            with suppress(OSError):  # the proxy marks a run in which a call never ended
                self._post(f"calls/{call_id}", end)
        return request

    def _reply(self, request: Message, response: Message) -> None:
        if self._proxy and request["method"] == "tools/list" and "result" in response:
            self._post("tools", {"names": [tool["name"] for tool in response["result"].get("tools", ())]})
        self._write(response)

    def _write(self, message: Message) -> None:
        with self._writing, suppress(BrokenPipeError):
            sys.stdout.buffer.write(json.dumps(message).encode() + b"\n")
            sys.stdout.buffer.flush()

    def _post(self, route: str, message: dict[str, Any]) -> Any:
        with closing(HTTPConnection((self._proxy or "").removeprefix("http://"))) as link:
            link.request(
                "POST", f"{PROTOCOL}/{route}", json.dumps(message), {"content-type": "application/json"}
            )
            response = link.getresponse()
            answer = json.load(response)
        if response.status != 200:
            raise ConnectionError(answer["error"]["message"])
        return answer


def _response(request_id: Any, decision: dict[str, Any]) -> Message:
    if decision["action"] == "return":
        return {"jsonrpc": "2.0", "id": request_id, "result": decision["value"]}
    error = decision["error"]
    if error["name"] == _MCP_ERROR:
        with suppress(ValueError):
            return {"jsonrpc": "2.0", "id": request_id, "error": json.loads(error["message"])}
    return failure(request_id, f"otelreplay: {error['message']}")
