"""A scripted model on loopback, for OpenAI's chat and responses APIs.

A script is a list of replies, which `programs/shop.py` puts into the base URL. A reply is a text, a list of
tool calls, or an item of the responses API. `TOTAL` in it stands for the last total in the request.
"""

import json
import re
import threading
import uuid
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 25}
RESPONSES_USAGE = {
    "input_tokens": 20,
    "output_tokens": 5,
    "total_tokens": 25,
    "input_tokens_details": {"cached_tokens": 0},
    "output_tokens_details": {"reasoning_tokens": 0},
}


def new_id(prefix):
    return prefix + uuid.uuid4().hex[:24]


def chat(request, reply):
    message, finish = {"role": "assistant", "content": reply}, "stop"
    if isinstance(reply, list):
        functions = [{"name": name, "arguments": json.dumps(arguments)} for name, arguments in reply]
        batch = new_id("call_")  # smolagents sorts the results of parallel calls by their ids
        calls = [
            {"index": at, "id": f"{batch}{at}", "type": "function", "function": function}
            for at, function in enumerate(functions)
        ]
        message, finish = message | {"content": None, "tool_calls": calls}, "tool_calls"
    head = {"id": new_id("chatcmpl-"), "created": 1, "model": request["model"]}
    if not request.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return json.dumps(head | {"object": "chat.completion", "choices": [choice], "usage": USAGE})
    chunks = [
        {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": USAGE},
    ]
    events = [json.dumps(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
    return "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"])


def responses(request, reply):
    if isinstance(reply, str):
        text = {"type": "output_text", "text": reply, "annotations": []}
        items = [{"type": "message", "role": "assistant", "content": [text]}]
    elif isinstance(reply, list):
        items = [
            {"type": "function_call", "name": name, "arguments": json.dumps(given)} for name, given in reply
        ]
    else:
        items = [reply]
    for item in items:
        item |= {"id": new_id("item_"), "status": "completed"}
        if item["type"] != "message":
            item["call_id"] = new_id("call_")
    head = {"id": new_id("resp_"), "object": "response", "created_at": 1, "model": request["model"]}
    whole = head | {"status": "completed", "output": items, "usage": RESPONSES_USAGE}
    if not request.get("stream"):
        return json.dumps(whole)
    events = [{"type": "response.created", "response": head | {"status": "in_progress", "output": []}}]
    for at, item in enumerate(items):  # only function calls are streamed
        place = {"output_index": at, "item_id": item["id"]}
        events += [
            place | {"type": "response.output_item.added", "item": item | {"arguments": ""}},
            place | {"type": "response.function_call_arguments.delta", "delta": item["arguments"]},
            place | {"type": "response.output_item.done", "item": item},
        ]
    events.append({"type": "response.completed", "response": whole})
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        _, scene, script, *_ = self.path.split("/")
        totals = re.findall(r"total\W{1,9}(\d+)", body) or ["0"]
        replies = json.loads(re.sub('"TOTAL"|TOTAL', totals[-1], bytes.fromhex(script).decode()))
        reply = replies[min(self.server.asked[scene], len(replies) - 1)]
        self.server.asked[scene] += 1
        request = json.loads(body)
        answer = (responses if self.path.endswith("responses") else chat)(request, reply).encode()
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if request.get("stream") else "application/json")
        self.send_header("content-length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *args):
        pass


@contextmanager
def serving():
    """Yields the server. Its `asked` counts each scene's requests; clear it to start the scripts again."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = Counter()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
