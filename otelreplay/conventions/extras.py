"""Collects the values of a span or an exact call that its step does not already hold.

A dialect reads only the fields that it knows. This module checks the source against the step, and keeps
each value that is neither in the step nor listed as bookkeeping. So an unknown field is still compared, and
a second copy of a known value is ignored.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from otelreplay.content.values import MAX_DEPTH, parse, plain, to_text
from otelreplay.conventions import bookkeeping, message_cache
from otelreplay.conventions.attributes import literal, structure
from otelreplay.conventions.bookkeeping import plain_key
from otelreplay.conventions.dialects.registry import DIALECTS, dialect_of
from otelreplay.conventions.messages import conversation, definitions
from otelreplay.model.span import Span
from otelreplay.model.step import Extras, Step

Known = set[Any]  # holds each value as text, and also as a (key, text) pair
Found = dict[str, Any]

# Producers use many names for content, so under these keys a value is known whatever its key in the step.
_CONTENT_KEYS = {
    *("content", "text", "value", "parts", "messages", "input", "inputs", "inputstr", "output", "outputs"),
    *("arguments", "args", "result", "response", "toolresponse", "prompt", "prompts", "completion", "query"),
    *("system", "instructions", "systeminstruction", "systeminstructions", "finalresult", "message"),
    *("model", "modelname", "modelversion", "toolname", "thinking", "reasoning", "pagecontent", "topk"),
}
# These values only name the type of a message or a part, which the step's structure already shows.
_KIND_WORDS = {
    *("system", "developer", "user", "human", "assistant", "ai", "model", "tool", "message", "constructor"),
    *("text", "inputtext", "outputtext", "function", "functioncall", "functioncalloutput", "toolcall"),
    *("tooluse", "toolresult", "toolcallresponse", "aimessagechunk", "chatgeneration", "chatgenerationchunk"),
    *("success", "completed"),
}
_USER_DATA_KEYS = ("arguments", "properties", "artifact")  # Nothing under these keys is bookkeeping.
_KIND_KEYS = ("type", "role", "status")
_FACET_WORDS = (
    ("parameters", ("output.type", "request.response_format", "structured_output")),
    ("parameters", ("tool_choice", "toolChoice", "stop_sequences")),
    ("tools", ("tool.definitions", "llm.tools.", "prompt.tools", "request.functions")),
    ("prompt", ("system_instructions",)),
    ("model", ("request.model",)),
    ("input", ("input_", "variable", "argument")),
    (
        "output",
        ("output", "result", "completion", "response", "choice", "finish", "stop_", "documents", "status"),
    ),
    ("input", ("input", "prompt", "message", "args", "query", "llm_request")),
)
_SMALL_FACETS = ("output", "parameters")
_DECLARED_FACETS = {prefix: facet for dialect in DIALECTS for prefix, facet in dialect.facets.items()}
_EVENTS = tuple(prefix for dialect in DIALECTS for prefix in dialect.events)
_HISTORY, _ANSWER = "gen_ai.input.messages", "gen_ai.output.messages"
# A step keeps every field of these standard parts, so they have no extras.
_PLAIN_PARTS = {
    "text": {"type", "content"},
    "tool_call": {"type", "id", "name", "arguments"},
    "tool_call_response": {"type", "id", "response"},
}


def declared_facet(attribute: str) -> str | None:
    """Returns the facet that a dialect declares for the attribute. The longest matching prefix decides."""
    prefixes = [prefix for prefix in _DECLARED_FACETS if attribute.startswith(prefix)]
    return _DECLARED_FACETS[max(prefixes, key=len)] if prefixes else None


@lru_cache(maxsize=16384)
def facet_of(attribute: str) -> str:
    """Returns the facet of a step that an attribute belongs to, judging by the attribute's name."""
    if declared := declared_facet(attribute):
        return declared
    if attribute.startswith(("gen_ai.prompt.name", "gen_ai.prompt.version")):
        return "parameters"
    if attribute.startswith("gen_ai.request.") and attribute != "gen_ai.request.model":
        return "parameters"
    if attribute.startswith("gen_ai.prompt."):
        return "input"
    return next((facet for facet, words in _FACET_WORDS if any(w in attribute for w in words)), "parameters")


@lru_cache(maxsize=256)
def compared_keys(attributes: tuple[str, ...], provider: str = "") -> list[tuple[str, str]]:
    """Returns the attributes that are compared, each with its facet. Most spans have the same few."""
    namespace = provider.partition(".")[0].lower()
    return [(key, facet_of(key)) for key in attributes if bookkeeping.is_compared(key, namespace)]


