"""Builds the web app, which `running` serves."""

from dataclasses import dataclass
from functools import partial

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from otelreplay.server import otlp_http
from otelreplay.server.access import HEALTH, Access, AccessMiddleware
from otelreplay.server.receiver import Receiver
from otelreplay.server.ui.login import Login
from otelreplay.server.ui.routes import routes as ui_routes
from otelreplay.server.ui.site import Site


@dataclass(frozen=True)
class LoopbackAccess(Access):
    """Marks a server that listens only on loopback. Only then may the UI edit files and run cases."""


def build_app(receiver: Receiver, access: Access) -> Starlette:
    routes = [Route(HEALTH, partial(_health, receiver)), *otlp_http.routes(receiver)]
    pages = ui_routes(Site(receiver.store_root, isinstance(access, LoopbackAccess)))
    login = [Middleware(Login, pages)] if access.token else []
    return Starlette(routes=[*routes, *pages], middleware=[*login, Middleware(AccessMiddleware, access)])


async def _health(receiver: Receiver, _: Request) -> JSONResponse:
    if failure := receiver.recent_failure:
        return JSONResponse({"status": "failing", "reason": failure}, 503)
    return JSONResponse({"status": "ok"})
