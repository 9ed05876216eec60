"""Reads token counts. A step's input count always includes its cached tokens, whatever its producer does."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from otelreplay.conventions.attributes import count, table
from otelreplay.model.span import Attributes
from otelreplay.model.step import Step

FIELDS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "cache_write_1h_tokens")


class TokenRule(Struct, kw_only=True, frozen=True):
    """The keys under which one producer writes its counts, and how it counts cached tokens."""

    input: tuple[str, ...]
    output: tuple[str, ...]
    cache_read: tuple[str, ...] = ()
    cache_write: tuple[str, ...] = ()
    # These are the parts of `cache_write` by how long they are kept. Some producers give only the parts.
    cache_write_5m: tuple[str, ...] = ()
    cache_write_1h: tuple[str, ...] = ()
    total: tuple[str, ...] = ()
    is_cache_apart: bool  # The producer leaves cached tokens out of its input count.

    def read(self, step: Step, values: Attributes) -> None:
        """Sets the step's counts, unless `values` has none."""
        sent, received = count(values, *self.input), count(values, *self.output)
        read, written = count(values, *self.cache_read), count(values, *self.cache_write)
        for_an_hour = count(values, *self.cache_write_1h)
        if parts := (for_an_hour or 0) + (count(values, *self.cache_write_5m) or 0):
            written = max(written or 0, parts)
        if not (sent or received or read or written):
            return  # No call uses nothing, so zeros mean that nothing was counted.
        if sent is not None and (cached := (read or 0) + (written or 0)):
            total = count(values, *self.total)
            if _is_apart(sent, received or 0, cached, total, self.is_cache_apart):
                sent += cached
        step.input_tokens, step.output_tokens = sent or None, received  # No prompt is empty, either.
        step.cache_read_tokens, step.cache_write_tokens = read, written
        step.cache_write_1h_tokens = for_an_hour


def _is_apart(sent: int, received: int, cached: int, total: int | None, declared: bool) -> bool:
    """A row's own figures overrule its producer's rule, which often differs by version and by provider."""
    if cached > sent or total == sent + received + cached:
        return True
    return declared and total != sent + received


# Anthropic and Bedrock leave the tokens under these keys out of the input count.
_READS_APART = ("cache_read_input_tokens", "cacheReadInputTokens")
_WRITES_APART = ("cache_creation_input_tokens", "cacheWriteInputTokens")
_USAGE = TokenRule(
    input=(
        *("input_tokens", "prompt_tokens", "prompt_token_count"),
        *("promptTokenCount", "promptTokens", "inputTokens"),
    ),
    output=(
        *("output_tokens", "completion_tokens", "candidates_token_count"),
        *("candidatesTokenCount", "completionTokens", "outputTokens"),
    ),
    cache_read=(
        *(*_READS_APART, "cache_read", "cached_tokens", "prompt_cache_hit_tokens", "cachedInputTokens"),
        *("cached_content_token_count", "cachedContentTokenCount"),
    ),
    cache_write=(*_WRITES_APART, "cache_creation", "cache_write_tokens"),
    cache_write_5m=("ephemeral_5m_input_tokens",),
    cache_write_1h=("ephemeral_1h_input_tokens",),
    total=("total_tokens", "total_token_count", "totalTokenCount", "totalTokens"),
    is_cache_apart=False,
)
_USAGE_APART = replace(_USAGE, is_cache_apart=True)
# These keys hold an object with the parts of a count. The last is inside LiteLLM's `prompt_tokens_details`.
_DETAILS = (
    *("input_token_details", "input_tokens_details", "prompt_tokens_details", "prompt_token_details"),
    *("completion_tokens_details", "output_tokens_details", "cache_creation", "cache_creation_token_details"),
)


def read_usage(step: Step, usage: dict[str, Any]) -> None:
    """Reads a provider's or LangChain's usage object, unless the step already has counts."""
    if not usage or has_counts(step):
        return
    parts = _with_details(usage)
    # LiteLLM has Anthropic's keys beside `prompt_tokens`, which does include the cached tokens.
    is_anthropic = "prompt_tokens" not in usage and not usage.keys().isdisjoint(_READS_APART + _WRITES_APART)
    (_USAGE_APART if is_anthropic else _USAGE).read(step, _with_all_billed(parts))


def _with_details(usage: dict[str, Any]) -> dict[str, Any]:
    """Moves the parts of each count up beside it."""
    parts = dict(usage)
    for name in _DETAILS:
        if isinstance(parts.get(name), dict | str):
            parts |= {key: value for key, value in table(parts[name]).items() if parts.get(key) is None}
    if isinstance(listed := usage.get("cacheDetails"), list):  # Bedrock lists its cache writes.
        parts |= {
            f"ephemeral_{it.get('ttl')}_input_tokens": it.get("inputTokens") for it in map(table, listed)
        }
    return parts


def _with_all_billed(parts: dict[str, Any]) -> dict[str, Any]:
    """Adds the tokens that some providers bill as input or output, but count apart."""
    sent, received = count(parts, *_USAGE.input), count(parts, *_USAGE.output)
    thought = count(parts, "thoughts_token_count", "thoughtsTokenCount")  # Gemini
    reasoned = count(parts, "reasoning_tokens")
    if sent and reasoned and count(parts, *_USAGE.total) == sent + (received or 0) + reasoned:  # xAI
        thought = reasoned
    if thought:
        parts[_USAGE.output[0]] = (received or 0) + thought
    if sent and (fetched := count(parts, "tool_use_prompt_token_count", "toolUsePromptTokenCount")):  # Gemini
        parts[_USAGE.input[0]] = sent + fetched
    return parts


def has_counts(step: Step) -> bool:
    return step.input_tokens is not None or step.output_tokens is not None


def fill_counts(step: Step, other: Step) -> None:
    """Takes what `step` lacks from a second report of its call. Cached tokens come with their input count."""
    if other.input_tokens and _kinds_of_cached(other) > _kinds_of_cached(step):
        step.input_tokens, step.cache_read_tokens, step.cache_write_tokens = None, None, None
    for name in FIELDS:
        if getattr(step, name) is None:
            setattr(step, name, getattr(other, name))


def _kinds_of_cached(step: Step) -> int:
    """Some reports have cache reads but no writes."""
    return len([tokens for tokens in (step.cache_read_tokens, step.cache_write_tokens) if tokens])
