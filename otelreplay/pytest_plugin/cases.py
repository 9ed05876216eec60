"""Collects YAML cases as tests."""

import os
import shlex
from collections.abc import Iterator
from contextlib import chdir, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest
from msgspec import structs

from otelreplay.baselines.folders import baselines_folder
from otelreplay.cases.loading import load_cases
from otelreplay.cases.running import run_case
from otelreplay.cases.schema import Case
from otelreplay.model.checks import CaseRun
from otelreplay.model.comparison import CaseResult, Comparison
from otelreplay.model.errors import OtelreplayError
from otelreplay.pytest_plugin import MARKER, RUNNER
from otelreplay.pytest_plugin.running import Runner
from otelreplay.pytest_plugin.summary import RUN, TestRecord
from otelreplay.reports.checks import case_failure_text

_NAMES = pytest.StashKey[dict[str, Case]]()


class CaseFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            cases = load_cases(self.path)
        except OtelreplayError as error:
            raise self.CollectError(str(error)) from None
        known = self.config.stash.setdefault(_NAMES, {})
        for case in cases:
            if (other := known.setdefault(case.name, case)).path != case.path:  # they would share a cassette
                raise self.CollectError(
                    f"{case.place('name')}: {other.file}:{other.line} has this name too; rename one"
                )
            yield CaseItem.from_parent(self, name=case.name, case=case)


class CaseItem(pytest.Item):
    runs_itself = True

    def __init__(self, *, case: Case, **options: Any) -> None:
        super().__init__(**options)
        self.case = case
        self.add_marker(MARKER)  # for `-m otelreplay`

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.case.line - 1, self.case.name

    def runtest(self) -> None:
        if self.config.option.otelreplay_mode == "off":
            pytest.skip("a case needs a replay, and mode 'off' switches replays off")
        if fault := self._fault():
            pytest.fail(fault, pytrace=False)

    def _fault(self) -> str | None:
        runner: Runner = self.config.pluginmanager.get_plugin(RUNNER)  # type: ignore[assignment]
        try:
            runner.project.settings  # noqa: B018 (with wrong settings there is no store to report to)
        except OtelreplayError as error:
            return str(error)
        try:
            ran = self._run(runner)
        except OtelreplayError as error:
            self._keep(runner, None, str(error))
            return str(error)
        bad = dict.fromkeys(result.check for result in ran.checks if result.verdict != "pass")
        self._keep(runner, ran, f"it did not pass {', '.join(bad)}")
        if ran.verdict == "pass":
            return None
        text = case_failure_text(ran)
        if ran.comparison and ran.comparison.verdict != "pass":
            test = f"{os.path.relpath(self.path, self.config.invocation_params.dir)}::{self.name}"
            text += f"\n\nIf the change is intended: pytest --otelreplay-record {shlex.quote(test)}"
        return text

    def _run(self, runner: Runner) -> CaseRun:
        option, project = self.config.option, runner.project
        case = replace(self.case, mode=option.otelreplay_mode or self.case.mode)
        is_home = baselines_folder() == project.baselines
        with nullcontext() if is_home else chdir(project.baselines.parent):
            return run_case(
                case,
                project.settings,
                live=option.otelreplay_mode == "full",
                record=option.otelreplay_record,
                into=runner.run,
            )

    def _keep(self, runner: Runner, ran: CaseRun | None, reason: str) -> None:
        name, verdict = self.case.name, ran.verdict if ran else "inconclusive"
        if self.config.option.otelreplay_record:
            state = "saved" if ran and ran.recorded else "not saved" if self.case.baseline else None
            runner.record = TestRecord(name, state)
            return
        comparison = (ran and ran.comparison) or Comparison(
            baseline=self.case.baseline or "cases",
            candidate=RUN,
            verdict="pass",
            level=runner.project.settings.level,
            cases=[CaseResult(case_name=name, verdict="pass")],
        )
        if comparison.verdict != verdict:
            cases = [structs.replace(case, verdict=verdict, reason=reason) for case in comparison.cases]
            comparison = structs.replace(comparison, verdict=verdict, cases=cases)
        warnings = [*comparison.warnings, *(ran.warnings if ran else ())]
        runner.record = TestRecord(name, None, structs.replace(comparison, candidate=RUN, warnings=warnings))
