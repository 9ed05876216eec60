"""Measures `compare --unpaired`: its false alarms, and the planted changes that it names.

python -m tests.benchmarks.unpaired alarms [TAU_BENCH_FOLDER] | planted

Each pool of trials is derived once, and every comparison draws its sides from the pools.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np

from otelreplay.formats.otlp.json_codec import decode_spans
from tests.benchmarks.trials import Trials
from tests.support.traffic import PLANTED, drawn, judged, named, pool, size_of, traffic

SIDE = 1000
USAGE = ("latency", "tokens", "cost")


def split_alarms(part, splits, side, groups=None):
    """Counts the verdicts of random splits. With `groups`, the trials of one group stay together."""
    verdicts = Counter()
    groups = np.arange(size_of(part)) if groups is None else np.unique(groups, return_inverse=True)[1]
    for seed in range(splits):
        order = np.random.default_rng(seed).permutation(groups.max() + 1)
        sides = {at: np.isin(groups, order[at * side : (at + 1) * side]) for at in (0, 1)}
        comparison = judged(drawn(part, sides))
        verdicts[comparison.verdict] += 1
        verdicts["with any shift"] += bool(comparison.causes)
    return dict(verdicts)


def tau_bench(folder):
    trials = Trials(folder)
    return pool([list(decode_spans(trials._converter.trace(row, True))) for row in trials.rows.values()])


def alarms(folder=None):
    generated = pool(traffic(6 * SIDE))
    print("generated, 1,000 a side:", split_alarms(generated, 200, SIDE))
    print("generated, 100 a side:", split_alarms(generated, 200, 100))
    if folder:
        real = tau_bench(Path(folder))
        print("tau-bench, 50 trials a side:", split_alarms(real, 200, 50))
        print("tau-bench, 12 tasks a side:", split_alarms(real, 200, 12, real.read("ids").cases))


def is_named_alone(comparison, wanted):
    """No other cause may be listed, except what the change does to the usage of a step."""
    others = [it for it in named(comparison.causes) if it != wanted and it[2] not in USAGE]
    return wanted in named(comparison.causes) and not others


def planted(*kinds, runs=40):
    unchanged = pool(traffic(4 * SIDE))
    for number, kind in enumerate(kinds or PLANTED, 1):
        deploy, wanted = PLANTED[kind]
        changed, alone, extras = pool(traffic(2 * SIDE, number, deploy)), 0, Counter()
        for seed in range(runs):
            chance = np.random.default_rng(seed)
            old, new = (chance.choice(size_of(part), SIDE, replace=False) for part in (unchanged, changed))
            comparison = judged(drawn(unchanged, {0: old}), drawn(changed, {1: new}))
            alone += is_named_alone(comparison, wanted)
            extras.update(" ".join(it) for it in named(comparison.causes) if it != wanted)
        print(f"{kind}: named alone in {alone} of {runs}", dict(extras) or "", flush=True)


if __name__ == "__main__":
    {"alarms": alarms, "planted": planted}[sys.argv[1]](*sys.argv[2:])
