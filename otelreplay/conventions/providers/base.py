"""The interface of a provider's wire format, with defaults that suit most HTTP APIs."""

import re
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from otelreplay.conventions.attributes import table
from otelreplay.conventions.tokens import read_usage
from otelreplay.model.step import Step

Json = dict[str, Any]

CONTENT_KEYS = ("messages", "input", "contents", "prompt", "content", "requests")
# The `framing` of an event that is not a server-sent event: one of an AWS event stream, or a line of JSON.
AWS_FRAMING, LINE_FRAMING = "aws", "line"
# The first pattern that matches decides. Bedrock's model may be an ARN, and a tuned model is an endpoint.
_MODEL_IN_PATH = (
    re.compile(r"/(?:models|deployments)/([^/:]+)"),
    re.compile(r"/model/(.+)/(?:converse|invoke|count-tokens)[\w-]*/?$"),
    re.compile(r"/((?:endpoints|tunedModels)/[^/:]+):"),
)


def model_in_path(path: str, body: Json) -> Json:
    """Adds the model that the URL's path names, unless the body names one."""
    named = next(filter(None, (pattern.search(path) for pattern in _MODEL_IN_PATH)), None)
    return {"model": named[1], **body} if named else body


def listed_tools(body: Json) -> list[Json]:
    listed = body["tools"] if isinstance(body.get("tools"), list) else []
    return [
        declared if isinstance(declared, dict) else {"name": str(declared)}
        for tool in (tool if isinstance(tool, dict) else {"name": str(tool)} for tool in listed)
        for declared in tool.get("functionDeclarations") or tool.get("function_declarations") or [tool]
    ]


def read_facts(step: Step, body: Json) -> None:
    """Reads a response's id, model and usage. It accepts several spellings, because gateways mix them."""
    step.call_id = body.get("id") or body.get("responseId")
    step.response_model = body.get("model") or body.get("modelVersion")
    read_usage(step, table(body.get("usage") or body.get("usageMetadata")))


class Rebuilder(Struct, frozen=True):
    """Builds the response that a provider would have sent for a step that comes from a trace."""

    body: Callable[[Step], Json]  # The caller adds `id` and `model`.
    events: Callable[[Json], list[Json]]  # Splits a whole body into server-sent events.


class WireFormat(Struct, kw_only=True, frozen=True):
    """One HTTP API of a provider. A module declares these as `FORMATS`, and `registry.FORMATS` lists them."""

    # Recordings store this as `Call.name`. The name of an embedding API ends in `.embeddings`.
    name: str
    # The value of `gen_ai.provider.name`.
    provider: str
    # A regular expression for the end of each URL path, and a key that a request to it must have, if any.
    endpoints: dict[str, str]
    # Tells whether a body is meant for a model. An app's own API may have the same path and key.
    names_model: Callable[[Json], bool] = lambda body: "model" in body

    # Returns the request's body with what the path says, such as the model.
    with_path: Callable[[str, Json], Json] = model_in_path
    # The first of these keys that a request has holds its messages, or its system prompt.
    content_keys: tuple[str, ...] = CONTENT_KEYS
    system_keys: tuple[str, ...] = ("system", "instructions", "systemInstruction", "system_instruction")
    # Every other key of a request is a parameter, except these.
    not_parameters: tuple[str, ...] = ("model", "tools", "stream", "stream_options")
    # Converts the messages and the system prompt to a shape that `messages.conversation` reads.
    request_messages: Callable[[Any, Any], tuple[Any, Any]] = lambda content, system: (content, system)
    tools: Callable[[Json], list[Json]] = listed_tools
    # Removes from the parameters what `tools` has read, where the two share a key.
    parameters: Callable[[Json], Json] = lambda given: given

    # Returns a response's messages, in a shape that `messages.conversation` reads.
    response_messages: Callable[[Json], list[Any]]
    read_facts: Callable[[Step, Json], None] = read_facts
    # A response's keys that only hold times or usage, besides those that every provider uses.
    answer_bookkeeping: tuple[str, ...] = ()
    # Joins the data of a stream's events into the body that the response would have had unstreamed.
    join_stream: Callable[[list[Any]], Json]
    # Returns whether an event's data ends a stream. It is also given the events of other formats.
    is_last_event: Callable[[Any], bool]

    # Without this, the API replays from recorded calls but not from a trace alone.
    rebuilder: Rebuilder | None = None
    # Returns the request with another system prompt. Without this, a fork cannot change a request.
    with_system_prompt: Callable[[Json, str], Json] | None = None
