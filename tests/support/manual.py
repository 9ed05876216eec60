"""Reads the README and the pages under docs/."""

import re
import shlex
import textwrap

from tests.support.commands import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
_FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def page(name):
    return ROOT / name if name == "README.md" else ROOT / "docs" / name


def samples(path):
    """The language and the text of each code block, in order."""
    return [(language, textwrap.dedent(body)) for language, body in _FENCE.findall(path.read_text())]


def blocks(path, language):
    return [text for kind, text in samples(path) if kind == language]


def prose(path):
    return _FENCE.sub("", path.read_text())


def commands(path):
    """The arguments of each sample line that calls otelreplay, up to a pipe or a redirection."""
    found = []
    for block in blocks(path, "sh"):
        for line in block.replace("\\\n", " ").splitlines():
            if line.startswith("otelreplay "):
                words = shlex.split(line, comments=True)[1:]
                ends = [at for at, word in enumerate(words) if word in (">", "|", "&", "&&")]
                found.append(words[: min(ends, default=len(words))])
    return found


def anchors(path):
    titles = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
