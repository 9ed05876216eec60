"""Finds the numbers in a text, however they are written, and reports those that are in no source."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import ROUND_HALF_EVEN, ROUND_HALF_UP, Decimal
from typing import Any, NamedTuple

from otelreplay.checks.numbers import units
from otelreplay.checks.numbers.signs import signs_of
from otelreplay.checks.numbers.units import Context
from otelreplay.content.values import parse

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: at for at, word in enumerate(_SMALL.split())}
_WORDS |= {word: 20 + 10 * at for at, word in enumerate(_TENS.split())}
_WORD = "|".join(_WORDS)
_BIG = "hundred|thousand|million|billion"
_SPACES = " \u00a0\u202f'\u2019_"
_NUMBER = re.compile(
    rf"(?:(?P<digits>\d{{1,3}}(?:[{_SPACES}]\d{{3}}(?!\d))+(?:[.,]\d+)?|\d+(?:[.,]\d+)*|(?<![\w.])\.\d+)"
    r"(?P<power>e[-+]?\d{1,2}\b)?"
    r"(?:(?P<short>k|m|b)\b(?![/²³])"
    r"|[\s-]?(?P<long>(?:thousand|million|billion|trillion)s?|bn|mn|mln|(?<= )(?-i:[Mk])(?![/-]))\b)?"
    rf"|\b(?P<words>(?:{_WORD})(?:(?:[ -](?:{_BIG}))+(?:(?: and)? (?:{_WORD}))?|(?<=ty)[ -](?:{_WORD}))*)\b)",
    re.IGNORECASE,
)
# The digits inside an id would match almost any small number, so an id is matched only as a whole.
_ID = re.compile(r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b(?=\d*[a-f])[0-9a-f]{16,}\b", re.I)
_LIST_MARK = re.compile(r"^[ \t]*(\d{1,2})[.)](?=\s)", re.MULTILINE)
_HOUR = re.compile(r"(?<![\d:])(1[3-9]|2[0-3]):\d\d")
_MOST_DIGITS = 26  # within Decimal's precision; a longer number is never rounded
_DEEPEST = 100  # JSON text nested deeper than this is not parsed
_SEPARATOR = re.compile(
    r"\s?[-\u2013\u2014/]\s?|,? (?:to|and|or) |, "
)  # between the numbers of a range or a list
_SPACED_SCALE = re.compile(r" ([KBm])\b")  # after a price, these letters are scales, not units


class Amount(NamedTuple):
    """One way to read a number. It has several units where its spelling is ambiguous, as "$" is."""

    size: Decimal
    units: frozenset[str]


@dataclass
class Number:
    text: str
    amounts: list[Amount]  # the likeliest first: "1,250" is 1250 or 1.25
    parts: list[Decimal]  # "3,4,5" and "120 130" may be several numbers
    signs: frozenset[int]
    is_rough: bool  # written with decimals or a scale, so it may have been rounded


class _Occurrence(NamedTuple):
    """The signs, units and context with which a number appears in a source."""

    signs: frozenset[int]
    units: frozenset[str]
    context: Context


_Sources = dict[Decimal, set[_Occurrence]]


def numbers_in(text: str) -> list[Number]:
    """This reads backwards, since in "5 to 10%" the first number takes its unit and scale from the second."""
    numbers: list[Number] = []
    next_start, shared = 0, (0, units.NONE)
    for found in reversed(list(_NUMBER.finditer(text))):
        start, end, unit = units.around(text, *found.span())
        power = _power(found, is_money=start < found.start())
        number = _number(found, start, end, power, unit)
        if not (numbers and end == found.end() and not power and _SEPARATOR.fullmatch(text, end, next_start)):
            shared = power, unit
        elif any(shared):
            number.amounts += [Amount(it.size.scaleb(shared[0]), unit or shared[1]) for it in number.amounts]
        if unit == units.PERCENT or not _is_figure_of_speech(found):
            numbers.append(number)
        next_start = start
    return numbers[::-1]


def _is_figure_of_speech(found: re.Match[str]) -> bool:
    """The word "one" is mostly a pronoun, and "below zero" is a sign."""
    word = found[0].lower()
    return word == "one" or (word == "zero" and found.string.endswith("below ", 0, found.start()))


def _power(found: re.Match[str], is_money: bool) -> int:
    spaced = _SPACED_SCALE.match(found.string, found.end()) if is_money else None
    scale = found["short"] or found["long"] or (spaced[1] if spaced else "")
    return units.SCALES.get(scale.lower().removesuffix("s"), 0)


def _number(found: re.Match[str], start: int, end: int, power: int, unit: frozenset[str]) -> Number:
    digits = found["digits"] or ""
    sizes = list(_readings(digits)) if digits else [_spoken(found["words"])]
    if found["power"]:
        sizes = [size.scaleb(int(found["power"][1:])) for size in sizes]
    amounts = [Amount(size.scaleb(power) if power else size, unit) for size in sizes]
    if not unit and (plain := units.NOT_A_SCALE.get(found["short"])):
        amounts += [Amount(size, plain) for size in sizes]
    is_list = " " in digits or not sizes
    pieces = re.split(r"[ ,]" if digits.count(".") < 2 else r"[ ,.]", digits) if is_list else []
    parts = [size for piece in pieces for size in _readings(piece)]
    start, signs = signs_of(found.string, start, found.start(), end)
    return Number(
        found.string[start:end], amounts, parts, signs, bool(power) or "." in digits or "," in digits
    )


def _readings(digits: str) -> Iterator[Decimal]:
    digits = re.sub(f"[{_SPACES}]", "", digits)
    for group, point in ((",", "."), (".", ",")):
        whole = rf"\d*|[1-9]\d{{0,2}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}}"
        if digits and re.fullmatch(rf"(?:{whole})(?:[{point}]\d+)?", digits):
            yield Decimal(digits.replace(group, "").replace(point, "."))


def _spoken(words: str) -> Decimal:
    total = group = 0
    for word in re.findall(r"[a-z]+", words.lower()):
        if word == "hundred":
            group *= 100
        elif word in units.SCALES:
            total, group = total + group * 10 ** units.SCALES[word], 0
        else:
            group += _WORDS.get(word, 0)
    return Decimal(total + group)


def _leaves(value: Any, context: Context, depth: int = 0) -> Iterator[tuple[Any, Context]]:
    """Yields each key and scalar, with what the fields around it say about its unit."""
    value = parse(value) if depth < _DEEPEST else value
    if isinstance(value, dict):
        context = context.among(value)
        for key, item in value.items():
            yield key, Context()
            yield from _leaves(item, context.under(str(key)), depth + 1)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, context, depth + 1)
    elif value is not None and not isinstance(value, bool):
        yield value, context


def unsourced(answer: str, sources: Iterable[Any], allowed: Iterable[Any] = ()) -> list[str]:
    """Returns the answer's numbers, as written, that appear in no source with the same sign and unit."""
    held: _Sources = defaultdict(set)
    ids: set[str] = set()
    leaves = [*_leaves(list(sources), Context()), *_leaves(list(allowed), Context(is_share=True))]
    for leaf, context in leaves:
        if isinstance(leaf, str):
            ids.update(found.lower() for found in _ID.findall(leaf))
            numbers, context = _numbers_of_source(leaf), context.within(leaf)
        else:
            size, sign = Decimal(str(leaf)).copy_abs(), -1 if leaf < 0 else 1
            numbers = [Number("", [Amount(size, units.NONE)], [], frozenset([sign]), is_rough=False)]
        for number in numbers:
            for size, unit in _supported_amounts(number, context):
                held[size].add(_Occurrence(number.signs, unit, context))
    missing = [found for found in _ID.findall(answer) if found.lower() not in ids]
    prose = _without_list_marks(_ID.sub(" ", answer))
    missing += [number.text for number in numbers_in(prose) if not _is_sourced(number, held)]
    return list(dict.fromkeys(missing))


