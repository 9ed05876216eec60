"""Builds the response that OpenAI or Anthropic would have sent for a step, whole or as a stream."""

import json
from collections.abc import Iterator
from typing import Any

from otelreplay.content.values import digest, to_text
from otelreplay.conventions.messages import calls
from otelreplay.conventions.providers import wire
from otelreplay.conventions.providers.wire import Json
from otelreplay.model.step import Step

APIS = (wire.CHAT, wire.RESPONSES, wire.MESSAGES)


def rebuilt_body(step: Step, api: str) -> Json:
    head = {"id": step.call_id or _id(step, "msg"), "model": step.response_model or step.model or ""}
    return head | {wire.CHAT: _chat, wire.RESPONSES: _responses, wire.MESSAGES: _messages}[api](step)


def rebuilt_events(body: Json, api: str) -> list[Json]:
    if api == wire.CHAT:
        return [{"data": chunk} for chunk in (*_chat_chunks(body), "[DONE]")]
    chunks = _messages_chunks(body) if api == wire.MESSAGES else _responses_chunks(body)
    return [{"event": chunk["type"], "data": chunk} for chunk in chunks]


def said(step: Step) -> tuple[str, list[Json]]:
    """The text of a step's answer, and its tool calls, each with an id."""
    parts = [part for message in step.output for part in message["parts"]]
    text = "".join(to_text(part["content"]) for part in parts if part["type"] == "text")
    asked = calls(step.output)
    return text, [call | {"id": call["id"] or _id(step, "call", at)} for at, call in enumerate(asked)]


def _id(step: Step, prefix: str, at: int = 0) -> str:
    return f"{prefix}_0{digest([step.key, at]).hex()[:23]}"


def _arguments(call: Json) -> str:
    return call["arguments"] if isinstance(call["arguments"], str) else json.dumps(call["arguments"])


def _tokens(step: Step, asked: str, answered: str) -> Json:
    counts = step.input_tokens or 0, step.output_tokens or 0
    return {asked: counts[0], answered: counts[1], "total_tokens": sum(counts)}


def _chat(step: Step) -> Json:
    text, asked = said(step)
    message: Json = {"role": "assistant", "content": text or (None if asked else "")}
    if asked:
        message["tool_calls"] = [
            {"id": c["id"], "type": "function", "function": {"name": c["name"], "arguments": _arguments(c)}}
            for c in asked
        ]
    finish = step.finish or ("tool_calls" if asked else "stop")
    cached = {"prompt_tokens_details": {"cached_tokens": step.cache_read_tokens or 0}}
    return {
        "object": "chat.completion",
        "created": step.start_ns // 10**9,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": _tokens(step, "prompt_tokens", "completion_tokens") | cached,
    }


def _chat_chunks(body: Json) -> Iterator[Json]:
    choice = body["choices"][0]
    delta = dict(choice["message"])
    if "tool_calls" in delta:
        delta["tool_calls"] = [{"index": at} | call for at, call in enumerate(delta["tool_calls"])]
    head = body | {"object": "chat.completion.chunk"}
    yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}], "usage": None}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}


def _responses(step: Step) -> Json:
    text, asked = said(step)
    content = [{"type": "output_text", "text": text, "annotations": []}]
    message = {"type": "message", "id": _id(step, "msg"), "role": "assistant", "content": content}
    output: list[Json] = [message] if text or not asked else []
    output += [
        {"type": "function_call", "id": _id(step, "fc", at), "call_id": call["id"]}
        | {"name": call["name"], "arguments": _arguments(call)}
        for at, call in enumerate(asked)
    ]
    details = {
        "input_tokens_details": {"cached_tokens": step.cache_read_tokens or 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    return {
        "object": "response",
        "created_at": step.start_ns // 10**9,
        "status": "completed" if step.finish is None else "failed" if "fail" in step.finish else "incomplete",
        "output": [item | {"status": "completed"} for item in output],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": _tokens(step, "input_tokens", "output_tokens") | details,
    }


def _responses_chunks(body: Json) -> list[Json]:
    chunks: list[tuple[str, Json]] = [
        ("created", {"response": body | {"output": [], "status": "in_progress"}})
    ]
    for at, item in enumerate(body["output"]):
        place = {"output_index": at, "item_id": item["id"]}
        empty: Json = {"content": []} if item["type"] == "message" else {"arguments": ""}
        chunks.append(("output_item.added", {"output_index": at, "item": item | empty}))
        if item["type"] == "message":
            part, place = item["content"][0], place | {"content_index": 0}
            chunks += [
                ("content_part.added", place | {"part": part | {"text": ""}}),
                ("output_text.delta", place | {"delta": part["text"], "logprobs": []}),
                ("output_text.done", place | {"text": part["text"], "logprobs": []}),
                ("content_part.done", place | {"part": part}),
            ]
        else:
            chunks += [
                ("function_call_arguments.delta", place | {"delta": item["arguments"]}),
                ("function_call_arguments.done", place | {key: item[key] for key in ("name", "arguments")}),
            ]
        chunks.append(("output_item.done", {"output_index": at, "item": item}))
    chunks.append(("completed", {"response": body}))
    return [{"type": f"response.{name}", "sequence_number": at} | c for at, (name, c) in enumerate(chunks)]


def _messages(step: Step) -> Json:
    text, asked = said(step)
    blocks: list[Any] = [{"type": "text", "text": text}] if text else []
    blocks += [{"type": "tool_use", "id": c["id"], "name": c["name"], "input": c["arguments"]} for c in asked]
    read, written = step.cache_read_tokens or 0, step.cache_write_tokens or 0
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
        },
    }


def _messages_chunks(body: Json) -> Iterator[Json]:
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
