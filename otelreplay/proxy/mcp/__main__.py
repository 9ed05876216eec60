"""Runs the wrapper: `python -m otelreplay.proxy.mcp NAME (-- COMMAND | --url URL)`."""

import sys
from argparse import ArgumentParser
from functools import partial

from otelreplay.model.errors import first_line
from otelreplay.proxy import address
from otelreplay.proxy.mcp.servers import HttpServer, StdioServer
from otelreplay.proxy.mcp.wrapper import Wrapper


def main(words: list[str]) -> int:
    own, command = (
        (words[: words.index("--")], words[words.index("--") + 1 :]) if "--" in words else (words, [])
    )
    parser = ArgumentParser(
        "python -m otelreplay.proxy.mcp", usage="%(prog)s NAME (-- COMMAND | --url URL [--header HEADER])"
    )
    parser.add_argument("name", metavar="NAME", help="the server's name in the recording")
    parser.add_argument("--url", help="the address of a Streamable HTTP server")
    parser.add_argument("--header", action="append", default=[], help="'Name: value'; repeatable")
    arguments = parser.parse_args(own)
    if bool(command) == bool(arguments.url):
        parser.error("give either the server's command after `--`, or --url")
    if arguments.url and not arguments.url.startswith(("http://", "https://")):
        parser.error("--url must begin with http:// or https://")
    if not all(":" in header for header in arguments.header):
        parser.error("write --header as 'Name: value'")
    headers = {name.strip(): value.strip() for name, _, value in (h.partition(":") for h in arguments.header)}
    start = partial(StdioServer, command) if command else partial(HttpServer, arguments.url, headers)
    try:
        Wrapper(arguments.name, address.find(), start).serve()
    except OSError as error:
        print(f"otelreplay: the wrapper of '{arguments.name}' stopped: {first_line(error)}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
