"""Finds content that stands in for the real data: a marker, a truncated value, or a repr that hides it."""

import re
from collections.abc import Iterable
from typing import Any

from otelreplay.content.prefilter import screen
from otelreplay.content.values import is_cut_json, parse
from otelreplay.conventions import bookkeeping, message_cache
from otelreplay.conventions.extras import compared_keys, facet_of, leaves
from otelreplay.conventions.payloads import CUT
from otelreplay.model.span import Span
from otelreplay.model.step import Step

_REPR = "it shows an object's repr, not its data; use plain data, or record it with `otelreplay record`"
UNREADABLE = "it holds an object whose data could not be read; use plain data, and record again"
ITERATOR = "it holds an object that cannot be read without using it up; use plain data, such as a list"
_SCRUBBED = (
    "Logfire scrubbed it; keep it with a callback in logfire.ScrubbingOptions, or use `otelreplay record`"
)
_MARKED = (
    "the tracer put a marker in its place; switch off its masking and size limit, or use `otelreplay record`"
)
_AT_LIMIT = (
    "it is cut at {} characters; raise the limit in the SDK (OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT) "
    "or the backend (Tempo's max_attribute_bytes), or use `otelreplay record`"
)

_SCRUB = "[Scrubbed due to "
_MARKER = re.compile(
    r"(?is)\[(?:filtered|masked|hidden|omitted|circular|object object)\]|__redacted__"
    r"|<(?:elided|hidden|redacted)>|<<non-serializable[^<>]*>>"
    r"|<(?:not serializable|non-?serializable|unserializable|not specified|truncated|fully masked)[^<>]*>"
)
_CUT_END = re.compile(r"(?i)[\[<(](?:content |value |output )?truncated[^\[\]<>()\n]{0,60}[\]>)]\.{0,3}$")
_ITERATOR = r"<(?:(?:async_)?generator|coroutine|map|filter|zip|enumerate|itertools\.\w+|\w*iterator) object "
_ONE_OBJECT = r"<[\w.]+[^<>]*(?:<\w+>[^<>]*)* at 0x[0-9a-fA-F]+>"
# This matches an object's repr alone, or inside that of a list, dict or data class, but not in prose.
_OBJECT = re.compile(rf"{_ONE_OBJECT}$|(?:[\[{{(]|\w+\()(?=.*?(?:[\[(=]|[,:] )?{_ONE_OBJECT}[,)\]}}])")
_NO_DATA = re.compile(
    r"<(?:(?:un)?locked |function |built-in |(?:threading|asyncio\.locks)\.|sqlite3\.Connection )"
    r"[^<>]*(?:<\w+>[^<>]*)*>"
)
_TABLE = re.compile(
    r"\n\[\d+ rows x \d+ columns\]|\nLength: \d+, dtype|, Length: \d+, dtype"  # pandas
    r"|[│┆] [^\n│┆]*…|\n\t…\n"  # Polars
    r"|\d\.?,?\s+\.\.\.,?\s+-?\d[^\n]*\]|\n\s*\.\.\.,?\n\s*\["  # NumPy and PyTorch
    r"|\Apyarrow\.(?:Table|RecordBatch)\n"
)
_MARKS = (
    r"Scrubbed due to|(?i:truncated|serializable|not specified|fully masked"
    r"|\[(?:filtered|masked|hidden|omitted|circular|object )|__redacted__|<(?:elided|hidden|redacted)>)"
)
_may_be_marked = screen(_MARKS)
_may_hide = screen(_MARKS + r"| at 0x|rows x |Length: |\xe2\x80\xa6|u2026|\.\.\.|pyarrow\.")
_SHORTEST_LIMIT = 100
_ROUND = ("1", "2", "3", "4", "5", "8", "12", "16", "25", "32", "64")  # the leading digits of common limits


