"""Stores the results of cases with their run, and separates new failures from known ones."""

from pathlib import Path

import msgspec

from otelreplay.cases import check_reasons
from otelreplay.checks.faults import are_within, is_measured, what_of
from otelreplay.checks.source_checks import regression_faults
from otelreplay.model.checks import FORMAT, CaseRun, CheckResult, SuiteRun
from otelreplay.model.comparison import worst
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.text_files import decode_text
from otelreplay.model.versioned import check_json_version
from otelreplay.store.files import whole_file
from otelreplay.store.root import Run

_FOLDER, _FILE = "checks", "results.json"


def suite_of(cases: list[CaseRun], run: str = "", since: str | None = None) -> SuiteRun:
    verdict = worst([case.verdict for case in cases])
    return SuiteRun(format=FORMAT, verdict=verdict, cases=cases, run=run, since=since)


def keep_results(run: Run, suite: SuiteRun) -> None:
    with whole_file(run.folder(_FOLDER) / _FILE) as scratch:
        scratch.write_bytes(msgspec.json.encode(suite, enc_hook=str))


def _stored_results(name: str, current: Run) -> bytes:
    run = current.store_root.existing_run(name.removeprefix("run:"))
    if run == current:
        problem = f"--since {name}: this run replaces it, so a second try would pass"
        raise OtelreplayError(problem, fix="give another --run")
    with run.fetched():
        if not (path := run.path / _FOLDER / _FILE).is_file():
            raise OtelreplayError(
                f"run '{run.name}' has no results", fix="`otelreplay test --run NAME` keeps them"
            )
        return path.read_bytes()


def earlier_results(given: str, current: Run) -> SuiteRun:
    """Reads the results from a file that `test --format json` wrote, or from a run that `test` made."""
    path = Path(given)
    is_file = path.is_file() or path.suffix == ".json"
    text = decode_text(path.read_bytes() if is_file else _stored_results(given, current), path)
    try:
        check_json_version(text, FORMAT, path)
        return msgspec.json.decode(text, type=SuiteRun)
    except (ValueError, RecursionError) as error:
        fix = "give what `otelreplay test --format json` prints"
        raise OtelreplayError(f"holds no results of cases ({error})", place=path, fix=fix) from error


def excuse(case: CaseRun, earlier: SuiteRun | None) -> CaseRun:
    """Marks as known the failures that are no worse than in `earlier`. An inconclusive check never is."""
    old = next((it for it in earlier.cases if it.case_name == case.case_name), None) if earlier else None
    for result in case.checks:
        result.known = old is not None and any(_is_no_worse(result, before, old) for before in old.checks)
    case.verdict = worst(["pass" if result.known else result.verdict for result in case.checks])
    return case


def _is_no_worse(now: CheckResult, before: CheckResult, old: CaseRun) -> bool:
    if not (now.verdict == before.verdict == "fail" and now.label == before.label):
        return False
    if now.passes * before.trials < before.passes * now.trials:
        return False
    if not before.faults:
        return check_reasons.is_no_worse(now, before)
    if now.check == "no_regression" and not any(map(is_measured, before.faults)):
        return _is_same_regression(now, before, old)
    return are_within(now.faults, before.faults)


def _is_same_regression(now: CheckResult, before: CheckResult, old: CaseRun) -> bool:
    """Older results list only the changed steps, so the details come from their comparison if it was
    stored.
    """
    if old.comparison and set(before.faults) <= set(faults := regression_faults(old.comparison)):
        return are_within(now.faults, faults)
    return {what_of(fault) for fault in now.faults if is_measured(fault)} <= set(before.faults)
