"""The web UI over plain HTTP: what its pages show, and which requests it refuses."""

import re
from base64 import b64encode
from html import unescape
from pathlib import Path
from threading import Event, Thread
from urllib.parse import parse_qsl

import pytest

import otelreplay
from otelreplay.cli.commands.serve import _is_loopback
from otelreplay.model.span import LogRecord, Resource, Scope, Span
from otelreplay.server.ui import routes
from otelreplay.server.ui.pages import runs as runs_page
from otelreplay.server.ui.pages import trace_list as traces_page
from tests.support import shop
from tests.support.commands import ROOT, cli
from tests.support.receivers import numbered, receiver
from tests.support.traces import answers, asks, case, llm, save, spans, text, ticket, tool
from tests.support.ui import get, post, site  # noqa: F401

# ruff: noqa: F811


def titles(answer):
    return re.findall(r'<a href="/trace\?[^"]*">([^<]*)</a>', answer.text)


def preview_key(site, **fields):
    return re.search(r'name="key" value="(\w+)"', get(site, "/promote", **fields).text)[1]


def test_lists_are_paged_and_derive_no_run(site):
    cli("ingest", save("many.jsonl", [ticket(name=f"t{n}") for n in range(60)]), "--run", "..")
    cached = set(Path().glob(".otelreplay/runs/*/cache/*"))
    for path in cached:
        path.unlink()
    assert ">180" in get(site, "/").text
    pages = [titles(get(site, "/traces", run="..", page=page)) for page in (1, 2, 3, 99, "x")]
    assert pages[0] + pages[1] + pages[2] == [f"t{n}" for n in reversed(range(60))]
    assert (len(pages[0]), pages[3], pages[4]) == (25, pages[2], pages[0])
    assert not list(Path().glob(".otelreplay/runs/*/cache/*"))


def test_search_by_text_tool_user_and_session(site):
    site.send(
        spans(case(tool("refund", {"why": 'a "GRÖßE" 5%, 退款\n😀 a\\b'}), name="one", **{"user.id": "ann"}))
    )
    site.send([Span("a" * 32, "b" * 16, None, "GET /cart", 1, 2)])
    site.send([LogRecord("", 1, "a" * 32, "b" * 16, {}, Resource(), Scope(), "Only logged.")])
    site.send(spans(ticket(name="two", **{"user.id": "bob", "session.id": "s2"})))
    for search, found in (
        ({"text": '"größe" 5%'}, ["one"]),
        ({"text": "PARIS"}, ["two"]),
        ({"text": ".*"}, []),
        ({"text": '"eur":   120'}, ["two"]),
        ({"text": "退款 😀 a\\b"}, ["one"]),
        ({"text": "get /cart"}, ["GET /cart"]),
        ({"text": "only logged"}, ["GET /cart"]),
        ({"text": "é\0[" * 500}, []),
        ({"tool": "refun"}, []),
        ({"tool": "refund"}, ["one"]),
        ({"user": "bob"}, ["two"]),
        ({"session": "s2", "tool": "get_price", "text": "Looking"}, ["two"]),
        ({"user": "bob", "tool": "refund"}, []),
    ):
        answer = get(site, "/traces", **search)
        assert (answer.status, titles(answer)) == (200, found), search


@pytest.mark.parametrize("most", [20_000, 10])
def test_a_search_by_tool_continues_where_it_stopped(site, monkeypatch, most):
    monkeypatch.setattr(traces_page, "_MOST_FILTERED_SPANS", most)
    calls = [tool("pay") if n % 2 else tool("ask", {"about": "pay"}) for n in range(60)]
    cli("ingest", save("all.jsonl", [case(it, name=f"t{n}") for n, it in enumerate(calls)]), "--run", "a:b")
    pages, older = [], ["/traces?tool=pay"]
    while older:
        answer = get(site, "/traces", **dict(parse_qsl(unescape(older[0]).partition("?")[2])))
        pages.append(titles(answer))
        older = re.findall(r'rel="next" href="([^"]*)"', answer.text)
    assert [title for page in pages for title in page] == [f"t{n}" for n in range(59, 0, -2)]
    assert len(pages) == (2 if most > 10 else 12)


def test_a_damaged_run_is_named_and_hides_no_other(site, runs):
    next(Path().glob(".otelreplay/runs/run=pr*/spans/*")).write_bytes(b"x")
    for path in ("/", "/traces"):
        page = get(site, path).text
        assert "unreadable Parquet file" in page and "run=main" in page