def of_span(span: Span, step: Step) -> Extras:
    reader, found = Reader(step), Extras()
    attributes = span.attributes
    for key, facet in compared_keys(tuple(attributes), step.provider or ""):
        if _is_read(key, value := attributes[key], step):
            continue
        if key == _HISTORY:
            rest = reader.history(value)
        else:
            rest = reader.answer(value) if key == _ANSWER else reader.rest(value, key, facet)
        if rest:
            found.setdefault(facet, {}).update(rest)
    if not span.events:
        return found
    for at, event in enumerate(e for e in span.events if e.name.startswith(_EVENTS)):
        if event.name.startswith("gen_ai.") and not bookkeeping.is_compared(event.name):
            continue
        for key, value in event.attributes.items():
            is_attribute = key.startswith("gen_ai.")
            if bookkeeping.is_compared(key) if is_attribute else not _is_event_bookkeeping(key):
                facet = facet_of(f"{event.name}.{key}")
                if rest := reader.rest(value, f"{event.name}.{at}.{key}", facet):
                    found.setdefault(facet, {}).update(rest)
    return found


def _is_event_bookkeeping(key: str) -> bool:
    return key == "event.name" or bookkeeping.is_field(key)


def _is_read(key: str, value: Any, step: Step) -> bool:
    """Returns whether the step already holds the value.

    This is a fast path for the most common attributes.
    """
    if key == "gen_ai.tool.name":
        return bool(value == step.name)
    if key in ("gen_ai.request.model", "gen_ai.response.model"):
        return not step.is_container and value in (step.model, step.response_model, "unknown")
    if key in ("gen_ai.tool.call.arguments", "gen_ai.tool.call.result"):
        held = step.input if key.endswith("arguments") else step.output
        return bool(message_cache.parsed(value) == held)
    if key == "gen_ai.system_instructions" and step.kind == "llm" and step.input:
        return bool(message_cache.shared().once(structure, value) == step.input[0]["parts"])
    return (has_read := dialect_of(step).has_read) is not None and has_read(key, step)


