"""Each lint rule with a tool that breaks it and one that does not, unreadable schemas, and the score."""

import json
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otelreplay.lint.scoring import POINTS, lint
from otelreplay.lint.tool_lists import add_tools
from otelreplay.model.lint import ToolList
from tests.support.tools import definition, field, record


def scored(*entries):
    listed = ToolList("tools")
    add_tools(listed, list(entries))
    return lint([listed]).lists[0]


def findings(*entries):
    return [finding for tool in scored(*entries).tools for finding in tool.findings]


def taking(**properties):
    return definition(schema=record(**properties))


def defining(top, **definitions):
    return definition(schema=record(top=top) | {"$defs": definitions})


def ref(name):
    return {"$ref": f"#/$defs/{name}", "description": "A part."}


def unrequired(**properties):
    return definition(schema={"type": "object", "properties": properties})


SEARCH = definition("search_docs", "Search the documentation for a query.")
BOILERPLATE = " It needs a token with the right scope, is rate limited, pages its results and caches them."
TRIPS = {
    "TS000": [
        taking(a=ref("nowhere")),
        defining(ref("a"), a=ref("a")),
        defining(ref("a"), a={"allOf": [ref("b")]}, b=ref("a")),
        definition(schema={"$ref": "#"}),
        taking(a=field("str")),
        definition(schema={"type": "object", "properties": ["city"]}),
        definition(schema={"city": field()}),
        definition(schema={"type": "string"}),
        definition(schema="city"),
    ],
    "TS001": [definition(description=text) for text in (None, "", "  ", "Gets weather", 7)],
    "TS002": [
        taking(a={"type": "string", "title": "A"}),
        taking(a=field(description=" ")),
        taking(a=field("array", items=record(b={"type": "string"}))),
        defining(ref("a"), a=record(b=True)),
    ],
    "TS003": [
        taking(a=record(b=record(c=record(d=field())))),
        defining(ref("a"), a=record(b=ref("b")), b=record(c=ref("c")), c=record(d=field())),
        defining(ref("tree"), tree=record(children=field("array", items=ref("tree")))),
        defining(ref("list"), list=field("array", items=ref("list"))),
        # The shallow use of a definition must not hide the deep one.
        defining(record(near=ref("a"), far=record(b=ref("a"))), a=record(c=field())),
    ],
    "TS004": [taking(**{f"p{n}": field() for n in range(9)})],
    "TS005": [
        taking(**{name: field(["boolean", "null"])}) for name in ("flag", "useFlag2", "x", "is_enabled")
    ],
    "TS006": [
        taking(status=field()),
        taking(unit=field(description="Temperature unit (celsius or fahrenheit)")),
        taking(size=field(description="Shirt size: small, medium, or large.")),
        taking(view=field(description="Must be one of 'day', 'week'. Defaults to 'day'.")),
        taking(method=field(description="Options are:\n- 'add' - adds one\n- 'drop' - drops one")),
        taking(output_format=field(description="Output format: json or csv")),
    ],
    "TS007": [unrequired(city=field())],
    "TS008": [
        [SEARCH, definition("find_documents", "Find documents that match a query.")],
        [SEARCH, SEARCH | {"name": "search_docs_v2"}],
        [SEARCH, SEARCH | {"name": "ask_wiki"}],
        [SEARCH, definition("search_docs")],
        [SEARCH, definition("search_all_docs", SEARCH["description"] + BOILERPLATE)],
    ],
    "TS009": [definition(description="It gives the weather. " * 100)],
    "TS010": [
        *map(
            definition, ("delete_user", "dropTable", "exec_sql", "transfer_funds", "db.purge", "run_command")
        ),
        definition("transfer_to_account"),
        definition("tidy_up", annotations={"destructiveHint": True}),
        definition("delete_user", "Deletes a user and returns a confirmation."),
        definition("delete_user", "Deletes a user, and never asks the user to confirm."),
    ],
}
SPARES = {
    "TS000": [
        defining(ref("a~1b"), **{"a/b": field()}),
        defining({"$ref": "#here"}, a=field() | {"$anchor": "here"}),
        taking(a=field("STRING", default={"$ref": "data"}), **{"$ref": field(), "type": field("integer")}),
    ],
    "TS001": [definition(), definition(description="查询城市明天的天气")],
    "TS002": [
        defining({"$ref": "#/$defs/a"}, a=field()),
        taking(a={"anyOf": [field(), {"type": "null"}]}),
        taking(a={"type": "array", "items": field()}),
    ],
    "TS003": [taking(a=field("array", items=record(b=record(c=field("array", items=field())))))],
    "TS004": [taking(**{f"p{n}": record(a=field()) for n in range(8)})],
    "TS005": [taking(include_archived=field("boolean"), recursive=field("boolean"), flag=field())],
    "TS006": [
        taking(status=field(enum=["open", "shut"])),
        defining(ref("a") | {"description": "One of 'x', 'y'."}, a=field(enum=["x", "y"])),
        taking(owner=field(description="Repository owner (username or organization)")),
        taking(ref=field(description="A reference: branch, tag, or SHA")),
        taking(city=field(description="A city, e.g. one of 'Oslo', 'Rome'")),
        taking(day=field(description="The day: DD/MM/YYYY")),
        taking(state=field(description="The state that it is posted to")),
    ],
    "TS007": [
        unrequired(),
        unrequired(page=field("integer"), a=field(default="x"), b=field(description="Optional owner.")),
    ],
    "TS008": [
        [definition(f"list_{what}", f"Lists {what}.{BOILERPLATE}") for what in ("orders", "users")],
        [definition(f"{verb}_repo", f"{verb} a repository on the site") for verb in ("star", "unstar")],
        [SEARCH, definition("find_docs", "Search the documentation for a query. Prefer search_docs.")],
    ],
    "TS009": [definition(description="It gives the weather. " * 60)],
    "TS010": [
        *map(definition, ("get_transfer", "list_dropdowns", "executive_summary")),
        definition("transfer_to_billing", "Handoff to the billing agent."),
        definition("execute_query", annotations={"readOnlyHint": True}),
        definition("delete_user", schema=record(dryRun=field("boolean"))),
        definition("delete_user", "Deletes a user after the user confirms."),
    ],
}


