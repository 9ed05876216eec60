"""A scripted model behind OpenAI's, Anthropic's and Gemini's APIs, on loopback.

Given tools and no tool result yet, it calls the first tool with `arguments`. Otherwise it answers
with the next of `answers`, or else with a text that no other request gets.
"""

import gzip
import json
import threading
import time
import uuid
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import brotli

from otelreplay.conventions.providers import wire
from otelreplay.conventions.providers.wire_rebuild import rebuilt_events

_RESULTS = ('"role": "tool"', "tool_result", "function_call_output", "functionResponse")


class Provider:
    def __init__(self):
        self.url = ""
        self.requests = []
        self.answers = []  # texts, or HTTP statuses
        self.arguments = {"city": "Paris"}
        self.encoding = None
        self.stall = None  # an Event that a stream waits for after its second piece

    def reply(self, path, request):
        self.requests.append(request)
        answer = self.answers.pop(0) if self.answers else f"Answer {len(self.requests)}."
        if isinstance(answer, int):
            return answer, {"error": {"message": "try later", "type": "overloaded"}}
        if path.endswith("embeddings"):
            data = [{"object": "embedding", "index": 0, "embedding": [0.25, len(self.requests)]}]
            return 200, {
                "object": "list",
                "model": request["model"],
                "data": data,
                "usage": {"prompt_tokens": 2},
            }
        tool = None
        if request.get("tools") and not any(mark in json.dumps(request) for mark in _RESULTS):
            first = request["tools"][0]
            tool = (first.get("function") or first.get("functionDeclarations", [first])[0])["name"]
        build = {"completions": _chat, "responses": _responses, "messages": _messages}
        return 200, build.get(path.rpartition("/")[2], _gemini)(request, answer, tool, self.arguments, path)


def _id(prefix):
    return f"{prefix}{uuid.uuid4().hex[:24]}"


def _chat(request, text, tool, arguments, _):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    calls = [{"index": 0, "id": _id("call_"), "type": "function", "function": function}]
    message = {"role": "assistant"} | ({"content": None, "tool_calls": calls} if tool else {"content": text})
    head = {"id": _id("chatcmpl-"), "created": int(time.time()), "model": request["model"]}
    usage = {"usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}}
    end = {"index": 0, "finish_reason": "tool_calls" if tool else "stop"}
    if not request.get("stream"):
        return head | usage | {"object": "chat.completion", "choices": [end | {"message": message}]}
    head["object"] = "chat.completion.chunk"
    pieces = [{"role": "assistant", "content": text[at : at + 5]} for at in range(0, len(text), 5)]
    chunks = [head | {"choices": [{"index": 0, "delta": delta}]} for delta in ([message] if tool else pieces)]
    return [{"data": c} for c in (*chunks, head | usage | {"choices": [end | {"delta": {}}]}, "[DONE]")]


def _responses(request, text, tool, arguments, _):
    item = {
        "type": "function_call",
        "call_id": _id("call_"),
        "name": tool,
        "arguments": json.dumps(arguments),
    }
    if not tool:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        item = {"type": "message", "role": "assistant", "content": content}
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    body = {
        "id": _id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "model": request["model"],
    }
    body |= {"status": "completed", "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    body |= {"output": [item | {"id": _id("msg_"), "status": "completed"}], "usage": usage}
    return rebuilt_events(body, wire.RESPONSES) if request.get("stream") else body


def _messages(request, text, tool, arguments, _):
    block = {"type": "tool_use", "id": _id("toolu_"), "name": tool, "input": arguments}
    body = {"id": _id("msg_"), "type": "message", "role": "assistant", "model": request["model"]}
    body |= {"content": [block if tool else {"type": "text", "text": text}]}
    body |= {
        "stop_reason": "tool_use" if tool else "end_turn",
        "usage": {"input_tokens": 100, "output_tokens": 10},
    }
    if request.get("stream"):
        return rebuilt_events(body, wire.MESSAGES)
    if request.get("thinking"):
        body["content"].insert(0, {"type": "thinking", "thinking": "Hm.", "signature": uuid.uuid4().hex})
    return body


def _gemini(request, text, tool, arguments, path):
    def body(part, **end):
        usage = {"promptTokenCount": 100, "candidatesTokenCount": 10}
        return {
            "candidates": [{"content": {"role": "model", "parts": [part]}, **end}],
            "usageMetadata": usage,
        }

    if "stream" in path and not tool:
        return [{"data": body({"text": text[:3]})}, {"data": body({"text": text[3:]}, finishReason="STOP")}]
    whole = body(
        {"functionCall": {"name": tool, "args": arguments}} if tool else {"text": text}, finishReason="STOP"
    )
    return [{"data": whole}] if "stream" in path else whole


def _framed(event):
    data = event["data"] if isinstance(event["data"], str) else json.dumps(event["data"])
    return ((f"event: {event['event']}\n" if "event" in event else "") + f"data: {data}\n\n").encode()


@contextmanager
def providing():
    provider = Provider()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, answer = provider.reply(self.path.partition("?")[0], request)
            is_stream = isinstance(answer, list)
            pieces = [_framed(event) for event in answer] if is_stream else [json.dumps(answer).encode()]
            self.send_response(status)
            self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
            self.send_header("Set-Cookie", "session=header-of-the-answer")
            self.send_header("retry-after-ms", "1")
            if provider.encoding:
                self.send_header("Content-Encoding", provider.encoding)
                pieces = [{"gzip": gzip, "br": brotli}[provider.encoding].compress(b"".join(pieces))]
            self.end_headers()
            with suppress(OSError):  # the reader may have left
                for at, piece in enumerate(pieces):
                    if at == 2 and provider.stall:
                        provider.stall.wait(30)
                    self.wfile.write(piece)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        provider.url = f"http://127.0.0.1:{server.server_port}"
        try:
            yield provider
        finally:
            if provider.stall:
                provider.stall.set()
            server.shutdown()
