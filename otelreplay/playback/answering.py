"""The entry point of playback: a call goes in, and an answer, a miss or leave to run live comes out.

It needs no patched library, context variable or span, so the caller may be a hook in the agent's
process or a server in another one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from otelreplay.model.call import Answer, Call, Miss
from otelreplay.playback.holds import Holds
from otelreplay.playback.overrides import OverridingReplayer
from otelreplay.playback.plan import Plan
from otelreplay.playback.replayer import Live, Replayer


@dataclass(slots=True)
class Context:
    """The replay that a call belongs to, and the call's place in it."""

    replayer: Replayer
    trial: str = ""  # any key that the calls of one live trial share
    case: str | None = None
    defaults: Callable[[], Any] = dict  # returns a tool's default arguments, which a trace leaves out


def replayer_for(plan: Plan, folder: str, holds: Holds | None = None) -> Replayer:
    """Make one replayer for each process. Those with the same folder use each recording only once.

    Without `holds`, no tool can be stopped, so an answer that leads to one is refused unless it may go live.
    """
    holds = holds or Holds()
    if plan.overrides:
        return OverridingReplayer(plan, plan.overrides, folder, holds)
    return Replayer(plan, folder, holds)


def answer(call: Call, context: Context) -> Answer | Miss | Live:
    """Decides a call, and sets its `source`, `clock`, `origin` and `miss` so that it can be stored.

    After a `Live` call has ended, pass it with its answer to `Replayer.observe`.
    """
    with context.replayer.lock:
        result = context.replayer.decide(call, context.trial, context.case, context.defaults)
    if isinstance(result, Miss):
        call.set_miss(result)
        call.origin = "replayed"  # nothing went live
    return result
