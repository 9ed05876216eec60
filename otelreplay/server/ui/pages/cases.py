"""Lists, edits and runs the YAML cases in `cases/`."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any

from markupsafe import escape
from starlette.responses import Response

from otelreplay.cases.loading import SUFFIXES, case_files_in
from otelreplay.cases.schema import FORMAT, parse_cases
from otelreplay.content.values import digest
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.text_files import decode_text
from otelreplay.reports.checks import details, tally
from otelreplay.reports.html import _HIDDEN, _ROOM_AT_ONCE, comparison_body
from otelreplay.server.ui.folders import cases_folder, inside
from otelreplay.server.ui.jobs import Job, jobs
from otelreplay.server.ui.site import PageError, Visit, go_to
from otelreplay.server.ui.worker import Fault
from otelreplay.store.files import whole_file

_FILES_PER_PAGE = 25
_BLANK = f"""\
otelreplay: {FORMAT}
agent: my_agent:answer  # module:function
input: Where is my order A-2077?
checks:
  - contains: A-2077
"""
_writing = Lock()


def case_path(name: str) -> Path:
    if not name.endswith(SUFFIXES):
        raise PageError(400, f"{name[:80]!r} cannot name a case file; end it with .yaml")
    return inside(cases_folder(), name)


def _read(path: Path) -> str | None:
    try:
        return decode_text(path.read_bytes(), path)
    except FileNotFoundError:
        return None


def _key(text: str | None) -> str:
    """Hashes the text that the editor was opened on, to detect other edits. A new file has the empty key."""
    return "" if text is None else digest(text).hex()


def _fault_in(text: str, path: Path) -> Fault | None:
    try:
        parse_cases(text, path)
    except OtelreplayError as error:
        return Fault.of(error)
    return None


def _hidden_in(text: str) -> Fault | None:
    """Warns of an invisible character. Other pages escape these, but the editor must hold the exact text."""
    if found := _HIDDEN.search(text):
        message = f"it holds the hidden character U+{ord(found[0]):04X}, so it may not be what it seems"
        return Fault(message, text.count("\n", 0, found.start()) + 1)
    return None


def listed(visit: Visit) -> Response:
    names = [path.relative_to(cases_folder()).as_posix() for path in case_files_in(cases_folder())]
    paging = visit.paging(len(names), _FILES_PER_PAGE)
    return visit.show("cases.html", rows=[_row(name) for name in names[paging.part]], paging=paging)


def _row(name: str) -> dict[str, Any]:
    row: dict[str, Any] = {"file": name, "cases": [], "fault": None, "job": None}
    try:
        text = _read(path := case_path(name)) or ""
        row["job"] = job if (job := jobs.get(path)) and job.text == text else None
        row["cases"] = parse_cases(text, path)
    except (OtelreplayError, OSError) as error:
        row["fault"] = str(error)
    return row


def one(visit: Visit) -> Response:
    if (name := visit["new"].strip()) and visit.may_edit:
        return go_to("/case", file=name if name.endswith(SUFFIXES) else f"{name}.yaml")
    text = _read(case_path(visit["file"]))
    if text is None and not visit.may_edit:
        raise PageError(404, f"no case file '{visit['file'][:80]}'")
    return editor(visit, visit["file"], _BLANK if text is None else text, _key(text))


def editor(
    visit: Visit,
    name: str,
    text: str,
    key: str,
    status: int = 200,
    refusal: str = "",
    warnings: Sequence[str] = (),
) -> Response:
    path = case_path(name)
    fault, job = _fault_in(text, path), jobs.get(path)
    # Read this once, because the job may end while the page is being built.
    outcome = job.outcome if job else None
    marks: dict[int | None, str] = {}
    stopped = outcome.fault if outcome else None
    if job and outcome and job.text == text:
        results = [result for case in outcome.cases for result in case.checks]
        # Several cases can share a line, which then shows the worst of them.
        for verdict in ("pass", "inconclusive", "fail"):
            marks |= {result.line: verdict for result in results if result.verdict == verdict}
    if shown := fault or (stopped if job and job.text == text else None):
        marks[shown.line] = "fail"
    return visit.show(
        "case_file.html",
        status,
        file=name,
        text=text,
        editable=escape(text),  # Control characters are not escaped here, because the escapes would be saved.
        key=key,
        refusal=refusal,
        warnings=warnings,
        fault=fault,
        hidden=_hidden_in(text),
        marks=marks,
        job=job,
        outcome=outcome,
        stopped=stopped,
        details=details,
        tally=tally,
        drawn=lambda comparison: comparison_body(comparison, _ROOM_AT_ONCE),
    )


def change(visit: Visit) -> Response:
    """Checks, saves, runs or stops a case file.

    Refused text returns to the editor, so nothing typed is lost.
    """
    name, action, key = visit["file"], visit["do"], visit["key"]
    path, text = case_path(name), visit["text"].replace("\r\n", "\n")
    if action == "check":
        return editor(visit, name, text, key)
    if action == "stop":
        if job := jobs.get(path):
            job.stop()
        return go_to("/case", file=name)
    if _fault_in(text, path):
        return editor(visit, name, text, key, 422, "Not saved, since it has a mistake.")
    with _writing:
        if (held := _read(path)) != text:
            if key != _key(held):
                what = "has changed since you opened it" if key else "exists already"
                refusal = f"Not saved: the file {what}. Save again to overwrite it."
                return editor(visit, name, text, _key(held), 409, refusal)
            try:
                _write(path, text)
            except OSError as error:
                return editor(visit, name, text, key, 500, f"Not saved: {error.strerror}.")
        if action == "run":
            if job := jobs.get(path):
                job.stop()
            jobs[path] = Job(path, text, visit.settings)
    return go_to("/case", file=name, saved=action != "run" and 1)


def _write(path: Path, text: str) -> None:
    """Saves as UTF-8. An existing file keeps its line endings and mode, so that git shows only the edit."""
    path.parent.mkdir(parents=True, exist_ok=True)
    newline = "\r\n" if path.exists() and b"\r\n" in path.read_bytes() else "\n"
    with whole_file(path) as scratch:
        scratch.write_text(text, "utf-8", newline=newline)
        with suppress(FileNotFoundError):
            shutil.copymode(path, scratch)
