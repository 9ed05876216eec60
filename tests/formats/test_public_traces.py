"""Traces that other projects have published. The counts are model-labelled, from reading each file."""

import json

import pytest

from otelreplay.formats.files import read_spans
from tests.support.commands import cli, column, sql

PASS, INCONCLUSIVE = 0, 3
# Spans, model calls, tool calls, and the exit code against itself.
FILES = {
    "agent-prism/rag_earnings_agent.json": (18, 1, 0, PASS),
    "agentevals/helm.json": (96, 2, 1, PASS),
    "agentevals/helm_2.json": (72, 1, 0, PASS),
    "agentevals/k8s.json": (73, 1, 0, PASS),
    "agentevals/tempo_export_with_batches.json": (86, 2, 1, PASS),
    "agntcy/llm_metrics_single_session_traces.json": (9, 2, 1, PASS),
    "any-agent/AGNO_trace.json": (6, 3, 2, INCONCLUSIVE),  # only the first prompt is recorded
    "any-agent/LANGCHAIN_trace.json": (7, 4, 2, INCONCLUSIVE),
    "any-agent/OPENAI_trace.json": (6, 3, 2, INCONCLUSIVE),
    "holistic-hackathon/trace-very-simple.json": (4, 1, 0, PASS),
    "jaeger-ui/otlp2jaeger-multi-in.json.txt": (4, 0, 0, INCONCLUSIVE),
    "langfuse/claude-agent-2025-12-22.trace.json": (7, 4, 2, PASS),
    "langfuse/google-adk-2025-08-28.trace.json": (5, 2, 1, PASS),
    "langfuse/koog-2025-08-26.trace.json": (11, 2, 2, PASS),
    "langfuse/langgraph-python-2025-08-22.trace.json": (9, 2, 1, PASS),
    "langfuse/pydantic-ai-with-gemini-2025-12-24.trace.json": (1, 1, 0, PASS),
    "langsmith-sdk/langsmith_py_wrap_openai_.json": (1, 1, 0, PASS),
    "langsmith-skills/trace_genres_revenue.jsonl": (15, 4, 3, PASS),
    "langsmith-skills/trace_popular_artists.jsonl": (15, 4, 3, PASS),
    "monocle/642dbd9d0dfcfdbdc8849f67f34c8a19.json": (32, 10, 3, PASS),
    "otel-proto/trace.json": (1, 0, 0, INCONCLUSIVE),
    "strands-evals/autogen_live_spans.json": (3, 0, 1, INCONCLUSIVE),
    "strands-evals/openai_agents_genai_adot_spans.json": (17, 3, 1, PASS),
    "strands-evals/openai_agents_genai_live_spans.json": (17, 8, 5, PASS),
    "strands-evals/openai_agents_openinference_adot_spans.json": (16, 3, 2, PASS),
    "strands-evals/smolagents_live_spans.json": (7, 2, 2, PASS),
    "thesis-phoenix/phoenix_llm_spans_20250821_125133.jsonl": (34, 17, 0, PASS),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_a_file_is_read_equals_itself_and_survives_export(shared, name):
    path = shared / "traces" / name
    *counts, verdict = FILES[name]
    ran = cli("ingest", path, "--run", "a", "--format", "json")
    assert [ran.json[key] for key in ("stored", "model_calls", "tool_calls")] == counts
    assert "Passed over" not in ran.err
    assert cli("ingest", path, "--run", "a", "--format", "json").json["stored"] == 0

    ran = cli("compare", "a", path, "--format", "json")
    assert (ran.code, ran.json["divergences"]) == (verdict, [])

    assert (
        cli("export", "a", "--output", "out.json").code == cli("ingest", "out.json", "--run", "b").code == 0
    )
    for view in ("spans", "steps"):
        a, b = (
            sql(f"SELECT * EXCLUDE run FROM {view} WHERE run = '{r}' ORDER BY trace_id, span_id")
            for r in "ab"
        )
        assert a == b


def test_no_file_is_left_out(shared):
    assert {path.relative_to(shared / "traces").as_posix() for path in shared.glob("traces/*/*.json*")} == {
        *FILES
    }
    assert len(list(read_spans(shared / "traces"))) == sum(counts[0] for counts in FILES.values())


def test_the_missing_tool_call_is_shown(shared):
    folder = shared / "traces" / "agentevals"
    ran = cli("compare", folder / "helm.json", folder / "helm_2.json", "--format", "json")
    changes = [(row["kind"], row["name"], row["change"]) for row in ran.json["divergences"]]
    assert (ran.code, ("tool", "helm_list_releases", "removed") in changes) == (1, True)


@pytest.mark.slow
def test_more_files_have_the_counts_of_their_manifest(shared):
    folder = shared / "more-traces"
    manifest = json.loads((folder / "manifest.json").read_text())
    assert {entry["path"] for entry in manifest} == {
        path.relative_to(folder).as_posix() for path in folder.glob("*/*.json*")
    }
    for at, entry in enumerate(manifest):
        ran = cli("ingest", folder / entry["path"], "--run", f"r{at}", "--format", "json")
        tools = column(f"SELECT name FROM steps WHERE run = 'r{at}' AND kind = 'tool' ORDER BY start_time")
        expected = [entry[key] for key in ("spans", "llm_calls", "tool_names")]
        assert [ran.json["stored"], ran.json["model_calls"], tools] == expected, entry["path"]
