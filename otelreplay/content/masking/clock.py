"""Decides whether a date or a time in a trial's content is the time at which the trial ran.

Only that time is masked. Any other date or time, such as an appointment, is data and is compared.
"""

import re
import time
from collections.abc import Iterable
from datetime import date, datetime
from email.utils import parsedate_to_datetime
from functools import cached_property

from otelreplay.content.masking.dates import MONTHS, WEEKDAYS, spellings
from otelreplay.content.values import digest

NOW = "<now>"
# This allows for a clock shown to the minute and some skew, but is too narrow to catch most appointments.
_NEAR_SECONDS = 120
_EXACT_SECONDS = 2
_DAY = 86_400
_EPOCH = date(1970, 1, 1).toordinal()
_ZONES = range(-24 * 1800, 28 * 1800 + 1, 1800)

_DURATIONS = (
    "duration|elapsed|took|takes|last(?:ed|s)|length|run_?time|up_?time|remaining|left|timeout|spent"
    "|offset|position|interval|latency|pace|lap|wait|total|delay|long|ago"
)
_DURATION_BEFORE = re.compile(rf"(?i)(?<![a-z])(?:{_DURATIONS})(?:[\W_]*(?:time|is|was|of|about))*[\W_]*$")
_DURATION_AFTER = re.compile(r"(?i) (?:elapsed|remaining|left|long|ago|hours)\b")
_CLOCK_BEFORE = re.compile(
    r"(?i)(?<![a-z])(?:now|clock|timestamp|(?:current|local|get|the)[\W_]?time|it is|it's|as of)"
    r"(?:[\W_]*(?:now|is|currently))*[\W_]*$"
)
_TIME = re.compile(r"(\d+):(\d+)(?::([\d.]+))?\s?(?:([AaPp])\.?[Mm])?")


class Today(str):
    """The placeholder for today's date.

    Two of them match if the same time zone and date format explain both.
    """

    readings: frozenset[tuple[str, str]]


class MaybeNow(str):
    """A time of day that is the current time in some zone.

    It stays data unless the other side confirms that.
    """

    zones: frozenset[int]
    stretches: list[tuple[float, float]]
    has_known_zone: bool


def local_offsets() -> list[int]:
    """Returns this machine's UTC offset, in the form that a trial stores."""
    return [time.localtime().tm_gmtoff]


def are_same_moment(old: str, new: str) -> bool:
    """Whether two placeholders that differ as text both stand for the current date or time."""
    if isinstance(old, Today) and isinstance(new, Today):
        return bool(old.readings & new.readings)
    if isinstance(old, MaybeNow) and isinstance(new, MaybeNow):
        # A duration would not have moved with the clock. That shows only if the trials ran at different
        # times of day.
        overlap = any(
            _is_within(a[0], b, 0) or _is_within(b[0], a, 0) for a in old.stretches for b in new.stretches
        )
        return bool(old.zones & new.zones) and not overlap
    return any(
        sure == NOW and isinstance(other, MaybeNow) and not other.has_known_zone
        for sure, other in ((old, new), (new, old))
    )


