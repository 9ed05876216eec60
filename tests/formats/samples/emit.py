"""Runs one small agent under a tracer, against a scripted model on loopback, and saves what it emits.

python emit.py mlflow|braintrust|logfire OUT [STOCK]
"""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

os.environ |= {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "1",
    "MLFLOW_ENABLE_ASYNC_TRACE_LOGGING": "false",
}
producer, out, in_stock = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 3
CALL = {
    "id": f"call_{os.urandom(12).hex()}",
    "type": "function",
    "function": {"name": "stock", "arguments": '{"item": "kite"}'},
}
TOOLS = [{"type": "function", "function": {"name": "stock", "parameters": {"type": "object"}}}]


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        data = self.rfile.read(int(self.headers["content-length"]))
        answer = {"id": f"chatcmpl-{os.urandom(12).hex()}"}
        if self.path.endswith("/chat/completions"):
            is_first = len(json.loads(data)["messages"]) == 2
            said = {"tool_calls": [CALL]} if is_first else {"content": "Yes."}
            choice = {
                "index": 0,
                "finish_reason": "tool_calls" if is_first else "stop",
                "message": {"role": "assistant", **said},
            }
            usage = {
                "prompt_tokens": 1000,
                "completion_tokens": 5,
                "total_tokens": 1005,
                "prompt_tokens_details": {"cached_tokens": 400},
            }
            answer |= {
                "object": "chat.completion",
                "created": 1,
                "model": "gpt-4o-mini",
                "choices": [choice],
                "usage": usage,
            }
        elif self.path.endswith("/messages"):
            usage = {
                "input_tokens": 600,
                "cache_read_input_tokens": 300,
                "cache_creation_input_tokens": 100,
                "output_tokens": 5,
            }
            answer |= {
                "type": "message",
                "role": "assistant",
                "model": "claude-sonnet-4-5",
                "stop_reason": "end_turn",
                "content": [{"type": "text", "text": "Polite."}],
                "usage": usage,
            }
        body = json.dumps(answer).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def stock(item):
    return {"count": in_stock}


def shop(question):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": question}]
    gpt.chat.completions.create(model="gpt-4o-mini", messages=messages, tools=TOOLS, temperature=0.2)
    result = {"role": "tool", "tool_call_id": CALL["id"], "content": json.dumps(stock(item="kite"))}
    messages = [*messages, {"role": "assistant", "tool_calls": [CALL]}, result]
    answer = (
        gpt.chat.completions.create(model="gpt-4o-mini", messages=messages, tools=TOOLS, temperature=0.2)
        .choices[0]
        .message.content
    )
    claude.messages.create(
        model="claude-sonnet-4-5",
        max_tokens=9,
        system="Judge the tone.",
        messages=[{"role": "user", "content": answer}],
    )
    return answer


def with_mlflow():
    global stock
    import mlflow
    from mlflow.entities.trace_location import MlflowExperimentLocation
    from mlflow.tracing.export.mlflow_v3 import MlflowV3SpanExporter

    mlflow.set_tracking_uri(url)
    mlflow.tracing.set_destination(MlflowExperimentLocation("1"))
    # This takes the trace where it would be sent to the tracking server.
    MlflowV3SpanExporter._log_trace = lambda self, trace, *_, **__: out.write_text(trace.to_json() + "\n")
    mlflow.openai.autolog()
    mlflow.anthropic.autolog()
    stock = mlflow.trace(stock, span_type="TOOL")
    mlflow.trace(shop, span_type="AGENT")("Any kites?")


def with_braintrust():
    global stock, gpt, claude
    os.environ |= {"BRAINTRUST_APP_URL": url, "BRAINTRUST_API_URL": url}
    import braintrust
    from braintrust.logger import _internal_with_memory_background_logger
    from braintrust.test_helpers import init_test_logger, simulate_login

    simulate_login()
    init_test_logger("shop")
    with _internal_with_memory_background_logger() as rows:
        gpt, claude = braintrust.wrap_openai(gpt), braintrust.wrap_anthropic(claude)
        stock = braintrust.traced(type="tool")(stock)
        braintrust.traced(type="task")(shop)("Any kites?")
        out.write_text(
            "".join(json.dumps(row, default=lambda v: v.model_dump()) + "\n" for row in rows.pop())
        )


def with_logfire():
    global stock
    import logfire
    from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

    with out.open("w") as file:
        exporter = ConsoleSpanExporter(out=file, formatter=lambda span: span.to_json(indent=None) + "\n")
        logfire.configure(
            send_to_logfire=False,
            console=False,
            metrics=False,
            additional_span_processors=[SimpleSpanProcessor(exporter)],
        )
        logfire.instrument_openai(gpt, version=1)  # Version 2 writes plain `gen_ai.*`.
        logfire.instrument_anthropic(claude, version=1)
        stock = logfire.instrument(record_return=True)(stock)
        logfire.instrument(shop)("Any kites?")


server = HTTPServer(("127.0.0.1", 0), Model)
threading.Thread(target=server.serve_forever, daemon=True).start()
url = f"http://127.0.0.1:{server.server_port}"

import anthropic  # noqa: E402
import openai  # noqa: E402

gpt, claude = (
    openai.OpenAI(base_url=url, api_key="unused"),
    anthropic.Anthropic(base_url=url, api_key="unused"),
)
{"mlflow": with_mlflow, "braintrust": with_braintrust, "logfire": with_logfire}[producer]()
