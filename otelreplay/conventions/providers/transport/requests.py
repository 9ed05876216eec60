"""Reads an HTTP request as a model call: in its provider's format if we know it, and otherwise as opaque."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from email import message_from_bytes
from typing import Any, Protocol
from urllib.parse import parse_qsl, unquote, urlsplit

from otelreplay.content.values import parse, plain
from otelreplay.conventions.providers import opaque, wire
from otelreplay.conventions.providers.transport import endpoints
from otelreplay.model.call import Call, CallKind

_CONTENT_KEYS = ("messages", "prompt", "input", "inputs", "contents", "texts", "documents")
_CREDENTIAL = re.compile(r"(?i)(?:api[-_]?)?key|api-version|access_token|sig|x-amz-.*|x-goog-.*")
_TEMPORARY_NAME = re.compile(r"^tmp[a-z0-9_]{8}(?=\.|$)")
_FIRST_APIS = ("openai.", "anthropic.", "gemini.")
_TUNED = re.compile("(?:endpoints|tunedModels)/")
# Bedrock's Invoke API takes these settings as headers.
_SETTINGS = ("x-amzn-bedrock-guardrailidentifier", "x-amzn-bedrock-guardrailversion")


class Headers(Protocol):
    def get(self, name: str, /) -> Any:
        """Returns the value of a header, given its name in lower case, or `None`."""


@dataclass(slots=True)
class Request:
    """All of a request but its body. `path` is percent-decoded."""

    method: str
    host: str
    port: int
    path: str
    query: str
    headers: Headers

    @classmethod
    def to(cls, method: str, target: str, headers: Headers, host: str = "", port: int = 0) -> "Request":
        """`target` is a whole URL, or a path on `host`."""
        path, _, query = target.partition("?")
        if not target.startswith("/"):
            with suppress(ValueError):  # the client reports a malformed URL itself
                url = urlsplit(target)
                if url.netloc and url.hostname:
                    port = url.port or (443 if url.scheme in ("https", "wss") else 80)
                    host, path = url.hostname, url.path
        return cls(method.upper(), host, port, unquote(path), query, headers)

    def header(self, name: str) -> str:
        value = self.headers.get(name)
        return value.decode("latin-1") if isinstance(value, bytes) else str(value or "")

    @property
    def is_websocket(self) -> bool:
        return self.header("upgrade").lower() == "websocket"

    @property
    def is_for_model(self) -> bool:
        """Tells whether this is a model call, whatever its body holds."""
        return not endpoints.is_telemetry(self.path) and (
            endpoints.is_model_path(self.path)
            or endpoints.is_model_host(self.host)
            or endpoints.is_model_client(self.header("user-agent"), self.header("authorization"))
        )

    @property
    def needs_body(self) -> bool:
        """Tells whether a streamed body must be read. An app's ordinary upload is left as a stream."""
        return wire.may_be_model_call(self.method, self.path) or self.is_for_model


def call_of(request: Request, body: bytes) -> Call | None:
    """Returns `None` for a request that is no model call."""
    has_known_path = wire.may_be_model_call(request.method, request.path)
    if not (has_known_path or b'"model"' in body or request.is_for_model):
        return None
    value = _read_body(request.header("content-type"), body)
    settings = {name: given for name in _SETTINGS if (given := request.header(name))}
    if has_known_path and (found := wire.model_call(request.path, value)):
        api, asked = found[0], found[1] | settings
    elif request.is_for_model or (request.method == "POST" and _has_model_shape(value)):
        query = [[k, v] for k, v in parse_qsl(request.query, True) if not _CREDENTIAL.fullmatch(k)]
        parts = {"query": sorted(query, key=lambda pair: pair[0]), "headers": settings, "body": value}
        api, asked = opaque.request(request.method, request.path, parts)
    else:
        return None
    # The first release knew these APIs, and of their requests only those that name a model.
    was_known = api.startswith(_FIRST_APIS) and "model" in asked and not _TUNED.match(str(asked["model"]))
    kind: CallKind = "embedding" if wire.is_embedding(api) else "llm"
    return Call(kind=kind, name=api, request=asked, is_new_kind=not was_known)


def _has_model_shape(body: Any) -> bool:
    if not isinstance(body, dict) or not isinstance(body.get("model"), str):
        return False
    return any(isinstance(body.get(key), str | list) for key in _CONTENT_KEYS)


def _read_body(content_type: str, body: bytes) -> Any:
    if content_type.lower().startswith("multipart/") and (fields := list(_fields(content_type, body))):
        form: dict[str, Any] = {}
        for name, value in fields:
            form.setdefault(name, []).append(value)
        return plain({name: values[0] if len(values) == 1 else values for name, values in form.items()})
    return _text_or_fingerprint(body)


def _text_or_fingerprint(data: bytes) -> Any:
    try:
        return parse(data.decode())
    except UnicodeDecodeError:
        return opaque.fingerprint(data)


def _fields(content_type: str, body: bytes) -> Iterator[tuple[str, Any]]:
    """Yields a form's fields without the boundary between them, which differs in every request."""
    message = message_from_bytes(f"content-type: {content_type}\r\n\r\n".encode() + body)
    for part in message.walk():
        if part is message or not isinstance(data := part.get_payload(decode=True), bytes):
            continue
        name = str(part.get_param("name", "", "content-disposition"))
        if (file := part.get_filename()) is None:
            yield name, _text_or_fingerprint(data)
        else:
            yield name, {"file": _TEMPORARY_NAME.sub("tmp", file), **opaque.fingerprint(data)}