def hides_data(text: str, is_argument: bool = False) -> bool:
    """Returns whether a text is a repr that omits data. An argument may be a handle, such as a connection."""
    if is_argument and not re.search(_ITERATOR, text[:200]):
        return _TABLE.search(text) is not None
    return bool(_OBJECT.match(_NO_DATA.sub("", text[:2000])) or _TABLE.search(text))


def is_iterator(text: str) -> bool:
    return re.match(_ITERATOR, text) is not None


def find(span: Span, step: Step) -> dict[str, str]:
    """Returns, for the step's input and output, why a part of it is unknown."""
    found: dict[str, str] = {}
    for key, own_facet, value in _described(span):
        if type(value) is not str or len(value) < 8:
            continue
        facet = "output" if own_facet == "output" else "input"
        if facet in found:
            continue
        if value[-1] not in "]}" and is_cut_json(value):
            found[facet] = CUT
        elif _is_suspect(step, key, value) and (
            why := _SCRUBBED if _SCRUB in value else _in_content(step, facet)
        ):
            found[facet] = why
    return found


def _is_suspect(step: Step, key: str, value: str) -> bool:
    """Prompts repeat the history, so only what follows an unmarked one is searched."""
    if step.kind != "llm":
        return _may_hide(value.encode("utf-8", "replace"))
    return message_cache.shared().is_found(_may_be_marked, key, value)


def _described(span: Span) -> list[tuple[str, str, Any]]:
    """Returns the name, the facet and the value of each attribute that describes the call."""
    attributes = span.attributes
    found = [(key, facet, attributes[key]) for key, facet in compared_keys(tuple(attributes))]
    for event in span.events:
        if event.name != "exception":
            named = ((f"{event.name}.{key}", value) for key, value in event.attributes.items())
            found += [(key, facet_of(key), value) for key, value in named]
    return found


def _in_content(step: Step, facet: str) -> str | None:
    """Looks for a stand-in.

    A repr is allowed in a model's prompt, which is its real input, and in a graph's state, which may hold
    handles.
    """
    value = getattr(step, facet)
    if step.is_container and not isinstance(value, str):
        return None
    for _, _, leaf in leaves(value):
        if type(leaf) is str:
            if _MARKER.fullmatch(leaf) or _CUT_END.search(leaf[-100:]):
                return _MARKED
            if step.kind != "llm" and hides_data(leaf, is_argument=facet == "input"):
                return _REPR
    return None


def longest_value(spans: Iterable[Span]) -> int:
    """A length limit applies to a whole trace, so only its longest values can have been truncated."""
    return max(
        (len(value) for span in spans for value in span.attributes.values() if type(value) is str), default=0
    )


def cut_at_limit(span: Span, longest: int) -> dict[str, str]:
    """Detects truncated plain text, which has no marker, by a round length or that of truncated JSON."""
    if longest < _SHORTEST_LIMIT:
        return {}
    long = {
        key: value
        for key, value in span.attributes.items()
        if type(value) is str
        and (len(value) == longest or (not value.isascii() and len(value) * 4 >= longest))
    }
    if not long:
        return {}
    sizes = {
        len(value)
        for value in long.values()
        if len(value) == longest and value[-1] not in "]}" and is_cut_json(value)
    }
    found = {}
    for key, value in long.items():
        # Backends count bytes, and then move the cut back to the start of a character.
        size = len(value) if value.isascii() else len(value.encode("utf-8", "replace"))
        limits = [longest] if len(value) == longest else []
        if size > len(value) and size >= max(longest, 1024):
            limits += [limit for limit in range(size, size + 4) if not limit & (limit - 1)]
        limit = next((limit for limit in limits if limit in sizes or _is_round(limit)), None)
        if limit and bookkeeping.is_compared(key) and parse(value) is value:
            found["output" if facet_of(key) == "output" else "input"] = _AT_LIMIT.format(limit)
    return found


def _is_round(size: int) -> bool:
    """Returns whether a size looks like a configured limit, such as 500, 2,000, 2,048 or 4,095."""
    return not size & (size - 1) or not size & (size + 1) or str(size).rstrip("0") in _ROUND
