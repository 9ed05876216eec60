"""Prints the figures in docs/accuracy.md: `python -m tests.benchmarks.quality`.

The public data is read from the folder in OTELREPLAY_TEST_DATA.
"""

import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.benchmarks import attribution, meaning, mutations, real_changes, secrets, trials, unpaired

SPLITS = 200
SEEDS = range(10_000, 11_000)  # the rules were worked out on seeds below 1,000


def splits(folder, removed):
    return dict(trials.splits(trials.Trials(folder / "trials"), SPLITS, removed))


def main():
    mutations.main()
    secrets.main()
    print("Generated programs:", attribution.generated(SEEDS), flush=True)
    for half, pairs in meaning.halves().items():
        for scorer in ("lexical", "semantic"):
            found = ", ".join(
                f"{name} {wrong}/{total}" for name, (wrong, total) in meaning.errors(pairs, scorer).items()
            )
            print(f"Meaning, {scorer}, {half}: {found}", flush=True)
    unpaired.planted()
    if not os.environ.get("OTELREPLAY_TEST_DATA"):
        unpaired.alarms()
        print("Set OTELREPLAY_TEST_DATA for the figures on public data.")
        return
    folder = Path(os.environ["OTELREPLAY_TEST_DATA"])
    real_changes.main(folder / "real-changes")
    unpaired.alarms(folder / "trials")
    print("Planted faults:", attribution.planted(folder / "planted"), flush=True)
    for pair, verdicts in trials.effects(trials.Trials(folder / "trials")).items():
        print(f"Effects, {pair}: {dict(verdicts)}", flush=True)
    shares = (0.0, 0.6, 0.4)
    with ProcessPoolExecutor(2) as pool:
        for share, verdicts in zip(shares, pool.map(splits, [folder] * 3, shares), strict=True):
            print(f"Actions, {SPLITS} splits, {trials.TOOL} removed from {share:.0%}: {verdicts}", flush=True)


if __name__ == "__main__":
    main()
