"""`otelreplay doctor` reports a broken pyproject.toml as a problem and a separate fix."""

from pathlib import Path

import pytest

from tests.support.commands import cli

HEADING = b"[tool.otelreplay]\n"


@pytest.mark.parametrize(
    ("content", "problem", "fix"),
    [
        (HEADING + b'levle = "exact"', "has no setting 'levle'", "did you mean 'level'?"),
        (b"\xef\xbb\xbf" + HEADING + b'redact = ["(a; b"]', "'(a; b' is not a valid", "correct the pattern"),
        (HEADING + b"# caf\xe9", "not UTF-8", "save it as UTF-8"),
        (b"[tool]\notelreplay = 1", "not a table", "write the settings under the heading [tool.otelreplay]"),
    ],
)
def test_wrong_settings_come_with_their_fix(content, problem, fix):
    Path("pyproject.toml").write_bytes(content)
    found = cli("doctor", "--format", "json").json[0]
    assert "pyproject.toml" in found["detail"] and problem in found["detail"]
    assert (found["status"], found["mend"]) == ("problem", fix)
