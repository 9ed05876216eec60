"""Formats counts, money and durations for people to read."""

from otelreplay.model.step import Totals


def counted(number: float, noun: str, plural: str | None = None) -> str:
    return f"{number:,.0f} {noun if number == 1 else plural or noun + 's'}"


def dollars(amount: float | None, unknown: str = "?") -> str:
    if amount is None:
        return unknown
    digits = next((digits for digits in range(2, 8) if amount * 10**digits >= 10), 8)
    return f"${amount:,.{digits}f}" if amount else "$0"


def tokens_in(totals: Totals) -> str:
    """Returns a lower bound if only some model calls have counts, and "?" if none has."""
    if not totals.tokens and (totals.uncounted or totals.cost_usd is None):
        return "?"
    return f"{'≥ ' if totals.uncounted else ''}{totals.tokens:,.0f}"


def duration(nanoseconds: float) -> str:
    seconds = nanoseconds / 1e9
    if seconds >= 120:
        return f"{seconds / 60:,.1f}min"
    return f"{seconds:.2f}s" if seconds >= 1 else f"{seconds * 1000:.{int(seconds < 0.00995)}f}ms"
