"""Lists the attributes and fields that are not compared. docs/bookkeeping.md has the same lists."""

import re
from fnmatch import translate
from functools import lru_cache

from otelreplay.conventions.dialects.registry import DIALECTS

# Attributes in these namespaces describe a call. So do those in the namespace of the span's provider.
NAMESPACES = tuple(name for dialect in DIALECTS for name in dialect.namespaces)

# These globs are not tied to one producer. Each dialect declares those that only its producer writes.
_COMMON_ATTRIBUTES = {
    "ids": (
        *("*.response.id", "*.previous_response.id", "*.request.id", "*.conversation.id", "*.session.id"),
        *("*.agent.id", "*.task.id", "*.parent.id", "*.correlation.id", "*.call.id", "*.workspace.id"),
        *("*.organization.id", "*.user"),
    ),
    "times": ("*time_to_*", "*_time", "*.duration"),
    "usage": ("*.usage.*", "*_usage", "*.usage_*", "*.cost.*", "*_cost"),
    "transport": (
        *("*.stream_cursor", "*.is_streaming", "*.api_version", "*.api.type", "*.api_type"),
        *("*.request.attempt", "*.chunk", "*.response.service_tier"),
    ),
    "labels": (
        *("*.operation.name", "*.request.type", "*.span.kind", "*.task.kind", "*.environment"),
        *("*agent.name", "*.task.name", "*.workflow.*", "*.metadata.*"),
    ),
}
ATTRIBUTES = {
    row: (*globs, *(glob for dialect in DIALECTS for glob in dialect.bookkeeping.get(row, ())))
    for row, globs in _COMMON_ATTRIBUTES.items()
}

# These keys are ignored inside a request, a response or an instrumentation's wrapper object, and as the
# last part of an attribute's name. Case and underscores do not matter. Tool arguments always count.
FIELDS = {
    "ids": (
        *("id", "call_id", "tool_call_id", "tool_use_id", "item_id", "response_id", "previous_response_id"),
        *("request_id", "run_id", "event_id", "invocation_id", "session_id", "thread_id", "conversation_id"),
        *("user_id", "container_id", "approval_request_id", "index", "sequence_number"),
    ),
    "encrypted": (
        *("signature", "thought_signature", "encrypted_content", "encrypted_index", "encrypted_stdout"),
        # `data` in a part of that type
        *("redacted_thinking.data", "reasoning.data", "message_content.data"),
    ),
    "times": (
        "created",
        "created_at",
        "updated_at",
        "completed_at",
        "expires_at",
        "create_time",
        "timestamp",
    ),
    "usage": (
        *("usage", "usage_metadata", "token_usage", "tool_usage", "billing", "latency", "metrics", "timings"),
        *("prompt_tokens", "completion_tokens", "total_tokens", "avg_logprobs"),
    ),
    "transport": (
        *("object", "stream", "streaming", "stream_options", "obfuscation", "chunk_position", "headers"),
        *("extra_headers", "http_options", "sdk_http_response", "timeout", "max_retries", "api_key"),
        *("api_base", "prompt_cache_key", "system_fingerprint", "chunk_count"),
    ),
    "labels": ("metadata", "provider_metadata", "tags", "labels", "runtime", "color", "lc"),
}
# In a response, these keys only say how the provider served it. In a request they are compared.
ANSWER_FIELDS = ("service_tier",)


def plain_key(key: str) -> str:
    return key.replace("_", "").lower()


_ATTRIBUTE = re.compile("|".join(translate(glob) for globs in ATTRIBUTES.values() for glob in globs))
_FIELDS = {plain_key(key) for keys in FIELDS.values() for key in keys}
_ANSWER_FIELDS = _FIELDS | set(map(plain_key, ANSWER_FIELDS))
_PREFIXES = tuple(f"{name}." for name in NAMESPACES)


@lru_cache(maxsize=4096)
def is_field(key: str, in_answer: bool = False) -> bool:
    return plain_key(key) in (_ANSWER_FIELDS if in_answer else _FIELDS)


@lru_cache(maxsize=16384)
def is_compared(attribute: str, provider: str = "") -> bool:
    if not f"{attribute}.".startswith((*_PREFIXES, f"{provider}.")) or _ATTRIBUTE.match(attribute):
        return False
    *above, last = attribute.split(".")
    if "variable" in above or "argument" in above:  # The user chose the last part of this name.
        return True
    if above and is_field(f"{above[-1]}.{last}"):
        return False
    # The id of a guardrail or a store is a setting. Only the id of a flattened message is generated.
    return not is_field(last) or (last == "id" and not any(part.isdecimal() for part in above))
