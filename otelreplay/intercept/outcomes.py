"""Describes a finished call as a step, with its output or error, its tokens and its cost."""

import logging
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from otelreplay.content import typed
from otelreplay.content.values import to_text
from otelreplay.conventions.assembly.prices import cost_of
from otelreplay.conventions.providers import wire
from otelreplay.conventions.providers.wire_answers import read_answer
from otelreplay.conventions.tokens import read_usage
from otelreplay.intercept.exchange import Exchange
from otelreplay.model.call import Answer, Call
from otelreplay.model.step import Step
from otelreplay.playback.steps import step_of

_log = logging.getLogger("otelreplay")
# Frameworks raise these to pause or redirect an agent.
_CONTROL = (":GraphBubbleUp", ":CallDeferred", ":ApprovalRequired")


def request_of(call: Call) -> Step:
    step = step_of(call)
    step.start_ns = call.start_ns
    if call.kind != "tool":
        step.name = step.model or step.name
        step.provider = None if call.name == wire.LANGCHAIN else wire.provider_of(call.name)
    return step


def outcome_of(exchange: Exchange) -> Step:
    """The token counts are `None` if the answer has none."""
    call, answer = exchange.call, exchange.call.answer
    step = request_of(call)
    step.end_ns, step.origin = call.end_ns, call.origin
    if answer is None:
        step.error = "CancelledError"
        return step
    if (answer.status or 0) >= 300:
        step.error = f"{answer.status}: {to_text(answer.body)}"
        return step
    try:
        _read(step, exchange, answer)
    except Exception:
        _log.debug("otelreplay: an answer of %s was not understood", step.name, exc_info=True)
    if answer.error:
        step.error = f"{answer.error['classes'][0].rpartition(':')[2]}: {answer.error['value']}"
    elif exchange.report.failure:
        step.error = f"{exchange.report.failure}: {to_text(step.output)}"
    step.cost_usd = cost_of(step)
    return step


def is_interruption(answer: Answer | None) -> bool:
    """The call was cancelled or paused, so it neither failed nor succeeded."""
    return answer is None or any(name.endswith(_CONTROL) for name in (answer.error or {}).get("classes", ()))


def _read(step: Step, exchange: Exchange, answer: Answer) -> None:
    if answer.status is not None:
        read_answer(step, exchange.call.name, answer.body, answer.events)
        return
    if step.kind != "tool":  # a LangChain model; a stream's counts add up
        for usage in _found(typed.untyped(answer.chunks or answer.value), "usage_metadata"):
            piece = replace(step, input_tokens=None, output_tokens=None)
            read_usage(piece, usage)
            step.input_tokens = (step.input_tokens or 0) + (piece.input_tokens or 0)
            step.output_tokens = (step.output_tokens or 0) + (piece.output_tokens or 0)
            step.cache_read_tokens = piece.cache_read_tokens or step.cache_read_tokens
            step.cache_write_tokens = piece.cache_write_tokens or step.cache_write_tokens
            step.cache_write_1h_tokens = piece.cache_write_1h_tokens or step.cache_write_1h_tokens
    if exchange.output:
        step.output = exchange.output()


def _found(value: Any, key: str) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict) and isinstance(value.get(key), dict):
        yield value[key]
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _found(item, key)
