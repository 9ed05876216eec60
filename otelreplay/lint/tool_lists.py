"""Reads lists of tool definitions in the formats of MCP, OpenAI, Anthropic and Gemini."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from otelreplay.content.values import plain
from otelreplay.conventions.messages import definitions
from otelreplay.formats.documents import looks_like_span
from otelreplay.formats.streams import STDIN, Damaged, open_stream
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.lint import Tool, ToolList
from otelreplay.model.text_files import decode_text

_MOST_BYTES = 64 << 20  # a larger file is taken for traces, whose reader streams
_LISTS = ("tools", "functions")
_TOOL_KEYS = {
    *("description", "function", "inputSchema", "input_schema", "parameters"),
    *("functionDeclarations", "function_declarations"),
}
_SPAN_KEYS = {"trace_id", "traceId", "traceID", "span_id", "spanId", "context", "attributes"}
# Pages that were saved separately and then concatenated may each begin with a BOM.
_SEPARATOR = re.compile(r"[\s\ufeff]*")


def read_tool_list(path: Path) -> ToolList | None:
    """Returns `None` if the file is not a tool list. Several JSON documents are read as pages of one list."""
    source = "stdin" if path == STDIN else str(path)
    found, has_more = None, False
    for document in _documents(_text(path, source), source):
        if (entries := _entries(document)) is not None:
            found = found or ToolList(source)
            add_tools(found, entries)
            has_more = isinstance(document, dict) and bool(_holder(document).get("nextCursor"))
        elif not (isinstance(document, dict) and "jsonrpc" in document):
            if found:
                raise OtelreplayError(
                    "something else follows the tools", place=source, fix="keep only the list"
                )
            break
    if has_more:
        raise OtelreplayError(
            "the list has more pages", place=source, fix="append them, or lint the server itself"
        )
    return found


def _text(path: Path, source: str) -> str:
    blocks, size = [], 0
    try:
        with open_stream(path, lambda size: None) as stream:
            for block in stream.blocks():
                blocks.append(block)
                if (size := size + len(block)) > _MOST_BYTES:
                    return ""
    except Damaged as damage:
        raise OtelreplayError(str(damage), place=source) from damage
    return decode_text(b"".join(blocks), source)


def _documents(text: str, source: str) -> Iterator[Any]:
    decode, at = json.JSONDecoder().raw_decode, 0
    while (space := _SEPARATOR.match(text, at)) and space.end() < len(text):
        try:
            document, at = decode(text, space.end())
        except json.JSONDecodeError as error:
            if not at and (text[space.end()] not in "{[" or _is_traces(text)):
                return
            problem = f"not valid JSON ({error.msg}: column {error.colno})"
            fix = "correct it, or save the list again"
            raise OtelreplayError(problem, place=source, line=error.lineno, fix=fix) from error
        except (RecursionError, ValueError) as error:
            problem = "its JSON is too deep or too large to read"
            raise OtelreplayError(problem, place=source, fix="simplify it") from error
        yield document


def _is_traces(text: str) -> bool:
    head = text[:100_000]
    return looks_like_span(head) and not re.match(r'[^\[]*"tools"\s*:\s*\[', head)


def _entries(document: Any) -> list[Any] | None:
    if isinstance(document, list):
        return document if not document or any(map(_is_tool, document)) else None
    if not isinstance(document, dict) or _SPAN_KEYS & document.keys():
        return None
    for key in _LISTS:
        if isinstance(listed := _holder(document).get(key), list):
            return listed
    # A name and a description are not enough, or a package.json would count as a tool.
    return [document] if _is_tool(document) and document.keys() & _TOOL_KEYS - {"description"} else None


def _holder(document: dict[str, Any]) -> dict[str, Any]:
    return result if isinstance(result := document.get("result"), dict) else document


def _is_tool(entry: Any) -> bool:
    return isinstance(entry, dict) and bool(_TOOL_KEYS & entry.keys()) and not _SPAN_KEYS & entry.keys()


def add_tools(listed: ToolList, entries: list[Any]) -> None:
    for entry in entries:
        place = f"{listed.source}: tool {len(listed.tools) + len(listed.built_in) + 1}"
        entry = plain(entry)
        if isinstance(entry, dict) and isinstance(entry.get("custom"), dict):
            entry = entry["custom"]
        if (
            isinstance(entry, dict)
            and entry.get("type") == "namespace"
            and isinstance(entry.get("tools"), list)
        ):
            add_tools(listed, entry["tools"])
            continue
        for definition in definitions([entry]):
            if name := built_in_name(definition):
                listed.built_in.append(name)
            elif tool := tool_of(definition):
                hints = entry.get("annotations") if isinstance(entry, dict) else None
                if isinstance(hints, dict):
                    tool.is_destructive = hints.get("destructiveHint", hints.get("destructive_hint"))
                    tool.is_read_only = hints.get("readOnlyHint", hints.get("read_only_hint")) is True
                listed.tools.append(tool)
            else:
                fix = 'write each as {"name": ..., "description": ...}'
                raise OtelreplayError(f"{place} has no name", fix=fix)


def built_in_name(definition: Any) -> str | None:
    """Names a provider's built-in tool, such as {"type": "web_search"} or Gemini's {"googleSearch": {}}."""
    if not isinstance(definition, dict):
        return None
    if definition.get("type") not in (None, "function", "custom"):
        has_schema = definition.keys() & {"parameters", "input_schema", "inputSchema"}
        return None if has_schema else str(definition.get("name") or definition["type"])
    is_switch = list(definition.values()) == [{}] and not definition.keys() & _TOOL_KEYS
    return str(next(iter(definition))) if is_switch else None


def tool_of(definition: Any) -> Tool | None:
    """Builds a `Tool` from a definition in the shape that `Step.tools` holds."""
    if not isinstance(definition, dict) or not isinstance(definition.get("name"), str):
        return None
    own = definitions([definition | {"type": "function"}])[0]
    description = own.get("description")
    text = description if isinstance(description, str) else ""
    return Tool(name=own["name"], description=text, schema=own.get("parameters")) if own["name"] else None
