"""The UI's routes. Each page is named as `module:function` in the `pages` package."""

from collections.abc import Callable
from importlib import import_module
from importlib.resources import files

from starlette.responses import Response
from starlette.routing import Match, Route
from starlette.types import Scope

from otelreplay.reports.html import asset
from otelreplay.server.access import HEALTH
from otelreplay.server.ui.site import PageError, Site, Visit, go_to

_PAGES = (
    ("GET", "/", "runs:home"),
    ("GET", "/changes", "runs:changes"),
    ("GET", "/branches", "branches:listed"),
    ("GET", "/traces", "trace_list:listed"),
    ("GET", "/trace", "traces:one"),
    ("GET", "/compare", "comparisons:compare"),
    ("GET", "/comparisons", "comparisons:history"),
    ("GET", "/comparisons/{id}", "comparisons:stored"),
    ("GET", "/promote", "promoting:preview"),
    ("POST", "/promote", "promoting:save"),
    ("GET", "/draft", "drafting:draft"),
    ("GET", "/cases", "cases:listed"),
    ("GET", "/case", "cases:one"),
    ("POST", "/case", "cases:change"),
)
_TYPES = {"css": "text/css", "js": "text/javascript"}


def routes(site: Site) -> list[Route]:
    pages = [site.route(path, _on_first_visit(name), method) for method, path, name in _PAGES]
    others = _OtherPages("/{path:path}", site.route("/", _not_found).endpoint)
    return [*pages, site.route("/assets/{name}", _asset), others]


class _OtherPages(Route):
    """Matches a browser's mistyped address, but no request of a sender, whom the receiver answers."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        if scope.get("method") != "GET" or scope["path"].startswith("/v1/") or scope["path"] == HEALTH:
            return Match.NONE, {}
        return super().matches(scope)


def _not_found(visit: Visit) -> Response:
    path = visit.request.url.path
    if path.rstrip("/") in {page for _, page, _ in _PAGES}:
        return go_to(path.rstrip("/"), **visit.request.query_params)
    raise PageError(404, f"there is no page at '{path[:80]}'; the links above lead to those that exist")


def _page_named(name: str) -> Callable[[Visit], Response]:
    module, _, function = name.partition(":")
    page: Callable[[Visit], Response] = getattr(import_module(f"{__package__}.pages.{module}"), function)
    return page


def _on_first_visit(name: str) -> Callable[[Visit], Response]:
    """Imports a page lazily, so that a server that only receives spans never loads Polars or the engine."""

    def page(visit: Visit) -> Response:
        return _page_named(name)(visit)

    return page


def _asset(visit: Visit) -> Response:
    stem, _, ending = (name := visit["name"]).partition(".")
    if stem not in ("report", "ui", "editor") or ending not in _TYPES:
        raise PageError(404, f"no asset '{name[:40]}'")
    text = asset(name) if stem == "report" else (files(__package__) / "templates" / name).read_text("utf-8")
    return Response(text, media_type=_TYPES[ending])
