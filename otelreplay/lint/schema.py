"""Lists a tool's parameters at every depth, following `$ref` and unions.

It fetches no URL, and it terminates on recursive schemas.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from otelreplay.checks.evidence import cut

Node = dict[str, Any]
MOST_LEVELS = 3
_MOST_STEPS = 200_000  # real schemas take a few hundred
_BRANCHES = ("allOf", "anyOf", "oneOf")
_SHAPES = {"properties": dict, "required": list, "enum": list} | dict.fromkeys(_BRANCHES, list)
_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")


@dataclass
class Parameter:
    name: str
    path: str  # such as files[].path
    level: int  # 1 for a top-level parameter
    forms: list[Node]  # its schema, the targets of its references, and the branches of its unions
    items: list[Node]  # the same for its items, if it is an array

    @property
    def description(self) -> str:
        said = (form.get("description") for form in (*self.forms, *self.items))
        return next((text for text in said if isinstance(text, str) and text.strip()), "")

    def has(self, *keywords: str) -> bool:
        return any(keyword in form for form in (*self.forms, *self.items) for keyword in keywords)


def types_of(forms: list[Node]) -> set[str]:
    """Returns the types in lower case, since Gemini uses capitals.

    `null` is omitted: it only means optional.
    """
    return {str(name).lower() for form in forms for name in _listed(form.get("type"))} - {"null"}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


class Schema:
    """A definition that several parameters share is listed once, at its shallowest use."""

    def __init__(self, root: Any) -> None:
        self._root, self._steps = root, 0
        self._targets: dict[str, Any] = {}
        self.faults: dict[str, str] = {}  # maps each unreadable part to its fix
        self.parameters: list[Parameter] = []
        self.too_deep: str | None = None  # the first path past MOST_LEVELS
        self.top = [] if root is None else self._forms(root, "")
        if (types := types_of(self.top)) and "object" not in types:
            self._fault("", "is not of type object", "put the parameters in the `properties` of an object")
        elif self.top and not types and self._is_bare_table(root):
            self._fault("", "lists parameters outside `properties`", "move them into `properties`")
        self._walk()

    @property
    def own(self) -> list[Parameter]:
        return [parameter for parameter in self.parameters if parameter.level == 1]

    @staticmethod
    def _is_bare_table(root: Node) -> bool:
        return bool(root) and all(
            isinstance(value, dict) and isinstance(value.get("type"), str) and key != "properties"
            for key, value in root.items()
        )

    def _walk(self) -> None:
        # A node is visited once per level, and levels stop counting past the limit. This bounds the work on
        # recursive schemas, and on those whose references multiply at each level.
        queue = deque([(self.top, "", 1, False)])
        entered: set[tuple[int, int, bool]] = set()
        listed: set[tuple[int, str] | str] = set()
        while queue and self._steps <= _MOST_STEPS:
            forms, path, level, in_array = queue.popleft()
            deeper = min(level, MOST_LEVELS) + 1
            for form in forms:
                if (id(form), level, in_array) in entered:
                    continue
                entered.add((id(form), level, in_array))
                for parameter in self._properties(form, path, level):
                    keys: set[tuple[int, str] | str] = {(id(form), parameter.name), parameter.path}
                    if not keys & listed:
                        self.parameters.append(parameter)
                    listed |= keys
                    self._reach(parameter.path, level)
                    queue.append((parameter.forms, parameter.path, deeper, False))
                if items := self._items([form], path):
                    # An array of objects is one level, and an array of arrays two.
                    if in_array:
                        self._reach(f"{path}[]", level)
                    queue.appendleft((items, cut(f"{path}[]", 200), deeper if in_array else level, True))
                if isinstance(values := form.get("additionalProperties"), dict) and values:
                    self._reach(place := cut(f"{path}.*".lstrip("."), 200), level)
                    queue.append((self._forms(values, place), place, deeper, False))
        if self._steps > _MOST_STEPS:
            self._fault("", "is too large to read to its end", "split the tool")

    def _reach(self, path: str, level: int) -> None:
        if level > MOST_LEVELS and self.too_deep is None:
            self.too_deep = path

    def _properties(self, form: Node, path: str, level: int) -> Iterator[Parameter]:
        properties = form.get("properties")
        for name, node in properties.items() if isinstance(properties, dict) else ():
            place = cut(f"{path}.{name}" if path else name, 200)
            forms = self._forms(node, place)
            if node is not False:
                yield Parameter(name, place, level, forms, self._items(forms, place))

    def _items(self, forms: list[Node], path: str) -> list[Node]:
        nodes = [
            node for form in forms for key in ("items", "prefixItems") for node in _listed(form.get(key))
        ]
        return [form for node in nodes for form in self._forms(node, f"{path}[]")]

    def _forms(self, start: Any, path: str) -> list[Node]:
        forms: list[Node] = []
        # For each visited node, this tells whether the search is still inside it.
        inside: dict[int, bool] = {}
        stack = [(start, False)]
        while stack and self._steps <= _MOST_STEPS:
            self._steps += 1
            node, is_leaving = stack.pop()
            if is_leaving:
                inside[id(node)] = False
            elif not isinstance(node, dict):
                if not isinstance(node, bool):
                    self._fault(path, "is no JSON Schema", 'write an object, such as {"type": "string"}')
            elif inside.get(id(node)):
                self._fault(
                    path, "has a $ref that leads back to itself", "point it at a definition with a type"
                )
            elif id(node) not in inside:
                inside[id(node)] = True
                forms.append(node)
                self._check(node, path)
                stack.append((node, True))
                stack += [(other, False) for other in reversed(self._others(node, path))]
        return forms

    def _check(self, node: Node, path: str) -> None:
        for keyword, shape in _SHAPES.items():
            if node.get(keyword) is not None and not isinstance(node[keyword], shape):
                wanted = "an object" if shape is dict else "an array"
                self._fault(path, f"has a `{keyword}` that is not {wanted}", f"make it {wanted}")
        for name in sorted(types_of([node]) - set(_TYPES)):
            self._fault(path, f"has the unknown type '{cut(name)}'", f"use one of {', '.join(_TYPES)}")

    def _others(self, node: Node, path: str) -> list[Any]:
        others = [branch for key in _BRANCHES if isinstance(node.get(key), list) for branch in node[key]]
        if "$ref" not in node:
            return others
        reference = str(node["$ref"])
        if reference not in self._targets:
            self._targets[reference] = self._target(reference)
        if (target := self._targets[reference]) is not None:
            return [target, *others]
        fault = (
            "points nowhere" if reference.startswith("#") else "is outside the schema, and is never fetched"
        )
        self._fault(path, f"has the $ref '{cut(reference)}', which {fault}", "put the definition in `$defs`")
        return others

    def _target(self, reference: str) -> Any:
        # anchors and ids need a search of the whole schema
        self._steps += 0 if reference.startswith("#/") else 200
        try:
            empty: Registry[Any] = Registry()  # an empty registry cannot fetch anything
            return (
                empty.resolver_with_root(DRAFT202012.create_resource(self._root)).lookup(reference).contents
            )
        # The library assumes a well-formed schema, so a malformed one raises all of these.
        except (Unresolvable, AttributeError, LookupError, TypeError, ValueError):
            return None

    def _fault(self, path: str, fault: str, fix: str) -> None:
        self.faults[f"{path or 'the schema'} {fault}"] = fix
