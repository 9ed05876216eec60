"""Loads the settings. Flags override `OTELREPLAY_*` variables, which override pyproject.toml."""

import json
import os
import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct

from otelreplay.model.comparison import Level
from otelreplay.model.errors import OtelreplayError, first_line, suggestion

Tolerance = Annotated[float, Meta(ge=0)] | Annotated[str, Meta(pattern=r"^\d+(\.\d+)?%?$")]
Budget = Literal["tokens", "cost", "time", "steps"]
_Count = Annotated[int, Meta(ge=0)]


class Limits(Struct, kw_only=True, frozen=True):
    """The guard's limits. A value of 0 disables each of the first three, but a budget of 0 allows no call."""

    max_repeats: _Count = 5
    max_cycles: _Count = 3
    max_errors: _Count = 5
    max_steps: _Count | None = None
    max_tokens: _Count | None = None
    max_cost_usd: Annotated[float, Meta(ge=0)] | None = None
    may_repeat: list[str] = []


class Settings(Struct, kw_only=True, frozen=True):
    store: str = ".otelreplay"
    instrumentation: Literal["traceloop", "official", "openinference", "none"] = "traceloop"
    redact: list[str] = []
    level: Level = "exact"
    mask_paths: list[str] = []
    mask_patterns: list[str] = []
    tolerances: dict[str, Tolerance] = {}
    effects: list[str] = []
    threshold: Annotated[float, Meta(ge=0, le=1)] | None = None
    scorer: Literal["lexical", "semantic"] = "lexical"
    budgets: dict[Budget, Tolerance] = {}
    guard: Limits | None = None
    lint_ignore: list[str] = []
    tools: list[str] = []
    offline: bool = False
    allow_hosts: list[str] = []
    upstreams: dict[str, str] = {}


_TYPES = {field.name: field.type for field in msgspec.structs.fields(Settings)}
_PATTERNS = ("redact", "mask_patterns")
_UPSTREAM = re.compile(r"openai|anthropic|gemini|[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+")
_HOST = re.compile(r"(?:\[(?P<bracketed>[0-9a-fA-F:.]+)\]|(?P<name>[\w.-]+))(?::(?P<port>\d{1,5}))?")


def project_file() -> Path | None:
    """Returns the nearest pyproject.toml in the working folder or above it."""
    here = Path.cwd()
    return next((p for d in (here, *here.parents) if (p := d / "pyproject.toml").is_file()), None)


def load_settings(**flags: Any) -> Settings:
    """Returns the validated settings. A flag whose value is `None` counts as not given."""
    values = _from_file()
    for name in _TYPES:
        variable = f"OTELREPLAY_{name.upper()}"
        if text := os.environ.get(variable):
            values[name] = _checked(name, _from_text(name, text), variable)
    for name, value in flags.items():
        if value is not None:
            values[name] = _checked(name, os.fspath(value) if name == "store" else value, name)
    return Settings(**values)


def is_guard_named() -> bool:
    """Tells whether the settings mention a guard, even one whose limits are invalid."""
    with suppress(Exception):  # This runs in apps that may not use otelreplay at all.
        return bool(
            os.environ.get("OTELREPLAY_GUARD") or ((path := project_file()) and "guard" in _table(path))
        )
    return False


def host_and_port(text: str, place: str = "allow_hosts") -> tuple[str, int | None]:
    """Reads one item of `allow_hosts`."""
    found = _HOST.fullmatch(text)
    if found is None or int(found["port"] or 0) > 65535:
        fix = "write HOST or HOST:PORT with no scheme or path, such as localhost:5432 or [::1]:5432"
        raise OtelreplayError(f"'{text}' is not a host", place=place, fix=fix)
    return (found["bracketed"] or found["name"]).lower(), int(found["port"]) if found["port"] else None


def checked_base_url(text: str, place: str) -> str:
    """Checks an upstream of the proxy. The error does not quote it, since it may hold a key."""
    with suppress(ValueError):
        url = urlsplit(text)
        has_more = url.query or url.fragment or "@" in url.netloc or " " in text or not text.isascii()
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and not has_more:
            return text
    fix = "write one such as https://api.example.com/v1, with no password or query"
    raise OtelreplayError("this is not a base URL", place=place, fix=fix)


