"""An MCP server's cursor is opaque."""

import sys

import pytest

from otelreplay.content.redaction.redactor import Redactor
from otelreplay.lint.mcp_listing import server_tools
from tests.support.commands import program

SERVER = """
    import json, sys
    pages = json.loads(sys.argv[1])
    for asked in map(json.loads, sys.stdin):
        if "id" in asked:
            name, more = pages[asked["params"].get("cursor", "start")]
            result = {"tools": [{"name": name, "inputSchema": {"type": "object"}}]} | more
            print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""


@pytest.mark.parametrize(
    ("pages", "names"),
    [
        ('{"start": ["a", {"nextCursor": ""}], "": ["b", {"nextCursor": null}]}', ["a", "b"]),
        ('{"start": ["a", {"nextCursor": ""}], "": ["a", {"nextCursor": ""}]}', ["a"]),
        (
            '{"start": ["a", {"nextCursor": "x"}], "x": ["b", {"nextCursor": ""}],'
            ' "": ["a", {"nextCursor": "x"}]}',
            ["a", "b"],
        ),
    ],
    ids=["an empty cursor leads on", "it leads back", "it leads back from the last page"],
)
def test_an_empty_cursor_is_followed(pages, names):
    listed = server_tools([sys.executable, "-S", program(SERVER), pages], 30, Redactor())
    assert [tool.name for tool in listed.tools] == names
