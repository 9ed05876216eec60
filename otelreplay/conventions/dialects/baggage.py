"""Tells a model call from a span that only carries a model's name."""

from otelreplay.conventions.attributes import first, text
from otelreplay.model.span import KIND_CLIENT, Span

# Baggage can copy these to every span of a request, so they do not show that a span is a call.
_COPIED = (
    *("gen_ai.request.model", "gen_ai.response.model", "gen_ai.system", "gen_ai.provider.name"),
    *("gen_ai.operation.name", "gen_ai.conversation.id", "gen_ai.agent.name", "gen_ai.agent.id"),
)
_DATABASE = ("db.system", "db.system.name")
_HTTP = ("http.request.method", "http.method", "http.route")


def only_names_a_model(span: Span) -> bool:
    """Recognises a span of other work, such as a query, to which baggage has added a model's name."""
    attributes = span.attributes
    if any(key.startswith(("gen_ai.", "llm.")) and key not in _COPIED for key in attributes):
        return False
    model = text(attributes, "gen_ai.request.model", "gen_ai.response.model")
    if model is None or any(event.name.startswith("gen_ai.") for event in span.events):
        return False
    if first(attributes, *_DATABASE) is not None:
        return True
    if "gen_ai.operation.name" in attributes or model in span.name:
        return False
    if first(attributes, *_HTTP) is not None:
        return True
    return span.kind != KIND_CLIENT and first(attributes, "gen_ai.system", "gen_ai.provider.name") is None
