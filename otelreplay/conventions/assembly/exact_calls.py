"""Adds the call that `record` intercepted to its step. The call often holds more than the span does."""

import re
from typing import Any

from msgspec.structs import replace

from otelreplay.content import typed
from otelreplay.content.values import parse, to_text
from otelreplay.conventions import bookkeeping, endings, extras, langchain_objects, names, stand_ins
from otelreplay.conventions.attributes import content
from otelreplay.conventions.messages import tool_result
from otelreplay.conventions.providers import wire, wire_answers
from otelreplay.conventions.tokens import fill_counts
from otelreplay.model.call import Answer, Call
from otelreplay.model.span import Span
from otelreplay.model.step import Extras, Step

CALL = "the exact call"  # the name of this source in `Step.extras`
_PENDING = (
    "the model was still at work in the background, and the recording has no request that fetched its "
    "answer; fetch it in the same case, or call the model without background=True"
)


def add_call(step: Step, span: Span, call: Call) -> None:
    step.is_new_kind = call.is_new_kind
    if step.kind == call.kind == "tool":
        _add_tool_call(step, span, call)
    elif step.kind == call.kind:
        step.exact = _model_call(step, call)
        fill_counts(step, step.exact)
        step.continues = step.continues or step.exact.continues
        step.thread_id = step.thread_id or step.exact.thread_id
        step.call_id = step.call_id or step.exact.call_id
        if _PENDING in step.exact.gaps.values():
            step.gaps = step.gaps | step.exact.gaps


def settle_background(steps: list[Step]) -> None:
    """A background response is known after all if another step of its trial fetched it."""
    for step in steps:
        if (exact := step.exact) is None or exact.gaps.get("output") != _PENDING or not exact.call_id:
            continue
        answered = (other.exact for other in steps if other.exact and other.exact.output)
        if any(wire.is_opaque(other.name) and exact.call_id in to_text(other.input) for other in answered):
            step.gaps = {facet: why for facet, why in step.gaps.items() if facet != "output"}
            exact.gaps = {}


def as_called(step: Step) -> Step:
    """Returns the step with the exact request and answer in place of those that its span shows."""
    if (exact := step.exact) is None:
        return step
    return replace(
        step,
        model=exact.model,
        response_model=exact.response_model or step.response_model,
        parameters=exact.parameters,
        tools=exact.tools,
        input=exact.input,
        output=exact.output,
        error=exact.error,
        finish=exact.finish,
        gaps=exact.gaps,
        partial=[],
        extras=step.extras | exact.extras,
        exact=None,
    )


def _model_call(step: Step, call: Call) -> Step:
    exact = wire.asked(call.name, call.request)
    exact.parameters = {key: value for key, value in exact.parameters.items() if _is_setting(key, value)}
    known = extras.known_in([exact.input, exact.tools, {"model": exact.model}])
    found: Extras = {}
    for key, value in call.request.items():
        if key not in exact.parameters and not bookkeeping.is_field(key):
            facet = "tools" if key == "tools" else "input"
            found.setdefault(facet, {}).update(extras.beyond(value, f"request.{key}", known))
    exact.extras = {CALL: found}
    if not _read_answer(exact, call, call.answer):
        exact.output, exact.error, exact.finish = step.output, step.error, step.finish
        exact.gaps = {facet: why for facet, why in step.gaps.items() if facet == "output"}
    elif step.finish is None:  # The SDK or the framework may have raised an error despite a good answer.
        exact.error = step.error or exact.error
    if step.producer != names.OWN_SCOPE:
        exact.extras[f"{step.producer} beside the call"] = extras.beside(step, exact)
    return exact


def _is_setting(key: str, value: Any) -> bool:
    """The app chooses a request's `metadata` and `labels`, so they are compared, unlike a tracer's."""
    return value is not None and (key in ("metadata", "labels") or not bookkeeping.is_field(key))


def _read_answer(exact: Step, call: Call, answer: Answer | None) -> bool:
    """Returns False if the span's answer should be used, as for an error or a partly read stream."""
    if answer is None or answer.status is None or answer.status >= 300 or answer.error or answer.left:
        return False
    try:
        body = wire_answers.whole_body(call.name, answer.body, answer.events)
        wire_answers.read_body(exact, call.name, body)
    # The shape is unknown, so the whole body is compared.
    except (AttributeError, TypeError, KeyError, ValueError):
        body = exact.output = answer.body if answer.events is None else answer.events
        exact.output = [{"role": "assistant", "parts": [{"type": "object", "content": body}]}]
    if exact.kind == "llm":
        exact.extras[CALL]["output"] = wire_answers.unread(exact, call.request, body)
        endings.read_finish(exact)
        if (
            isinstance(body, dict)
            and body.get("status") in ("queued", "in_progress")
            and answer.events is None
            and not wire.is_opaque(call.name)  # a poll's answer is whole, whatever it says
        ):
            exact.gaps = {"output": _PENDING}
    return True


def _add_tool_call(step: Step, span: Span, call: Call) -> None:
    found: Extras = {}
    answer = call.answer
    values = {"input": call.request}
    if answer is not None and answer.error is None and answer.chunks is None and not step.paused:
        values["output"] = typed.untyped(answer.value)
    for facet, value in values.items():
        value = langchain_objects.state(value)
        if getattr(step, facet) is None and step.error is None and step.end_ns is not None:
            setattr(step, facet, tool_result(value) if facet == "output" else content(value))
            step.gaps.pop(facet, None)
        found[facet] = _beyond_step(value, getattr(step, facet), call)
        reprs = typed.reprs_in(answer.value) if answer and facet == "output" else []
        _add_real_values(step, facet, parse(span.attributes.get(names.REAL + facet)), reprs)
    step.extras[CALL] = found


def _add_real_values(step: Step, facet: str, real: Any, reprs: list[str]) -> None:
    """`real` is the objects' data from `content.real_values`. The first release stored only their `reprs`."""
    for at, item in enumerate(real if isinstance(real, list) else reprs):
        if isinstance(item, dict):
            found = {path: leaf for path, _, leaf in extras.leaves(item)}
            step.extras[f"object {at} of the {facet}"] = {facet: found}
        elif stand_ins.hides_data(shown := str(item), is_argument=facet == "input"):
            step.gaps[facet] = stand_ins.ITERATOR if stand_ins.is_iterator(shown) else stand_ins.UNREADABLE
            step.partial = [*step.partial, facet]


def _beyond_step(value: Any, shown: Any, call: Call) -> dict[str, Any]:
    """Returns the fields that the span lacks. It may show a `repr`, so that text is searched too."""
    if value == shown:
        return {}
    known, printed = extras.known_in(shown), to_text(shown)
    found: dict[str, Any] = {}
    for path, key, leaf in extras.leaves(value):
        if leaf in call.handles or leaf == call.name or extras.is_known(key, leaf, known):
            continue
        if (inner := parse(leaf)) is not leaf:
            found |= {f"{path}.{rest}": item for rest, item in _beyond_step(inner, shown, call).items()}
        elif len(printed) > 100_000 or not _is_printed(key, leaf, printed):
            found[path or "value"] = leaf
    return found


def _is_printed(key: str, leaf: Any, printed: str) -> bool:
    pair = f"{key}={leaf!r}", f"'{key}': {leaf!r}"
    return any(
        re.search(re.escape(spelled) + r"(?![\w.])", printed) for spelled in pair if spelled in printed
    )
