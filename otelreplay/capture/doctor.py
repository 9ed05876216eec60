"""Finds what in this environment would make a recording incomplete, and says how to fix it."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from msgspec import Struct

from otelreplay.capture import instrumentors
from otelreplay.conventions.content_flags import OFFICIAL_CONTENT, family_of, hiding_variables
from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.settings import Settings, load_settings
from otelreplay.store.opening import open_store
from otelreplay.store.root import StoreRoot

_LOW_DISK = 200 << 20
_OR_RECORD = ", or use `otelreplay record`"
# For each library that emits no spans itself, this names the package that instruments it.
_NEED_INSTRUMENTING = {"openai": "opentelemetry-instrumentation-genai-openai"}
_WITH_OWN_SPANS = ("pydantic_ai", "anthropic", "strands", "google.adk", "agent_framework")
# Under `record`, otelreplay itself reports the calls of these frameworks.
_INTERCEPTED = ("agno", "crewai", "dspy", "llama_index", "smolagents")


class Diagnosis(Struct):
    """A `problem` makes a recording incomplete, and a `warning` may do so."""

    status: Literal["ok", "warning", "problem"]
    subject: str
    detail: str
    mend: str | None = None  # the fix; this name is a key of the released JSON output


def examine(store: str | None) -> list[Diagnosis]:
    try:
        settings = load_settings(store=store)
        store_root = open_store(settings.store)
    except OtelreplayError as error:
        return [Diagnosis("problem", "settings", error.fault, error.fix), *_variables()]
    return [*_store(store_root), *_instrumentation(settings), *_variables()]


def _store(store_root: StoreRoot) -> Iterator[Diagnosis]:
    folder = next(path for path in (store_root.path, *store_root.path.parents) if path.exists())
    fix = "set OTELREPLAY_STORE to a folder that can be written"
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b"x")
    except OSError as error:
        yield Diagnosis("problem", "store", f"{store_root.path} cannot be written: {first_line(error)}", fix)
        return
    if (free := shutil.disk_usage(Path(folder)).free) < _LOW_DISK:
        yield Diagnosis(
            "warning", "store", f"{store_root.path} has only {free >> 20} MB free", "free some space"
        )
    else:
        yield Diagnosis("ok", "store", f"{store_root.path} can be written")
    try:
        runs = store_root.runs()
    except OtelreplayError as error:  # the store is a bucket that cannot be listed
        yield Diagnosis("problem", "store", error.fault, error.fix)
        return
    for run in runs:
        for loss in run.notes("loss"):
            yield Diagnosis("warning", "store", f"run '{run.name}': {loss}", "record it again, or delete it")


def _instrumentation(settings: Settings) -> Iterator[Diagnosis]:
    subject = "instrumentation"
    found = {name: e for name, e in instrumentors.available().items() if _is_genai(name, e[0].module)}
    for name, entries in sorted(found.items()):
        used = instrumentors.chosen(entries, settings.instrumentation)
        yield Diagnosis("ok", subject, f"{name}, by {used.dist.name if used.dist else used.module}")
        if len(entries) > 1:
            detail = f"{len(entries)} packages instrument {name}, and opentelemetry-instrument loads them all"
            yield Diagnosis("warning", subject, detail, "keep one" + _OR_RECORD)
    built_in = [name for name in _WITH_OWN_SPANS if _is_installed(name)]
    for name in built_in:
        yield Diagnosis("ok", subject, f"{name}, by its own spans")
    intercepted = [name for name in _INTERCEPTED if _is_installed(name)]
    for name in intercepted:
        if name not in found:
            yield Diagnosis("ok", subject, f"{name}, by otelreplay itself under `otelreplay record`")
    for name, package in _NEED_INSTRUMENTING.items():
        if find_spec(name) and name not in found and not intercepted:
            yield Diagnosis(
                "warning",
                subject,
                f"calls made straight through {name} leave no spans",
                f"pip install {package}{_OR_RECORD}",
            )
    if not found and not built_in and not intercepted:
        fix = "install otelreplay in the agent's own environment, with an instrumentation for its framework"
        yield Diagnosis(
            "warning", subject, "no instrumented GenAI library here; only the app's own spans are kept", fix
        )
    families = {family_of(instrumentors.chosen(e, settings.instrumentation).module) for e in found.values()}
    content = os.environ.get(OFFICIAL_CONTENT, "")
    if content.upper() not in ("SPAN_ONLY", "SPAN_AND_EVENT") and (content or "official" in families):
        detail = f"{OFFICIAL_CONTENT} is {content or 'unset'}, so spans hold no messages"
        yield Diagnosis("problem", "content", detail, f"set it to SPAN_ONLY{_OR_RECORD}")


def _is_installed(name: str) -> bool:
    above = name.rpartition(".")[0]
    return (not above or _is_installed(above)) and find_spec(name) is not None


def _is_genai(name: str, module: str) -> bool:
    known = (
        "langchain",
        "openai",
        "anthropic",
        "llama",
        "crewai",
        "bedrock",
        "vertex",
        "google_gen",
        "litellm",
        "mcp",
    )
    return family_of(module) in ("official", "openinference") or name.startswith(known)


def _variables() -> Iterator[Diagnosis]:
    environ = {name: value.strip().lower() for name, value in os.environ.items()}
    problems = []
    if environ.get("OTEL_SDK_DISABLED") == "true":
        problems.append(("sdk", "OTEL_SDK_DISABLED", "no span is made"))
    sampler = environ.get("OTEL_TRACES_SAMPLER") or "always_on"
    if not sampler.endswith("always_on") and not (
        "ratio" in sampler and environ.get("OTEL_TRACES_SAMPLER_ARG", "1") in ("1", "1.0")
    ):
        problems.append(("sampling", "OTEL_TRACES_SAMPLER", "traces are dropped"))
    for name in ("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT"):
        if environ.get(name):
            problems.append(("limits", name, "long content is cut"))
    for name in ("OTEL_ATTRIBUTE_COUNT_LIMIT", "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"):
        if environ.get(name) and not (environ[name].isdecimal() and int(environ[name]) >= 128):
            problems.append(("limits", name, "attributes are dropped"))
    problems += [("content", name, effect) for name, effect in hiding_variables(environ)]
    for subject, name, effect in problems:
        yield Diagnosis(
            "problem", subject, f"{name} is {os.environ[name]}, so {effect}", f"unset it{_OR_RECORD}"
        )
    if disabled := os.environ.get("OTEL_PYTHON_DISABLED_INSTRUMENTATIONS"):
        detail = f"OTEL_PYTHON_DISABLED_INSTRUMENTATIONS switches off {disabled}"
        yield Diagnosis("warning", "instrumentation", detail, "take the agent's framework out of it")
    has_limit = environ.get("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT") or environ.get("OTEL_ATTRIBUTE_COUNT_LIMIT")
    if find_spec("openinference") and not has_limit:
        detail = "the limit of 128 attributes cuts OpenInference's spans at about 60 messages"
        yield Diagnosis(
            "warning", "limits", detail, f"set OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=100000{_OR_RECORD}"
        )
    if not problems:
        yield Diagnosis("ok", "variables", "no variable disables, samples or truncates spans")
