"""A loopback server that answers in the shapes of many providers' APIs, and counts what reaches it."""

import base64
import gzip
import json
import os
import struct
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from zlib import crc32

import pytest

SOUND = bytes(range(256)) * 8
USAGE = {"inputTokens": 11, "outputTokens": 3, "totalTokens": 14}


def aws_message(name, data, kind="event"):
    fields = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    head = b"".join(
        struct.pack(f">B{len(k)}sBH{len(v)}s", len(k), k.encode(), 7, len(v), v.encode())
        for k, v in fields.items()
    )
    body = json.dumps(data | {"p": os.urandom(3).hex()}).encode()
    start = struct.pack(">II", len(head) + len(body) + 16, len(head))
    start += struct.pack(">I", crc32(start)) + head + body
    return start + struct.pack(">I", crc32(start))


def converse_stream(say):
    tool = {"toolUse": {"toolUseId": "tooluse_" + os.urandom(11).hex(), "name": "weather"}}
    yield aws_message("messageStart", {"role": "assistant"})
    for piece in (say[:2], say[2:]):
        yield aws_message("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": piece}})
    if say == "Overloaded":
        yield aws_message("throttlingException", {"message": "Slow down."}, "exception")
        return
    yield aws_message("contentBlockStart", {"contentBlockIndex": 1, "start": tool})
    for piece in ('{"city":', '"Oslo"}'):
        yield aws_message(
            "contentBlockDelta", {"contentBlockIndex": 1, "delta": {"toolUse": {"input": piece}}}
        )
    yield aws_message("messageStop", {"stopReason": "tool_use"})
    yield aws_message("metadata", {"usage": USAGE, "metrics": {"latencyMs": time.time_ns() % 997}})


def claude_stream(message, say):
    for event in (
        {"type": "message_start", "message": message | {"content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": say}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 3}},
        {"type": "message_stop"},
    ):
        yield aws_message("chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()})


def cohere_stream(fresh, say):
    for event in (
        {"type": "message-start", "id": fresh, "delta": {"message": {"role": "assistant", "content": []}}},
        {
            "type": "content-start",
            "index": 0,
            "delta": {"message": {"content": {"type": "text", "text": ""}}},
        },
        {"type": "content-delta", "index": 0, "delta": {"message": {"content": {"text": say}}}},
        {"type": "message-end", "delta": {"finish_reason": "COMPLETE"}},
    ):
        yield f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()


def reply(path, asked, say):
    """Returns a JSON body, or a content type and the pieces of a body. Ids and times differ in each."""
    fresh, now, last = os.urandom(16).hex(), int(time.time()), path.rpartition("/")[2]
    said, tokens = {"role": "assistant", "content": say}, {"input_tokens": 11, "output_tokens": 3}
    blocks = said | {"content": [{"type": "text", "text": say}]}
    claude = blocks | {"id": f"msg_{fresh}", "type": "message", "stop_reason": "end_turn", "usage": tokens}
    llama = {"model": "llama3", "message": said, "done": True, "total_duration": time.time_ns() % 997}
    if "/responses" in path:
        item = said | {"type": "message", "content": [{"type": "output_text", "text": say}]}
        done = {"status": "queued"} if asked.get("background") else {"status": "completed", "output": [item]}
        own = last if last.startswith("resp_") else f"resp_{fresh}"
        return {"id": own, "object": "response", "created_at": now, "output": []} | done
    if last == "converse-stream":
        return "application/vnd.amazon.eventstream", converse_stream(say)
    if last == "invoke-with-response-stream":
        return "application/vnd.amazon.eventstream", claude_stream(claude, say)
    if last == "speech":
        return "audio/mpeg", [SOUND, say.encode()]
    if path == "/api/chat" and asked.get("stream"):
        lines = (llama | {"done": False}, llama | {"message": said | {"content": ""}})
        return "application/x-ndjson", [json.dumps(line).encode() + b"\n" for line in lines]
    if path == "/v2/chat":
        whole = {"id": fresh, "finish_reason": "COMPLETE", "message": blocks}
        return ("text/event-stream", cohere_stream(fresh, say)) if asked.get("stream") else whole
    chat = {"id": f"chatcmpl-{fresh}", "object": "chat.completion", "created": now, "model": "m", "usage": {}}
    return {
        "completions": chat | {"choices": [{"index": 0, "finish_reason": "stop", "message": said}]},
        "converse": {
            "output": {"message": said | {"content": [{"text": say}]}},
            "stopReason": "end_turn",
            "usage": USAGE,
            "metrics": {"latencyMs": time.time_ns() % 997},
        },
        "invoke": claude if "anthropic_version" in asked else {"generation": say},
        "chat": llama,
        "conversations": {"id": f"conv_{fresh}", "object": "conversation", "created_at": now},
        "moderations": {"id": f"modr-{fresh}", "model": "m", "results": [{"flagged": say != "Sunny"}]},
        "count_tokens": {"input_tokens": len(say)},
        "generations": {"created": now, "data": [{"b64_json": base64.b64encode(say.encode()).decode()}]},
        "7:generateContent": {
            "candidates": [{"content": {"parts": [{"text": say}]}, "finishReason": "STOP"}]
        },
    }.get(last, {"text": say})


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        data = self.rfile.read(int(self.headers.get("content-length") or 0))
        self.server.seen.append(self.path)
        asked = json.loads(data) if data.startswith(b"{") else {}
        answer, status, headers = reply(self.path.partition("?")[0], asked, self.server.say), 200, {}
        if self.path.startswith("/upload/"):
            answer = {"file": {"name": "files/call"}}
            headers = {
                "x-goog-upload-url": f"{self.server.url}/upload/v1beta/files?upload_id=1",
                "x-goog-upload-status": "final",
            }
        if self.server.say == "Denied":
            answer, status, headers = (
                {"message": "No."},
                403,
                {"x-amzn-errortype": "AccessDeniedException:url"},
            )
        kind, pieces = (
            ("application/json", [json.dumps(answer).encode()]) if isinstance(answer, dict) else answer
        )
        if kind == "application/json" and "gzip" in self.headers.get("accept-encoding", ""):
            pieces, headers = [gzip.compress(pieces[0])], headers | {"content-encoding": "gzip"}
        self.send_response(status)
        for name, value in (headers | {"content-type": kind, "transfer-encoding": "chunked"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in (*pieces, b"")))

    do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def host(monkeypatch):
    """`say` is what every model answers, and `seen` lists the paths that were asked for."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.seen, server.say, server.address = [], "Sunny", f"127.0.0.1:{server.server_port}"
    server.url = f"http://{server.address}"
    server.handle_error = lambda *_: None  # a client may hang up in the middle of a stream
    monkeypatch.setenv("OTELREPLAY_INSTRUMENTATION", "none")
    monkeypatch.setenv("MODEL_HOST", server.url)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()
