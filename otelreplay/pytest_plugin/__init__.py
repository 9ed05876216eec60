"""The pytest plugin. Every suite loads this module, so it imports the rest only for a test that needs it."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from otelreplay.pytest_plugin.fixture import RunningTrial

MARKER, FIXTURE, RUNNER = "otelreplay", "otelreplay_trial", "otelreplay-runner"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("otelreplay", "agent regression tests")
    group.addoption(
        "--otelreplay-record",
        action="store_true",
        help="run marked tests live, and save each one that passes as its baseline",
    )
    group.addoption(
        "--otelreplay-mode",
        choices=("locked", "selective", "full", "off"),
        help="overrides each marker. locked: nothing goes live; selective: changed model calls do; "
        "full: everything does; off: no replay and no comparison",
    )
    group.addoption(
        "--otelreplay-live",
        action="append",
        default=[],
        metavar="WHAT",
        help="also run this live in each replay: model, tools or tool:NAME; repeatable",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        f"{MARKER}(baseline=None, *, mode='locked', level=None, live=()): "
        "replay the test's model and tool calls from its baseline, and fail on a regression",
    )
    if config.option.otelreplay_record and (config.option.otelreplay_mode or config.option.otelreplay_live):
        other = "--otelreplay-mode" if config.option.otelreplay_mode else "--otelreplay-live"
        raise pytest.UsageError(f"--otelreplay-record runs everything live; leave out {other}")
    config.pluginmanager.register(Watcher(config), "otelreplay-watcher")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix not in (".yaml", ".yml"):
        return None
    from otelreplay.cases.loading import is_case_file

    if not is_case_file(file_path):
        return None
    from otelreplay.pytest_plugin.cases import CaseFile

    return CaseFile.from_parent(parent, path=file_path)


def is_under_command() -> bool:
    """Under `otelreplay record` or `otelreplay replay`, every test is a case."""
    return bool(os.environ.get("_OTELREPLAY_STAGE"))


class Watcher:
    """Finds out whether any test uses otelreplay, and gathers the results of those that do.

    With xdist, the workers collect and run tests, and the controller writes the summary. So the
    summary's input is plain data, carried on each test's last report or in the worker's output.
    """

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._items: list[pytest.Item] = []  # all items, before options such as -k deselect any
        self._collectors: dict[str, bool] = {}  # whether each one could be collected
        self._results: dict[str, str] = {}
        self._unused: list[list[str]] = []
        self._lines: list[str] = []

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items.append(item)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._collectors[report.nodeid] = report.passed

    def pytest_collection_finish(self) -> None:
        items, self._items = self._items, []
        if not is_under_command() and not any(map(_uses_plugin, items)):
            return
        from otelreplay.pytest_plugin.running import Runner
        from otelreplay.pytest_plugin.unused import unused_cassettes

        if not self._config.pluginmanager.has_plugin(RUNNER):
            self._config.pluginmanager.register(Runner(self._config), RUNNER)
        self._unused = unused_cassettes(self._config, items, self._collectors)
        getattr(self._config, "workeroutput", {})["otelreplay_unused"] = self._unused

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._unused = getattr(node, "workeroutput", {}).get("otelreplay_unused", self._unused)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if result := getattr(report, "otelreplay", None):
            self._results[report.nodeid] = result

    def pytest_sessionfinish(self) -> None:
        if (self._results or self._unused) and not hasattr(self._config, "workerinput"):
            from otelreplay.pytest_plugin.summary import summarise

            self._lines = summarise(list(self._results.values()), self._unused)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._lines:
            terminalreporter.section("otelreplay")
            for line in self._lines:
                terminalreporter.line(line)


def _uses_plugin(item: pytest.Item) -> bool:
    return item.get_closest_marker(MARKER) is not None or FIXTURE in getattr(item, "fixturenames", ())


@pytest.fixture
def otelreplay_trial(request: pytest.FixtureRequest) -> "RunningTrial":
    """What the test's agent has done so far: `.trial`, `.comparison` and the replay's statistics."""
    runner = request.config.pluginmanager.get_plugin(RUNNER)
    if runner is None or runner.test is None or runner.test.attempt is None:
        pytest.fail(f"{FIXTURE} came too late to record the test; make it an argument", pytrace=False)
    from otelreplay.pytest_plugin.fixture import RunningTrial

    return RunningTrial(runner.test)
