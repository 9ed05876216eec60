"""The manual's samples run, its links lead somewhere, and its tables are whole."""

import re
import sys
from pathlib import Path

import duckdb
import msgspec
import pytest

import otelreplay
from otelreplay.cli.parser import build_parser
from otelreplay.settings import Settings, load_settings
from tests.support.commands import ROOT, cli, column, program, run
from tests.support.manual import PAGES, anchors, blocks, commands, page, prose
from tests.support.traces import save, ticket

every_page = pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)

AGENT = """
    import otelreplay

    @otelreplay.tool
    def lookup_order(order_id):
        return {"total": 84}

    def run_agent(*_):
        with otelreplay.case("refund", user="u-17"):
            lookup_order("A-1042")
"""
# What the Python samples take for granted.
GIVEN = """
    from types import SimpleNamespace
    from opentelemetry.sdk.trace import TracerProvider

    agent, provider, Receipt = SimpleNamespace(invoke=run_agent), TracerProvider(), dict
"""


@pytest.fixture
def project():
    """An agent in app.py, recorded as `main` and saved as `support`, with other runs and files."""
    program(AGENT, "run_agent()")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OTELREPLAY_INSTRUMENTATION", "none")  # it uses no library, and they are slow to import
        assert cli("record", "--run", "main", "--", sys.executable, "app.py").code == 0
    assert cli("baseline", "set", "support", "main").code == 0
    Path("exports").mkdir()
    for name in ("before.json", "exports/a.jsonl", "traces.jsonl.gz"):
        save(name, ticket(name="refund"))
    for name in ("pr-481", "prod"):
        assert cli("ingest", save("after.json", ticket(250, name="refund")), "--run", name).code == 0


@every_page
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(path)):
        found = path.parent / target if target else path
        assert found.exists(), target
        assert not anchor or anchor in anchors(found), f"{target}#{anchor}"


@every_page
def test_commands_and_settings_in_samples_exist(path):
    for words in commands(path):
        assert build_parser().parse(words).handler
    for block in blocks(path, "toml"):
        Path("pyproject.toml").write_text(block)
        assert "[tool.otelreplay" not in block or load_settings() != Settings()


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [path.name for path in PAGES[1:] if f"({path.relative_to(ROOT)})" not in readme] == []


def test_the_reference_names_every_command_setting_and_public_name():
    text = page("settings.md").read_text()
    settings = [field.name for field in msgspec.structs.fields(Settings)]
    names = [*build_parser().commands.choices, *settings, *otelreplay.__all__]
    assert [name for name in names if not re.search(rf"`{name}[` ]", text)] == []


def test_the_readme_shows_what_the_demo_prints():
    def steady(text):
        return re.sub(r"time \S+ (-> \S+|\(same\))|diff \w{8}", "", text)

    (shown,) = blocks(ROOT / "README.md", "text")
    assert steady(shown) in steady(run("otelreplay", "demo", COLUMNS="100").out)


@pytest.mark.parametrize(
    "name",
    [
        "README.md",
        "comparing.md",
        "replay.md",
        "store.md",
        "files.md",
        "how-to/record-an-agent.md",
        "how-to/test-a-change.md",
        "how-to/fix-a-false-alarm.md",
        "how-to/gate-pull-requests.md",
        "how-to/query-traces.md",
    ],
)
def test_shell_samples_run(name, project):
    assert cli("compare", "main", "pr-481").code == 1
    assert commands(page(name))
    for words in commands(page(name)):
        ran = cli(*(sys.executable if word == "python" else word for word in words))
        assert ran.code in ((0, 1) if words[0] in ("compare", "diff") else (0,)), (words, ran)


@pytest.mark.parametrize(
    "name", ["how-to/record-an-agent.md", "comparing.md", "replay.md", "how-to/query-traces.md"]
)
def test_python_samples_run(name, project):
    assert blocks(page(name), "python")
    ran = run(sys.executable, program(AGENT, GIVEN, *blocks(page(name), "python"), name="sample.py"))
    assert ran.code == 0, ran.err


def test_plain_duckdb_runs_the_sql_sample(runs):
    (query,) = blocks(page("store.md"), "sql")
    assert sum(row[-1] for row in duckdb.sql(query).fetchall()) == column("SELECT count(*) FROM spans")[0] > 0


def test_the_architecture_page_names_paths_that_exist():
    paths = re.findall(r"`([a-z_]+/[a-z_/.]*)`", prose(page("architecture.md")))
    assert paths
    assert [it for it in paths if not (ROOT / it).exists() and not (ROOT / "otelreplay" / it).exists()] == []
