"""Scores attribution against known causes."""

import json
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field

from opentelemetry.sdk.trace import TracerProvider

import otelreplay
from otelreplay.runner.comparing import compare_sources
from otelreplay.settings import Settings
from tests.support.programs import run_pair


@dataclass
class Score:
    cases: int = 0
    exact: int = 0  # cases with just the right set of root causes
    first_difference: int = 0  # cases that blaming the first difference would get right
    cascades: int = 0
    right_causes: int = 0
    unchanged: int = 0
    false_alarms: int = 0
    misses: list = field(default_factory=list)

    def add(self, name, roots, cascades, divergences):
        rows = {d.span_id: d for d in divergences if d.link != "parent"}
        found = {span_id for span_id, d in rows.items() if d.role == "root_cause"}
        right = sum(
            span_id in rows and set(rows[span_id].caused_by) == causes for span_id, causes in cascades.items()
        )
        self.cases += 1
        self.exact += found == roots
        self.first_difference += set(list(rows)[:1]) == roots
        self.cascades += len(cascades)
        self.right_causes += right
        self.unchanged += not roots
        self.false_alarms += not roots and bool(divergences)
        if found != roots or right < len(cascades):
            self.misses.append((name, roots, cascades, divergences))

    def __str__(self):
        return (
            f"exact set of root causes {self.exact}/{self.cases} ({self.exact / self.cases:.1%}); "
            f"by the first difference {self.first_difference / self.cases:.1%}; "
            f"caused_by {self.right_causes}/{self.cascades} ({self.right_causes / self.cascades:.1%}); "
            f"unchanged cases with a divergence {self.false_alarms}/{self.unchanged}"
        )


def planted(folder):
    with tempfile.TemporaryDirectory() as store:
        comparison = compare_sources(
            folder / "baseline.jsonl", folder / "candidate.jsonl", Settings(store=store)
        )
    score = Score()
    for case in json.loads((folder / "truth.json").read_text()):
        roots = {root["candidate_span_id"] or root["baseline_span_id"] for root in case["root_causes"]}
        rows = [d for d in comparison.divergences if d.baseline_trace_id == case["baseline_trace_id"]]
        score.add(case["baseline_trace_id"], roots, {k: set(v) for k, v in case["cascades"].items()}, rows)
    return score


def generated(seeds):
    """Programs run under the real SDK and the processor, and are compared from the store."""
    with tempfile.TemporaryDirectory() as store:
        providers = TracerProvider(), TracerProvider()
        for provider, run in zip(providers, ("good", "bad"), strict=True):
            provider.add_span_processor(otelreplay.ParquetSpanProcessor(store, run))
        truths = {
            f"case-{seed}": run_pair(seed, [p.get_tracer("programs") for p in providers]) for seed in seeds
        }
        for provider in providers:
            provider.shutdown()
        comparison = compare_sources("good", "bad", Settings(store=store))
    by_case, score = defaultdict(list), Score()
    for divergence in comparison.divergences:
        by_case[divergence.case_name].append(divergence)
    for name, (roots, cascades) in truths.items():
        score.add(name, roots, cascades, by_case[name])
    return score
