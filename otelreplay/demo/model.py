"""A scripted model behind OpenAI's chat API, on loopback. Its answers depend on the request."""

import json
import re
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]
Script = Callable[[Json], Json]  # takes a request, and returns the assistant's message


def call(name: str, **arguments: Any) -> Json:
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": f"call_{uuid.uuid4().hex[:24]}", "type": "function", "function": function}


def support_script(request: Json) -> Json:
    system, ticket = (message["content"] for message in request["messages"][:2])
    if "Classify" in system:
        return {"content": "billing" if re.search("refund|charge", ticket) else "shipping"}
    facts: Json = {}
    for message in request["messages"]:
        if message["role"] == "tool":
            facts |= json.loads(message["content"])
    order = "".join(re.findall(r"A-\d+", ticket)[:1])
    if "tools" not in request:
        if "refunded" in facts:
            return {"content": f"We have refunded ${facts['refunded']} for order {order}."}
        return {"content": f"Order {order} is {facts['status']} and arrives in {facts['days']} days."}
    if not facts:
        asked = "get_refund_policy" if "billing" in system else "track_parcel"
        return {"tool_calls": [call("lookup_order", order_id=order), call(asked, order_id=order)]}
    if "refund_percent" in facts and "refunded" not in facts:
        amount = facts["total"] * facts["refund_percent"] // 100
        return {"tool_calls": [call("issue_refund", order_id=order, amount=amount)]}
    return {"content": "Done."}


@contextmanager
def serving(script: Script = support_script) -> Iterator[str]:
    """Runs a server for the duration of the block, and yields its base URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            answer = _completion(request, script(request))
            body = _as_stream(answer) if request.get("stream") else json.dumps(answer).encode()
            self.send_response(200)
            self.send_header(
                "Content-Type", "text/event-stream" if request.get("stream") else "application/json"
            )
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def _completion(request: Json, message: Json) -> Json:
    asked, answered = (len(json.dumps(part)) // 4 for part in (request["messages"], message))
    reason = "tool_calls" if "tool_calls" in message else "stop"
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex[:24]}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": request["model"],
        "choices": [
            {"index": 0, "finish_reason": reason, "message": {"role": "assistant", "content": None} | message}
        ],
        "usage": {"prompt_tokens": asked, "completion_tokens": answered, "total_tokens": asked + answered},
    }


def _as_stream(answer: Json) -> bytes:
    choice = answer["choices"][0]
    message = choice["message"]
    deltas: list[Json] = [{"role": "assistant"}]
    deltas += [{"content": word} for word in re.findall(r"\S+\s*", message["content"] or "")]
    deltas += [
        {"tool_calls": [{"index": at} | asked]} for at, asked in enumerate(message.get("tool_calls", ()))
    ]
    head = {key: answer[key] for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
    chunks = [head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    last = {"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}
    chunks.append(head | {"choices": [last], "usage": answer["usage"]})
    return "".join(f"data: {data}\n\n" for data in (*map(json.dumps, chunks), "[DONE]")).encode()
