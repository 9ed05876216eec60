"""One small agent run, written as each tool exports it."""

import base64
import json
import uuid
from datetime import UTC, datetime
from pathlib import Path

from otelreplay.conventions.assembly.trials import derive_trials
from otelreplay.formats.files import read_spans
from otelreplay.formats.otlp import json_codec
from otelreplay.model.span import Event, Resource, Scope, Span

TRACE = "0af7651916cd43dd8448eb211c80319c"
START = 1_760_000_000_123_456_000
SECOND = 10**9
CALL = {"id": "call_1", "type": "function", "function": {"name": "price", "arguments": '{"city": "Köln"}'}}
ASKED = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Price of Köln?"}]
ANSWER = {"role": "assistant", "content": None, "tool_calls": [CALL]}
# What every export below must come to.
MESSAGES = [
    {"role": "system", "parts": [{"type": "text", "content": "Be brief."}]},
    {"role": "user", "parts": [{"type": "text", "content": "Price of Köln?"}]},
]
REQUEST = {"type": "tool_call", "id": "call_1", "name": "price", "arguments": {"city": "Köln"}}
STORY = [
    ("llm", "gpt-4o", MESSAGES, [{"role": "assistant", "parts": [REQUEST]}], 12, 5, {}),
    ("tool", "price", {"city": "Köln"}, {"eur": 120}, None, None, {}),
]


def run_of(model=None, tool=None, model_events=(), tool_events=()):
    """An agent with a model call and a tool call, which have the attributes given."""
    model = model or {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.input.messages": json.dumps(ASKED, ensure_ascii=False),
        "gen_ai.output.messages": json.dumps([ANSWER]),
        "gen_ai.usage.input_tokens": 12,
        "gen_ai.usage.output_tokens": 5,
    }
    tool = tool or {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "price",
        "gen_ai.tool.call.arguments": '{"city": "Köln"}',
        "gen_ai.tool.call.result": '{"eur": 120}',
    }
    top = "00f067aa0ba902b7"
    parts = [
        (top, None, "invoke_agent bot", 0, 5, {"gen_ai.operation.name": "invoke_agent"}, ()),
        ("b7ad6b7169203331", top, "chat", 1, 2, model, model_events),
        ("c7ad6b7169203332", top, "price", 3, 4, tool, tool_events),
    ]
    about = {"resource": Resource({"service.name": "shop"}), "scope": Scope("maker", "1")}
    return [
        Span(
            *(TRACE, span_id, parent, name, START + start * SECOND, START + end * SECOND, attributes),
            events=[Event(event, START, said) for event, said in events],
            **about,
        )
        for span_id, parent, name, start, end, attributes, events in parts
    ]


def steps_of(spans):
    return [step for trial in derive_trials([list(spans)]) for step in trial.steps]


def story_of(spans):
    return [
        (s.kind, s.model or s.name, s.input, s.output, s.input_tokens, s.output_tokens, s.gaps)
        for s in steps_of(spans)
        if not s.is_container
    ]


def written(content, name="t.json"):
    if not isinstance(content, str | bytes):
        content = json.dumps(content, ensure_ascii=False)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(name)


def read(content):
    return list(read_spans(written(content)))


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def iso(nanoseconds):
    return (
        f"{datetime.fromtimestamp(nanoseconds // SECOND, UTC):%Y-%m-%dT%H:%M:%S}.{nanoseconds % SECOND:09}Z"
    )


def b64(hex_id):
    return base64.b64encode(bytes.fromhex(hex_id)).decode()


def as_uuid(hex_id):
    return str(uuid.UUID(hex_id.zfill(32)))


def flat(spans, write_id=str, write_time=int):
    return [
        {
            "trace_id": write_id(span.trace_id),
            "span_id": write_id(span.span_id),
            "parent_span_id": span.parent_span_id and write_id(span.parent_span_id),
            "name": span.name,
            "start_time": write_time(span.start_ns),
            "end_time": write_time(span.end_ns),
            "attributes": span.attributes,
            "resource": {"attributes": span.resource.attributes},
            "scope": {"name": "maker", "version": "1"},
        }
        for span in spans
    ]


def tempo(spans):
    text = json.dumps(json_codec.encode_spans(spans)).replace("resourceSpans", "batches")
    text = text.replace("scopeSpans", "instrumentationLibrarySpans").replace(
        '"scope"', '"instrumentationLibrary"'
    )
    for hex_id in (TRACE, *(span.span_id for span in spans)):
        text = text.replace(hex_id, b64(hex_id))
    return json.loads(text)