class Clock:
    """The time ranges that count as "now" for one trial, and the time zones of its machines."""

    def __init__(self, stretches_ns: Iterable[tuple[int, int]], utc_offsets: Iterable[int] = ()) -> None:
        self._offsets = [offset for offset in utc_offsets if abs(offset) < _DAY]
        self._stretches = [(start / 1e9, end / 1e9) for start, end in stretches_ns]

    def stand_in(self, kind: str, text: str, before: str = "", after: str = "") -> str:
        """Returns a placeholder if the text is the current date or time, and otherwise the text.

        `before` and `after` are the words around it, which tell a time of day from a duration.
        """
        try:
            if kind in ("date", "weekday"):
                return self._today(kind, text)
            if kind in ("clock", "dated clock"):
                return self._clock(text, before, after, is_dated=kind == "dated clock")
            return NOW if self._is_now(kind, text) else text
        except (ValueError, OverflowError):
            return text

    def is_now_number(self, number: float) -> bool:
        """Whether a number is the current Unix time, in seconds, ms, µs or ns."""
        return 1e9 <= number < 3e18 and any(self._near(number / unit) for unit in (1, 1e3, 1e6, 1e9))

    @cached_property
    def _days(self) -> list[tuple[str, date]]:
        """The days that count as today, locally or in UTC.

        If the zone is unknown, local time is taken to be UTC.
        """
        zones = [*(("local", offset) for offset in self._offsets or [0]), ("UTC", 0)]
        days = (
            (zone, date.fromordinal(_EPOCH + number))
            for zone, offset in zones
            for start, end in self._stretches
            for number in range(int((start + offset) // _DAY), int((end + offset) // _DAY) + 1)[:366]
        )
        return list(dict.fromkeys(days))

    def _today(self, kind: str, text: str) -> str:
        if kind == "weekday":
            readings = [(zone, kind) for zone, day in self._days if WEEKDAYS[text] == day.weekday()]
        else:
            forms = {day: spellings(text, day) for day in {day for _, day in self._days}}
            readings = [(zone, form) for zone, day in self._days for form in forms[day]]
        if not readings:
            return text
        result = Today(f"<today{digest(readings[0]).hex()[:6]}>")
        result.readings = frozenset(readings)
        return result

    def _is_now(self, kind: str, text: str) -> bool:
        if kind == "epoch":
            return self.is_now_number(float(text))
        if kind == "mail":
            return self._near(parsedate_to_datetime(text).timestamp())
        moment = _ctime(text) if kind == "ctime" else datetime.fromisoformat(text.replace(" UTC", "Z"))
        if moment.tzinfo:
            return self._near(moment.timestamp())
        seconds = (moment - datetime(1970, 1, 1)).total_seconds()
        if any(self._near(seconds - offset) for offset in (0, *self._offsets)):
            return True
        # It may be the time in another zone. But a round time is more likely an appointment, and one that
        # is exactly a day from this machine's time is yesterday or tomorrow.
        zones = [zone for zone in _ZONES if all(abs(zone - own) != _DAY for own in self._offsets)]
        return seconds % 60 != 0 and any(self._near(seconds - zone, _EXACT_SECONDS) for zone in zones)

    def _clock(self, text: str, before: str, after: str, is_dated: bool) -> str:
        seconds, has_seconds = _time_of_day(text)
        is_called_now = is_dated or _CLOCK_BEFORE.search(before) is not None
        is_named = is_called_now or not text[-1].isdigit()  # AM, PM or a zone also marks it as a time.
        if not is_named and (
            text[1] == ":" or _DURATION_BEFORE.search(before) or _DURATION_AFTER.match(after)
        ):
            return text
        if not has_seconds and not is_called_now:
            return text
        # Most durations are under an hour, and most appointments are round.
        is_doubtful = not is_called_now and (seconds < 3600 or seconds % 60 == 0)
        if self._zones_at(seconds, (0, *self._offsets), _EXACT_SECONDS if is_doubtful else _NEAR_SECONDS):
            return NOW
        if not has_seconds or not (zones := self._zones_at(seconds, _ZONES, _EXACT_SECONDS)):
            return text
        if is_named and seconds % 60:
            return NOW
        result = MaybeNow(text)
        result.zones, result.stretches, result.has_known_zone = zones, self._stretches, bool(self._offsets)
        return result

    def _zones_at(self, seconds: float, zones: Iterable[int], margin: float) -> frozenset[int]:
        """Returns the zones in which this time of day is the current time."""
        return frozenset(
            zone for zone in zones for span in self._stretches if _is_within(seconds - zone, span, margin)
        )

    def _near(self, seconds: float, margin: float = _NEAR_SECONDS) -> bool:
        return any(start - margin <= seconds <= end + margin for start, end in self._stretches)


def _is_within(seconds: float, stretch: tuple[float, float], margin: float) -> bool:
    """Whether a time of day falls within a time range, ignoring the date."""
    return (seconds - stretch[0] + margin) % _DAY <= stretch[1] - stretch[0] + 2 * margin


def _time_of_day(text: str) -> tuple[float, bool]:
    """Returns the seconds since midnight, and whether the text shows seconds."""
    found = _TIME.match(text)
    if found is None or int(found[1]) > 23 or int(found[2]) > 59 or float(found[3] or 0) >= 60:
        raise ValueError(text)
    hour = int(found[1]) % 12 + 12 * (found[4] in "Pp") if found[4] else int(found[1])
    return hour * 3600 + int(found[2]) * 60 + float(found[3] or 0), found[3] is not None


def _ctime(text: str) -> datetime:
    """Parses a time such as `May 28 20:26:40 2026`, with or without a zone name."""
    month, day, clock, *_, year = text.split()
    return datetime.fromisoformat(f"{year}-{MONTHS[month]:02}-{int(day):02}T{clock}")
