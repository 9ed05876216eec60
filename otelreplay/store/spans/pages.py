"""Keeps track of a paged export, so that a run is incomplete until it has all the pages.

A missing page may hold any trial's spans, and may still arrive. So the state is kept in the run's
append-only notes, and not on the spans. Expected pages are noted before the spans are stored, and
received pages afterwards, so a kill in between leaves the run incomplete.

    awaited.SERIES KEY FIELD     a page whose FIELD says that more follow
    ended.KEY                    the last page of that page's export has arrived
    later.SERIES, first.SERIES   a page that has others before it, and one that has none
    pages.SERIES TOTAL           the pages are numbered
    page.SERIES TOTAL NUMBER KEY a numbered page has arrived
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice

from otelreplay.model.pages import Page
from otelreplay.store.root import Run

_TOGETHER = "give all the pages as one folder, or ingest them in order"


def note_expected(run: Run, pages: list[Page]) -> None:
    for page in pages:
        if page.cut:
            run.note("loss", page.cut)
        elif page.total:
            run.note("pages", f"{page.series} {page.total}")
        elif page.more:
            run.note("awaited", f"{page.series} {page.key} {page.more}")
        if page.is_later:
            run.note("later", page.series)


def note_received(run: Run, pages: list[Page], is_new: bool) -> None:
    """If `is_new` is false, the run already had these spans, so they continue no earlier page."""
    for page in pages:
        if page.total:
            run.note("page", f"{page.series} {page.total} {page.number} {page.key}")
    chained = [page for page in pages if not page.total and not page.cut]
    for series in {page.series for page in chained if page.more and not page.is_later}:
        run.note("first", series)
    own = {page.key for page in chained}
    earlier = [page for page in _awaited(run) if page.key not in own]
    given = [*(earlier if is_new or not any(page.series for page in chained) else ()), *chained]
    # A shell lists page-10 before page-2.
    for key in _ended(given) | _ended(sorted(given, key=_by_name)):
        run.note("ended", key)


def _ended(pages: list[Page]) -> set[str]:
    """The keys of the pages that are followed by a last page. Pages do not link, so order decides."""
    waiting: list[Page] = []
    ended = set()
    for page in pages:
        if page.more:
            waiting.append(page)
        elif waiting:
            series = page.series or next((it.series for it in reversed(waiting) if it.series), "")
            ended |= {it.key for it in waiting if it.series in (series, "")}
            waiting = [it for it in waiting if it.key not in ended]
    return ended


def _by_name(page: Page) -> list[tuple[int, str]]:
    return [(len(part) if part.isdigit() else 0, part) for part in re.split("([0-9]+)", page.file)]


def _awaited(run: Run) -> list[Page]:
    ended = set(run.notes("ended"))
    noted = [note.split(" ", 2) for note in run.notes("awaited")]
    return [Page(series=series, key=key, more=more) for series, key, more in noted if key not in ended]


def losses(run: Run) -> Iterator[str]:
    for field in sorted({page.more for page in _awaited(run)}):
        yield f"the export has more pages, as its {field} says; fetch the rest, and {_TOGETHER}"
    if set(run.notes("later")) - {""} - set(run.notes("first")):
        yield f"the export lacks its first page; fetch it, and {_TOGETHER}"
    counts: dict[tuple[str, str], Counter[int]] = defaultdict(Counter)
    for series, total, number, _ in (note.split(" ") for note in run.notes("page")):
        counts[series, total][int(number)] += 1
    for series, total in (note.split(" ") for note in run.notes("pages")):
        # Two exports of the same length have each number twice.
        held = counts[series, total]
        most = max(held.values(), default=1)
        for lacking in islice((at for at in range(1, int(total) + 1) if held[at] < most), 1):
            yield f"the export lacks page {lacking} of {total}; fetch every page, and {_TOGETHER}"
