"""Organises a comparison for the Markdown, JUnit and HTML reports, in the same words as the terminal's."""

from collections import defaultdict
from dataclasses import dataclass

from otelreplay.model.comparison import CaseResult, Cause, Comparison, Divergence
from otelreplay.reports.comparison import (
    gist,
    label_of,
    own_fields,
    root_lines,
    shift_text,
    summary_of,
    what_changed,
)
from otelreplay.reports.figures import counted
from otelreplay.reports.notes import notes
from otelreplay.reports.terminal import plain_text

__all__ = ["Note", "Outline", "Story", "gist", "own_fields"]

_ALARMS = ("Why", "Missed", "Failed", "Unknown")
_URGENCY = {"fail": 0, "inconclusive": 1, "pass": 2}


@dataclass
class Story:
    """A cause, with one example and that example's cascade."""

    number: int
    cause: Cause
    subject: str  # "tool get_price"; empty when the outcome itself shifted
    what: str  # "changed its output"
    shift: str | None
    example: Divergence | None
    cascade: list[Divergence]

    @property
    def title(self) -> str:
        return f"{self.subject} {self.what}".strip()


@dataclass
class Note:
    label: str
    lines: list[str]

    @property
    def is_alarm(self) -> bool:
        """Whether the note explains the verdict, and so goes before the causes."""
        return self.label in _ALARMS


class Outline:
    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        self.by_case: dict[str, list[Divergence]] = {}
        self._roots: dict[int | None, list[Divergence]] = defaultdict(list)
        for divergence in comparison.divergences:
            self.by_case.setdefault(divergence.case_name, []).append(divergence)
            self._roots[divergence.cause].append(divergence)

    @property
    def summary(self) -> str:
        """A line such as "2 of 3 cases failed, 1 root cause, 4 cascade steps"."""
        return summary_of(self.comparison)

    def story(self, place: int) -> Story:
        cause, roots = self.comparison.causes[place], self._roots[place]
        wanted = cause.example_case, cause.example_span_id
        example = next((d for d in roots if (d.case_name, d.span_id) == wanted), roots[0] if roots else None)
        return Story(
            number=place + 1,
            cause=cause,
            subject="" if cause.kind == "outcome" else f"{cause.kind} {cause.name}",
            what=what_changed(cause, example),
            shift=shift_text(cause.shift) if cause.shift else None,
            example=example,
            cascade=self.cascade(example) if example else [],
        )

    def stories(self, most: int | None = None) -> list[Story]:
        return [self.story(place) for place in range(len(self.comparison.causes))[:most]]

    def cascade(self, root: Divergence) -> list[Divergence]:
        return [d for d in self.by_case[root.case_name] if root.span_id in d.caused_by and d.link != "parent"]

    def notes(self) -> list[Note]:
        found: list[Note] = []
        for label, text, _ in notes(self.comparison, self.by_case, in_full=False):
            if label or not found:
                found.append(Note(label, []))
            found[-1].lines.append(text)
        return found

    def notable_cases(self) -> list[CaseResult]:
        """Returns the cases that did not simply match: failed ones first, in the order of their causes."""

        def place(case: CaseResult) -> tuple[int, int]:
            causes = [root.cause for root in self.roots_in(case) if root.cause is not None]
            return _URGENCY[case.verdict], min(causes, default=len(self.comparison.causes))

        return sorted(filter(self._is_notable, self.comparison.cases), key=place)

    def matched_cases(self) -> list[CaseResult]:
        return [case for case in self.comparison.cases if not self._is_notable(case)]

    def _is_notable(self, case: CaseResult) -> bool:
        return case.verdict != "pass" or bool(case.reason) or case.case_name in self.by_case

    def roots_in(self, case: CaseResult) -> list[Divergence]:
        """Returns the case's root causes, the changes first."""
        roots = [d for d in self.by_case.get(case.case_name, ()) if d.role == "root_cause"]
        return sorted(roots, key=lambda root: root.nature == "variation")

    def title(self, root: Divergence) -> str:
        cause = Cause(kind=root.kind, name=root.name, change=root.change, cases=1)
        return f"{root.kind} {root.name} {what_changed(cause, root)}"

    def why(self, case: CaseResult) -> str:
        """Returns the case's reason and its root causes on one line."""
        roots = self.roots_in(case)
        titles = list(dict.fromkeys(self.title(root) for root in roots if root.nature == "change"))
        more = [f"and {len(titles) - 3:,} more"] if len(titles) > 3 else []
        if varied := [root for root in roots if root.nature == "variation"]:
            count = counted(len(varied), "variation")
            more.append(count if titles else f"only {count}: {self.title(varied[0])}")
        return "; ".join([*([case.reason] if case.reason else []), *titles[:3], *more])

    def root_text(self, root: Divergence, width: int) -> str:
        """Returns a root cause and its cascade as the terminal prints them."""
        body = plain_text(root_lines(root, self.by_case[root.case_name], width, in_full=False))
        cause = None if root.cause is None else self.comparison.causes[root.cause]
        proof = f"  {cause.proof}: {cause.proof_reason}\n" if cause and cause.proof else ""
        return f"{label_of(root)}: {self.title(root)}\n{proof}{body}".rstrip()
