"""Records or replays one attempt at one case, such as a test, in isolation, and then judges it.

The spans get their case label afterwards, not from `case()`. That way a thread that started earlier, an
event loop with its own context and an inner `case()` block all end up in the same trial.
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
from otelreplay.capture.recorder import STAGE
from otelreplay.comparison.rules import Rules
from otelreplay.conventions import names
from otelreplay.conventions.assembly.trials import derive_trials
from otelreplay.intercept.connections import HOST_NOTE
from otelreplay.model.call import Miss
from otelreplay.model.comparison import Comparison
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.span import Span
from otelreplay.model.step import Outcome, Trial
from otelreplay.playback.plan import Plan, Policy
from otelreplay.runner.baselines import CassetteChange, plan_change
from otelreplay.runner.process import loading
from otelreplay.runner.process.autostart import PLAN
from otelreplay.runner.process.environment import recording_variables
from otelreplay.runner.recording import environ_overlay, recording
from otelreplay.runner.replays.replaying import judge_replay, replay_plan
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
    """A baseline narrowed to one case, so that parallel attempts never read each other's files."""

    case: str

    def files(self) -> list[Path]:
        return [path] if (path := self.file_for(self.case)).exists() else []

    def cassettes(self) -> Iterator[Cassette]:
        return map(self.read, self.files())

    def missing(self) -> list[str]:
        return [self.case] if self.case in self.listed() and not self.files() else []


def is_first_release(baseline: OneCase, settings: Settings) -> bool:
    if not (cassettes := list(baseline.cassettes())):
        return False
    with open_cassettes(baseline.name, cassettes, settings) as source:
        return any(each.is_first_release for each in replay_plan(source, Policy(), settings).recordings)


class Attempt:
    """Call `record` or `replay` first, `begin` when the case itself starts, then `stop`, and `close` last."""

    def __init__(self, case: str, name: str, settings: Settings, keeps_cases: bool = False) -> None:
        """`name` names the run. With `keeps_cases`, an inner `case()` block stays a separate trial."""
        self.case, self._keeps_cases = case, keeps_cases
        self._resources, self._running = ExitStack(), ExitStack()
        # The attempt runs in the real store, so it can read its runs. Judging uses a temporary store.
        self._settings, self._target = settings, open_store(settings.store).run(name).scratch()
        self._resources.callback(self._target.delete)
        folder = tempfile.TemporaryDirectory(prefix="otelreplay-", ignore_cleanup_errors=True)
        self._judged_run = open_store(self._resources.enter_context(folder)).run(name)
        self._replayed: Source | None = None
        self._plan = Plan(Policy("full"), settings, [])
        self._trial_id, self._begun_ns = os.urandom(16).hex(), 0
        self._before = {
            key: os.environ.get(key) for key in (PLAN, *recording_variables(self._target, self._target))
        }

    def record(self) -> None:
        self._running.enter_context(recording(self._target, self._target, self._settings))

    def replay(self, name: str, cassettes: list[Cassette], policy: Policy) -> None:
        self._replayed = self._resources.enter_context(open_cassettes(name, cassettes, self._settings))
        self._plan = replay_plan(self._replayed, policy, self._settings)
        it = self._resources.enter_context(session(self._plan, self._target, append=True))
        self._running.callback(loading.note_ended_process, it.folder, self._target)
        self._running.enter_context(it.in_process())

    def begin(self) -> None:
        """Sets the variables for subprocesses again, since the case's set-up may have changed them."""
        self._begun_ns = time.time_ns()
        self._running.enter_context(environ_overlay(recording_variables(self._target, self._target)))

    def leave_out_subprocesses(self) -> None:
        """Lets the processes that start from now on run as they would without this attempt."""
        usual = {name: self._before[name] for name in (PLAN, STAGE, "OTELREPLAY_RUN", "PYTHONPATH")}
        self._running.enter_context(environ_overlay(usual))

    def has_calls(self) -> bool:
        return bool(call_files(self._target))

    def stop(self) -> None:
        self._running.close()

    def close(self) -> None:
        """Restores the environment too, since the case's teardown may have put our variables back."""
        self.stop()
        self._resources.close()
        for name, value in self._before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    def trial(self) -> Trial:
        """Returns the trial so far. An empty trial is refused, since it would pass most checks."""
        spans = list(self._spans(None, keeps_cases=False))
        for trial in derive_trials([spans], CallIndex(call_files(self._target)).get):
            trial.info.losses += self._target.notes("loss")
            return trial
        raise OtelreplayError(NO_STEPS)

    def judge(self, outcome: Outcome | None) -> tuple[Comparison, list[Miss]]:
        """Compares the attempt with the replay's source. An attempt that records is compared with itself."""
        source = self._source(outcome)
        comparison, misses = judge_replay(
            self._replayed or source, source, self._plan, Rules(self._settings), self._judged_run.store_root
        )
        comparison.id = ""  # the comparison was saved in a temporary store, so its id would lead nowhere
        return comparison, misses

    def change_to(self, baseline: OneCase) -> CassetteChange:
        """Returns how the baseline would change if this attempt were saved as a pass."""
        self.trial()
        return plan_change(baseline, self._source("pass"), self._settings)

    def add_to(self, run: Run, outcome: Outcome | None) -> None:
        """Adds the attempt's spans and calls to a run. Several processes may do so at once."""
        if spans := list(self._spans(outcome, self._keeps_cases)):
            write_spans(run.folder("spans") / f"{unique_name()}.parquet", spans)
        add_calls(run, read_calls(self._target))
        for kind in ("loss", "commit", HOST_NOTE):
            for text in self._target.notes(kind):
                run.note(kind, text)

    def _source(self, outcome: Outcome | None) -> Source:
        run = self._judged_run.scratch()
        run.folder("spans")
        self.add_to(run, outcome)
        return Source(self._judged_run.name, Snapshot.of(run))

    def _spans(self, outcome: Outcome | None, keeps_cases: bool) -> Iterator[Span]:
        # Leave out a span that the set-up opened around the case, since it ends only in the teardown.
        spans = [s for s in Snapshot.of(self._target).spans() if s.end_ns or s.start_ns >= self._begun_ns]
        trials = {span.key: span.attributes.get(names.TRIAL) for span in spans}
        for span in spans:
            labels = {names.CASE: self.case, names.TRIAL: self._trial_id}
            if keeps_cases and trials[span.key]:
                labels = {}
            if outcome and trials.get(span.parent_key or "", "") != trials[span.key]:
                labels[names.TEST_STATUS] = outcome
            yield structs.replace(span, attributes=span.attributes | labels)
