"""`demo`."""

import os
import shlex
import shutil
import sys
from argparse import Namespace
from importlib.util import find_spec

from otelreplay.cli.comparing import report
from otelreplay.cli.output import emit, say
from otelreplay.demo.model import serving
from otelreplay.model.errors import OtelreplayError
from otelreplay.reports.terminal import line
from otelreplay.runner.comparing import compare_sources
from otelreplay.runner.recording import describe_status, record_command
from otelreplay.settings import Settings, load_settings
from otelreplay.store.opening import open_store

_GOOD, _BROKEN = "demo-good", "demo-broken"
_OUTWARD = (
    "OPENAI_",
    "LANGCHAIN_",
    "LANGSMITH_",
    "OTEL_",
    "HTTP_PROXY",
    "ALL_PROXY",
    "TRACEPARENT",
    "BAGGAGE",
)


def demo(arguments: Namespace) -> int:
    if missing := [
        name for name in ("langgraph", "langchain", "langchain_openai") if find_spec(name) is None
    ]:
        raise OtelreplayError(f"the demo needs {missing[0]}; install the extra, as in: pip install '.[demo]'")
    settings = Settings(
        store=load_settings(store=arguments.store).store
    )  # a project's masks or level do not apply
    store_root = open_store(settings.store)
    with serving() as url:
        # Nothing in the user's environment may send the demo's calls or traces elsewhere.
        variables: dict[str, str | None] = {
            name: None for name in os.environ if name.upper().startswith(_OUTWARD)
        }
        variables |= {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "unused", "NO_PROXY": "*", "no_proxy": "*"}
        variables["OTELREPLAY_INSTRUMENTATION"] = "traceloop"
        for name, what, flags in (
            (_GOOD, "a LangGraph support agent", []),
            (_BROKEN, "it again, with one tool changed", ["--broken"]),
        ):
            say(f"Recording {what}, as run '{name}':")
            command = [sys.executable, "-m", "otelreplay.demo.agent", *flags]
            (status,) = record_command(
                store_root.run(name), command, variables=variables, stdout=sys.stderr.fileno()
            )
            if status:
                raise OtelreplayError(
                    f"the demo's agent {describe_status(status)}; install the extra `demo` afresh"
                )
    say("")
    comparison = compare_sources(_GOOD, _BROKEN, settings)
    report(comparison, "table")
    store = f" --store {shlex.quote(arguments.store)}" if arguments.store else ""
    query = '"SELECT run, sum(cost_usd) FROM steps GROUP BY run"'
    steps = [
        f"show {_BROKEN}",
        f"diff {comparison.id}",
        f"compare {_GOOD} {_BROKEN} --level actions",
        f"sql {query}",
    ]
    steps += [f"export {comparison.id} --output comparison.jsonl"]
    lines = [line(), line(("Try next:", "bold")), *(line(f"  {_program()} {step}{store}") for step in steps)]
    lines += [
        line(("Then your own agent:", "bold")),
        line(f"  {_program()} record --run main -- python app.py"),
    ]
    emit("table", None, lambda _: lines)
    return 0


def _program() -> str:
    """How to call this otelreplay, which may be in a virtual environment that is not active."""
    script = os.path.join(os.path.dirname(sys.executable), "otelreplay")
    found = shutil.which("otelreplay")
    if not os.path.exists(script) or (found and os.path.samefile(found, script)):
        return "otelreplay"
    return shlex.quote(min(script, os.path.relpath(script), key=len))