def test_a_conversation_shows_each_message_once_unless_it_was_really_repeated(site):
    first = [text("user", "Price?")]
    second = [*first, asks(("c1", "price", {})), answers("c1", "12 euros")]
    third = [*second, text("assistant", "Twelve."), text("user", "Price?")]
    calls = llm(first, second[1]), tool("price", result="12 euros", call_id="c1"), llm(second, "Twelve.")
    site.send(trace := spans(case(*calls, llm(third, "Still so."))))
    page = get(site, "/trace", run="main", id=trace[0].trace_id, view="conversation").text
    assert [page.count(said) for said in ("Price?", "12 euros", "Twelve.", "Still so.")] == [2, 1, 1, 1]


def test_a_resent_trace_with_no_steps_has_a_waterfall(site):
    for _ in range(2):
        site.send([Span("a" * 32, "b" * 16, None, "GET /cart", 1, 2, {"http.route": "/cart"})])
    assert titles(get(site, "/traces")) == ["GET /cart"]
    page = get(site, "/trace", run="main", id="a" * 32).text
    assert (page.count('class="line"'), "http.route" in page) == (1, True)


def test_a_trial_of_several_traces_is_shown_whole(site):
    traces = [spans(tool(name, **{"otelreplay.trial": "t"})) for name in ("first_tool", "second_tool")]
    site.send(traces[0] + traces[1])
    page = get(site, "/trace", run="main", id=traces[1][0].trace_id).text
    assert "first_tool" in page and "second_tool" in page


def test_any_two_traces_compare_whatever_their_cases(site):
    old, new = spans(ticket(name="a")), spans(ticket(250, name="b"))
    site.send(old + new)
    names = [f"trace:{trace[0].trace_id}:main" for trace in (old, new)]
    page = get(site, "/compare", baseline=names[0], candidate=names[1]).text
    assert "<title>FAIL" in page and "<code>get_price</code>" in page
    assert "<title>PASS" in get(site, "/compare", baseline=names[0], candidate=names[0]).text


def test_history_survives_a_damaged_comparison(site, runs):
    made = cli("compare", "main", "pr/4 81", "--format", "json").json["id"]
    Path(".otelreplay/comparisons/0000.json").write_text("{")
    page = get(site, "/comparisons").text
    assert f"/comparisons/{made}" in page and "unreadable comparison" in page
    assert "get_price" in get(site, f"/comparisons/{made}").text


def test_a_wrong_address_gets_a_page_that_says_so(site, runs):
    for path, fields, status, said in (
        ("/traces", {"run": "mian"}, 404, "did you mean"),
        ("/trace", {"run": "main", "id": "nope"}, 404, "no trace"),
        ("/comparisons/nope", {}, 404, "no comparison"),
        ("/assets/shell.html", {}, 404, "no asset"),
        ("/compare", {"baseline": "main.jsonl", "candidate": "run:main"}, 400, "is not a source"),
        ("/compare", {"baseline": "run:main", "candidate": "run:main", "level": "x"}, 400, "use one of"),
        ("/compare", {"baseline": "run:main", "candidate": "run:main", "level": "effects"}, 400, "pyproject"),
        ("/compare", {"ticked": 1, "pick": "run:main"}, 400, "exactly two"),
        ("/promote", {"run": "main", "name": "../x"}, 400, "cannot name a baseline"),
    ):
        answer = get(site, path, **fields)
        assert (answer.status, said in answer.text) == (status, True), (path, fields)


def test_only_what_was_previewed_is_promoted(site, runs):
    key = preview_key(site, run="main", name="v1")
    assert not Path("baselines").exists()
    site.send(spans(ticket(name="late")))
    assert post(site, "/promote", run="main", name="v1", key=key).status == 409
    key = preview_key(site, run="main", name="v1")
    assert post(site, "/promote", run="main", name="v1", key=key).status == 303
    assert cli("compare", "baseline:v1", "main").code == 0


@pytest.mark.parametrize("link", ["baselines", "baselines/v1"])
def test_a_baseline_is_not_written_through_a_link(site, runs, link):
    Path("outside").mkdir()
    Path(link).parent.mkdir(exist_ok=True)
    Path(link).symlink_to(Path("outside").absolute())
    answer = post(site, "/promote", run="main", name="v1")
    assert (answer.status, "symbolic link" in answer.text, list(Path("outside").iterdir())) == (403, True, [])


