"""What every page shares: the request, the security headers, paging and error pages."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache, cached_property
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from jinja2 import Environment, PackageLoader
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.reports.html import environment
from otelreplay.server.access import is_local
from otelreplay.settings import Settings, load_settings
from otelreplay.store.root import Run, StoreRoot

_LARGEST_FORM = 4 << 20
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # under `no-referrer` our own forms would post `Origin: null`
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cache-Control": "no-store",
}


class PageError(OtelreplayError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Paging:
    number: int
    size: int
    total: int

    @property
    def last(self) -> int:
        return max(1, -(-self.total // self.size))

    @property
    def start(self) -> int:
        return (self.number - 1) * self.size

    @property
    def part(self) -> slice:
        return slice(self.start, self.start + self.size)


@dataclass
class Visit:
    """One request. `visit["name"]` is a field of the form or the URL, or an empty string if it is absent."""

    request: Request
    store_root: StoreRoot
    may_edit: bool
    form: dict[str, str] = field(default_factory=dict)

    def __getitem__(self, name: str) -> str:
        given = self.request.path_params.get(name) or self.request.query_params.get(name, "")
        return self.form.get(name, given)

    @cached_property
    def settings(self) -> Settings:
        """The settings are read for each request, so that editing a mask needs no restart."""
        return load_settings(store=self.store_root.path)

    def run(self, name: str) -> Run:
        try:
            return self.store_root.existing_run(name)
        except OtelreplayError as error:
            raise PageError(404, str(error)) from error

    def paging(self, total: int, size: int) -> Paging:
        asked = int(self["page"]) if self["page"].isdecimal() and len(self["page"]) < 10 else 1
        return Paging(max(1, min(asked, Paging(1, size, total).last)), size, total)

    def but(self, **changed: object) -> str:
        """Returns this page's URL with some query fields changed."""
        return url(self.request.url.path, **{**self.request.query_params, **changed})

    def show(self, template: str, status: int = 200, **values: Any) -> Response:
        text = _templates().get_template(template).render(visit=self, **values)
        return HTMLResponse(text.encode(errors="backslashreplace"), status)


def url(path: str, /, **fields: object) -> str:
    """Builds a URL. Names go in the query, because in a path a browser would rewrite a run called `..`."""
    query = urlencode({name: value for name, value in fields.items() if value}, safe=":", errors="replace")
    return f"{path}?{query}" if query else path


def go_to(path: str, /, **fields: object) -> Response:
    return RedirectResponse(url(path, **fields), 303)


def _when(nanoseconds: int | None) -> str:
    return f"{datetime.fromtimestamp(nanoseconds // 10**9, UTC):%Y-%m-%d %H:%M:%S}" if nanoseconds else ""


@cache
def _templates() -> Environment:
    made = environment(PackageLoader(__package__))
    made.globals.update(url=url, when=_when)
    return made


@dataclass(frozen=True)
class Site:
    store_root: StoreRoot
    on_loopback: bool

    def route(self, path: str, page: Callable[[Visit], Response], method: str = "GET") -> Route:
        """Wraps every page, so that each gets the access checks and none blocks the receiver's event loop."""

        async def answer(request: Request) -> Response:
            # Behind a proxy the connection comes from loopback, but the visitor may be remote.
            is_proxied = any(name in request.headers for name in ("forwarded", "x-forwarded-for"))
            may_edit = self.on_loopback and is_local(_host_name(request)) and not is_proxied
            visit = Visit(request, self.store_root, may_edit)
            try:
                _check_sender(request)
                if request.method == "POST":
                    visit.form = await _form(visit)
                response = await run_in_threadpool(page, visit)
            except OtelreplayError as error:
                status = error.status if isinstance(error, PageError) else 400
                response = visit.show("error.html", status, message=str(error))
            except OSError as error:
                message = f"{error.filename or self.store_root.name}: {first_line(error)}"
                response = visit.show("error.html", 500, message=message)
            response.headers.update(_HEADERS)
            return response

        return Route(path, answer, methods=[method])


def _host_name(request: Request) -> str:
    try:
        return urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
    except ValueError:
        return ""


def _check_sender(request: Request) -> None:
    """Refuses requests from other sites, except for following a link.

    An image, script or frame sends no Origin header, so the server's access check lets it through.
    """
    is_foreign = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
    if is_foreign and (request.method == "POST" or request.headers.get("sec-fetch-dest") != "document"):
        raise PageError(403, "requests from another site's page are refused; open the address directly")


async def _form(visit: Visit) -> dict[str, str]:
    if not visit.may_edit:
        raise PageError(403, "editing and running are off, since the server is not on loopback")
    # the server's access check has verified any Origin that is present
    if "origin" not in visit.request.headers:
        raise PageError(403, "only the UI's own pages may post; from a script, use the commands")
    body = bytearray()
    async for chunk in visit.request.stream():
        body += chunk
        if len(body) > _LARGEST_FORM:
            raise PageError(413, "the form is over 4 MiB; edit the file in an editor")
    return dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))
