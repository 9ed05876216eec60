"""Scores level `meaning` on model-labelled pairs of answers. Rules are tuned on one half only."""

import json
from collections import Counter
from pathlib import Path

from otelreplay.comparison.meaning.equivalence import same_meaning
from otelreplay.comparison.rules import Rules
from otelreplay.settings import Settings


def halves():
    files = {"tuning": "answer_pairs.jsonl", "held out": "answer_pairs_held_out.jsonl"}
    return {
        half: [json.loads(line) for line in Path(__file__).with_name(name).read_text().splitlines()]
        for half, name in files.items()
    }


def errors(pairs, scorer, threshold=None):
    """Wrong passes among the changed answers, and false alarms among the paraphrases by kind."""
    rules, wrong, total = Rules(Settings(scorer=scorer, threshold=threshold)), Counter(), Counter()
    for pair in pairs:
        is_wrong = same_meaning(pair["a"], pair["b"], rules) != pair["same"]
        for group in ("false alarms", pair["kind"]) if pair["same"] else ("wrong passes",):
            wrong[group] += is_wrong
            total[group] += 1
    return {
        group: (wrong[group], total[group])
        for group in ("wrong passes", "false alarms", "light", "moderate", "heavy")
    }
