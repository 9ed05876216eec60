"""Reports each run of a LangGraph graph as a turn. The LangChain adapter intercepts its tools."""

import functools
from collections.abc import AsyncIterator, Iterator
from typing import Any

from otelreplay.intercept import turns
from otelreplay.intercept.exchange import new_turn
from otelreplay.intercept.turns import Turn

_END = object()


def patch_graphs(module: Any) -> None:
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
        return new_turn(graph, args[0] if args else kwargs.get("input"))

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
    """The turn is current only while the graph runs, not while the reader handles a chunk."""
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


PATCHES = {"langgraph.pregel.main": patch_graphs}
