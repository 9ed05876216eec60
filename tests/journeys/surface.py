"""Lists what otelreplay offers its users, as one line of text for each fact.

tests/fixtures/release-1-surface.json holds these lists for the first release, plus its HTTP routes.
"""

import argparse
import ast
import inspect
import re
import typing
from pathlib import Path
from types import SimpleNamespace

import msgspec

import otelreplay
from otelreplay import assertions, pytest_plugin
from otelreplay.checks.evidence import Evidence
from otelreplay.pytest_plugin.fixture import RunningTrial
from otelreplay.settings import Limits, Settings

VIEWS = ("runs", "spans", "steps", "comparisons", "divergences")
VARIABLE = re.compile(r"(OTELREPLAY|AWS)_[A-Z0-9_]+|TRACEPARENT|TRACESTATE|BAGGAGE|RAY_ADDRESS|NO_COLOR|CI")
PROTOCOLS = ("__enter__", "__aenter__", "__bool__", "__call__", "_repr_html_")


def python_names():
    for module in (otelreplay, assertions):
        for name in module.__all__:
            yield from _described(f"{module.__name__}.{name}", getattr(module, name))
    yield from _members("otelreplay_trial", RunningTrial)
    # A custom check may rely on these members of the trial that it is given, and on no others.
    promised = re.compile(r"trial\.(answer|input|steps|calls|calls_to)\b")
    yield from filter(promised.match, _members("trial", Evidence))


def _described(name, value):
    yield name
    if not inspect.isclass(value):
        yield from _parameters(name, value)
        for returned in _own_classes(inspect.signature(value).return_annotation):
            yield from _members(f"{name}()", returned)
        return
    for base in value.__mro__[1:-1]:
        if base.__module__ == "builtins" or base.__name__ in otelreplay.__all__:
            yield f"{name} is a subclass of {base.__name__}"
    if inspect.isfunction(value.__init__) and not issubclass(value, Exception):
        yield from _parameters(name, value)
    yield from _members(name, value)


def _own_classes(annotation):
    """Finds otelreplay's classes in a return type, such as `Playback` in `Iterator[Playback]`."""
    if inspect.isclass(annotation) and annotation.__module__.startswith("otelreplay."):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _own_classes(argument)


def _members(name, cls):
    own = [base for base in cls.__mro__ if base.__module__.startswith("otelreplay.")]
    for member in {member for base in own for member in _declared_in(base)}:
        if member in PROTOCOLS:
            yield f"{name}.{member}"
        elif not member.startswith("_"):
            yield f"{name}.{member}"
            if inspect.isfunction(method := getattr(cls, member, None)):
                yield from _parameters(f"{name}.{member}", method)


def _declared_in(cls):
    yield from vars(cls)
    yield from inspect.get_annotations(cls)
    for node in ast.walk(ast.parse(inspect.getsource(cls))):
        if (
            isinstance(node, ast.Attribute)
            and isinstance(node.ctx, ast.Store)
            and ast.unparse(node.value) == "self"
        ):
            yield node.attr


def _parameters(name, function):
    parameters = [it for it in inspect.signature(function).parameters.values() if it.name != "self"]
    yield f"{name} requires {[it.name for it in parameters if _is_required(it)]}"
    for at, parameter in enumerate(parameters):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield f"{name} takes {parameter.kind.description} arguments"
            continue
        if parameter.kind != parameter.KEYWORD_ONLY:
            yield f"{name} takes {parameter.name} at position {at}"
        if parameter.kind != parameter.POSITIONAL_ONLY:
            default = "" if parameter.default is parameter.empty else repr(parameter.default)
            yield f"{name} takes {parameter.name}={re.sub(r'^<.*>$', '<sentinel>', default)}"


def _is_required(parameter):
    is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    return parameter.default is parameter.empty and not is_variadic


def commands(parser, name="otelreplay"):
    if hasattr(parser, "declare_flags"):
        parser.declare_flags()
    yield f"{name} requires {[it.dest for it in parser._actions if it.required]}"
    positionals = [action for action in parser._actions if not action.option_strings]
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command, subparser in action.choices.items():
                yield from commands(subparser, f"{name} {command}")
            continue
        for flag in action.option_strings or [f"argument {positionals.index(action)}"]:
            kind = type(action).__name__.strip("_").removesuffix("Action")
            yield f"{name} {flag}: {kind}, nargs {action.nargs}, default {action.default!r}"
            yield from (f"{name} {flag} accepts {choice}" for choice in action.choices or ())


def settings():
    for prefix, struct in (("", Settings), ("guard.", Limits)):
        for field in msgspec.structs.fields(struct):
            yield f"{prefix}{field.name} = {getattr(struct(), field.name)!r}"
            yield from (f"{prefix}{field.name} accepts {choice}" for choice in _literals(field.type))


def _literals(annotation):
    for argument in typing.get_args(annotation):
        if isinstance(argument, str):
            yield argument
        else:
            yield from _literals(argument)


def variables():
    """Lists the documented variables that the source names. The settings' variables have their own test."""
    of_settings = {f"OTELREPLAY_{name.upper()}" for name in Settings.__struct_fields__}
    for path in Path(otelreplay.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Constant) and VARIABLE.fullmatch(str(node.value)):
                yield from {node.value} - of_settings


def pytest_names():
    parser, markers = argparse.ArgumentParser(add_help=False), []
    group = SimpleNamespace(addoption=parser.add_argument)
    pytest_plugin.pytest_addoption(SimpleNamespace(getgroup=lambda *_: group))
    yield from commands(parser, "pytest")
    config = SimpleNamespace(
        addinivalue_line=lambda _, line: markers.append(line),
        option=parser.parse_args([]),
        pluginmanager=SimpleNamespace(register=lambda *_: None),
    )
    pytest_plugin.pytest_configure(config)
    for marker in markers:
        name, parameters = re.match(r"(\w+)\((.*?)\): ", marker).groups()
        yield from _parameters(f"pytest.mark.{name}", eval(f"lambda {parameters}: None"))
    for name, value in vars(pytest_plugin).items():
        if type(value).__name__ == "FixtureFunctionDefinition":
            yield f"fixture {name}"


def columns():
    store = otelreplay.Store()
    for view in VIEWS:
        for name, kind in store.sql(f"DESCRIBE {view}").select("column_name", "column_type").rows():
            yield f"{view}.{name} {kind}"
