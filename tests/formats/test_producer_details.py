"""What each producer does in its own way: streams, whole bodies, numbered names and the like."""

import json
import re

import pytest
from msgspec.structs import replace

from otelreplay.model.span import Span
from tests.formats.test_producers import (
    BRAINTRUST,
    FAIL,
    GPT_COST,
    INCONCLUSIVE,
    MLFLOW,
    PASS,
    as_csv,
    rows_of,
    sample,
    verdict,
)
from tests.support.commands import cli, sql
from tests.support.exports import START, TRACE, langfuse_observations, lines, read, steps_of, written
from tests.support.traces import compared

STREAMS = dict(zip(("chat", "anthropic", "responses"), rows_of("logfire-streams.jsonl"), strict=True))
CLAUDE_CODE, AGENTCORE, MLFLOW_2 = map(sample, ("claude-code.jsonl", "agentcore.jsonl", "mlflow2.json"))


def causes(before, after):
    ran = cli("compare", written(before, "a.json"), written(after, "b.json"), "--format", "json")
    return ran.code, [(cause["kind"], cause["change"]) for cause in json.loads(ran.out)["causes"]]


def calls_of(content):
    return [step for step in steps_of(read(content)) if not step.is_container]


SAMPLES = {f"logfire {name}": json.dumps(export) for name, export in STREAMS.items()} | {
    "braintrust responses": sample("braintrust-responses.jsonl"),
    "mlflow 2": MLFLOW_2,
    "agentcore": AGENTCORE,
    "claude code": CLAUDE_CODE,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLES)
def test_a_rerun_passes_and_a_change_has_one_root_cause(name):
    before = SAMPLES[name]
    rerun = re.sub(r"(?<=[_-])[0-9a-f]{24}", lambda found: found[0][::-1], before)
    assert rerun != before
    assert causes(before, rerun) == (PASS, [])
    prompt = ("agent", "parameters") if name == "agentcore" else ("llm", "prompt")
    assert causes(before, before.replace("Be brief", "Be rude")) == (FAIL, [prompt])
    assert causes(before, before.replace("Yes.", "No.")) == (FAIL, [("llm", "output")])
    emptied = re.sub('(": ?)3}', r"\g<1>0}", before).replace("kites: 3", "kites: 0")
    assert causes(before, emptied) == (FAIL, [("tool", "output")])


@pytest.mark.parametrize("name", STREAMS)
def test_a_logfire_stream_is_one_call(name):
    first, second = calls_of(STREAMS[name])
    assert [(s.input_tokens, s.output_tokens, s.gaps) for s in (first, second)] == [(1000, 5, {})] * 2
    assert (first.input[-1]["role"], first.output[0]["parts"][0]["name"]) == ("user", "stock")


def test_a_logfire_stream_that_was_never_read_cannot_pass():
    spans = read(STREAMS["chat"])
    ends = [span for span in spans if span.name.startswith("streaming")]
    spans.remove(ends[0])
    assert [list(step.gaps) for step in steps_of(spans) if step.kind == "llm"] == [["output"], []]
    assert compared(spans, spans).verdict == "inconclusive"


def test_claude_codes_calls_cost_what_it_says_itself():
    own = [span for span in read(CLAUDE_CODE) if span.name == "claude_code.llm_request"]
    cli("ingest", written(CLAUDE_CODE), "--run", "a")
    costs = [row["cost_usd"] for row in sql("FROM steps WHERE kind = 'llm' ORDER BY start_time")]
    assert costs == pytest.approx([span.attributes["cost_usd"] for span in own])
    assert steps_of(own[1:2])[0].cost_usd == pytest.approx(costs[1])  # Its span alone says `1h`.


@pytest.mark.slow
def test_claude_code_passes_only_with_whole_bodies():
    spans, logs = CLAUDE_CODE.splitlines()
    elsewhere = CLAUDE_CODE.replace("cc_version=2", "cc_version=3").replace("14998995 tokens", "7 tokens")
    assert verdict(CLAUDE_CODE, elsewhere) == PASS
    assert verdict(CLAUDE_CODE, CLAUDE_CODE.replace("1 kite", "9 kites"), "--level", "actions") == FAIL
    cut = logs.replace('\\"stream\\":true}', "[TRUNCATED]")
    for partial in spans, f"{spans}\n{cut}":
        assert verdict(partial, partial) == INCONCLUSIVE


def mlflow_forms():
    trace = json.loads(MLFLOW_2)
    tags, spans = {"otelreplay.case": "kites"}, trace["data"]["spans"]
    row = {
        "request_id": "1",
        "trace": "Trace(request_id=1)",
        "request_metadata": {},
        "spans": spans,
        "tags": tags,
    }
    as_repr = {key: str(value) for key, value in row.items()}
    return {
        "csv": as_csv([as_repr]),
        "csv, capitalised": as_csv(
            [{key.replace("_", " ").title(): value for key, value in as_repr.items()}]
        ),
        "records": [row],
        "columns": {key: {"0": value} for key, value in row.items()},
        "split": {"columns": list(row), "index": [0], "data": [list(row.values())]},
    }


