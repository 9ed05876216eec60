"""Shows the case editor, and carries out its buttons. Every answer holds the typed text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock

from markupsafe import escape
from starlette.responses import Response

from otelreplay.model.errors import OtelreplayError
from otelreplay.reports.checks import details, tally
from otelreplay.reports.html import _ROOM_AT_ONCE, comparison_body
from otelreplay.server.ui import case_files
from otelreplay.server.ui.case_files import Review, case_path, key_of
from otelreplay.server.ui.folders import cases_folder, explained
from otelreplay.server.ui.jobs import jobs, start_job
from otelreplay.server.ui.site import PageError, Visit, go_to
from otelreplay.server.ui.worker import Fault, Outcome

_writing = Lock()
# A browser without JavaScript cannot keep a refused text, so the last one of each file is kept here.
_refused: dict[Path, str] = {}


@dataclass(frozen=True)
class Edit:
    """The text in an editor. `key` identifies the file's text that it began from."""

    file: str
    text: str
    key: str


@dataclass(frozen=True)
class Conflict:
    """The file on disk is not the one that the edit began from. `held` is `None` if it was deleted."""

    held: str | None
    key: str
    lines: list[str]
    other_file: str


def act_on(visit: Visit, edit: Edit) -> Response:
    action = visit["do"]
    if action == "check":
        return editor(visit, edit)
    if action == "stop":
        if job := jobs.get(cases_folder() / edit.file):
            job.stop()
        return editor(visit, edit)
    if action == "copy":
        edit = replace(edit, key="")
    with _writing:
        try:
            # Only the button under a difference names the other text, so saving twice never replaces it.
            path = _save(edit, visit["seen"] if action == "replace" else edit.key)
        except (OtelreplayError, OSError) as error:
            status, message = explained(error)
            _refused[cases_folder() / edit.file] = edit.text
            return editor(visit, edit, status, f"Not saved: {message}.")
        _refused.pop(path, None)
        try:
            if action == "run":
                start_job(path, edit.text, visit.settings)
        except (OtelreplayError, OSError) as error:
            status, message = explained(error)
            return editor(visit, edit, status, f"Saved, but not run: {message}.")
    return go_to("/case", file=edit.file, saved=action != "run" and 1)


def _save(edit: Edit, expected_key: str) -> Path:
    path = case_path(edit.file)
    if case_files.review(edit.text, path).mistake:
        raise PageError(422, "the text has a mistake")
    if (held := case_files.read(path)) != edit.text:
        if key_of(held) != expected_key:
            raise PageError(409, "choose below which text to keep")
        case_files.write(path, edit.text)
    return path


def editor(
    visit: Visit, edit: Edit, status: int = 200, refusal: str = "", warnings: Sequence[str] = ()
) -> Response:
    path, text, conflict = cases_folder() / edit.file, edit.text, None
    try:
        held, review = case_files.read(case_path(edit.file)), case_files.review(text, path)
        if held != text and key_of(held) != edit.key:
            lines = case_files.changed_lines(held or "", text)
            conflict = Conflict(held, key_of(held), lines, case_files.free_file(edit.file))
    except (OtelreplayError, OSError) as error:
        held, review = None, Review(Fault(explained(error)[1]))
    job = jobs.get(path)
    # Read this once, because the job may end while the page is being built.
    outcome = job.outcome if job else None
    return visit.show(
        "case_file.html",
        status,
        file=edit.file,
        project=key_of(str(cases_folder())),
        text=text,
        editable=escape(text),  # Control characters are not escaped here, because the escapes would be saved.
        key=key_of(held) if held == text else edit.key,
        is_saved=held == text,
        refusal=refusal,
        refused_text=_refused.get(path, text) if visit.may_edit else text,
        conflict=conflict,
        warnings=warnings,
        review=review,
        marks=_marks(review, outcome if job and job.text == text else None),
        job=job,
        outcome=outcome,
        stopped=outcome.fault if outcome else None,
        details=details,
        tally=tally,
        drawn=lambda comparison: comparison_body(comparison, _ROOM_AT_ONCE),
    )


def _marks(review: Review, outcome: Outcome | None) -> dict[int | None, str]:
    """Returns the verdict to show beside each line."""
    marks: dict[int | None, str] = {}
    if review.warning:
        marks[review.warning.line] = "inconclusive"
    results = [result for case in (outcome.cases if outcome else ()) for result in case.checks]
    # Several cases can share a line, which then shows the worst of them.
    for verdict in ("pass", "inconclusive", "fail"):
        marks |= {result.line: verdict for result in results if result.verdict == verdict}
    if fault := review.mistake or (outcome.fault if outcome else None):
        marks[fault.line] = "fail"
    return marks
