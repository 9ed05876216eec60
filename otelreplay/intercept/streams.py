"""Passes a stream of Python values through the hooks. Each is encoded before the reader can change it."""

from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from otelreplay.content import typed
from otelreplay.intercept.exchange import Exchange, Values
from otelreplay.model.call import Answer

_END = object()


def streamed(exchange: Exchange, run: Callable[[], Iterator[Any]], values: Values) -> Iterator[Any]:
    if (answer := exchange.ask()) is not None:
        yield from _played(exchange, answer, values)
        return
    recorder, source = _StreamRecorder(exchange, values), None
    try:
        while True:
            with exchange.running():
                try:
                    source = source or iter(run())
                    chunk = next(source, _END)
                except Exception as error:
                    recorder.finish(error=error)
                    raise
            if chunk is _END:
                return recorder.finish(has_ended=True)
            yield recorder.keep(chunk)
    finally:
        recorder.finish()


async def astreamed(exchange: Exchange, run: Callable[[], Any], values: Values) -> AsyncIterator[Any]:
    if (answer := exchange.ask()) is not None:
        for chunk in _played(exchange, answer, values):
            yield chunk
        return
    recorder, source = _StreamRecorder(exchange, values), None
    try:
        while True:
            with exchange.running():
                try:
                    source = source or aiter(run())
                    chunk = await anext(source, _END)
                except Exception as error:
                    recorder.finish(error=error)
                    raise
            if chunk is _END:
                recorder.finish(has_ended=True)
                return
            yield recorder.keep(chunk)
    finally:
        recorder.finish()


class _StreamRecorder:
    def __init__(self, exchange: Exchange, values: Values) -> None:
        self._exchange, self._values = exchange, values
        self._chunks: list[Any] = []
        self._encoded: list[Any] = []
        exchange.flush = self.finish

    def keep(self, chunk: Any) -> Any:
        self._chunks.append(chunk)
        self._encoded.append(typed.encode(chunk))
        return chunk

    def finish(self, has_ended: bool = False, error: Exception | None = None) -> None:
        failure = typed.encode_error(error) if error else None
        answer = Answer(chunks=self._encoded, error=failure, left=not has_ended and not error)
        self._exchange.finish(answer, lambda: self._values.shown(self._chunks))


def _played(exchange: Exchange, answer: Answer, values: Values) -> Iterator[Any]:
    chunks = [values.given(chunk) for chunk in exchange.rebuilt(answer.chunks or [])]
    exchange.flush = lambda: exchange.finish(answer, lambda: values.shown(chunks))
    try:
        yield from chunks
        if answer.left:
            exchange.miss("the agent reads more of the stream than it did in the recording; record it again")
    finally:
        exchange.flush()
    if answer.error:
        raise typed.decode_error(answer.error)
