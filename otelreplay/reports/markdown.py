"""Writes GitHub Markdown that fits in a pull-request comment.

Trace content must go through `code`, `prose` or `fenced`, so that it cannot format, link, load or mention
anything.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from otelreplay.model.comparison import Comparison, Divergence
from otelreplay.reports.comparison import gist, label_of, own_fields
from otelreplay.reports.fields import field_lines
from otelreplay.reports.figures import counted
from otelreplay.reports.outline import Note, Outline, Story
from otelreplay.reports.terminal import fit, safe
from otelreplay.reports.variations import advice, listed_causes, variations_line

COMMENT_LIMIT = 65_000  # bytes; GitHub takes 65,536 characters, and a bot may add a line of its own
MARKS = {"pass": "✅", "fail": "❌", "inconclusive": "⚠️"}

_MOST_CAUSES, _MOST_FIELDS, _MOST_CASCADE, _MOST_CASES = 10, 5, 8, 50
_WIDTH = 100
_WORDS = re.compile(r"`([^`]+)`([.,;:]?)(?= |$)|[^ ]+")
# Backslashes do not stop GitHub from rendering mentions, references, URLs, emoji and formulas.
_AUTOLINKED = re.compile(r"[@#]|://|www\.|:[\w+-]+:|\bGH-\d|\$(?![\d.,]+$)", re.IGNORECASE)
_MARKUP = re.compile(r"[\\`*_\[\]<>~&]")


def code(text: str, width: int = 200) -> str:
    """Formats untrusted text as one line of inline code."""
    text = fit(text, width) or " "
    ticks = _ticks(text, least=1)
    space = " " if text.strip(" ") and (text[0] in "` " or text[-1] in "` ") else ""
    return f"{ticks}{space}{text}{space}{ticks}"


def prose(text: str, width: int = 600) -> str:
    """Escapes a sentence that may quote untrusted text, as one line. Text in backticks stays code."""

    def escaped(word: re.Match[str]) -> str:
        if word[1]:
            return code(word[1], width) + word[2]
        return code(word[0], width) if _AUTOLINKED.search(word[0]) else _MARKUP.sub(r"\\\g<0>", word[0])

    line = _WORDS.sub(escaped, fit(text, width).strip())
    return re.sub(r"^(\d+(?=[.)](?: |$))|(?=[-+=]))", r"\1\\", line)  # Otherwise it would start a list.


def fenced(text: str, language: str = "text") -> str:
    """Formats untrusted lines as a code block."""
    body = "\n".join(map(safe, text.split("\n")))
    ticks = _ticks(body, least=3)
    return f"{ticks}{language}\n{body}\n{ticks}"


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Cells must come from `code` or `prose`. Pipes are escaped, because they end a cell even inside code."""
    lines = [headers, ["---"] * len(headers), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in lines)


def collapsible(summary: str, body: str) -> str:
    """Returns a block that opens on a click. `summary` is HTML, so it must not contain trace content."""
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def fitted(blocks: Iterable[str], rest: str = "", limit: int = COMMENT_LIMIT) -> str:
    """Joins the whole blocks that fit in a comment, in order. `rest` says where the others can be seen."""
    notice = "_{} left out, to fit a comment._ "
    room = limit - _size(notice + rest) - 32
    kept, dropped = [], 0
    for block in blocks:
        if _size(block) + 2 > room:
            dropped += 1
        else:
            kept.append(block)
            room -= _size(block) + 2
    if dropped:
        kept.append((notice.format(counted(dropped, "section")) + rest).strip())
    return "\n\n".join(kept) + "\n"


def _size(text: str) -> int:
    return len(text.encode(errors="backslashreplace"))


def comparison_markdown(comparison: Comparison) -> str:
    whole = code(f"otelreplay diff {comparison.id or 'last'} --format html")
    return fitted(_blocks(Outline(comparison)), f"{whole} shows the full report.")


