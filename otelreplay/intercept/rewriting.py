"""Changes a live model request as it leaves, beneath the seam.

The call is kept as the agent made it, so that the same code can replay the branch, or fork it again.
"""

import functools
import json
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from weakref import WeakKeyDictionary

from otelreplay.content.masking.volatile import VOLATILE
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.conventions.providers import wire, wire_edits
from otelreplay.intercept.exchange import Exchange, enclosing
from otelreplay.model.rewrite import Rewrite
from otelreplay.model.step import Step

_waiting: WeakKeyDictionary[Exchange, bytes] = WeakKeyDictionary()


def arrange(exchange: Exchange, rewrites: list[Rewrite], redactor: Redactor) -> str | None:
    """Gives the reason if it cannot be done."""
    call = exchange.call
    asked = wire.asked(call.name, call.request)
    prompt, body = _steady(redactor.text(wire_edits.system_prompt(asked.input) or "")), call.request
    for rewrite in rewrites:
        sets = bool(rewrite.model or rewrite.parameters) and is_same_model(rewrite.of_model, asked.model)
        tells = rewrite.system is not None and (
            rewrite.of_system is None or _steady(rewrite.of_system) == prompt
        )
        if (sets or tells) and call.name not in wire_edits.APIS:
            return f"only OpenAI's and Anthropic's APIs can be, not {call.name}; change the agent's code"
        if sets:
            body = wire_edits.with_settings(body, rewrite.model, rewrite.parameters)
        if tells:
            body = wire_edits.with_system_prompt(call.name, body, rewrite.system or "")
    if body != call.request:
        _waiting[exchange] = json.dumps(body).encode()
    return None


def reaches(rewrite: Rewrite, step: Step) -> bool:
    """Whether it would change the request of a recorded step."""
    if (rewrite.model or rewrite.parameters) and is_same_model(rewrite.of_model, step.model):
        return True
    prompt = wire_edits.system_prompt(step.input) or ""
    return rewrite.system is not None and _steady(rewrite.of_system or "") == _steady(prompt)


def is_same_model(wanted: str | None, model: str | None) -> bool:
    """litellm puts the provider first."""
    return wanted is None or wanted.rpartition("/")[2] == (model or "").rpartition("/")[2]


def _steady(prompt: str) -> str:
    """A prompt may hold the time or a fresh id."""
    return "".join(VOLATILE.sub("", prompt).split())


def was_passed_over(exchange: Exchange) -> bool:
    return _waiting.pop(exchange, None) is not None


@functools.cache
def install() -> None:
    for name in ("httpx", "httpx2"):
        if find_spec(name):
            _patch(import_module(name))


def _patch(module: Any) -> None:
    usual, usual_async = module.HTTPTransport.handle_request, module.AsyncHTTPTransport.handle_async_request

    def changed(request: Any) -> Any:
        exchange = enclosing.get()
        if exchange is None or not wire.may_be_model_call(request.method, request.url.path):
            return request
        if (body := _waiting.pop(exchange, None)) is None:
            return request
        headers = [(name, value) for name, value in request.headers.raw if name.lower() != b"content-length"]
        return module.Request(
            "POST", request.url, headers=headers, content=body, extensions=request.extensions
        )

    def handle_request(transport: Any, request: Any) -> Any:
        return usual(transport, changed(request))

    async def handle_async_request(transport: Any, request: Any) -> Any:
        return await usual_async(transport, changed(request))

    module.HTTPTransport.handle_request = handle_request
    module.AsyncHTTPTransport.handle_async_request = handle_async_request