def jaeger(spans):
    def tags(attributes):
        kinds = {str: "string", int: "int64"}
        return [{"key": k, "type": kinds[type(v)], "value": v} for k, v in attributes.items()]

    def ids(span_id):
        return {"traceID": TRACE.lstrip("0"), "spanID": span_id.lstrip("0")}

    listed = [
        ids(span.span_id)
        | {
            "operationName": span.name,
            "references": [{"refType": "CHILD_OF"} | ids(span.parent_span_id)] if span.parent_span_id else [],
            "startTime": span.start_ns // 1000,
            "duration": (span.end_ns - span.start_ns) // 1000,
            "tags": tags(span.attributes | {"otel.scope.name": "maker", "otel.scope.version": "1"}),
            "processID": "p1",
        }
        for span in spans
    ]
    return {"data": [{"spans": listed, "processes": {"p1": {"serviceName": "shop"}}}], "errors": None}


def clickhouse(spans):
    return [
        {
            "Timestamp": iso(span.start_ns).replace("T", " ").rstrip("Z"),
            "TraceId": span.trace_id,
            "SpanId": span.span_id,
            "ParentSpanId": span.parent_span_id or "",
            "SpanName": span.name,
            "SpanKind": "Internal",
            "ServiceName": "shop",
            "SpanAttributes": {key: str(value) for key, value in span.attributes.items()},
            "Duration": str(span.end_ns - span.start_ns),
            "StatusCode": "Unset",
            "Events.Timestamp": [iso(event.time_ns) for event in span.events],
            "Events.Name": [event.name for event in span.events],
            "Events.Attributes": [event.attributes for event in span.events],
        }
        for span in spans
    ]


def phoenix_rows():
    """As in `get_spans_dataframe()`, where a list of messages is one cell."""
    call = {"tool_call.id": "call_1"} | {f"tool_call.function.{k}": v for k, v in CALL["function"].items()}
    cells = {
        "AGENT": {},
        "LLM": {
            "llm.model_name": "gpt-4o",
            "llm.input_messages": [{f"message.{k}": v for k, v in message.items()} for message in ASKED],
            "llm.output_messages": [{"message.role": "assistant", "message.tool_calls": [call]}],
            "llm.token_count.prompt": 12.0,
            "llm.token_count.completion": 5.0,
        },
        "TOOL": {"tool.name": "price", "input.value": "{'city': 'Köln'}", "output.value": '{"eur": 120}'},
    }
    return [
        {
            "name": span.name,
            "span_kind": kind,
            "parent_id": span.parent_span_id,
            "start_time": iso(span.start_ns),
            "end_time": iso(span.end_ns),
            "context.span_id": span.span_id,
            "context.trace_id": TRACE,
        }
        | {f"attributes.{key}": own.get(key) for key in cells["LLM"] | cells["TOOL"]}
        for span, (kind, own) in zip(run_of(), cells.items(), strict=True)
    ]


def langsmith_runs():
    usage = {"prompt_tokens": 12, "completion_tokens": 5}
    content = [
        ("chain", {"question": "Price of Köln?"}, {"answer": "120"}),
        ("llm", {"model": "gpt-4o", "messages": ASKED}, {"choices": [{"message": ANSWER}], "usage": usage}),
        ("tool", {"input": "{'city': 'Köln'}"}, {"output": {"eur": 120}}),
    ]
    # Version 7 UUIDs of one millisecond begin alike.
    ids = [f"019c5e97-dbf1-7013-ac8c-c100c254d28{n}" for n in range(3)]
    return [
        {
            "id": run_id,
            "parent_run_id": span.parent_span_id and ids[0],
            "name": span.name,
            "run_type": kind,
            "start_time": iso(span.start_ns)[:-4],
            "end_time": iso(span.end_ns)[:-4],
            "inputs": asked,
            "outputs": answered,
        }
        for run_id, span, (kind, asked, answered) in zip(ids, run_of(), content, strict=True)
    ]


def posts_and_patches(runs):
    ending = ("end_time", "outputs")
    posts = [{key: value for key, value in run.items() if key not in ending} for run in runs]
    return posts, [{key: run[key] for key in ("id", *ending)} for run in runs]


def langfuse_observations():
    usage = {"input": 10, "input_cache_read": 2, "output": 5, "total": 17}
    content = [
        {"type": "SPAN", "input": "Price of Köln?"},
        {"type": "GENERATION", "input": ASKED, "output": ANSWER, "model": "gpt-4o", "usageDetails": usage},
        {
            "type": "TOOL",
            "input": {"args": [], "kwargs": {"city": "Köln"}},
            "output": json.dumps('{"eur": 120}'),
        },
    ]
    return [
        {
            "id": f"my {span.span_id}",
            "traceId": "ticket-7",
            "parentObservationId": span.parent_span_id and f"my {span.parent_span_id}",
            "name": span.name,
            "startTime": iso(span.start_ns),
            "endTime": iso(span.end_ns),
        }
        | own
        for span, own in zip(run_of(), content, strict=True)
    ]
