"""Records and replays the set-up of a fixture that several tests share, as a case of its own.

Its name, its baseline and its mode follow from the fixture and the marked tests that use it, never from the
test that happens to come first.
"""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import pytest
from msgspec import structs

from otelreplay.model.errors import OtelreplayError
from otelreplay.playback.plan import Policy
from otelreplay.pytest_plugin import MARKER
from otelreplay.pytest_plugin.gate import regression_text
from otelreplay.pytest_plugin.markers import Project, TestOptions, baseline_for, inner_names, options_of
from otelreplay.pytest_plugin.outside import OutsideCalls
from otelreplay.pytest_plugin.summary import RUN
from otelreplay.runner.replays.attempts import Attempt, OneCase, is_first_release
from otelreplay.store.root import Run

_MODES = ("record", "locked", "selective", "full")  # the first that one of its tests has is the fixture's


class WiderFixtures:
    def __init__(self, project: Project, outside: OutsideCalls) -> None:
        self._project, self._outside = project, outside
        self._faults: dict[str, tuple[Any, str]] = {}  # by the fixture's name: the node of its scope, and why
        self.is_setting_up = False

    def fault_for(self, item: pytest.Item) -> str | None:
        """Returns why a fixture of this test did not pass. That fails every marked test which uses it."""
        found = (self._faults.get(name) for name in getattr(item, "fixturenames", ()))
        return next((fault[1] for fault in found if fault and fault[0] in item.listchain()), None)

    @contextmanager
    def setting_up(
        self, fixture: Any, request: pytest.FixtureRequest, run: Callable[[], Run]
    ) -> Iterator[None]:
        self._faults.pop(fixture.argname, None)
        options = self._options(fixture.argname, request)
        if options is None or options.baseline is None:
            yield
            return
        baseline = self._baseline(fixture, request)
        self.is_setting_up = True
        try:
            if options.policy and not baseline.files() and _is_first_release(options):
                fix = "an earlier release did not record fixtures, so record its tests again"
                with self._outside.counting(f"the {baseline.case}", fix):
                    yield
            else:
                with self._attempt(baseline, options, request, run()):
                    yield
        finally:
            self.is_setting_up = False

    @contextmanager
    def _attempt(
        self, baseline: OneCase, options: TestOptions, request: pytest.FixtureRequest, run: Run
    ) -> Iterator[None]:
        # Such a fixture often sets up the app's own instrumentation, which ours must not undo as it ends.
        settings = structs.replace(options.settings, instrumentation="none")
        with closing(Attempt(baseline.case, RUN, settings)) as attempt:
            fault, has_raised = None, True
            if options.policy is None:
                attempt.record()
            else:
                try:
                    cassettes = list(baseline.cassettes())
                except (OtelreplayError, OSError) as error:
                    cassettes, fault = [], str(error)
                attempt.replay(baseline.name, cassettes, Policy() if fault else options.policy)
            attempt.leave_out_subprocesses()  # a server that it starts outlives its recording
            try:
                yield
                has_raised = False
            finally:
                attempt.stop()
                if not fault and (attempt.has_calls() or baseline.files()):
                    fault = self._settle(attempt, baseline, options, has_raised)
                    attempt.add_to(run, "fail" if fault or has_raised else "pass")
                if fault:
                    text = f"The {baseline.case} did not pass.\n{fault}"
                    self._faults[str(request.fixturename)] = request.node, text

    def _settle(
        self, attempt: Attempt, baseline: OneCase, options: TestOptions, has_raised: bool
    ) -> str | None:
        """Saves or judges the fixture's calls, and returns why they do not pass."""
        try:
            if options.policy is None:
                if not attempt.has_calls():
                    baseline.update(removed=[baseline.case])
                elif not has_raised:
                    attempt.change_to(baseline).apply()
                return None
            comparison, misses = attempt.judge("fail" if has_raised else "pass")
        except OtelreplayError as error:
            return str(error)
        self._outside.add(comparison)
        if comparison.verdict == "pass" or not (misses or baseline.files()):
            return None
        return regression_text(comparison, misses, options)

    def _options(self, name: str, request: pytest.FixtureRequest) -> TestOptions | None:
        """Returns the options of the strictest marked test that uses the fixture."""
        found = []
        for item in request.session.items:
            is_user = name in getattr(item, "fixturenames", ()) and request.node in item.listchain()
            if is_user and item.get_closest_marker(MARKER):
                with suppress(OtelreplayError):  # the test with the wrong marker reports it
                    found.append(options_of(item, self._project))
        return min(
            (options for options in found if options.mode in _MODES),
            key=lambda it: (_MODES.index(it.mode), len(it.policy.live) if it.policy else 0, it.case),
            default=None,
        )

    def _baseline(self, fixture: Any, request: pytest.FixtureRequest) -> OneCase:
        case, node = f"fixture {fixture.argname}", request.node
        if hasattr(request, "param"):
            is_plain = isinstance(request.param, str | int | float | None)
            case += f"[{request.param if is_plain else getattr(request, 'param_index', 0)}]"
        if request.scope in ("class", "module"):
            case += " of " + " ".join([self._project.file_of(node.path), *inner_names(node)])
            return baseline_for(self._project, node.path, self._project.without_secrets(case))
        if place := fixture.baseid.replace("::", " ").strip("."):
            case += f" of {place}"
        return baseline_for(self._project, Path("fixtures"), self._project.without_secrets(case))


def _is_first_release(options: TestOptions) -> bool:
    with suppress(OtelreplayError, OSError):  # the test itself reports a damaged cassette
        return options.baseline is not None and is_first_release(options.baseline, options.settings)
    return False
