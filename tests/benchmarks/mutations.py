"""Changes each leaf of a call in turn, and lists every change that passes at level `exact`.

    python -m tests.benchmarks.mutations [--list]

What may pass is read from docs/bookkeeping.md, and not from the code under test.
"""

import json
import os
import random
import re
import sys
import tempfile
import warnings
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from msgspec.structs import replace

import otelreplay
from otelreplay.comparison.engine import compare_sides
from otelreplay.comparison.rules import Rules
from otelreplay.conventions.assembly.trials import derive_trials
from otelreplay.formats.files import read_spans
from otelreplay.settings import Settings
from tests.support.calls import EXCHANGES, answering
from tests.support.commands import ROOT
from tests.support.traces import side

NEW = "new_field"
# Every convention and producer in the public traces. Monocle keeps its content in events.
GENAI = (
    *("gen_ai.", "llm.", "input.", "output.", "tool.", "retrieval.", "embedding.", "agent.", "openai."),
    *("anthropic.", "mcp.", "ai.", "traceloop.", "ioa_observe.", "gcp.vertex.", "langfuse.", "langsmith."),
    *("smolagents.", "model_request_parameters", "data.", "metadata."),
)


@dataclass
class Mutation:
    source: str
    attribute: str  # or "request" or "answer"
    path: tuple
    value: object  # the attribute's whole value, before the mutation
    operation: str = ""  # of its span
    passes: bool = False

    def __str__(self):
        return f"{self.source}: {'.'.join(map(str, (self.attribute, *self.path)))}"

    @property
    def is_documented(self):
        attributes, fields, answers, operations = _documented()
        if _plain(self.operation) in operations or any(
            fnmatchcase(self.attribute, glob) for glob in attributes
        ):
            return True
        *above, last = self.attribute.split(".")
        named = [] if last == "id" and not any(map(str.isdecimal, above)) else [last]
        named += [".".join([*above[-1:], last]), *_typed_keys(self.value, self.path)]
        keys = {_plain(key) for key in (*named, *self.path) if isinstance(key, str)}
        return bool(keys & fields or (keys & answers and self.attribute != "request"))


def _typed_keys(value, path):
    for key in path:
        while (inner := _inner(value)) is not None:
            value = inner
        if isinstance(value, dict):
            yield f"{value.get('type')}.{key}"
        value = None if key == NEW else value[key]


def _plain(key):
    return key.replace("_", "").lower()


@cache
def _documented():
    sections = dict(
        re.findall(r"(?ms)^## (.+?)\n(.*?)(?=^## |\Z)", (ROOT / "docs/bookkeeping.md").read_text())
    )
    names = [
        [name for row in re.findall(r"(?m)^\|.*", sections[title]) for name in re.findall("`(.+?)`", row)]
        for title in ("Attributes", "Fields", "Fields of an answer", "Spans")
    ]
    return names[0], *(set(map(_plain, listed)) for listed in names[1:])


def _inner(value):
    with suppress(ValueError):
        if isinstance(value, str) and value[:1] in '{["' and (inner := json.loads(value)) != "":
            return inner
    return None


def paths(value, path=()):
    """Lists the path of each leaf, also inside JSON text, and of one new field in each object."""
    if isinstance(value, dict):
        yield (*path, NEW)
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from paths(value[key], (*path, key))
    elif (inner := _inner(value)) is not None:
        yield from paths(inner, path)
    elif value is not None:
        yield path


def mutated(value, path):
    if (inner := _inner(value)) is not None:
        return json.dumps(mutated(inner, path))
    if not path:
        return not value if isinstance(value, bool) else value + {str: "q", bytes: b"q"}.get(type(value), 1)
    key, *rest = path
    if isinstance(value, list):
        return [mutated(item, rest) if at == key else item for at, item in enumerate(value)]
    return value | {key: "new" if key == NEW else mutated(value[key], rest)}


def _sample(items, most, seed):
    return items if most is None or len(items) <= most else random.Random(seed).sample(items, most)


