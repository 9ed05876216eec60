"""A rich request and answer for each provider's API, sent through its real SDK to a server on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
FUNCTION = {"name": "refund", "description": "Pays back.", "parameters": SCHEMA}
IMAGE = "data:image/png;base64,QUFB"
CALL = {"id": "call_1", "type": "function", "function": {"name": "refund", "arguments": '{"id": "A-1"}'}}

CHAT = {
    "model": "gpt-4o",
    "messages": [
        {"role": "developer", "content": "Be brief."},
        {
            "role": "user",
            "name": "ann",
            "content": [
                {"type": "text", "text": "Refund this."},
                {"type": "image_url", "image_url": {"url": IMAGE, "detail": "low"}},
                {"type": "input_audio", "input_audio": {"data": "QkJC", "format": "wav"}},
                {"type": "file", "file": {"file_id": "file-a"}},
            ],
        },
        {"role": "assistant", "content": "Looking.", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "call_1", "content": '{"id": 7, "usage": "paid"}'},
    ],
    "tools": [{"type": "function", "function": FUNCTION | {"strict": True}}],
    "tool_choice": {"type": "function", "function": {"name": "refund"}},
    "response_format": {"type": "json_schema", "json_schema": {"name": "reply", "schema": SCHEMA}},
    "temperature": 0.5,
    "seed": 1,
    "stop": ["END"],
    "parallel_tool_calls": False,
    "service_tier": "flex",
    "user": "ann",
    "metadata": {"team": "returns"},
    "prompt_cache_key": "returns",
    "extra_body": {"top_a": 3, "provider": {"order": ["first"]}},
}
CITATION = {"url": "https://shop.test/a", "title": "Returns", "start_index": 0, "end_index": 4}
SAID = {
    "role": "assistant",
    "content": "Paid.",
    "reasoning_content": "It is due.",
    "annotations": [{"type": "url_citation", "url_citation": CITATION}],
}
HEAD = {"id": "chatcmpl-1", "created": 1, "model": "gpt-4o-2024-08-06", "system_fingerprint": "fp_1"}
USAGE = {"usage": {"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 11}}
LOGPROBS = {"content": [{"token": "Paid", "logprob": -0.5, "bytes": [80], "top_logprobs": []}]}
CHOICE = {"index": 0, "finish_reason": "tool_calls", "logprobs": LOGPROBS}
CHAT_ANSWER = HEAD | USAGE | {"object": "chat.completion", "service_tier": "flex"}
CHAT_ANSWER["choices"] = [CHOICE | {"message": SAID | {"tool_calls": [CALL | {"id": "call_2"}]}}]
CHAT_STREAM = [
    HEAD | {"object": "chat.completion.chunk", "choices": [piece]}
    for piece in (
        {"index": 0, "delta": SAID},
        {"index": 0, "delta": {"content": " Bye.", "tool_calls": [CALL | {"index": 0, "id": "call_2"}]}},
        CHOICE | {"delta": {}},
    )
]

THOUGHT = {"type": "reasoning", "id": "rs_1", "encrypted_content": "gAAA"}
THOUGHT["summary"] = [{"type": "summary_text", "text": "It is due."}]
ASKED = {
    "type": "function_call",
    "id": "fc_1",
    "call_id": "call_1",
    "name": "refund",
    "arguments": '{"id": 7}',
}
RESPONSES = {
    "model": "gpt-5",
    "instructions": "Be brief.",
    "prompt": {"id": "pmpt_a", "version": "2", "variables": {"shop": "Oslo"}},
    "input": [
        {
            "role": "user",
            "content": [
                {"type": "input_text", "text": "Refund this."},
                {"type": "input_image", "image_url": IMAGE, "detail": "low"},
                {"type": "input_file", "filename": "a.pdf", "file_data": "QkJC"},
            ],
        },
        THOUGHT,
        ASKED,
        {"type": "function_call_output", "call_id": "call_1", "output": "paid"},
    ],
    "tools": [
        {"type": "function", "strict": True} | FUNCTION,
        {"type": "mcp", "server_label": "shop", "allowed_tools": ["get_order"], "require_approval": "never"},
        {
            "type": "custom",
            "name": "sql",
            "format": {"type": "grammar", "syntax": "regex", "definition": "a+"},
        },
    ],
    "reasoning": {"effort": "low"},
    "text": {"verbosity": "low"},
    "include": ["reasoning.encrypted_content"],
    "store": False,
}
DONE = {"status": "completed"}
TEXT = {"type": "output_text", "text": "Paid.", "annotations": [{"type": "url_citation"} | CITATION]}
RESPONSES_ANSWER = DONE | {"id": "resp_1", "object": "response", "created_at": 1, "model": "gpt-5-2025-08-07"}
RESPONSES_ANSWER |= {"store": False, "usage": {"input_tokens": 9, "output_tokens": 2, "total_tokens": 11}}
RESPONSES_ANSWER["output"] = [
    THOUGHT,
    DONE | {"type": "web_search_call", "id": "ws_1", "action": {"type": "search", "query": "returns"}},
    {
        "type": "mcp_call",
        "id": "mcp_1",
        "server_label": "shop",
        "name": "get",
        "arguments": "{}",
        "output": "A",
    },
    DONE | {"type": "code_interpreter_call", "id": "ci_1", "container_id": "cntr_1", "code": "2 * 42"},
    {"type": "custom_tool_call", "id": "ctc_1", "call_id": "call_3", "name": "sql", "input": "select 1"},
    DONE | {"type": "shell_call", "id": "sh_1", "call_id": "call_4", "action": {"commands": ["ls"]}},
    DONE | {"type": "message", "id": "msg_1", "role": "assistant", "content": [TEXT]},
    ASKED | {"id": "fc_2", "call_id": "call_2"},
]

USE = {"type": "tool_use", "id": "toolu_1", "name": "refund", "input": {"id": "A-1"}}
THINKING = {"type": "thinking", "thinking": "It is due.", "signature": "c2ln"}
DOCUMENT = {"type": "text", "media_type": "text/plain", "data": "Refund 100%."}
MESSAGES = {
    "model": "claude-haiku-4-5",
    "max_tokens": 2000,
    "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral", "ttl": "5m"}}],
    "messages": [
        {
            "role": "user",
            "content": [
                {"type": "text", "text": "Refund this."},
                {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QUFB"}},
                {"type": "document", "source": DOCUMENT, "citations": {"enabled": True}},
            ],
        },
        {"role": "assistant", "content": [THINKING, USE]},
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "toolu_1", "content": "no", "is_error": True}],
        },
    ],
    "tools": [
        {"name": "refund", "description": "Pays back.", "input_schema": SCHEMA, "strict": True},
        {"type": "web_search_20250305", "name": "web_search", "max_uses": 2},
    ],
    "tool_choice": {"type": "auto", "disable_parallel_tool_use": True},
    "thinking": {"type": "enabled", "budget_tokens": 1024},
    "stop_sequences": ["END"],
    "metadata": {"user_id": "ann"},
}
FOUND = {"type": "web_search_result", "url": "https://shop.test/a", "title": "A", "encrypted_content": "RW5j"}
QUOTE = {"type": "char_location", "cited_text": "Refund", "document_index": 0, "start_char_index": 0}
MESSAGES_ANSWER = {
    "id": "msg_1",
    "type": "message",
    "role": "assistant",
    "model": "claude-haiku-4-5-20251001",
    "content": [
        THINKING,
        {"type": "redacted_thinking", "data": "RW5j"},
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "returns"}},
        {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [FOUND]},
        {"type": "text", "text": "Paid.", "citations": [QUOTE]},
        USE | {"id": "toolu_2"},
    ],
    "stop_reason": "tool_use",
    "usage": {"input_tokens": 9, "output_tokens": 2},
}

GEMINI = {
    "model": "gemini-2.5-flash",
    "contents": [
        {
            "role": "user",
            "parts": [
                {"text": "Refund this."},
                {"inline_data": {"mime_type": "image/png", "data": b"AAA"}},
                {"file_data": {"mime_type": "video/mp4", "file_uri": "gs://shop/a.mp4"}},
            ],
        },
        {"role": "model", "parts": [{"function_call": {"name": "refund", "args": {"id": "A-1"}}}]},
        {"role": "user", "parts": [{"function_response": {"name": "refund", "response": {"paid": 84}}}]},
    ],
    "config": {
        "system_instruction": "Be brief.",
        "temperature": 0.5,
        "thinking_config": {"thinking_budget": 128, "include_thoughts": True},
        "tools": [{"function_declarations": [{"name": "refund", "parameters_json_schema": SCHEMA}]}],
        "tool_config": {"function_calling_config": {"mode": "ANY", "allowed_function_names": ["refund"]}},
        "safety_settings": [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "BLOCK_NONE"}],
        "cached_content": "cachedContents/returns",
    },
}
PARTS = [
    {"text": "It is due.", "thought": True},
    {"executableCode": {"language": "PYTHON", "code": "2 * 42"}},
    {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "84"}},
    {"text": "Paid."},
    {"functionCall": {"name": "refund", "args": {"id": "A-2"}}, "thoughtSignature": "c2ln"},
]
GEMINI_ANSWER = {
    "responseId": "r1",
    "modelVersion": "gemini-2.5-flash-001",
    "usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 2},
    "candidates": [
        {
            "index": 0,
            "content": {"role": "model", "parts": PARTS},
            "finishReason": "STOP",
            "safetyRatings": [{"category": "HARM_CATEGORY_HARASSMENT", "probability": "LOW"}],
            "groundingMetadata": {"webSearchQueries": ["returns"]},
        }
    ],
}


def _openai(url):
    import openai

    return openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0)


def chat(url):
    return _openai(url).chat.completions.create


def chat_stream(url):
    create = chat(url)
    return lambda **request: list(create(stream=True, **request))


def responses(url):
    return _openai(url).responses.create


def messages(url):
    import anthropic

    return anthropic.Anthropic(base_url=url, api_key="unused", max_retries=0).messages.create


def gemini(url):
    from google import genai

    client = genai.Client(api_key="unused", http_options={"base_url": url})
    return lambda **request: client.models.generate_content(**request)  # which keeps the client open


def langchain(url):
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="gpt-4o", base_url=f"{url}/v1", api_key="unused", max_retries=0)
    return lambda messages, **rest: model.invoke(messages, **rest)


# How to make a sender, what it sends, and what it is answered.
EXCHANGES = {
    "OpenAI chat": (chat, CHAT, CHAT_ANSWER),
    "OpenAI chat, streamed": (
        chat_stream,
        {"model": "gpt-4o", "messages": CHAT["messages"][:1]},
        CHAT_STREAM,
    ),
    "OpenAI Responses": (responses, RESPONSES, RESPONSES_ANSWER),
    "Anthropic": (messages, MESSAGES, MESSAGES_ANSWER),
    "Gemini": (gemini, GEMINI, GEMINI_ANSWER),
    "LangChain": (
        langchain,
        {k: v for k, v in CHAT.items() if k not in ("response_format", "metadata")},
        CHAT_ANSWER,
    ),
}


class Server:
    """Answers with the next of `queue`, or else with `answer`. A list is a stream, and a number a status."""

    def __init__(self):
        self.url, self.answer, self.queue, self.heard = "", None, [], []


@contextmanager
def answering():
    server = Server()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.heard.append((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            answer = server.queue.pop(0) if server.queue else server.answer
            status, answer = (answer, {"error": {"message": "no"}}) if type(answer) is int else (200, answer)
            is_stream = isinstance(answer, list)
            self.send_response(status)
            self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
            self.send_header("retry-after-ms", "1")
            self.end_headers()
            self.wfile.write(("".join(map(_event, answer)) if is_stream else json.dumps(answer)).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        server.url = f"http://127.0.0.1:{http.server_port}"
        try:
            yield server
        finally:
            http.shutdown()


def _event(data):
    return (f"event: {data['type']}\n" if "type" in data else "") + f"data: {json.dumps(data)}\n\n"
