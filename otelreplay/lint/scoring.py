"""Runs the rules on lists of tools, and scores them."""

from collections.abc import Sequence
from typing import NamedTuple

from otelreplay.lint.rules import CHECKS, Subject
from otelreplay.lint.schema import Schema
from otelreplay.lint.similarity import alike
from otelreplay.lint.words import tokens
from otelreplay.model.comparison import Verdict, worst
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.globs import matches
from otelreplay.model.lint import Finding, Lint, ListScore, ToolList, ToolScore

# A tool loses these points once for each rule that it breaks. Rules that prevent a wrong or harmful call cost
# the most.
POINTS = {
    "TS000": 50,
    "TS001": 30,
    "TS002": 15,
    "TS003": 10,
    "TS004": 10,
    "TS005": 5,
    "TS006": 10,
    "TS007": 10,
    "TS008": 20,
    "TS009": 10,
    "TS010": 25,
}


class Ignored(NamedTuple):
    rule: str
    tools: str = "*"

    def __str__(self) -> str:
        return self.rule if self.tools == "*" else f"{self.rule}:{self.tools}"


def ignored_rules(given: Sequence[str]) -> list[Ignored]:
    """Parses the rules to ignore. Each item is RULE or RULE:GLOB, or a comma-separated list of those."""
    found = []
    for item in (item.strip() for text in given for item in text.split(",")):
        rule, colon, glob = item.partition(":")
        if rule.upper() not in POINTS or (colon and not glob):
            fix = f"give {min(POINTS)} to {max(POINTS)}, or a rule and tools, as in TS010:delete_*"
            raise OtelreplayError(f"cannot ignore '{item}'", fix=fix)
        found.append(Ignored(rule.upper(), glob or "*"))
    return found


def lint(lists: Sequence[ToolList], ignored: Sequence[Ignored] = (), fail_under: float | None = None) -> Lint:
    scored = [_list_score(tools, ignored, fail_under) for tools in lists]
    return Lint(
        verdict=worst([one.verdict for one in scored]),
        score=min((one.score for one in scored if one.score is not None), default=None),
        fail_under=fail_under,
        ignored=list(map(str, ignored)),
        lists=scored,
    )


def _list_score(listed: ToolList, ignored: Sequence[Ignored], fail_under: float | None) -> ListScore:
    subjects = [Subject(tool, Schema(tool.schema), tokens(tool)) for tool in listed.tools]
    duplicates = dict(alike(subjects))
    tools = [_tool_score(subject, duplicates.get(at), ignored) for at, subject in enumerate(subjects)]
    # The score is a mean, so a long list is not penalised. It is rounded down, so 100 means no findings.
    score = sum(tool.score for tool in tools) // len(tools) if tools else None
    verdict: Verdict = "pass"
    reason = None
    if score is not None and fail_under is not None and score < fail_under:
        verdict, reason = "fail", "; ".join([f"the score, {score}, is under {fail_under:g}", *listed.unread])
    elif listed.unread or not tools:
        verdict, reason = "inconclusive", "; ".join(listed.unread) or "it defines no tool of its own to lint"
    return ListScore(
        source=listed.source,
        verdict=verdict,
        reason=reason,
        score=score,
        tokens=sum(tool.tokens for tool in tools),
        built_in=listed.built_in,
        tools=sorted(tools, key=lambda tool: (tool.score, tool.name)),
    )


def _tool_score(subject: Subject, duplicate: Finding | None, ignored: Sequence[Ignored]) -> ToolScore:
    tool = subject.tool
    off = {rule for rule, glob in ignored if matches(tool.name, glob)}
    found = [finding for check in CHECKS for finding in check(subject)] + ([duplicate] if duplicate else [])
    findings = sorted((finding for finding in found if finding.rule not in off), key=lambda f: f.rule)
    lost = sum(POINTS[rule] for rule in {finding.rule for finding in findings})
    return ToolScore(name=tool.name, score=max(0, 100 - lost), tokens=subject.tokens, findings=findings)
