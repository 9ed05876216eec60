"""Every name, flag, setting, column and route of the first release is still there. Additions are allowed."""

import json
import re

import pytest

from otelreplay.cli.parser import build_parser
from otelreplay.settings import load_settings
from tests.journeys import surface
from tests.support.commands import ROOT
from tests.support.ui import site  # noqa: F401

RELEASED = json.loads((ROOT / "tests/fixtures/release-1-surface.json").read_text())
TODAY = {
    "python": surface.python_names,
    "commands": lambda: surface.commands(build_parser()),
    "settings": surface.settings,
    "variables": surface.variables,
    "pytest": surface.pytest_names,
    "columns": surface.columns,
}
# For each setting, the text of its variable and the value that it must give.
VARIABLES = {
    "store": ("elsewhere", "elsewhere"),
    "instrumentation": ("none", "none"),
    "redact": ("a\nb", ["a", "b"]),
    "level": ("actions", "actions"),
    "mask_paths": ('["a.b"]', ["a.b"]),
    "mask_patterns": ("a+", ["a+"]),
    "tolerances": ('{"a": "2%"}', {"a": "2%"}),
    "effects": ("pay*", ["pay*"]),
    "threshold": ("0.5", 0.5),
    "scorer": ("semantic", "semantic"),
    "budgets": ('{"cost": "10%"}', {"cost": "10%"}),
    "lint_ignore": ("a", ["a"]),
}


@pytest.mark.parametrize("part", sorted(set(RELEASED) - {"routes"}))
def test_everything_that_was_released_is_still_offered(part):
    assert RELEASED[part]
    assert sorted(set(RELEASED[part]) - set(TODAY[part]())) == []


def test_each_released_setting_is_read_from_its_variable(monkeypatch):
    assert {*VARIABLES, "guard"} == {re.match(r"\w+", fact)[0] for fact in RELEASED["settings"]}
    monkeypatch.setenv("OTELREPLAY_GUARD", '{"max_steps": 7}')
    for name, (text, _) in VARIABLES.items():
        monkeypatch.setenv(f"OTELREPLAY_{name.upper()}", text)
    settings = load_settings()
    assert {name: getattr(settings, name) for name in VARIABLES} == {
        name: value for name, (_, value) in VARIABLES.items()
    }
    assert settings.guard.max_steps == 7


def test_each_released_route_is_still_served(site):  # noqa: F811
    def is_served(route):
        method, path = route.split()
        answer = site.request(re.sub(r"\{\w+\}", "x", path), method=method)
        # A route may refuse these empty requests, but only the router says that there is no such page.
        return answer.status != 405 and b"there is no page at" not in answer.body.lower()

    assert not is_served("GET /no-such-route")
    assert not is_served("POST /branches")
    assert RELEASED["routes"]
    assert [route for route in RELEASED["routes"] if not is_served(route)] == []
