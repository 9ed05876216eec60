"""An exact call: the request that `record` saw, with its answer.

Runs and cassettes store these, so a new field needs a default.
"""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

CallKind = Literal["llm", "embedding", "tool"]


class Answer(Struct, kw_only=True, omit_defaults=True):
    """An HTTP response without its headers, a Python value, a stream of values, or an error.

    Values and errors are in the form of `content.typed`.
    """

    status: int | None = None
    body: Any = None  # parsed JSON, or text
    events: list[dict[str, Any]] | None = None  # server-sent events: `data`, and `event` if it has a name
    value: Any = None
    chunks: list[Any] | None = None
    error: dict[str, Any] | None = None  # beside a status or chunks, this error interrupted the stream
    left: bool = False  # the agent stopped reading before the end


Spelling = Callable[[str, str], str]  # words a replay option, given its name and its value


def as_flag(name: str, value: str) -> str:
    """Spells a replay option as `otelreplay replay` takes it."""
    return f"--{name.replace('_', '-')} {value}".rstrip()


def live_option(kind: str, name: str) -> tuple[str, str]:
    """Returns the replay option that lets a call of this kind and name go live."""
    return "live", f"tool:{name}" if kind == "tool" else "model"


class Miss(Struct, frozen=True, omit_defaults=True):
    """Why a replay refuses a call. The command line, Python and pytest each word it from these fields."""

    problem: str
    details: tuple[str, ...] = ()  # lines about the nearest recorded call
    fix: str = ""  # the advice, which ends where `option` is named
    option: tuple[str, str] | None = None  # the name and value of the replay option that would help
    may_be_intended: bool = False  # recording the case again would fix it too

    def lines(self, spell: Spelling = as_flag) -> list[str]:
        advice = f"{self.fix} {spell(*self.option)}" if self.option else self.fix
        if self.may_be_intended:
            advice = f"if the change is intended, record this case again, or {advice}"
        return [self.problem, *self.details, *([advice] if advice else [])]

    def text(self, spell: Spelling = as_flag) -> str:
        return "\n  ".join(self.lines(spell))


class Call(Struct, kw_only=True, omit_defaults=True):
    kind: CallKind
    name: str  # a tool's name, or a model's API, such as `openai.chat`
    request: Any  # a tool's arguments, or the body of a model request
    answer: Answer | None = None
    id: str = ""
    parent: str | None = None  # the tool call in whose body it was made
    handles: list[str] = []  # ids that a framework gave the tool, and that its value may quote
    spans: list[str] = []  # the keys of the spans that report it
    start_ns: int = 0
    end_ns: int = 0
    origin: str = "live"
    source: str | None = None  # the recorded call that a replay matched it with
    clock: tuple[int, int] | None = None  # when the answer was recorded, if it was replayed
    miss: str | None = None  # why a replay refused it
    miss_fields: Miss | None = None  # the same as fields; the first release stored only the text
    is_new_kind: bool = False  # the first release did not intercept calls of this kind
    # This is set if the call ran as it did in the first release, since that made its recording. It holds the
    # keys of the spans that report it, and `spans` is then empty, so that the call changes no step.
    bypassed: list[str] | None = None
    hold: str | None = None  # what intercepted a tool, if a replay can check for it; see `playback.tool_runs`
    held: list[str] = []  # the tools of a model call that a framework's adapter or the user had declared

    def set_miss(self, miss: Miss) -> None:
        self.miss, self.miss_fields = miss.text(), miss

    def get_miss(self) -> Miss | None:
        return None if self.miss is None else self.miss_fields or Miss(self.miss)
