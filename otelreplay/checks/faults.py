"""Describes how badly a check failed, in a form that can be stored and compared with a later run.

A fault is the text of one violation, and is the same in every run that has that violation. If the
violation has a size, the text ends with it, as in "amount is over the limit (by 34)".
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from itertools import zip_longest
from typing import NamedTuple

from otelreplay.content.masking.volatile import VOLATILE

UNKNOWN = "a part of the trial is unknown, and may hold more"
_MEASURED = re.compile(r"(.*) \(by ([0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,9})?|Infinity)\)", re.DOTALL)
_NO_SIZE = Decimal(-1)


class Violation(NamedTuple):
    why: str  # the reason that the report shows
    faults: list[str]

    @classmethod
    def of(cls, why: str) -> "Violation":
        return cls(why, [why])


def measured(what: str, size: object) -> str:
    return f"{what} (by {size})"


def excess(value: object, limit: object) -> Decimal:
    return abs(Decimal(str(value)) - Decimal(str(limit)))


def low_score(score: float, least: float) -> str:
    return measured("the score is too low", excess(float(score), least))


def is_measured(fault: str) -> bool:
    return _split(fault)[1] != _NO_SIZE


def what_of(fault: str) -> str:
    return _split(fault)[0]


def steady(fault: str) -> str:
    """Removes generated ids and timestamps from a fault, since they differ in each run."""
    what, size = _split(fault)
    return _joined(VOLATILE.sub(lambda found: found[0] if found.lastgroup == "date" else "...", what), size)


def worst_of(trials: Iterable[list[str]]) -> list[str]:
    """Merges the faults of several trials, keeping the highest count and largest sizes of each."""
    worst: dict[str, list[Decimal]] = defaultdict(list)
    for faults in trials:
        for what, sizes in _sizes(faults).items():
            worst[what] = [max(pair) for pair in zip_longest(worst[what], sizes, fillvalue=_NO_SIZE)]
    return sorted(_joined(what, size) for what, sizes in worst.items() for size in sizes)


def are_within(faults: list[str], earlier: list[str]) -> bool:
    """Tells whether each fault can be paired with a separate earlier one that is equal or larger."""
    allowed = _sizes(earlier)
    return all(
        len(sizes) <= len(allowed[what]) and all(a <= b for a, b in zip(sizes, allowed[what], strict=False))
        for what, sizes in _sizes(faults).items()
    )


def _sizes(faults: list[str]) -> dict[str, list[Decimal]]:
    """Groups the faults' sizes by their text, with the largest first."""
    found = defaultdict(list)
    for what, size in sorted(map(_split, faults), reverse=True):
        found[what].append(size)
    return found


def _split(fault: str) -> tuple[str, Decimal]:
    found = _MEASURED.fullmatch(fault)
    return (found[1], Decimal(found[2])) if found else (fault, _NO_SIZE)


def _joined(what: str, size: Decimal) -> str:
    return what if size == _NO_SIZE else measured(what, size)
