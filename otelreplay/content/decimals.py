"""Preserves JSON numbers that have more digits than a float holds, such as 1.000000000000000001.

Such a number is kept as a string of its digits with a marker character. Every hash, cache and traversal
accepts a string, whereas some would lose or refuse a `Decimal` or a subclass of float. The marker
distinguishes it from a JSON string, so that it can be written back as a number.
"""

import re
from decimal import Decimal, InvalidOperation
from typing import Any

import msgspec

_MARK = "\u205f"  # a rare space character, which `float` and `Decimal` ignore
_DIGITS = r"-?[0-9]+(?:\.[0-9]+)?(?:E[-+][0-9]+)?"
_LONG = re.compile(_DIGITS + _MARK)
_QUOTED = re.compile(rf'(?<!\\)"({_DIGITS}){_MARK}"(?!:)')
_SURE_LENGTH = 16  # A float always keeps 15 digits, and the decimal point is one more character.
_shortest = msgspec.json.Encoder().encode  # gives the same digits as `repr`, several times faster


def read_decimal(literal: str) -> float | str:
    """Parses a JSON number with a fraction or an exponent.

    The result is a float unless that would lose digits.
    """
    number = float(literal)
    if _shortest(number) == literal.encode():
        return number
    if len(literal) <= _SURE_LENGTH and 1e-300 < abs(number) < 1e300:
        return number
    try:
        exact = Decimal(literal)
    except InvalidOperation:  # The exponent is too large even for `Decimal`.
        return literal
    # C and similar languages print a float with 17 digits, so their 0.10000000000000001 means 0.1.
    if exact in (Decimal(repr(number)), Decimal(f"{number:.17g}")):
        return number
    sign, digits, exponent = exact.as_tuple()
    kept = len("".join(map(str, digits)).rstrip("0"))
    return f"{Decimal((sign, digits[:kept], int(exponent) + len(digits) - kept))}{_MARK}"


def is_long_decimal(value: Any) -> bool:
    return isinstance(value, str) and value.endswith(_MARK) and bool(_LONG.fullmatch(value))


def as_numbers(json_text: str) -> str:
    """Removes the quotes and the marker from each long decimal in JSON text."""
    return _QUOTED.sub(r"\1", json_text) if _MARK in json_text else json_text


def as_floats(value: Any) -> Any:
    """Rounds each long decimal in a value to a float, for code that needs real numbers."""
    if isinstance(value, dict):
        return {key: as_floats(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_floats(item) for item in value]
    return float(value) if is_long_decimal(value) else value
