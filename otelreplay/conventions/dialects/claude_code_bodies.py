"""The whole requests and responses that Claude Code logs under `OTEL_LOG_RAW_API_BODIES=1`.

Each is a log record of the span that was current, such as the interaction, and not of its own call's span.
"""

import re
from typing import Any

from msgspec.structs import replace

from otelreplay.content.values import to_json
from otelreplay.conventions.attributes import table, text
from otelreplay.model.span import Attributes, Event, Span

REQUEST, RESPONSE = "claude_code.request_body", "claude_code.response_body"
ARGUMENTS, RESULT = "claude_code.tool_arguments", "claude_code.tool_result"
_ASKED, _ANSWERED = "api_request_body", "api_response_body"
_BILLING = "x-anthropic-billing-header:"  # This system block holds Claude Code's version and a hash.
# This matches, in JSON text, the reminder of how many tokens are left. That is usage, and not content.
_BUDGET = re.compile(
    r"(?:\\n)*<system-reminder>\\n<total_tokens>\d+ tokens left</total_tokens>\\n</system-reminder>"
)
_OPAQUE = ("thinking", "redacted_thinking")  # The log has a marker in place of their text.


def is_body(event: Event, span: Span) -> bool:
    return event.name in (_ASKED, _ANSWERED) and span.name.startswith("claude_code.")


def join_bodies(spans: list[Span]) -> list[Span]:
    """Gives each model call its two bodies, and each tool call what those say of it."""
    logged = [event for span in spans for event in span.events if is_body(event, span)]
    if not logged:
        return spans
    requests = {text(e.attributes, "request_body_id"): e for e in logged if e.name == _ASKED}
    added: dict[str | None, Attributes] = {}  # by the id of a request or of a tool call
    for event in sorted((e for e in logged if e.name == _ANSWERED), key=lambda event: event.time_ns):
        own = added.setdefault(text(event.attributes, "request_id", "message.id"), {})
        if response := _whole(event):
            own[RESPONSE] = to_json(response | {"content": _blocks(response.get("content"))})
            _note_tools([response], added)
        link = text(event.attributes, "request_body_id")
        if link and link in requests and (request := _whole(requests[link])):
            own[REQUEST] = to_json(_comparable(request))
            _note_tools(request.get("messages"), added)
    added.pop(None, None)
    return [_with(span, added.get(_id_of(span))) for span in spans]


def _id_of(span: Span) -> str | None:
    if span.name == "claude_code.llm_request":  # A gateway may give no request id.
        return text(span.attributes, "request_id", "gen_ai.response.id")
    return text(span.attributes, "tool_use_id") if span.name == "claude_code.tool" else None


def _with(span: Span, more: Attributes | None) -> Span:
    events = [event for event in span.events if not is_body(event, span)]
    return replace(span, attributes=span.attributes | (more or {}), events=events)


def _whole(event: Event) -> dict[str, Any]:
    """Returns nothing for a body that was cut at the size limit, or written to a file."""
    return table(_BUDGET.sub("", text(event.attributes, "body") or ""))


def _comparable(request: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in request.items() if key != "metadata"}  # the device and the session
    if isinstance(system := _blocks(request.get("system")), list):
        kept["system"] = [block for block in system if not str(table(block).get("text")).startswith(_BILLING)]
    if isinstance(messages := request.get("messages"), list):
        kept["messages"] = [it | {"content": _blocks(it.get("content"))} for it in map(table, messages)]
    return kept


def _blocks(content: Any) -> Any:
    """Drops hidden thinking, and the cache marks, which move to whichever block is last."""
    if not isinstance(content, list):
        return content
    return [
        {key: value for key, value in block.items() if key != "cache_control"} if table(block) else block
        for block in content
        if table(block).get("type") not in _OPAQUE
    ]


def _note_tools(messages: Any, added: dict[str | None, Attributes]) -> None:
    """The first mention counts, since Claude Code later clears old results from the prompt."""
    for message in messages if isinstance(messages, list) else ():
        content = table(message).get("content")
        for block in map(table, content if isinstance(content, list) else ()):
            if block.get("type") == "tool_use":
                added.setdefault(text(block, "id"), {}).setdefault(ARGUMENTS, to_json(block.get("input")))
            elif block.get("type") == "tool_result":
                added.setdefault(text(block, "tool_use_id"), {}).setdefault(RESULT, block.get("content"))
