"""Recognises what changes on every run: generated ids, the current time and memory addresses."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

from otelreplay.content.screens import screen

# Wide enough for a clock shown to the minute and a little skew; too narrow for an appointment.
NEAR_SECONDS = 120

_MONTHS = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
_HEX = "[0-9a-fA-F]"
_KINDS = {
    "id": rf"{_HEX}{{8}}-{_HEX}{{4}}-{_HEX}{{4}}-{_HEX}{{4}}-{_HEX}{{12}}"
    r"|[0-9a-f]{32}"
    r"|(?:call_|toolu_|srvtoolu_|tooluse_|chatcmpl-|cmpl-|msg_|resp_|req_|fc_|rs_|pyd_ai_)[A-Za-z0-9_]{16,}",
    "stamp": r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d:?\d\d| UTC)?",
    "mail": rf"[A-Z][a-z]{{2}}, \d\d? (?:{_MONTHS}) \d{{4}} \d\d:\d\d:\d\d (?:GMT|[+-]\d{{4}})",
    "date": r"\d{4}-\d\d-\d\d"
    rf"|(?:(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day, )?(?:{_MONTHS})[a-z]* \d\d?, \d{{4}}",
    "clock": r"\d\d:\d\d:\d\d(?:\.\d+)?",
    "epoch": r"[12]\d{9}(?:\d{9}|\d{6}|\d{3}|\.\d+)?",
    "address": r" at 0x[0-9a-fA-F]{6,16}",
}
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?= ))"
VOLATILE = re.compile(
    _START + "(?:" + "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items()) + r")(?!\d)"
)
_screen = screen("|".join(_KINDS.values()))
_UNLIKE_A_NAME = re.compile("[0-9A-Z]")
_HINT = re.compile(r"\d[\da-f]|[_-]")


def may_be_volatile(text: str) -> bool:
    """A quick test: Python's own engine is too slow to meet every long text."""
    if len(text) < 200:
        return len(text) >= 8 and _HINT.search(text) is not None
    return _screen(text.encode("utf-8", "replace"))


def is_generated(match: re.Match[str]) -> bool:
    """Whether an id's shape is an id. `call_customer_support_team` is a name, and a checksum is data."""
    text, before = match[0], match.string[max(0, match.start() - 4) : match.start()]
    if len(text) == 32 and text.isalnum():
        is_whole = not match.string[match.end() : match.end() + 1].isalnum()
        is_uuid = text[12] in "47" and text[16] in "89ab"
        return is_whole and (is_uuid or before == "id='")  # the latter as in LangGraph's interrupts
    return _UNLIKE_A_NAME.search(text) is not None


class Clock:
    """The stretches of time that count as "now" for one trial."""

    def __init__(self, stretches_ns: Iterable[tuple[int, int]], utc_offsets: Iterable[int] = ()) -> None:
        self._utc_offsets = list(utc_offsets)
        self._stretches = [(start / 1e9, end / 1e9) for start, end in stretches_ns]

    def is_now(self, kind: str, text: str) -> bool:
        try:
            if kind == "epoch":
                return self.is_now_number(float(text))
            if kind == "mail":
                return self._near(parsedate_to_datetime(text).timestamp())
            if kind == "date":
                day = _date(text).timestamp()
                return any(day <= end and start < day + 86400 for start, end in self._stretches)
            if kind == "clock":
                return self._is_local_now(datetime.fromisoformat(f"1970-01-01T{text}Z"), any_day=True)
            moment = datetime.fromisoformat(text.replace(" UTC", "Z"))
        except (ValueError, OverflowError):
            return False
        if moment.tzinfo:
            return self._near(moment.timestamp())
        return self._is_local_now(moment.replace(tzinfo=UTC), any_day=False)

    def is_now_number(self, number: float) -> bool:
        """Seconds, milliseconds, microseconds or nanoseconds since 1970."""
        return 1e9 <= number < 3e18 and any(self._near(number / unit) for unit in (1, 1e3, 1e6, 1e9))

    def _near(self, seconds: float, margin: float = NEAR_SECONDS) -> bool:
        return any(start - margin <= seconds <= end + margin for start, end in self._stretches)

    def _is_local_now(self, moment: datetime, any_day: bool) -> bool:
        """A time with no zone may be local. Round times are appointments, so they must be UTC's now."""
        is_round = not (moment.second or moment.microsecond)
        if is_round:
            return not any_day and self._near(moment.timestamp())
        if any_day:
            moment += timedelta(days=self._stretches[0][0] // 86400)
        seconds = moment.timestamp()
        return self._near(seconds) or any(
            self._near(seconds + zone * 1800, margin=2)
            for zone in range(-48 if any_day else -28, 49 if any_day else 25)
        )


def _date(text: str) -> datetime:
    if text[0].isdigit():
        return datetime.fromisoformat(text).replace(tzinfo=UTC)
    month, day, year = text.replace(",", "").split()[-3:]
    return datetime(int(year), _MONTHS.split("|").index(month[:3]) + 1, int(day), tzinfo=UTC)
