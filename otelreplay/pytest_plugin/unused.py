"""Finds the cassettes of tests that no longer exist. It reports none that this session cannot be sure of."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pytest

from otelreplay.baselines.folders import Baseline, case_in
from otelreplay.model.errors import OtelreplayError
from otelreplay.pytest_plugin import MARKER
from otelreplay.pytest_plugin.markers import Project, options_of
from otelreplay.store.files import listing

_TEST_ID = re.compile(r"(.+?\.py)::")


def unused_cassettes(
    config: pytest.Config, items: list[pytest.Item], collectors: dict[str, bool]
) -> list[list[str]]:
    """Returns each one's path and case. `items` includes deselected tests; `collectors` is by node id."""
    if config.getoption("lf", False) or any("::" in argument for argument in config.args):
        return []  # these collect only a part of a file
    project = Project(config)
    # A file that is skipped as a whole, or has an error, may hold tests that were not collected.
    broken = {node.partition("::")[0] for node, is_whole in collectors.items() if not is_whole}
    whole = {project.file_of(config.rootpath / node) for node in collectors.keys() - broken}
    try:
        tests = [item for item in items if not getattr(item, "runs_itself", False)]
        options = [options_of(item, project) for item in tests if item.get_closest_marker(MARKER)]
        claimed = {options.baseline.file_for(options.case) for options in options if options.baseline}
        return [
            [os.path.relpath(path, config.invocation_params.dir), case]
            for path, case in _cassettes(project.baselines, claimed)
            if (found := _TEST_ID.match(case))
            and (found[1] in whole or not (project.baselines.parent / found[1]).exists())
        ]
    except OtelreplayError:
        return []  # the test with the wrong marker reports it


def _cassettes(folder: Path, claimed: set[Path]) -> Iterator[tuple[Path, str]]:
    for name in listing(folder):
        baseline = Baseline(folder / name)
        found = {path: case_in(path) for path in set(baseline.files()) - claimed}
        with suppress(OtelreplayError):  # damage is for `otelreplay baseline verify` to report
            found |= {baseline.file_for(case): case for case in baseline.missing()}
        yield from ((path, case) for path, case in sorted(found.items()) if case and path not in claimed)
