"""Version 2 of Cohere's chat API. Its other APIs are opaque."""

from typing import Any

from otelreplay.conventions.attributes import table
from otelreplay.conventions.providers.base import Json, WireFormat
from otelreplay.conventions.providers.streams import UNFINISHED, merge_delta, objects_in
from otelreplay.conventions.tokens import read_usage
from otelreplay.model.step import Step


def _read_facts(step: Step, body: Json) -> None:
    usage = table(body.get("usage"))
    step.call_id = body.get("id")
    read_usage(step, table(usage.get("billed_units") or usage.get("tokens")))


def _join_stream(data: list[Any]) -> Json:
    whole: Json = {"finish_reason": UNFINISHED}
    message: Json = {}
    lists: dict[str, dict[int, Json]] = {}  # content, tool calls and citations, each by its index
    for chunk in objects_in(data):
        delta = dict(table(chunk.get("delta")))
        for key, piece in table(delta.pop("message", None)).items():
            if isinstance(piece, dict):
                merge_delta(lists.setdefault(key, {}).setdefault(chunk.get("index") or 0, {}), piece)
            elif piece:
                merge_delta(message, {key: piece})
        whole |= delta | ({"id": chunk["id"]} if chunk.get("id") else {})
    return whole | {"message": message | {key: list(items.values()) for key, items in lists.items()}}


CHAT = WireFormat(
    name="cohere.chat",
    provider="cohere",
    endpoints={"/v2/chat": "messages"},
    response_messages=lambda body: [body.get("message") or ""],
    read_facts=_read_facts,
    join_stream=_join_stream,
    is_last_event=lambda data: isinstance(data, dict) and data.get("type") == "message-end",
)
FORMATS = (CHAT,)
