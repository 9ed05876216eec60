"""An exact call: the request that `record` saw, with its answer.

Runs and cassettes store these, so a new field needs a default.
"""

from typing import Any, Literal

from msgspec import Struct

CallKind = Literal["llm", "embedding", "tool"]


class Answer(Struct, kw_only=True, omit_defaults=True):
    """An HTTP response without its headers, a Python value, a stream of values, or an error.

    Values and errors are in the form of `content.typed`.
    """

    status: int | None = None
    body: Any = None  # parsed JSON, or text
    events: list[dict[str, Any]] | None = None  # server-sent: `data`, and `event` if it has a name
    value: Any = None
    chunks: list[Any] | None = None
    error: dict[str, Any] | None = None  # with a status or chunks, it broke the stream off
    left: bool = False  # the agent stopped reading before the end


class Call(Struct, kw_only=True, omit_defaults=True):
    kind: CallKind
    name: str  # a tool's name; for a model its API, such as `openai.chat`
    request: Any  # a tool's arguments; for a model the request's body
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
