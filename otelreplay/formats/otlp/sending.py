"""Sends OTLP over HTTP or gRPC, configured by the `OTEL_EXPORTER_OTLP_*` variables.

The SDK's exporters are not used: they drop a span's flags and a link's trace state, and they treat a
partial success as a complete one.
"""

import gzip
import os
import random
import ssl
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from http.client import HTTPException, IncompleteRead
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
from google.protobuf.json_format import ParseDict, ParseError
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.util.re import parse_env_headers

from otelreplay.formats.otlp.export_requests import GRPC_METHODS, Signal
from otelreplay.formats.otlp.proto_codec import to_request
from otelreplay.model.errors import OtelreplayError, first_line

PROTOCOLS = ("http/protobuf", "http/json", "grpc")
_RETRYABLE = (429, 502, 503, 504)
_RETRYABLE_GRPC = ("CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS")
_MOST_THROTTLED_SECONDS = 300  # for one request, in all


class _Retryable(OtelreplayError):
    """OTLP says to send the request again. `delay` is the wait that the receiver asked for, if any."""

    def __init__(self, problem: str, delay: float | None = None) -> None:
        super().__init__(problem)
        self.delay = delay


class Unsupported(OtelreplayError):
    """The receiver does not support this signal."""


def _variable(signal: Signal, name: str) -> str | None:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}") or os.environ.get(
        f"OTEL_EXPORTER_OTLP_{name}"
    )


def _retry_after(text: str) -> float | None:
    """Reads a `Retry-After` header, which holds seconds or a date."""
    with suppress(ValueError, OverflowError):
        if text.strip().isdecimal():
            return float(text)
        if date := parsedate_tz(text):
            return max(0.0, mktime_tz(date) - time.time())
    return None


def _retry_info(error: Any) -> float | None:
    """Reads the wait from the `RetryInfo` in a gRPC status."""
    from google.rpc.error_details_pb2 import RetryInfo
    from google.rpc.status_pb2 import Status

    details, info = dict(error.trailing_metadata() or ()), RetryInfo()
    with suppress(DecodeError):
        # Some of OpenTelemetry's SDKs look for it under a key of its own.
        if (bare := details.get("google.rpc.retryinfo-bin")) is not None:
            info.ParseFromString(bare)
        elif not any(
            it.Unpack(info) for it in Status.FromString(details.get("grpc-status-details-bin", b"")).details
        ):
            return None
        return max(0.0, float(info.retry_delay.seconds + info.retry_delay.nanos / 1e9))
    return None


def has_endpoint() -> bool:
    return _variable("traces", "ENDPOINT") is not None