def test_another_site_can_neither_read_nor_write(site, runs):
    fields = {"run": "main", "name": "v1", "key": preview_key(site, run="main", name="v1")}
    rebound = {"host": "other.test", "origin": "http://other.test"}
    for headers in ({}, {"origin": "null"}, {"origin": "http://127.0.0.1:9"}, rebound):
        assert post(site, "/promote", headers, **fields).status == 403, headers
    assert get(site, "/promote", **fields).status == 200
    assert not Path("baselines").exists()
    for dest, status in (("script", 403), ("iframe", 403), ("document", 200)):
        assert get(site, "/", {"sec_fetch_site": "cross-site", "sec_fetch_dest": dest}).status == status
    assert get(site, "/", {"host": "other.test"}).status == 403
    policy = get(site, "/").headers["content-security-policy"]
    assert "frame-ancestors 'none'" in policy and "unsafe" not in policy


def test_off_loopback_the_token_is_a_password_and_nothing_is_edited(runs):
    def basic(password):
        return {"authorization": "Basic " + b64encode(f"me:{password}".encode()).decode()}

    hosts = ("127.0.0.1", "localhost", "[::1]", "0.0.0.0", "::", "host.docker.internal")
    assert [_is_loopback(host) for host in hosts] == [True] * 3 + [False] * 3
    with receiver(token="s3cret") as site:  # configured as if it were not on loopback
        for headers in ({}, basic("wrong"), {"authorization": "Basic %"}):
            answer = get(site, "/", headers)
            assert (answer.status, answer.headers["www-authenticate"][:5]) == (401, "Basic")
        assert "read-only" in get(site, "/", basic("s3cret")).text
        assert site.send(numbered(0, 1), **basic("s3cret")).status == 401
        answer = post(site, "/promote", basic("s3cret") | {"origin": site.http}, run="main", name="v1")
        assert (answer.status, "not on loopback" in answer.text) == (403, True)


def test_a_slow_page_does_not_hold_up_the_receiver(site, monkeypatch):
    begun, released = Event(), Event()
    monkeypatch.setattr(runs_page, "stamp", lambda _: str(begun.set() or released.wait(30)))
    visitor = Thread(target=get, args=(site, "/"))
    visitor.start()
    assert begun.wait(30)
    assert (site.send(numbered(0, 1)).status, visitor.is_alive()) == (200, True)
    released.set()
    visitor.join()


def test_branches_are_a_tree_that_leads_to_each_fork_point_and_change(site):
    with shop.model_server():
        with otelreplay.record("pr"):
            shop.shop("price")
        for name, parent, price in (("cheap", "pr", 9), ("dear", "pr", 999), ("<b>free", "cheap", 0)):
            with otelreplay.fork(parent, at="get_price", name=name, answer={"price": price}, live="tools"):
                shop.shop("price")
    cli("branch", "abandon", "dear", "--reason", "<script>too much")
    page = get(site, "/branches").text
    tree = re.findall(r'(?s)step d(\d) limb.*?href="/traces[^>]*>([^<]*)', page)
    assert tree == [("0", "pr"), ("1", "cheap"), ("2", "&lt;b&gt;free")] and "Show 1 abandoned" in page
    for path, said in (("/trace", "<h2><span[^\n]*get_price"), ("/compare", "<code>get_price</code>")):
        query = unescape(re.search(rf'href="{path}\?([^"]*)"', page)[1])
        assert re.search(said, get(site, path, **dict(parse_qsl(query))).text)
    assert "&lt;script&gt;too much" in get(site, "/branches", all=1).text
    assert "abandoned branch of pr" in get(site, "/").text


def test_the_manuals_addresses_are_the_pages(site):
    site.send(trace := spans(ticket()))
    site.send(spans(ticket(250)), x_otelreplay_run="pr")
    manual = (ROOT / "docs/ui.md").read_text()
    addresses = re.findall(r"(?m)^\| `(/[^`]*)` \|", manual)
    values = {"RUN": "main", "TRACE": trace[0].trace_id, "NAME": "v1", "FILE": "a.yaml"}
    for path, _, query in (address.partition("?") for address in addresses):
        fields = {name: values.get(value, value) for name, value in parse_qsl(query)}
        assert get(site, path, **fields).status == 200, path
    pages = {path for _, path, _ in routes._PAGES} - {"/changes", "/comparisons/{id}"}
    assert {address.partition("?")[0] for address in addresses} == pages


@pytest.mark.parametrize("name", [name for _, _, name in routes._PAGES])
def test_every_route_names_a_function_that_exists(name):
    assert routes._page_named(name).__name__ == name.partition(":")[2]
