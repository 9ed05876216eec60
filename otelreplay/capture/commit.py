"""Finds the commit that is checked out, without running git."""

import re
from contextlib import suppress
from pathlib import Path


def current_commit() -> str | None:
    with suppress(OSError, ValueError):
        here = Path.cwd()
        for folder in (here, *here.parents):
            if (git := folder / ".git").exists():
                found = re.match("[0-9a-f]{40,64}", _head(git))
                return found[0] if found else None
    return None


def _head(git: Path) -> str:
    if git.is_file():  # a worktree or a submodule
        git = git.parent / git.read_text("utf-8").removeprefix("gitdir:").strip()
    head = (git / "HEAD").read_text("utf-8").strip()
    if not head.startswith("ref: "):
        return head
    if (git / "commondir").exists():
        git /= (git / "commondir").read_text("utf-8").strip()
    if (loose := git / head[5:]).exists():
        return loose.read_text("utf-8")
    return next(
        (line for line in (git / "packed-refs").read_text("utf-8").splitlines() if line.endswith(head[4:])),
        "",
    )
