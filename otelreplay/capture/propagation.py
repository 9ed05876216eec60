"""Propagates baggage into threads, pools and subprocesses, which do not inherit it.

A thread gets the baggage but not the current span. Otherwise a lazily started worker would put all its
later work under the request that started it.
"""

import functools
import inspect
import os
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from multiprocessing.pool import Pool
from multiprocessing.process import BaseProcess
from typing import Any

from opentelemetry import baggage, context

from otelreplay.capture import carriers, recorder
from otelreplay.conventions.names import BAGGAGE

_variables: list[ContextVar[Any]] = []
_starting_workers: ContextVar[bool] = ContextVar("otelreplay_starting_workers", default=False)
_POPEN = inspect.signature(subprocess.Popen.__init__)


def carry(variable: ContextVar[Any]) -> None:
    """Makes new threads inherit a context variable. The variable's default must be `None`."""
    _variables.append(variable)


class _Carried:
    """Wraps a function so that it runs with the baggage of the code that submitted it."""

    def __init__(self, function: Callable[..., Any], labels: dict[str, str], values: list[Any]) -> None:
        self.function, self.labels, self.values = function, labels, values

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"values": []}  # context variables stay in this process

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        current = context.get_current()
        for key in BAGGAGE:
            current = (
                baggage.set_baggage(key, self.labels[key], current)
                if key in self.labels
                else baggage.remove_baggage(key, current)
            )
        token = context.attach(current)
        resets = [
            (variable, variable.set(value)) for variable, value in zip(_variables, self.values, strict=False)
        ]
        try:
            return self.function(*args, **kwargs)
        finally:
            for variable, reset in resets:
                variable.reset(reset)
            context.detach(token)


def _carried(function: Any) -> Any:
    labels, values = carriers.labels_in(None), [variable.get() for variable in _variables]
    needed = labels or any(value is not None for value in values)
    return _Carried(function, labels, values) if needed and not isinstance(function, _Carried) else function


def _wrap(owner: type, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def patched(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, patched)


def _start_thread(start: Callable[..., Any], thread: threading.Thread, /) -> Any:
    if not _starting_workers.get() and isinstance(run := _carried(thread.run), _Carried):

        def run_once() -> None:
            # This breaks a reference cycle that would keep the thread and its arguments alive.
            del thread.run
            run()

        thread.run = run_once  # type: ignore[method-assign]
    return start(thread)


def _for_workers(call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A pool's workers outlive the case that starts them, so they begin with no baggage."""
    reset = _starting_workers.set(True)
    current = context.get_current()
    token = context.attach(baggage.clear(current)) if carriers.labels_in(current) else None
    try:
        return call(*args, **kwargs)
    finally:
        if token:
            context.detach(token)
        _starting_workers.reset(reset)


def _submit(submit: Callable[..., Any], pool: Any, /, *args: Any, **kwargs: Any) -> Any:
    if args:
        args = (_carried(args[0]), *args[1:])
    elif "func" in kwargs:
        kwargs["func"] = _carried(kwargs["func"])
    return _for_workers(submit, pool, *args, **kwargs)


def _start_process(start: Callable[..., Any], process: BaseProcess, /) -> Any:
    if not _starting_workers.get() and (variables := _outgoing()):
        setattr(process, carriers.PROCESS_ATTRIBUTE, variables)
    return start(process)


def _open_process(init: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with suppress(Exception):  # Popen itself reports wrong arguments
        if variables := _outgoing():
            bound = _POPEN.bind(*args, **kwargs)
            given = bound.arguments.get("env")
            # Variables that the caller set explicitly take priority.
            own = {k: v for k, v in (given or {}).items() if k in variables and v != os.environ.get(k)}
            bound.arguments["env"] = {**(os.environ if given is None else given), **variables, **own}
            args, kwargs = bound.args, bound.kwargs
    return init(*args, **kwargs)


def _outgoing() -> dict[str, str]:
    if not (recorder.is_recording() or carriers.labels_in(None)):
        return {}
    recorder.keep_current_span()
    return carriers.outgoing()


@functools.cache
def install() -> None:
    _wrap(threading.Thread, "start", _start_thread)
    _wrap(ThreadPoolExecutor, "submit", _submit)
    _wrap(ProcessPoolExecutor, "submit", _submit)
    _wrap(Pool, "__init__", _for_workers)
    for name in ("apply_async", "_map_async", "imap", "imap_unordered"):
        _wrap(Pool, name, _submit)
    _wrap(BaseProcess, "start", _start_process)
    _wrap(subprocess.Popen, "__init__", _open_process)
