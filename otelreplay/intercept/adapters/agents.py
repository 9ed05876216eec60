"""Where an agent's run begins and ends, in LangGraph, pydantic-ai and OpenAI Agents."""

import asyncio
import functools
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from typing import Any

from otelreplay.content import typed
from otelreplay.content.values import to_text
from otelreplay.conventions.messages import conversation
from otelreplay.conventions.providers.wire import responses_messages
from otelreplay.conventions.writing import attributes_for
from otelreplay.intercept import call_spans, turns
from otelreplay.intercept.exchange import is_wanted, open_call
from otelreplay.intercept.turns import Turn
from otelreplay.model.step import Step

_END = object()


def _turn(agent: Any, given: Any) -> Turn:
    call = open_call()
    return Turn(str(agent.name or type(agent).__name__), given, agent, call.call.id if call else None)


def patch_langgraph(module: Any) -> None:
    for name, wrapper in (
        ("invoke", _invoke),
        ("ainvoke", _ainvoke),
        ("stream", _stream),
        ("astream", _astream),
    ):
        setattr(module.Pregel, name, _for_graph(getattr(module.Pregel, name), wrapper))


def _for_graph(usual: Any, wrapper: Any) -> Any:
    def turn_for(graph: Any, args: Any, kwargs: Any) -> Turn | None:
        if not turns.is_wanted(graph):
            return None
        return _turn(graph, args[0] if args else kwargs.get("input"))

    def run(graph: Any, /, *args: Any, **kwargs: Any) -> Any:
        work = functools.partial(usual, graph, *args, **kwargs)
        return wrapper(turn, work) if (turn := turn_for(graph, args, kwargs)) else work()

    async def arun(graph: Any, /, *args: Any, **kwargs: Any) -> Any:
        return await run(graph, *args, **kwargs)

    return functools.wraps(usual)(arun if wrapper is _ainvoke else run)


def _invoke(turn: Turn, work: Any) -> Any:
    with turn.whole(), turn.running():
        turn.output = work()
    return turn.output


async def _ainvoke(turn: Turn, work: Any) -> Any:
    with turn.whole(), turn.running():
        turn.output = await work()
    return turn.output


def _stream(turn: Turn, work: Any) -> Iterator[Any]:
    """The turn is current only while the graph works, not while the reader does."""
    with turn.whole():
        source = work()
        try:
            while True:
                with turn.running():
                    if (chunk := next(source, _END)) is _END:
                        return
                turn.output = chunk
                yield chunk
        finally:
            source.close()


async def _astream(turn: Turn, work: Any) -> AsyncIterator[Any]:
    with turn.whole():
        source = work()
        try:
            while True:
                with turn.running():
                    if (chunk := await anext(source, _END)) is _END:
                        return
                turn.output = chunk
                yield chunk
        finally:
            await source.aclose()


def patch_pydantic_ai(module: Any) -> None:
    """Every way to run an agent goes through `iter`."""
    usual = module.Agent.iter

    @functools.wraps(usual)
    def iterate(agent: Any, /, *args: Any, **kwargs: Any) -> Any:
        block = usual(agent, *args, **kwargs)
        return (
            _iterated(agent, args[0] if args else kwargs.get("user_prompt"), block)
            if turns.is_wanted()
            else block
        )

    module.Agent.iter = iterate


@asynccontextmanager
async def _iterated(agent: Any, given: Any, block: Any) -> AsyncIterator[Any]:
    turn = _turn(agent, given)
    with turn.whole(), turn.running():
        async with block as run:
            yield run
        turn.output = run.result and run.result.output


def patch_openai_agents(module: Any) -> None:
    """OpenAI Agents emits no OpenTelemetry spans. Without one around a run, each call would be a trial."""
    runner = getattr(module, "AgentRunner", None)
    if runner is None:  # somebody's own package of this name
        return
    usual, usual_streamed = runner.run, runner.run_streamed

    @functools.wraps(usual)
    async def run(self: Any, starting_agent: Any, input: Any, **options: Any) -> Any:
        span, turn = _agent_span(starting_agent, input), _turn(starting_agent, input)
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
        span, turn = _agent_span(starting_agent, input), _turn(starting_agent, input)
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
