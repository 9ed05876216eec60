"""Applies the regular expressions of the setting `redact`."""

import json
import re
from collections.abc import Sequence
from typing import Any

from otelreplay.content.redaction.names import REDACTED
from otelreplay.content.values import parse


def by_patterns(value: Any, patterns: Sequence[re.Pattern[str]]) -> Any:
    """Applies the user's patterns to parsed values too, since they do not expect JSON escapes."""
    if isinstance(value, dict):
        return {by_patterns(key, patterns): by_patterns(item, patterns) for key, item in value.items()}
    if isinstance(value, list):
        return [by_patterns(item, patterns) for item in value]
    if type(value) is not int and not isinstance(value, str):
        return value
    text = replaced = str(value)
    for pattern in patterns:
        replaced = pattern.sub(REDACTED, replaced)
    parsed = parse(text)
    if isinstance(parsed, str):
        return value if replaced == text else replaced
    if replaced != text and not isinstance(reparsed := parse(replaced), str):
        text, parsed = replaced, reparsed
    cleaned = by_patterns(parsed, patterns)
    return text if cleaned == parsed else json.dumps(cleaned, ensure_ascii=False)
