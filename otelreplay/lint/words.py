"""Splits names and descriptions into words, and estimates a tool's size in tokens."""

import json
import re

from otelreplay.model.lint import Tool

# In scripts that are written without spaces, each character counts as a word.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# This approximates a byte-pair tokenizer: a common word is one token, and so are four punctuation marks.
_TOKEN = re.compile(
    rf"[ _]?[A-Z]?[a-z]{{1,12}}|[ _]?[A-Z]{{1,4}}|\d{{1,3}}|[{_UNSPACED}]"
    rf"| ?[^\W\d_]{{1,3}}| ?[^\w\s]{{1,4}}|\s+|_+"
)


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def words(text: str) -> list[str]:
    """Returns the words in lower case, splitting snake_case and camelCase."""
    return _WORD.findall(_CAMEL_CASE_BOUNDARY.sub(" ", text).casefold())


def tokens(tool: Tool) -> int:
    """Estimates the tokens of what a model is sent: the name, description and schema as compact JSON."""
    sent = {"name": tool.name, "description": tool.description, "parameters": tool.schema or {}}
    return len(_TOKEN.findall(json.dumps(sent, ensure_ascii=False, separators=(",", ":"))))
