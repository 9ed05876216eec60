"""Converts steps to a canonical, masked form, with the hashes that comparison and replay match on."""

from bisect import bisect
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import msgspec

from otelreplay.content.masking.masks import Masker, Masks, Place
from otelreplay.content.masking.volatile import Clock, id_shapes_in
from otelreplay.content.paths import Path, any_match
from otelreplay.content.values import digest, extends, to_text
from otelreplay.model.step import Extras, Step, Trial

HIDDEN_BY_USER = "<masked by path>"  # marks an extra whose value and presence are both ignored
_EARLIER = "an earlier answer"
_pack = msgspec.json.Encoder().encode


@dataclass(slots=True, eq=False)
class CanonicalStep:
    """One step, whose `facets` are what is compared: prompt, model, parameters, tools, input, error,
    output.

    A message is `{"role", "content", "calls"}`, or `{"role", "tool", "content"}` for a tool's result. Call
    ids are removed, and results are sorted into the order of their calls.
    """

    step: Step
    index: int
    facets: dict[str, Any] = field(default_factory=dict)
    request: bytes = b""
    response: bytes = b""
    history: list[bytes] = field(default_factory=list)  # a hash for each input message
    parent: "CanonicalStep | None" = None
    children: "list[CanonicalStep]" = field(default_factory=list)
    requester: "CanonicalStep | None" = None
    continues: "CanonicalStep | None" = None  # the model step that `previous_response_id` refers to
    extras: dict[str, dict[Path, Any]] = field(default_factory=dict)  # by source


@dataclass(slots=True)
class TrialView:
    """A trial with its steps in canonical form."""

    trial: Trial
    views: list[CanonicalStep]
    labels: dict[str, str]  # maps each id to its placeholder
    born_in_output: set[str]
    masked: int
    redacted: int


def view_trial(trial: Trial, masks: Masks, labels: Mapping[str, str] | None = None) -> TrialView:
    info = trial.info
    given = id_shapes_in(info.case_input)
    masker = Masker(masks, Clock(info.stretches, info.utc_offsets), labels or {}, given)
    builder = _Builder(masker)
    views = [CanonicalStep(step, index) for index, step in enumerate(trial.steps)]
    by_key = {view.step.key: view for view in views}
    moments: list[tuple[int, int, int, Callable[[CanonicalStep], None]]] = []
    request, response = builder.request, builder.response
    answers: dict[str | None, CanonicalStep] = {}
    for view in views:
        step = view.step
        if step.kind == "llm":
            view.continues = answers.get(step.continues or "")
            answers[step.call_id] = view
        view.requester = by_key.get(step.requested_by or "")
        if parent := by_key.get(step.parent_key or ""):
            view.parent = parent
            parent.children.append(view)
        start, end = step.start_ns, step.until_ns
        moments += (start, 1, view.index, request), (end, 0 if end > start else 2, -view.index, response)
    # Steps are masked in time order, because an id is labelled by the place where it first appears.
    for _, _, index, build in sorted(moments):
        build(views[abs(index)])
    # Extras are masked last, because the other side may lack them and they must not affect an id's label.
    for view in views:
        for source, extras in view.step.extras.items():
            view.extras[source] = _masked_extras(extras, view, masker, masks)
    return TrialView(trial, views, masker.labels, masker.born_in_output, len(masker.hidden), masker.redacted)


def _masked_extras(extras: Extras, view: CanonicalStep, masker: Masker, masks: Masks) -> dict[Path, Any]:
    found: dict[Path, Any] = {}
    place = Place(view.step.name, view.request, is_output=False)
    for facet, values in extras.items():
        for dotted, value in values.items():
            parts, may_hold_id = _parts_of(dotted)
            if may_hold_id:
                parts = tuple(masker.value(p, place, (facet,)) if isinstance(p, str) else p for p in parts)
            path = parts if parts[0] == facet else (facet, *parts)
            is_hidden = masks.paths and any(
                any_match(masks.paths, place.step, path[:end]) for end in range(1, len(path) + 1)
            )
            found[path] = HIDDEN_BY_USER if is_hidden else masker.value(value, place, path)
    return found


