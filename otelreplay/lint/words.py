"""Names and descriptions as words, and their size in tokens."""

import json
import re

from otelreplay.model.lint import Tool

# Scripts that are written without spaces count a character at a time.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_HUMP = re.compile(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# Roughly where byte-pair tokenizers cut: common words stay whole, and JSON's punctuation goes in fours.
_TOKEN = re.compile(
    rf"[ _]?[A-Z]?[a-z]{{1,12}}|[ _]?[A-Z]{{1,4}}|\d{{1,3}}|[{_UNSPACED}]"
    rf"| ?[^\W\d_]{{1,3}}| ?[^\w\s]{{1,4}}|\s+|_+"
)


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def words(text: str) -> list[str]:
    """In lower case, with snake_case and camelCase taken apart."""
    return _WORD.findall(_HUMP.sub(" ", text).casefold())


def tokens(tool: Tool) -> int:
    """An estimate for what a model is sent: the name, the description and the schema, as compact JSON."""
    sent = {"name": tool.name, "description": tool.description, "parameters": tool.schema or {}}
    return len(_TOKEN.findall(json.dumps(sent, ensure_ascii=False, separators=(",", ":"))))
