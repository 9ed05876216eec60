"""What a replay answers from, and what it lets go live. Each process of the replay reads it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

import msgspec
from msgspec import Struct

from otelreplay.model.call import Answer, Call
from otelreplay.model.errors import OtelreplayError, did_you_mean
from otelreplay.model.globs import matches
from otelreplay.model.rewrite import Rewrite
from otelreplay.model.step import Step
from otelreplay.settings import Settings

Mode = Literal["locked", "selective", "full"]


class Recorded(Struct, kw_only=True, eq=False):
    """A recorded call in its trial. One that only a trace knows of has its `step`, and no answer yet."""

    call: Call
    case: str = ""
    named: bool = False
    trial: str = ""
    clocks: list[tuple[int, int]] = []  # what was "now" for it; the trial's own comes first
    utc_offsets: list[int] = []  # the time zones that it was recorded in
    may_hide_data: bool = False  # the first release redacted it, and took some ordinary data for secrets
    given: list[str] = []  # the ids in the case's input, which are data
    beneath: list[str] = []  # the tools in whose bodies it was made
    lanes: dict[str, str] = {}  # batch -> the member that it lies in; two members have no order
    step: Step | None = None


class Policy(Struct, frozen=True):
    mode: Mode = "locked"
    live: tuple[str, ...] = ()
    strict_order: bool = False

    def is_live(self, kind: str, name: str) -> bool:
        if self.mode == "full" or ("tools" if kind == "tool" else "model") in self.live:
            return True
        return kind == "tool" and any(matches(name, glob) for glob in self.tools)

    def may_go_live(self, kind: str, name: str) -> bool:
        return self.is_live(kind, name) or (self.mode == "selective" and kind != "tool")

    def reaches(self, recorded: Recorded) -> bool:
        """False beneath a tool whose body does not run."""
        return all(self.is_live("tool", name) for name in recorded.beneath)

    @property
    def tools(self) -> list[str]:
        return [what.removeprefix("tool:") for what in self.live if what.startswith("tool:")]


def checked_policy(mode: str, live: str | Sequence[str], strict_order: bool) -> Policy:
    if mode not in (modes := get_args(Mode)):
        raise OtelreplayError(f"no mode {mode!r}; use one of {', '.join(modes)}")
    parts = (live,) if isinstance(live, str) else tuple(live)
    for part in parts:
        if part not in ("model", "tools") and not (str(part).startswith("tool:") and part != "tool:"):
            hint = did_you_mean(str(part), ("model", "tools")) or "; use model, tools or tool:NAME"
            raise OtelreplayError(f"{part!r} is nothing that can go live{hint}")
    return Policy(mode, parts, strict_order)  # type: ignore[arg-type]


class Edit(Struct, kw_only=True):
    """A change of a request that is to be overlooked, so that the baseline answers the changed request."""

    cause: int
    examples: list[tuple[Recorded, Recorded, list[str]]]  # baseline, candidate, the facets that it changed
    targets: list[str]  # the baseline's calls that may answer
    last_resort: bool = False  # its cause is not being undone


class Overrides(Struct, kw_only=True):
    """How a rerun or a fork leaves its recording. Calls are known by their ids."""

    edits: list[Edit] = []
    live: list[str] = []  # these run again, although they are recorded
    at: str | None = None  # the fork point; before it, nothing else goes live
    said: Step | None = None  # the model's answer at the fork point
    returned: Answer | None = None  # or the tool's
    rewrites: list[Rewrite] = []  # of the model requests that go live; the last one wins


class Plan(Struct):
    policy: Policy
    settings: Settings
    recordings: list[Recorded]  # in the order in which they started
    overrides: Overrides | None = None


def save_plan(plan: Plan, folder: str) -> None:
    (Path(folder) / "plan.json").write_bytes(msgspec.json.encode(plan))


def load_plan(folder: str) -> Plan:
    return msgspec.json.decode((Path(folder) / "plan.json").read_bytes(), type=Plan)


class Used:
    """Which recordings are taken. An empty file for each tells the replay's other processes."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._known: set[str] = set()

    def __contains__(self, recorded: Recorded) -> bool:
        return recorded.call.id in self._known

    def anywhere(self, recorded: Recorded) -> bool:
        return recorded in self or os.path.exists(self._path(recorded))

    def take(self, recorded: Recorded) -> bool:
        """False if another process was first."""
        self._known.add(recorded.call.id)
        try:
            os.close(os.open(self._path(recorded), os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        except FileExistsError:
            return False
        except OSError:
            pass  # it is then known to this process alone, and the comparison still sees a repeat
        return True

    def _path(self, recorded: Recorded) -> str:
        return os.path.join(self._folder, recorded.call.id.encode().hex()[:200])
