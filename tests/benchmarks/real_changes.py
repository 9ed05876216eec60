"""Scores the causes on recorded runs of real models: `python -m tests.benchmarks.real_changes FOLDER`.

The folder holds the runs, and the converter that writes them as suites of traces with their truth.
"""

import hashlib
import json
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from otelreplay.runner.comparing import compare_sources
from otelreplay.settings import Settings


def suites(folder, only="*"):
    """Yields each suite's truth, and its comparison."""
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([sys.executable, folder / "to_otlp.py", folder / "runs.json", scratch], check=True)
        settings = Settings(store=str(Path(scratch, "store")), level="actions")
        for path in sorted(Path(scratch).glob(f"{only}/truth.json")):
            sides = path.with_name("baseline.jsonl"), path.with_name("candidate.jsonl")
            yield json.loads(path.read_text()), compare_sources(*sides, settings)


def scores(compared):
    """Returns counts for each kind of change, for the cases that were held out, and for all."""
    table = defaultdict(Counter)
    for suite, comparison in compared:
        blamed, first = defaultdict(list), defaultdict(list)
        for root in comparison.divergences:
            if root.nature == "change":
                step = root.kind, root.change, root.candidate_span_id
                blamed[root.case_name].append(step)
                if root.cause == 0:
                    first[root.case_name].append(step)
        for name, truth in suite["cases"].items():
            guess = [truth["first_input"]] if truth["first_input"] else []
            for row in (suite["kind"], "held out" if _is_held_out(name) else "in view", "all"):
                table[row].update(
                    pairs=1, right=_is_right(blamed[name], truth), first_changed_input=_is_right(guess, truth)
                )
        if suite["kind"] != "noise":
            leads = any(_fits(step, suite["cases"][name]["cause"]) for name in first for step in first[name])
            table["all"].update(suites_with_a_cause=1, true_cause_first=leads)
    return table


def _is_held_out(case_name):
    return hashlib.sha256(case_name.encode()).digest()[0] % 3 == 0


def _fits(step, rules):
    kind, change, span_id = step
    return any(
        kind == rule[0] and change in rule[1] and (rule[2] is None or span_id in rule[2]) for rule in rules
    )


def _is_right(steps, truth):
    """A true cause must be blamed, if there is one, and nothing else."""
    is_found = not truth["cause"] or any(_fits(step, truth["cause"]) for step in steps)
    return is_found and all(_fits(step, truth["cause"] + truth["also"]) for step in steps)


def main(folder):
    for row, counts in sorted(scores(suites(folder)).items()):
        print(f"Real changes, {row}: {dict(counts)}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
