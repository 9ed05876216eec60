"""Reads how a step ended: with a truncated, filtered or refused answer, or with a pause."""

import re
from collections.abc import Iterator

from otelreplay.content.values import to_text
from otelreplay.conventions import hosted_tools
from otelreplay.conventions.bookkeeping import plain_key
from otelreplay.model.step import Step

_REASON_KEYS = ("finishreason", "finishreasons", "stopreason", "donereason")
_ORDINARY = re.compile(
    "(?:stop|endturn|stopsequence|toolcalls?|tooluse|functioncall|completed?|eos|eostoken|none|null)+"
)
_FAILURES = {
    "was cut off": "length|maxtokens|maxoutputtokens|contextwindow|modellength|incomplete|unfinished",
    "was filtered or blocked": "filter|safety|block|prohibited|recitation|spii|guardrail|language",
    "was refused": "refus",
    "failed": "error|fail|cancel|malformed|unexpectedtoolcall|timeout|abort",
}
_BAD_STATUSES = ("failed", "incomplete", "cancelled")
# Frameworks raise these exceptions to pause an agent, so they are not errors.
_PAUSES = ("GraphInterrupt", "NodeInterrupt", "GraphBubbleUp", "CallDeferred", "ApprovalRequired")
_CONTROL = re.compile(rf"(?:[\w.]+\.)?({'|'.join(_PAUSES)}|ParentCommand)\b:? ?")


def read_finish(step: Step) -> None:
    """Sets `step.finish` from the step's extras, which hold the reason wherever the producer wrote it."""
    reasons = sorted(set(_reasons(step)))
    failures = [(reason, said) for reason in reasons if (said := _failure(reason))]
    if failures:
        step.finish = failures[0][0]
        step.error = step.error or f"the answer {failures[0][1]} ({step.finish})"
    elif reasons:  # An unknown reason is not an error, but a change in it still fails the comparison.
        step.finish = reasons[0]


def _failure(reason: str) -> str | None:
    return next((said for said, words in _FAILURES.items() if re.search(words, _word(reason))), None)


def _word(reason: str) -> str:
    return plain_key(reason.rpartition(".")[2]).replace("-", "")  # An enum is printed with its class name.


def _reasons(step: Step) -> Iterator[str]:
    for extras in step.extras.values():
        for path, value in extras.get("output", {}).items():
            keys = [plain_key(key) for key in path.split(".") if not key.isdecimal()]
            if keys[-1] in _REASON_KEYS and isinstance(value, str):
                yield from () if _ORDINARY.fullmatch(_word(value)) else [value]
            elif keys[-1] == "blockreason":
                yield f"blocked: {value}"
            elif keys[-1] == "refusal":
                yield "refusal"
            elif keys[-1] == "status" and value in _BAD_STATUSES:
                yield value
            elif keys[:2] == ["response", "error"]:
                yield "error"
    if isinstance(step.output, list) and step.kind == "llm":
        for part in (part for message in step.output for part in message["parts"]):
            if part["type"] == "refusal":
                yield "refusal"
            elif part["type"] == hosted_tools.RESPONSE and hosted_tools.has_failed(part):
                yield "hosted_tool_error"


def read_control_flow(step: Step) -> None:
    """Turns a pause or handoff exception into output, such as the question that is put to a person."""
    if step.error is None or not (found := _CONTROL.match(step.error)):
        return
    step.paused = found[1] in _PAUSES
    if step.output is None:
        step.output = {"paused" if step.paused else "handoff": to_text(step.error[found.end() :])}
    step.error = None
