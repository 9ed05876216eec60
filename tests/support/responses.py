"""Spans as one JSON response of each tool. A span is its trace's id, its own id, its start and a text."""

import json


def logfire_rows(spans):
    return [
        {"trace_id": trace, "span_id": own, "span_name": "n", "start_timestamp": start, "duration": 0.5}
        | {"attributes": {"text": text}}
        for trace, own, start, text in spans
    ]


def braintrust_rows(spans):
    return [
        {"root_span_id": trace, "span_id": own, "span_attributes": {}, "created": start, "output": text}
        for trace, own, start, text in spans
    ]


def flat_rows(spans):
    return [
        {"traceId": trace, "spanId": own, "name": "n", "startTimeUnixNano": start, "durationNano": 5}
        | {"attributes": {"text": text}}
        for trace, own, start, text in spans
    ]


def mlflow_traces(spans):
    return [{"info": {"trace_id": row["traceId"]}, "data": {"spans": [row]}} for row in flat_rows(spans)]


def _logfire(shape):
    def response(spans):
        rows = logfire_rows(spans)
        return shape([{"name": name} for name in rows[0]], rows)

    return response


def _insights(spans):
    rows = [{"traceId": row["traceId"], "@message": json.dumps(row), "@ptr": "x"} for row in flat_rows(spans)]
    return {
        "queryLanguage": "CWLI",
        "results": [[{"field": field, "value": value} for field, value in row.items()] for row in rows],
        "statistics": {"recordsMatched": float(len(rows))},
        "status": "Complete",
    }


def _mlflow_columns(spans):
    rows = [
        {"trace_id": trace["info"]["trace_id"], "trace": json.dumps(trace), "spans": trace["data"]["spans"]}
        for trace in mlflow_traces(spans)
    ]
    return {name: {str(at): row[name] for at, row in enumerate(rows)} for name in rows[0]}


RESPONSES = {
    "logfire": _logfire(lambda columns, rows: {"schema": {"fields": columns}, "data": rows}),
    "logfire rows": _logfire(lambda columns, rows: {"columns": columns, "rows": rows}),
    "logfire columns": _logfire(
        lambda columns, rows: {
            "columns": [it | {"values": [row[it["name"]] for row in rows]} for it in columns]
        }
    ),
    "insights": _insights,
    "log events": lambda spans: {
        "events": [{"timestamp": 1, "message": json.dumps(row), "eventId": "1"} for row in flat_rows(spans)]
    },
    "btql": lambda spans: {"schema": {"type": "array"}, "data": braintrust_rows(spans)},
    "mlflow search": lambda spans: {"traces": mlflow_traces(spans), "next_page_token": None},
    "mlflow columns": _mlflow_columns,
    "separate header": lambda spans: {
        "meta": [{"name": name} for name in flat_rows(spans[:1])[0]],
        "data": [list(row.values()) for row in flat_rows(spans)],
    },
}
