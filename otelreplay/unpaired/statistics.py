"""The tests for a difference between two independent samples, and what those tests can see."""

import math
from dataclasses import dataclass
from statistics import NormalDist

ALPHA = 0.005  # for all the tests of one comparison together
LARGE = 0.05  # A difference in a rate of this much always matters.
_RATIO = 1.5  # A smaller one matters if the rarer outcome became this many times as common, or as rare.
_USAGE_RATIO = 1.2
_NORMAL = NormalDist()
_Z_95, _Z_POWER = _NORMAL.inv_cdf(0.975), _NORMAL.inv_cdf(0.8)


@dataclass(frozen=True, slots=True)
class Sample:
    """One side's values. For a rate, each value is 0 or 1."""

    count: float
    total: float
    squares: float

    @classmethod
    def of_rate(cls, hits: float, count: float) -> "Sample":
        return cls(count, hits, hits)

    @property
    def mean(self) -> float:
        return self.total / self.count if self.count else 0.0

    @property
    def variance(self) -> float:
        return max(0.0, self.squares - self.total * self.mean) / max(1.0, self.count - 1)

    def shrunk(self, factor: float) -> "Sample":
        """The sample as so many independent values, if it is worth `factor` times fewer than it has."""
        return Sample(self.count / factor, self.total / factor, self.squares / factor)

    def plus(self, other: "Sample") -> "Sample":
        return Sample(self.count + other.count, self.total + other.total, self.squares + other.squares)


def matters(old: float, new: float, least: float, is_rate: bool) -> bool:
    difference = abs(new - old)
    if not difference or difference < least:
        return False
    if not is_rate:
        return max(old, new) >= _USAGE_RATIO * min(old, new)
    rarer = min(old, new, 1 - old, 1 - new)
    return difference >= LARGE or rarer + difference >= _RATIO * rarer


def z_score(old: Sample, new: Sample) -> float:
    """Uses the larger of the pooled and the unpooled variance, since either alone can mislead."""
    if not old.count or not new.count:
        return 0.0
    pooled = old.plus(new).variance * (1 / old.count + 1 / new.count)
    variance = max(pooled, old.variance / old.count + new.variance / new.count)
    return (new.mean - old.mean) / math.sqrt(variance) if variance > 0 else 0.0


def normal_p(z: float) -> float:
    return math.erfc(abs(z) / math.sqrt(2))


def p_value(old: Sample, new: Sample, is_rate: bool) -> float:
    """Two-sided. Rates get Fisher's exact test, because the normal curve overstates rare events."""
    if not is_rate:
        return normal_p(z_score(old, new))
    low, high = (old, new) if old.mean < new.mean else (new, old)
    a, c = round(high.total), round(low.total)
    b, d = round(high.count - high.total), round(low.count - low.total)
    margins = sum(math.lgamma(n + 1) for n in (a + b, c + d, a + c, b + d))
    first = math.exp(margins - sum(math.lgamma(n + 1) for n in (a, b, c, d, a + b + c + d)))
    term = tail = 1.0
    while b and c and term > 1e-9 * tail:
        term *= b * c / ((a + 1) * (d + 1))
        a, b, c, d, tail = a + 1, b - 1, c - 1, d + 1, tail + term
    return min(1.0, 2 * first * tail)


def interval(old: Sample, new: Sample, is_rate: bool) -> tuple[float, float]:
    """95%, for the candidate minus the baseline. For rates it is Newcombe's, which holds at 0% and 100%."""
    difference = new.mean - old.mean
    if not is_rate:
        margin = _Z_95 * math.sqrt(old.variance / old.count + new.variance / new.count)
        return difference - margin, difference + margin
    (old_low, old_high), (new_low, new_high) = _wilson(old), _wilson(new)
    return (
        difference - math.hypot(new.mean - new_low, old_high - old.mean),
        difference + math.hypot(new_high - new.mean, old.mean - old_low),
    )


def _wilson(sample: Sample) -> tuple[float, float]:
    extra = _Z_95**2
    middle = (sample.total + extra / 2) / (sample.count + extra)
    spread = max(0.0, sample.total * (1 - sample.mean))
    margin = _Z_95 * math.sqrt(spread + extra / 4) / (sample.count + extra)
    return middle - margin, middle + margin


def detectable(rate: float, old_count: float, new_count: float, tests: int) -> float | None:
    """The lowest rate to which `rate` could rise and be reported four times in five."""
    if not old_count or not new_count:
        return None
    needed, spread = -_NORMAL.inv_cdf(ALPHA / tests / 2), 1 / old_count + 1 / new_count
    for thousandths in range(round(rate * 1000) + 1, 1001):
        risen = thousandths / 1000
        pooled = (rate * old_count + risen * new_count) / (old_count + new_count)
        noise = _Z_POWER * math.sqrt(rate * (1 - rate) / old_count + risen * (1 - risen) / new_count)
        bar = needed * math.sqrt(pooled * (1 - pooled) * spread) + spread / 2
        if risen - noise - rate >= bar and matters(rate, risen - noise, 0.005, is_rate=True):
            return risen
    return None
