"""Decides the connections that a replay does not answer.

A model call that cannot be answered is refused. Any other connection is noted for the report, or refused if
the replay is offline.
"""

import ipaddress
import logging
import os
import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import NoReturn

from otelreplay.conventions import names
from otelreplay.conventions.providers import wire
from otelreplay.conventions.providers.transport import endpoints
from otelreplay.intercept import hooks
from otelreplay.intercept.call_spans import current_labels
from otelreplay.intercept.exchange import open_call
from otelreplay.model.call import Call, Miss, live_option
from otelreplay.playback.errors import Stuck, TrajectoryDivergenceError
from otelreplay.playback.first_release import FirstRelease
from otelreplay.playback.plan import Plan
from otelreplay.settings import host_and_port
from otelreplay.store.calls import add_calls
from otelreplay.store.root import Run

HOST_NOTE = "host"
_MOST_REPEATS = 25
_log = logging.getLogger("otelreplay")
_warned: set[str] = set()
# While an HTTP client sends a request whose host has been decided, its sockets need no decision.
is_decided: ContextVar[list[bool] | None] = ContextVar("otelreplay_decided", default=None)


class Firewall(hooks.Attachable):
    """Attach one beside each player. It writes its refusals, and the hosts that were reached, to `run`."""

    role = "firewall"

    def __init__(self, plan: Plan, run: Run) -> None:
        self._run, self._is_offline = run, plan.settings.offline
        self._allowed = {host_and_port(text) for text in plan.settings.allow_hosts}
        self._models_may_run = plan.policy.may_go_live("llm", "")
        self._first_release = FirstRelease(plan.recordings)
        self._noted: set[str] = set()
        self._refusals: Counter[Miss] = Counter()

    def check(self, host: str, port: int, aliases: Collection[str] = (), is_read: bool = True) -> None:
        """Raises if a host may not be reached. `is_read` says that an adapter has looked at the request."""
        call = open_call()
        is_model_call = call is not None and call.call.kind != "tool"
        if is_model_call and self._models_may_run:
            return
        is_unseen = not (is_read or is_model_call) and endpoints.is_model_host(host)
        if is_unseen and not (self._models_may_run or self._is_bypassed(bare_call(host))):
            self._refuse_model_call("a client that is not intercepted", _address(host, port))
        if self._is_offline and not self._allows([host, *aliases], port):
            address = _address(host, port)
            fix = f'to let it through, add "{address}" to the setting allow_hosts'
            self._refuse(
                Miss(f"the connection to {address} was refused, since the replay is offline", fix=fix)
            )

    def reach(self, host: str, port: int, aliases: Collection[str] = (), is_read: bool = True) -> None:
        self.check(host, port, aliases, is_read)
        if (address := _address(host, port)) not in self._noted:
            self._noted.add(address)
            self._run.note(HOST_NOTE, address)

    def unanswerable(self, means: str, place: str) -> None:
        call = bare_call(place)
        if not self._models_may_run:
            if not self._is_bypassed(call):
                self._refuse_model_call(means, place)
            call.bypassed = []
        add_calls(self._run, [call])

    def _is_bypassed(self, call: Call) -> bool:
        call.is_new_kind = True
        return self._first_release.lacks(call, current_labels().get(names.CASE), is_wrapper=False)

    def _allows(self, hosts: list[str], port: int) -> bool:
        spellings = {name.lower().rstrip(".") for name in hosts}
        if any(map(is_loopback, hosts)):
            spellings |= {"localhost", "127.0.0.1", "::1"}
        return any((name, allowed) in self._allowed for name in spellings for allowed in (port, None))

    def _refuse_model_call(self, means: str, place: str) -> NoReturn:
        fix = "call the model over HTTP or from a function under @otelreplay.tool, or use"
        problem = f"the model call to {place} was refused, since a replay cannot answer {means}"
        self._refuse(Miss(problem, fix=fix, option=live_option("llm", "")))

    def _refuse(self, miss: Miss) -> NoReturn:
        self._refusals[miss] += 1
        if self._refusals[miss] == 1:  # the replay then fails, even if the agent swallows the error
            add_calls(self._run, [bare_call("", miss)])
        raise (Stuck if self._refusals[miss] > _MOST_REPEATS else TrajectoryDivergenceError)(miss.text())


def bare_call(place: str, miss: Miss | None = None) -> Call:
    """Returns a call that has no span and no answer. It only counts, as live or as a miss."""
    now = time.time_ns()
    call = Call(
        kind="llm",
        name=wire.OPAQUE,
        request={"model": place},
        id=os.urandom(8).hex(),
        start_ns=now,
        end_ns=now,
    )
    if miss:
        call.set_miss(miss)
        call.origin = "replayed"
    return call


def firewall() -> Firewall | None:
    """Returns `None` outside a replay, and beneath a request whose host has been decided."""
    if is_decided.get():
        return None
    return next((hook for hook in hooks.current() if isinstance(hook, Firewall)), None)


@contextmanager
def reaching(host: str, port: int) -> Iterator[None]:
    """Wraps the sending of an HTTP request, which may use a proxy or a connection that is already open."""
    if (found := firewall()) is None:
        yield
        return
    found.reach(host, port)
    token = is_decided.set(mark := [True])
    try:
        yield
    finally:
        mark.clear()  # a task or thread that the client started keeps the context
        is_decided.reset(token)


def unanswerable(means: str, host: str, port: int, path: str) -> None:
    """Reports a model call by a protocol that cannot be recorded. A locked replay refuses it."""
    if (call := open_call()) is not None and call.call.kind != "tool":
        return  # it is part of a model call that is recorded as a whole
    place = _address(host, port) + path
    if found := firewall():
        found.unanswerable(means, place)
    elif call is None and place not in _warned and any(hook.role == "recorder" for hook in hooks.current()):
        _warned.add(place)
        _log.warning(
            "otelreplay: the model call to %s uses %s, so a locked replay will refuse it", place, means
        )


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


def _address(host: str, port: int) -> str:
    name = f"[{host}]" if ":" in host else host
    return f"{name}:{port}" if port else name
