"""The lint rules that examine one tool at a time."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from otelreplay.checks.evidence import cut
from otelreplay.lint.choices import is_surely_a_choice, listed_values
from otelreplay.lint.schema import MOST_LEVELS, Parameter, Schema, types_of
from otelreplay.lint.words import word_set, words
from otelreplay.model.lint import Finding, Tool

_FEWEST_WORDS, _MOST_PARAMETERS, _MOST_TOKENS = 4, 8, 450

_VAGUE = word_set(
    "flag flags bool boolean option opt options mode switch toggle check value val status state type kind "
    "setting param arg data extra special other yes no on off true false is use set do enable enabled the a"
)
_DESTROYS = word_set(
    "delete del drop remove rm destroy purge truncate wipe erase kill terminate revoke overwrite uninstall "
    "exec execute eval transfer withdraw pay refund"
)
_READS = word_set(
    "get list read search find describe show view check count fetch lookup preview estimate explain "
    "validate calculate"
)
_PAGING_WORDS = word_set("page cursor limit offset sort direction since before after")
_HANDOFF_WORDS = word_set("agent agents handoff human assistant supervisor")
_RUNS = word_set("command shell bash script code sql")
_SAFEGUARD = re.compile(
    r"\b(confirm\w*|dry ?run|preview|simulate|what ?if|(validate|check|plan) only|approv(e|ed|al))\b"
)
# Only some mentions count: "returns a confirmation" and "never asks the user to confirm" are not safeguards.
_ASKS = re.compile(
    r"(?<!not )(?<!never )(?<!n't )(?<!no )(?<!without )\b((after|once|until) the user (confirms|approves)"
    r"|(asks?|prompts?) (the )?user (to confirm|for (confirmation|approval))"
    r"|(requires|needs|asks for) (explicit |the |user |user's |human )*(confirmation|approval))",
    re.I,
)
_OPTIONAL = re.compile(
    r"\b(optional\w*|defaults?|filters?|only|pagination|omit\w*|if (not )?(provided|given|set|specified))\b",
    re.I,
)


@dataclass
class Subject:
    tool: Tool
    schema: Schema
    tokens: int


def _named(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def unreadable_schema(subject: Subject) -> Iterator[Finding]:
    for fault, fix in list(subject.schema.faults.items())[:10]:
        yield Finding(rule="TS000", message=fault, fix=fix)


def short_description(subject: Subject) -> Iterator[Finding]:
    description = subject.tool.description.strip()
    if len(words(description)) < _FEWEST_WORDS:
        message = f"the description is only '{cut(description)}'" if description else "no description"
        yield Finding(
            rule="TS001", message=message, fix="say what it does, what it returns, and when to use it"
        )


def undescribed_parameters(subject: Subject) -> Iterator[Finding]:
    if paths := [parameter.path for parameter in subject.schema.parameters if not parameter.description]:
        fix = "add a `description` with the meaning, the format or unit, and an example"
        yield Finding(rule="TS002", message=f"no description for {_named(paths)}", fix=fix, parameters=paths)


def deep_nesting(subject: Subject) -> Iterator[Finding]:
    if path := subject.schema.too_deep:
        message = f"{path} is nested more than {MOST_LEVELS} levels deep"
        fix = "flatten it, or take an id in place of the inner object"
        yield Finding(rule="TS003", message=message, fix=fix, parameters=[path])


def many_parameters(subject: Subject) -> Iterator[Finding]:
    if (count := len(subject.schema.own)) > _MOST_PARAMETERS:
        fix = "split the tool by task, or drop the parameters that a model need not choose"
        yield Finding(rule="TS004", message=f"{count:,} parameters, over {_MOST_PARAMETERS}", fix=fix)


def vague_booleans(subject: Subject) -> Iterator[Finding]:
    for parameter in subject.schema.parameters:
        parts = words(re.sub(r"\d+", "", parameter.name))
        if types_of(parameter.forms) == {"boolean"} and all(p in _VAGUE or len(p) == 1 for p in parts):
            message = f"the name of the boolean {parameter.path} does not say what true means"
            fix = "name it for what true does, as in include_archived"
            yield Finding(rule="TS005", message=message, fix=fix, parameters=[parameter.path])


def missing_enums(subject: Subject) -> Iterator[Finding]:
    for parameter in subject.schema.parameters:
        is_text = types_of([*parameter.forms, *parameter.items]) - {"array"} == {"string"}
        if not is_text or parameter.has("enum", "const", "pattern", "format"):
            continue
        if values := listed_values(parameter.name, parameter.description):
            message = f"{parameter.path} takes any string, but its description lists the values"
            fix = f'add `"enum": {json.dumps(values, ensure_ascii=False)}`'
        elif is_surely_a_choice(parameter.name, parameter.description):
            message = f"{parameter.path} takes any string, but its name suggests a few fixed values"
            fix = "list them in an `enum`"
        else:
            continue
        yield Finding(rule="TS006", message=message, fix=fix, parameters=[parameter.path])


def no_required(subject: Subject) -> Iterator[Finding]:
    """Schema generators omit an empty `required`, so parameters that are described as optional pass."""
    if any(form.get("required") is not None for form in subject.schema.top):
        return
    if paths := [parameter.path for parameter in subject.schema.own if not _is_optional(parameter)]:
        message = f"no `required`, and nothing says whether a call needs {_named(paths)}"
        fix = 'list what it needs in `required`; if nothing, write `"required": []`'
        yield Finding(rule="TS007", message=message, fix=fix, parameters=paths)


def _is_optional(parameter: Parameter) -> bool:
    return parameter.has("default") or bool(
        _OPTIONAL.search(parameter.description) or _PAGING_WORDS & set(words(parameter.name))
    )


def many_tokens(subject: Subject) -> Iterator[Finding]:
    if subject.tokens > _MOST_TOKENS:
        message = f"about {subject.tokens:,} tokens on every model call, over {_MOST_TOKENS}"
        longest = max(subject.schema.parameters, key=lambda p: len(p.description), default=None)
        is_inner = longest and len(longest.description) > len(subject.tool.description)
        text = f"that of {longest.path}" if longest and is_inner else "the tool's own"
        fix = f"split the tool, or shorten its descriptions; the longest is {text}"
        yield Finding(rule="TS009", message=message, fix=fix)


def unguarded_destruction(subject: Subject) -> Iterator[Finding]:
    tool = subject.tool
    sign = "annotated as destructive" if tool.is_destructive else _destructive_name(tool)
    if not sign or tool.is_read_only or _ASKS.search(tool.description):
        return
    if not any(_SAFEGUARD.search(" ".join(words(p.name))) for p in subject.schema.parameters):
        fix = "add a `dry_run` or `confirm` parameter, or have the user confirm and say so in the description"
        yield Finding(rule="TS010", message=f"{sign}, with no confirmation or dry run", fix=fix)


def _destructive_name(tool: Tool) -> str | None:
    """The first verb in the name decides, so github_delete_repo is destructive and get_transfer is not."""
    parts = words(tool.name)
    for at, word in enumerate(parts):
        if word in _READS or _is_handoff(tool, parts[at:]):
            break
        if word in _DESTROYS or (word == "run" and _RUNS & set(parts[at:])):
            return f"destructive by its name ('{word}')"
    return None


def _is_handoff(tool: Tool, parts: list[str]) -> bool:
    """Agent frameworks give handoffs names such as transfer_to_billing, and a handoff is not destructive."""
    said = {*parts, *words(tool.description)}
    return parts[:2] in (["transfer", "to"], ["transfer", "back"]) and bool(said & _HANDOFF_WORDS)


CHECKS: tuple[Callable[[Subject], Iterator[Finding]], ...] = (
    *(unreadable_schema, short_description, undescribed_parameters, deep_nesting, many_parameters),
    *(vague_booleans, missing_enums, no_required, many_tokens, unguarded_destruction),
)
