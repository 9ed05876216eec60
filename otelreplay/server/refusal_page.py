"""The page that a browser gets in place of the UI. It stands alone, since the stylesheets need access too."""

from base64 import b64encode
from hashlib import sha256
from html import escape

from starlette.responses import HTMLResponse, Response

from otelreplay.server.refusals import Reason, Refusal

_STYLE = (
    ":root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif; } "
    "main { max-width: 34em; margin: 12vh auto; padding: 0 12px; overflow-wrap: anywhere; }"
)
_POLICY = (
    f"default-src 'none'; style-src 'sha256-{b64encode(sha256(_STYLE.encode()).digest()).decode()}'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} · otelreplay</title>
<link rel="icon" href="data:,">
<style>{style}</style>
<main><h1>{title}</h1>{body}</main>
</html>
"""
_SIGN_IN = """\
<p role="alert">The token is missing or wrong.</p>
<p>Give any user name, and the server's token as the password. The token is the value of
<code>OTELREPLAY_TOKEN</code> where <code>otelreplay serve</code> runs.</p>
<p><a href="">Sign in again</a></p>"""


def refusal_page(refusal: Refusal) -> Response:
    headers = {
        "Content-Security-Policy": _POLICY,
        "Cache-Control": "no-store",
        "X-Content-Type-Options": "nosniff",
    }
    title, body = "Not allowed", f'<p role="alert">{escape(str(refusal))}</p>'
    if refusal.reason is Reason.NO_TOKEN:
        title, body = "Sign in", _SIGN_IN
        headers["WWW-Authenticate"] = "Bearer"  # on the UI's pages, `Login` turns this into a prompt
    return HTMLResponse(_PAGE.format(title=title, style=_STYLE, body=body), refusal.http_status, headers)
