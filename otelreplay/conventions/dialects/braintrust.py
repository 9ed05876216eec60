"""Braintrust: its rows, and the `braintrust.*` attributes that it accepts over OTLP."""

from otelreplay.conventions import langchain_objects, payloads
from otelreplay.conventions.attributes import recorded, table, text, under
from otelreplay.conventions.dialects import genai
from otelreplay.conventions.dialects.base import Dialect
from otelreplay.conventions.dialects.partial import note_attachments
from otelreplay.conventions.tokens import TokenRule
from otelreplay.model.span import Attributes, Span
from otelreplay.model.step import Kind, Step

PREFIX = "braintrust."
_KEYS = tuple(PREFIX + key for key in ("span_attributes", "input_json", "output_json"))
_KINDS: dict[str, Kind] = {"llm": "llm", "tool": "tool"}
_TOKENS = TokenRule(
    input=("prompt_tokens",),
    output=("completion_tokens",),
    cache_read=("prompt_cached_tokens",),
    cache_write=("prompt_cache_creation_tokens",),
    cache_write_5m=("prompt_cache_creation_5m_tokens",),
    cache_write_1h=("prompt_cache_creation_1h_tokens",),
    total=("tokens",),
    is_cache_apart=False,
)
# A model call's metadata holds its parameters. These keys are the labels among them.
_LABELS = ("provider", "tags", "metadata", "serialized", "name", "braintrust", "invocation_params")
_LABEL_STARTS = ("otelreplay.", "test.case.")


def claims(span: Span) -> bool:
    return not span.attributes.keys().isdisjoint(_KEYS)


def read(span: Span) -> Step | None:
    own = under(span.attributes, PREFIX)
    about, metadata = table(own.get("span_attributes")), table(own.get("metadata"))
    if about.get("type") == "score" or about.get("purpose") == "scorer":
        return None  # A scorer and its model calls judge the agent, and are no part of it.
    asked, answered = recorded(own, "input_json", "input"), recorded(own, "output_json", "output")
    if about.get("type") == "tool" and not span.status_code and _repeats_answer(own, metadata):
        return None
    if isinstance(asked, list | str) and metadata.get("instructions") and about.get("type") == "llm":
        asked = {"input": asked, "instructions": metadata["instructions"]}  # the Responses API
    kind = _KINDS.get(text(about, "type") or "") or genai.kind_of(span) or "workflow"
    if kind == "llm" and "embedding" in span.name.lower():  # Its wrappers give these the type `llm` too.
        kind = "embedding"
    step = genai.blank_step(span, kind, "braintrust")
    langchain_objects.read_metadata(step, table(metadata.get("metadata")) | metadata)
    if kind in ("llm", "embedding"):
        step.provider = text(metadata, "provider")
        payloads.read_settings(step, _settings(metadata))
        _TOKENS.read(step, table(own.get("metrics")))
    if step.provider == "anthropic" and isinstance(asked, list):  # Its wrapper lists the system prompt last.
        asked = sorted(asked, key=lambda message: table(message).get("role") != "system")
    payloads.read_content(step, asked, answered)
    genai.fill_missing(step, span)
    note_attachments(step, "braintrust_attachment", asked, answered)
    return step


def _repeats_answer(own: Attributes, metadata: Attributes) -> bool:
    """A client's wrapper adds a span with no result for each call that the model's answer asks for.

    Only a hosted agent's tool spans, which belong to a turn, are in no answer.
    """
    has_result = not own.keys().isdisjoint(("output_json", "output"))
    return "tool_type" in metadata and "turn_id" not in metadata and not has_result


def _settings(metadata: Attributes) -> Attributes:
    return table(metadata.get("invocation_params")) | {
        key: value
        for key, value in metadata.items()
        if key not in _LABELS and not key.startswith(_LABEL_STARTS) and not key.endswith(("run_id", "unId"))
    }


DIALECT = Dialect(
    name="braintrust",
    prefixes=_KEYS,
    namespaces=("braintrust.input", "braintrust.input_json", "braintrust.output", "braintrust.output_json"),
    claims=claims,
    read=read,
    content_fix="export the spans with their input and output",
    json_keys=_KEYS[1:],
    has_bare_arguments=True,
)
