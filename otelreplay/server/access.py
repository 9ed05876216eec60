"""Decides who may call the server.

If a token is set, a caller must send it. Otherwise only local programs may call. A web page from
another site may never call.
"""

import hmac
import ipaddress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from otelreplay.server.refusal_page import refusal_page
from otelreplay.server.refusals import Reason, Refusal

HEALTH = "/health"
# No web site can own these names. Docker Desktop uses the second for the host's loopback address.
_LOCAL_NAMES = ("localhost", "host.docker.internal")


def is_local(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in _LOCAL_NAMES


@dataclass(frozen=True)
class Access:
    token: str | None = field(default=None, repr=False)

    def check_token(self, authorization: str) -> None:
        scheme, _, given = authorization.partition(" ")
        if self.token and not (
            scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), self.token.encode())
        ):
            raise Refusal(
                Reason.NO_TOKEN, "the token is missing or wrong; send `Authorization: Bearer TOKEN`"
            )

    def check_origin(self, host: str, origin: str | None) -> None:
        """Refuses cross-site requests by their Origin header, and DNS rebinding by their Host header."""
        if origin is not None and origin.partition("://")[2].lower() != host.lower():
            raise Refusal(Reason.FORBIDDEN, "another site's page may not call; send through a Collector")
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            name = ""
        if not self.token and not is_local(name):
            raise Refusal(
                Reason.FORBIDDEN, f"'{host}' is not a local name; use 127.0.0.1, or set OTELREPLAY_TOKEN"
            )


class AccessMiddleware:
    """Checks access before every route, so that a new route cannot omit the check."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan":
            headers = Headers(scope=scope)
            try:
                self._access.check_origin(headers.get("host", ""), headers.get("origin"))
                if scope["path"] != HEALTH:
                    self._access.check_token(headers.get("authorization", ""))
            except Refusal as refusal:
                is_page = scope["path"] != HEALTH and not scope["path"].startswith("/v1/")
                is_visit = scope.get("method") == "GET" or "text/html" in headers.get("accept", "")
                app = refusal_page(refusal) if is_page and is_visit else refusal.response(headers)
        await app(scope, receive, send)
