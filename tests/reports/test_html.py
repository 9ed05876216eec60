"""The HTML report: what it draws, and how it behaves in a real browser."""

import re
from html.parser import HTMLParser
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otelreplay.model.comparison import Cause, Field, ReplayStats, Shift
from otelreplay.reports import html
from otelreplay.reports.html.aligned import aligned
from otelreplay.reports.html.marks import marked
from tests.support.browser import browser, page  # noqa: F401
from tests.support.commands import cli
from tests.support.hostile import HOSTILE, hostile_case
from tests.support.traces import agent, case, compared, llm, save, ticket, tool, trials

# ruff: noqa: F811


def booking(price, name="Paris"):
    return case(
        *(tool(f"check{n}") for n in range(4)),
        tool("get_price", {"city": "Paris"}, {"eur": price}),
        tool("log"),
        tool("pay", {"eur": price}),
        llm(f"Paid {price}", f"Your room in Paris costs {price} euros, breakfast included."),
        name=name,
    )


def drawn(comparison):
    return aligned(comparison.cases[0], comparison.divergences)


def open_report(page, text, fragment=""):
    Path("report.html").write_text(text, encoding="utf-8")
    page.goto(Path("report.html").resolve().as_uri() + fragment)


def text_of(document):
    parser, parts = HTMLParser(), []
    parser.handle_data = parts.append
    parser.feed(re.sub(r"(?s)<head>.*</head>", "", document))
    return " ".join("".join(parts).split())


def test_a_lane_runs_from_the_root_cause_to_each_step_that_it_reached():
    lines = drawn(compared(booking(1200), booking(2500))).lines
    assert [(line.count or line.row.candidate.name, *line.lanes) for line in lines] == [
        ("bot", ""),
        (4, ""),
        ("get_price", "down from"),
        ("log", "up down"),
        ("pay", "up down to"),
        ("bot", "up to"),
    ]


def test_the_parent_of_a_diverged_step_is_never_collapsed():
    def side(result):
        return case(tool("a"), tool("b"), agent("outer", agent("inner", tool("c", {}, result))))

    comparison = compared(side(1), side(2))
    roots = [d for d in comparison.divergences if d.role == "root_cause"]
    assert not any(line.count for line in aligned(comparison.cases[0], roots).lines)


def test_a_long_trial_keeps_its_last_root_cause_and_counts_the_rest():
    def side(n):
        paid = [tool(f"pay{k}", {"eur": n}) for k in range(450)]
        return case(tool("price", {}, {"eur": n}), *paid, tool("last", {}, "yes" if n > 2000 else "no"))

    view = drawn(compared(side(1200), side(2500)))
    assert (len(view.lines), view.left_out, view.lines[-1].row.candidate.name) == (400, 53, "last")


@pytest.mark.parametrize(
    ("field", "changes"),
    [
        (Field("x", 1, "1"), [("removed", "1"), ("added", '"1"')]),
        (Field("x", None, 1), [("removed", "null"), ("added", "1")]),
        (Field("x", None, 1, "baseline"), [("added", "1")]),
        (Field("x", "so " * 900 + "yes", "so " * 900 + "no"), [("removed", "yes"), ("added", "no")]),
        (Field("x", list(range(50)), [*range(9), *range(10, 50)]), [("removed", "  9,")]),
    ],
)
def test_a_diff_marks_only_what_changed(field, changes):
    pieces = marked(field).pieces
    assert [piece for piece in pieces if piece[0] in ("removed", "added")] == changes
    assert sum(len(text) for _, text in pieces) < 300


def test_diff_draws_the_trees_after_the_runs_are_gone(runs):
    ran = cli("compare", "main", "pr/4 81", "--format", "html")
    assert ran.code == 1 and "tool get_price changed its output" in text_of(ran.out)
    for run in ("main", "pr/4 81"):
        assert cli("delete", run).code == 0
    assert cli("diff", "last", "--format", "html").out == ran.out


def test_a_comparison_stored_without_rows_still_shows_each_divergence():
    comparison = compared(booking(1200), booking(2500))
    comparison.cases[0].rows = []
    assert [line.role for line in drawn(comparison).others] == ["root", "cascade", "cascade"]
    assert html.comparison_page(comparison).count('class="row cascade"') == 2


def test_everything_that_a_comparison_holds_is_shown():
    comparison = compared(ticket(), ticket(250))
    shift = Shift(measure="pass rate", baseline=0.9, candidate=0.4, interval=(-0.7, -0.3), p_value=0.001)
    comparison.causes.append(Cause(kind="outcome", name="outcome", change="outcome", cases=1, shift=shift))
    comparison.causes[0].proof, comparison.causes[0].proof_reason = "refuted", "it still fails"
    comparison.smallest_set, comparison.reruns = [0], 2
    comparison.replay = ReplayStats(mode="locked", hits=3, misses=["no match\n  nearest: step 3"])
    comparison.reasons, comparison.warnings, comparison.suggested_masks = ["lost"], ["mixed"], ["a.mask"]
    text = text_of(html.comparison_page(comparison))
    for expected in (
        *("pass rate: 90% → 40%", "refuted it still fails", "1 (get_price): the smallest set", "3 hits"),
        *("nearest: step 3", "Whylost", "Warningmixed", "a.mask"),
    ):
        assert expected in text