@lru_cache(maxsize=4096)
def _parts_of(dotted: str) -> tuple[Path, bool]:
    """Also returns whether one of the keys is long enough to be an id."""
    keys = dotted.split(".")
    parts = tuple(int(key) if key.isdecimal() and len(key) < 10 else key for key in keys)
    return parts, max(map(len, keys)) >= 20


def is_messages(value: Any) -> bool:
    if type(value) is not list or not value:
        return False
    for message in value:
        if type(message) is not dict or len(message) != 2 or "role" not in message:
            return False
        if type(parts := message.get("parts")) is not list:
            return False
        for part in parts:
            if type(part) is not dict or "type" not in part:
                return False
    return True


def _words_of(part: dict[str, Any]) -> Any:
    return part.get("content") if part["type"] == "text" else part


def answer_in(output: Any) -> Any:
    """Returns a container's output, or its last assistant message if it holds a conversation."""
    for value in (output, *(output.values() if type(output) is dict else ())):
        if type(value) is list and value and all(type(m) is dict and "role" in m for m in value):
            return next(
                (m["content"] for m in reversed(value) if m["role"] == "assistant" and "content" in m), None
            )
    return output


@dataclass(slots=True)
class _Conversation:
    """The messages read so far, so that only the new messages of the next prompt are read."""

    messages: list[Any] = field(default_factory=list)
    # maps a call's id to its position and its tool
    calls: dict[str, tuple[int, str]] = field(default_factory=dict)
    ranked: list[tuple[int, int]] = field(default_factory=list)  # each message's turn and rank
    canonical: list[dict[str, Any]] = field(default_factory=list)
    hashes: list[bytes] = field(default_factory=list)
    turn: int = 0


