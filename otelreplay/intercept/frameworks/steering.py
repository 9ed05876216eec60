"""Reports a call of a framework's own tool that only steers the agent, such as a handoff or a final answer.

Such a tool has no effect outside the agent, and the agent cannot go on without it. So it runs in every
replay. The calls of a sub-agent are not inside it, and are replayed like any others.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from otelreplay.intercept.call_spans import as_current
from otelreplay.intercept.exchange import Exchange
from otelreplay.model.call import Answer


def as_steering(exchange: Exchange) -> Exchange:
    recorders = [hook for hook in exchange.hooks if hook.role == "recorder"]
    if any(hook.role == "player" for hook in exchange.hooks):
        exchange.call.origin = "replayed"  # nothing goes live
    exchange.hooks = [hook for hook in exchange.hooks if hook.role not in ("recorder", "player")]

    def finish(answer: Answer | None, output: Callable[[], Any] | None = None) -> None:
        if exchange.is_open:
            Exchange.finish(exchange, answer, output)
            exchange.call.answer = None  # a call with no answer is one that no replay waits for
            for recorder in recorders:
                recorder.after(exchange)

    @contextmanager
    def running() -> Iterator[None]:
        try:
            with as_current(next(iter(exchange.report.spans), None)):
                yield
        except BaseException as error:
            exchange.fail(error)
            raise

    vars(exchange).update(finish=finish, running=running)
    return exchange
