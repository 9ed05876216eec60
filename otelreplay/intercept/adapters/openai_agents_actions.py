"""Intercepts the tools of OpenAI Agents that are no functions: shell, patch, computer and custom tools.

Only the app's executor is wrapped, so approvals and hooks run as usual.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

from otelreplay.intercept.exchange import is_wanted
from otelreplay.intercept.frameworks import functions
from otelreplay.intercept.frameworks.patching import Altered, method_using

_OPERATIONS = ("create_file", "update_file", "delete_file")


def _field(item: Any, name: str) -> Any:
    return item.get(name) if isinstance(item, dict) else getattr(item, name, None)


def _filled(item: Any) -> Any:
    fields = item if isinstance(item, dict) else vars(item) | (getattr(item, "model_extra", None) or {})
    return {key: value for key, value in fields.items() if value is not None}


def _intercepted(function: Any, tool: Any, item: Any, arguments: Callable[..., Any]) -> Any:
    return functions.intercepted(
        function, tool.name, tool, call_id=_field(item, "call_id"), arguments=arguments
    )


def _shell(tool: Any, item: Any) -> Any:
    if tool.executor is None:  # the provider runs it
        return tool
    return Altered(
        tool, executor=_intercepted(tool.executor, tool, item, lambda _: _filled(_field(item, "action")))
    )


def _custom(tool: Any, item: Any) -> Any:
    return Altered(tool, on_invoke_tool=_intercepted(tool.on_invoke_tool, tool, item, lambda _, text: text))


def _patch(tool: Any, item: Any) -> Any:
    def arguments(operation: Any) -> Any:
        return _filled({key: _field(operation, key) for key in ("type", "path", "diff", "move_to")})

    known = [name for name in _OPERATIONS if hasattr(tool.editor, name)]
    methods = {name: _intercepted(getattr(tool.editor, name), tool, item, arguments) for name in known}
    return Altered(tool, editor=Altered(tool.editor, **methods))


def _patch_action(action: Any, field: str, attribute: str, alter: Callable[[Any, Any], Any]) -> None:
    usual = method_using(action, "execute", attribute).__func__

    @functools.wraps(usual)
    async def execute(kind: Any, /, *, call: Any, **options: Any) -> Any:
        if is_wanted():
            call = Altered(call, **{field: alter(getattr(call, field), call.tool_call)})
        return await usual(kind, call=call, **options)

    action.execute = classmethod(execute)


def _patch_computer(action: Any) -> None:
    method_using(action, "execute", "_execute_action_and_capture")
    usual = action._execute_action_and_capture

    def arguments(computer: Any, item: Any) -> Any:
        if actions := getattr(item, "actions", None):
            return {"actions": [_filled(one) for one in actions]}
        return _filled(item.action or {})

    async def act(computer: Any, tool_call: Any) -> Any:
        call_id = tool_call.call_id
        run = functions.intercepted(usual, "computer", computer, call_id=call_id, arguments=arguments)
        return await run(computer, tool_call)

    action._execute_action_and_capture = staticmethod(act)


def patch_actions(module: Any) -> None:
    tools = sys.modules["agents.tool"]
    _patch_computer(module.ComputerAction)
    _patch_action(module.LocalShellAction, "local_shell_tool", "executor", _shell)
    _patch_action(module.ShellAction, "shell_tool", "executor", _shell)
    _patch_action(module.ApplyPatchAction, "apply_patch_tool", "editor", _patch)
    if hasattr(tools, "CustomTool"):
        _patch_action(module.CustomToolAction, "custom_tool", "on_invoke_tool", _custom)
