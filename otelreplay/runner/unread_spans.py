"""Explains a source that has spans but no steps."""

from collections import Counter
from itertools import islice

from otelreplay.conventions.dialects import registry
from otelreplay.model.comparison import Comparison
from otelreplay.runner.sources import Source
from otelreplay.store.spans.snapshot import Snapshot

_SAMPLE = 1000  # spans
_MOST_NAMES = 8
_LONGEST_NAME = 60


def explain_no_steps(comparison: Comparison, *sources: Source) -> None:
    """Adds a warning for each source none of whose spans is a step."""
    if comparison.baseline_totals.steps and comparison.candidate_totals.steps:
        return
    for source in {source.name: source for source in sources}.values():
        if not any(map(registry.read, source.snapshot.spans())) and (why := why_no_steps(source.snapshot)):
            comparison.warnings.append(f"no span of '{source.name}' is a step. {why.removesuffix('.')}")


def why_no_steps(snapshot: Snapshot) -> str:
    """Names the most common attributes and says what to do. It returns "" if there are no spans."""
    sample = [list(span.attributes) for span in islice(snapshot.spans(), _SAMPLE)]
    if not sample:
        return ""
    seen = Counter(key for keys in sample for key in keys)
    if not seen:
        return "Its spans have no attributes; export them with their attributes."
    common = sorted(seen, key=lambda key: (-seen[key], key))[:_MOST_NAMES]
    listed = ", ".join(repr(key[:_LONGEST_NAME]) for key in common)
    more = f" and {len(seen) - len(common):,} more" if len(seen) > len(common) else ""
    return (
        f"Its spans have the attributes {listed}{more}. Export whole traces from one of the producers in "
        "docs/producers.md, or set gen_ai.operation.name to chat or execute_tool on the spans of calls."
    )
