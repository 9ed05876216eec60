"""`otelreplay.guard`, and the guard that `opentelemetry-instrument` starts."""

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Self

from msgspec.structs import replace

from otelreplay.guards.hooks import BlockGuard, from_settings
from otelreplay.intercept import adapters, hooks
from otelreplay.model.errors import OtelreplayError
from otelreplay.playback.errors import GuardError, Stuck
from otelreplay.settings import Limits, checked_limits, load_settings


class Guarded:
    """Guards one `with` block and reports its usage.

    It is not a decorator, because on an `async def` a decorator would exit before the body runs.
    """

    def __init__(self, limits: Limits) -> None:
        self._hook = BlockGuard(limits)
        self._block: ExitStack | None = None

    @property
    def steps(self) -> int:
        return self._hook.ledger.steps

    @property
    def tokens(self) -> int:
        return self._hook.ledger.tokens

    @property
    def cost_usd(self) -> float | None:
        """The cost so far, or `None` once a model with no known price has answered."""
        return self._hook.ledger.cost_usd

    def __enter__(self) -> Self:
        if self._block is not None:
            raise OtelreplayError("this guard was used before", fix="call otelreplay.guard() for each block")
        adapters.install()
        self._block = ExitStack()
        self._block.enter_context(hooks.attached(self._hook))
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._block is not None:
            self._block.close()
        stop = self._hook.ledger.stop
        if stop is None or isinstance(error, GuardError):
            return
        # The agent may have caught the GuardError or wrapped it. Ctrl-C and cancellation take priority.
        if error is None or isinstance(error, Exception | Stuck | BaseExceptionGroup):
            raise stop.error() from error


def guard(
    *,
    max_repeats: int | None = None,
    max_cycles: int | None = None,
    max_errors: int | None = None,
    max_steps: int | None = None,
    max_tokens: int | None = None,
    max_cost_usd: float | None = None,
    may_repeat: str | Sequence[str] | None = None,
) -> Guarded:
    """Stop the block's agent, before its next call, when it loops, keeps failing or has used up a budget.

    That call and every later one raise `GuardError`. If the agent catches the error, the end of the block
    raises it again. A limit that is not given comes from the settings, or else has its default.
    """
    given = {
        "max_repeats": max_repeats,
        "max_cycles": max_cycles,
        "max_errors": max_errors,
        "max_steps": max_steps,
        "max_tokens": max_tokens,
        "max_cost_usd": max_cost_usd,
        "may_repeat": [may_repeat] if isinstance(may_repeat, str) else may_repeat,
    }
    own = checked_limits({name: value for name, value in given.items() if value is not None}, "guard()")
    return Guarded(replace(load_settings().guard or Limits(), **own))


def under_instrument() -> None:
    """Starts the guard of the settings in a process that `opentelemetry-instrument` launches."""
    try:
        guards = from_settings()
    # The launcher would ignore an exception and run the agent with no limits.
    except OtelreplayError as error:
        print(f"otelreplay: {error}", file=sys.stderr, flush=True)
        os._exit(2)
    if guards:
        adapters.install()
        hooks.attach_everywhere(*guards)
