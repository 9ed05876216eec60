"""The GitHub Action and the GitLab snippet: linted, and their scripts run as a runner would."""

import shutil
from pathlib import Path

import pytest
import yaml

from otelreplay.demo.model import serving
from tests.support.commands import ROOT, cli, run
from tests.support.sessions import CACHED, OFFLINE, edit, project, quoting, session
from tests.support.traces import save, ticket

ACTION = ROOT / ".github/actions/gate"
STEPS = yaml.safe_load((ACTION / "action.yml").read_text())["runs"]["steps"]


def shell(script, **variables):
    return run("bash", "-eo", "pipefail", "-c", script, **CACHED | OFFLINE | variables)


def gate(command):
    """Runs the action's gate step. Returns its exit code, the job summary and the report's files."""
    summary, output = Path("summary.md").absolute(), Path("output.txt").absolute()
    for path in (summary, output):
        path.write_text("")
    ran = shell(
        STEPS[1]["run"],
        GATE_COMMAND=command,
        GITHUB_ACTION_PATH=str(ACTION),
        GITHUB_STEP_SUMMARY=str(summary),
        GITHUB_OUTPUT=str(output),
        RUNNER_TEMP=str(Path.cwd()),
    )
    outputs = dict(line.split("=", 1) for line in output.read_text().splitlines())
    assert outputs.get("exit-code", "2") == str(ran.code)
    kept = {path.name: path.read_text() for path in Path(outputs.get("report", "none")).glob("*")}
    return ran.code, summary.read_text(), kept


def test_both_gates_fail_a_regression_and_keep_its_report():
    project("@pytest.mark.otelreplay\ndef test_lamp(): quote('lamp')")
    with serving(quoting) as url:
        assert session("--otelreplay-record", OPENAI_BASE_URL=url).code == 0
    edit("shop.py", "Quote the price.", "Quote the price, politely.")

    code, summary, kept = gate("pytest")
    assert code == 1 and summary.startswith("# The gate did not pass (exit code 1)")
    report, _, output = summary.partition("<details open><summary>The end")
    assert "politely" in report and "1 failed" in output
    assert sorted(kept) == ["output.txt", "report.html", "report.json", "summary.md"]
    assert "politely" in kept["report.html"]

    shutil.rmtree(".otelreplay")
    job = yaml.safe_load((ROOT / "examples/ci/gitlab.yml").read_text())["agent-gate"]
    assert [shell("\n".join(job[part])).code for part in ("script", "after_script")] == [1, 0]
    files = list(Path(*job["artifacts"]["paths"]).iterdir())
    assert Path(job["artifacts"]["reports"]["junit"]) in files and job["artifacts"]["when"] == "always"
    assert ["politely" in path.read_text() for path in files] == [True] * 3


def test_a_pass_passes_and_an_older_comparison_is_never_reported_for_a_later_command():
    save("main.jsonl", ticket())
    code, summary, kept = gate("otelreplay compare main.jsonl main.jsonl")
    assert (code, "report.html" in kept) == (0, True) and summary.startswith("# The gate passed")
    assert cli("diff", "last").code == 0
    code, summary, kept = gate("echo '```'; (exit 3) | cat\necho never")
    assert (code, sorted(kept)) == (3, ["output.txt", "summary.md"])
    assert "\n    ```\n" in summary and "never" not in summary and "main.jsonl" not in summary
    assert gate(" ")[0] == 2


def test_the_action_installs_its_own_checkout_and_only_when_needed(workspace):
    Path("bin").mkdir()
    Path("bin/python").write_text('#!/bin/sh\necho "$@"\n')
    Path("bin/python").chmod(0o755)
    script = f'PATH="{workspace}/bin"\n{STEPS[0]["run"]}'
    *words, source = shell(script, GITHUB_ACTION_PATH=str(ACTION)).out.split(maxsplit=3)
    assert (words, Path(source.strip()).resolve()) == (["-m", "pip", "install"], ROOT.resolve())
    assert shell(STEPS[0]["run"]).out.strip().endswith("/otelreplay")


@pytest.mark.skipif(
    not shutil.which("actionlint"), reason="actionlint is not on the path; conda-forge has it"
)
def test_actionlint_accepts_the_action_and_the_workflow():
    shutil.copytree(ACTION, ".github/actions/gate")
    Path(".github/workflows").mkdir()
    assert run("git", "init").code == 0
    workflow = (ROOT / "examples/ci/github.yml").read_text()
    local = workflow.replace("OWNER/otelreplay/.github/actions/gate@main", "./.github/actions/gate")
    Path(".github/workflows/example.yml").write_text(local)
    # actionlint reads only an action's metadata, so its steps are also linted as a workflow's.
    inputs = {
        name: {"type": "string"} for name in yaml.safe_load((ACTION / "action.yml").read_text())["inputs"]
    }
    jobs = {"gate": {"runs-on": "ubuntu-latest", "steps": STEPS}}
    Path(".github/workflows/steps.yml").write_text(
        yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": jobs})
    )
    ran = run("actionlint")
    assert ran.code == 0, ran.out + ran.err
    edit(".github/workflows/example.yml", "command:", "comand:")
    assert 'input "comand" is not defined' in run("actionlint").out


@pytest.mark.skipif(
    not shutil.which("shellcheck"), reason="shellcheck is not on the path; conda-forge has it"
)
def test_shellcheck_accepts_the_script():
    ran = run("shellcheck", ACTION / "gate.sh")
    assert ran.code == 0, ran.out
