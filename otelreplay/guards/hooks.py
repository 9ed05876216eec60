"""The hooks that refuse calls: one for a `guard` block, and one for the settings."""

import logging
import threading
from collections.abc import Hashable
from typing import NoReturn

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Span

from otelreplay.capture import carriers, open_spans, providers
from otelreplay.conventions import names
from otelreplay.guards.ledger import Ledger
from otelreplay.guards.recent import Recent
from otelreplay.guards.stop import Stop
from otelreplay.intercept.exchange import Exchange, Hook
from otelreplay.playback.errors import Stuck
from otelreplay.settings import Limits, load_settings

_log = logging.getLogger("otelreplay")
RULE, REASON = "otelreplay.guard.rule", "otelreplay.guard.reason"
_MOST_REFUSALS = 25  # more than any retry policy makes, but an endless loop reaches it at once
_MOST_TRIALS = 10_000
_warned: set[str] = set()


class _Guard(Hook):
    sees_turns = True  # turns show which agent made each call

    def __init__(self) -> None:
        self._open: dict[str, Ledger] = {}
        providers.watch()

    def ledger_for(self, exchange: Exchange) -> Ledger | None:
        raise NotImplementedError

    def before(self, exchange: Exchange) -> None:
        if exchange.is_forwarded or (ledger := self.ledger_for(exchange)) is None:
            return
        try:
            stop = ledger.refusal(exchange)
        except Exception:  # A request that the guard cannot parse is left for the provider to refuse.
            _log.exception("otelreplay: the guard could not read a call to %s", exchange.call.name)
            stop = ledger.stop
        if stop is not None:
            self.refuse(exchange, stop, ledger.refusals)
        self._open[exchange.call.id] = ledger

    def after(self, exchange: Exchange) -> None:
        if ledger := self._open.pop(exchange.call.id, None):
            ledger.add(exchange)

    def refuse(self, exchange: Exchange, stop: Stop, refusals: int) -> NoReturn:
        _mark(exchange, stop)
        if refusals > _MOST_REFUSALS:
            raise Stuck(stop.message)
        raise stop.error()


class BlockGuard(_Guard):
    def __init__(self, limits: Limits) -> None:
        super().__init__()
        self.ledger = Ledger(limits, _warned)

    def ledger_for(self, exchange: Exchange) -> Ledger:
        return self.ledger


class SettingsGuard(_Guard):
    """Counts each trial separately.

    It skips calls inside a `guard` block, which applies the settings itself.
    """

    role = "guard"

    def __init__(self, limits: Limits) -> None:
        super().__init__()
        self._lock = threading.RLock()
        self._ledgers = Recent(lambda: Ledger(limits, _warned), _MOST_TRIALS)

    def ledger_for(self, exchange: Exchange) -> Ledger | None:
        if any(isinstance(hook, BlockGuard) for hook in exchange.hooks):
            return None
        if exchange.outer and (ledger := self._open.get(exchange.outer.call.id)):
            return ledger
        key = _trial_of(exchange) or threading.current_thread()
        with self._lock:
            return self._ledgers[key]

    def refuse(self, exchange: Exchange, stop: Stop, refusals: int) -> NoReturn:
        if refusals == 1:  # The agent may catch the error, and no block will raise it again.
            advice = ""
            if not _trial_of(exchange):
                advice = "; it counted all of this thread's calls, so put each task in otelreplay.case()"
            _log.warning("otelreplay: the guard stopped an agent: %s%s", stop.message, advice)
        super().refuse(exchange, stop, refusals)


def from_settings() -> tuple[Hook, ...]:
    limits = load_settings().guard
    return () if limits is None else (SettingsGuard(limits),)


def _trial_of(exchange: Exchange) -> Hashable:
    """Identifies a call's trial by its case, else its agent run, else its trace.

    A trace that holds only this call identifies nothing.
    """
    if trial := (carriers.inherited_labels() | carriers.labels_in(None)).get(names.TRIAL):
        return trial
    if exchange.turn:
        return exchange.turn.outermost.id
    own = {span.get_span_context().span_id for span in exchange.report.spans}
    for span in (*open_spans.open_spans(), trace.get_current_span()):
        context, parent = span.get_span_context(), getattr(span, "parent", None)
        if not context.is_valid or (parent and parent.span_id in own):
            continue
        inherited = carriers.inherited_parent()
        if inherited and inherited.trace_id == context.trace_id:  # a CI job's trace holds many trials
            if context.span_id not in own:
                return context.trace_id, context.span_id
        elif context.span_id not in own or parent:
            return context.trace_id
    return None


def _mark(exchange: Exchange, stop: Stop) -> None:
    """Records the stop on the refused call's spans, else on the nearest open span, else on a new span."""
    near = [trace.get_current_span(), *reversed(open_spans.open_spans())]
    spans = exchange.report.spans or [span for span in near if span.is_recording()][:1]
    new = None if spans else trace.get_tracer("otelreplay").start_span("otelreplay.guard")
    for span in [new] if new else spans:
        span.set_attributes({RULE: stop.rule, REASON: stop.message, names.TEST_STATUS: "fail"})
        # The trial is incomplete, so it must not pass even against a baseline that stopped the same way.
        if isinstance(span, Span):
            loss = f"the guard stopped it: {stop.problem}; fix the agent, or raise the limit"
            span._resource = span.resource.merge(Resource({names.LOSS: loss}))
    if new:
        new.set_status(trace.StatusCode.ERROR, stop.message)
        new.end()
