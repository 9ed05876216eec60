"""Ends a pytest session: stores its run and one comparison over all its tests, and prints a summary."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from otelreplay.baselines.case_list import CASE_LIST
from otelreplay.comparison.merging import merged
from otelreplay.model.comparison import Comparison
from otelreplay.model.errors import first_line
from otelreplay.reports.comparison import comparison_text
from otelreplay.reports.figures import counted
from otelreplay.reports.terminal import plain_text, safe
from otelreplay.reports.variations import variations_line
from otelreplay.store.opening import open_store
from otelreplay.store.sql.history import save_comparison

RUN = "pytest"
WIDTH = 100
_SAVED = ("new", "changed", "saved", "unchanged", "not saved")


class TestRecord(msgspec.Struct):
    """The result of one test. It travels as JSON on the test's last report."""

    case: str
    state: str | None  # when recording, what happened to its baseline
    comparison: Comparison | None = None  # when recording, this compares the old baseline with the new
    store: str = ""
    staged: str | None = None  # the run that is to replace the last session's


def summarise(reported: list[str], unused: list[list[str]]) -> list[str]:
    results = sorted(
        (msgspec.json.decode(text, type=TestRecord) for text in reported), key=lambda record: record.case
    )
    lines = [*_publish(results), *_compared(results), *_recorded(results)]
    if unused:
        fix = f"to drop one, delete its file and its line in the folder's {CASE_LIST}"
        lines.append(f"No test uses {counted(len(unused), 'recording')}; {fix}:")
        lines += [f"  {path}  ({safe(case)})" for path, case in unused]
    return lines


def _publish(results: list[TestRecord]) -> Iterator[str]:
    for store, name in {(result.store, result.staged) for result in results if result.staged}:
        store_root = open_store(store)
        try:
            store_root.run(RUN).replace_with(store_root.run(name))
        except OSError as error:
            store_root.run(RUN).note("loss", f"it could not be replaced ({first_line(error)})")
            yield f"The run '{RUN}' was not stored in {store}: {first_line(error)}"


def _compared(results: list[TestRecord]) -> Iterator[str]:
    if not (parts := [result.comparison for result in results if result.comparison]):
        return
    whole = merged(parts)
    save_comparison(open_store(results[0].store), whole)
    if any(result.state in _SAVED for result in results):
        if whole.divergences:
            yield "What the new recordings change:"
            yield from plain_text(comparison_text(whole, WIDTH)).splitlines()[2:]
        return
    verdicts = Counter(part.verdict for part in parts)
    counts = [f"{verdicts[word]} {word}" for word in ("pass", "fail", "inconclusive") if verdicts[word]]
    calls = whole.replay and f"; {whole.replay.hits} replayed and {whole.replay.live_calls} live calls"
    yield f"{counted(len(parts), 'test')} compared: {', '.join(counts)}{calls or ''}"
    if whole.replay and whole.replay.hosts:
        yield safe(f"Hosts reached: {', '.join(whole.replay.hosts)}")
    for cause in whole.causes:
        if cause.fails and cause.nature == "change":
            yield safe(
                f"Root cause: {cause.kind} {cause.name} ({cause.change}), in {counted(cause.cases, 'test')}"
            )
    if whole.verdict != "pass" and (varied := variations_line(whole)):
        yield safe(f"Varied: {varied}")
    yield from sorted({safe(f"Warning: {warning}") for part in parts for warning in part.warnings})
    if whole.verdict != "pass":
        yield f"Details: otelreplay diff {whole.id}"


def _recorded(results: list[TestRecord]) -> Iterator[str]:
    states = Counter(result.state for result in results)
    if counts := [f"{states[state]} {state}" for state in _SAVED if states[state]]:
        yield f"Baselines: {', '.join(counts)}"
    for state in ("new", "changed", "saved", "not saved"):
        yield from (f"  {state:9}  {safe(result.case)}" for result in results if result.state == state)
