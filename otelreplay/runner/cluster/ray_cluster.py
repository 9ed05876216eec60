"""Runs function calls on an existing Ray cluster.

This module never starts a cluster. The local engine uses every core at less cost, and a new Ray head
queries the cloud providers' metadata servers even when its usage reporting is off.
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

_RETRIES = 5  # how often a call is retried after its worker or node died
_CALLS_A_CORE = 4  # how many calls are sent ahead; this bounds what waits in memory
_CONNECT_SECONDS = 10
_DRAIN_SECONDS = 30  # how long to wait for the calls still in flight after a failure
_SAME_VERSIONS = "install the same versions of otelreplay and genai-prices on every node"


class Cluster:
    def __init__(self, ray: Any, may_run_locally: bool) -> None:
        self._ray, self._may_run_locally = ray, may_run_locally
        self._task = ray.remote(max_retries=_RETRIES, scheduling_strategy="SPREAD")(_call)
        self._unread: set[Any] = set()

    def width(self) -> int:
        """Returns how many calls keep the cluster busy. It is read each time, since a cluster may grow."""
        return _CALLS_A_CORE * max(1, int(self._ray.cluster_resources().get("CPU", 0)))

    def map(self, function: Callable[[A], R], arguments: Iterable[A]) -> Iterator[R]:
        sent: deque[tuple[Any, A]] = deque()
        for argument in arguments:
            reference = self._task.remote(code_key(), function, argument)
            self._unread.add(reference)
            sent.append((reference, argument))
            while len(sent) >= self.width():
                yield self._result(function, *sent.popleft())
        while sent:
            yield self._result(function, *sent.popleft())

    def drain(self) -> None:
        """Waits for the calls in flight. Ray retries one that its shutdown cuts off, and may log that."""
        if self._unread:
            unread = list(self._unread)
            self._ray.wait(unread, num_returns=len(unread), timeout=_DRAIN_SECONDS)

    def _result(self, function: Callable[[A], R], reference: Any, argument: A) -> R:
        self._unread.remove(reference)
        try:
            result: R = self._ray.get(reference)
        except self._ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None) or error
            if isinstance(cause, Missing) and self._may_run_locally:
                return function(argument)
            if isinstance(cause, OtelreplayError):
                raise OtelreplayError(f"on a Ray worker: {cause}") from error
            fix = f"see Ray's logs, and {_SAME_VERSIONS}"
            raise OtelreplayError(f"a Ray task failed ({first_line(cause)}); {fix}") from error
        return result


def _call(key: str, function: Callable[[A], R], argument: A) -> R:
    if key != code_key():  # another version of the code may hash or judge differently
        raise OtelreplayError(f"its code differs from this machine's; {_SAME_VERSIONS}")
    return function(argument)


@contextmanager
def connected(may_run_locally: bool) -> Iterator[Cluster]:
    """With `may_run_locally`, this machine runs a task whose file has left the store, from its own copy."""
    address = _address()
    try:
        import ray
    except ImportError as error:
        raise OtelreplayError("--engine ray needs Ray; install otelreplay with its `ray` extra") from error
    # Ray prints a worker's death to stdout, which is reserved for the report.
    with redirect_stdout(sys.stderr):
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except Exception as error:  # Ray's connection errors have no common base class
            fix = "check the address, and that the cluster has this version of Ray and of Python"
            raise OtelreplayError(f"RAY_ADDRESS: cannot join ({first_line(error)}); {fix}") from error
        cluster = Cluster(ray, may_run_locally)
        try:
            yield cluster
        except OtelreplayError:
            cluster.drain()
            raise
        finally:
            ray.shutdown()


def _address() -> str:
    address = os.environ.get("RAY_ADDRESS", "")
    fix = "set it to the head's HOST:PORT, or to auto on a node of the cluster"
    if address == "auto":
        return address
    try:
        parts = urlsplit(address if address.startswith("ray://") else f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError(address)
        # Fail fast here, because Ray itself would retry for minutes.
        socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
    except ValueError as error:
        raise OtelreplayError(f"--engine ray needs a cluster in RAY_ADDRESS; {fix}") from error
    except OSError as error:
        raise OtelreplayError(f"RAY_ADDRESS: no answer at {address} ({first_line(error)}); {fix}") from error
    return address
