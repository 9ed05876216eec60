"""One attempt at one case, such as a test: recorded or replayed apart from all others, then judged.

Its spans are labelled afterwards, not by `case()`. So a thread that began earlier, an event loop
with a context of its own and a `case()` block inside all end up in the one trial.
"""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from otelreplay.baselines.cassettes import Cassette
from otelreplay.baselines.folders import Baseline
from otelreplay.comparison.rules import Rules
from otelreplay.conventions import names
from otelreplay.conventions.assembly.trials import derive_trials
from otelreplay.model.call import Miss
from otelreplay.model.comparison import Comparison
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.span import Span
from otelreplay.model.step import Outcome, Trial
from otelreplay.playback.plan import Plan, Policy
from otelreplay.runner.baselines import CassetteChange, plan_change
from otelreplay.runner.process.autostart import PLAN
from otelreplay.runner.process.environment import recording_variables
from otelreplay.runner.recording import _environ, recording
from otelreplay.runner.replaying import judge_replay, replay_plan
from otelreplay.runner.sessions import session
from otelreplay.runner.sources import Source, open_cassettes
from otelreplay.settings import Settings
from otelreplay.store.calls import CallIndex, add_calls, call_files, read_calls
from otelreplay.store.files import unique_name
from otelreplay.store.opening import open_store
from otelreplay.store.root import Run
from otelreplay.store.spans.parquet import write_spans
from otelreplay.store.spans.snapshot import Snapshot

NO_STEPS = "no model or tool call was seen; `otelreplay doctor` says what spoils a recording"


@dataclass(frozen=True)
class OneCase(Baseline):
    """A baseline as one case sees it, so that attempts side by side never read each other's files."""

    case: str

    def files(self) -> list[Path]:
        return [path] if (path := self.file_for(self.case)).exists() else []

    def cassettes(self) -> Iterator[Cassette]:
        return map(self.read, self.files())

    def missing(self) -> list[str]:
        return [self.case] if self.case in self.listed() and not self.files() else []


class Attempt:
    """Call `record` or `replay`, then `begin` as the case itself starts, `stop`, and at last `close`."""

    def __init__(self, case: str, name: str, settings: Settings, keeps_cases: bool = False) -> None:
        """`name` is the run's. With `keeps_cases`, a `case()` block inside stays a trial of its own."""
        self.case, self._keeps_cases = case, keeps_cases
        self._held, self._running = ExitStack(), ExitStack()
        # It runs in the real store, whose runs it may read. What is made to judge it lies apart.
        self._settings, self._target = settings, open_store(settings.store).run(name).scratch()
        self._held.callback(self._target.delete)
        folder = tempfile.TemporaryDirectory(prefix="otelreplay-", ignore_cleanup_errors=True)
        self._apart = open_store(self._held.enter_context(folder)).run(name)
        self._replayed: Source | None = None
        self._plan = Plan(Policy("full"), settings, [])
        self._trial_id, self._begun_ns = os.urandom(16).hex(), 0
        self._before = {
            key: os.environ.get(key) for key in (PLAN, *recording_variables(self._target, self._target))
        }

    def record(self) -> None:
        self._running.enter_context(recording(self._target, self._target, self._settings))

    def replay(self, name: str, cassettes: list[Cassette], policy: Policy) -> None:
        self._replayed = self._held.enter_context(open_cassettes(name, cassettes, self._settings))
        self._plan = replay_plan(self._replayed, policy, self._settings)
        it = self._held.enter_context(session(self._plan, self._target, append=True))
        self._running.enter_context(it.in_process())

    def begin(self) -> None:
        """What prepared the case may have changed the variables by which a subprocess joins in."""
        self._begun_ns = time.time_ns()
        self._running.enter_context(_environ(recording_variables(self._target, self._target)))

    def stop(self) -> None:
        self._running.close()

    def close(self) -> None:
        """What cleaned up after the case may have put back variables that it found while this ran."""
        self.stop()
        self._held.close()
        for name, value in self._before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    def trial(self) -> Trial:
        """What has run so far. An empty trial is refused, since it would pass most checks."""
        spans = list(self._spans(None, keeps_cases=False))
        for trial in derive_trials([spans], CallIndex(call_files(self._target)).get):
            trial.info.losses += self._target.notes("loss")
            return trial
        raise OtelreplayError(NO_STEPS)

    def judge(self, outcome: Outcome | None) -> tuple[Comparison, list[Miss]]:
        """Against the source of the replay. A recording is about to be its own baseline."""
        source = self._source(outcome)
        comparison, misses = judge_replay(
            self._replayed or source, source, self._plan, Rules(self._settings), self._apart.store_root
        )
        comparison.id = ""  # it lies in a store that will be gone
        return comparison, misses

    def change_to(self, baseline: OneCase) -> CassetteChange:
        """What keeping this attempt as a pass would do to the baseline."""
        self.trial()
        return plan_change(baseline, self._source("pass"), self._settings)

    def add_to(self, run: Run, outcome: Outcome | None) -> None:
        """Many processes may add to one run."""
        if spans := list(self._spans(outcome, self._keeps_cases)):
            write_spans(run.folder("spans") / f"{unique_name()}.parquet", spans)
        add_calls(run, read_calls(self._target))
        for kind in ("loss", "commit"):
            for text in self._target.notes(kind):
                run.note(kind, text)

    def _source(self, outcome: Outcome | None) -> Source:
        run = self._apart.scratch()
        run.folder("spans")
        self.add_to(run, outcome)
        return Source(self._apart.name, Snapshot.of(run))

    def _spans(self, outcome: Outcome | None, keeps_cases: bool) -> Iterator[Span]:
        # A span that the preparation opened around the case ends only in the cleaning up.
        spans = [s for s in Snapshot.of(self._target).spans() if s.end_ns or s.start_ns >= self._begun_ns]
        trials = {span.key: span.attributes.get(names.TRIAL) for span in spans}
        for span in spans:
            labels = {names.CASE: self.case, names.TRIAL: self._trial_id}
            if keeps_cases and trials[span.key]:
                labels = {}
            if outcome and trials.get(span.parent_key or "", "") != trials[span.key]:
                labels[names.TEST_STATUS] = outcome
            yield structs.replace(span, attributes=span.attributes | labels)
