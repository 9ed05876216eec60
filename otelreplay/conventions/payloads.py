"""Reads whole requests and responses, as tracers that wrap a provider's client record them.

Ids, usage and timing are left out of the content. A request's other fields become parameters. A body of
unknown shape is kept whole, so that a change in it is detected.
"""

from typing import Any

from otelreplay.content.values import is_cut_json
from otelreplay.conventions import langchain_objects
from otelreplay.conventions.attributes import content, literal, setting, table, text
from otelreplay.conventions.messages import Message, conversation, definitions
from otelreplay.conventions.tokens import read_usage
from otelreplay.model.step import Step

CUT = "its content was cut; unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT, or use `otelreplay record`"

_PROMPTS = ("messages", "contents", "input", "prompt", "prompts")
_SYSTEMS = ("system", "instructions", "system_instruction", "systemInstruction")
_MODELS = ("model", "model_name", "model_id", "modelId")
_NOT_PARAMETERS = {
    # OpenInference takes the parameters of a Responses call from its response.
    *("id", "object", "created_at", "completed_at", "status", "usage", "billing", "tool_usage"),
    *_MODELS,
    *("stream", "stream_options", "streaming", "tools", "functions", "_type", "previous_response_id"),
    *("http_options", "extra_headers", "labels", "timeout", "api_key", "prompt_cache_key"),
}
_USAGES = ("usage_metadata", "usageMetadata", "usage", "token_usage", "tokenUsage")
# These keys are a response's metadata, not its content.
_RESPONSE_METADATA = {
    *("generation_info", "generationInfo", "finishReason"),
    *_USAGES,
    *(
        "id",
        "created",
        "created_at",
        "model",
        "model_version",
        "object",
        "system_fingerprint",
        "service_tier",
    ),
    *(
        "finish_reason",
        "stop_reason",
        "avg_logprobs",
        "logprobs",
        "index",
        "raw",
        "delta",
        "additional_kwargs",
    ),
}
_WRAPPER_KEYS = {
    *_USAGES,
    *(
        "object",
        "llm_output",
        "llmOutput",
        "generation_info",
        "generationInfo",
        "raw",
        "finish_reason",
        "finishReason",
        "stop_reason",
        "stopReason",
        "event.name",
    ),
}


def read_settings(step: Step, settings: dict[str, Any]) -> None:
    step.model = step.model or text(settings, *_MODELS)
    step.continues = step.continues or text(settings, "previous_response_id")
    step.tools = step.tools or definitions(setting(settings.get("tools") or settings.get("functions")))
    given = {k: setting(v) for k, v in settings.items() if v is not None and k not in _NOT_PARAMETERS}
    step.parameters = given | step.parameters


def drop_repeated_prompt(step: Step) -> None:
    """Removes the system prompt from the parameters, or one change to it would be reported twice."""
    if step.parameters and step.input and step.input[0]["role"] == "system":
        step.parameters = {key: value for key, value in step.parameters.items() if key not in _SYSTEMS}


def read_request(step: Step, body: Any) -> None:
    system = None
    if isinstance(body, dict) and body.keys() == {"args", "kwargs"} and not body["args"]:
        body = body["kwargs"]
    if isinstance(body, dict) and "role" not in body:
        key = next((key for key in _PROMPTS if body.get(key) is not None), None)
        if key is not None:
            rest = {name: value for name, value in body.items() if name != key}
            if isinstance(rest.get("config"), dict):
                rest |= rest.pop("config")
            system = next((rest[name] for name in _SYSTEMS if rest.get(name)), None)
            read_settings(step, rest)
            body = body[key]
    if body is None or body in ({}, []):
        return
    if is_cut_json(body):
        step.gaps["input"] = CUT
    items = _flat(body)
    # Langfuse's LangChain handler lists the tool definitions among the messages.
    tools = [item["content"] for item in items if _is_definition(item)]
    step.tools = step.tools or definitions(tools)
    if isinstance(system, dict) and "parts" in system:
        system = system["parts"]
    step.input = conversation(
        [langchain_objects.message(m) for m in items if not _is_definition(m)], "user", system
    )


def _flat(value: Any) -> list[Any]:
    """Flattens a batch, for which LangChain has one list of messages per prompt."""
    items = value if isinstance(value, list) else [value]
    is_batch = all(isinstance(item, list) and langchain_objects.message(item) is item for item in items)
    return [inner for item in items for inner in item] if is_batch else items


