"""Writes JUnit XML in the form that Jenkins, GitLab, CircleCI and GitHub Actions reporters all accept."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from otelreplay.model.comparison import CaseResult, Comparison, Verdict, worst
from otelreplay.reports.figures import counted
from otelreplay.reports.outline import Outline
from otelreplay.reports.terminal import safe
from otelreplay.reports.variations import advice

_TAGS = {"fail": "failure", "inconclusive": "error"}  # never "skipped", which CI shows as green
_NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")
_MOST_ROOTS, _WIDTH = 20, 110


@dataclass
class JUnitCase:
    """One test. Any of its texts may be untrusted, and only `details` keeps its line breaks."""

    name: str
    verdict: Verdict
    message: str = ""
    details: str = ""
    group: str = ""  # JUnit's class name; the suite's name if empty
    seconds: float = 0.0


def xml_text(text: str) -> str:
    """Returns one line, escaping the characters that would make the whole XML file invalid."""
    return _NOT_XML.sub(lambda found: ascii(found[0])[1:-1], safe(text))


def junit_xml(suite: str, cases: Iterable[JUnitCase], properties: dict[str, str] | None = None) -> str:
    cases = list(cases)
    totals = {
        "name": xml_text(suite),
        "tests": str(len(cases)),
        "failures": str(sum(case.verdict == "fail" for case in cases)),
        "errors": str(sum(case.verdict == "inconclusive" for case in cases)),
        "time": f"{sum(case.seconds for case in cases):.3f}",
    }
    root = Element("testsuites", totals)
    parent = SubElement(root, "testsuite", totals, skipped="0")
    if properties:
        listed = SubElement(parent, "properties")
        for name, value in properties.items():
            SubElement(listed, "property", name=xml_text(name), value=xml_text(value))
    for case in cases:
        _add_case(parent, case, suite)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_case(parent: Element, case: JUnitCase, suite: str) -> None:
    names = {"classname": xml_text(case.group or suite), "name": xml_text(case.name)}
    element = SubElement(parent, "testcase", names, time=f"{case.seconds:.3f}")
    # Some systems show only the body, so it is never left empty.
    body = "\n".join(map(xml_text, (case.details or case.message).split("\n")))
    if case.verdict != "pass":
        message = xml_text(case.message or case.verdict)
        SubElement(element, _TAGS[case.verdict], message=message, type=case.verdict).text = body
    elif body:
        SubElement(element, "system-out").text = body


def comparison_junit(comparison: Comparison) -> str:
    """Writes one test for each case, and one more for any failure of the run as a whole."""
    outline = Outline(comparison)
    what_to_do = advice(comparison)
    cases = [_case(outline, case, what_to_do) for case in comparison.cases]
    shifts = [f"{s.title}: {s.shift}" for s in outline.stories() if s.shift and s.cause.fails]
    reasons = [*comparison.reasons, *shifts]
    if reasons or comparison.verdict != worst([case.verdict for case in cases]):
        notes = [f"{note.label}: " + "\n  ".join(note.lines) for note in outline.notes()]
        message = "; ".join(reasons) or f"the comparison's verdict is {comparison.verdict}"
        details = "\n".join([outline.summary, *shifts, *notes])
        cases.insert(
            0, JUnitCase("the run as a whole", comparison.verdict, message, details, "otelreplay.run")
        )
    facts = {name: getattr(comparison, name) for name in ("id", "baseline", "candidate", "level", "verdict")}
    # Run names stay out of test names, so that CI can follow a case from build to build.
    return junit_xml("otelreplay", cases, facts)


def _case(outline: Outline, case: CaseResult, what_to_do: str | None) -> JUnitCase:
    roots = outline.roots_in(case)
    parts = [case.reason] if case.reason else []
    # A case with no change shows its first variation, so that it has a difference to show.
    listed = [root for root in roots if root.nature == "change" or root.proof] or roots[:1]
    parts += [outline.root_text(root, _WIDTH) for root in listed[:_MOST_ROOTS]]
    if len(listed) > _MOST_ROOTS:
        parts.append(f"and {counted(len(listed) - _MOST_ROOTS, 'more root cause')}")
    if len(roots) > len(listed):
        parts.append(f"and {counted(len(roots) - len(listed), 'variation')}, which may be chance")
    if roots and case.verdict != "pass" and what_to_do:
        parts.append(what_to_do)
    if roots and outline.comparison.smallest_set is not None:
        names = (outline.comparison.causes[at].name for at in outline.comparison.smallest_set)
        parts.append(f"Undo {', '.join(names)}: the smallest set of causes to undo for a pass")
    return JUnitCase(case.case_name, case.verdict, outline.why(case), "\n\n".join(parts), "otelreplay.cases")