@dataclass
class Sender:
    signal: Signal
    url: str
    protocol: str

    @classmethod
    def to(cls, signal: Signal, endpoint: str | None, protocol: str | None) -> "Sender":
        """`endpoint` is a base URL, or the URL for traces. Port 4317 makes gRPC the default."""
        exact = None if endpoint else os.environ.get(f"OTEL_EXPORTER_OTLP_{signal.upper()}_ENDPOINT")
        url = exact or endpoint or _variable(signal, "ENDPOINT") or _variable("traces", "ENDPOINT") or ""
        try:
            parts = urlsplit(url if "://" in url else f"//{url}")
            is_grpc = parts.scheme == "grpc" or parts.port == 4317
        except ValueError:
            parts, is_grpc = urlsplit(""), False
        if not parts.hostname or parts.scheme not in ("", "http", "https", "grpc"):
            raise OtelreplayError(
                f"'{url}' is not an endpoint", fix="give a URL such as http://127.0.0.1:4318"
            )
        protocol = protocol or _variable(signal, "PROTOCOL") or ("grpc" if is_grpc else "http/protobuf")
        if protocol not in PROTOCOLS:
            raise OtelreplayError(
                f"OTEL_EXPORTER_OTLP_PROTOCOL is '{protocol}'", fix=f"use one of {', '.join(PROTOCOLS)}"
            )
        if protocol != "grpc":
            path = parts.path if exact else f"{parts.path.rstrip('/').removesuffix('/v1/traces')}/v1/{signal}"
            url = parts._replace(scheme=parts.scheme or "http", path=path).geturl()
        return cls(signal, url, protocol)

    def send(self, document: dict[str, Any]) -> None:
        """Retries OTLP's retryable failures until the timeout. A partial success is an error.

        A wait that the receiver asks for does not count towards the timeout.
        """
        transport: Callable[[dict[str, Any], float], Any] = (
            self._grpc if self.protocol == "grpc" else self._http
        )
        deadline, pause, throttled = time.monotonic() + self._timeout(), 0.2, 0.0
        while True:
            try:
                rejected, why = transport(document, max(0.1, deadline - time.monotonic()))
                break
            except _Retryable as error:
                asked = error.delay or 0.0
                if (throttled := throttled + asked) > _MOST_THROTTLED_SECONDS:
                    raise self._error(f"{error.problem}, and it asks to wait {asked:,.0f} s more") from error
                deadline += asked
                wait = max(asked, pause * random.uniform(0.8, 1.2))
                if time.monotonic() + wait > deadline:
                    raise self._error(error.problem) from error
                time.sleep(wait)
                if asked < pause:
                    pause *= 2
        if rejected:
            raise self._error(
                f"it rejected {rejected} of the {self.signal} records ({why or 'no reason given'})"
            )

    def _timeout(self) -> float:
        text = _variable(self.signal, "TIMEOUT") or "10"
        try:
            seconds = float(text)
        except ValueError as error:
            raise OtelreplayError(f"OTEL_EXPORTER_OTLP_TIMEOUT is '{text}'", fix="give a number") from error
        # The specification says milliseconds, but Python's SDK reads seconds, so the size decides.
        return seconds / 1000 if seconds >= 500 else seconds

    def _error(self, fault: str, kind: type[OtelreplayError] = OtelreplayError) -> OtelreplayError:
        parts = urlsplit(self.url if "://" in self.url else f"//{self.url}")
        place = parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl().removeprefix("//")
        return kind(fault, place=place, fix=f"check the receiver, and that it speaks {self.protocol}")

    def _headers(self) -> dict[str, str]:
        return dict(parse_env_headers(_variable(self.signal, "HEADERS") or "", liberal=True))

    def _read_response(self, body: bytes) -> tuple[int, str]:
        """Returns how many records the receiver rejected, and its reason."""
        response = ExportTraceServiceResponse() if self.signal == "traces" else ExportLogsServiceResponse()
        try:
            if self.protocol == "http/json":
                document = msgspec.json.decode(body or b"{}", type=dict)
                ParseDict(document, response, ignore_unknown_fields=True)
            elif body.strip() != b"{}":  # some receivers answer protobuf with an empty JSON object
                response.ParseFromString(body)
        except (DecodeError, ParseError, ValueError) as error:
            raise self._error("its answer is not OTLP") from error
        success: Any = response.partial_success
        return (
            success.rejected_spans if self.signal == "traces" else success.rejected_log_records,
            success.error_message,
        )

    def _http(self, document: dict[str, Any], timeout: float) -> tuple[int, str]:
        as_json = self.protocol == "http/json"
        body = msgspec.json.encode(document) if as_json else to_request(document).SerializeToString()
        headers = self._headers() | {
            "Content-Type": "application/json" if as_json else "application/x-protobuf"
        }
        if _variable(self.signal, "COMPRESSION") == "gzip":
            body, headers["Content-Encoding"] = gzip.compress(body), "gzip"
        try:
            context = None
            if self.url.startswith("https"):
                context = ssl.create_default_context(cafile=_variable(self.signal, "CERTIFICATE"))
                if certificate := _variable(self.signal, "CLIENT_CERTIFICATE"):
                    context.load_cert_chain(certificate, _variable(self.signal, "CLIENT_KEY"))
            opener = urllib.request.build_opener(_NoRedirects, urllib.request.HTTPSHandler(context=context))
            with opener.open(urllib.request.Request(self.url, body, headers), timeout=timeout) as response:
                return self._read_response(response.read())
        except urllib.error.HTTPError as error:
            fault = f"HTTP {error.code} {error.reason}"
            if error.code in _RETRYABLE:
                raise _Retryable(fault, _retry_after(error.headers.get("Retry-After") or "")) from error
            raise self._error(fault, Unsupported if error.code in (404, 501) else OtelreplayError) from error
        except (OSError, HTTPException) as error:
            reason = getattr(error, "reason", None)
            cause = reason if isinstance(reason, Exception) else error
            # The connection was refused or dropped. A wrong name or certificate would stay wrong.
            if isinstance(cause, ConnectionError | IncompleteRead | ssl.SSLEOFError):
                raise _Retryable(first_line(cause)) from error
            raise self._error(first_line(cause)) from error

    def _grpc(self, document: dict[str, Any], timeout: float) -> tuple[int, str]:
        import grpc

        scheme, _, target = self.url.rpartition("://")
        target = target.partition("/")[0]
        insecure = scheme in ("http", "grpc") or (
            not scheme and (_variable(self.signal, "INSECURE") or "").lower() == "true"
        )
        if insecure:
            channel = grpc.insecure_channel(target)
        else:
            paths = [
                _variable(self.signal, name) for name in ("CERTIFICATE", "CLIENT_KEY", "CLIENT_CERTIFICATE")
            ]
            credentials = grpc.ssl_channel_credentials(
                *(Path(path).read_bytes() if path else None for path in paths)
            )
            channel = grpc.secure_channel(target, credentials)
        compression = grpc.Compression.Gzip if _variable(self.signal, "COMPRESSION") == "gzip" else None
        with channel:
            try:
                body = to_request(document).SerializeToString()
                call = channel.unary_unary(GRPC_METHODS[self.signal])
                return self._read_response(
                    call(body, timeout, tuple(self._headers().items()), compression=compression)
                )
            except grpc.RpcError as error:
                fault = f"gRPC {error.code().name}: {first_line(Exception(error.details()))}"
                code, delay = error.code().name, _retry_info(error)
                if code in _RETRYABLE_GRPC or (code == "RESOURCE_EXHAUSTED" and delay is not None):
                    raise _Retryable(fault, delay) from error
                unknown = error.code() == grpc.StatusCode.UNIMPLEMENTED
                raise self._error(fault, Unsupported if unknown else OtelreplayError) from error


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would repeat a redirected POST as a GET, and report that as success."""

    def redirect_request(self, *args: Any, **kwargs: Any) -> None:
        return None