def examples(table):
    assert table.keys() == POINTS.keys()
    return [
        pytest.param(rule, tools if isinstance(tools, list) else [tools], id=f"{rule}-{at}")
        for rule, cases in table.items()
        for at, tools in enumerate(cases)
    ]


@pytest.mark.parametrize(("rule", "tools"), examples(TRIPS))
def test_a_rule_trips_alone_with_a_fix(rule, tools):
    found = findings(*tools)
    assert {finding.rule for finding in found} == {rule}
    assert all(finding.fix for finding in found)
    assert scored(*tools).score == 100 - POINTS[rule]


@pytest.mark.parametrize(("rule", "tools"), examples(SPARES))
def test_a_rule_spares_a_near_miss(rule, tools):
    assert findings(*tools) == []


def test_findings_name_the_parameter_and_spell_the_enum():
    size = field(description="One of: small (default), large or `extra large`.")
    bare, enum = findings(taking(items=field("array", items=record(size=size, sku={"type": "string"}))))
    assert bare.parameters == ["items[].sku"] and enum.parameters == ["items[].size"]
    assert '"enum": ["small", "large", "extra large"]' in enum.fix


def test_a_reference_is_never_fetched(workspace):
    (workspace / "part.json").write_text(json.dumps(field()))
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        for place in (f"http://127.0.0.1:{server.getsockname()[1]}/a", (workspace / "part.json").as_uri()):
            (finding,) = findings(taking(a=field() | {"$ref": place}))
            assert "never fetched" in finding.message
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.slow
def test_references_that_double_or_run_long_end():
    doubling = {f"d{n}": record(a=ref(f"d{n + 1}"), b=ref(f"d{n + 1}")) for n in range(80)}
    assert [f.rule for f in findings(defining(ref("d0"), **doubling, d80=field()))] == ["TS003", "TS009"]
    chain = {f"d{n}": ref(f"d{n + 1}") for n in range(1200)} | {"d1200": field()}
    wide = record(**{f"p{n}": ref("d0") for n in range(200)})
    assert "too large" in findings(defining(wide, **chain))[0].message


KEYWORDS = st.sampled_from(
    [
        *("type", "properties", "items", "$ref", "$defs", "$id", "$anchor", "$schema", "anyOf", "allOf"),
        *("required", "enum", "description", "additionalProperties", "prefixItems", "a"),
    ]
)
LEAVES = st.sampled_from([None, True, 1, "", "object", "boolean", "#", "#a", "#/$defs/a", "#/anyOf/9", "//["])
NESTED = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYWORDS, inner), max_leaves=20)


@pytest.mark.slow
@given(st.dictionaries(KEYWORDS, NESTED), NESTED)
def test_any_json_as_a_schema_gets_a_score(top, inner):
    assert 0 <= scored(definition(schema=top), definition("other", schema=top | record(a=inner))).score <= 100


def test_the_score_does_not_fall_with_more_tools_of_the_same_quality():
    def tools(count):
        good = [definition(f"get_{n}x", f"Gives the whole record {n}x.") for n in range(count)]
        return good + [definition(f"put_{n}x", None) for n in range(count)]

    assert scored(*tools(1)).score == scored(*tools(60)).score == 85
    assert scored(*tools(60)[:61]).score == 99  # one finding among many still shows
