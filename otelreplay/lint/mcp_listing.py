"""Asks an MCP server for its tool definitions over stdio. It never calls a tool.

The MCP SDK is not used, because it would be a new dependency and it rejects the malformed tools that the
linter must report.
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
from otelreplay.runtime.processes import kill_with_children, runnable

_CLIENT = {"name": "otelreplay", "version": __version__}
_HANDSHAKE = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": _CLIENT}
# From this protocol version on there is no handshake, and every request carries these fields instead.
_META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientInfo": _CLIENT,
    "io.modelcontextprotocol/clientCapabilities": {},
}
_LONGEST_LINE, _MOST_PAGES, _GRACE_SECONDS = 64 << 20, 1000, 2
_NO_SUCH_METHOD = -32601


class _Refused(Exception):
    """The server did not list its tools. `answer` describes what it sent instead."""

    def __init__(self, answer: str) -> None:
        super().__init__(answer)
        self.answer = answer


class _Session:
    def __init__(self, requests: IO[bytes], answers: IO[bytes], name: str) -> None:
        self._requests, self._answers, self._id = requests, answers, 0
        self.name, self.asked = name, "initialize"
        self.entries: Future[list[Any]] = Future()

    def run(self) -> None:
        """This runs in its own thread, so that one timeout covers every read and write."""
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
        first: dict[str, Any] = {}
        for _ in range(_MOST_PAGES):
            page = self._ask("tools/list", common | cursor)
            # Some servers end the list with an empty cursor, and take it to mean the first page.
            if cursor == {"cursor": ""} and page == first:
                return entries
            first = first or page
            if not isinstance(page.get("tools"), list):
                raise _Refused("no list of tools")
            entries += page["tools"]
            if page.get("nextCursor") is None:  # a cursor is opaque, so an empty one is a cursor too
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
                continue  # many servers print a banner or log lines to stdout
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
                reason = str(error.get("message") if isinstance(error, dict) else error)
                raise _Refused(f"the error '{reason}'")
        raise EOFError

    def _send(self, **message: Any) -> None:
        self._requests.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")
        self._requests.flush()


def server_tools(command: Sequence[str], seconds: float, redactor: Redactor) -> ToolList:
    """Starts the server and lists its tools. Errors omit its arguments, which may hold a secret."""
    with tempfile.TemporaryFile() as log:
        try:
            process = subprocess.Popen(
                runnable(command),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
        except OSError as error:
            raise OtelreplayError(
                f"cannot start '{command[0]}': {first_line(error)}", fix="check the command"
            ) from error
        assert process.stdin and process.stdout
        session = _Session(process.stdin, process.stdout, os.path.basename(command[0]))
        Thread(target=session.run, daemon=True).start()
        try:
            entries = session.entries.result(seconds)
        except TimeoutError:
            fault = f"did not answer {session.asked} in {seconds:g} s"
            fix = "check that it speaks MCP over stdio, or raise --timeout"
        except (EOFError, OSError):
            fault, fix = f"ended before it answered {session.asked}", "run the command alone to see why"
        except _Refused as refusal:
            answer = redactor.text(refusal.answer).splitlines()[0][:200]
            fault, fix = f"answered {session.asked} with {answer}", "check that it offers tools"
        else:
            listed = ToolList(session.name)
            add_tools(listed, entries)
            return listed
        finally:
            _end(process, wait_for_exit=session.entries.done())
        last_output = _last_output(log, redactor)
        raise OtelreplayError(redactor.text(f"the server '{session.name}' {fault}{last_output}"), fix=fix)


def _end(process: subprocess.Popen[bytes], wait_for_exit: bool) -> None:
    """Waits for the server to exit, and then signals its process group.

    The whole group is signalled because `npx` and `uvx` start the server as a child.
    """
    with suppress(subprocess.TimeoutExpired):
        process.wait(_GRACE_SECONDS if wait_for_exit else 0)
    if sys.platform != "win32":
        with suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(_GRACE_SECONDS)
    kill_with_children(process)
    process.wait()


def _last_output(log: IO[bytes], redactor: Redactor) -> str:
    log.seek(max(0, log.seek(0, os.SEEK_END) - 8192))
    lines = redactor.text(log.read().decode(errors="replace")).strip().splitlines()
    return f" (it last said: {lines[-1].strip()[:200]})" if lines else ""
