"""Names a trial's case after its input, if the user gave it no name."""

import re
from typing import Any

from otelreplay.content.canonical import is_messages
from otelreplay.content.masking.temporary import lasting_name
from otelreplay.content.masking.volatile import find_volatile, ids_in, may_be_volatile
from otelreplay.content.values import digest, to_text
from otelreplay.conventions.dialects.openinference_frameworks import LLAMA_INDEX
from otelreplay.conventions.messages import texts
from otelreplay.model.step import Step

_LONGEST_NAME = 80
_OPTIONS = ("system", "stream", "reset", "max_steps", "return_full_result")  # options, not the task itself
# Frameworks generate these ids for each run. Any other id, such as an order's, is part of the task.
_RUN_ID = re.compile(
    r"(?i)(?:agent|crew|flow|run|session|thread|conversation|trace|request|correlation|invocation|execution)"
    r"s?[_.-]?(?:uu)?id"
)


def case_input(steps: list[Step], named: bool) -> list[str]:
    """Returns the outermost step's user input.

    If several steps start in parallel, their inputs are sorted.
    """
    known = [step for step in steps if step.input is not None]
    if any(step.kind == "llm" for step in known):
        known = [step for step in known if not _describes_agent(step)]
    if not known:
        return []
    first_end = min(step.until_ns for step in known)
    firsts = [step for step in known if step.start_ns < first_end or step.start_ns == known[0].start_ns]
    parents = {step.key: step.parent_key for step in steps}
    covered: set[str | None] = {step.key for step in firsts}
    for step in steps:
        if parents[step.key] in covered:
            covered.add(step.key)
    outermost = [step for step in firsts if step.parent_key not in covered]
    if named:  # The agent chose the arguments of a nested tool, so they are not the case's input.
        outermost = [step for step in outermost if step.kind != "tool" or step.parent_key is None]
    inputs = {tuple(_user_input(_task_of(step))) for step in outermost}
    return [text for said in sorted(inputs) for text in said]


def _describes_agent(step: Step) -> bool:
    """CrewAI's agent step holds only the agent's role and tools, and LlamaIndex's workflow steps their state.

    The task is in the model's prompt.
    """
    value = step.input
    if step.is_container and step.producer == LLAMA_INDEX and isinstance(value, dict):
        return "init_state" in value or "ev" in value
    if (
        step.kind != "agent"
        or not isinstance(value, dict)
        or not value.keys() <= {"agent", "context", "tools"}
    ):
        return False
    return isinstance(value.get("agent"), dict) and "role" in value["agent"]


def _task_of(step: Step) -> Any:
    """Returns the input without the run's generated ids, unless they are all that it holds."""
    if step.kind == "tool" or not isinstance(step.input, dict):
        return step.input
    task = _without_run_ids(step.input, "")
    return task if any(task.values()) else step.input


def _without_run_ids(value: Any, above: str) -> Any:
    if isinstance(value, list) and not is_messages(value):
        return [_without_run_ids(item, above) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: _without_run_ids(item, key) for key, item in value.items() if not _is_run_id(above, key, item)
    }


def _is_run_id(above: str, key: str, value: Any) -> bool:
    is_named = _RUN_ID.fullmatch(key) or _RUN_ID.fullmatch(f"{above}.{key}")
    return bool(is_named) and isinstance(value, str) and " " not in value and any(ids_in(value))


def _user_input(value: Any) -> list[str]:
    if is_messages(value):
        return texts(value, "user") or texts(value, "system")
    if not isinstance(value, dict):
        return [to_text(value)]
    said = [text for item in value.values() if is_messages(item) for text in texts(item, "user")]
    if said:
        return said
    filled = [item for key, item in value.items() if item not in (None, "", [], {}) and key not in _OPTIONS]
    return filled if len(filled) == 1 and isinstance(filled[0], str) else [to_text(value)]


def case_name(said: list[str], fallback: str) -> str:
    """Returns a readable name that differs for different inputs."""
    if not said:
        return fallback
    said = [_stable(text) for text in said]
    last = " ".join(said[-1].split())
    if len(said) == 1 and 0 < len(last) <= _LONGEST_NAME:
        return last
    return f"{last[: _LONGEST_NAME - 10].rstrip()} #{digest(said).hex()[:8]}"


def _stable(text: str) -> str:
    """Replaces temporary paths and memory addresses, which would give each run a new name."""
    pieces: list[str] = []
    at = 0
    for start, end, kind in find_volatile(text) if may_be_volatile(text) else ():
        if kind in ("temporary", "address"):
            pieces += text[at:start], f"<{lasting_name(text[start:end])}>" if kind == "temporary" else ""
            at = end
    return "".join(pieces) + text[at:]
