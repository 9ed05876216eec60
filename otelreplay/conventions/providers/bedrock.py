"""Amazon Bedrock's Converse API, and its Invoke API for Anthropic's models. The rest is opaque."""

import json
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from otelreplay.content.values import parse
from otelreplay.conventions.attributes import table
from otelreplay.conventions.providers import anthropic
from otelreplay.conventions.providers.base import AWS_FRAMING, Json, Rebuilder, WireFormat, model_in_path
from otelreplay.conventions.providers.rebuilding import text_and_calls
from otelreplay.conventions.providers.streams import UNFINISHED, merge_delta, objects_in
from otelreplay.model.step import Step

_DEFINED = ("name", "description", "inputSchema")


def _with_path(path: str, body: Json) -> Json:
    body = model_in_path(path, body)
    return {**body, "stream": True} if path.rstrip("/").endswith("-stream") else body


def _tools(body: Json) -> list[Json]:
    specs = (table(table(tool).get("toolSpec")) for tool in table(body.get("toolConfig")).get("tools") or ())
    return [spec | {"inputSchema": table(spec.get("inputSchema")).get("json")} for spec in specs if spec]


def _parameters(given: Json) -> Json:
    """Keeps the part of `toolConfig` that is no tool definition, such as `toolChoice`."""
    config = dict(table(given.get("toolConfig")))
    for tool in map(table, config.pop("tools", None) or ()):
        spec = table(tool.get("toolSpec"))
        if options := {key: value for key, value in (spec or tool).items() if key not in _DEFINED}:
            config.setdefault("options", {})[str(spec.get("name", ""))] = options
    rest = {key: value for key, value in given.items() if key != "toolConfig"}
    return rest | {"toolConfig": config} if config else rest


def _message(message: Any) -> Any:
    if not isinstance(message, dict) or not isinstance(message.get("content"), list):
        return message
    return message | {"content": [_block(block) for block in message["content"]]}


def _block(block: Any) -> Any:
    if "reasoningContent" not in table(block):
        return block
    reasoning = table(block["reasoningContent"])
    return {"type": "reasoning", "content": table(reasoning.get("reasoningText")).get("text")}


def _request_messages(content: Any, system: Any) -> tuple[Any, Any]:
    return [_message(item) for item in content] if isinstance(content, list) else content, system


def _join_stream(data: list[Any]) -> Json:
    whole: Json = {"stopReason": UNFINISHED}
    blocks: dict[int, Json] = {}
    for chunk in objects_in(data):
        if "start" in chunk or "delta" in chunk:
            block = blocks.setdefault(chunk.get("contentBlockIndex", len(blocks) - ("delta" in chunk)), {})
            merge_delta(block, chunk.get("start") or chunk.get("delta") or {})
        elif "message" in chunk:  # an exception in the middle of the stream
            whole["error"] = chunk
        else:
            whole |= {key: value for key, value in chunk.items() if key not in ("role", "contentBlockIndex")}
    for block in blocks.values():
        if "toolUse" in block:
            block["toolUse"]["input"] = parse(block["toolUse"].get("input") or "{}")
        if "reasoningContent" in block:
            block["reasoningContent"] = {"reasoningText": block["reasoningContent"]}
    content = [block for block in blocks.values() if block]
    return whole | {"output": {"message": {"role": "assistant", "content": content}}}


def _body(step: Step) -> Json:
    text, asked = text_and_calls(step)
    blocks: list[Json] = [{"text": text}] if text else []
    blocks += [{"toolUse": {"toolUseId": c["id"], "name": c["name"], "input": c["arguments"]}} for c in asked]
    return {
        "output": {"message": {"role": "assistant", "content": blocks}},
        "stopReason": step.finish or ("tool_use" if asked else "end_turn"),
        "usage": _usage(step),
        "metrics": {"latencyMs": 0},
    }


def _usage(step: Step) -> Json:
    sent, received = step.input_tokens or 0, step.output_tokens or 0
    usage: Json = {"inputTokens": sent, "outputTokens": received, "totalTokens": sent + received}
    read, written = step.cache_read_tokens or 0, step.cache_write_tokens or 0
    if read or written:
        usage["inputTokens"] = max(0, sent - read - written)
        usage |= {"cacheReadInputTokens": read, "cacheWriteInputTokens": written}
    if hour := step.cache_write_1h_tokens:
        parts = {"1h": hour, "5m": written - hour}
        usage["cacheDetails"] = [{"ttl": ttl, "inputTokens": size} for ttl, size in parts.items() if size]
    return usage


def _chunks(body: Json) -> Iterator[tuple[str, Json]]:
    yield "messageStart", {"role": "assistant"}
    for at, block in enumerate(body["output"]["message"]["content"]):
        place = {"contentBlockIndex": at}
        if use := block.get("toolUse"):
            start = {"toolUseId": use["toolUseId"], "name": use["name"]}
            yield "contentBlockStart", place | {"start": {"toolUse": start}}
        delta = {"toolUse": {"input": json.dumps(use["input"])}} if use else block
        yield "contentBlockDelta", {**place, "delta": delta}
        yield "contentBlockStop", place
    yield "messageStop", {"stopReason": body["stopReason"]}
    yield "metadata", {"usage": body["usage"], "metrics": body["metrics"]}


def _framed(name: str, data: Json) -> Json:
    return {"framing": AWS_FRAMING, "event": name, "data": data}


def _claude_events(body: Json) -> list[Json]:
    return [_framed("chunk", event["data"]) for event in anthropic.REBUILDER.events(body)]


def _join_claude_stream(data: list[Any]) -> Json:
    whole = anthropic.MESSAGES.join_stream(data)
    whole.pop("amazon-bedrock-invocationMetrics", None)  # latency, and the usage once more
    return whole


CONVERSE = WireFormat(
    name="bedrock.converse",
    provider="aws.bedrock",
    endpoints={"/model/.+/converse(?:-stream)?": "model"},
    with_path=_with_path,
    request_messages=_request_messages,
    tools=_tools,
    parameters=_parameters,
    response_messages=lambda body: [_message(table(body.get("output")).get("message") or "")],
    join_stream=_join_stream,
    is_last_event=lambda data: isinstance(data, dict) and {"usage", "metrics"} <= data.keys(),
    rebuilder=Rebuilder(_body, lambda body: [_framed(*chunk) for chunk in _chunks(body)]),
)
_CLAUDE = replace(
    anthropic.MESSAGES,
    name="bedrock.anthropic",
    provider="aws.bedrock",
    endpoints={"/model/.+/invoke(?:-with-response-stream)?": "anthropic_version"},
    with_path=_with_path,
    join_stream=_join_claude_stream,
    rebuilder=Rebuilder(anthropic.REBUILDER.body, _claude_events),
    with_system_prompt=None,  # the request is signed, so a fork cannot change it on its way
)
FORMATS = (CONVERSE, _CLAUDE)
