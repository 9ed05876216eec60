"""Reduces what can link a trace to others to a few hashes, so that a whole run's links fit in memory."""

import re
from itertools import takewhile
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from otelreplay.content.canonical import answer_in, is_messages
from otelreplay.content.values import digest, to_text, without_spaces
from otelreplay.conventions.assembly.duplicates import answer_of, question_of
from otelreplay.conventions.assembly.retries import is_transient
from otelreplay.conventions.messages import Message, calls
from otelreplay.model.step import Step, Trial

_RESUME = re.compile(r'Command\(|\{\s*"(?:graph|update|resume|goto)":(?:.*"resume":)?|\{"resume"', re.DOTALL)
_DISTINCTIVE_LENGTH = 40  # characters; a shorter answer, such as "yes", could be an example in a prompt
_ANSWERS_BACK = 3  # An app may append assistant messages of its own to a history.
PAUSED = 0  # the key that every pause has


class Target(Struct, array_like=True, gc=False):
    """An answer, a tool request or a pause, to which a later trace may refer by any of its keys."""

    end_ns: int
    keys: list[int]


class Reference(Struct, array_like=True, gc=False):
    """A trace's reference to an earlier one. Its keys run from the strongest evidence to the weakest."""

    start_ns: int
    keys: list[int]
    is_shared: bool  # It refers to an answer, which several traces may continue.
    result: int | None = None  # the hash of the result, if the trace is a tool call


class Report(Struct, array_like=True, gc=False):
    """The fields of a model call that are needed to recognise another instrumentor's report of it."""

    producer: str
    call_id: str | None
    question: bytes | None
    answer: bytes | None
    start_ns: int
    end_ns: int


class Links(Struct, array_like=True, gc=False):
    start_ns: int
    end_ns: int
    id: str
    case: str | None  # the case name, if the user gave one
    is_whole: bool
    is_lone_call: bool
    process: str
    thread: str | None
    opening: int
    targets: list[Target]
    references: list[Reference]
    results: list[int]  # hashes of the tool results that its first request quotes
    reports: list[Report]


def links_of(turn: Trial) -> Links:
    info, steps = turn.info, turn.steps
    models = [step for step in steps if step.kind == "llm"]
    threads = (
        found for key in ("thread_id", "session_id") for step in steps if (found := getattr(step, key))
    )
    links = Links(
        info.start_ns,
        info.end_ns,
        info.id,
        info.case_name if info.named else None,
        info.is_whole,
        len(steps) == len(models) == 1,
        info.process,
        next(threads, None),
        _key(info.case_input),
        [],
        [],
        [],
        _reports(models),
    )
    if not info.is_whole:
        _Reader(links).read(turn, [step.exact or step for step in models], models)
    return links


def is_resume(case_input: str) -> bool:
    """Returns whether an input is LangGraph's command to resume after an interrupt."""
    return _RESUME.match(case_input) is not None and "resume" in case_input


def _reports(models: list[Step]) -> list[Report]:
    reports = []
    questions: dict[tuple[int, bool], bytes | None] = {}  # Prompts share their messages.
    for step in models:
        answer = answer_of(step) if step.output is not None else b"error" if step.error else None
        asked = _last_question(step.input)
        if (key := (id(asked), "input" in step.gaps)) not in questions:
            questions[key] = question_of(replace(step, input=[asked]))
        reports.append(
            Report(step.producer, step.call_id, questions[key], answer, step.start_ns, step.until_ns)
        )
    return reports


def _last_question(messages: Any) -> Message | None:
    for message in reversed(messages) if type(messages) is list else ():
        if type(message) is dict and message.get("role") == "user":
            return message
    return None


def _key(*values: Any) -> int:
    return xxh3_64_intdigest(digest(values))


