"""OpenAI's Responses API."""

from typing import Any

from otelreplay.conventions import hosted_tools
from otelreplay.conventions.attributes import table
from otelreplay.conventions.providers.base import CONTENT_KEYS, Json, Rebuilder, WireFormat
from otelreplay.conventions.providers.openai_chat import starts_with_system, with_system_message
from otelreplay.conventions.providers.rebuilding import (
    arguments_text,
    made_up_id,
    named_events,
    text_and_calls,
    token_counts,
)
from otelreplay.conventions.providers.streams import objects_in
from otelreplay.model.step import Step

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "error")


def responses_messages(items: list[Any]) -> list[Any]:
    """Merges the items of one model turn, which the Responses API lists separately, into one message."""
    messages: list[Any] = []
    turn: Json | None = None
    for item in items:
        item = item if isinstance(item, dict) else {"role": "user", "content": item}
        kind = item.get("type")
        if kind == "reasoning":
            continue
        is_hosted = "role" not in item and bool(hosted_tools.part(item))
        if kind != "function_call" and item.get("role") != "assistant" and not is_hosted:
            messages.append(item)
            turn = None
            continue
        if turn is None or ("role" in item and _has_content(turn)):
            messages.append(turn := {"role": "assistant", "content": [], "tool_calls": []})
        said = [item] if is_hosted else item.get("content")
        if kind == "function_call":
            turn["tool_calls"].append(item)
        else:
            turn["content"] += said if isinstance(said, list) else [said]
    return messages


def _has_content(turn: Json) -> bool:
    blocks = turn["content"]
    return bool(turn["tool_calls"]) or not all(isinstance(b, dict) and hosted_tools.part(b) for b in blocks)


def _request_messages(content: Any, system: Any) -> tuple[Any, Any]:
    return responses_messages(content) if isinstance(content, list) else content, system


def _join_stream(data: list[Any]) -> Json:
    chunks = objects_in(data)
    whole: Json = next((chunk["response"] for chunk in reversed(chunks) if "response" in chunk), {})
    done = [chunk["item"] for chunk in chunks if chunk.get("type") == "response.output_item.done"]
    text = "".join(chunk["delta"] for chunk in chunks if chunk.get("type") == "response.output_text.delta")
    if errors := [chunk for chunk in chunks if chunk.get("type") == "error"]:
        whole = whole | {"error": errors[0], "status": "failed"}
    elif whole.get("status") in ("queued", "in_progress"):
        whole = whole | {"status": "incomplete"}
    return whole | {"output": whole.get("output") or done or [{"role": "assistant", "content": text}]}


def _body(step: Step) -> Json:
    text, asked = text_and_calls(step)
    content = [{"type": "output_text", "text": text, "annotations": []}]
    message = {"type": "message", "id": made_up_id(step, "msg"), "role": "assistant", "content": content}
    output: list[Json] = [message] if text or not asked else []
    output += [
        {"type": "function_call", "id": made_up_id(step, "fc", at), "call_id": call["id"]}
        | {"name": call["name"], "arguments": arguments_text(call)}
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
        "usage": token_counts(step, "input_tokens", "output_tokens") | details,
    }


def _chunks(body: Json) -> list[Json]:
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


def _with_system_prompt(body: Json, text: str) -> Json:
    if body.get("instructions") or not starts_with_system(body.get("input")):
        return body | {"instructions": text}
    return body | {"input": with_system_message(body["input"], text)}


RESPONSES = WireFormat(
    name="openai.responses",
    provider="openai",
    endpoints={"/responses": ""},
    names_model=lambda body: "model" in body or "id" in table(body.get("prompt")),
    content_keys=tuple(key for key in CONTENT_KEYS if key != "prompt"),  # `prompt` names a stored prompt.
    request_messages=_request_messages,
    response_messages=lambda body: responses_messages(body.get("output") or []),
    join_stream=_join_stream,
    is_last_event=lambda data: isinstance(data, dict) and data.get("type") in _LAST_EVENTS,
    rebuilder=Rebuilder(_body, lambda body: named_events(_chunks(body))),
    with_system_prompt=_with_system_prompt,
)
FORMATS = (RESPONSES,)