@pytest.mark.parametrize("form", mlflow_forms())
def test_mlflow_2s_dataframe_keeps_its_tags_and_its_streams(form):
    spans = read(mlflow_forms()[form])
    assert spans[0].attributes["otelreplay.case"] == "kites"
    first, *_ = (step for step in steps_of(spans) if step.kind == "llm")
    assert (first.output[0]["parts"][0]["name"], first.cost_usd) == ("stock", pytest.approx(GPT_COST))


def test_mlflows_artifact_and_its_rest_api_give_the_same_steps():
    spans = json.loads(MLFLOW)["data"]["spans"]
    listed = [
        span
        | {"attributes": [{"key": k, "value": {"string_value": v}} for k, v in span["attributes"].items()]}
        for span in spans
    ]
    for form in {"spans": spans}, {"trace": {"trace_info": {"state": "OK"}, "spans": listed}}:
        assert calls_of(form) == calls_of(MLFLOW)


def test_an_mlflow_2_stream_without_its_chunks_has_an_unknown_answer():
    assert list(calls_of(MLFLOW_2.replace("mlflow.chunk.item.0", "other"))[0].gaps) == ["output"]


@pytest.mark.parametrize(("function", "name"), [("stock", "stock"), ("stock_2", "stock_2")])
def test_mlflows_numbering_is_no_part_of_a_tools_name(function, name):
    own = {"mlflow.spanType": '"TOOL"', "mlflow.spanFunctionName": f'"{function}"'}
    assert steps_of([Span(TRACE, "ab" * 8, None, "stock_2", START, START + 1, own)])[0].name == name


@pytest.mark.slow
@pytest.mark.parametrize(
    ("export", "reference"),
    [(MLFLOW, "mlflow-attachment://{}"), (lines(BRAINTRUST), "braintrust_attachment {}")],
    ids=["mlflow", "braintrust"],
)
def test_a_file_that_the_tracer_stored_apart_is_unknown(export, reference):
    ids = "0b9c1f6e-3a52-4d7b-9c41-7e2d5a8f6b13", "e47a20d9-81c6-4f35-b2a8-1d93c6e0f754"
    before, after = (export.replace("Judge the tone.", reference.format(own)) for own in ids)
    assert verdict(before, after) == INCONCLUSIVE


def test_braintrust_does_not_count_a_requested_call_as_a_tool_that_ran():
    assert [step.kind for step in calls_of(SAMPLES["braintrust responses"])] == ["llm", "tool", "llm"]


@pytest.mark.parametrize(("key", "expected"), [("response.id", "pass"), ("output.type", "fail")])
def test_attributes_in_braintrusts_metadata_are_read_as_attributes(key, expected):
    row = BRAINTRUST[1]
    before, after = (read(row | {"metadata": row["metadata"] | {f"gen_ai.{key}": v}}) for v in "ab")
    assert compared(before, after).verdict == expected


@pytest.mark.parametrize(("key", "expected"), [("response.id", "pass"), ("request.top_k", "fail")])
def test_langfuses_events_export_flattens_the_attributes(key, expected):
    row = langfuse_observations()[1]
    before, after = (
        read(row | {"metadata": {"scope.name": "maker", f"attributes.gen_ai.{key}": value}}) for value in "12"
    )
    assert (before[0].scope.name, compared(before, after).verdict) == ("maker", expected)


def test_langfuses_sdk_writes_metadata_as_json():
    own = {"type": "generation", "metadata.langgraph_node": '"plan"', "metadata.ls_model_name": '"gpt-4o"'}
    attributes = {f"langfuse.observation.{key}": value for key, value in own.items()}
    (step,) = steps_of([Span(TRACE, "ab" * 8, None, "ChatOpenAI", START, START + 1, attributes)])
    assert (step.name, step.model) == ("plan", "gpt-4o")


def test_a_dotnet_agent_with_no_name_passes_against_its_rerun():
    def run(agent_id, answer="Yes."):
        said = [
            {"role": "assistant", "parts": [{"type": "text", "content": answer}], "finish_reason": "stop"}
        ]
        own = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "gpt-4o",
            "gen_ai.input.messages": '[{"role": "user", "parts": [{"type": "text", "content": "Kites?"}]}]',
            "gen_ai.output.messages": json.dumps(said, indent=2).replace("\n", "\r\n"),
        }
        chat = Span(TRACE, "cd" * 8, "ab" * 8, "chat gpt-4o", START, START + 9, own)
        agent = own | {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.id": agent_id}
        name = f"invoke_agent {agent_id}"
        return [replace(chat, span_id="ab" * 8, parent_span_id=None, name=name, attributes=agent), chat]

    one, other = "0b9c1f6e3a524d7b9c417e2d5a8f6b13", "e47a20d981c64f35b2a81d93c6e0f754"
    assert compared(run(one), run(other)).verdict == "pass"
    assert compared(run(one), run(other, "No.")).verdict == "fail"