class _Reader:
    def __init__(self, links: Links) -> None:
        self._links = links
        self._hashes: dict[int, int] = {}  # cached by a message's `id`, because prompts repeat messages
        self._held: list[Message] = []  # Holding the messages stops their ids being reused.
        self._own: set[int] = set()
        self._own_calls: set[str] = set()

    def read(self, turn: Trial, contents: list[Step], models: list[Step]) -> None:
        links, first = self._links, turn.steps[0]
        if links.is_lone_call:
            again = _key("retry", links.process, contents[0].model, contents[0].input)
            links.references.append(Reference(first.start_ns, [again], is_shared=False))
            if is_transient(first):
                links.targets.append(Target(first.until_ns, [again]))
        if first.kind == "tool":
            keys = _call_keys(first.call_id, first.name, first.input)
            result = _key("".join(to_text(first.output).split()))
            links.references.append(Reference(first.start_ns, keys, is_shared=False, result=result))
        if is_resume(turn.info.case_input) and links.thread is None:
            links.references.append(Reference(first.start_ns, [PAUSED], is_shared=False))
        if any(step.paused for step in turn.steps):
            links.targets.append(Target(links.end_ns, [PAUSED]))
        ran = {(step.requested_by, step.name) for step in turn.steps if step.kind == "tool"}
        for step, content in zip(models, contents, strict=True):
            asked = content.input if self._is_conversation(content.input) else []
            self._add_reference(step, asked)
            if is_messages(content.output):
                wanted = calls(content.output)
                waiting = [call for call in wanted if (step.key, call["name"]) not in ran]
                self._own_calls.update(call["id"] for call in wanted if call["id"])
                # No other trace continues an answer whose tools ran here and that another answer followed.
                if waiting or not wanted or step is models[-1] or not wanted[0]["id"]:
                    self._add_target(step, asked, content.output)
                links.targets += [
                    Target(step.until_ns, _call_keys(call["id"], call["name"], call["arguments"]))
                    for call in waiting
                ]
        if first.is_container:
            self._read_agent(first, turn.info.case_input)

    @staticmethod
    def _is_conversation(value: Any) -> bool:
        return type(value) is list and is_messages(value[-1:]) and is_messages(value[:1])

    def _read_agent(self, step: Step, said: str) -> None:
        """An app may keep only the user's words and the agent's final answer as its history."""
        asked = step.input if is_messages(step.input) else [_message("user", said)]
        self._add_reference(step, asked)
        if is_messages(step.output):
            self._add_target(step, asked, step.output[-1:])
        elif isinstance(answer := answer_in(step.output), str):
            self._add_target(step, asked, [_message("assistant", answer)])

    def _add_target(self, step: Step, asked: list[Message], answers: list[Message]) -> None:
        keys = [_key("response", step.call_id)] if step.call_id else []
        merged = {"role": "assistant", "parts": [part for answer in answers for part in answer["parts"]]}
        for answer in [*answers, merged] if len(answers) > 1 else answers:
            keys += self._answer_keys(asked, len(asked), answer)
        self._own.update(keys)
        self._links.targets.append(Target(step.until_ns, keys))

    def _add_reference(self, step: Step, asked: list[Message]) -> None:
        keys = [_key("response", step.continues)] if step.continues else []
        tried = 0
        for at in reversed(range(len(asked))):
            if asked[at]["role"] == "assistant":
                if any(call["id"] in self._own_calls for call in calls(asked[at : at + 1])):
                    return
                keys += self._answer_keys(asked, at, asked[at])
                if (tried := tried + 1) == _ANSWERS_BACK or not self._own.isdisjoint(keys):
                    break
        if keys and self._own.isdisjoint(keys):
            self._links.references.append(Reference(step.start_ns, keys, is_shared=True))
            results = takewhile(lambda message: message["role"] == "tool", reversed(asked))
            self._links.results += [_key(_plain_text(message)) for message in results]

    def _answer_keys(self, messages: list[Message], end: int, answer: Message) -> list[int]:
        """Returns the keys of an answer to `messages[:end]`. The weaker ones survive edits to the history."""
        said = self._hash(answer)
        before = [self._hash(m) for m in messages[max(0, end - 8) : end] if m["role"] != "system"]
        ids = [call["id"] for call in calls([answer]) if call["id"]]
        keys = [_key("history", before, said, ids)] if ids else []
        keys += [_key("ids", said, ids)] if ids else []
        keys += [_key("history", before, said), _key("exchange", before[-1:], said)]
        return [*keys, _key("answer", said)] if len(_plain_text(answer)) >= _DISTINCTIVE_LENGTH else keys

    def _hash(self, message: Message) -> int:
        if id(message) not in self._hashes:
            asked = [(call["name"], call["arguments"]) for call in calls([message])]
            self._hashes[id(message)] = _key(_plain_text(message), asked)
            self._held.append(message)
        return self._hashes[id(message)]


def _plain_text(message: Message) -> str:
    """Returns the text that an app is sure to send back, which excludes reasoning and white space."""
    said = (
        part.get("content") if part["type"] == "text" else part.get("response") for part in message["parts"]
    )
    return without_spaces("".join(to_text(text) for text in said if text is not None))


def _message(role: str, text: str) -> Message:
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def _call_keys(call_id: str | None, name: str, arguments: Any) -> list[int]:
    """Returns a tool call's keys. The last is the name alone, because the app may change the arguments."""
    by_id = [_key("call", call_id, name)] if call_id else []
    return [*by_id, _key("arguments", name, arguments), _key("tool", name)]
