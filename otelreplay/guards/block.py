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
    """One `with` block, and what it has used. No decorator: on `async def`, one would guard nothing."""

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
        """`None` once a model with no known price has answered."""
        return self._hook.ledger.cost_usd

    def __enter__(self) -> Self:
        if self._block is not None:
            raise OtelreplayError("this guard was used before; call otelreplay.guard() for each block")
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
        # The agent may have swallowed the stop, or wrapped it. Ctrl-C and cancellation go first.
        if error is None or isinstance(error, Exception | Stuck | BaseExceptionGroup):
            raise type(stop)(*stop.args) from error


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

    The call raises `GuardError`, as does every later one, and the block's end if the agent swallowed
    it. A limit that is not given comes from the settings, else from its default.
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
    """For a process whose settings name a guard."""
    try:
        guards = from_settings()
    except OtelreplayError as error:  # the launcher would go on, with an agent that nothing limits
        print(f"otelreplay: {error}", file=sys.stderr, flush=True)
        os._exit(2)
    if guards:
        adapters.install()
        hooks.attach_everywhere(*guards)
