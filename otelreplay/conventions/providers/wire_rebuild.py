"""Builds the response that a provider would have sent for a step, whole or as a stream."""

from otelreplay.conventions.providers.base import Json
from otelreplay.conventions.providers.rebuilding import made_up_id, text_and_calls
from otelreplay.conventions.providers.registry import FORMATS
from otelreplay.model.step import Step

_REBUILDERS = {each.name: each.rebuilder for each in FORMATS if each.rebuilder}
APIS = tuple(_REBUILDERS)  # the APIs whose responses can be rebuilt

said = text_and_calls


def rebuilt_body(step: Step, api: str) -> Json:
    head = {"id": step.call_id or made_up_id(step, "msg"), "model": step.response_model or step.model or ""}
    return head | _REBUILDERS[api].body(step)


def rebuilt_events(body: Json, api: str) -> list[Json]:
    return _REBUILDERS[api].events(body)
