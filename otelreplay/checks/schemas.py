"""Validates values against a JSON Schema. References to other documents are refused, never fetched."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from otelreplay.checks.base import BadArgument
from otelreplay.checks.evidence import Unknown, cut
from otelreplay.checks.faults import Violation, excess, measured
from otelreplay.content.decimals import as_floats
from otelreplay.content.paths import spell
from otelreplay.content.redaction.redactor import REDACTED
from otelreplay.content.values import to_text

_NOTES = ("$defs", "definitions", "$id", "$anchor", "$dynamicAnchor", "$comment", "contentSchema")
_CONTENT_RULES = re.compile(r'"(?:pattern|format|not|minLength|maxLength)":')
_LIMITS = {
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *(end + what for end in ("min", "max") for what in ("Length", "Items", "Properties")),
}
_DATA = ("const", "enum", "default", "examples")
_OPTIONAL_FORMATS = re.compile(r"duration|hostname|iri(-reference)?|(relative-)?json-pointer|uri-template")


def _validator(schema: dict[str, Any]) -> Any:
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    kind = validators.validator_for(schema, default=Draft202012Validator)
    return kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)


def check_schema(schema: dict[str, Any]) -> None:
    from jsonschema import SchemaError

    if not schema:
        raise BadArgument("schema", "an empty schema could not fail", "give it a type")
    if not isinstance(schema.get("$schema", ""), str):
        raise BadArgument("schema", "$schema must be text")
    try:
        _validator(schema).check_schema(schema)
    except SchemaError as error:
        place = spell(tuple(error.path)) or "its top"
        raise BadArgument("schema", f"it is no JSON Schema at {place}: {cut(error.message)}") from error
    _check_keywords(schema)
    for target in _references(schema):
        if not target.startswith("#"):
            raise BadArgument("schema", f"the $ref '{cut(target)}' is never fetched", "copy it into $defs")


def _check_keywords(schema: dict[str, Any]) -> None:
    """JSON Schema ignores a keyword that it does not know, so a typo would pass everything."""
    from referencing.jsonschema import DRAFT202012, specification_with

    rules = {*_validator(schema).VALIDATORS, "then", "else", "minContains", "maxContains"}
    if rules.isdisjoint(schema):
        raise BadArgument("schema", "it has no keyword that could fail", "give it a type, or properties")
    dialect, waiting = specification_with(schema.get("$schema", ""), default=DRAFT202012), [schema]
    while waiting:
        for key in (part := waiting.pop()):
            if key not in _NOTES and key not in rules and (near := get_close_matches(key, rules, 1, 0.75)):
                raise BadArgument("schema", f"'{key}' is no keyword; did you mean '{near[0]}'?")
        wanted = str(part.get("format"))
        if _OPTIONAL_FORMATS.fullmatch(wanted) and wanted not in _validator(schema).FORMAT_CHECKER.checkers:
            fix = "use a pattern, or install jsonschema[format-nongpl]"
            raise BadArgument("schema", f"nothing here can check the format '{wanted}'", fix)
        waiting += [it for it in dialect.subresources_of(part) if isinstance(it, dict)]


def _references(value: Any) -> Iterator[str]:
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if key in ("$ref", "$dynamicRef") and isinstance(item, str):
            yield item
        elif isinstance(item, dict | list) and key not in _DATA:
            yield from _references(item)


def violation(schema: dict[str, Any], value: Any) -> Violation | None:
    from jsonschema.exceptions import best_match

    errors = list(_validator(schema).iter_errors(as_floats(value)))
    if (error := best_match(errors)) is None:
        if REDACTED in to_text(value) and _CONTENT_RULES.search(to_text(schema)):
            raise Unknown("a secret was removed from the value before it was stored, so it cannot be checked")
        return None
    place = spell(tuple(error.absolute_path))
    return Violation(f"{place}{': ' if place else ''}{cut(error.message)}", [*map(_fault, errors)])


def _fault(error: Any) -> str:
    """List indexes are left out of the fault, so that it stays the same when an item moves."""
    place = ".".join("*" if isinstance(part, int) else part for part in error.absolute_path) or "the value"
    if error.validator in _LIMITS and type(error.validator_value) in (int, float):
        size = len(error.instance) if isinstance(error.instance, str | list | dict) else error.instance
        return measured(f"{place} breaks {error.validator}", excess(size, error.validator_value))
    return f"{place} has the wrong type" if error.validator == "type" else f"{place}: {cut(error.message)}"
