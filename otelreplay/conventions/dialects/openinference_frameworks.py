"""What the OpenInference packages of CrewAI, DSPy, LlamaIndex and smolagents write in their own way."""

import re
from typing import Any

from otelreplay.model.span import Span
from otelreplay.model.step import Kind, Step

DSPY, LLAMA_INDEX, SMOLAGENTS = (
    f"openinference.instrumentation.{name}" for name in ("dspy", "llama_index", "smolagents")
)
_LLAMA_INDEX_MODEL = re.compile(r".+\.a?(stream_)?(chat|complete)")
_LLAMA_INDEX_TOOL = re.compile(r".+\.(a?call|__call__)")
_FINAL_EVENT = "FinalAnswerStep(output="


def is_no_step(span: Span) -> bool:
    """LlamaIndex reports building a request as a model call. The call itself has another span."""
    return span.scope.name == LLAMA_INDEX and span.name.endswith("._prepare_chat_with_tools")


def llama_index_kind(name: str) -> Kind | None:
    """A chat engine also has a `chat` method, but the model's own span is inside it."""
    if _LLAMA_INDEX_MODEL.fullmatch(name) and not name.partition(".")[0].endswith(("Engine", "Agent")):
        return "llm"
    return "tool" if _LLAMA_INDEX_TOOL.fullmatch(name) else None


def correct(step: Step) -> None:
    if step.producer == DSPY and step.kind == "tool":  # It names the span after the method.
        step.name = step.name.removesuffix(".__call__").removesuffix(".acall")
        if isinstance(step.input, dict) and step.input.keys() == {"kwargs"}:
            step.input = step.input["kwargs"]
    elif step.producer == LLAMA_INDEX and step.is_container:
        _drop_run_id(step.input)
    elif step.producer == SMOLAGENTS and step.is_container:
        step.output = _final_event(step.output)


def _drop_run_id(value: Any) -> None:
    """Each run of a workflow gets a random id, which is too short for the masks to recognise."""
    for key in ("tags", "instrument_tags"):
        value = value.get(key) if isinstance(value, dict) else None
    if isinstance(value, dict):
        value.pop("llamaindex.run_id", None)


def _final_event(output: Any) -> Any:
    """A streamed run's output is the repr of every event, with ids and times. Other steps hold the rest."""
    is_stream = isinstance(output, str) and "ActionStep(step_number=" in output
    at = output.rfind(f"){_FINAL_EVENT}") if is_stream else -1
    return output if at < 0 else output[at + 1 :]


def has_read(key: str, step: Step) -> bool:
    if key == "tool.current_usage_count":  # CrewAI counts the calls so far, and parallel calls race for it.
        return True
    is_final_event = isinstance(step.output, str) and step.output.startswith(_FINAL_EVENT)
    return key == "output.value" and step.producer == SMOLAGENTS and is_final_event
