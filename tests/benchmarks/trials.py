"""Scores the levels for live models on real trials of one unchanged agent."""

import importlib.util
import itertools
import json
import random
from collections import Counter, defaultdict

from otelreplay.comparison.digests import digest_trial
from otelreplay.comparison.engine import compare_sides
from otelreplay.comparison.rules import Rules
from otelreplay.conventions.assembly.trials import derive_trials
from otelreplay.formats.otlp.json_codec import decode_spans
from otelreplay.model.step import Side
from otelreplay.settings import Settings

EFFECTS = ["book_*", "cancel_*", "update_*", "send_*"]
TOOL = "get_reservation_details"


class Trials:
    """The trials as traces, without their outcomes, so that no comparison can read its own labels."""

    def __init__(self, folder):
        spec = importlib.util.spec_from_file_location("to_otlp", folder / "to_otlp.py")
        self._converter = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self._converter)
        self.rows = {
            (row["task_id"], row["trial"]): row for row in json.loads((folder / "airline.json").read_text())
        }
        self.tasks = defaultdict(list)
        for key in self.rows:
            self.tasks[key[0]].append(key)
        self._made = {}

    def trial(self, key, without=None):
        if (key, without) not in self._made:
            row = self.rows[key]
            document = self._converter.trace(row | {"traj": _without(row["traj"], without)})
            (trial,) = derive_trials([list(decode_spans(document))])
            self._made[key, without] = trial, digest_trial(trial, Rules(Settings()).masks)
        return self._made[key, without]

    def compare(self, baseline, candidate, **settings):
        sides = []
        for found in (baseline, candidate):
            by_id = {trial.info.id: trial for trial, _ in found}
            sides.append(
                Side("", [digest for _, digest in found], lambda ids, by_id=by_id: [by_id[i] for i in ids])
            )
        return compare_sides(*sides, Rules(Settings(**settings)))


def _without(messages, tool):
    """The conversation as if the model had never called the tool."""
    kept = []
    for message in messages:
        calls = message.get("tool_calls") or []
        left = [call for call in calls if call["function"]["name"] != tool]
        if not (message["role"] == "tool" and message["name"] == tool) and (
            left or not calls or message["content"]
        ):
            kept.append(message | {"tool_calls": left})
    return kept


def effects(trials):
    """Compares each passing trial with the others of its task, and counts the verdicts by reward."""
    verdicts = {"pass/pass": Counter(), "pass/fail": Counter()}
    for old, new in itertools.permutations(range(4), 2):
        tasks = [task for task in trials.tasks if trials.rows[task, old]["reward"]]
        sides = ([trials.trial((task, at)) for task in tasks] for at in (old, new))
        found = {
            case.case_name: case.verdict
            for case in trials.compare(*sides, level="effects", effects=EFFECTS).cases
        }
        for task in tasks:
            verdicts["pass/pass" if trials.rows[task, new]["reward"] else "pass/fail"][
                found[f"task-{task}"]
            ] += 1
    return verdicts


def splits(trials, count, removed=0.0):
    """Splits each task's trials at random, two per side, and removes the tool from some candidates."""
    verdicts = Counter()
    for seed in range(count):
        chance = random.Random(seed)
        shuffled = [chance.sample(keys, len(keys)) for keys in trials.tasks.values()]
        olds, news = ([key for keys in shuffled for key in keys[start : start + 2]] for start in (0, 2))
        spoiled = set(chance.sample(news, round(removed * len(news))))
        candidate = [trials.trial(key, TOOL if key in spoiled else None) for key in news]
        comparison = trials.compare([trials.trial(key) for key in olds], candidate, level="actions")
        verdicts[comparison.verdict] += 1
        verdicts["named first"] += comparison.verdict == "fail" and comparison.causes[0].name == TOOL
    return verdicts