def _blocks(outline: Outline) -> Iterator[str]:
    comparison, notes = outline.comparison, outline.notes()
    names = f"{code(comparison.baseline, 80)} → {code(comparison.candidate, 80)}"
    yield f"## {MARKS[comparison.verdict]} {comparison.verdict.upper()}: {names}"
    yield f"{outline.summary}, at level `{comparison.level}`."
    yield from (_note(note) for note in notes if note.is_alarm)
    listed = listed_causes(comparison)
    for place in listed[:_MOST_CAUSES]:
        yield "\n\n".join(_story(outline.story(place), comparison))
    if len(listed) > _MOST_CAUSES:
        yield f"And {counted(len(listed) - _MOST_CAUSES, 'more cause')}."
    if varied := variations_line(comparison):
        yield f"**Varied:** {prose(varied)}."
        if not listed and comparison.causes[0].fails:
            yield collapsible("An example", "\n\n".join(_story(outline.story(0), comparison)))
    if what_to_do := advice(comparison):
        yield f"**Next:** {prose(what_to_do)}"
    if others := [f"- {_note(note)}".replace("\n", "\n  ") for note in notes if not note.is_alarm]:
        yield "---\n\n" + "\n".join(others)
    if len(comparison.cases) > 1 and (cases := outline.notable_cases()):
        rows = [
            (f"{MARKS[case.verdict]} {case.verdict}", code(case.case_name, 80), prose(outline.why(case), 200))
            for case in cases[:_MOST_CASES]
        ]
        first = f", the first {_MOST_CASES}" if len(cases) > _MOST_CASES else ""
        yield collapsible(
            f"Cases that did not match: {len(cases):,}{first}", table(("Verdict", "Case", "Why"), rows)
        )


def _note(note: Note) -> str:
    first, *others = note.lines
    text = f"**{note.label}:** {code(first) if note.label == 'Details' else prose(first)}"
    return text + ("\n" + fenced("\n".join(fit(line, 300) for line in others)) if others else "")


def _story(story: Story, comparison: Comparison) -> Iterator[str]:
    cause, root = story.cause, story.example
    subject = f"{cause.kind} {code(cause.name, 80)} " if story.subject else ""
    number = f" {story.number}" if len(comparison.causes) > 1 else ""
    yield f"### {label_of(cause)}{number}: {subject}{prose(story.what)}"
    facts = [] if cause.fails else [f"It passes at level `{comparison.level}`."]
    if len(comparison.cases) > 1:
        example = root.case_name if root else cause.shift and cause.shift.case_name
        such = f"{', such as' if cause.cases > 1 else ':'} {code(example, 80)}" if example else ""
        facts.append(f"In {counted(cause.cases, 'case')}{such}.")
    if cause.proof:
        facts.append(f"**{cause.proof.capitalize()}:** {prose(cause.proof_reason or 'by a rerun')}")
    if facts:
        yield " ".join(facts)
    if story.shift:
        yield prose(story.shift.replace("->", "→"))
    if root and root.fields:
        yield fenced("\n".join(_fields(root)))
    if story.cascade:
        yield from _cascade(story.cascade)


def _fields(root: Divergence) -> Iterator[str]:
    fields = own_fields(root)
    for field in fields[:_MOST_FIELDS]:
        yield from (line.plain for line in field_lines(field, root, _WIDTH, most=4))
    if len(fields) > _MOST_FIELDS:
        yield f"and {counted(len(fields) - _MOST_FIELDS, 'more field')}"


def _cascade(cascade: list[Divergence]) -> Iterator[str]:
    rows = [
        (
            f"↳ {step.kind} {code(step.name, 40)}",
            (step.link or "also a cause") + (f" ({step.proof})" if step.proof and step.link else ""),
            code(gist(step, _WIDTH - 20).plain),
        )
        for step in cascade
    ]
    if len(rows) > _MOST_CASCADE:  # The last step is kept, because it is usually the answer.
        rows[_MOST_CASCADE - 2 : -1] = [(f"… {counted(len(rows) - _MOST_CASCADE + 1, 'more step')}", "", "")]
    yield table(("It led to", "Link", "Change"), rows)
