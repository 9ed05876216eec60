"""Confines the UI's writes to the folders `cases/` and `baselines/`, and words their failures."""

import os
from pathlib import Path

from otelreplay.baselines.folders import baselines_folder
from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.server.ui.site import PageError


def cases_folder() -> Path:
    return baselines_folder().with_name("cases")


def explained(error: OtelreplayError | OSError) -> tuple[int, str]:
    """Returns an HTTP status and a message, for a page that shows the error beside its form."""
    if isinstance(error, OSError):
        return 500, f"{error.filename}: {first_line(error)}" if error.filename else first_line(error)
    return error.status if isinstance(error, PageError) else 400, str(error)


def inside(folder: Path, name: str) -> Path:
    """Returns `folder / name`. It refuses `..`, and any symbolic link on the path, even the folder itself."""
    parts = name.split("/")
    if not name.isprintable() or any(not part or part[0] == "." or {*part} & {*"\\:"} for part in parts):
        raise PageError(
            400,
            f"{name[:80]!r} is not a valid name inside {folder.name}/; use letters, digits and dashes",
        )
    if max(len(part.encode()) for part in parts) > 255:
        raise PageError(400, f"{name[:40]!r}... is too long for a file's name; shorten it")
    path = folder.joinpath(*parts)
    if Path(os.path.realpath(path)) != Path(os.path.realpath(folder.parent), folder.name, *parts):
        raise PageError(403, f"{path} is behind a symbolic link, which the UI does not follow; use an editor")
    return path
