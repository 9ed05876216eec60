"""What a case holds, and how its text is validated."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from otelreplay.cases.yaml_tree import CaseFileError, Tree
from otelreplay.checks.base import BadArgument, Check, Name
from otelreplay.checks.code import check_reference
from otelreplay.checks.registry import build_check, converted, split_spec
from otelreplay.checks.source_checks import NoRegression
from otelreplay.content.paths import Path as Keys
from otelreplay.model.errors import suggestion
from otelreplay.playback.plan import Mode

FORMAT = 1
_TIMEOUT_SECONDS = 600.0
_CASE = {
    "name": Name,
    "description": str,
    "agent": Name,
    "text": str,
    "input": Any,
    "tools": list[Any],
    "baseline": Name,
    "mode": Mode,
    "timeout": Annotated[float, Meta(gt=0)],
    "checks": list[Any],
}
_ANSWER = {"tool": Name, "args": Any, "returns": Any, "raises": Name}


@dataclass
class ToolAnswer:
    tool: str
    args: Any
    returns: Any = None
    raises: str | None = None


@dataclass
class PlacedCheck:
    check: Check
    keys: Keys


@dataclass
class Case:
    name: str
    path: Path
    line: int
    agent: str | None
    text: str | None
    arguments: list[Any]  # the input, if the case has one
    tools: list[ToolAnswer]
    baseline: str | None
    mode: Mode
    checks: list[PlacedCheck]
    tree: Tree
    keys: dict[str, Keys]  # The path of each key, which is in the case itself or at the top of the file.
    timeout: float = _TIMEOUT_SECONDS

    @property
    def file(self) -> str:
        return self.tree.file

    def place(self, key: str) -> str:
        return self.tree.place(self.keys.get(key, (key,)))

    def error(self, key: str, problem: str, fix: str | None = None) -> CaseFileError:
        """Returns an error that points at the line of one of the case's keys."""
        return self.tree.error(self.keys.get(key, (key,)), problem, fix)

    def clash_with(self, place: str) -> CaseFileError:
        """Returns the error for a name that the case at `place` has too."""
        fix = "rename one" if "name" in self.keys else "add a `name`, since this case is named after its file"
        return self.error("name", f"{place} has this name too", fix)


@contextmanager
def pointing_at(tree: Tree, keys: Keys) -> Iterator[None]:
    """Turns a `BadArgument` into an error that names the file and the line of `keys`."""
    try:
        yield
    except BadArgument as error:
        raise tree.error(keys if error.key is None else (*keys, error.key), error.fault, error.fix) from error


def parse_cases(text: str, path: Path) -> list[Case]:
    """In a file with `cases`, the top-level keys are defaults, and the top-level checks run first in each."""
    inside = path.is_absolute() and path.is_relative_to(Path.cwd())
    tree = Tree(text, os.path.relpath(path) if inside else str(path))
    version = tree.value.get("otelreplay") if isinstance(tree.value, dict) else None
    if type(version) is not int or version < 1:
        fix = "add it" if version is None else "write just that, with no quotes"
        raise tree.error(("otelreplay",), f"a case file begins with the line `otelreplay: {FORMAT}`", fix)
    if version > FORMAT:
        raise tree.error(("otelreplay",), f"format {version} is from a newer version", "upgrade otelreplay")
    top = _mapping(tree, (), tree.value, _CASE | {"otelreplay": int, "cases": list[Any]})
    if "cases" not in top:
        return [_case(tree, path, [((), top)])]
    if not top["cases"]:
        raise tree.error(("cases",), "the list is empty", "add a case")
    cases: dict[str, Case] = {}
    for at, item in enumerate(top["cases"]):
        own = _mapping(tree, ("cases", at), item, _CASE)
        if "name" not in own or own["name"] in cases:
            raise tree.error(("cases", at, "name"), "each case needs a name of its own")
        cases[own["name"]] = _case(tree, path, [((), top), (("cases", at), own)])
    return list(cases.values())


def _mapping(tree: Tree, keys: Keys, value: Any, types: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise tree.error(keys, f"expected a mapping with keys such as {', '.join(list(types)[:3])}")
    for key in value:
        if key not in types:
            raise tree.error((*keys, key), "no such key", suggestion(key, types) or f"use {', '.join(types)}")
    with pointing_at(tree, keys):
        return {key: converted(key, item, types[key]) for key, item in value.items()}


def _case(tree: Tree, path: Path, layers: list[tuple[Keys, dict[str, Any]]]) -> Case:
    values = {key: value for _, layer in layers for key, value in layer.items()}
    keys = {key: (*above, key) for above, layer in layers for key in layer}
    home = layers[-1][0]
    if ("agent" in values) == ("text" in values):
        raise tree.error(
            keys.get("text", (*home, "agent")), "give either an agent, as module:function, or a text"
        )
    if "tools" in values and ("baseline" in values or "text" in values):
        raise tree.error(keys["tools"], "tool answers go with an agent and no baseline", "remove one of them")
    if "mode" in values and "baseline" not in values:
        raise tree.error(
            keys["mode"], "a mode says how a baseline is replayed", "add a baseline, or remove it"
        )
    if not values.get("name", path.stem).strip():
        raise tree.error(keys.get("name", home), "the name is blank", "give some text")
    if "agent" in values:
        with pointing_at(tree, keys["agent"][:-1]):
            check_reference("agent", values["agent"])
    return Case(
        name=values.get("name", path.name.partition(".")[0] or path.stem),
        path=path.absolute(),
        line=tree.line(keys.get("name", home)),
        agent=values.get("agent"),
        text=values.get("text"),
        arguments=[values["input"]] if "input" in values else [],
        tools=[_answer(tree, (*keys["tools"], at), item) for at, item in enumerate(values.get("tools", ()))],
        baseline=values.get("baseline"),
        mode=values.get("mode", "locked"),
        checks=[
            _check(tree, (*above, "checks", at), spec, "baseline" in values)
            for above, layer in layers
            for at, spec in enumerate(layer.get("checks", ()))
        ],
        tree=tree,
        keys=keys,
        timeout=values.get("timeout", _TIMEOUT_SECONDS),
    )


def _answer(tree: Tree, keys: Keys, value: Any) -> ToolAnswer:
    values = _mapping(tree, keys, value, _ANSWER)
    if "tool" not in values or ("returns" in values) == ("raises" in values):
        raise tree.error(keys, "an answer has a tool, its args, and either returns or raises")
    args = values.pop("args", None)
    return ToolAnswer(args={} if args is None else args, **values)


def _check(tree: Tree, keys: Keys, spec: Any, has_baseline: bool) -> PlacedCheck:
    with pointing_at(tree, keys):
        name, given = split_spec(spec)
    with pointing_at(tree, (*keys, name)):
        check = build_check(name, given)
        if isinstance(check, NoRegression) and check.baseline is None and not has_baseline:
            raise BadArgument(None, "the case has no baseline; add one")
    return PlacedCheck(check, (*keys, name))
