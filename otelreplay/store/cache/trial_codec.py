"""Packs trials as bytes. Every prompt repeats the history, so each message is stored once.

Trials also repeat system prompts and tool definitions, so the first trial is the zstd dictionary.
"""

from typing import Any

import msgspec
import xxhash
import zstandard

from otelreplay.model.step import Step, Trial, TrialInfo


class _Packed(msgspec.Struct, array_like=True):
    info: TrialInfo
    steps: list[Step]  # a model step's input is a list of indexes into `messages`
    messages: list[Any]


# The format is JSON, since content may hold integers that are too large for MessagePack.
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(_Packed).decode
_LEVEL = 3
_DICTIONARY_BYTES = 128 << 10


class TrialPacker:
    def __init__(self, dictionary: bytes = b"") -> None:
        self.dictionary = dictionary
        self._compressor = zstandard.ZstdCompressor(_LEVEL, _dictionary(dictionary) if dictionary else None)

    def __reduce__(self) -> tuple[Any, ...]:
        return TrialPacker, (self.dictionary,)

    def pack(self, trial: Trial) -> bytes:
        body = self._compressor.compress(text := _text_of(trial))
        if not self.dictionary:
            self.dictionary = text[-_DICTIONARY_BYTES:]
            self._compressor = zstandard.ZstdCompressor(_LEVEL, _dictionary(text))
        return xxhash.xxh3_64_digest(body) + body


class Unpacker:
    """Raises `ValueError` for damaged bytes."""

    def __init__(self, first: bytes) -> None:
        self._first = zstandard.decompress(_body(first))
        self._decompressor = zstandard.ZstdDecompressor(_dictionary(self._first))

    def unpack(self, data: bytes, is_first: bool) -> Trial:
        """The prompts of the returned trial share their message objects."""
        packed = _decode(self._first if is_first else self._decompressor.decompress(_body(data)))
        for step in (*packed.steps, *(step.exact for step in packed.steps if step.exact)):
            if _has_history(step):
                step.input = list(map(packed.messages.__getitem__, step.input))
        return Trial(packed.info, packed.steps)


def _dictionary(text: bytes) -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(text[-_DICTIONARY_BYTES:], zstandard.DICT_TYPE_RAWCONTENT)


def _body(data: bytes) -> bytes:
    if xxhash.xxh3_64_digest(body := data[8:]) != data[:8]:
        raise ValueError("the checksum is wrong")
    return body


def _has_history(step: Step) -> bool:
    return step.kind == "llm" and type(step.input) is list


def _text_of(trial: Trial) -> bytes:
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