def _is_definition(item: Any) -> bool:
    if not isinstance(item, dict) or item.get("role") != "tool" or item.get("tool_call_id"):
        return False
    body = item.get("content")
    return isinstance(body, dict) and ("input_schema" in body or body.get("type") == "function")


def read_response(step: Step, body: Any) -> None:
    if body is None or body == {}:
        return
    if is_cut_json(body):
        step.gaps["output"] = CUT
    answers = _answers(body)
    step.output = _joined(
        conversation([langchain_objects.message(answer) for answer in answers], "assistant")
    )
    read_facts(step, body, *map(langchain_objects.message, answers))


def read_facts(step: Step, *bodies: Any) -> None:
    """Reads the id, the model and the usage from wherever a response has them."""
    for body in bodies:
        if isinstance(body, dict):
            inner = (table(body.get(key)) for key in ("llm_output", "llmOutput", "response_metadata", "raw"))
            for place in (*inner, body):
                if "additional_kwargs" not in place:  # LangChain's own id is not the provider's.
                    step.call_id = step.call_id or text(place, "id")
                step.response_model = step.response_model or text(
                    place, "model_name", "model", "model_version"
                )
                for key in _USAGES:
                    read_usage(step, table(place.get(key)))
    step.model = step.model or step.response_model


def _answers(body: Any) -> list[Any]:
    """Unwraps a response only if it clearly is a wrapper, since a structured answer may use the same keys."""
    if isinstance(body, list):
        return [answer for item in body for answer in _answers(item)]
    if not isinstance(body, dict) or "role" in body or langchain_objects.message(body) is not body:
        return [body]
    filled = {key: value for key, value in body.items() if value not in (None, {}, [])}
    if len(filled) > 1 and not body.keys() & _WRAPPER_KEYS:
        return [body]
    for key in ("generations", "choices", "candidates", "message", "messages", "output", "outputs"):
        if isinstance(filled.get(key), list | dict):
            return _answers(body[key])
    said = {key: value for key, value in filled.items() if key not in _RESPONSE_METADATA}
    if isinstance(said.get("content"), dict) and "parts" in said["content"]:
        return [said["content"]]
    if str(said.get("type")).startswith(("Generation", "ChatGeneration")):
        del said["type"]
    if len(said) == 1 and said.keys() <= {"text", "output", "completion"}:
        return _answers(*said.values())
    return [said]


def _joined(messages: list[Message]) -> list[Message]:
    """Merges an answer that came as several items, as in OpenAI's Responses API, into one message."""
    if len(messages) > 1 and all(message["role"] == "assistant" for message in messages):
        return [{"role": "assistant", "parts": [part for message in messages for part in message["parts"]]}]
    return messages


def arguments(value: Any) -> Any:
    """Extracts a tool's arguments from a Python `repr`, or from a decorator's `args` and `kwargs`."""
    value = literal(value)
    if isinstance(value, dict) and {"args", "kwargs"} <= value.keys() <= {
        "args",
        "kwargs",
        "sanitize_inputs_outputs",
    }:
        return {"args": value["args"], "kwargs": value["kwargs"]} if value["args"] else value["kwargs"]
    return value


def state(value: Any) -> Any:
    """Normalises the input or output of an agent or a workflow."""
    if isinstance(value, dict) and isinstance(value.get("new_message"), dict):  # the start of an ADK run
        rest = {k: v for k, v in value.items() if k not in ("user_id", "session_id", "invocation_id")}
        return rest | {"new_message": conversation(value["new_message"])}
    if isinstance(value, dict) and {"invocation_id", "author"} <= value.keys():  # an ADK event
        rest = {
            k: v for k, v in value.items() if k not in (*_RESPONSE_METADATA, "invocation_id", "timestamp")
        }
        return rest | ({"content": conversation(value["content"])} if value.get("content") else {})
    return None if value is None else content(langchain_objects.state(value))


def read_content(step: Step, asked: Any, answered: Any) -> None:
    """Sets the input and output of a step of any kind, unless they are already set."""
    if step.input is None and asked is not None:
        if step.kind == "llm":
            read_request(step, asked)
        else:
            step.input = state(arguments(asked) if step.kind == "tool" else asked)
    if step.output is not None or answered is None or step.kind == "embedding":
        return
    if step.kind == "llm":
        read_response(step, answered)
    elif step.kind == "tool":
        langchain_objects.read_tool_output(step, answered)
    else:
        step.output = state(answered)
