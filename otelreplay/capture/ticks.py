"""Keeps the order of a process's spans when its clock is frozen or coarse.

Such a clock gives several starts and ends one time, and calls at one time count as parallel. So each
repeat of a time is stored one nanosecond later than the last. The app's own spans are not changed.
"""

from opentelemetry.sdk import trace as sdk

_MOST_TIMES = 4096
_LONGEST_TICK_NS = 50_000_000  # the clock of Windows moves every 16 ms
# Several times are remembered, since a frozen clock may hold for only some of an app's threads.
_repeats: dict[int, int] = {}


def delay_ns(time_ns: int | None) -> int:
    """Returns the nanoseconds to add to the timestamp of a span that is starting or ending now."""
    if time_ns is None:
        return 0
    if time_ns not in _repeats:
        if len(_repeats) >= _MOST_TIMES:
            _repeats.clear()
        _repeats[time_ns] = 0
        return 0
    # A span that is reported later with an explicit timestamp says nothing about order.
    if abs(sdk.time_ns() - time_ns) > _LONGEST_TICK_NS:  # type: ignore[attr-defined]
        return 0
    _repeats[time_ns] = delay = _repeats.get(time_ns, 0) + 1
    return delay
