"""Prices a call with the table that ships inside genai-prices. Nothing is downloaded."""

from datetime import UTC, datetime
from fractions import Fraction
from functools import lru_cache
from math import lcm
from operator import mul
from typing import Any

from otelreplay.model.step import Step

_HOUR_NS = 3600 * 10**9


def cost_of(step: Step) -> float | None:
    """Returns the cost in US dollars, or `None` (never 0) if the model or its usage is unknown."""
    has_no_output = step.kind in ("embedding", "retrieval")
    if step.input_tokens is None or (step.output_tokens is None and not has_no_output):
        return None
    hour = step.start_ns // _HOUR_NS
    for model in (step.response_model, step.model):
        if model and (price := _price(model, (step.provider or "").lower(), hour)) is not None:
            read, written = step.cache_read_tokens or 0, step.cache_write_tokens or 0
            for_an_hour = min(written, step.cache_write_1h_tokens or 0)
            return _cost(price, step.input_tokens, step.output_tokens or 0, read, written, for_an_hour)
    return None


class _Price:
    """Wraps a price so that it hashes by identity, because genai-prices' own type is not hashable."""

    def __init__(self, price: Any) -> None:
        self.price = price
        self.has_hour_rate = getattr(price, "cache_write_1h_mtok", None) is not None
        self.tier_starts = {
            tier.start for each in vars(price).values() for tier in getattr(each, "tiers", ())
        }


@lru_cache(maxsize=4096)
def _price(model: str, provider: str, hour: int) -> _Price | None:
    from genai_prices import Usage, calc_price  # The import takes half a second, so it is deferred.

    when = datetime.fromtimestamp(hour * 3600, UTC)
    attempts = [(model, provider or None), (model, None), (model.rpartition("/")[2], None)]
    for name, provider_id in dict.fromkeys(attempts):
        try:
            found = calc_price(
                Usage(input_tokens=1), name, provider_id=provider_id, genai_request_timestamp=when
            )
        except LookupError:
            continue
        return _Price(found.model_price)
    return None


def _cost(
    price: _Price,
    input_tokens: int,
    output_tokens: int,
    cache_read: int,
    cache_write: int,
    for_an_hour: int = 0,
) -> float | None:
    if for_an_hour and not price.has_hour_rate:
        return None
    if cache_read + cache_write > input_tokens:  # The two figures came from different reports.
        input_tokens += cache_read + cache_write
    floor = max([1, *(start + 1 for start in price.tier_starts if input_tokens > start)])
    try:
        scale, base, *rates = _rates(price, floor, bool(cache_read), bool(cache_write), bool(for_an_hour))
    except ValueError:
        return None
    counts = input_tokens - floor, output_tokens, cache_read, cache_write, for_an_hour
    total: int = sum(map(mul, rates, counts), base)
    return total / scale


@lru_cache(maxsize=4096)
def _rates(price: _Price, floor: int, reads: bool, writes: bool, for_an_hour: bool) -> list[int]:
    """Returns a denominator, and over it the cost of a tier's smallest call and of each further token.

    Cost is linear within a tier. Asking genai-prices about every call would take a fifth of the time of a
    first comparison.
    """
    from genai_prices import Usage

    def total(input_tokens: int = floor, output_tokens: int = 0, **cached: int) -> Fraction:
        usage = Usage(input_tokens=input_tokens, output_tokens=output_tokens, **cached)
        return Fraction(price.price.calc_price(usage)["total_price"])

    base = total()
    totals = [total(input_tokens=floor + 1), total(output_tokens=1)]
    totals += total(cache_read_tokens=1) if reads else base, total(cache_write_tokens=1) if writes else base
    costs = [base, *(each - base for each in totals)]
    # A write for an hour is counted among the writes, so this is only what it costs beyond one of those.
    costs.append(
        total(cache_write_tokens=1, cache_write_1h_tokens=1) - totals[-1] if for_an_hour else Fraction()
    )
    scale = lcm(*(cost.denominator for cost in costs))
    return [scale, *(int(cost * scale) for cost in costs)]
