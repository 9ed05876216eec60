"""Tool definitions, and what the linter found in them."""

from typing import Any

from msgspec import Struct

from otelreplay.model.comparison import Verdict


class Tool(Struct, kw_only=True):
    """One tool definition, in a shape that is the same for every source format."""

    name: str
    description: str = ""
    schema: Any = None  # kept as given, so it may not be a valid JSON Schema
    is_destructive: bool | None = None  # from MCP's `destructiveHint`
    is_read_only: bool = False
    offers: set[int] = set()  # In a run, this numbers the tool lists that the tool was part of.


class ToolList(Struct):
    source: str
    tools: list[Tool] = []
    built_in: list[str] = []  # a provider's own tools, which have no definition to lint
    unread: list[str] = []  # why some definitions are unknown, and how to fix that


class Finding(Struct, kw_only=True):
    rule: str
    message: str
    fix: str
    parameters: list[str] = []


class ToolScore(Struct, kw_only=True):
    name: str
    score: int
    tokens: int
    findings: list[Finding]


class ListScore(Struct, kw_only=True):
    source: str
    verdict: Verdict
    reason: str | None
    score: int | None  # `None` if the list has no tool to score
    tokens: int
    built_in: list[str]
    tools: list[ToolScore]  # lowest score first


class Lint(Struct, kw_only=True):
    verdict: Verdict
    score: int | None  # the lowest score of any list
    fail_under: float | None
    ignored: list[str]
    lists: list[ListScore]
