"""A new dialect or wire format is one new module and one entry in a list, with no other edit."""

import json
import shutil
import sys
import textwrap
from pathlib import Path

import pytest

from otelreplay.conventions.dialects.registry import DIALECTS
from tests.support.commands import ROOT, cli, program, run
from tests.support.traces import Node, case, save

DIALECT = """
    from otelreplay.conventions.attributes import recorded
    from otelreplay.conventions.dialects.base import Dialect
    from otelreplay.conventions.dialects.genai import blank_step

    def read(span):
        step = blank_step(span, "tool", "acme")
        step.name = span.attributes["acme.tool"]
        step.input = recorded(span.attributes, "acme.given")
        step.output = recorded(span.attributes, "acme.got")
        return step

    DIALECT = Dialect(
        name="acme",
        prefixes=("acme.",),
        namespaces=("acme",),
        claims=lambda span: "acme.tool" in span.attributes,
        read=read,
        content_fix="set ACME_CONTENT=true",
        content_on={"ACME_CONTENT": "true"},
        json_keys=("acme.got",),
        bookkeeping={"ids": ("acme.ticket",)},
        facets={"acme.given": "input", "acme.got": "output"},
    )
"""

WIRE_FORMAT = """
    from otelreplay.conventions.providers.base import Rebuilder, WireFormat
    from otelreplay.conventions.providers.rebuilding import text_and_calls

    FORMATS = (
        WireFormat(
            name="acme.talk",
            provider="acme",
            endpoints={"/api/(talk|speak)": "turns"},
            content_keys=("turns",),
            response_messages=lambda body: [body["reply"]],
            join_stream=lambda data: {"reply": "".join(piece["reply"] for piece in data)},
            is_last_event=lambda data: isinstance(data, dict) and "over" in data,
            rebuilder=Rebuilder(
                lambda step: {"reply": text_and_calls(step)[0]}, lambda body: [{"data": body | {"over": 1}}]
            ),
            with_system_prompt=lambda body, text: body | {"system": text},
        ),
    )
"""


def extend(folder, source, entry):
    """Copies the package into the working directory, where a child process imports it, and extends it."""
    shutil.copytree(ROOT / "otelreplay", "otelreplay")
    home = Path("otelreplay/conventions", folder)
    (home / "acme.py").write_text(textwrap.dedent(source))
    before, opening, after = (home / "registry.py").read_text().partition(", ...] = (\n")
    assert opening
    imported = f"from otelreplay.conventions.{folder} import acme\n"
    (home / "registry.py").write_text(f"{imported}{before}{opening}    {entry},\n{after}")


def printed_by(source, **variables):
    ran = run(sys.executable, program(source), **variables)
    assert ran.code == 0, ran.err
    return json.loads(ran.out)


def acme_run(**changes):
    fields = {
        "tool": "price",
        "given": '{"city": "Paris"}',
        "got": '{"eur": 120}',
        "ticket": "a",
        "mode": "x",
    }
    attributes = {f"acme.{key}": value for key, value in (fields | changes).items() if value is not None}
    return case(Node("work", attributes))


@pytest.mark.slow
def test_a_new_dialect_is_read_compared_and_gives_its_own_advice():
    runs = {
        "main": acme_run(),
        "rerun": acme_run(ticket="b"),
        "changed": acme_run(got='{"eur": 95}'),
        "unread": acme_run(mode="y"),
        "hidden": acme_run(given=None, got=None),
        "cut": acme_run(got='{"eur": 1'),
    }
    for name, source in runs.items():
        save(f"{name}.jsonl", source)
    assert cli("compare", "main.jsonl", "changed.jsonl", "--format", "json").json["verdict"] != "fail"

    extend("dialects", DIALECT, "acme.DIALECT")
    found = printed_by("""
        import contextlib, io, json, pathlib
        from otelreplay.cli import main

        def compare(path):
            with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), write_through=True)) as out:
                main(["compare", "main.jsonl", path.name, "--format", "json"])
            return json.loads(out.buffer.getvalue())

        print(json.dumps({path.stem: compare(path) for path in pathlib.Path().glob("*.jsonl")}))
    """)
    assert {name: result["verdict"] for name, result in found.items()} == {
        "main": "pass",
        "rerun": "pass",
        "changed": "fail",
        "unread": "fail",
        "hidden": "inconclusive",
        "cut": "inconclusive",
    }
    causes = [(cause["kind"], cause["name"], cause["change"]) for cause in found["changed"]["causes"]]
    assert causes == [("tool", "price", "output")]
    assert "its content was not recorded; set ACME_CONTENT=true" in json.dumps(found["hidden"])
    assert "its content was cut" in json.dumps(found["cut"])


@pytest.mark.slow
def test_a_new_dialect_is_captured_with_its_content_turned_on():
    extend("dialects", DIALECT, "acme.DIALECT")
    app = program("""
        import os
        from opentelemetry import trace

        attributes = {"acme.tool": "price", "acme.given": "Paris", "acme.got": os.environ["ACME_CONTENT"]}
        trace.get_tracer("acme").start_span("work", attributes=attributes).end()
    """)
    command = sys.executable, "-m", "otelreplay", "record", "--run", "main", "--", sys.executable, app
    ran = run(*command, OTELREPLAY_INSTRUMENTATION="none", PYTHONPATH=str(Path.cwd()))
    assert ran.code == 0, ran.err
    assert cli("sql", "select name from spans", "--format", "json").json == [{"name": "work"}]


@pytest.mark.slow
def test_a_new_wire_format_is_recognised_read_rebuilt_and_edited():
    extend("providers", WIRE_FORMAT, "*acme.FORMATS")
    found = printed_by("""
        import json
        from otelreplay.conventions.providers import wire, wire_answers, wire_edits, wire_rebuild

        api, body = wire.model_call("/api/talk", {"model": "m", "turns": ["Hi"], "heat": 1})
        step = wire.asked(api, wire_edits.with_system_prompt(api, body, "Be brief."))
        events = [{"data": {"reply": "Hel"}}, {"data": {"reply": "lo", "over": 1}}]
        wire_answers.read_answer(step, api, None, events)
        rebuilt = wire_rebuild.rebuilt_events(wire_rebuild.rebuilt_body(step, api), api)
        print(json.dumps({
            "provider": wire.provider_of(api),
            "said": [(m["role"], m["parts"][0]["content"]) for m in step.input + step.output],
            "parameters": step.parameters,
            "whole": [wire_answers.is_whole(events[:1]), wire_answers.is_whole(events)],
            "rebuilt": rebuilt[0]["data"]["reply"],
            "other": wire.model_call("/v1/chat/completions", {"model": "m", "messages": []})[0],
        }))
    """)
    assert found == {
        "provider": "acme",
        "said": [["system", "Be brief."], ["user", "Hi"], ["assistant", "Hello"]],
        "parameters": {"heat": 1},
        "whole": [False, True],
        "rebuilt": "Hello",
        "other": "openai.chat",
    }


@pytest.mark.parametrize("dialect", DIALECTS, ids=lambda dialect: dialect.name)
def test_each_dialect_has_its_own_name_and_one_way_to_read(dialect):
    assert [other.name for other in DIALECTS].count(dialect.name) == 1
    assert (dialect.read is None) != (dialect.read_over is None)
