"""The loopback protocol by which a wrapper asks whether a tool is to run. docs/proxy.md describes it."""

import json
import threading
from collections import defaultdict, deque
from typing import Any

import msgspec
from msgspec import Struct

from otelreplay.content import typed
from otelreplay.content.values import to_json
from otelreplay.model.call import Answer, Call, Miss, live_option
from otelreplay.playback.plan import Recorded
from otelreplay.playback.replayer import Live
from otelreplay.playback.tool_runs import DECLARED, FUNCTION
from otelreplay.proxy.call_log import CallLog, Entry, Place, error_answer, error_of
from otelreplay.proxy.call_steps import step_for
from otelreplay.proxy.connection import Refused
from otelreplay.proxy.pairing import Requests

# No model asks for a set-up request, and a hold of this kind keeps it from being taken for one that did.
_SET_UP = f"{FUNCTION}mcp"


class _Declaration(Struct):
    names: list[str]


class _Start(Struct):
    name: str
    arguments: Any = {}
    call_id: str | None = None
    mcp: bool = False
    set_up: bool = False


class _Error(Struct):
    message: str
    name: str = "Error"


class _End(Struct):
    value: Any = None
    error: _Error | None = None
    opaque: str | None = None  # the type of a result that JSON cannot hold


class ToolCalls:
    def __init__(self, log: CallLog) -> None:
        self._log = log
        self._running: dict[str, Entry] = {}
        self._requests, self._lock = Requests(()), threading.Lock()
        self._seen, self._unread = 0, list[Entry]()  # of the log's entries
        self._set_ups: dict[str, deque[Recorded]] = defaultdict(deque)
        for recorded in log.plan.recordings if log.plan else ():
            if recorded.call.hold == _SET_UP:
                self._set_ups[_key(recorded.call)].append(recorded)

    def serve(self, path: str, body: bytes, place: Place) -> dict[str, Any]:
        try:
            # msgspec refuses the lone surrogate that JavaScript writes when it cuts an emoji.
            given = typed.as_json(json.loads(body))
            if path == "/tools":
                self._log.tools.declare(msgspec.convert(given, _Declaration).names)
            elif path == "/calls":
                return self._start(msgspec.convert(given, _Start), place)
            elif path.startswith("/calls/") and (call_id := path.removeprefix("/calls/")) in self._running:
                self._end(msgspec.convert(given, _End), self._running.pop(call_id))
            else:
                raise Refused(404, "there is no such route or running call; see docs/proxy.md")
        except (ValueError, RecursionError) as error:
            raise Refused(400, f"a tool's message cannot be read ({error})", is_loss=True) from error
        return {}

    def _start(self, start: _Start, place: Place) -> dict[str, Any]:
        call = Call(kind="tool", name=start.name, request=start.arguments)
        call.handles = [start.call_id] if start.call_id else []
        call.hold = _SET_UP if start.set_up else DECLARED
        entry = self._log.begin(call, place)
        entry.is_mcp, entry.is_step = start.mcp, not start.set_up
        result = self._set_up(entry) if start.set_up else self._log.decide(entry, self._asker(entry))
        if isinstance(result, Live):
            self._running[call.id] = entry
            return {"action": "run", "id": call.id}
        if isinstance(result, Answer) and (typed.reprs_in(result.value) or result.chunks is not None):
            problem = f"the recorded answer of {call.name} cannot be given back: it is not plain data"
            fix = "return plain data, or run it with"
            self._log.refuse(entry, Miss(problem, fix=fix, option=live_option("tool", call.name)))
        elif isinstance(result, Answer):
            self._log.finish(entry, result)
        assert call.answer is not None
        if call.answer.error:
            name, message = error_of(call.answer)
            return {"action": "throw", "error": {"name": name, "message": message}}
        return {"action": "return", "value": typed.untyped(call.answer.value)}

    def _asker(self, entry: Entry) -> Entry | None:
        """Finds the model call that asked for a tool, so that no other conversation answers it."""
        if self._log.plan is None or entry.place.trial:
            return None
        with self._lock:
            new = self._log.entries[self._seen :]
            self._seen += len(new)
            unread, self._unread = [*self._unread, *(each for each in new if each.call.kind == "llm")], []
            for each in unread:
                if each.call.answer is None:
                    self._unread.append(each)
                else:
                    self._requests.add(each, step_for(each))
            found = self._requests.take(entry, step_for(entry))
        return found[0] if found else None

    def _set_up(self, entry: Entry) -> Answer | Miss | Live:
        """Answers a handshake or a list. A client may repeat these as often as it likes."""
        plan, call = self._log.plan, entry.call
        if plan is None or (plan.policy.is_live("tool", call.name) and not plan.overrides):
            return Live()
        if not (waiting := self._set_ups.get(_key(call))):
            if plan.policy.is_live("tool", call.name):
                return Live()
            problem = f"the recording has no answer to the MCP request '{call.name}'"
            self._log.refuse(entry, miss := Miss(problem, fix="record again with the wrapper in place"))
            return miss
        # A rerun's plan has the candidate's answers first and then the baseline's, which must not be reached.
        recorded = waiting.popleft() if len(waiting) > 1 and not plan.overrides else waiting[0]
        call.source, call.origin = recorded.call.id, "replayed"
        return recorded.call.answer or Answer()

    def _end(self, end: _End, entry: Entry) -> None:
        if end.error:
            answer = error_answer(end.error.name, end.error.message)
        elif end.opaque:
            shown = f"<{end.opaque} object at 0x0>"  # comparisons know that such a text hides its data
            answer = Answer(value={typed.TYPE: "opaque", "value": shown, "of": end.opaque})
        else:
            answer = Answer(value=typed.encode(end.value))
        self._log.finish(entry, answer)


def _key(call: Call) -> str:
    return to_json([call.name, call.request])
