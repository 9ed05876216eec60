"""What may tie one trace to another, as a few hashes, so that a whole run's links fit in memory."""

import re
from itertools import takewhile
from typing import Any

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from otelreplay.content.canonical import answer_in, is_messages
from otelreplay.content.values import digest, to_text
from otelreplay.conventions.assembly.duplicates import answer_of, question_of
from otelreplay.conventions.assembly.retries import is_transient
from otelreplay.conventions.messages import Message, calls
from otelreplay.model.step import Step, Trial

_RESUME = re.compile(r'Command\(|\{\s*"(?:graph|update|resume|goto)":(?:.*"resume":)?|\{"resume"', re.DOTALL)
_TELLING = 40  # characters; a shorter answer, such as "yes", may as well be an example in a prompt
_ANSWERS_BACK = 3  # an app may end a history with messages of its own in the assistant's name
PAUSED = 0  # the mark of any pause


class Offer(Struct, array_like=True, gc=False):
    """An answer, a request for a tool, or a pause. A later trace may name it by any of its marks."""

    end_ns: int
    marks: list[int]


class Need(Struct, array_like=True, gc=False):
    """What a trace builds on, by its marks from the surest to the weakest."""

    start_ns: int
    marks: list[int]
    is_shared: bool  # it is an answer, which several traces may continue
    result: int | None = None  # of a tool call


class Report(Struct, array_like=True, gc=False):
    """A model call, as far as it takes to know another instrumentor's report of it."""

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
    case: str | None  # if a person named it
    is_whole: bool
    is_lone_call: bool
    process: str
    thread: str | None
    opening: int
    offers: list[Offer]
    needs: list[Need]
    results: list[int]  # of the tools, as its first request quotes them
    reports: list[Report]


def links_of(turn: Trial, with_reports: bool = True) -> Links:
    """A run with one producer has no duplicates, and needs no reports."""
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
        _mark(info.case_input),
        [],
        [],
        [],
        [_report(step) for step in models if with_reports],
    )
    if not info.is_whole:
        _Reader(links).read(turn, [step.exact or step for step in models], models)
    return links


def is_resume(case_input: str) -> bool:
    """Whether an input is LangGraph's command to go on after an interrupt."""
    return _RESUME.match(case_input) is not None and "resume" in case_input


def _report(step: Step) -> Report:
    answer = answer_of(step) if step.output is not None else b"error" if step.error else None
    return Report(step.producer, step.call_id, question_of(step), answer, step.start_ns, step.until_ns)


def _mark(*values: Any) -> int:
    return xxh3_64_intdigest(digest(values))