def recorded(name, most=None):
    """Each mutation is a case. One that the SDK refuses, or does not send, is left out."""
    make, request, answer = EXCHANGES[name]
    wanted = [Mutation(name, "request", path, request) for path in paths(request)]
    wanted = _sample(wanted + [Mutation(name, "answer", path, answer) for path in paths(answer)], most, name)
    made = {}
    with (
        tempfile.TemporaryDirectory() as store,
        answering() as server,
        warnings.catch_warnings(action="ignore"),
    ):
        send = make(server.url)
        with otelreplay.record("baseline", store=store):
            for case in ["unchanged", *map(str, wanted)]:
                with otelreplay.case(case):
                    server.answer = answer
                    send(**request)
        usual = server.heard[-1]
        with otelreplay.record("candidate", store=store):
            with otelreplay.case("unchanged"):
                send(**request)
            for mutation in wanted:
                is_request, server.heard = mutation.attribute == "request", []
                server.answer = answer if is_request else mutated(answer, mutation.path)
                with otelreplay.case(str(mutation)), suppress(Exception):
                    send(**mutated(request, mutation.path) if is_request else request)
                if server.heard and not (is_request and server.heard[-1] == usual):
                    made[str(mutation)] = mutation
        result = otelreplay.compare("baseline", "candidate", store=store)
        verdicts = {case.case_name: case.verdict for case in result._comparison.cases}
    assert verdicts["unchanged"] == "pass", result
    for case, mutation in made.items():
        mutation.passes = verdicts[case] == "pass"
    return list(made.values())


def _places(span):
    for key, value in span.attributes.items():
        yield None, key, value
    for at, event in enumerate(span.events):
        for key, value in event.attributes.items():
            yield at, key if key.startswith("gen_ai.") else f"{event.name}.{key}", value


def _with(span, event, attribute, path):
    holder = span if event is None else span.events[event]
    key = attribute if attribute in holder.attributes else attribute.removeprefix(f"{holder.name}.")
    holder = replace(holder, attributes=holder.attributes | {key: mutated(holder.attributes[key], path)})
    if event is None:
        return holder
    return replace(span, events=[holder if at == event else other for at, other in enumerate(span.events)])


def traced(file, most=None):
    """Mutates each kind of leaf once per span name. A file that does not pass against itself is skipped."""
    spans, rules = list(read_spans(file)), Rules(Settings())
    trials = list(derive_trials([spans]))
    baseline = side("baseline", trials, rules)

    def passes(changed):
        return compare_sides(baseline, side("candidate", list(derive_trials([changed])), rules), rules)

    if passes(spans).verdict != "pass":
        return []
    kinds = {}
    for at, span in enumerate(spans):
        for event, attribute, value in _places(span):
            for path in paths(value) if attribute.startswith(GENAI) else ():
                kind = span.name, re.sub(r"\.\d+", "", attribute), *(p for p in path if isinstance(p, str))
                kinds[kind] = at, event, attribute, path, value
    found = []
    for at, event, attribute, path, value in _sample(list(kinds.values()), most, file.name):
        changed = [*spans[:at], _with(spans[at], event, attribute, path), *spans[at + 1 :]]
        source = f"{file.name}, span {spans[at].name[:30]}"
        found.append(
            Mutation(
                source,
                attribute,
                path,
                value,
                spans[at].attributes.get("gen_ai.operation.name", ""),
                passes(changed).verdict == "pass",
            )
        )
    return found


def public_files(data):
    return sorted([*data.glob("traces/*/*.json*"), *data.glob("scenarios/trip/*.baseline.json")])


def _row(name, found):
    passing = [mutation for mutation in found if mutation.passes]
    wrong = [mutation for mutation in passing if not mutation.is_documented]
    print(f"{name}: {len(found)} changes, {len(passing)} pass, {len(wrong)} of them not documented")
    for mutation in passing if "--list" in sys.argv else wrong:
        print("   ", "documented" if mutation.is_documented else "WRONG PASS", mutation)
    for mutation in found if "--list" in sys.argv else ():
        if mutation.is_documented and not mutation.passes:
            print("    counts here", mutation)


def main():
    os.environ["OTEL_PYTHON_DISABLED_INSTRUMENTATIONS"] = "openai"  # as in a plain install
    for name in EXCHANGES:
        _row(name, recorded(name))
    if data := os.environ.get("OTELREPLAY_TEST_DATA"):
        _row("Public traces", [mutation for file in public_files(Path(data)) for mutation in traced(file)])


if __name__ == "__main__":
    main()
