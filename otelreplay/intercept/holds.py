"""Keeps track of the ways in which this process can stop a tool from running."""

patched: set[str] = set()  # the modules in which an adapter intercepts tools
failed: set[str] = set()  # the modules that lack the function that an adapter needs


def note_patched(module: str) -> None:
    patched.add(module)


def note_failed(module: str) -> None:
    failed.add(module)
