"""Records a run: around a block of code, or around a command."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from shutil import which

from otelreplay.capture import instrumentors, providers, recorder
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.guards.hooks import from_settings
from otelreplay.intercept import adapters, hooks
from otelreplay.intercept.call_recorder import CallRecorder
from otelreplay.intercept.functions.named import checked_entries
from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.runner.process import children
from otelreplay.runner.process.environment import recording_variables
from otelreplay.runtime.processes import runnable
from otelreplay.settings import Settings, load_settings
from otelreplay.store.opening import open_store
from otelreplay.store.root import Run

_MOST_RACES = 5
_Variables = dict[str, str | None]
_overlays: list[_Variables] = []
_originals: _Variables = {}
_environ_lock = threading.Lock()


@contextmanager
def record(run: str, *, store: str | os.PathLike[str] | None = None, append: bool = False) -> Iterator[None]:
    """Record all GenAI spans made inside the block, with their content, as a run.

    The run replaces one of the same name when the block ends, even by an exception, unless `append`
    is set. Installed instrumentations are on, and sampling and span limits off, for that time.
    """
    settings = load_settings(store=store)
    named = open_store(settings.store).run(run)
    with staged(named, append) as target, recording(named, target, settings):
        yield


@contextmanager
def recording(
    run: Run,
    target: Run,
    settings: Settings,
    others: Sequence[hooks.Attachable] = (),
    variables: _Variables | None = None,
) -> Iterator[None]:
    """Writes a block's spans and exact calls to `target`, which is `run` or its scratch run."""
    checked_entries(settings.tools)
    with environ_overlay(recording_variables(run, target) | (variables or {})):
        adapters.install()
        children.install()
        active = recorder.acquire(target, settings)
        call_recorder = CallRecorder(active.run, Redactor(settings.redact), settings.tools)
        guards = from_settings()  # each recording is guarded, with counts of its own
        try:
            with (
                providers.listening(active, complete=True),
                instrumentors.switched_on(settings.instrumentation),
                hooks.attached(*others, call_recorder, *guards, takes_strays=True),
                closing(call_recorder),
            ):
                yield
        except Exception as error:
            target.note("failure", describe_error(type(error)))
            raise
        finally:
            active.release()


def record_command(
    run: Run,
    command: Sequence[str],
    *,
    trials: int = 1,
    append: bool = False,
    variables: _Variables | None = None,
    stdout: int | None = None,
    read: Callable[[Run], None] | None = None,
) -> list[int]:
    """Run the command once for each trial, and return its exit statuses. `None` unsets a variable.

    `read` gets the recording before it takes the run's name, when no other recording can replace it yet.
    """
    check_command(command)
    with staged(run, append) as target:
        statuses = run_command(run, target, command, trials=trials, variables=variables, stdout=stdout)
        if read:
            from otelreplay.store.spans.parquet import flush_finished

            flush_finished(target)
            read(target)
        return statuses


def check_command(command: Sequence[str]) -> None:
    checked_entries(load_settings().tools)
    if which(command[0]) is None:
        raise OtelreplayError(f"{command[0]}: no such command; check what follows `--`")


def run_command(
    run: Run,
    target: Run,
    command: Sequence[str],
    *,
    trials: int = 1,
    variables: _Variables | None = None,
    stdout: int | None = None,
) -> list[int]:
    """Runs a command with its spans and exact calls written to `target`, and returns its statuses."""
    environment = command_environment(run, target, variables)
    statuses: list[int] = []
    for _ in range(trials):
        status, was_stopped = _run(command, environment, stdout)
        statuses.append(status)
        if status:
            target.note("failure", describe_status(status))
        if was_stopped:
            break
    return statuses


def command_environment(run: Run, target: Run, variables: _Variables | None) -> dict[str, str]:
    children.install()
    merged = {**os.environ, **(variables or {}), **recording_variables(run, target)}
    return {name: value for name, value in merged.items() if value is not None}


def describe_error(kind: type[BaseException]) -> str:
    return f"raised {kind.__name__}"


def describe_status(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    with suppress(ValueError):
        return f"was ended by {signal.Signals(-status).name}"
    return f"was ended by signal {-status}"


@contextmanager
def staged(run: Run, append: bool) -> Iterator[Run]:
    """Yields the run to write to. The old run is replaced only when the new one is complete."""
    target = run if append else run.scratch()
    try:
        target.folder("spans")
    except OSError as error:
        run.note("loss", f"it could not be recorded again ({first_line(error)})")
        fix = "free some space, or choose another store"
        raise OtelreplayError(f"{run.store_root.path}: cannot write ({first_line(error)}); {fix}") from error
    try:
        yield target
    except _NotStarted:
        if not append:
            target.delete()
        raise
    except BaseException:
        _publish(run, target)
        raise
    _publish(run, target)


def _publish(run: Run, target: Run) -> None:
    from otelreplay.store.spans.parquet import flush_finished

    flush_finished(target)
    if target != run:
        try:
            _replace(run, target)
        except OSError as error:
            run.note("loss", f"it could not be replaced ({first_line(error)})")
            raise OtelreplayError(
                f"{run.path}: cannot be replaced ({first_line(error)}); the recording is '{target.name}'"
            ) from error


def _replace(run: Run, target: Run) -> None:
    """Retries, because parallel replays of one source replace the same run. The last one wins."""
    for _ in range(_MOST_RACES):
        with suppress(OSError):
            return run.replace_with(target)
    return run.replace_with(target)


class _NotStarted(OtelreplayError):
    """The command never ran, so there is nothing to replace the old run with."""


def _run(command: Sequence[str], environment: dict[str, str], stdout: int | None) -> tuple[int, bool]:
    """Waits for the command to end.

    SIGTERM is forwarded; a first Ctrl-C is not, since the terminal sends it to both processes.
    """
    try:
        process = subprocess.Popen(runnable(command), env=environment, stdout=stdout)
    except OSError as error:
        raise _NotStarted(f"{command[0]}: {first_line(error)}; check what follows `--`") from error
    received: list[int] = []

    def on_signal(number: int, _: object) -> None:
        received.append(number)
        if number == signal.SIGTERM or len(received) > 1:
            # Windows cannot send SIGINT to one process.
            process.send_signal(signal.SIGTERM if sys.platform == "win32" else number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    usual = {number: signal.signal(number, on_signal) for number in numbers}
    try:
        return process.wait(), bool(received)
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


@contextmanager
def environ_overlay(variables: _Variables) -> Iterator[None]:
    """Set variables for a block. Blocks may overlap, and end in any order."""
    with _environ_lock:
        for name in variables:
            _originals.setdefault(name, os.environ.get(name))
        _overlays.append(variables)
        _apply()
    try:
        yield
    finally:
        with _environ_lock:
            _overlays[:] = [overlay for overlay in _overlays if overlay is not variables]
            _apply()
            if not _overlays:
                _originals.clear()


def _apply() -> None:
    wanted = dict(_originals)
    for overlay in _overlays:
        wanted |= overlay
    for name, value in wanted.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
