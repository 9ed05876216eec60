"""The command line. It parses the arguments, runs one command, and turns an error into an exit code."""

import sys
from collections.abc import Sequence

from otelreplay.cli.output import discard_stdout
from otelreplay.cli.parser import build_parser
from otelreplay.model.errors import OtelreplayError, first_line


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit code: 0 pass, 1 fail, 2 usage error or unreadable input, 3 inconclusive."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        arguments = build_parser().parse(list(sys.argv[1:] if argv is None else argv))
        status: int = arguments.handler(arguments)
        return status
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        discard_stdout()
        return 141
    except OtelreplayError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename or 'a file'}: {first_line(error)}; check the path and its permissions"
    except Exception:
        # An uncaught exception would exit with 1, which CI would take for a failed comparison.
        import traceback

        print(_without_secrets(traceback.format_exc()), end="", file=sys.stderr)
        message = "this is a bug in otelreplay; please report it with the traceback above"
    message = _without_secrets(message)
    print(
        "otelreplay: " + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in message), file=sys.stderr
    )
    return 2


def _without_secrets(message: str) -> str:
    """An error may quote its input, and CI keeps what is printed."""
    from otelreplay.content.redaction.redactor import Redactor
    from otelreplay.settings import load_settings

    try:
        patterns = load_settings().redact
    except (OtelreplayError, OSError):  # The settings may be what the message is about.
        patterns = []
    return Redactor(patterns).text(message)
