"""The hook that answers calls from a recording, and raises each miss in the agent."""

import sys
import threading
from collections import Counter
from typing import NoReturn

from otelreplay.conventions import names
from otelreplay.intercept import rewriting
from otelreplay.intercept.call_spans import current_labels
from otelreplay.intercept.exchange import Exchange, Hook
from otelreplay.intercept.frameworks import framework
from otelreplay.intercept.functions.finder import ProcessHolds
from otelreplay.intercept.functions.redirects import Redirect
from otelreplay.model.call import Answer, Miss
from otelreplay.playback.answering import Context, answer, replayer_for
from otelreplay.playback.errors import Stuck, TrajectoryDivergenceError
from otelreplay.playback.misses import described
from otelreplay.playback.plan import Plan

# One miss may repeat this often. No retry policy tries more often, and an endless loop gets there at once.
_MOST_REPEATS = 25


class Player(Hook):
    """With `prints_miss`, the first miss is printed as it happens, since the agent may swallow it."""

    role = "player"

    def __init__(self, plan: Plan, folder: str, prints_miss: bool = False) -> None:
        self._replayer, self._prints_miss = replayer_for(plan, folder, ProcessHolds()), prints_miss
        self._misses: Counter[Miss] = Counter()
        self._lock = threading.Lock()
        self._lets_tools_run = plan.policy.is_live("tool", "")
        if plan.overrides and plan.overrides.rewrites:
            rewriting.install()

    def bypasses(self, exchange: Exchange) -> bool:
        case = current_labels().get(names.CASE)
        is_wrapper = exchange.owner is not None and not isinstance(exchange.owner, Redirect)
        return self._replayer.bypasses(exchange.call, case, is_wrapper)

    def before(self, exchange: Exchange) -> Answer | None:
        if exchange.call.answer is not None:  # an outer hook has answered it
            return None
        if not self._lets_tools_run and (miss := framework.refusal()):
            exchange.call.set_miss(miss)
            exchange.call.origin = "replayed"  # nothing went live
            self._raise(miss)
        context = Context(self._replayer, exchange.report.trial, exchange.report.case, exchange.defaults)
        result = answer(exchange.call, context)
        if isinstance(result, Answer):
            return result
        if isinstance(result, Miss):
            self._raise(result)
        if result.request is not None:
            rewriting.replace_body(exchange, result.request)
        return None

    def after(self, exchange: Exchange) -> None:
        self._replayer.observe(exchange.call)
        if rewriting.was_sent_unchanged(exchange) and exchange.call.miss is None:
            problem = (
                f"{described(exchange.call)} went live unchanged, since its client does not use "
                "httpx's own transport; make the change in the agent's code instead"
            )
            exchange.call.set_miss(Miss(problem))

    def _raise(self, miss: Miss) -> NoReturn:
        with self._lock:
            self._misses[miss] += 1
            repeats, is_only = self._misses[miss], len(self._misses) == 1
        if self._prints_miss and is_only and repeats == 1:
            shown = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in miss.text())
            print(f"otelreplay: {shown}", file=sys.stderr, flush=True)
        raise (Stuck if repeats > _MOST_REPEATS else TrajectoryDivergenceError)(miss.text())
