"""Parses YAML into plain JSON values and remembers the line of each. No tag can build an object."""

from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode

from otelreplay.cases.yaml_mistakes import find_mistake
from otelreplay.content.paths import Path, spell
from otelreplay.content.values import valid_text
from otelreplay.model.errors import OtelreplayError

_TAG = "tag:yaml.org,2002:"
_MOST_VALUES = 500_000  # nested aliases can grow exponentially
_DEEPEST = 100
_MOST_CHARACTERS = 8 << 20


class CaseFileError(OtelreplayError):
    """A mistake in a case file. `place` is the file, and `line` is always set."""


class Tree:
    def __init__(self, text: str, file: str) -> None:
        self.file = file
        self._lines: dict[Path, int] = {(): 1}
        self._yaml = YAML(typ="safe", pure=True)
        if len(text) > _MOST_CHARACTERS:
            problem = f"it is larger than {_MOST_CHARACTERS >> 20} MiB"
            raise CaseFileError(problem, place=file, line=1, fix="split its cases among several files")
        try:
            node = self._yaml.compose(text)
        except (YAMLError, RecursionError, AssertionError) as error:
            line, problem, fix = find_mistake(text, error)
            raise CaseFileError(
                f"this is not valid YAML: {problem}", place=file, line=line, fix=fix
            ) from error
        self.value = None if node is None else self._plain(node, ())

    def line(self, path: Path) -> int:
        """Returns the line of a key, or of its nearest ancestor if the file lacks the key."""
        return next(self._lines[path[:at]] for at in range(len(path), -1, -1) if path[:at] in self._lines)

    def place(self, path: Path) -> str:
        return f"{self.file}:{self.line(path)}{': ' if path else ''}{spell(path)}"

    def error(self, path: Path, problem: str, fix: str | None = None) -> CaseFileError:
        problem = f"{spell(path)}: {problem}" if path else problem
        return CaseFileError(problem, place=self.file, line=self.line(path), fix=fix)

    def _plain(self, node: Any, path: Path) -> Any:
        if len(self._lines) > _MOST_VALUES or len(path) > _DEEPEST:
            raise self.error(path[:1], "it is too large or too deep", "check its aliases")
        kind = str(node.tag).removeprefix(_TAG)
        if kind not in ("map", "seq", "str", "timestamp", "value", "int", "float", "bool", "null"):
            raise self.error(path, f"the tag '{kind}' is not supported", "write a plain value")
        if isinstance(node, ScalarNode):
            return self._scalar(node, kind, path)
        if isinstance(node, MappingNode):
            return self._mapping(node, path)
        self._lines |= {(*path, at): item.start_mark.line + 1 for at, item in enumerate(node.value)}
        return [self._plain(item, (*path, at)) for at, item in enumerate(node.value)]

    def _scalar(self, node: Any, kind: str, path: Path) -> Any:
        if kind in ("str", "timestamp", "value"):  # a date stays text, as it is in JSON
            return valid_text(node.value)
        try:
            return self._yaml.constructor.construct_object(node, deep=True)
        except (ValueError, LookupError, YAMLError) as error:
            raise self.error(path, f"the value is not a valid {kind}", "put it in quotes") from error

    def _mapping(self, node: Any, path: Path) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, item in node.value:
            if not isinstance(key, ScalarNode):
                raise self.error(path, "a key must be plain text", "put a value with braces in quotes")
            self._lines[*path, key.value] = key.start_mark.line + 1
            if key.value in own:
                raise self.error((*path, key.value), "the key appears twice", "remove one")
            value = self._plain(item, (*path, key.value))
            if str(key.tag) != f"{_TAG}merge":
                own[key.value] = value
                continue
            for other in value if isinstance(value, list) else [value]:
                if not isinstance(other, dict):
                    raise self.error((*path, key.value), "only a mapping can be merged")
                merged = other | merged
        return merged | own
