"""Runs an agent under a plan, and reads back what it did.

Replays, tests, cases, forks and the reruns of `confirm` all go through `session`.
"""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from otelreplay.intercept.connections import Firewall
from otelreplay.intercept.player import Player
from otelreplay.model.call import Call, Miss
from otelreplay.model.step import Trial
from otelreplay.playback.plan import Plan, save_plan
from otelreplay.runner.process import loading
from otelreplay.runner.process.autostart import PLAN
from otelreplay.runner.process.timeout import run_within
from otelreplay.runner.recording import command_environment, describe_status, recording, run_command, staged
from otelreplay.runner.sources import Source, trials_of
from otelreplay.store.calls import read_calls
from otelreplay.store.opening import open_store
from otelreplay.store.root import Run
from otelreplay.store.spans.parquet import flush_finished
from otelreplay.store.spans.snapshot import Snapshot


@dataclass
class SessionResult:
    """What an agent did. It stays valid after the session has ended."""

    trials: list[Trial] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, source: Source) -> "SessionResult":
        return cls(trials_of(source), read_calls(source.run), source.run.notes("loss"))

    @property
    def first_miss(self) -> Miss | None:
        return next((miss for call in self.calls if (miss := call.get_miss())), None)


@dataclass
class Session:
    """Run the agent with `in_process`, `run_command` or `run_within`, and then call `read`."""

    plan: Plan
    folder: str  # holds the plan, and the marks by which processes share it
    run: Run
    target: Run  # where the spans go: `run` itself, or the scratch run that will replace it

    def in_process(self) -> AbstractContextManager[None]:
        """Answers and records the calls of a block, and of the Python processes that it starts."""
        hooks = [Player(self.plan, self.folder), Firewall(self.plan, self.target)]
        return recording(self.run, self.target, self.plan.settings, hooks, {PLAN: self.folder})

    def run_command(
        self,
        command: Sequence[str],
        variables: dict[str, str | None] | None = None,
        stdout: int | None = None,
    ) -> None:
        """Runs a command in the foreground. A failure is noted on the run."""
        variables = {**(variables or {}), PLAN: self.folder}
        run_command(self.run, self.target, command, variables=variables, stdout=stdout)

    def run_within(self, command: Sequence[str], seconds: float) -> tuple[int | None, str]:
        """Runs a command unattended. Returns its status (`None` on a timeout) and its last line of stderr."""
        environment = command_environment(self.run, self.target, {PLAN: self.folder})
        status, last_line = run_within(command, environment, seconds)
        if status != 0:
            self.target.note("failure", describe_status(status) if status else "ran out of time")
        return status, last_line

    def source(self) -> Source:
        """Flushes what has been recorded so far, and opens it."""
        loading.note_ended_process(self.folder, self.target)
        flush_finished(self.target)
        return Source(self.run.name, Snapshot.of(self.target))

    def read(self) -> SessionResult:
        return SessionResult.of(self.source())


@contextmanager
def session(plan: Plan, run: Run | None = None, *, append: bool = False) -> Iterator[Session]:
    """What is recorded replaces `run` when the block ends, or is added to it with `append`.

    With no `run`, it goes to a temporary store, so reading it back costs the same each time.
    """
    with tempfile.TemporaryDirectory(prefix="otelreplay-", ignore_cleanup_errors=True) as folder:
        save_plan(plan, folder)
        loading.prepare(plan, folder)
        if run is None:
            run, append = open_store(Path(folder, "store")).run("session"), True
        with staged(run, append) as target:
            yield Session(plan, folder, run, target)
