"""Treats an app's function as a tool, once a tool of its name has been offered to a model.

The offer counts only for its own trial, so a case behaves the same alone as it does after other cases.
"""

import functools
import inspect
import logging
import sys
import threading
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from types import CodeType, FrameType, FunctionType
from typing import Any

from wrapt import register_post_import_hook

from otelreplay.content import typed
from otelreplay.conventions import names
from otelreplay.intercept import holds, hooks
from otelreplay.intercept.call_spans import current_labels
from otelreplay.intercept.decorator import bound_arguments
from otelreplay.intercept.exchange import Exchange, athrough, is_wanted, open_call, through
from otelreplay.intercept.functions import named
from otelreplay.intercept.functions.redirects import Redirect, can_redirect
from otelreplay.intercept.functions.search import search
from otelreplay.intercept.tools import tool_exchange
from otelreplay.model.call import Call
from otelreplay.playback.holds import Holds
from otelreplay.playback.steps import asked_tools, offered_tools
from otelreplay.playback.tool_runs import DECLARED, FUNCTION, values_in

_log = logging.getLogger("otelreplay")
_RECENT = 256  # the model calls that are kept, enough for many conversations side by side
_lock = threading.RLock()
_redirects: dict[FunctionType, Redirect] = {}
_finders: list["ToolFinder"] = []


class _Offers:
    """What the model was offered in one trial."""

    def __init__(self) -> None:
        self.parameters: dict[str, set[str]] = {}
        self.confirmed: set[CodeType] = set()  # functions that are known to be the tool of their name


class _ModelCall:
    """Its answer is read only if a function's parameters do not show whether that is the tool."""

    def __init__(self, call: Call) -> None:
        self.call = call

    @functools.cached_property
    def asked(self) -> list[tuple[str, set[str]]]:
        return [(each["name"], values_in(each["arguments"], depth=1)) for each in asked_tools(self.call)]


class ToolFinder:
    """Finds the tools of one recording. The functions are restored when the last finder is closed."""

    def __init__(self, entries: Sequence[str]) -> None:
        self._entries = named.checked_entries(entries)
        self._named: set[Redirect] = set()  # those of the setting `tools`
        self._unresolved = set(self._entries)
        self._offers: dict[str | None, _Offers] = defaultdict(_Offers)
        self._recent: deque[_ModelCall] = deque(maxlen=_RECENT)
        self._searched: set[str] = set()
        self._nested: list[CodeType] = []
        self._state: tuple[int, ...] = ()
        self._in_frameworks: set[str] = set()
        self._agents: set[CodeType] = set()  # functions that offered a tool of their own name
        with _lock:
            _finders.append(self)
        for module, _ in self._entries:
            _watch_import(module)
        self.resolve_setting()

    def close(self) -> None:
        with _lock:
            if self not in _finders:
                return
            _finders.remove(self)
            while _redirects and not _finders:
                _redirects.popitem()[1].undo()
        for module, path in sorted(self._unresolved):
            if any(named.loaded_modules(module)):
                _log.warning("otelreplay: the setting tools names %s:%s, which is no function", module, path)

    def resolve_setting(self) -> None:
        with _lock:
            for entry in self._entries:
                for module in named.loaded_modules(entry[0]):
                    for name, function in named.functions_at(module, entry[1]):
                        self._unresolved.discard(entry)
                        self._named.update(_redirected(name, [function]))

    def note_request(self, call: Call) -> None:
        """Takes hold of the tools that a model call offers."""
        holds.note_model_call()
        if self._unresolved:
            self.resolve_setting()
        if not (offered := offered_tools(call)):
            return
        offers = self._offers[_trial()]
        offers.parameters |= offered
        self._recent.append(_ModelCall(call))
        self._search(offered)
        call.held = [name for name in offered if self.is_declared(name) or name in self._in_frameworks]
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            if frame.f_code.co_name in offered and open_call() is None:
                self._agents.add(frame.f_code)
            frame = frame.f_back

    def is_declared(self, name: str) -> bool:
        return name in holds.decorated or any(redirect.name == name for redirect in list(self._named))

    def is_in_framework(self, name: str) -> bool:
        self._search([name])
        return name in self._in_frameworks

    def take_function(self, name: str, qualified_name: str | None) -> bool:
        self._search([name])
        offers = self._offers[_trial()]
        parameters = offers.parameters.setdefault(name, set())
        with _lock:
            found = [r for r in _redirects.values() if r.name == name]
        found = [r for r in found if r.original.__code__ not in self._agents]
        same = [r for r in found if r.function.__qualname__ == qualified_name]
        chosen = same or [r for r in found if _takes(r, parameters)] or ([] if qualified_name else found)
        offers.confirmed.update(redirect.original.__code__ for redirect in chosen)
        return bool(chosen)

    def _search(self, wanted: Iterable[str]) -> None:
        """Searches again only for a new name, after an import, or when a nested function was made anew."""
        with _lock:
            if self._searched.issuperset(wanted) and self._state == self._current_state():
                return
            self._searched.update(wanted)
            self.resolve_setting()
            found = search(self._searched)
            for name, functions in found.functions.items():
                _redirected(name, functions)
            self._in_frameworks |= found.in_frameworks
            self._nested = list({id(code): code for code in (*self._nested, *found.nested)}.values())
            del found
            self._state = self._current_state()

    def _current_state(self) -> tuple[int, ...]:
        """Each function refers to its code, so the count of references shows that there is a new one."""
        return len(sys.modules), *map(sys.getrefcount, self._nested)

    def begin(self, redirect: Redirect, args: Any, kwargs: Any) -> Exchange | None:
        """Starts an exchange, unless this call of the function is not a tool call."""
        outer, name = open_call(), redirect.name
        if not is_wanted() or (outer is not None and outer.call.name == name):
            return None  # an adapter, the decorator or an outer function has intercepted the call
        arguments, defaults = bound_arguments(redirect.signature, args, kwargs)
        if redirect in self._named:
            hold = DECLARED
        elif offers := self._offers_for(redirect, arguments):
            hold = FUNCTION + redirect.function.__qualname__
            # A connection or a client that the app passes along is no part of what the model asked for.
            arguments = {
                key: value
                for key, value in arguments.items()
                if key in offers.parameters[name] or not typed.reprs_in(typed.encode(value))
            }
        else:
            return None
        return tool_exchange(
            name, arguments, redirect, defaults=lambda: defaults, is_new_kind=True, hold=hold
        )

    def _offers_for(self, redirect: Redirect, arguments: dict[str, Any]) -> _Offers | None:
        name, code, trial = redirect.name, redirect.original.__code__, _trial()
        if code in self._agents:
            return None
        # A worker thread that started earlier is in no trial, and serves any of them.
        keys = (trial, None) if trial else reversed(list(self._offers))
        offers = next((it for it in map(self._offers.get, keys) if it and name in it.parameters), None)
        if offers is None or code in offers.confirmed or _takes(redirect, offers.parameters[name]):
            return offers
        # A function with other parameters, such as one dict, is the tool if it gets the model's values.
        given = values_in(typed.as_json(arguments), depth=3)
        asked = (each for recent in list(self._recent) if recent.call.answer for each in recent.asked)
        if not any(tool == name and values <= given for tool, values in asked):
            return None
        offers.confirmed.add(code)
        return offers


