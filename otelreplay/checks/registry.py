"""Builds a check from its name and arguments, as YAML or Python gives them. No user code runs here."""

import dataclasses
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, get_type_hints

import msgspec
from msgspec.structs import replace

from otelreplay.checks import answers, arguments, flow, source_checks
from otelreplay.checks.base import BadArgument, Check, Name, label_of, name_of
from otelreplay.checks.code import check_reference, load_code
from otelreplay.checks.evidence import Evidence
from otelreplay.checks.judge import Judge
from otelreplay.model.checks import CheckResult
from otelreplay.model.errors import did_you_mean


class Custom(Check):
    """Refers to a user's check class, which is imported only when the case runs."""

    use: Name
    args: dict[str, Any] | None = None
    _handles_gaps = False

    def __post_init__(self) -> None:
        check_reference("use", self.use)

    def evaluate(self, trial: Evidence) -> CheckResult:
        kind = load_code("use", self.use, trial.folder)
        if not (isinstance(kind, type) and issubclass(kind, Check)):
            raise BadArgument("use", f"{self.use} is no subclass of otelreplay.assertions.Check")
        result = with_arguments(kind, self.args or {}).evaluate(trial)
        return replace(result, label=label_of(self)) if isinstance(result, CheckResult) else result


# To add a check, list its class here. Its name in a case file is the class name in snake case.
_KINDS: tuple[type[Check], ...] = (
    source_checks.NoRegression,
    flow.StepCount,
    flow.CalledBefore,
    flow.CallCount,
    flow.Completion,
    flow.MutualExclusion,
    arguments.ArgLte,
    arguments.ArgPattern,
    arguments.ArgSchema,
    arguments.ArgNotContains,
    arguments.ApprovalGate,
    flow.NoLoop,
    flow.CostUnder,
    answers.Contains,
    arguments.ToolCalled,
    flow.ToolOrder,
    answers.JsonSchema,
    answers.NoFabricatedNumbers,
    source_checks.ToolPrecision,
    source_checks.ToolRecall,
    source_checks.ToolF1,
    Judge,
    Custom,
)
CHECKS = {name_of(kind): kind for kind in _KINDS}


def split_spec(spec: Any) -> tuple[str, Any]:
    """Splits a check that is written as `name` or `{name: arguments}` into its name and arguments."""
    if isinstance(spec, str):
        return spec, None
    if isinstance(spec, Mapping) and len(spec) == 1:
        ((name, given),) = spec.items()
        return str(name), given
    raise BadArgument(None, "a check is a name, or one name with its arguments indented beneath it")


def build_check(name: str, given: Any) -> Check:
    """A value that is not a mapping is taken as the first argument, as is a bare `json_schema` schema."""
    kind = CHECKS.get(name.removeprefix("assert_"))
    if kind is None:
        raise BadArgument(None, f"no such check{did_you_mean(name, CHECKS) or '; see docs/checks.md'}")
    if given is None:
        return with_arguments(kind, {})
    if not isinstance(given, Mapping) or (kind is answers.JsonSchema and "schema" not in given):
        given = {_fields(kind)[0].name: given}
    return with_arguments(kind, given)


def _fields(kind: Any) -> list[dataclasses.Field[Any]]:
    return [field for field in dataclasses.fields(kind) if field.init]


def with_arguments(kind: type[Check], given: Mapping[str, Any]) -> Check:
    if "__dataclass_fields__" not in vars(kind):  # it has an __init__ of its own
        return kind(**given)
    fields, types = {field.name: field for field in _fields(kind)}, get_type_hints(kind, include_extras=True)
    for key in given:
        if key not in fields:
            hint = did_you_mean(str(key), fields) or f"; it takes {', '.join(fields) or 'none'}"
            raise BadArgument(key, f"no such argument{hint}")
    for key, field in fields.items():
        if key not in given and field.default is field.default_factory:  # both are MISSING
            raise BadArgument(None, f"it lacks the argument '{key}'", "add it")
    return kind(**{key: converted(key, value, types[key]) for key, value in given.items()})


def converted(key: str, value: Any, kind: Any) -> Any:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise BadArgument(key, str(error), _fix_for(value, kind)) from error


def _fix_for(value: Any, kind: Any) -> str:
    if value is None:
        return "give it a value, or remove it"
    # These are what YAML would have read if the value, or each of its items, had been in quotes.
    quoted: list[Any] = [str(value)]
    if isinstance(value, list):
        quoted.append([str(item) for item in value])
    for attempt in quoted:
        with suppress(msgspec.ValidationError):
            msgspec.convert(attempt, kind)
            return "put it in quotes"
    return "see docs/checks.md"
