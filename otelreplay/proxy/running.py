"""Runs a command with the proxy around it, for `record`, `replay` and `confirm`."""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from otelreplay.capture.recorder import STAGE
from otelreplay.content.redaction.memory import Memory
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.model.errors import OtelreplayError
from otelreplay.proxy import address, telemetry
from otelreplay.proxy.call_log import CallLog
from otelreplay.proxy.holds import HOW_TO_HOLD
from otelreplay.proxy.saving import save
from otelreplay.proxy.server import Server
from otelreplay.proxy.upstreams import Upstream, base_urls, upstreams_of
from otelreplay.runner.process import loading
from otelreplay.runner.process.autostart import PLAN
from otelreplay.runner.recording import check_command, run_command, staged
from otelreplay.runner.replays.launching import Launcher
from otelreplay.runner.sessions import Session
from otelreplay.settings import Settings
from otelreplay.store.root import Run

_SUPERVISOR = str(Path(__file__).with_name("supervisor.py"))
# otelreplay must not load in the supervisor. `process.children` would remove -I and -S so that it does, but
# it reads no further than a long option, and this one changes nothing.
_BARE_PYTHON = ("--check-hash-based-pycs", "default", "-I", "-S")


class ProxyLauncher(Launcher):
    """Answers a session's command through the proxy."""

    how_to_hold = HOW_TO_HOLD
    not_reached = (
        "the command never called the proxy, so nothing was replayed and its calls were not held back; "
        "let its SDK take the base URL from the environment"
    )

    def __init__(self, settings: Settings) -> None:
        if settings.offline:
            fix = "leave it out, or set OTELREPLAY_OFFLINE=false"
            raise OtelreplayError(
                "--offline cannot hold back a program's other connections under --proxy", fix=fix
            )
        self._upstreams = upstreams_of(settings)

    def check(self, *_: object) -> None:
        """The proxy takes a command in any language."""

    @contextmanager
    def around(self, session: Session, command: Sequence[str]) -> Iterator[Sequence[str]]:
        log, settings = CallLog(session.plan, session.folder), session.plan.settings
        with _proxied(log, self._upstreams, session.run, session.target, settings) as prefix:
            yield [*prefix, *command]
        if log.entries:
            loading.mark_loaded(session.folder)


def record_through_proxy(
    run: Run,
    command: Sequence[str],
    settings: Settings,
    *,
    trials: int,
    append: bool,
    stdout: int | None,
    read: Callable[[Run], None],
) -> list[int]:
    """Runs the command once for each trial, and returns its exit statuses.

    `read` gets the recording before it takes the run's name, as in `record_command`.
    """
    check_command(command)
    upstreams = upstreams_of(settings)
    with staged(run, append) as target:
        with _proxied(CallLog(), upstreams, run, target, settings) as prefix:
            statuses = run_command(run, target, [*prefix, *command], trials=trials, stdout=stdout)
        read(target)
    return statuses


@contextmanager
def _proxied(
    log: CallLog, upstreams: list[Upstream], run: Run, target: Run, settings: Settings
) -> Iterator[list[str]]:
    """Yields the words to put before the command, and writes what it did to `target` afterwards."""
    with _incomplete_meanwhile(run, target):
        with (
            tempfile.TemporaryDirectory(prefix=address.FOLDER_PREFIX) as folder,
            closing(Server(log, upstreams)) as server,
        ):
            variables = json.dumps(_variables(server.url, upstreams, folder))
            yield [sys.executable, *_BARE_PYTHON, _SUPERVISOR, str(os.getpid()), variables]
        for loss in log.losses:
            target.note("loss", loss)
        received = server.telemetry
        redactor = Redactor(settings.redact, memory=Memory(is_one_process=True))
        save(target, log.entries, list(received.spans.values()), received.logs, redactor)


def _variables(url: str, upstreams: list[Upstream], folder: str) -> dict[str, str | None]:
    """Returns the changes to the command's environment. `None` unsets a variable."""
    # A Python process must not record itself as well, or each of its calls would be there twice.
    variables: dict[str, str | None] = dict.fromkeys((PLAN, STAGE, "OTELREPLAY_RUN"))
    variables["PYTHONPATH"] = os.environ.get("PYTHONPATH")
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if direct != "*":
        variables |= dict.fromkeys(("no_proxy", "NO_PROXY"), f"{direct},127.0.0.1" if direct else "127.0.0.1")
    return {
        **variables,
        **base_urls(upstreams, url),
        **telemetry.variables(url),
        **address.publish(folder, url),
    }


@contextmanager
def _incomplete_meanwhile(run: Run, target: Run) -> Iterator[None]:
    """Marks the new run and the one that it replaces, so that neither can pass if this process is killed."""
    text = f"its recording through the proxy did not finish (process {os.getpid()})"
    if target != run or not run.store_root.is_remote:  # a mark that was uploaded could not be taken back
        target.note("loss", text)
    if target != run and run.path.exists():
        run.note("loss", text)
    yield
    for path in (target.path / "notes").glob(f"loss.{text}"):
        with suppress(FileNotFoundError):
            path.unlink()
