"""Sends one question to an OpenAI-compatible or Anthropic endpoint. The call is recorded and replayed."""

import json
import os
import time
import urllib.error
import urllib.request
from dataclasses import dataclass
from http.client import HTTPException
from typing import Any, Literal
from urllib.parse import urlsplit

from otelreplay.checks.evidence import cut
from otelreplay.content.values import to_text
from otelreplay.intercept import http
from otelreplay.model.call import Answer
from otelreplay.model.errors import first_line

Provider = Literal["openai", "anthropic"]
MODEL = "OTELREPLAY_JUDGE_MODEL"
_DEFAULT_URLS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
_TIMEOUT_SECONDS = 120
_RETRY_DELAYS = (0.5, 2.0)
_RETRYABLE_STATUSES = (408, 429, 500, 502, 503, 504, 529)


class NoAnswer(Exception):
    """The endpoint did not give a usable answer."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any) -> None:
        """A redirect would carry the key to another host."""


@dataclass
class Endpoint:
    model: str
    provider: Provider
    base_url: str | None = None

    @classmethod
    def of(cls, model: str, provider: Provider | None = None, base_url: str | None = None) -> "Endpoint":
        return cls(model, provider or ("anthropic" if model.startswith("claude") else "openai"), base_url)

    def ask(self, system: str, question: str) -> str:
        """No temperature is sent, since reasoning models refuse one."""
        body: dict[str, Any] = {"model": self.model, "messages": [{"role": "user", "content": question}]}
        if self.provider == "anthropic":
            body |= {"system": system, "max_tokens": 2048}
        else:
            body["messages"].insert(0, {"role": "system", "content": system})
        answer = self._exchange(json.dumps(body).encode())
        if answer.status != 200:
            raise NoAnswer(f"{self.model} answered with status {answer.status}: {cut(to_text(answer.body))}")
        try:
            if self.provider == "anthropic":
                return "".join(part["text"] for part in answer.body["content"] if part["type"] == "text")
            return to_text(answer.body["choices"][0]["message"]["content"])
        except (LookupError, TypeError) as error:
            raise NoAnswer(f"{self.model} gave no message: {cut(to_text(answer.body))}") from error

    def _exchange(self, body: bytes) -> Answer:
        path = "/v1/messages" if self.provider == "anthropic" else "/v1/chat/completions"
        exchange = http.begin(path, body) if http.may_intercept("POST", path) else None
        if exchange is None:
            return self._send(body)
        if (answer := http.ask(exchange)) is None:
            with exchange.running():
                answer = self._send(body)
        exchange.finish(answer)
        return answer

    def _request(self, body: bytes) -> urllib.request.Request:
        prefix = self.provider.upper()
        base = (self.base_url or os.environ.get(f"{prefix}_BASE_URL") or _DEFAULT_URLS[self.provider]).rstrip(
            "/"
        )
        key = os.environ.get(f"{prefix}_API_KEY", "").strip()
        if not (key.isascii() and key.isprintable()):
            raise NoAnswer(f"{prefix}_API_KEY has a character that no key has")
        if not base.startswith(("http://", "https://")):
            raise NoAnswer(f"{prefix}_BASE_URL must begin with http:// or https://")
        if not key and base == _DEFAULT_URLS[self.provider]:
            raise NoAnswer(f"{prefix}_API_KEY is not set")
        headers = {"content-type": "application/json"}
        if self.provider == "anthropic":
            headers |= {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})
            return urllib.request.Request(f"{base.removesuffix('/v1')}/v1/messages", body, headers)
        headers |= {"authorization": f"Bearer {key}"} if key else {}
        return urllib.request.Request(f"{base}/chat/completions", body, headers)

    def _send(self, body: bytes) -> Answer:
        try:
            request = self._request(body)
        except ValueError as error:
            raise NoAnswer(f"its base URL is no URL: {first_line(error)}") from error
        answer = self._post(request)
        for pause in _RETRY_DELAYS:
            if answer.status in _RETRYABLE_STATUSES:
                time.sleep(pause)
                answer = self._post(request)
        return answer

    def _post(self, request: urllib.request.Request) -> Answer:
        try:
            try:
                response = urllib.request.build_opener(_NoRedirects).open(request, timeout=_TIMEOUT_SECONDS)
            except urllib.error.HTTPError as refusal:
                response = refusal
            with response:
                return http.answer_of(response.status, "", response.read())
        except (OSError, ValueError, HTTPException) as error:
            host = urlsplit(request.full_url).hostname
            raise NoAnswer(f"{host} cannot be reached: {first_line(error)}") from error


def json_in(text: str, key: str) -> dict[str, Any]:
    """Finds the JSON object with that key in a model's reply, which may wrap it in prose or a code fence.

    Objects with different values are refused, since one may be quoted from the text being judged.
    """
    found, at = [], text.find("{")
    while at >= 0:
        try:
            value, end = json.JSONDecoder().raw_decode(text, at)
            if key in value:
                found.append(value)
        except (ValueError, RecursionError):
            end = at + 1
        at = text.find("{", end)
    if not found or any(other[key] != found[0][key] for other in found[1:]):
        raise NoAnswer(f"its reply holds no one JSON object with '{key}': {cut(text)!r}")
    return dict(found[-1])
