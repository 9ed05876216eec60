"""Anthropic's Messages API, both direct and through Vertex AI."""

import json
from collections.abc import Iterator
from typing import Any

from otelreplay.conventions.providers.base import Json, Rebuilder, WireFormat
from otelreplay.conventions.providers.rebuilding import named_events, text_and_calls
from otelreplay.conventions.providers.streams import UNFINISHED, merge_delta, non_empty, objects_in
from otelreplay.model.step import Step


def _join_stream(data: list[Any]) -> Json:
    chunks = objects_in(data)
    whole: Json = {"usage": {}}
    blocks: dict[int, Json] = {}
    for chunk in chunks:
        whole |= chunk.get("message") or {}
        whole["usage"] = whole["usage"] | non_empty(chunk.get("usage") or {})
        delta = non_empty(chunk.get("delta") or {}, "type")
        if "content_block" in chunk:
            blocks[chunk["index"]] = dict(chunk["content_block"])
        elif chunk.get("type") == "content_block_delta":
            if "partial_json" in delta:
                delta["input"] = delta.pop("partial_json")
            if "citation" in delta:
                delta["citations"] = [delta.pop("citation")]
            merge_delta(blocks.setdefault(chunk["index"], {}), delta)
        else:
            whole |= delta | non_empty(chunk, "type", "message", "usage", "delta", "index")
    if not whole.get("stop_reason") and not any(chunk.get("type") == "message_stop" for chunk in chunks):
        whole["stop_reason"] = UNFINISHED
    return whole | {"content": list(blocks.values())}


def _body(step: Step) -> Json:
    text, asked = text_and_calls(step)
    blocks: list[Any] = [{"type": "text", "text": text}] if text else []
    blocks += [{"type": "tool_use", "id": c["id"], "name": c["name"], "input": c["arguments"]} for c in asked]
    read, written = step.cache_read_tokens or 0, step.cache_write_tokens or 0
    hour = step.cache_write_1h_tokens or 0
    parts = {"ephemeral_5m_input_tokens": written - hour, "ephemeral_1h_input_tokens": hour}
    return {
        "type": "message",
        "role": "assistant",
        "content": blocks,
        "stop_reason": step.finish or ("tool_use" if asked else "end_turn"),
        "stop_sequence": None,
        "usage": {
            "input_tokens": max(0, (step.input_tokens or 0) - read - written),
            "output_tokens": step.output_tokens or 0,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
            **({"cache_creation": parts} if hour else {}),
        },
    }


def _chunks(body: Json) -> Iterator[Json]:
    usage = body["usage"]
    opening = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 0}}
    yield {"type": "message_start", "message": body | opening}
    for at, block in enumerate(body["content"]):
        empty: Json = {"text": ""} if block["type"] == "text" else {"input": {}}
        if block["type"] == "text":
            delta = {"type": "text_delta", "text": block["text"]}
        else:
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": at, "content_block": block | empty}
        yield {"type": "content_block_delta", "index": at, "delta": delta}
        yield {"type": "content_block_stop", "index": at}
    ending = {"stop_reason": body["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}


REBUILDER = Rebuilder(_body, lambda body: named_events(_chunks(body)))
MESSAGES = WireFormat(
    name="anthropic.messages",
    provider="anthropic",
    endpoints={r"/v1/messages|/anthropic/models/[^/]+:(?:streamR|r)awPredict": "messages"},
    response_messages=lambda body: [{"role": "assistant", "content": body.get("content")}],
    join_stream=_join_stream,
    is_last_event=lambda data: isinstance(data, dict) and data.get("type") in ("message_stop", "error"),
    rebuilder=REBUILDER,
    with_system_prompt=lambda body, text: body | {"system": text},
)
FORMATS = (MESSAGES,)