def checked_limits(given: dict[str, Any], place: str) -> dict[str, Any]:
    types = {field.name: field.type for field in msgspec.structs.fields(Limits)}
    values = {}
    for key, value in given.items():
        name = key.replace("-", "_")
        if name not in types:
            fix = suggestion(name, types) or f"the limits are {', '.join(types)}"
            raise OtelreplayError(f"{place} has no limit '{key}'", fix=fix)
        try:
            values[name] = msgspec.convert(value, types[name], strict=False)
        except msgspec.ValidationError as error:
            wanted = {"may_repeat": "a list of globs", "max_cost_usd": "a number of dollars, 0 or more"}
            fix = f"give {wanted.get(name, 'a whole number, 0 or more')}"
            raise OtelreplayError(f"{key} cannot be {value!r:.60}", place=place, fix=fix) from error
    return values


def _read_toml(path: Path) -> dict[str, Any]:
    """TOML allows only UTF-8. A BOM is accepted because Windows editors add one."""
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeError as error:
        raise OtelreplayError("the file is not UTF-8 text", place=path, fix="save it as UTF-8") from error
    except (OSError, ValueError) as error:
        raise OtelreplayError(first_line(error), place=path, fix="fix the file") from error


def _table(path: Path) -> dict[str, Any]:
    tools = _read_toml(path).get("tool", {})
    table = tools.get("otelreplay", {}) if isinstance(tools, dict) else None
    if not isinstance(table, dict):
        fix = "write the settings under the heading [tool.otelreplay]"
        raise OtelreplayError("tool.otelreplay is not a table", place=path, fix=fix)
    return table


def _from_file() -> dict[str, Any]:
    path = project_file()
    if path is None:
        return {}
    values = {}
    for key, value in _table(path).items():
        name = key.replace("-", "_")
        if name not in _TYPES:
            fix = suggestion(name, _TYPES) or f"the settings are {', '.join(_TYPES)}"
            raise OtelreplayError(f"[tool.otelreplay] has no setting '{key}'", place=path, fix=fix)
        values[name] = _checked(name, value, f"{path}: [tool.otelreplay] {key}")
    if "store" in values:
        values["store"] = str(path.parent / os.path.expanduser(values["store"]))
    return values


def _from_text(name: str, text: str) -> Any:
    """Parses an environment variable. A table is JSON, and a list is JSON or one item per line."""
    shape: type = dict if name == "guard" else type(getattr(Settings(), name))
    if shape not in (list, dict):
        return text
    try:
        value = json.loads(text)
    except ValueError:
        value = None
    if shape is list and not (isinstance(value, list) and all(isinstance(v, str) for v in value)):
        return text.splitlines()
    return text if value is None else value


def _guard(value: Any, place: str) -> Limits | None:
    if isinstance(value, dict):
        return Limits(**checked_limits(value, place))
    if value in (True, False):
        return Limits() if value else None
    fix = 'in an environment variable, write the table as JSON, such as {"max_steps": 50}'
    raise OtelreplayError("give true, false or a table of limits", place=place, fix=fix)


def _checked(name: str, value: Any, place: str) -> Any:
    if name == "guard":
        return _guard(value, place)
    try:
        value = msgspec.convert(value, _TYPES[name], strict=False)
    except msgspec.ValidationError as error:
        options = getattr(_TYPES[name], "__args__", ())
        words = [option for option in options if isinstance(option, str)]
        fix = f"use one of {', '.join(words)}" if words else "see docs/settings.md"
        raise OtelreplayError(str(error), place=place, fix=fix) from error
    for host in value if name == "allow_hosts" else ():
        host_and_port(host, place)
    for key, url in value.items() if name == "upstreams" else ():
        if not _UPSTREAM.fullmatch(key):
            fix = (
                "use openai, anthropic, gemini, or the variable that the SDK reads, such as MISTRAL_BASE_URL"
            )
            raise OtelreplayError(f"'{key}' cannot name an upstream", place=place, fix=fix)
        checked_base_url(url, f"{place}.{key}")
    for pattern in value if name in _PATTERNS else ():
        try:
            matches_nothing = re.compile(pattern).fullmatch("")
        except re.error as error:
            problem = f"'{pattern}' is not a valid regular expression: {error}"
            raise OtelreplayError(problem, place=place, fix="correct the pattern") from error
        if matches_nothing:
            raise OtelreplayError(f"'{pattern}' matches empty text", place=place, fix="make it more specific")
    return value
