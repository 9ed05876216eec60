"""Lists the YAML cases in `cases/`, and opens one in the editor."""

from typing import Any

from starlette.responses import Response

from otelreplay.cases.loading import SUFFIXES, case_files_in
from otelreplay.cases.names import Names, name_clash, names_in_use
from otelreplay.cases.schema import FORMAT, parse_cases
from otelreplay.model.errors import OtelreplayError
from otelreplay.server.ui.case_files import case_path, key_of, read
from otelreplay.server.ui.editor import Edit, act_on, editor
from otelreplay.server.ui.folders import cases_folder, explained
from otelreplay.server.ui.jobs import jobs
from otelreplay.server.ui.site import PageError, Visit, go_to

_FILES_PER_PAGE = 25
_BLANK = f"""\
otelreplay: {FORMAT}
agent: my_agent:answer  # module:function
input: Where is my order A-2077?
checks:
  - contains: A-2077
"""


def listed(visit: Visit, status: int = 200, refusal: str = "", existing: str = "") -> Response:
    files = [path.relative_to(cases_folder()).as_posix() for path in case_files_in(cases_folder())]
    paging, names = visit.paging(len(files), _FILES_PER_PAGE), names_in_use()
    rows = [_row(name, names) for name in files[paging.part]]
    return visit.show("cases.html", status, rows=rows, paging=paging, refusal=refusal, existing=existing)


def _row(name: str, names: Names) -> dict[str, Any]:
    row: dict[str, Any] = {"file": name, "cases": [], "fault": None, "job": None}
    try:
        text = read(path := case_path(name)) or ""
        row["job"] = job if (job := jobs.get(path)) and job.text == text else None
        row["cases"] = parse_cases(text, path)
        if clash := name_clash(row["cases"], names):
            row["fault"] = str(clash)
    except (OtelreplayError, OSError) as error:
        row["fault"] = str(error)
    return row


def one(visit: Visit) -> Response:
    try:
        if visit["new"] and visit.may_edit:
            return _start(visit, visit["new"].strip())
        text = read(case_path(visit["file"]))
        if text is None and not visit.may_edit:
            raise PageError(404, f"no case file '{visit['file'][:80]}'")
    except (OtelreplayError, OSError) as error:
        return listed(visit, *explained(error))
    return editor(visit, Edit(visit["file"], _BLANK if text is None else text, key_of(text)))


def _start(visit: Visit, name: str) -> Response:
    if not name.endswith(SUFFIXES):
        name = f"{name}.yaml"
    if case_path(name).exists():
        return listed(visit, 409, f"cases/{name} exists already; give the new file another name", name)
    return go_to("/case", file=name)


def change(visit: Visit) -> Response:
    return act_on(visit, Edit(visit["file"], visit["text"].replace("\r\n", "\n"), visit["key"]))
