"""Reads attribute values. Producers differ in the types that they use for the same attribute."""

import ast
import json
import math
import re
import warnings
from typing import Any

from otelreplay.content.values import parse, plain, to_text
from otelreplay.model.span import Attributes

_CONTENT = (dict, list, str)
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE]-[0-9]+)?")


def first(attributes: Attributes, *keys: str) -> Any:
    for key in keys:
        if (value := attributes.get(key)) is not None:
            return value
    return None


def text(attributes: Attributes, *keys: str) -> str | None:
    for key in keys:
        if key in attributes and (value := attributes[key]) not in (None, ""):
            return value if type(value) is str and value.isascii() else to_text(plain(value))
    return None


def count(attributes: Attributes, *keys: str) -> int | None:
    """Reads a token count, even if it is written as "1970" or 1970.0."""
    for key in keys:
        value = attributes.get(key)
        if value is None or isinstance(value, bool):
            continue
        if type(value) is int and 0 <= value < 2**53:
            return value
        try:
            number = float(value)
        except (TypeError, ValueError):
            continue
        if math.isfinite(number) and 0 <= number < 2**53:
            return int(number)
    return None


def structure(value: Any) -> Any:
    """Returns an attribute's JSON value, whether it holds JSON text or the structure itself."""
    return parse(value) if isinstance(value, str) else plain(value)


def table(value: Any) -> dict[str, Any]:
    parsed = structure(value)
    return parsed if isinstance(parsed, dict) else {}


def content(value: Any) -> Any:
    """Returns an object, an array or text.

    A number becomes text, because a model reads 120 and "120" alike.
    """
    value = parse(value)
    return value if isinstance(value, _CONTENT) else to_text(value)


def recorded(attributes: Attributes, *keys: str) -> Any:
    """Returns the content of the first key that is set, or `None` if none is."""
    value = first(attributes, *keys)
    return None if value is None else content(structure(value))


def setting(value: Any) -> Any:
    """Reads a parameter. Some backends store every value as text, so "0.2" becomes 0.2."""
    if isinstance(value, str) and (_NUMBER.fullmatch(value) or value in ("true", "false")):
        return json.loads(value)
    return structure(value)


def python_tree(source: str) -> ast.expr:
    """Parses a Python expression. It raises one of `NOT_PYTHON` for any other text."""
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source, mode="eval").body


NOT_PYTHON = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)


def literal(value: Any) -> Any:
    """Parses JSON text or the `repr` of a dict. Any other value is returned unchanged."""
    if not isinstance(value, str) or not value.startswith("{'"):
        return parse(value)
    try:
        return plain(json.loads(json.dumps(ast.literal_eval(python_tree(value)))))
    except NOT_PYTHON:
        return value


def under(attributes: Attributes, prefix: str) -> Attributes:
    return {key[len(prefix) :]: value for key, value in attributes.items() if key.startswith(prefix)}


def indexed(attributes: Attributes, prefix: str) -> list[Attributes]:
    """Undoes flattening: `prefix.0.a` and `prefix.1.a` become `[{"a": ...}, {"a": ...}]`."""
    items: dict[int, Attributes] = {}
    start = prefix + "."
    for key, value in attributes.items():
        if key.startswith(start):
            position, _, rest = key[len(start) :].partition(".")
            if position.isdecimal() and len(position) < 10:
                items.setdefault(int(position), {})[rest] = value
    return [items[position] for position in sorted(items)]
