"""Ties a call to the spans that report it, and makes one where no instrumentation does."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from opentelemetry import trace
from opentelemetry.trace import Span, StatusCode

from otelreplay.capture import carriers, open_spans, providers
from otelreplay.content.values import to_text
from otelreplay.conventions import names
from otelreplay.conventions.providers import wire
from otelreplay.conventions.providers.wire_answers import read_answer
from otelreplay.conventions.writing import attributes_for, reported, span_name
from otelreplay.model.call import Answer, Call
from otelreplay.model.step import Step
from otelreplay.playback.steps import step_of

_log = logging.getLogger("otelreplay")


def start_span(step: Step) -> Span | None:
    """Returns `None` when nothing is being recorded."""
    if (tracer := providers.own_tracer()) is None:
        return None
    above = None if trace.get_current_span().is_recording() else open_spans.nearest_above()
    context = trace.set_span_in_context(above) if above else None
    return tracer.start_span(span_name(step), context, attributes=attributes_for(step))


def as_current(span: Span | None) -> AbstractContextManager[Any]:
    return trace.use_span(span, False, False, False) if span else nullcontext()


def set_error(span: Span, kind: str, message: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR, message)


def current_labels() -> dict[str, Any]:
    return carriers.inherited_labels() | carriers.labels_in(None)


class CallSpans:
    def __init__(self, call: Call, is_bypassed: bool = False) -> None:
        self._call = call
        self._claimed = open_spans.claim(call.kind, {call.name, *call.handles[:1]})
        if is_bypassed:
            open_spans.release(self._claimed)
            call.bypassed, self._claimed = [_key(span) for span in self._claimed], []
        self._own: Span | None = None
        self._sdk_span = (
            next(filter(_is_anthropics, self._claimed), None) if providers.is_complete() else None
        )
        self.failure: str | None = None
        if not self._claimed and not is_bypassed:
            self._step = step = step_of(call)
            if call.kind == "tool":
                step.call_id = next(iter(call.handles), None) or None
            else:
                step.provider = wire.provider_of(call.name)
            self._own = start_span(step)
            if self._own:
                open_spans.reserve(self._own)
        self._spans: list[Span] = [self._own] if self._own else list(self._claimed)
        call.spans = [_key(span) for span in self._spans]
        labels = current_labels()
        self.case = labels.get(names.CASE)
        self.trial = labels.get(names.TRIAL) or self._trace()

    def _trace(self) -> str:
        """Returns the trial's key. Under a CI job's trace, each local root span is a separate trial."""
        own, inherited = next(iter(self._call.spans), ""), carriers.inherited_parent()
        if inherited and own.startswith(f"{inherited.trace_id:032x}"):
            return next(map(_key, open_spans.open_spans()), own)
        return own[:32]

    @property
    def spans(self) -> list[Span]:
        return self._spans

    @contextmanager
    def as_current(self) -> Iterator[None]:
        """A call inside the live work, such as a model class's HTTP request, may share the span."""
        if self._own is None:
            yield
            return
        open_spans.reserve(self._own, False)
        try:
            with as_current(self._own):
                yield
        finally:
            open_spans.reserve(self._own)

    def mark(self) -> None:
        for span in self._spans if self._call.origin != "live" else ():
            if span.is_recording():
                span.set_attribute(names.ORIGIN, self._call.origin)
                if self._call.clock:
                    span.set_attribute(names.CLOCK, self._call.clock)

    def note(self, key: str, value: str) -> None:
        """Sets an attribute that only the exact call reveals on the call's spans."""
        for span in self._spans:
            if span.is_recording():
                span.set_attribute(key, value)

    def end(self, output: Callable[[], Any] | None) -> None:
        self.mark()
        if (answer := self._call.answer) is None or answer.error or (answer.status or 0) >= 300:
            open_spans.release(self._claimed)
        elif self._sdk_span and self._sdk_span.is_recording():
            self._add_content(self._sdk_span, answer)
        if self._own is None:
            return
        try:
            self._describe(self._own, answer, output)
        except Exception:  # the step then lacks its output, and cannot pass
            _log.debug("otelreplay: an answer of %s was not understood", self._call.name, exc_info=True)
        self._own.end()

    def before_sdk_span_ends(self, flush: Callable[[], None]) -> None:
        """Flushes first, since Anthropic's SDK ends an abandoned stream's span before closing it."""
        if span := self._sdk_span:

            def end(*args: Any, **kwargs: Any) -> None:
                vars(span).pop("end", None)
                flush()
                span.end(*args, **kwargs)

            vars(span)["end"] = end

    def _add_content(self, span: Span, answer: Answer) -> None:
        """Adds the messages that Anthropic's own span lacks.

        That span has no output for a plain stream, and no content at all if its client was created
        before the recording began. Anything that the SDK writes later replaces what is added here.
        """
        try:
            step, known = step_of(self._call), getattr(span, "attributes", ())
            read_answer(step, self._call.name, answer.body, answer.events)
            for key, value in attributes_for(step).items():
                if key.endswith(".messages") and key not in known:
                    span.set_attribute(key, value)
        except Exception:  # the step then lacks its output, and cannot pass
            _log.debug("otelreplay: an answer of %s was not understood", self._call.name, exc_info=True)

    def _describe(self, span: Span, answer: Answer | None, output: Callable[[], Any] | None) -> None:
        step = self._step
        if answer is None:
            set_error(span, "CancelledError", "")
        elif answer.error:
            set_error(span, answer.error["classes"][0].rpartition(":")[2], answer.error["value"])
        elif (answer.status or 0) >= 300:
            set_error(span, str(answer.status), to_text(answer.body))
        else:
            if output:
                step.output = "null" if (shown := output()) is None else shown
            else:
                read_answer(step, self._call.name, answer.body, answer.events)
            if answer.left:  # the agent stopped reading, which says nothing about how the answer ended
                step.finish = None
            step.input, step.tools, step.parameters = None, [], {}  # the span has them already
            span.set_attributes(attributes_for(step))
            if self.failure:
                set_error(span, self.failure, "")


def _is_anthropics(span: Any) -> bool:
    scope = span.instrumentation_scope
    return bool(scope and scope.name.startswith("com.anthropic")) and reported(span.attributes)[0] == "llm"


def _key(span: Span) -> str:
    context = span.get_span_context()
    return f"{context.trace_id:032x}{context.span_id:016x}"
