"""Packs a trial as bytes. Every prompt repeats the history, so each message is stored once."""

from typing import Any

import msgspec

from otelreplay.model.step import Step, Trial, TrialInfo


class _Packed(msgspec.Struct, array_like=True):
    info: TrialInfo
    steps: list[Step]  # a model step's input is a list of indexes into `messages`
    messages: list[Any]


# The format is JSON, since content may hold integers that are too large for MessagePack.
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(_Packed).decode


def unpack(text: bytes) -> Trial:
    """The prompts of the returned trial share their message objects."""
    packed = _decode(text)
    for step in (*packed.steps, *(step.exact for step in packed.steps if step.exact)):
        if _has_history(step):
            step.input = list(map(packed.messages.__getitem__, step.input))
    return Trial(packed.info, packed.steps)


def _has_history(step: Step) -> bool:
    return step.kind == "llm" and type(step.input) is list


def pack(trial: Trial) -> bytes:
    messages: list[Any] = []
    by_identity: dict[int, int] = {}
    by_content: dict[bytes, int] = {}

    def number(message: Any) -> int:
        encoded = _encode(message)
        if (found := by_content.setdefault(encoded, len(messages))) == len(messages):
            messages.append(msgspec.Raw(encoded))
        by_identity[id(message)] = found
        return found

    def numbered(step: Step) -> Step:
        if step.exact:
            step = msgspec.structs.replace(step, exact=numbered(step.exact))
        if not _has_history(step):
            return step
        numbers = list(map(by_identity.get, map(id, step.input)))
        for at in range(numbers.index(None), len(numbers)) if None in numbers else ():
            if numbers[at] is None:
                numbers[at] = number(step.input[at])
        return msgspec.structs.replace(step, input=numbers)

    steps = list(map(numbered, trial.steps))
    return _encode(_Packed(trial.info, steps, messages))
