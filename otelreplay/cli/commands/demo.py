"""`otelreplay demo` records a working and a broken agent, and compares them."""

import os
import shutil
import sys
from argparse import Namespace

from otelreplay.cli.arguments import Parser
from otelreplay.cli.output import emit, say
from otelreplay.model.errors import OtelreplayError

_GOOD, _BROKEN = "demo-good", "demo-broken"
# These environment variables could send the demo's calls or traces to another host.
_UNSET_PREFIXES = (
    "OPENAI_",
    "LANGCHAIN_",
    "LANGSMITH_",
    "OTEL_",
    "HTTP_PROXY",
    "ALL_PROXY",
    "TRACEPARENT",
    "BAGGAGE",
)


def add(root: Parser) -> None:
    root.command("demo", _run, "record a good and a broken agent, and compare them; needs no key", formats=())


def _run(arguments: Namespace) -> int:
    import shlex
    from importlib.util import find_spec

    from otelreplay.cli.rendering.comparisons import report_comparison
    from otelreplay.demo.model import serving
    from otelreplay.reports.terminal import line
    from otelreplay.runner.comparing import compare_sources
    from otelreplay.runner.recording import describe_status, record_command
    from otelreplay.settings import Settings, load_settings
    from otelreplay.store.opening import open_store

    if missing := [
        name for name in ("langgraph", "langchain", "langchain_openai") if find_spec(name) is None
    ]:
        raise OtelreplayError(
            f"the demo needs {missing[0]}", fix="install the extra, as in: pip install '.[demo]'"
        )
    # Only the store is taken from the project's settings. Its masks and level must not affect the demo.
    settings = Settings(store=load_settings(store=arguments.store).store)
    store_root = open_store(settings.store)
    with serving() as url:
        variables: dict[str, str | None] = {
            name: None for name in os.environ if name.upper().startswith(_UNSET_PREFIXES)
        }
        variables |= {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "unused", "NO_PROXY": "*", "no_proxy": "*"}
        variables["OTELREPLAY_INSTRUMENTATION"] = "traceloop"
        for name, what, flags in (
            (_GOOD, "a LangGraph support agent", []),
            (_BROKEN, "the same agent with one tool changed", ["--broken"]),
        ):
            say(f"Recording {what}, as run '{name}':")
            command = [sys.executable, "-m", "otelreplay.demo.agent", *flags]
            (status,) = record_command(
                store_root.run(name), command, variables=variables, stdout=sys.stderr.fileno()
            )
            if status:
                raise OtelreplayError(
                    f"the demo's agent {describe_status(status)}", fix="reinstall the `demo` extra"
                )
    say("")
    comparison = compare_sources(_GOOD, _BROKEN, settings)
    report_comparison(comparison, "table")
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
    """Returns the command that starts this otelreplay, whose virtual environment may not be active."""
    import shlex

    script = os.path.join(os.path.dirname(sys.executable), "otelreplay")
    found = shutil.which("otelreplay")
    if not os.path.exists(script) or (found and os.path.samefile(found, script)):
        return "otelreplay"
    return shlex.quote(min(script, os.path.relpath(script), key=len))
