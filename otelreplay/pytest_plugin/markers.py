"""Reads a test's options from its markers and the command line, and locates its baseline."""

import os
import re
from collections.abc import Sequence
from contextlib import chdir
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest
from msgspec import structs

from otelreplay.baselines.cassettes import safe_name
from otelreplay.baselines.folders import baseline_named, baselines_folder
from otelreplay.content.redaction.first_release_rules import FirstReleaseRedactor
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.content.values import digest
from otelreplay.model.comparison import LEVELS
from otelreplay.model.errors import OtelreplayError, did_you_mean
from otelreplay.playback.plan import Policy, checked_policy
from otelreplay.pytest_plugin import MARKER
from otelreplay.runner.replays.attempts import OneCase
from otelreplay.settings import Settings, load_settings

_KEYS = ("baseline", "mode", "level", "live")


class Project:
    """The settings and baselines, found from pytest's root directory so that the working directory does
    not matter.
    """

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        with chdir(config.rootpath):
            self.baselines = baselines_folder()

    @cached_property
    def settings(self) -> Settings:
        with chdir(self._config.rootpath):
            settings = load_settings()
        store = self._config.invocation_params.dir / os.path.expanduser(settings.store)
        return structs.replace(settings, store=str(store))

    @cached_property
    def _redactor(self) -> Redactor:
        return Redactor(self.settings.redact)

    @cached_property
    def _first_release(self) -> Redactor:
        return FirstReleaseRedactor(self.settings.redact)  # so that recorded tests keep their names

    def file_of(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.baselines.parent)).as_posix()

    def case_of(self, item: pytest.Item) -> str:
        """Returns the test's id, relative to the project. A secret in a parameter is redacted."""
        return self.without_secrets("::".join([self.file_of(item.path), *inner_names(item)]))

    def without_secrets(self, name: str) -> str:
        name = name.encode("utf-8", "backslashreplace").decode()
        older = self._first_release.text(name)
        newer = self._redactor.text(older)
        former, case = (it if it == name else f"{it} #{digest(name).hex()[:8]}" for it in (older, newer))
        # A test that the first release recorded keeps its name, even if that holds a secret.
        return former if former != case and any(self.baselines.glob(f"*/{safe_name(former)}.*")) else case


def inner_names(item: pytest.Item | pytest.Collector) -> list[str]:
    """Returns the names below the test's file. The node id is not used, since xdist may add a group to it."""
    chain = item.listchain()
    last_file = max((at for at, node in enumerate(chain) if isinstance(node, pytest.File)), default=-2)
    return [node.name for node in chain[last_file + 1 :]]


@dataclass(frozen=True)
class TestOptions:
    case: str
    mode: str  # a replay's mode, or `record` or `off`
    settings: Settings
    baseline: OneCase | None = None  # None without a marker
    policy: Policy | None = None  # None unless the test is replayed


def baseline_for(project: Project, file: Path, case: str, name: str | None = None) -> OneCase:
    """Without a `name`, the baseline is named after the file."""
    if name is None:
        name = re.sub(r"[^\w-]", "_", file.stem, flags=re.ASCII)[:99].lstrip("-")
    return OneCase(project.baselines / baseline_named(name).name, case)


def options_of(item: pytest.Item, project: Project) -> TestOptions:
    case, settings, option = project.case_of(item), project.settings, item.config.option
    if item.get_closest_marker(MARKER) is None:
        return TestOptions(case, "off", settings)
    given = _arguments(item)
    baseline = baseline_for(project, item.path, case, given.get("baseline"))
    settings = structs.replace(settings, level=given.get("level", settings.level))
    if settings.level == "effects" and not settings.effects:
        raise OtelreplayError("level 'effects' needs the tools that change things; set `effects` in settings")
    live = given.get("live", ())
    live = [*([live] if isinstance(live, str) else live), *option.otelreplay_live]
    mode = option.otelreplay_mode or given.get("mode", "locked")
    policy = checked_policy("locked" if mode == "off" else mode, live, strict_order=False)
    mode = "record" if option.otelreplay_record and mode != "off" else mode
    return TestOptions(case, mode, settings, baseline, None if mode in ("record", "off") else policy)


def _arguments(item: pytest.Item) -> dict[str, Any]:
    """A test's marker adds to those of its class and its module, and overrides them."""
    given: dict[str, Any] = {}
    for marker in reversed(list(item.iter_markers(MARKER))):
        if len(marker.args) + ("baseline" in marker.kwargs) > 1:
            raise _wrong("takes one baseline; name the rest, as in mode='selective'")
        named = {**dict(zip(_KEYS, marker.args, strict=False)), **marker.kwargs}
        given |= {key: value for key, value in named.items() if value is not None}
    for key, value in given.items():
        if key not in _KEYS:
            raise _wrong(f"has no argument '{key}'{did_you_mean(key, _KEYS) or '; use ' + ', '.join(_KEYS)}")
        if not isinstance(value, Sequence if key == "live" else str):
            raise _wrong(f"has {key}={value!r}; give text")
    for key, known in (("mode", ("locked", "selective", "full", "off")), ("level", LEVELS)):
        if key in given and given[key] not in known:
            raise _wrong(f"has no {key} {given[key]!r}; use one of {', '.join(known)}")
    return given


def _wrong(text: str) -> OtelreplayError:
    return OtelreplayError(f"@pytest.mark.{MARKER} {text}")
