"""Counts one agent's calls, tokens and cost, and decides whether it may make another call."""

import logging
import threading
from collections import Counter

from msgspec.structs import replace

from otelreplay.content.values import to_text
from otelreplay.conventions.assembly.prices import cost_of
from otelreplay.guards import loops
from otelreplay.guards.recent import Recent
from otelreplay.guards.stop import Stop
from otelreplay.intercept.exchange import Exchange
from otelreplay.intercept.outcomes import is_interruption, outcome_of, request_of
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.step import Step
from otelreplay.playback.errors import GuardError
from otelreplay.settings import Limits

_log = logging.getLogger("otelreplay")
_MOST_HISTORIES = 1000
_CHARACTERS_PER_TOKEN = 4
_LONGEST_FILE = 6000  # An image or a document counts as this many characters, however long its base64 is.


class NoPrice(GuardError, OtelreplayError):
    """A cost budget was set for a model with no known price. This is also an error in the settings."""


class Ledger:
    """After it has stopped the agent once, it refuses every call.

    `warned` holds the warnings already logged.
    """

    def __init__(self, limits: Limits, warned: set[str]) -> None:
        self._limits, self._warned = limits, warned
        self._lock = threading.RLock()
        self._histories = Recent(lambda: loops.History(limits), _MOST_HISTORIES)
        self._failures: Counter[str] = Counter()  # consecutive failures, by kind of call
        self._known_cost = 0.0
        self._is_cost_known = True
        self.steps = self.tokens = self.refusals = 0
        self.stop: Stop | None = None

    @property
    def cost_usd(self) -> float | None:
        return self._known_cost if self._is_cost_known else None

    def refusal(self, exchange: Exchange) -> Stop | None:
        """Returns why the call is refused, or `None` if it may run.

        An allowed call is counted at once, so that parallel calls cannot exceed `max_steps`.
        """
        step = request_of(exchange.call)
        asked, unpriced = loops.asked(step), self._unpriced(step)
        with self._lock:
            self.stop = (
                self.stop
                or self._too_many_errors(step)
                or self._history(exchange).loop(asked)
                or self._over_budget()
                or unpriced
            )
            if self.stop is None:
                self.steps += 1
            else:
                self.refusals += 1
            return self.stop

    def add(self, exchange: Exchange) -> None:
        """Counts the outcome of a call that was allowed and has now ended."""
        call, step = exchange.call, outcome_of(exchange)
        self._estimate(step, exchange)
        is_whole = not is_interruption(call.answer)
        may_loop = (
            is_whole
            and (step.kind == "tool" or step.error is None)
            and not loops.may_repeat(step, self._limits)
        )
        seen = loops.Seen(step.name, loops.asked(step), loops.answered(step, call)) if may_loop else None
        with self._lock:
            if step.input_tokens or step.output_tokens:
                self.tokens += (step.input_tokens or 0) + (step.output_tokens or 0)
                self._known_cost += step.cost_usd or 0.0
                self._is_cost_known &= step.cost_usd is not None
            if is_whole:
                self._failures[step.kind] = 0 if step.error is None else self._failures[step.kind] + 1
            if seen:
                self._history(exchange).add(seen)

    def _history(self, exchange: Exchange) -> loops.History:
        """Parallel agents, and agents inside a tool, get separate histories so that none hides another's
        loop.
        """
        task = exchange.turn and exchange.turn.outermost.task
        return self._histories[exchange.call.kind, exchange.call.parent, task]

    def _too_many_errors(self, step: Step) -> Stop | None:
        if 0 < self._limits.max_errors <= (failures := self._failures[step.kind]):
            kind = "model" if step.kind == "llm" else step.kind
            return Stop("errors", f"{failures} {kind} calls in a row failed (max_errors)")
        return None

    def _over_budget(self) -> Stop | None:
        steps, tokens, cost = self._limits.max_steps, self._limits.max_tokens, self._limits.max_cost_usd
        if steps is not None and self.steps >= steps:
            return Stop("steps", f"the budget of {steps:,} steps is used up (max_steps)")
        if tokens is not None and self.tokens >= tokens:
            return Stop("tokens", f"{self.tokens:,} tokens were used of {tokens:,} (max_tokens)")
        if cost is not None and self._known_cost >= cost:
            return Stop("cost", f"${self._known_cost:.6g} was spent of ${cost:.6g} (max_cost_usd)")
        return None

    def _unpriced(self, step: Step) -> Stop | None:
        if self._limits.max_cost_usd is None or step.kind == "tool":
            return None
        if cost_of(replace(step, input_tokens=1, output_tokens=0)) is not None:
            return None
        problem = f"the model '{step.name}' has no known price, so max_cost_usd cannot be kept"
        if self._limits.max_tokens is None:
            return Stop("price", problem, "set max_tokens, or upgrade genai-prices", NoPrice)
        self._warn(f"{problem}; only max_tokens limits its calls")
        return None

    def _estimate(self, step: Step, exchange: Exchange) -> None:
        """Estimates the tokens of an answer with no usage data or of an abandoned stream, since both are
        billed.
        """
        answer = exchange.call.answer
        if step.kind == "tool" or answer is None or (step.error is not None and not step.output):
            return
        is_counted = step.input_tokens is not None or step.output_tokens is not None
        if is_counted and not answer.left and not answer.error:
            return
        step.input_tokens = step.input_tokens or _tokens_in([step.input, step.tools])
        step.output_tokens = max(step.output_tokens or 0, _tokens_in(step.output))
        step.cost_usd = cost_of(step)
        if not answer.left and (self._limits.max_tokens, self._limits.max_cost_usd) != (None, None):
            hint = '; for a stream, pass stream_options={"include_usage": True}' if answer.events else ""
            self._warn(f"'{step.name}' gave no token counts, so the guard estimates them{hint}")

    def _warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            _log.warning("otelreplay: %s", text)


def _tokens_in(value: object) -> int:
    return -(-_size(value) // _CHARACTERS_PER_TOKEN)


def _size(value: object) -> int:
    if isinstance(value, dict):
        return sum(_size(item) for key, item in value.items() if key not in ("type", "id"))
    if isinstance(value, list):
        return sum(map(_size, value))
    text = "" if value is None else to_text(value)
    is_file = len(text) > _LONGEST_FILE and text.isascii() and " " not in text
    return _LONGEST_FILE if is_file else len(text)