class Reader:
    """Finds the parts of attribute values that one step does not hold."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self._known: dict[str, Known] = {}

    def rest(self, value: Any, path: str, facet: str) -> Found:
        key = _last_name(path)
        if facet == "tools" and type(value) is str:  # Every call repeats the tools, so they are cached.
            defined, rest = message_cache.shared().once(_beyond_definitions, value)
            if defined and all(tool in self._step.tools for tool in defined):
                return {f"{path}.{inner}": leaf for inner, leaf in rest.items()}
        found: Found = {}
        _collect(value, path, key, self._known_for(facet), found, facet == "output", 0)
        # A scalar cannot be a copy of a message.
        if facet in _SMALL_FACETS and found and found != {path: value}:
            found.clear()
            _collect(value, path, key, self._known_for(""), found, facet == "output", 0)
        return found

    def history(self, value: Any) -> Found:
        """Returns the extras of a prompt. Prompts repeat earlier messages, so each is examined only once."""
        shared, asked = message_cache.shared(), self._step.input
        items = shared.parse(value) if type(value) is str else None
        if type(items) is not list or not items or type(asked) is not list or not asked:
            return self.rest(value, _HISTORY, "input")
        if items[-1] != asked[-1] and conversation(items)[-1] is not asked[-1]:
            return self.rest(value, _HISTORY, "input")
        found: Found = {}
        for at in shared.places(items, _has_extras):
            _collect(items[at], f"{_HISTORY}.{at}", "messages", self._known_for(""), found, False, 0)
        return found

    def answer(self, value: Any) -> Found:
        items = message_cache.parsed(value)
        if type(items) is list and len(items) == 1 and type(items[0]) is dict:
            said = {key: item for key, item in items[0].items() if key != "finish_reason"}
            if [said] == self._step.output:
                reason = items[0].get("finish_reason")
                return {f"{_ANSWER}.0.finish_reason": reason} if reason else {}
        return self.rest(items, _ANSWER, "output")

    def _known_for(self, facet: str) -> Known:
        """A request may be long, so output and parameters are first checked against their own facet alone."""
        facet = facet if facet in _SMALL_FACETS else ""
        if facet not in self._known:
            step, shared = self._step, message_cache.shared()
            own: dict[str, Any] = {"name": step.name, "error": step.error}
            if not step.is_container:  # A container's model is not compared, so it does not count as known.
                own["model"] = [step.model, step.response_model]
            # LangChain repeats the provider, except in a stream.
            known = {("modelprovider", step.provider)}
            known |= shared.once(_known_in_json, to_text([own, step.parameters]))
            contents = {"output": [step.output], "parameters": [], "": [step.output, step.input, step.tools]}
            for value in contents[facet]:
                for item in value if type(value) is list and step.kind == "llm" else [value]:
                    known |= shared.once(known_in, item)
            self._known[facet] = known
        return self._known[facet]


@lru_cache(maxsize=4096)
def _last_name(path: str) -> str:
    return next((part for part in reversed(path.split(".")) if not part.isdecimal()), "")


def _known_in_json(text: str) -> Known:
    return known_in(parse(text))


def _is_plain(message: Any) -> bool:
    if type(message) is not dict or len(message) != 2 or type(message.get("parts")) is not list:
        return False
    return message.get("role") in ("system", "user", "assistant", "tool") and all(
        type(part) is dict and part.keys() == _PLAIN_PARTS.get(str(part.get("type")))
        for part in message["parts"]
    )


def _has_extras(message: Any) -> bool:
    if _is_plain(message):
        return False
    found: Found = {}
    _collect(message, "", "messages", known_in(conversation([message])), found, False, 0)
    return bool(found)


def _beyond_definitions(text: str) -> tuple[list[Any], Found]:
    if isinstance(listed := parse(text), str):
        return [], {}
    defined = definitions(listed)
    return defined, beyond(listed, "", known_in(defined))


def known_in(value: Any) -> Known:
    known = Known()
    _add_known(value, "", known)
    return known


def _add_known(value: Any, key: str, known: Known, depth: int = 0) -> None:
    if type(value) is dict:
        for name, item in value.items():
            _add_known(item, name, known, depth + 1)
    elif type(value) is list:
        for item in value:
            _add_known(item, key, known, depth + 1)
    elif value is not None:
        text = _text(value)
        known.update((text, (_plain(key), text)))
        if depth < MAX_DEPTH and (inner := literal(value)) is not value:
            _add_known(inner, key, known, depth + 1)


def beyond(value: Any, path: str, known: Known, in_answer: bool = False) -> Found:
    """Returns each leaf of a provider's or a framework's value that is neither known nor bookkeeping."""
    found: Found = {}
    _collect(value, path, path.rpartition(".")[2], known, found, in_answer, 0)
    return found


def beside(step: Step, other: Step) -> Extras:
    """Returns the values that `step` holds and `other`, a second report of the same call, lacks."""
    models = {"model": [other.model, other.response_model]}
    known = known_in([other.input, other.output, other.tools, other.parameters, models])
    own: dict[str, Any] = {
        "model": [step.model, step.response_model],
        "parameters": step.parameters,
        "tools": step.tools,
    }
    own |= {facet: getattr(step, facet) for facet in ("input", "output") if facet not in step.gaps}
    found = {facet: beyond(value, facet, known) for facet, value in own.items()}
    return {facet: rest for facet, rest in found.items() if rest}


def leaves(value: Any, path: str = "", key: str = "") -> Iterator[tuple[str, str, Any]]:
    """Yields the path, key and value of each leaf. This is for user data, where no key is bookkeeping."""
    if type(value) is dict:
        for name, item in value.items():
            yield from leaves(item, f"{path}.{name}", name)
    elif type(value) is list:
        for at, item in enumerate(value):
            yield from leaves(item, f"{path}.{at}", key)
    elif value not in (None, ""):
        yield path.lstrip("."), key, value


def is_known(key: str, value: Any, known: Known) -> bool:
    text, key = _text(value), _plain(key)
    if (key, text) in known or (text in known and (not key or key in _CONTENT_KEYS)):
        return True
    return key in _KIND_KEYS and _plain(text.replace("-", "")) in _KIND_WORDS


def _collect(
    value: Any, path: str, key: str, known: Known, found: Found, in_answer: bool, depth: int
) -> None:
    if type(value) is dict:
        for name, item in value.items():
            is_encrypted = name == "data" and bookkeeping.is_field(f"{value.get('type')}.data")
            inner = f"{path}.{name}" if path else name
            if name in _USER_DATA_KEYS and type(data := literal(item)) in (dict, list):
                rest = leaves(plain(data), inner, name)
                found.update((at, leaf) for at, own, leaf in rest if not is_known(own, leaf, known))
            elif not is_encrypted and not bookkeeping.is_field(name, in_answer):
                _collect(item, inner, name, known, found, in_answer, depth + 1)
    elif type(value) in (list, tuple):
        for place, item in zip(_path_keys(value), value, strict=True):
            _collect(item, f"{path}.{place}" if path else str(place), key, known, found, in_answer, depth + 1)
    elif value is not None and value != "" and not is_known(key, value, known):
        if depth < MAX_DEPTH and (decoded := _decoded(value)) is not value:
            _collect(decoded, path, key, known, found, in_answer, depth + 1)
        else:
            found[path] = plain(value)


def _decoded(value: Any) -> Any:
    """Decodes nested JSON. Some exports encode JSON text a second time, as a JSON string."""
    if type(value) is str and len(value) > 1 and value[0] == value[-1] == '"':
        inner = parse(f"[{value}]")
        return inner[0] if type(inner) is list and len(inner) == 1 else value
    return literal(value)


def _path_keys(items: Any) -> Any:
    """Returns each item's key in a path. Tools are keyed by name, because their order is not compared."""
    names = [_name(item) for item in items] if items and _name(items[0]) else []
    return names if names and all(names) and len(set(names)) == len(names) else range(len(items))


def _name(item: Any) -> str | None:
    if type(item) is not dict or "role" in item:
        return None
    inner = item.get("function")
    name = (inner if type(inner) is dict else item).get("name")
    return name if type(name) is str else None


def _text(value: Any) -> str:
    if type(value) is str:
        return value
    return str(int(value)) if type(value) is float and value.is_integer() else to_text(plain(value))


_plain = lru_cache(maxsize=4096)(plain_key)
