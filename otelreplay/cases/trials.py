"""Runs a case's agent, or its judges, once under a plan, and reads back what it did."""

import asyncio
import contextvars
import copy
import inspect
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from otelreplay.capture.cases import case as in_case
from otelreplay.cases.schema import Case
from otelreplay.cases.time_limit import TimeLimit
from otelreplay.checks.evidence import said
from otelreplay.checks.running import empty_trial
from otelreplay.comparison.judge_cases import WRAPPER
from otelreplay.content import typed
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.content.values import plain, to_text
from otelreplay.conventions.messages import conversation
from otelreplay.conventions.writing import attributes_for
from otelreplay.intercept import call_spans
from otelreplay.model.errors import first_line
from otelreplay.model.span import Span
from otelreplay.model.step import Step
from otelreplay.playback.errors import Stuck
from otelreplay.playback.plan import Plan, Recorded
from otelreplay.playback.recordings import recordings_of
from otelreplay.runner.sessions import SessionResult, session


@dataclass
class CaseTrial(SessionResult):
    """What a case's agent or its judges did. It is filled in when their block ends."""

    spans: list[Span] = field(default_factory=list)
    answer: str | None = None
    error: str | None = None


@contextmanager
def case_trial(name: str, plan: Plan) -> Iterator[CaseTrial]:
    """Runs a block under the plan, as one trial of the named case."""
    done = CaseTrial()
    with session(plan) as it:
        with it.in_process(), in_case(name):
            yield done
        source = it.source()
        read = SessionResult.of(source)
        done.trials, done.calls, done.losses = read.trials, read.calls, read.losses
        done.spans = list(source.snapshot.spans())


def _step(kind: Any, name: str, at: int = 0, **content: Any) -> Step:
    return Step(
        trace_id="0" * 32, span_id=f"{at:016x}", kind=kind, name=name, start_ns=at, end_ns=at, **content
    )


def tool_recordings(case: Case, redactor: Redactor) -> list[Recorded]:
    """Turns a case's tool answers into recordings, as if they came from a trace."""
    trial = empty_trial(case.name)
    trial.info.id, trial.info.case_input = "case", input_text(case)
    trial.steps = [
        _step("tool", it.tool, at, input=redactor.value(plain(it.args)), output=it.returns, error=it.raises)
        for at, it in enumerate(case.tools, 1)
    ]
    return recordings_of([trial], [])


def input_text(case: Case) -> str:
    return to_text(plain(case.arguments[0])) if case.arguments else ""


def _overrun(limit: TimeLimit) -> str:
    where = f"\nit was in {limit.stopped_at}" if limit.stopped_at else ""
    return (
        f"it did not end in {limit.seconds:g} s; if it needs longer, give the case a higher `timeout`{where}"
    )


def run_agent(case: Case, agent: Callable[..., Any], plan: Plan, wrapped: bool) -> CaseTrial:
    redact = Redactor(plan.settings.redact).text
    with case_trial(case.name, plan) as done:
        asked = conversation(input_text(case)) if case.arguments else None
        span = call_spans.start_span(_step("agent", WRAPPER, input=asked)) if wrapped else None
        limit, returned = TimeLimit(case.timeout, case.place("agent")), None
        try:
            with call_spans.as_current(span), limit.running():
                returned = _finished(agent(*copy.deepcopy(case.arguments)))
            if returned is not None:
                done.answer = redact(_as_text(returned))
        except (Exception, SystemExit, asyncio.CancelledError, Stuck) as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            kind = type(error).__name__
            done.error = redact(f"it raised {kind}: {first_line(error)}\nin {frame.filename}:{frame.lineno}")
            if span is not None:
                call_spans.set_error(span, kind, first_line(error))
        if limit.stopped_at is not None:  # also if the agent caught the interruption, and then answered
            done.answer, done.error = None, _overrun(limit)
            if span is not None:
                call_spans.set_error(span, "TimeoutError", f"it did not end in {limit.seconds:g} s")
        if span is not None:
            if done.answer is not None:
                message = {"role": "assistant", "parts": [{"type": "text", "content": done.answer}]}
                span.set_attributes(attributes_for(_step("agent", WRAPPER, output=[message])))
            span.end()
    return done


def check_signature(case: Case, agent: Callable[..., Any]) -> None:
    try:
        inspect.signature(agent).bind(*case.arguments)
    except TypeError as error:
        fix = "it is called with the case's input as its one argument"
        raise case.error("agent", f"{case.agent} cannot be called ({error})", fix) from error
    except ValueError:
        return  # it has no signature to read


def _finished(value: Any) -> Any:
    """Await a coroutine, and join a stream of text."""
    if inspect.isawaitable(value) or inspect.isasyncgen(value):
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            with ThreadPoolExecutor(1) as pool:  # this thread's loop cannot be entered again
                return pool.submit(contextvars.copy_context().run, _finished, value).result()
        return asyncio.run(_awaited(value))
    return _joined(list(value)) if inspect.isgenerator(value) else value


async def _awaited(value: Any) -> Any:
    return _joined([piece async for piece in value]) if inspect.isasyncgen(value) else await value


def _joined(pieces: list[Any]) -> Any:
    return "".join(pieces) if all(isinstance(piece, str) for piece in pieces) else pieces


def _as_text(returned: Any) -> str:
    """Returns the answer as text. For a graph's state that holds messages, that is the last message."""
    if isinstance(returned, dict) and isinstance(returned.get("messages"), list) and returned["messages"]:
        returned = returned["messages"][-1]
        if isinstance(returned, dict) and "content" in returned:
            returned = returned["content"]
    if hasattr(returned, "content") and isinstance(text := getattr(returned, "text", None), str):
        return str(text)
    return said(typed.as_json(returned))
