"""Keeps track of the adapters and decorators by which this process can stop a tool from running.

Each is stored with the number of model calls made until then. One that came after the latest model call,
as by a late import, cannot be expected to exist when a replay hands over that call's answer.
"""

decorated: dict[str, int] = {}  # the names of the tools that have `otelreplay.tool`
patched: dict[str, int] = {}  # the packages in which an adapter intercepts tools
failed: set[str] = set()  # the modules that lack a function that an adapter needs
_model_calls = 0


def note_model_call() -> None:
    global _model_calls
    _model_calls += 1


def note_decorated(name: str) -> None:
    decorated[name] = _model_calls


def note_patched(module: str) -> None:
    patched[module.partition(".")[0]] = _model_calls


def note_failed(module: str) -> None:
    failed.add(module)


def came_early(since: int | None) -> bool:
    return since is not None and since < _model_calls


def broken_packages() -> set[str]:
    return {module.partition(".")[0] for module in failed}


def working_packages() -> set[str]:
    return patched.keys() - broken_packages()


def package_of(kind: type) -> str | None:
    """Returns the patched package that a class, or one of its bases, comes from."""
    packages = (str(vars(base).get("__module__")).partition(".")[0] for base in kind.__mro__)
    return next((package for package in packages if package in patched), None)
