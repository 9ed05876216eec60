"""Runs calls on a Ray cluster that is already there.

None is ever started here: the local engine uses every core at less cost, and a new Ray head asks the
clouds' metadata servers where it is, even with its usage reporting off.
"""

import logging
import os
import socket
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TypeVar
from urllib.parse import urlsplit

from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.store.cache.cache_files import code_key
from otelreplay.store.cache.shards import Missing

A = TypeVar("A")
R = TypeVar("R")

_RETRIES = 5  # of a call whose worker or node died
_CALLS_A_CORE = 4  # sent ahead; it bounds what waits in memory
_CONNECT_SECONDS = 10
_SETTLE_SECONDS = 30  # for the calls still in flight after a failure
_SAME = "install the same versions of otelreplay and genai-prices on every node"


class Cluster:
    def __init__(self, ray: Any, may_stand_in: bool) -> None:
        self._ray, self._may_stand_in = ray, may_stand_in
        self._task = ray.remote(max_retries=_RETRIES, scheduling_strategy="SPREAD")(_call)
        self._unread: set[Any] = set()

    def width(self) -> int:
        """How many calls keep it busy. It may grow meanwhile."""
        return _CALLS_A_CORE * max(1, int(self._ray.cluster_resources().get("CPU", 0)))

    def map(self, function: Callable[[A], R], arguments: Iterable[A]) -> Iterator[R]:
        sent: deque[tuple[Any, A]] = deque()
        for argument in arguments:
            promise = self._task.remote(code_key(), function, argument)
            self._unread.add(promise)
            sent.append((promise, argument))
            while len(sent) >= self.width():
                yield self._result(function, *sent.popleft())
        while sent:
            yield self._result(function, *sent.popleft())

    def settle(self) -> None:
        """Ray retries a call that its own shutdown cuts off, and may log that to stderr."""
        if self._unread:
            unread = list(self._unread)
            self._ray.wait(unread, num_returns=len(unread), timeout=_SETTLE_SECONDS)

    def _result(self, function: Callable[[A], R], promise: Any, argument: A) -> R:
        self._unread.remove(promise)
        try:
            result: R = self._ray.get(promise)
        except self._ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None) or error
            if isinstance(cause, Missing) and self._may_stand_in:
                return function(argument)
            if isinstance(cause, OtelreplayError):
                raise OtelreplayError(f"on a Ray worker: {cause}") from error
            mend = f"see Ray's logs, and {_SAME}"
            raise OtelreplayError(f"a Ray task failed ({first_line(cause)}); {mend}") from error
        return result


def _call(key: str, function: Callable[[A], R], argument: A) -> R:
    if key != code_key():  # other code may hash or judge differently
        raise OtelreplayError(f"its code differs from this machine's; {_SAME}")
    return function(argument)


@contextmanager
def connected(may_stand_in: bool) -> Iterator[Cluster]:
    """With `may_stand_in`, this machine has a copy of any file that has left the store meanwhile."""
    address = _address()
    try:
        import ray
    except ImportError as error:
        raise OtelreplayError("--engine ray needs Ray; install otelreplay with its `ray` extra") from error
    # Ray prints a worker's death to stdout, which is the report's.
    with redirect_stdout(sys.stderr):
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except Exception as error:  # Ray has no one class for these
            mend = "check the address, and that the cluster has this version of Ray and of Python"
            raise OtelreplayError(f"RAY_ADDRESS: cannot join ({first_line(error)}); {mend}") from error
        cluster = Cluster(ray, may_stand_in)
        try:
            yield cluster
        except OtelreplayError:
            cluster.settle()
            raise
        finally:
            ray.shutdown()


def _address() -> str:
    address = os.environ.get("RAY_ADDRESS", "")
    mend = "set it to the head's HOST:PORT, or to auto on a node of the cluster"
    if address == "auto":
        return address
    try:
        parts = urlsplit(address if address.startswith("ray://") else f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError(address)
        # Ray itself would try for minutes.
        socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
    except ValueError as error:
        raise OtelreplayError(f"--engine ray needs a cluster in RAY_ADDRESS; {mend}") from error
    except OSError as error:
        raise OtelreplayError(f"RAY_ADDRESS: no answer at {address} ({first_line(error)}); {mend}") from error
    return address
