"""The notebooks, run top to bottom in a real kernel, and the values that display themselves there."""

import re
import shutil

import nbformat
import pytest
from nbclient import NotebookClient

import otelreplay
from tests.support.commands import ROOT, cli
from tests.support.traces import case, llm, save, ticket

# For each notebook, the output that backs up the claims in its text.
CLAIMS = {
    "1-explore-traces": ["TimeoutError", "usd_per_1000"],
    "2-investigate-a-regression": [
        "9 of 9 cases failed, 2 root causes",
        "refund_percent: 100 -> 50",
        "Case refund-00",
    ],
    "3-judge-a-noisy-model": ["'fail'", "PASS  main -> same", "FAIL  main -> worse", "95% interval"],
    "4-check-a-deploy": [
        "300 and 300 trials, no shift beyond noise",
        "Cause 1: llm support changed its prompt",
        "tool track_parcel fails more often",
        "-> tool track_parcel repeats a call more often",
        "TimeoutError",
    ],
}


def test_every_notebook_is_run_and_none_is_committed_with_outputs():
    paths = sorted(ROOT.glob("notebooks/*.ipynb"))
    assert [path.stem for path in paths] == list(CLAIMS)
    assert not any(cell.get("outputs") for path in paths for cell in nbformat.read(path, 4).cells)


@pytest.mark.parametrize("name", CLAIMS)
def test_a_notebook_runs_and_shows_what_it_claims(name, workspace, monkeypatch):
    # Otherwise a kernel of the same name from the user's own Jupyter would be started.
    for variable in ("JUPYTER_DATA_DIR", "JUPYTER_CONFIG_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(variable, str(workspace / "jupyter"))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    shutil.copy(ROOT / "notebooks/shop.py", workspace)
    book = NotebookClient(nbformat.read(ROOT / f"notebooks/{name}.ipynb", 4), timeout=300).execute()
    outputs = [output for cell in book.cells for output in cell.get("outputs", ())]
    shown = [output.get("data", {}) for output in outputs]
    assert not [output.text for output in outputs if "Warning" in output.get("text", "")]
    assert sum("image/png" in data for data in shown) >= 2
    text = "\n".join(data.get("text/plain", "") for data in shown)
    assert [claim for claim in CLAIMS[name] if claim not in text] == []
    assert name.startswith("1") or any('class="otelreplay' in data.get("text/html", "") for data in shown)
    assert not (workspace / ".otelreplay").exists()


def test_a_result_and_its_trials_display_themselves(runs):
    result = otelreplay.compare("main", "pr/4 81")
    assert re.search(r"<del>120</del>[^\d]{0,60}<ins>250</ins>", result._repr_html_())
    assert "&#34;eur&#34;: 250" in result.trial("case")._repr_html_()
    assert "&#34;eur&#34;: 120" in result.trial("case", side="baseline")._repr_html_()
    assert "tool get_price" in repr(result.trial("case"))


def test_the_trial_shown_is_the_one_that_diverged():
    result = otelreplay.compare(save("a.jsonl", ticket()), save("b.jsonl", [ticket(), ticket(250), ticket()]))
    assert "&#34;eur&#34;: 250" in result.trial("case")._repr_html_()


def test_a_case_paired_by_its_input_has_both_trials():
    old, new = (save(f"{n}.jsonl", case(llm(f"List {n} orders", "No."), name=None)) for n in ("my", "all"))
    assert "Case List all orders" in repr(otelreplay.compare(old, new).trial("List my orders"))


def test_a_trial_that_cannot_be_shown_says_why(runs):
    result = otelreplay.compare("main", "pr/4 81")
    cli("delete", "main")
    cli("ingest", save("other.jsonl", ticket()), "--run", "main")
    for name, side, words in (
        ("cas", "candidate", "no case 'cas'"),
        ("case", "left", "'baseline' or 'candidate'"),
        ("case", "baseline", "no longer holds"),
    ):
        with pytest.raises(otelreplay.OtelreplayError, match=words):
            result.trial(name, side=side)
