"""Intercepts the tools of smolagents, and the code of an agent that could act without a tool."""

import dataclasses
import functools
from typing import Any

from otelreplay.content import typed
from otelreplay.intercept.exchange import Values, is_wanted
from otelreplay.intercept.frameworks import functions, runs
from otelreplay.intercept.frameworks.framework import Framework
from otelreplay.intercept.frameworks.patching import Altered, method_using, patch_subclasses

_INTERPRETER = "python_interpreter"  # the name that smolagents gives to a code action
_PRINTS = "_print_outputs"


def _arguments(tool: Any, /, *args: Any, sanitize_inputs_outputs: bool = False, **kwargs: Any) -> Any:
    """Code may pass arguments by position, in the order in which the tool declares its inputs."""
    rest = {"args": list(args[len(tool.inputs) :])} if len(args) > len(tool.inputs) else {}
    return dict(zip(tool.inputs, args, strict=False)) | rest | kwargs


def _intercepted(function: Any, tool: Any) -> Any:
    is_final = tool.name == "final_answer" and functions.is_from(tool.forward, "smolagents.default_tools")
    arguments = functools.partial(_arguments, tool)
    return functions.intercepted(function, tool.name, tool, arguments=arguments, only_steers=is_final)


def _around_call(usual: Any, name: str) -> Any:
    """Wraps the `__call__` of a class that has its own."""

    @functools.wraps(usual)
    def call(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        method = usual.__get__(tool, type(tool))
        return (_intercepted(method, tool) if is_wanted(tool) else method)(*args, **kwargs)

    return call


def patch_tools(module: Any) -> None:
    usual = method_using(module.Tool, "__call__", "forward")

    @functools.wraps(usual)
    def call(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not is_wanted(tool):
            return usual(tool, *args, **kwargs)

        def forward(*args: Any, **kwargs: Any) -> Any:
            if not tool.is_initialized:  # a tool that does not run is not set up either
                tool.setup()
            return tool.forward(*args, **kwargs)

        return usual(Altered(tool, is_initialized=True, forward=_intercepted(forward, tool)), *args, **kwargs)

    module.Tool.__call__ = call
    patch_subclasses(module.Tool, ("__call__",), _around_call)


class _CodeOutputs(Values):
    def stored(self, value: Any) -> Any:
        """The agent only prints the value of a step that is not its last."""
        if value.is_final_answer or value.output is None:
            return value
        return dataclasses.replace(value, output=str(value.output))

    def shown(self, value: Any) -> Any:
        return typed.as_json(self.stored(value))


def _run_code(usual: Any, executor: Any, code: str) -> Any:
    """After an error, the agent reads what the code had printed from the executor."""
    state = getattr(executor, "state", {})

    def run(code: str) -> Any:
        try:
            return usual(executor, code)
        except Exception as error:
            if _PRINTS in state:
                vars(error)[_PRINTS] = str(state[_PRINTS])
            raise

    try:
        return functions.intercepted(run, _INTERPRETER, executor, values=_CodeOutputs())(code=code)
    except Exception as error:
        if _PRINTS in vars(error):
            state[_PRINTS] = vars(error)[_PRINTS]
        raise


def patch_local_executor(module: Any) -> None:
    """Code that has only the default imports acts through its tools alone, so it runs in a replay."""
    kind = module.LocalPythonExecutor
    usual, send = method_using(kind, "__call__", "authorized_imports"), kind.send_variables
    harmless = set(module.BASE_BUILTIN_MODULES) | {"json", "decimal", "fractions", "functools", "string"}

    @functools.wraps(send)
    def send_variables(executor: Any, variables: Any) -> Any:
        if is_wanted() and typed.reprs_in(typed.encode(variables)):
            executor._otelreplay_has_objects = True
        return send(executor, variables)

    @functools.wraps(usual)
    def call(executor: Any, code_action: str) -> Any:
        can_act = (
            not harmless.issuperset(executor.authorized_imports)
            or executor.additional_functions
            or hasattr(executor, "_otelreplay_has_objects")
        )
        if can_act and is_wanted(executor):
            return _run_code(usual, executor, code_action)
        return usual(executor, code_action)

    kind.__call__, kind.send_variables = call, send_variables
    if hasattr(module, "timeout"):
        module.timeout = _in_same_trace(module.timeout)
    patch_subclasses(
        module.PythonExecutor, ("__call__",), lambda other, _: other if other is call else _remote(other)
    )


def _in_same_trace(timeout: Any) -> Any:
    """The code runs in a thread of its own, where a call that it makes would start another trace."""

    def resuming(function: Any) -> Any:
        @functools.wraps(function)
        def run(*args: Any, **kwargs: Any) -> Any:
            with runs.resumed():
                return function(*args, **kwargs)

        return run

    return lambda *args, **kwargs: lambda function: timeout(*args, **kwargs)(resuming(function))


def _remote(usual: Any) -> Any:
    """Any other executor runs the code, and the tools that it calls, where no adapter sees them."""

    @functools.wraps(usual)
    def call(executor: Any, code_action: str) -> Any:
        return (
            _run_code(usual, executor, code_action) if is_wanted(executor) else usual(executor, code_action)
        )

    return call


def patch_agents(module: Any) -> None:
    """One agent calls another as it calls a tool."""
    usual = module.MultiStepAgent.__call__

    @functools.wraps(usual)
    def call(agent: Any, /, *args: Any, **kwargs: Any) -> Any:
        return functions.intercepted(usual.__get__(agent), str(agent.name), agent, only_steers=True)(
            *args, **kwargs
        )

    runs.patch_runs(module.MultiStepAgent, "run")
    module.MultiStepAgent.__call__ = call


PATCHES = {
    "smolagents.tools": patch_tools,
    "smolagents.local_python_executor": patch_local_executor,
    "smolagents.agents": patch_agents,
}
FRAMEWORK = Framework("smolagents", "smolagents", ("smolagents.tools", "smolagents.local_python_executor"))
