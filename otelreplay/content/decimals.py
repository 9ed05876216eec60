"""JSON numbers with more digits than a float holds, such as an amount of 1.000000000000000001.

Such a number is held as its digits and a mark. That is plain text, so every hash, cache and walk over
content takes it; `Decimal` or a subclass of float would be lost or refused in some of them. The mark
tells it from a JSON string, so that it is written as a number again.
"""

import re
from decimal import Decimal, InvalidOperation
from typing import Any

import msgspec

_MARK = "\u205f"  # a rare kind of space, which `float` and `Decimal` pass over
_DIGITS = r"-?[0-9]+(?:\.[0-9]+)?(?:E[-+][0-9]+)?"
_LONG = re.compile(_DIGITS + _MARK)
_QUOTED = re.compile(rf'(?<!\\)"({_DIGITS}){_MARK}"(?!:)')
_SURE_LENGTH = 16  # with its point, that is the 15 digits that a float always keeps
_shortest = msgspec.json.Encoder().encode  # as `repr`, and several times as fast


def read_decimal(literal: str) -> float | str:
    """A JSON number that has a fraction or an exponent: a float, unless that would lose digits."""
    number = float(literal)
    if _shortest(number) == literal.encode():
        return number
    if len(literal) <= _SURE_LENGTH and 1e-300 < abs(number) < 1e300:
        return number
    try:
        exact = Decimal(literal)
    except InvalidOperation:  # an exponent of twenty digits
        return literal
    # C and its kin print a float with 17 digits, so their 0.10000000000000001 is 0.1.
    if exact in (Decimal(repr(number)), Decimal(f"{number:.17g}")):
        return number
    sign, digits, exponent = exact.as_tuple()
    kept = len("".join(map(str, digits)).rstrip("0"))
    return f"{Decimal((sign, digits[:kept], int(exponent) + len(digits) - kept))}{_MARK}"


def is_long_decimal(value: Any) -> bool:
    return isinstance(value, str) and value.endswith(_MARK) and bool(_LONG.fullmatch(value))


def as_numbers(json_text: str) -> str:
    """JSON text with its long decimals as numbers."""
    return _QUOTED.sub(r"\1", json_text) if _MARK in json_text else json_text


def as_floats(value: Any) -> Any:
    """The value with each long decimal rounded, for code that needs real numbers."""
    if isinstance(value, dict):
        return {key: as_floats(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_floats(item) for item in value]
    return float(value) if is_long_decimal(value) else value