def test_it_says_which_trees_it_leaves_out_and_draws_each_causes_example():
    def side(n):
        return [*(ticket(n, name=f"a{k}") for k in range(5)), case(tool("rare", {}, n), name="z")]

    body = html.comparison_body(compared(side(1), side(2)), room=3000)
    assert "the trees of 4 cases are left out" in body
    assert re.findall(r'<details class="case".*?class="name">(\w+)', body) == ["a0", "z"]


def test_a_reviewer_goes_from_the_cause_to_its_cascade_by_keyboard(page):
    old = save("old.jsonl", [case(tool("send"), name="Rome"), booking(1200)])
    new = save("new.jsonl", [case(tool("send", error="down"), name="Rome"), booking(2500)])
    open_report(page, cli("compare", old, new, "--format", "html").out)
    paris = page.locator(".case", has_text="Paris").last
    assert not paris.locator(".row.root").is_visible()
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert "root cause 2" in paris.locator(".row.root").inner_text()
    assert not paris.get_by_text("check2").first.is_visible()
    for key in ("Tab", "Enter", "Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert paris.get_by_text("check2").first.is_visible()
    assert paris.locator(".opened .words :is(del, ins)").last.is_visible()
    assert paris.locator(".opened .words :is(del, ins)").all_inner_texts() == ["1200", "2500"]


def test_the_filter_narrows_the_cases_and_an_address_opens_one(page):
    old, new = ([ticket(price, name=f"city {n}") for n in range(8)] for price in (1, 2))
    open_report(page, html.comparison_page(compared(old, new)), "#case--4")
    assert page.locator(".case[open] .name").all_inner_texts() == ["city 0", "city 3"]
    page.get_by_label("Filter the cases").fill("CITY 5")
    assert page.locator(".case:visible .name").all_text_contents() == ["city 5"]


@pytest.mark.parametrize("scripts", [True, False])
def test_a_late_case_of_a_large_report_opens_with_or_without_scripts(browser, scripts):
    old, new = ([*(booking(n, f"!{k}") for k in range(60)), hostile_case(n)] for n in (1200, 2500))
    comparison = compared(old, new)
    comparison.causes[-1].example_case = None  # or its case would be built at once
    with browser.new_page(java_script_enabled=scripts) as tab:
        open_report(tab, html.comparison_page(comparison))
        last = tab.locator(".case").last
        assert last.locator(".row.root").count() == (0 if scripts else 1)
        last.locator(".title").click()
        last.locator(".row.root").wait_for()
        assert "</template></noscript>" in last.locator(".row.root").inner_text()
        assert tab.locator("img, body script").count() == 0


def test_it_follows_the_colour_scheme_and_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    open_report(page, html.comparison_page(compared(hostile_case(1200), hostile_case(2500))))
    page.evaluate("document.querySelectorAll('details').forEach(item => item.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    paper = "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(paper) == "rgb(255, 255, 255)"
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(paper) == "rgb(20, 23, 28)"


@pytest.mark.parametrize("view", ["page", "comparison", "trial"])
def test_hostile_content_stays_text(page, view):
    """A notebook's fragments have no content policy, so there the escaping stands alone."""
    comparison = compared(hostile_case(1200), hostile_case(2500))
    comparison.baseline = comparison.cases[0].reason = HOSTILE
    comparison.reasons = comparison.warnings = comparison.suggested_masks = [HOSTILE]
    text = {
        "page": lambda: html.comparison_page(comparison),
        "comparison": lambda: html.comparison_fragment(comparison),
        "trial": lambda: html.trial_fragment(*trials(hostile_case(2500))),
    }[view]()
    assert not set(text) & set("\x1b\x00\x07\u202e")
    open_report(page, "\ufeff" + text)
    assert page.locator("img, body script, [onerror], a:not([href^='#'])").count() == 0
    assert page.title() != "run"
    shown = page.locator(".otelreplay").text_content()
    assert "<script>document.title='run'</script>" in shown and "\\x1b[31m" in shown and "{{7*7}}" in shown


def test_the_filter_finds_a_causes_cases_and_passed_ones(page):
    def side(n):
        both = case(tool("price", {}, n), tool("send", {"to": f"user-{n}"}), name="both")
        others = [
            case(tool("price", {"of": f"item-{n}"}), name="input"),
            case(tool("price", {}, n), name="one"),
        ]
        return [both, *others, *(ticket(name=f"city {k}") for k in range(3))]

    comparison = compared(side(1), side(2))
    open_report(page, html.comparison_page(comparison))
    number = next(
        at for at, it in enumerate(comparison.causes, 1) if (it.name, it.change) == ("price", "input")
    )
    for query, names in (
        ("tool price changed its input", ["input"]),
        ("price input", ["input"]),
        ("tool price changed its output", ["both", "one"]),
        (f"root cause {number}", ["input"]),
        (f"#{number}", ["input"]),
        ("city 1", ["city 1"]),
        ("pass", ["city 0", "city 1", "city 2"]),
        ("", ["both", "input", "one"]),
    ):
        page.get_by_label("Filter the cases").fill(query)
        assert sorted(page.locator(".name:visible").all_text_contents()) == names, query


def with_variations(*names):
    old, new = ([case(tool(name, {}, n), name=name) for name in "abc"] for n in (1, 2))
    comparison = compared(old, new)
    for item in (*comparison.causes, *comparison.divergences):
        if item.name in names:
            item.nature = "variation"
    return html.comparison_page(comparison)


def test_changes_come_first_and_variations_are_one_line_that_opens(page):
    open_report(page, with_variations("a", "b"))
    assert page.locator(".cause:visible h3 code").all_inner_texts() == ["c"]
    assert page.locator(".variations > summary").inner_text().startswith("2 variations in 2 cases")
    assert page.locator(".advice").count() == 0
    page.locator(".case[open] .its-causes a").click()
    assert page.locator(".cause:visible h3 code").all_inner_texts() == ["c", "a", "b"]
    open_report(page, with_variations("a", "b", "c"))
    assert page.locator(".cause:visible").count() == 0
    assert all(word in page.locator(".advice").inner_text() for word in ("replay", "trials", "actions"))


@pytest.mark.parametrize("width", [1280, 360])
@pytest.mark.parametrize("edited", [(2, 20, 39), range(0, 40, 3)])
def test_a_cause_shows_each_edit_of_a_prompt_or_counts_it(page, width, edited):
    old = [f"Rule {n}: answer a question about topic {n} politely and in full." for n in range(40)]
    new = [f"{line} NEVER refund." if n in edited else line for n, line in enumerate(old)]
    page.set_viewport_size({"width": width, "height": 700})
    sides = (case(llm("Hi", "Hello", system="\n".join(lines))) for lines in (old, new))
    open_report(page, html.comparison_page(compared(*sides)))
    assert page.locator(".cause *").evaluate_all(
        "all => all.every(it => it.scrollHeight <= it.clientHeight + 1)"
    )
    hidden = len(edited) - page.locator(".cause ins:visible").count()
    labels = page.locator(".cause .rest > summary")
    assert labels.all_inner_texts() == ([f"{hidden} more changes"] if len(edited) > 3 else [])
    for label in labels.all():
        label.click()
    assert page.locator(".cause ins:visible").count() == len(edited)


@given(
    *[st.lists(st.sampled_from(["a ", "bc ", "\n", " ", "明", "日", "x" * 40]), max_size=60).map("".join)] * 2
)
def test_a_shortened_diff_loses_no_text_and_counts_what_it_hides(old, new):
    marks = marked(Field("x", old, new))
    shown, rest, label = marks.split(40, 3)
    assert "".join(text for _, text in shown + rest) == "".join(text for _, text in marks.pieces)
    assert bool(label) == any(kind in ("removed", "added") for kind, _ in rest) == bool(rest)
    assert (
        old == new
        or any(kind in ("removed", "added") and text.strip() for kind, text in marks.pieces)
        or (marks.form == "lines")
    )


def test_small_changes_are_marked_and_a_new_error_is_red(page):
    def side(eur, day, gap, error):
        result = {
            "a": eur,
            "b": f"ご注文の商品は{day}の午前中に発送される予定です。" * 2,
            "c": f"発送は{day}の予定です",
        }
        result["d"] = f"Your order has been shipped.{gap}Thank you for waiting."
        return case(tool("look", {}, result), tool("send", error=error))

    open_report(
        page, html.comparison_page(compared(side(100, "明日", " ", None), side(50, "来週", "\n", "down")))
    )
    diffs = page.locator(".cause", has=page.locator("h3", has_text="look")).locator(".diff")
    assert diffs.first.inner_text() == "100 → 50"
    marks = [diff.locator("del, ins").all_text_contents() for diff in diffs.all()[1:]]
    assert marks == [["明日", "来週"] * 2, ["明日", "来週"], ["·", "↵\n"]]
    colour = "it => getComputedStyle(it).color"
    red = diffs.first.locator("del").evaluate(colour)
    assert page.locator(".cause ins", has_text="down").evaluate(colour) == red
    open_report(
        page, html.comparison_page(compared(*(case(tool("send", error=e)) for e in ("busy", "down"))))
    )
    assert set(page.get_by_text('"down"').evaluate_all(f"all => all.map({colour})")) == {red}
