"""Reads token counts. A step's input count always includes its cached tokens, whatever its producer does."""

from msgspec import Struct

from otelreplay.conventions.attributes import count
from otelreplay.model.span import Attributes
from otelreplay.model.step import Step

FIELDS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


class TokenRule(Struct, kw_only=True, frozen=True):
    """The keys under which one producer writes its counts, and how it counts cached tokens."""

    input: tuple[str, ...]
    output: tuple[str, ...]
    cache_read: tuple[str, ...] = ()
    cache_write: tuple[str, ...] = ()
    total: tuple[str, ...] = ()
    is_cache_apart: bool  # The producer leaves cached tokens out of its input count.

    def read(self, step: Step, values: Attributes) -> None:
        """Sets the step's counts, unless `values` has none."""
        sent, received = count(values, *self.input), count(values, *self.output)
        read, written = count(values, *self.cache_read), count(values, *self.cache_write)
        if not (sent or received or read or written):
            return  # No call uses nothing, so zeros mean that nothing was counted.
        if sent is not None and (cached := (read or 0) + (written or 0)):
            total = count(values, *self.total)
            if _is_apart(sent, received or 0, cached, total, self.is_cache_apart):
                sent += cached
        step.input_tokens, step.output_tokens = sent, received
        step.cache_read_tokens, step.cache_write_tokens = read, written


def _is_apart(sent: int, received: int, cached: int, total: int | None, declared: bool) -> bool:
    """A row's own figures overrule its producer's rule, which often differs by version and by provider."""
    if cached > sent or total == sent + received + cached:
        return True
    return declared and total != sent + received


def has_counts(step: Step) -> bool:
    return step.input_tokens is not None or step.output_tokens is not None


def fill_counts(step: Step, other: Step) -> None:
    """Takes what `step` lacks from a second report of its call. Cached tokens come with their input count."""
    is_cached = other.cache_read_tokens or other.cache_write_tokens
    if is_cached and other.input_tokens and not (step.cache_read_tokens or step.cache_write_tokens):
        step.input_tokens, step.cache_read_tokens, step.cache_write_tokens = None, None, None
    for name in FIELDS:
        if getattr(step, name) is None:
            setattr(step, name, getattr(other, name))
