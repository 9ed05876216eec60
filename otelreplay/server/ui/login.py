"""Accepts the token as a Basic password, because a browser can prompt for that but cannot send `Bearer`."""

from base64 import b64decode
from collections.abc import Sequence

from starlette.datastructures import MutableHeaders
from starlette.routing import Match, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class Login:
    """Rewrites Basic to `Bearer` on the UI's pages. The server's access check still verifies the token."""

    def __init__(self, app: ASGIApp, pages: Sequence[Route]) -> None:
        self._app, self._pages = app, pages

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if all(page.matches(scope)[0] is Match.NONE for page in self._pages):
            return await self._app(scope, receive, send)
        headers = MutableHeaders(scope=scope)
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "basic":
            headers["authorization"] = f"Bearer {_password(given)}"

        async def ask(message: Message) -> None:
            if message["type"] == "http.response.start" and message["status"] == 401:
                MutableHeaders(scope=message)["www-authenticate"] = 'Basic realm="otelreplay"'
            await send(message)

        await self._app(scope, receive, ask)


def _password(credentials: str) -> str:
    try:
        return b64decode(credentials).decode("ascii").partition(":")[2]
    except ValueError:
        return ""