def _numbers_of_source(text: str) -> list[Number]:
    """Finds a source's numbers. The time 15:30 also counts as 3, and the word "one" as 1."""
    more = [str(int(hour) - 12) for hour in _HOUR.findall(text)]
    if re.search(r"(?i)\bone\b", text):
        more.append("1")
    return numbers_in("; ".join([_ID.sub(" ", text), *more]))


def _supported_amounts(number: Number, context: Context) -> Iterator[Amount]:
    yield from number.amounts
    yield from (Amount(size, units.NONE) for size in number.parts)
    for size, unit in number.amounts:
        if unit == units.PERCENT:
            yield Amount(size.scaleb(-2), units.NONE)
        elif context.power:
            yield Amount(size.scaleb(context.power), unit)


def _without_list_marks(text: str) -> str:
    """Removes list markers that count up from 1. A line that begins with "42." states a number."""
    last = 0

    def drop(found: re.Match[str]) -> str:
        nonlocal last
        if int(found[1]) not in (1, last + 1):
            return found[0]
        last = int(found[1])
        return ""

    return _LIST_MARK.sub(drop, text)


def _is_sourced(number: Number, held: _Sources) -> bool:
    def holds(size: Decimal, unit: frozenset[str]) -> bool:
        return any(
            (number.signs & it.signs or not size) and units.agree(unit, it.units, it.context)
            for it in held.get(size, ())
        )

    shares = [
        Amount(it.size.scaleb(-2), units.FRACTION) for it in number.amounts if it.units == units.PERCENT
    ]
    if any(holds(*amount) for amount in (*number.amounts, *shares)):
        return True
    if number.parts and all(size in held for size in number.parts):
        return True
    # Only the likeliest reading may be a rounded value. Rounding to a whole number does not count, so
    # $84.50 is no source for $85.
    return number.is_rough and any(
        size.quantize(rounded, rounding) == rounded and holds(size, unit)
        for rounded, unit in number.amounts[:1] + shares[:1]
        if (places := int(rounded.as_tuple().exponent)) != 0
        for size in held
        if size.is_finite() and size.adjusted() - places < _MOST_DIGITS
        for rounding in (ROUND_HALF_UP, ROUND_HALF_EVEN)
    )
