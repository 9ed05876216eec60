"""Decides where each provider's calls go on to, and which variables point its SDKs at the proxy."""

import os
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from otelreplay.settings import Settings, checked_base_url

# The variables that are always set, with the base URL that the SDKs use without them.
_DEFAULTS = {
    "OPENAI_BASE_URL": "https://api.openai.com/v1",
    "ANTHROPIC_BASE_URL": "https://api.anthropic.com",
    "GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com",
}
_PROVIDERS = dict(zip(("openai", "anthropic", "gemini"), _DEFAULTS, strict=True))
_OLDER_OPENAI = "OPENAI_API_BASE"
_IF_SET = (_OLDER_OPENAI, "AZURE_OPENAI_ENDPOINT", "GOOGLE_VERTEX_BASE_URL", "GROQ_BASE_URL")


@dataclass(frozen=True)
class Upstream:
    variable: str
    is_tls: bool
    host: str
    port: int
    path: str  # it does not end with a slash

    @property
    def route(self) -> str:
        """The first segment of the proxy's paths for this upstream. The upstream's own path follows it."""
        return self.variable.lower()

    def target(self, given: str) -> str | None:
        """Returns the path and query to send on, or `None` if they lead outside the base URL."""
        path = given.partition("?")[0]
        segments = unquote(path).replace("\\", "/").split("/")
        if ".." in segments or not f"{path}/".startswith(f"{self.path}/"):
            return None
        if not (given.isascii() and given.isprintable()):
            return None
        # The AI SDK adds /v1 only to Anthropic's own address, while Anthropic's SDKs always add it.
        if self.variable == _PROVIDERS["anthropic"] and path == "/messages":
            return f"/v1{given}"
        return given if path else f"/{given}"


def upstreams_of(settings: Settings) -> list[Upstream]:
    """A base URL in the environment comes before the setting, and that before the provider's own."""
    given = {_PROVIDERS.get(name, name): url for name, url in settings.upstreams.items()}
    for variable in (*_DEFAULTS, *_IF_SET, *given):
        if url := os.environ.get(variable, "").strip():
            given[variable] = checked_base_url(url, variable)
    openai = _PROVIDERS["openai"]
    either = given.get(openai) or given.get(_OLDER_OPENAI) or _DEFAULTS[openai]
    urls = _DEFAULTS | {openai: either, _OLDER_OPENAI: either} | given
    return [_upstream(variable, url) for variable, url in urls.items()]


def _upstream(variable: str, url: str) -> Upstream:
    parts = urlsplit(url)
    is_tls = parts.scheme == "https"
    port = parts.port or (443 if is_tls else 80)
    return Upstream(variable, is_tls, parts.hostname or "", port, parts.path.rstrip("/"))


def base_urls(upstreams: list[Upstream], proxy_url: str) -> dict[str, str]:
    return {each.variable: f"{proxy_url}/{each.route}{each.path}" for each in upstreams}