class ProcessHolds(Holds):
    """Tells a replay which tools this process can stop."""

    def is_declared(self, name: str) -> bool:
        return any(finder.is_declared(name) for finder in _current())

    def is_in_framework(self, name: str) -> bool:
        return any(finder.is_in_framework(name) for finder in _current())

    def take_function(self, name: str, qualified_name: str | None) -> bool:
        return any(finder.take_function(name, qualified_name) for finder in _current())

    def has_adapter(self, package: str) -> bool:
        return package in holds.working_packages()

    def is_broken(self, package: str | None) -> bool:
        return package in holds.broken_packages() if package else bool(holds.failed)

    def can_intercept(self) -> bool:
        return True


def _current() -> list[ToolFinder]:
    return [finder for hook in hooks.current() if (finder := getattr(hook, "finder", None))]


def _trial() -> str | None:
    trial: str | None = current_labels().get(names.TRIAL)
    return trial


@functools.cache
def _watch_import(module: str) -> None:
    def resolve(_: Any) -> None:
        for finder in list(_finders):
            finder.resolve_setting()

    register_post_import_hook(resolve, module)


def _redirected(name: str, functions: Iterable[FunctionType]) -> list[Redirect]:
    found = []
    for function in filter(can_redirect, functions):
        if function not in _redirects:
            _redirects[function] = Redirect(function, name, _handle)
        found.append(_redirects[function])
    return found


def _handle(redirect: Redirect, args: Any, kwargs: Any) -> Any:
    run = functools.partial(redirect.original, *args, **kwargs)
    for finder in _current():
        if exchange := finder.begin(redirect, args, kwargs):
            return athrough(exchange, run) if redirect.is_async else through(exchange, run)
    return run()


def _takes(redirect: Redirect, parameters: set[str]) -> bool:
    """Tells whether the function has the tool's parameters, by their names."""
    own = {key: each for key, each in redirect.signature.parameters.items() if key not in ("self", "cls")}
    if not parameters:
        return all(each.default is not each.empty for each in own.values())
    return parameters <= own.keys() or any(p.kind is inspect.Parameter.VAR_KEYWORD for p in own.values())
