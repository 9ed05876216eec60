"""The hooks around each test. They are registered only when some test uses otelreplay.

A trial spans the test and the set-up of its function-scoped fixtures. A wider fixture is a case of its own:
otherwise it would belong to whichever test came first, which differs between a serial and a parallel run.
"""

import os
from collections.abc import Generator
from contextlib import closing
from typing import Any

import msgspec
import pytest

from otelreplay.capture.recorder import STAGE
from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.playback.errors import Stuck, TrajectoryDivergenceError
from otelreplay.pytest_plugin import FIXTURE, MARKER, is_under_command
from otelreplay.pytest_plugin.gate import GatedTest
from otelreplay.pytest_plugin.markers import Project, options_of
from otelreplay.pytest_plugin.outside import OutsideCalls
from otelreplay.pytest_plugin.summary import RUN, TestRecord
from otelreplay.pytest_plugin.wider_fixtures import WiderFixtures
from otelreplay.store.opening import open_store
from otelreplay.store.root import Run

_Wrapper = Generator[None, Any, Any]


class Runner:
    def __init__(self, config: pytest.Config) -> None:
        self.test: GatedTest | None = None
        self.record: TestRecord | None = None  # goes on the next teardown report
        self.project = Project(config)
        self._outside = OutsideCalls()
        self._wider = WiderFixtures(self.project, self._outside)
        self._takes_all = is_under_command()
        # If the environment names a run, tests are added to it. Otherwise this session replaces the last one.
        self._given = os.environ.get(STAGE) or os.environ.get("OTELREPLAY_RUN")
        session = getattr(config, "workerinput", {}).get("testrunuid") or os.urandom(4).hex()
        self._run_name = self._given or f"{RUN}~{session[:8]}"

    @property
    def run(self) -> Run:
        return Run(open_store(self.project.settings.store), self._run_name)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> _Wrapper:
        self._prepare(item)
        return (yield from self._judged(ends_trial=False))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: pytest.FixtureRequest) -> _Wrapper:
        if request.scope == "function":
            if self.test:
                self.test.start()
            return (yield)
        if self._wider.is_setting_up or (self.test and self.test.attempt):  # it is part of that recording
            return (yield)
        with self._wider.setting_up(fixturedef, request, lambda: self.run):
            return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self) -> _Wrapper:
        if self.test is None or self.test.options.policy is None:
            return (yield)
        with self._outside.counting(
            "a test's teardown", "a teardown is not replayed, so move calls into the test"
        ):
            return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> _Wrapper:
        if test := self.test:
            test.start().begin()
            if test.options.mode != "off":
                test.obstacle = test.obstacle or self._wider.fault_for(item)
            if test.obstacle:
                _fail(test.judge(None))
        return (yield from self._judged(ends_trial=True))

    def _prepare(self, item: pytest.Item) -> None:
        self.test, fault = None, None
        is_read = self._takes_all or FIXTURE in getattr(item, "fixturenames", ())
        if getattr(item, "runs_itself", False) or not (is_read or item.get_closest_marker(MARKER)):
            return
        try:
            options = options_of(item, self.project)
            open_store(options.settings.store)
            if is_read or options.mode != "off":
                self.test = GatedTest(item, options, self._outside)
        except OtelreplayError as error:
            fault = str(error)
        _fail(fault)

    def _judged(self, ends_trial: bool) -> _Wrapper:
        """Runs a test phase.

        If the test itself fails, its error is kept and the comparison is added as a note.
        """
        test, fault = self.test, None
        try:
            result = yield
        except (KeyboardInterrupt, pytest.exit.Exception):
            raise
        except BaseException as error:
            if test is None or test.attempt is None:
                if test and not hasattr(error, "__notes__") and (why := self._wider.fault_for(test.item)):
                    error.add_note(f"\n{why}\nTo record it: {test.record_command}")
                raise
            is_skip = isinstance(error, pytest.skip.Exception | pytest.xfail.Exception)
            fault = test.judge(None if is_skip else "fail")
            if not test.has_missed and not (test.obstacle and not is_skip):
                if fault and not is_skip:
                    error.add_note(f"\n{fault}")
                raise
            if not isinstance(error, TrajectoryDivergenceError | Stuck):  # the agent swallowed the miss
                fault = f"{fault}\nThe test ended with {type(error).__name__}: {first_line(error)}"
            result = None
        else:
            if test and ends_trial and (fault := test.judge("pass")):
                test.failure = pytest.fail.Exception(fault, pytrace=False)
                raise test.failure
        _fail(fault)
        return result

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Subtests and unittest's assertions fail without raising, so the outcome is read here."""
        if test := self.test:
            is_own = type(report) is pytest.TestReport  # false for a subtest's report
            is_expected = report.skipped and hasattr(report, "wasxfail")
            test.has_failed |= report.failed or is_expected
            test.was_skipped |= report.skipped and is_own
            test.was_expected |= is_expected and is_own

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> _Wrapper:
        report = yield
        if report.when == "call" and self.test:
            _show_hidden_fault(self.test, call, report)
        if report.when != "teardown":
            return report
        test, record, self.test, self.record = self.test, self.record, None, None
        try:
            if test and test.attempt:
                with closing(test.attempt):
                    test.has_failed |= report.failed
                    record = test.keep(self.run)
            if record:
                record.store, record.staged = (
                    str(self.run.store_root.path),
                    None if self._given else self._run_name,
                )
                report.otelreplay = msgspec.json.encode(record).decode()
        except (OtelreplayError, OSError) as error:
            report.outcome, report.longrepr = "failed", f"the test's recording was not saved: {error}"
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        """Closes the test that is still open after Ctrl-C."""
        if self.test and self.test.attempt:
            self.test.attempt.close()


def _show_hidden_fault(test: GatedTest, call: pytest.CallInfo[None], report: pytest.TestReport) -> None:
    """Adds our failure to the report, where pytest reported an error that unittest caught instead."""
    if test.failure is None or (call.excinfo and call.excinfo.value is test.failure):
        return
    if report.failed and (add_section := getattr(report.longrepr, "addsection", None)):
        add_section("otelreplay", str(test.failure))
    elif report.skipped and test.has_missed and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", str(test.failure)


def _fail(fault: str | None) -> None:
    """Call this outside an `except` block, or pytest prints the first error too."""
    if fault:
        pytest.fail(fault, pytrace=False)
