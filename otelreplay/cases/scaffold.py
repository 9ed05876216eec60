"""Writes the starter files of `otelreplay init`. It never overwrites a file."""

import os
import tomllib
from pathlib import Path

from otelreplay.settings import load_settings, project_file

_SETTINGS = """\
[tool.otelreplay]
level = "exact"  # which divergences fail: exact, meaning, actions or effects
redact = []  # regular expressions for secrets of your own
mask_paths = []  # fields that change on every run
"""
_CASE = """\
otelreplay: 1
name: refund a broken order
agent: example_agent:answer  # module:function, which is called with the input
input: Order A-1042 arrived broken.

# The tools do not run: these answers stand in for them. `otelreplay test --live` runs them.
tools:
  - tool: lookup_order
    args: {order_id: A-1042}
    returns: {total: 84}
  - tool: issue_refund
    args: {order_id: A-1042, amount: 84}
    returns: {refunded: 84}

checks:
  - contains: refunded
  - called_before: {first: lookup_order, then: issue_refund}
  - arg_lte: {tool: issue_refund, arg: amount, value: 100}
  - no_fabricated_numbers
"""
_AGENT = '''\
"""A stand-in for your agent. It needs no model and no key."""

import otelreplay


@otelreplay.tool
def lookup_order(order_id: str) -> dict:
    return {"total": 84}


@otelreplay.tool
def issue_refund(order_id: str, amount: int) -> dict:
    return {"refunded": amount}


def answer(ticket: str) -> str:
    order_id = ticket.split()[1]
    refund = issue_refund(order_id, lookup_order(order_id)["total"])
    return f"We have refunded ${refund['refunded']} for order {order_id}."
'''


def scaffold() -> dict[str, str]:
    """Returns each file's path with what happened to it: `created`, `changed` or `kept`."""
    load_settings()  # a broken pyproject.toml is refused before anything is written
    Path("cases").mkdir(exist_ok=True)
    project = project_file()
    files = {os.path.relpath(project): _add_settings(project)} if project else {}
    fresh = {} if project else {"pyproject.toml": _SETTINGS}
    for name, text in (fresh | {"cases/example.yaml": _CASE, "cases/example_agent.py": _AGENT}).items():
        try:
            with open(name, "x", encoding="utf-8") as file:
                file.write(text)
            files[name] = "created"
        except FileExistsError:
            files[name] = "kept"
    return files


def _add_settings(project: Path) -> str:
    """Appends the settings, unless the file is above the working folder or its `tool` is an inline table."""
    old = project.read_bytes().decode("utf-8-sig")
    added = _SETTINGS
    if old:
        added = ("\n" if old.endswith("\n") else "\n\n") + added
    added = added.replace("\n", "\r\n") if "\r\n" in old else added
    if project.parent != Path.cwd() or "otelreplay" in tomllib.loads(old).get("tool", {}):
        return "kept"
    try:
        tomllib.loads(old + added)
    except tomllib.TOMLDecodeError:
        return "kept"
    with project.open("ab") as file:
        file.write(added.encode())
    return "changed"