class _Reader:
    def __init__(self, links: Links) -> None:
        self._links = links
        self._hashes: dict[int, int] = {}  # by a message's identity, since every prompt repeats the history
        self._held: list[Message] = []  # so that no other message gets one of those identities
        self._own: set[int] = set()
        self._own_calls: set[str] = set()

    def read(self, turn: Trial, contents: list[Step], models: list[Step]) -> None:
        links, first = self._links, turn.steps[0]
        if links.is_lone_call:
            again = _mark("retry", links.process, contents[0].model, contents[0].input)
            links.needs.append(Need(first.start_ns, [again], is_shared=False))
            if is_transient(first):
                links.offers.append(Offer(first.until_ns, [again]))
        if first.kind == "tool":
            marks = _call_marks(first.call_id, first.name, first.input)
            result = _mark("".join(to_text(first.output).split()))
            links.needs.append(Need(first.start_ns, marks, is_shared=False, result=result))
        if is_resume(turn.info.case_input) and links.thread is None:
            links.needs.append(Need(first.start_ns, [PAUSED], is_shared=False))
        if any(step.paused for step in turn.steps):
            links.offers.append(Offer(links.end_ns, [PAUSED]))
        ran = {(step.requested_by, step.name) for step in turn.steps if step.kind == "tool"}
        for step, content in zip(models, contents, strict=True):
            asked = content.input if self._is_talk(content.input) else []
            self._need(step, asked)
            if is_messages(content.output):
                wanted = calls(content.output)
                waiting = [call for call in wanted if (step.key, call["name"]) not in ran]
                self._own_calls.update(call["id"] for call in wanted if call["id"])
                # An answer whose calls ran here, and were followed by another, is no end to continue from.
                if waiting or not wanted or step is models[-1] or not wanted[0]["id"]:
                    self._offer(step, asked, content.output)
                links.offers += [
                    Offer(step.until_ns, _call_marks(call["id"], call["name"], call["arguments"]))
                    for call in waiting
                ]
        if first.is_container:
            self._read_agent(first, turn.info.case_input)

    @staticmethod
    def _is_talk(value: Any) -> bool:
        return type(value) is list and is_messages(value[-1:]) and is_messages(value[:1])

    def _read_agent(self, step: Step, said: str) -> None:
        """An app may keep only the user's words and the agent's final answer as its history."""
        asked = step.input if is_messages(step.input) else [_message("user", said)]
        self._need(step, asked)
        if is_messages(step.output):
            self._offer(step, asked, step.output[-1:])
        elif isinstance(answer := answer_in(step.output), str):
            self._offer(step, asked, [_message("assistant", answer)])

    def _offer(self, step: Step, asked: list[Message], answers: list[Message]) -> None:
        marks = [_mark("response", step.call_id)] if step.call_id else []
        merged = {"role": "assistant", "parts": [part for answer in answers for part in answer["parts"]]}
        for answer in [*answers, merged] if len(answers) > 1 else answers:
            marks += self._marks(asked, len(asked), answer)
        self._own.update(marks)
        self._links.offers.append(Offer(step.until_ns, marks))

    def _need(self, step: Step, asked: list[Message]) -> None:
        marks = [_mark("response", step.continues)] if step.continues else []
        tried = 0
        for at in reversed(range(len(asked))):
            if asked[at]["role"] == "assistant":
                if any(call["id"] in self._own_calls for call in calls(asked[at : at + 1])):
                    return
                marks += self._marks(asked, at, asked[at])
                if (tried := tried + 1) == _ANSWERS_BACK or not self._own.isdisjoint(marks):
                    break
        if marks and self._own.isdisjoint(marks):
            self._links.needs.append(Need(step.start_ns, marks, is_shared=True))
            results = takewhile(lambda message: message["role"] == "tool", reversed(asked))
            self._links.results += [_mark(_words(message)) for message in results]

    def _marks(self, messages: list[Message], end: int, answer: Message) -> list[int]:
        """Of an answer to the messages up to `end`. A history may have been shortened or reworded since."""
        said = self._hash(answer)
        before = [self._hash(m) for m in messages[max(0, end - 8) : end] if m["role"] != "system"]
        ids = [call["id"] for call in calls([answer]) if call["id"]]
        marks = [_mark("history", before, said, ids)] if ids else []
        marks += [_mark("ids", said, ids)] if ids else []
        marks += [_mark("history", before, said), _mark("exchange", before[-1:], said)]
        return [*marks, _mark("answer", said)] if len(_words(answer)) >= _TELLING else marks

    def _hash(self, message: Message) -> int:
        if id(message) not in self._hashes:
            asked = [(call["name"], call["arguments"]) for call in calls([message])]
            self._hashes[id(message)] = _mark(_words(message), asked)
            self._held.append(message)
        return self._hashes[id(message)]


def _words(message: Message) -> str:
    """Only what an app is sure to hand back: no reasoning, and no white space of its own."""
    said = (
        part.get("content") if part["type"] == "text" else part.get("response") for part in message["parts"]
    )
    return "".join("".join(to_text(text) for text in said if text is not None).split())


def _message(role: str, text: str) -> Message:
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def _call_marks(call_id: str | None, name: str, arguments: Any) -> list[int]:
    """The app's own code may change the arguments on the way to the tool."""
    by_id = [_mark("call", call_id, name)] if call_id else []
    return [*by_id, _mark("arguments", name, arguments), _mark("tool", name)]
