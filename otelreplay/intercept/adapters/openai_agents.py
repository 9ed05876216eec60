"""Intercepts the function tools of OpenAI Agents, and reports each run as a turn."""

import asyncio
import functools
import sys
from typing import Any

from otelreplay.content import typed
from otelreplay.content.values import parse, to_text
from otelreplay.conventions.messages import conversation
from otelreplay.conventions.providers.wire import responses_messages
from otelreplay.conventions.writing import MCP_ERROR, attributes_for
from otelreplay.intercept import call_spans
from otelreplay.intercept.adapters.openai_agents_actions import patch_actions
from otelreplay.intercept.exchange import Values, athrough, is_wanted, new_turn
from otelreplay.intercept.frameworks.framework import Framework
from otelreplay.intercept.tools import tool_exchange
from otelreplay.model.step import Step


class _AgentsValues(Values):
    def __init__(self, result: Any) -> None:
        self._result = result

    def stored(self, value: Any) -> Any:
        return value if value.is_sdk_generated_error else value.output

    def given(self, value: Any) -> Any:
        return value if isinstance(value, self._result) else self._result(value)

    def failure(self, value: Any) -> str | None:
        return MCP_ERROR if value.is_sdk_generated_error else None  # the SDK caught what the tool raised

    def shown(self, value: Any) -> Any:
        return str(value.output)  # this is the text that the model reads


def patch_tools(module: Any) -> None:
    """A handoff is not a function tool, so it runs as usual."""
    home: Any = sys.modules["agents.tool"]
    usual, values = (
        home._invoke_function_tool_with_metadata,
        _AgentsValues(home._FunctionToolInvocationResult),
    )

    @functools.wraps(usual)
    async def invoke(*, function_tool: Any, context: Any, arguments: str, **more: Any) -> Any:
        run = functools.partial(
            usual, function_tool=function_tool, context=context, arguments=arguments, **more
        )
        if not is_wanted():
            return await run()
        given = parse(arguments or "{}")
        exchange = tool_exchange(function_tool.name, given, function_tool, [context.tool_call_id])
        return await athrough(exchange, run, values)

    home._invoke_function_tool_with_metadata = module._invoke_function_tool_with_metadata = invoke


def patch_runner(module: Any) -> None:
    """OpenAI Agents emits no OpenTelemetry spans. Without one around a run, each call would be a trial."""
    runner = getattr(module, "AgentRunner", None)
    if runner is None:  # this is an unrelated package named `agents`
        return
    usual, usual_streamed = runner.run, runner.run_streamed

    @functools.wraps(usual)
    async def run(self: Any, starting_agent: Any, input: Any, **options: Any) -> Any:
        span, turn = _agent_span(starting_agent, input), new_turn(starting_agent, input)
        try:
            with call_spans.as_current(span), turn.whole(), turn.running():
                result = await usual(self, starting_agent, input, **options)
                turn.output = result.final_output
        except BaseException as error:
            _end_agent_span(span, None, error)
            raise
        _end_agent_span(span, result, None)
        return result

    @functools.wraps(usual_streamed)
    def run_streamed(self: Any, starting_agent: Any, input: Any, **options: Any) -> Any:
        span, turn = _agent_span(starting_agent, input), new_turn(starting_agent, input)
        turn.begin()
        try:
            with call_spans.as_current(span), turn.running():
                result = usual_streamed(self, starting_agent, input, **options)
        except BaseException as error:
            _end_agent_span(span, None, error)
            turn.end(error)
            raise

        def end(task: Any) -> None:
            _end_agent_span(span, result, None)
            turn.output = result.final_output
            turn.end(asyncio.CancelledError() if task.cancelled() else task.exception())

        result.run_loop_task.add_done_callback(end)
        return result

    runner.run, runner.run_streamed = run, run_streamed


def _agent_step(name: str = "", **content: Any) -> Step:
    return Step(trace_id="", span_id="", kind="agent", name=name, start_ns=0, end_ns=0, **content)


def _agent_span(agent: Any, given: Any) -> Any:
    if not is_wanted():
        return None
    said = responses_messages(typed.as_json(given)) if isinstance(given, list) else given
    return call_spans.start_span(
        _agent_step(agent.name, input=conversation(said) if isinstance(said, str | list) else None)
    )


def _end_agent_span(span: Any, result: Any, error: BaseException | None) -> None:
    if span is None:
        return
    if error is not None:
        call_spans.set_error(span, type(error).__name__, str(error))
    else:
        answer = conversation(to_text(typed.as_json(result.final_output)), "assistant")
        span.set_attributes({k: v for k, v in attributes_for(_agent_step(output=answer)).items() if v})
    span.end()


_TOOLS = {
    "agents.run_internal.tool_execution": patch_tools,
    "agents.run_internal.tool_actions": patch_actions,
}
PATCHES = _TOOLS | {"agents.run": patch_runner}
FRAMEWORK = Framework("OpenAI Agents", "agents", tuple(_TOOLS), sign="function_tool")
