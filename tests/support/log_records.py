"""A span with no content, and the log record that holds its content."""

import json

from otelreplay.model.span import LogRecord, Resource, Scope
from tests.support.traces import case, llm, spans, text

RESOURCE = Resource({"service.name": "bot"})


def record(span, name, body=None, **attributes):
    return LogRecord(
        name, span.start_ns, span.trace_id, span.span_id, attributes, RESOURCE, Scope("app"), body
    )


def details(span, system="Be brief."):
    content = {
        "gen_ai.system_instructions": [{"type": "text", "content": system}],
        "gen_ai.input.messages": [text("user", "Yes"), text("user", "Yes")],
        "gen_ai.output.messages": json.dumps([text("assistant", "Done.")]),
    }
    return [record(span, "gen_ai.client.inference.operation.details", **content)]


def bare():
    return spans(case(llm(None, None)))