class _Builder:
    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        # Every prompt repeats the history, so each message is masked and hashed once.
        self._messages: dict[tuple[bytes, str], tuple[dict[str, Any], bytes]] = {}
        self._conversations: dict[int, _Conversation] = {}  # by the identity of the first message
        self._prompts: dict[int, list[Any]] = {}  # keyed in the same way
        self._definitions: dict[bytes, tuple[Any, bytes]] = {}

    def request(self, view: CanonicalStep) -> None:
        step, facets = view.step, view.facets
        place = Place(step.name, step.name.encode() if step.kind == "tool" else b"", is_output=False)
        mask = self._masker.value
        if step.model:
            facets["model"] = mask(step.model, place, ("model",))
        parameters = step.parameters
        if step.continues:  # The comparison later checks that both sides continue the same answer.
            parameters = parameters | {"previous_response_id": _EARLIER if view.continues else step.continues}
        if parameters:
            facets["parameters"] = mask(parameters, place, ("parameters",))
        tools = b""
        if step.tools:
            facets["tools"], tools = self._tools(step.tools, place)
        if step.kind == "llm" and self._is_prompt(step.input):
            messages = step.input
            if messages[0]["role"] == "system":
                text = "\n".join(to_text(_words_of(part)) for part in messages[0]["parts"])
                facets["prompt"], messages = mask(text, place, ("prompt",)), messages[1:]
            facets["input"], view.history = self._conversation(messages, place, "input")
        elif step.input is not None:
            facets["input"] = self._content(step.input, place, "input")
        name = step.name if step.kind == "tool" else None
        rest = facets.get("prompt"), facets.get("model"), facets.get("parameters")
        view.request = digest([step.kind, name, rest, tools, b"".join(view.history) or facets.get("input")])

    def response(self, view: CanonicalStep) -> None:
        step, facets = view.step, view.facets
        place = Place(step.name, view.request, is_output=True)
        if step.error is not None:
            facets["error"] = self._masker.value(step.error, place, ("error",))
        if step.kind == "llm" and is_messages(step.output):
            messages, _ = self._conversation(step.output, place, "output")
            answers = [{k: v for k, v in m.items() if k != "role" or v != "assistant"} for m in messages]
            facets["output"] = answers[0] if len(answers) == 1 else answers
        elif step.output is not None:
            facets["output"] = self._content(step.output, place, "output")
        view.response = digest([facets.get("error"), facets.get("output")])

    def _is_prompt(self, value: Any) -> bool:
        """Works like `is_messages`, but skips the messages that an earlier prompt already had."""
        if type(value) is not list or not value:
            return False
        earlier = self._prompts.get(id(value[0]), [])
        fresh = value[len(earlier) :] if extends(value, earlier) else value
        if fresh and not is_messages(fresh):
            return False
        self._prompts[id(value[0])] = value
        return True

    def _tools(self, tools: list[Any], place: Place) -> tuple[Any, bytes]:
        key = _pack(tools)
        if key not in self._definitions:
            named: dict[str, Any] = {}
            for tool in tools:
                name = str(tool.get("name") or tool.get("type")) if isinstance(tool, dict) else ""
                named[name if name not in named else f"{name}#{len(named)}"] = tool
            masked = self._masker.value(named, place, ("tools",))
            self._definitions[key] = masked, digest(masked)
        return self._definitions[key]

    def _content(self, value: Any, place: Place, facet: str) -> Any:
        """Masks any value. A graph's state may have conversations among its top-level keys."""
        if is_messages(value):
            return self._conversation(value, place, facet)[0]
        items = value.items() if type(value) is dict else ()
        conversations = [key for key, item in items if type(item) is list and is_messages(item)]
        if not conversations:
            return self._masker.whole(value, place, facet)
        masked = self._masker.value(
            {k: v for k, v in value.items() if k not in conversations}, place, (facet,)
        )
        if isinstance(masked, dict):
            masked |= {key: self._conversation(value[key], place, facet)[0] for key in conversations}
        return masked

    def _conversation(self, messages: list[Any], place: Place, facet: str) -> tuple[list[Any], list[bytes]]:
        if not messages:
            return [], []
        conversation = self._conversations.get(id(messages[0]))
        if conversation is None or not extends(messages, conversation.messages):
            conversation = self._conversations[id(messages[0])] = _Conversation()
        calls, ranked = conversation.calls, conversation.ranked
        for message in messages[len(conversation.messages) :]:
            rank, tool = 0, ""
            parts = message["parts"]
            if parts and parts[0]["type"] == "tool_call_response":
                rank, tool = calls.get(str(parts[0].get("id")), (len(calls) + 1, parts[0].get("name") or ""))
            else:
                conversation.turn += 1
                asked = [part for part in parts if part["type"] == "tool_call"]
                ids = Counter(str(part.get("id")) for part in asked) if len(asked) > 1 else None
                for at, part in enumerate(asked, 1):
                    unique = ids is None or ids[str(part.get("id"))] == 1
                    calls[str(part.get("id"))] = (at, str(part.get("name"))) if unique else (1, "")
            key = _pack(message), tool
            if key not in self._messages:
                canonical = self._message(message, str(tool), place, facet)
                self._messages[key] = canonical, digest(canonical)
            # Results are sorted into the order of their calls.
            at = bisect(ranked, (conversation.turn, rank))
            ranked.insert(at, (conversation.turn, rank))
            conversation.canonical.insert(at, self._messages[key][0])
            conversation.hashes.insert(at, self._messages[key][1])
        conversation.messages = messages
        return conversation.canonical.copy(), conversation.hashes.copy()

    def _message(self, message: dict[str, Any], tool: str, place: Place, facet: str) -> dict[str, Any]:
        """Masks a message. A tool's arguments and result get that tool's masks, wherever they are quoted."""
        mask, whole = self._masker.value, self._masker.whole
        result: dict[str, Any] = {"role": message["role"]}
        content: list[Any] = []
        for part in message["parts"]:
            if part["type"] == "tool_call":
                name = str(part.get("name"))
                arguments = whole(part.get("arguments"), Place(name, place.origin, place.is_output), "input")
                result.setdefault("calls", []).append({"name": name, "arguments": arguments})
            elif part["type"] == "tool_call_response":
                result["tool"] = tool
                content.append(whole(part.get("response"), Place(tool, b"", is_output=True), "output"))
            elif part["type"] == "server_tool_call":
                name = str(part.get("name"))
                arguments = whole(part.get(part["type"]), Place(name, place.origin, place.is_output), "input")
                content.append({"type": part["type"], "name": name, "arguments": arguments})
            elif part["type"] == "server_tool_call_response":
                response = mask(part.get(part["type"]), place, (facet, "content"))
                content.append({"type": part["type"], "response": response})
            else:
                content.append(mask(_words_of(part), place, (facet, "content")))
        if content:
            result["content"] = content[0] if len(content) == 1 else content
        return result
