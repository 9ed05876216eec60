"""Records or replays one test, judges it, and saves its result."""

import os
import shlex

import pytest

from otelreplay.model.call import Miss, as_flag
from otelreplay.model.comparison import CaseResult, Comparison
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.step import Outcome
from otelreplay.playback.plan import Policy
from otelreplay.pytest_plugin.markers import TestOptions, inner_names
from otelreplay.pytest_plugin.outside import OutsideCalls
from otelreplay.pytest_plugin.summary import RUN, WIDTH, TestRecord
from otelreplay.reports.comparison import comparison_text
from otelreplay.reports.terminal import plain_text
from otelreplay.runner.baselines import CassetteChange, FlawedRecording
from otelreplay.runner.replays.attempts import Attempt
from otelreplay.store.opening import open_store
from otelreplay.store.root import Run
from otelreplay.store.sql.history import save_comparison


def _as_pytest_flag(name: str, value: str) -> str:
    """Spells a replay option as the plugin takes it."""
    return as_flag(f"otelreplay-{name}", value)


def regression_text(comparison: Comparison, misses: list[Miss], options: TestOptions) -> str:
    """Saves a comparison that did not pass, and returns its report."""
    if comparison.replay:
        comparison.replay.misses = [miss.text(_as_pytest_flag) for miss in misses]
    save_comparison(open_store(options.settings.store), comparison)
    return plain_text(comparison_text(comparison, WIDTH))


class GatedTest:
    def __init__(self, item: pytest.Item, options: TestOptions, outside: OutsideCalls) -> None:
        self.item, self.options, self.outside = item, options, outside
        self.attempt: Attempt | None = None
        self.obstacle: str | None = (
            None  # why there is nothing to replay, or why a wider fixture did not pass
        )
        self.comparison: Comparison | None = None
        self.failure: BaseException | None = None  # raised for a test that raised nothing itself
        self.has_failed = self.was_skipped = self.was_expected = False  # `was_expected` means xfail
        self._change: CassetteChange | None = None

    def start(self) -> Attempt:
        if self.attempt is not None:
            return self.attempt
        options = self.options
        attempt = self.attempt = Attempt(options.case, RUN, options.settings, options.baseline is None)
        if options.baseline is None or options.policy is None:
            attempt.record()
            return attempt
        try:
            if not (cassettes := list(options.baseline.cassettes())):
                raise OtelreplayError(f"baseline '{options.baseline.name}' has no recording of this test")
        except (OtelreplayError, OSError) as error:
            cassettes, self.obstacle = [], str(error)
        # With no recording, a fixture's calls are refused in every mode.
        attempt.replay(options.baseline.name, cassettes, options.policy if cassettes else Policy())
        return attempt

    @property
    def record_command(self) -> str:
        path = os.path.relpath(self.item.path, self.item.config.invocation_params.dir)
        return f"pytest --otelreplay-record {shlex.quote('::'.join([path, *inner_names(self.item)]))}"

    def judge(self, outcome: Outcome | None) -> str | None:
        """Ends the attempt, and returns the failure message, if there is one."""
        attempt, options = self.start(), self.options
        attempt.stop()
        if self.obstacle:
            return f"{self.obstacle}\nTo record it: {self.record_command}"
        try:
            if options.policy:
                return self._regression(*attempt.judge(outcome))
            if options.mode == "record" and options.baseline and outcome == "pass":
                self._change = attempt.change_to(options.baseline)
        except FlawedRecording as error:  # its fix names --force, which pytest does not have
            return f"the test cannot be a baseline: {error.fault}"
        except OtelreplayError as error:
            return str(error) if options.policy else f"the test cannot be a baseline: {error}"
        return None

    @property
    def has_missed(self) -> bool:
        return bool(self.comparison and self.comparison.replay and self.comparison.replay.misses)

    def _regression(self, comparison: Comparison, misses: list[Miss]) -> str | None:
        self.comparison = comparison
        if comparison.verdict == "pass":
            return None
        report = regression_text(comparison, misses, self.options)
        return f"{report}\n\nIf the change is intended: {self.record_command}"

    def keep(self, run: Run) -> TestRecord:
        """Saves the test's spans and baseline. Call it after the teardown, when the outcome is known."""
        outcome: Outcome | None = "fail" if self.has_failed else None if self.was_skipped else "pass"
        record = TestRecord(self.options.case, *self._settle(outcome))
        if record.comparison and self.options.policy:
            self.outside.move_to(record.comparison)
        try:
            self.start().add_to(run, outcome)
        except OSError as error:  # the verdict does not depend on the session's run
            run.note("loss", f"a test's spans were lost ({error.strerror})")
        return record

    def _settle(self, outcome: Outcome | None) -> tuple[str | None, Comparison | None]:
        if self.options.mode == "record":
            change = self._change
            if change is None or outcome != "pass":
                return "not saved", None
            change.apply()
            return "new" if change.new else "changed" if change.changed else "unchanged", change.difference
        is_excused = self.was_skipped and not self.has_failed
        if self.options.policy is None or self.options.baseline is None or is_excused or self.was_expected:
            return None, None
        comparison = self.comparison or Comparison(
            baseline=self.options.baseline.name,
            candidate=RUN,
            verdict="inconclusive",
            level=self.options.settings.level,
            cases=[
                CaseResult(
                    case_name=self.options.case,
                    verdict="inconclusive",
                    reason=self.obstacle or "the test could not be judged",
                )
            ],
        )
        if outcome == "fail" and comparison.verdict == "pass":  # a subtest or the teardown failed
            comparison.verdict = "fail"
            for case in comparison.cases:
                case.verdict, case.reason = "fail", "the test failed"
        return None, comparison
