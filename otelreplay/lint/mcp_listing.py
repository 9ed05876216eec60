"""Asks an MCP server on stdio for its tools. It never calls one.

The MCP SDK is not used: it would be a new dependency, and it refuses the malformed tools that we report on.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from threading import Thread
from typing import IO, Any

from otelreplay import __version__
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.content.values import valid_text
from otelreplay.lint.tool_lists import add_tools
from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.model.lint import ToolList

_CLIENT = {"name": "otelreplay", "version": __version__}
_HANDSHAKE = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": _CLIENT}
# From this version on there is no handshake, and each request says the same.
_META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientInfo": _CLIENT,
    "io.modelcontextprotocol/clientCapabilities": {},
}
_LONGEST_LINE, _MOST_PAGES, _GRACE_SECONDS = 64 << 20, 1000, 2
_NO_SUCH_METHOD = -32601


class _Refused(Exception):
    """The server's error, or what is wrong with its answer."""


class _Conversation:
    def __init__(self, requests: IO[bytes], answers: IO[bytes], name: str) -> None:
        self._requests, self._answers, self._id = requests, answers, 0
        self.name, self.asked = name, "initialize"
        self.entries: Future[list[Any]] = Future()

    def run(self) -> None:
        """In a thread of its own, so that one deadline covers every read and write."""
        with suppress(OSError), self._answers, self._requests:
            try:
                self.entries.set_result(self._list())
            except Exception as error:
                self.entries.set_exception(error)

    def _list(self) -> list[Any]:
        common: dict[str, Any] = {}
        try:
            info = self._ask("initialize", _HANDSHAKE).get("serverInfo")
        except _Refused:
            common["_meta"] = _META
        else:
            self.name = valid_text(str((isinstance(info, dict) and info.get("name")) or self.name))
            self._send(method="notifications/initialized")
        entries: list[Any] = []
        cursor: dict[str, Any] = {}
        for _ in range(_MOST_PAGES):
            page = self._ask("tools/list", common | cursor)
            if not isinstance(page.get("tools"), list):
                raise _Refused("no list of tools")
            entries += page["tools"]
            if not page.get("nextCursor"):
                return entries
            cursor = {"cursor": page["nextCursor"]}
        raise _Refused("pages that never end")

    def _ask(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        self._id += 1
        self.asked = method
        self._send(id=self._id, method=method, params=params)
        while line := self._answers.readline(_LONGEST_LINE):
            try:
                message = json.loads(line)
            except (ValueError, RecursionError):
                continue  # many servers print a banner or a log there
            if not isinstance(message, dict) or "id" not in message:
                continue
            if message.get("method") == "ping":
                self._send(id=message["id"], result={})
            elif "method" in message:
                self._send(id=message["id"], error={"code": _NO_SUCH_METHOD, "message": "Method not found"})
            elif message["id"] == self._id:
                if isinstance(result := message.get("result"), dict):
                    return result
                error = message.get("error")
                raise _Refused(f"the error '{error.get('message') if isinstance(error, dict) else error}'")
        raise EOFError

    def _send(self, **message: Any) -> None:
        self._requests.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")
        self._requests.flush()


def server_tools(command: Sequence[str], seconds: float, redactor: Redactor) -> ToolList:
    """The server's arguments may hold a secret, so only its program or its own name is ever shown."""
    with tempfile.TemporaryFile() as log:
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, start_new_session=True
            )
        except OSError as error:
            raise OtelreplayError(
                f"cannot start '{command[0]}': {first_line(error)}; check the command"
            ) from error
        assert process.stdin and process.stdout
        talk = _Conversation(process.stdin, process.stdout, os.path.basename(command[0]))
        Thread(target=talk.run, daemon=True).start()
        try:
            entries = talk.entries.result(seconds)
        except TimeoutError:
            fault = f"did not answer {talk.asked} in {seconds:g} s"
            mend = "check that it speaks MCP over stdio, or raise --timeout"
        except (EOFError, OSError):
            fault, mend = f"ended before it answered {talk.asked}", "run the command alone to see why"
        except _Refused as refusal:
            fault, mend = f"answered {talk.asked} with {first_line(refusal)}", "check that it offers tools"
        else:
            listed = ToolList(talk.name)
            add_tools(listed, entries)
            return listed
        finally:
            _end(process, patiently=talk.entries.done())
        said = _last_words(log, redactor)
        raise OtelreplayError(redactor.text(f"the server '{talk.name}' {fault}{said}; {mend}"))


def _end(process: subprocess.Popen[bytes], patiently: bool) -> None:
    """By its closed input, then by signals to its group: `npx` and `uvx` start the server as a child."""
    with suppress(subprocess.TimeoutExpired):
        process.wait(_GRACE_SECONDS if patiently else 0)
    if sys.platform == "win32":
        process.kill()
    else:
        with suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(_GRACE_SECONDS)
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _last_words(log: IO[bytes], redactor: Redactor) -> str:
    log.seek(max(0, log.seek(0, os.SEEK_END) - 8192))
    lines = redactor.text(log.read().decode(errors="replace")).strip().splitlines()
    return f" (it last said: {lines[-1].strip()[:200]})" if lines else ""
